//! Puts back values from the undo log, and clears our routing tables. The caller holds the lanes' locks.

use super::access::{hardware, routes};
use super::device::Device;
use super::options::{Lane, Options};
use super::overwritten::{Overwritten, plan_undo};
use super::plan::{self, Selection};
use super::report::{Action, Item};
use super::snapshot::{Reading, Snapshot};
use super::write::Write;
use super::{execute, observe, undo_log};
use crate::agent::config::Config;
use crate::agent::config::setting::Nature;
use crate::sys::Root;
use crate::types::{Context, Progress, Result, Status};

pub struct Undo<'a> {
    config: &'a Config,
    snapshot: Snapshot,
    selection: Selection,
}

impl<'a> Undo<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let snapshot = observe::outline(&Root::live())?;
        let selection = Selection::make(&snapshot, config, Options::default());
        Ok(Self {
            config,
            snapshot,
            selection,
        })
    }

    fn is_busy(&self, device: &Device) -> bool {
        let nics: Vec<_> = self
            .selection
            .all_nics()
            .filter(|nic| nic.has(device))
            .collect();
        let mut jobs = Snapshot::default();
        observe::jobs(&Root::live(), &nics, &mut jobs);
        nics.iter()
            .any(|nic| jobs.interface(nic.link.index).busy_queue_pairs != Reading::Value(0))
    }

    /// What `put_back` would write, or `None` if the NIC is not here.
    pub fn planned(&self, line: &Overwritten, may_disrupt: bool) -> Option<Item> {
        let device = line.device(&self.selection)?;
        let mut item = Item::to_change(device.name(), &line.setting, &line.written, &line.value);
        if !may_disrupt
            && Nature::of_stored(&line.setting) == Nature::DisturbingValue
            && self.is_busy(&device)
        {
            item.action = Some(Action::Deferred);
        }
        Some(item)
    }

    fn perform(&self, line: &Overwritten, device: &Device, write: Write) -> Result<()> {
        let is_route = matches!(write, Write::AddRoute(_) | Write::DeleteRoute(_));
        // Routes hold the interface indexes of their own boot.
        if is_route && line.boot_id != self.snapshot.boot_id {
            return Ok(());
        }
        let result = execute::perform_all(device, &[write], self.config.file.service.tool_timeout);
        // A link or an address may have gone since. The next pass judges the routes.
        if is_route { Ok(()) } else { result }
    }

    /// Writing a value that is already there is harmless. A NIC that is gone has nothing to put back.
    pub fn put_back(&self, line: &Overwritten) -> Option<Item> {
        let Some(device) = line.device(&self.selection) else {
            let item = Item::to_change(
                Some(line.nic.clone()),
                &line.setting,
                &line.written,
                &line.value,
            );
            return self
                .is_held(line)
                .then(|| made(item, Err("a pod or a guest holds the NIC".into())));
        };
        let result = line
            .writes()
            .into_iter()
            .try_for_each(|write| self.perform(line, &device, write));
        Some(made(
            self.planned(line, true)?,
            result.map_err(|error| error.message),
        ))
    }

    /// The NIC and the MTU that it had, if the line is about that.
    pub fn old_mtu(&self, line: &Overwritten) -> Option<(String, u32)> {
        let [Write::Mtu(mtu)] = line.writes()[..] else {
            return None;
        };
        Some((line.device(&self.selection)?.name()?, mtu))
    }

    pub fn is_held(&self, line: &Overwritten) -> bool {
        line.device(&self.selection).is_none()
            && hardware::is_in_use_elsewhere(&Root::live(), &line.nic)
    }

    /// The writes that empty our tables, or why they are not known.
    fn clearing(&mut self) -> Option<(Item, Result<Vec<Write>, String>)> {
        let mut clearing = Ok(Vec::new());
        for record in plan::records(&self.snapshot, self.config, &self.snapshot.memory.slots) {
            routes::read_table(record.table, &mut self.snapshot);
            let change = plan::clearing(&self.snapshot, &record, &[]);
            clearing = clearing.and_then(|writes| Ok([writes, change?.writes].concat()));
        }
        let item = Item::to_change(None, "routing", "ours", "how it was without the agent");
        (clearing != Ok(Vec::new())).then_some((item, clearing))
    }

    pub fn clear_tables(&mut self) -> Option<Item> {
        let (item, writes) = self.clearing()?;
        let timeout = self.config.file.service.tool_timeout;
        let result = writes.and_then(|writes| {
            execute::perform_all(&Device::Host, &writes, timeout).map_err(|error| error.message)
        });
        Some(made(item, result))
    }

    /// The values from before the agent's first write.
    fn originals(&self) -> Vec<Overwritten> {
        let mut lines = plan_undo(
            undo_log::load()
                .into_iter()
                .filter(|line| line.undo.is_some()),
        );
        // Whoever has put a shared address there since needs the host-wide values as they are.
        if plan::shared_address_holder(&self.snapshot).is_some() {
            lines.retain(|line| {
                !line.nic.is_empty() || !matches!(line.writes()[..], [Write::Sysctl { .. }])
            });
        }
        for line in &mut lines {
            line.add_forgotten_pause(&self.selection);
        }
        lines
    }
}

