//! Reads and writes the list of paused ports. Each is recorded before it is touched, since a
//! paused host cannot be found again.

use super::clone::claim_state;
use crate::host::machine;
use crate::sys::{Root, files, netlink::route::Route, netlink::saved::Saved};
use crate::types::{Result, paths};
use serde::{Deserialize, Serialize};

/// The local adapter and port that send management packets; by default the first active one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sender {
    pub ca: Option<String>,
    pub ca_port: Option<u8>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SwitchPort {
    pub switch: String,
    pub switch_guid: String,
    pub switch_lid: u16,
    pub switch_port: u8,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fabric", rename_all = "lowercase")]
pub enum PausedPort {
    Roce {
        netdev: String,
        /// A reboot ends the pause.
        boot_id: String,
        /// Release 2.0.0 kept only these, of the main table. A new pause leaves the list empty.
        routes: Vec<Route>,
        /// All that taking the interface down removes, with every attribute.
        #[serde(default)]
        saved: Saved,
    },
    Infiniband {
        #[serde(flatten)]
        port: SwitchPort,
        #[serde(flatten)]
        sender: Sender,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub id: String,
    pub target: String,
    /// All else that it may be resumed by: a host's name, GUIDs and LID, or an RDMA device.
    pub aliases: Vec<String>,
    #[serde(flatten)]
    pub place: PausedPort,
    pub since: jiff::Timestamp,
    pub until: Option<jiff::Timestamp>,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    pauses: Vec<Pause>,
}

pub fn load(root: &Root) -> Result<Vec<Pause>> {
    if machine::state_is_of_another(root) {
        return Ok(Vec::new());
    }
    let mut pauses = crate::sys::state_file::load::<Stored>(root, paths::PAUSES)?
        .unwrap_or_default()
        .pauses;
    pauses.retain(|pause| match &pause.place {
        PausedPort::Roce { boot_id, .. } => *boot_id == crate::host::boot_id(root),
        PausedPort::Infiniband { .. } => true,
    });
    Ok(pauses)
}

pub fn save(pauses: &[Pause]) -> Result<()> {
    claim_state()?;
    if pauses.is_empty() {
        files::remove(paths::PAUSES)
    } else {
        crate::sys::state_file::save(
            paths::PAUSES,
            &Stored {
                pauses: pauses.into(),
            },
        )
    }
}

#[test]
fn every_released_format_opens_whole() {
    crate::sys::state_file::assert_opens_whole::<Stored>("pauses.json");
}
