//! What the engine must know again after a restart or a reboot.

use crate::state;
use crate::sys::Root;
use crate::types::{Result, paths};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub machine_id: String,
    /// The last boot in which a pass ran.
    pub boot_id: String,
    pub management: Vec<String>,
    /// Each NIC's place within our range of tables and priorities.
    pub slots: BTreeMap<String, u32>,
    /// The configured MTU that each NIC last had, which tells drift from a new value.
    pub mtu: BTreeMap<String, u32>,
}

impl Memory {
    /// Empty if the file is damaged, or came in an image from another machine.
    pub fn load(root: &Root) -> Self {
        let machine_id = root.text("/etc/machine-id").unwrap_or_default();
        let stored = state::load::<Self>(root, paths::MEMORY).ok().flatten();
        stored
            .filter(|memory| memory.machine_id == machine_id)
            .unwrap_or(Self {
                machine_id,
                ..Self::default()
            })
    }

    pub fn save(&self) -> Result<()> {
        state::save(paths::MEMORY, self)
    }
}

#[test]
fn every_released_format_opens_whole() {
    state::assert_opens_whole::<Memory>("engine.json");
}
