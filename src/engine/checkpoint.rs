//! The live values that a new configuration would overwrite, and the way back to them.
//!
//! The old file alone cannot revert a setting that it left unmanaged, so a change of
//! configuration stores a checkpoint first. `restore` writes settings; `take` only reads.

use super::options::{Lane, Options};
use super::originals::Original;
use super::plan::Selection;
use super::write::Write;
use super::{execute, observe, pass};
use crate::config::Config;
use crate::sys::Root;
use crate::types::{Progress, Result};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    boot_id: String,
    /// In the order in which they would be overwritten.
    values: Vec<Original>,
}

impl Checkpoint {
    pub fn take(new_config: &Config) -> Result<Self> {
        let mut checkpoint = Self::default();
        let options = Options {
            disrupt: true,
            may_create_folders: true,
            ..Options::default()
        };
        for lane in [Lane::Kernel, Lane::Tools] {
            let (snapshot, plan) = pass::prepare(&Root::live(), new_config, options, lane)?;
            checkpoint.boot_id = snapshot.boot_id;
            for decision in &plan.decisions {
                if let Some(change) = decision.due_change() {
                    checkpoint.values.push(Original::of(decision, change));
                }
            }
        }
        Ok(checkpoint)
    }

    /// Goes on past errors, and returns them. Writing a value that is already there is harmless.
    pub fn restore(&self, progress: &dyn Progress) -> Result<Vec<String>> {
        if self.values.is_empty() {
            return Ok(Vec::new());
        }
        let _lock = execute::lock(Lane::Kernel, progress)?;
        let defaults = Config::parse("", None)?;
        let snapshot = observe::outline(&Root::live())?;
        let selection = Selection::make(&snapshot, &defaults, Options::default());
        let mut failures = Vec::new();
        for value in self.values.iter().rev() {
            let mut undo = value.undo.clone();
            if snapshot.boot_id != self.boot_id {
                // Those routes hold the interface indexes of another boot.
                undo.retain(|write| !matches!(write, Write::AddRoute(_) | Write::DeleteRoute(_)));
            }
            let Some(device) = value.device(&selection) else {
                failures.push(format!("{} {}: the NIC is gone", value.nic, value.setting));
                continue;
            };
            let timeout = defaults.file.service.tool_timeout;
            if let Err(error) = execute::perform_all(&device, &undo, timeout) {
                let name = device.name().unwrap_or("host".into());
                failures.push(format!("{name} {}: {error}", value.setting));
            }
        }
        Ok(failures)
    }
}
