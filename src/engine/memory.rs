//! What the engine must know again after a restart or a reboot, which it keeps in engine.json.

use crate::state;
use crate::sys::Root;
use crate::types::{Result, paths};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// NICs are named by `Target::id` throughout.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub machine_id: String,
    /// The last boot in which a pass ran.
    pub boot_id: String,
    /// The ports of the management path.
    pub management: Vec<String>,
    /// Each NIC's place within our range of tables and priorities.
    pub slots: BTreeMap<String, u32>,
    /// The configured MTU that each NIC last had, which tells drift from a new value.
    pub mtu: BTreeMap<String, u32>,
}

impl Memory {
    /// Starts afresh if the file is damaged, or came in an image from another machine.
    pub fn load(root: &Root) -> Self {
        let machine_id = root.text("/etc/machine-id").unwrap_or_default();
        match state::load::<Self>(root, paths::MEMORY) {
            Ok(Some(memory)) if memory.machine_id == machine_id => memory,
            _ => Self {
                machine_id,
                ..Self::default()
            },
        }
    }

    pub fn save(&self) -> Result<()> {
        state::save(paths::MEMORY, self)
    }
}

#[test]
fn every_released_format_opens_whole() {
    state::assert_opens_whole::<Memory>("engine.json");
}
