//! Keeps the values that were found before our first write, in originals.jsonl.

use super::device::{Device, Subject};
use super::execute::Attempt;
use super::plan::{Change, Decision, Selection};
use super::write::Write;
use crate::agent::clone::claim_state;
use crate::agent::config::setting::SettingId;
use crate::host::machine;
use crate::sys::state_file;
use crate::sys::{Root, ethtool::Pause, netlink::route::Family};
use crate::types::paths;
use serde::{Deserialize, Serialize};

/// One line of originals.jsonl.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredOriginal")]
pub struct Original {
    /// The NIC's id, which is empty for the host and its NPUs.
    pub nic: String,
    pub setting: String,
    pub value: String,
    /// The value that replaced it. Release 2.0.0 did not store that.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub written: String,
    pub undo: Vec<Write>,
}

/// What any release has stored.
#[derive(Deserialize)]
struct StoredOriginal {
    nic: String,
    setting: String,
    value: String,
    #[serde(default)]
    written: String,
    undo: Vec<Write>,
    /// Release 2.1.0 kept this last step of the undo apart.
    pause: Option<Pause>,
}

impl From<StoredOriginal> for Original {
    fn from(mut stored: StoredOriginal) -> Self {
        stored.undo.extend(stored.pause.map(Write::Pause));
        Self {
            nic: stored.nic,
            setting: stored.setting,
            value: stored.value,
            written: stored.written,
            undo: stored.undo,
        }
    }
}

impl Original {
    /// The `nic` and the `setting` under which this decision's value is stored.
    pub fn key_of(decision: &Decision) -> (String, String) {
        let Subject { device, setting } = &decision.subject;
        // An NPU's port is no NIC of the host, so its name goes with the setting.
        match device {
            Device::Nic(target) => (target.id.clone(), setting.to_string()),
            _ => (String::new(), decision.subject.to_string()),
        }
    }

    pub fn of(decision: &Decision, change: &Change) -> Self {
        let (nic, setting) = Self::key_of(decision);
        Self {
            nic,
            setting,
            value: decision.found.clone(),
            written: decision.wanted.clone(),
            undo: change.undo.clone(),
        }
    }

    pub fn key(&self) -> (String, String) {
        (self.nic.clone(), self.setting.clone())
    }

    /// Of a NIC's routes, only the gateway of one family, if this value changed it.
    pub fn only_gateway(&self, family: Family) -> Option<Self> {
        let mut narrowed = Self {
            value: "auto".into(),
            undo: Vec::new(),
            ..self.clone()
        };
        for write in &self.undo {
            if let Write::AddRoute(route) | Write::DeleteRoute(route) = write
                && let Some(gateway) = route.gateway.filter(|_| route.family() == family)
            {
                narrowed.setting = SettingId::of_gateway(gateway).to_string();
                narrowed.written = match write {
                    Write::DeleteRoute(_) => gateway.to_string(),
                    _ => "as configured".into(),
                };
                narrowed.undo.push(write.clone());
            }
        }
        Some(narrowed).filter(|narrowed| !narrowed.undo.is_empty())
    }

    /// Release 2.0.0 turned global pause off with PFC, and did not store it.
    pub fn add_forgotten_pause(&mut self, selection: &Selection) {
        if self.undo == [Write::Pfc(0)]
            && self.written.is_empty()
            && let Some(port) = selection.port_with_id(&self.nic)
            && port.driver.qos.pause_is_on_at_first
        {
            self.undo.push(Write::Pause(Pause::ON));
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

/// Stores the values that these changes overwrite for the first time. Returns the changes that may
/// go ahead, and the failures of those whose value could not be stored.
pub fn keep(due: Vec<&Decision>) -> (Vec<&Decision>, Vec<Attempt>) {
    let stored = std::cell::LazyCell::new(load);
    let new_original = |decision: &Decision| {
        let change = decision
            .due_change()
            .filter(|change| is_kept(decision, change))?;
        let new = Original::of(decision, change);
        let is_stored = stored
            .iter()
            .any(|old| old.nic == new.nic && old.setting == new.setting);
        Some(new).filter(|_| !is_stored)
    };
    let originals: Vec<_> = due
        .iter()
        .filter_map(|decision| new_original(decision))
        .collect();
    if originals.is_empty() {
        return (due, Vec::new());
    }
    let Err(error) = claim_state().and_then(|()| state_file::append(paths::ORIGINALS, &originals))
    else {
        return (due, Vec::new());
    };
    let (refused, allowed): (Vec<_>, Vec<_>) = due
        .into_iter()
        .partition(|decision| new_original(decision).is_some());
    let failure = format!(
        "not written, because its present value could not be kept for \
         `uninstall --restore`: {error}"
    );
    let refuse = |decision: &Decision| Attempt {
        decision: decision.clone(),
        failure: Some(failure.clone()),
    };
    (allowed, refused.into_iter().map(refuse).collect())
}

/// The oldest comes first.
pub fn load() -> Vec<Original> {
    if machine::state_is_of_another(&Root::live()) {
        return Vec::new();
    }
    state_file::records(&Root::live(), paths::ORIGINALS)
}

#[test]
fn every_released_format_opens_whole() {
    state_file::assert_opens_whole_as::<Original>("originals.jsonl", |stored| {
        if let Some(pause) = stored.as_object_mut().unwrap().remove("pause") {
            let undo = stored["undo"].as_array_mut().unwrap();
            undo.push(serde_json::json!({ "pause": pause }));
        }
    });
}
