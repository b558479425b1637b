//! The world-readable file in which the service publishes its last pass. This module reads it.

use super::summary::Report;
use crate::state;
use crate::sys::Root;
use crate::types::{Sha256, paths};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Published {
    pub time: jiff::Timestamp,
    pub pid: u32,
    pub config_digest: Sha256,
    /// Why the configuration file was refused, while the last good one is in force.
    pub config_error: Option<String>,
    pub report: Report,
}

impl Published {
    pub fn load(root: &Root) -> Option<Self> {
        state::load(root, paths::STATUS).ok().flatten()
    }

    /// A killed service leaves its file behind, and that file does not count.
    pub fn of_running_service() -> Option<Self> {
        let root = Root::live();
        Self::load(&root).filter(|published| {
            // Another process may have the number by now.
            let arguments = root.bytes(format!("/proc/{}/cmdline", published.pid));
            match arguments {
                Ok(arguments) => arguments
                    .split(|byte| *byte == 0)
                    .any(|word| word == b"run"),
                Err(_) => root.exists(format!("/proc/{}", published.pid)),
            }
        })
    }
}
