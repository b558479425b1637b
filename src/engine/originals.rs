//! Keeps the values that were found before our first write, and puts them back on request.

use super::device::{Device, Subject};
use super::options::{Lane, Options};
use super::plan::{Change, Decision, Selection, clear_routing};
use super::report::Item;
use super::write::Write;
use super::{access::routes, execute, observe};
use crate::config::Config;
use crate::config::setting::SettingId;
use crate::state;
use crate::sys::{Root, files};
use crate::types::{Progress, Result, paths};
use serde::{Deserialize, Serialize};

/// One line of originals.jsonl.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Original {
    /// The NIC's id, which is empty for the host and its NPUs.
    pub nic: String,
    pub setting: String,
    pub value: String,
    pub undo: Vec<Write>,
}

impl Original {
    pub fn of(decision: &Decision, change: &Change) -> Self {
        let Subject { device, setting } = &decision.subject;
        // An NPU's port is no NIC of the host, so its name goes with the setting.
        let (nic, setting) = match device {
            Device::Nic(target) => (target.id.clone(), setting.to_string()),
            _ => (String::new(), decision.subject.to_string()),
        };
        Self {
            nic,
            setting,
            value: decision.found.clone(),
            undo: change.undo.clone(),
        }
    }

    /// Returns `None` if the NIC is not in this network namespace.
    pub fn device(&self, selection: &Selection) -> Option<Device> {
        if self.nic.is_empty() {
            return Some(Device::Host);
        }
        selection
            .target_with_id(&self.nic)
            .cloned()
            .map(Device::Nic)
    }
}

/// Routes hold interface indexes, which a reboot changes, so `restore` clears our tables instead.
/// A topology file of our own goes with the package, and a module may be in use by then.
fn is_kept(decision: &Decision, change: &Change) -> bool {
    match (decision.subject.setting, &change.undo[..]) {
        (_, []) | (SettingId::Peermem, _) => false,
        (SettingId::TopologyFile, [Write::Topology(file)]) => file
            .as_ref()
            .is_some_and(|text| !text.contains(paths::WRITTEN_BY_US)),
        (setting, _) => !setting.is_routing(),
    }
}

/// Stores the values that these changes overwrite for the first time.
pub fn keep(due: &[&Decision]) -> Result<()> {
    let mut originals = Vec::new();
    for decision in due {
        if let Some(change) = decision.due_change()
            && is_kept(decision, change)
        {
            originals.push(Original::of(decision, change));
        }
    }
    if originals.is_empty() {
        return Ok(());
    }
    let kept = load();
    originals.retain(|new| {
        !kept
            .iter()
            .any(|old| old.nic == new.nic && old.setting == new.setting)
    });
    state::append(paths::ORIGINALS, &originals)
}

fn load() -> Vec<Original> {
    state::records(&Root::live(), paths::ORIGINALS)
}

/// What `restore` writes, the last change first.
fn restorations(config: &Config) -> Result<Vec<(Device, Original)>> {
    let mut snapshot = observe::outline(&Root::live())?;
    let selection = Selection::make(&snapshot, config, Options::default());
    let mut found = Vec::new();
    for original in load().into_iter().rev() {
        if let Some(device) = original.device(&selection) {
            found.push((device, original));
        }
    }
    routes::read_remembered_tables(config, &mut snapshot);
    let clearing = clear_routing(&snapshot, config);
    if !clearing.is_empty() {
        let routing = Original {
            nic: String::new(),
            setting: "routing".into(),
            value: "none of ours".into(),
            undo: clearing,
        };
        found.push((Device::Host, routing));
    }
    Ok(found)
}

fn item_of(device: &Device, original: &Original) -> Item {
    Item::to_change(device.name(), &original.setting, "ours", &original.value)
}

pub fn planned_restore(config: &Config) -> Result<Vec<Item>> {
    let restorations = restorations(config)?;
    Ok(restorations
        .iter()
        .map(|(device, original)| item_of(device, original))
        .collect())
}

/// Goes on past errors, and returns them.
pub fn restore(config: &Config, progress: &dyn Progress) -> Result<Vec<String>> {
    let _lock = execute::lock(Lane::Kernel, progress)?;
    let mut failures = Vec::new();
    for (device, original) in restorations(config)? {
        let label = item_of(&device, &original).label();
        match execute::perform_all(&device, &original.undo, config.file.service.tool_timeout) {
            Ok(()) => progress.step(&format!("{label} is back to {}", original.value)),
            Err(error) => failures.push(format!("{label}: {error}")),
        }
    }
    if failures.is_empty() {
        files::remove(paths::ORIGINALS)?;
    }
    Ok(failures)
}

#[test]
fn every_released_format_opens_whole() {
    state::assert_opens_whole::<Original>("originals.jsonl");
}
