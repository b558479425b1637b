//! The live values that a new configuration would overwrite, and the way back to them.
//!
//! The old file alone cannot revert a setting that it left unmanaged, so a change of
//! configuration stores a checkpoint first. `restore` writes settings; `take` only reads.

use super::access::hardware;
use super::device::Device;
use super::options::{Lane, Options};
use super::originals::{self, Original};
use super::plan::{Nic, Selection};
use super::report::{Action, Item};
use super::snapshot::{Reading, Snapshot};
use super::write::Write;
use super::{execute, observe, pass};
use crate::agent::config::Config;
use crate::agent::config::setting::SettingId;
use crate::agent::config::values::Gateway;
use crate::sys::{Root, netlink::route::Family};
use crate::types::{Progress, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    boot_id: String,
    /// In the order in which they would be overwritten.
    values: Vec<Original>,
    /// The length of originals.jsonl at the time. Whatever follows there was overwritten later.
    originals_stored: Option<usize>,
}

/// The NIC and the setting of each value that `config` decides.
fn decided_by(config: &Config, lanes: &[Lane]) -> Result<BTreeSet<(String, String)>> {
    let mut decided = BTreeSet::new();
    for &lane in lanes {
        let (_, plan) = pass::prepare(&Root::live(), config, Options::default(), lane)?;
        decided.extend(plan.decisions.iter().map(Original::key_of));
    }
    Ok(decided)
}

fn automatic_gateways(value: &Original, nic: &Nic) -> Vec<Original> {
    let routing = &nic.settings.routing;
    [
        (Family::V4, routing.gateway),
        (Family::V6, routing.gateway6),
    ]
    .into_iter()
    .filter(|(_, choice)| *choice == Gateway::Auto)
    .filter_map(|(family, _)| value.only_gateway(family))
    .collect()
}

/// Whether putting the value back could bounce a link that jobs use, or shrink its packets.
fn would_disturb_jobs(value: &Original, device: &Device, selection: &Selection) -> bool {
    let can_disturb = |write: &Write| {
        matches!(
            write,
            Write::Mtu(_) | Write::Dcbx(_) | Write::DscpMap(_) | Write::Ets(_) | Write::Pfc(_)
        )
    };
    if !value.undo.iter().any(can_disturb) {
        return false;
    }
    let nics: Vec<_> = selection.all_nics().filter(|nic| nic.has(device)).collect();
    let mut jobs = Snapshot::default();
    observe::jobs(&Root::live(), &nics, &mut jobs);
    nics.iter()
        .any(|nic| jobs.interface(nic.link.index).busy_queue_pairs != Reading::Value(0))
}

/// Routes hold the interface indexes and the gateways of their own boot. Only those through a
/// gateway still need deleting, since `gateway = "auto"` would keep them.
fn for_another_boot(write: Write, device: &Device) -> Option<Write> {
    match write {
        Write::DeleteRoute(mut route) if route.gateway.is_some() => {
            route.interface = device.target()?.index;
            Some(Write::DeleteRoute(route))
        }
        Write::AddRoute(_) | Write::DeleteRoute(_) => None,
        other => Some(other),
    }
}

impl Checkpoint {
    pub fn take(new_config: &Config, lanes: &[Lane]) -> Result<Self> {
        let mut checkpoint = Self {
            originals_stored: Some(originals::load().len()),
            ..Self::default()
        };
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

    /// Leaves out the values that `config` decides, since a pass brings those back in one step.
    /// A gateway stays in where `config` has "auto", which keeps any gateway that is in our table.
    pub fn unmanaged_by(config: &Config, stored: &[Self], lanes: &[Lane]) -> Result<Vec<Self>> {
        let mut managed = decided_by(config, lanes)?;
        managed.insert((String::new(), SettingId::RoutingLeftovers.to_string()));
        let snapshot = observe::outline(&Root::live())?;
        let nics = Selection::make(&snapshot, config, Options::default()).managed;
        let mut checkpoints = Vec::new();
        for mut checkpoint in stored.iter().cloned() {
            for value in std::mem::take(&mut checkpoint.values) {
                if !managed.contains(&value.key()) {
                    checkpoint.values.push(value);
                } else if let Some(nic) = nics.iter().find(|nic| nic.target.id == value.nic) {
                    checkpoint.values.extend(automatic_gateways(&value, nic));
                }
            }
            checkpoints.push(checkpoint);
        }
        Ok(checkpoints)
    }

    /// What `new` overwrote after these checkpoints were taken, and `old` leaves unmanaged. That is
    /// a NIC which appeared later, or firmware that the service set after an edit.
    pub fn of_later_writes(
        checkpoints: &[Self],
        old: &Config,
        new: &Config,
        lanes: &[Lane],
    ) -> Result<Option<Self>> {
        let lengths = checkpoints.iter().filter_map(|one| one.originals_stored);
        let Some(first) = lengths.min() else {
            return Ok(None);
        };
        let mut values: Vec<_> = originals::load().into_iter().skip(first).collect();
        for known in checkpoints.iter().flat_map(|one| &one.values) {
            values.retain(|value| value.key() != known.key());
        }
        if values.is_empty() {
            return Ok(None);
        }
        let (by_old, by_new) = (decided_by(old, lanes)?, decided_by(new, lanes)?);
        values.retain(|value| by_new.contains(&value.key()) && !by_old.contains(&value.key()));
        Ok(Some(Self {
            values,
            ..Self::default()
        }))
    }

    /// Lists what `restore` writes. An older checkpoint has the last word on a value. Unless
    /// `options` allow it, what would disturb jobs is listed as deferred.
    pub fn add_changes(&self, items: &mut Vec<Item>, options: Options) -> Result<()> {
        let snapshot = observe::outline(&Root::live())?;
        let selection = Selection::make(&snapshot, &Config::parse("", None)?, Options::default());
        for value in &self.values {
            let Some(device) = value.device(&selection) else {
                continue;
            };
            let mut item =
                Item::to_change(device.name(), &value.setting, &value.written, &value.value);
            if !options.disrupt && would_disturb_jobs(value, &device, &selection) {
                item.action = Some(Action::Deferred);
            }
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
        let undo = self.values.iter().flat_map(|value| &value.undo);
        let _locks = execute::lock_for_undoing(undo, progress)?;
        let defaults = Config::parse("", None)?;
        let snapshot = observe::outline(&Root::live())?;
        let selection = Selection::make(&snapshot, &defaults, Options::default());
        let mut failures = Vec::new();
        for value in self.values.iter().rev() {
            let Some(device) = value.device(&selection) else {
                if hardware::is_in_use_elsewhere(&Root::live(), &value.nic) {
                    failures.push(format!(
                        "{} {}: a pod or a guest holds the NIC",
                        value.nic, value.setting
                    ));
                }
                continue;
            };
            let mut undo = value.undo.clone();
            if snapshot.boot_id != self.boot_id {
                let writes = undo.into_iter();
                undo = Vec::from_iter(writes.filter_map(|write| for_another_boot(write, &device)));
            }
            let timeout = defaults.file.service.tool_timeout;
            let result = undo.iter().try_for_each(|write| {
                let result = execute::perform_all(&device, std::slice::from_ref(write), timeout);
                // A link or an address may have gone since. The next pass judges the routes.
                match write {
                    Write::AddRoute(_) | Write::DeleteRoute(_) => Ok(()),
                    _ => result,
                }
            });
            if let Err(error) = result {
                let name = device.name().unwrap_or("host".into());
                failures.push(format!("{name} {}: {error}", value.setting));
            }
        }
        Ok(failures)
    }
}