fn made(mut item: Item, result: Result<(), String>) -> Item {
    if let Err(why) = result {
        return Item {
            action: Some(Action::Failed),
            note: Some(why),
            ..item
        };
    }
    item.was = Some(std::mem::replace(&mut item.found, item.wanted.clone()));
    Item {
        status: Status::Pass,
        action: Some(Action::Changed),
        ..item
    }
}

pub fn planned_restore(config: &Config) -> Result<Vec<Item>> {
    let mut undo = Undo::new(config)?;
    let mut items = Vec::from_iter(
        undo.originals()
            .iter()
            .filter_map(|line| undo.planned(line, true)),
    );
    items.extend(undo.clearing().map(|(item, _)| item));
    Ok(items)
}

/// Takes the locks, goes on past errors, and returns them. The log is deleted only if there was none.
/// The lines of a NIC that a pod holds stay for a later try.
pub fn restore(config: &Config, progress: &dyn Progress) -> Result<Vec<String>> {
    undo_log::require_readable()?;
    let _locks = [Lane::Tools, Lane::Kernel].map(|lane| execute::lock_if_possible(lane, progress));
    let mut undo = Undo::new(config)?;
    let (mut held, here): (Vec<_>, Vec<_>) = undo
        .originals()
        .into_iter()
        .partition(|line| undo.is_held(line));
    let mut items = Vec::from_iter(here.iter().filter_map(|line| undo.put_back(line)));
    items.extend(undo.clear_tables());
    let mut failures = Vec::new();
    for item in items {
        match &item.note {
            None => progress.step(&format!("{} is back to {}", item.label(), item.wanted)),
            Some(why) => failures.push(format!("{}: {why}", item.label())),
        }
    }
    if !failures.is_empty() {
        return Ok(failures);
    }
    held.reverse();
    for line in &held {
        progress.warn(&format!("{} {} stays as it is, since a pod or a guest holds that NIC; `uninstall --restore` puts it back to {} once it has returned", line.nic, line.setting, line.value));
    }
    undo_log::replace(&held).map(|()| failures)
}

/// Deletes our rules but each address's last, for a release that would take them for another tool's.
pub fn remove_rules_that_give_way(config: &Config) -> Result<()> {
    let snapshot = observe::outline(&Root::live())?;
    let records = plan::records(&snapshot, config, &snapshot.memory.slots);
    let mut ours = snapshot
        .network
        .rules()
        .iter()
        .filter(|rule| records.iter().any(|record| record.owns_rule(rule)));
    ours.try_for_each(|rule| {
        if rule.takes_all() {
            Ok(())
        } else {
            rule.delete().cannot(format_args!("delete the rule {rule}"))
        }
    })
}
