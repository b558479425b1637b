//! The live values that a new configuration would overwrite, and the way back to them.
//!
//! The old file alone cannot revert a setting that it left unmanaged, so a change of
//! configuration stores a checkpoint first. `restore` writes settings; `take` only reads.

use super::options::{Lane, Options};
use super::originals::Original;
use super::plan::Selection;
use super::report::Item;
use super::write::Write;
use super::{execute, observe, pass};
use crate::config::Config;
use crate::config::setting::SettingId;
use crate::sys::Root;
use crate::types::{Context, Progress, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeSet;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    boot_id: String,
    /// In the order in which they would be overwritten.
    values: Vec<Original>,
}

impl Checkpoint {
    pub fn take(new_config: &Config, lanes: &[Lane]) -> Result<Self> {
        let mut checkpoint = Self::default();
        let options = Options {
            disrupt: true,
            may_create_folders: true,
            ..Options::default()
        };
        for &lane in lanes {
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

    /// State files hold plain JSON, so that a release that cannot read this can still read them.
    pub fn to_stored(&self) -> Result<Value> {
        serde_json::to_value(self).cannot("save the live settings")
    }

    pub fn from_stored(stored: &Value) -> Result<Self> {
        Self::deserialize(stored).cannot("read the saved settings")
    }

    /// Leaves out the values that `config` decides, since a pass brings those back in one step.
    pub fn unmanaged_by(config: &Config, stored: &[Value]) -> Result<Vec<Self>> {
        let mut managed = BTreeSet::new();
        managed.insert((String::new(), SettingId::RoutingLeftovers.to_string()));
        for lane in Lane::BOTH {
            let (_, plan) = pass::prepare(&Root::live(), config, Options::default(), lane)?;
            managed.extend(plan.decisions.iter().map(Original::key_of));
        }
        let mut checkpoints = Vec::new();
        for value in stored {
            let mut checkpoint = Self::from_stored(value)?;
            checkpoint
                .values
                .retain(|value| !managed.contains(&(value.nic.clone(), value.setting.clone())));
            checkpoints.push(checkpoint);
        }
        Ok(checkpoints)
    }

    /// Lists what `restore` writes. An older checkpoint has the last word on a value.
    pub fn add_changes(&self, items: &mut Vec<Item>) -> Result<()> {
        let snapshot = observe::outline(&Root::live())?;
        let selection = Selection::make(&snapshot, &Config::parse("", None)?, Options::default());
        for value in &self.values {
            let nic = value.device(&selection).and_then(|device| device.name());
            let item = Item::to_change(nic, &value.setting, &value.written, &value.value);
            match items.iter_mut().find(|known| known.is_same_setting(&item)) {
                Some(known) => known.wanted = item.wanted,
                None => items.push(item),
            }
        }
        Ok(())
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
            let mut undo = value.undo();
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
