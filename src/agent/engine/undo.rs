//! Puts back values from the undo log, and clears our routing tables. The caller holds the lanes' locks.

use super::access::{hardware, routes};
use super::memory::TableRecord;
use super::overwritten::{Overwritten, originals};
use super::plan::{self, Nic, Selection};
use super::report::{Action, Item};
use super::snapshot::{Reading, Snapshot};
use super::{device::Device, execute, observe, options::Options, undo_log, write::Write};
use crate::agent::config::{Config, setting::Nature, setting::SettingId};
use crate::sys::Root;
use crate::types::{Context, Error, Progress, Result, Status, text};

pub struct Undo<'a> {
    config: &'a Config,
    snapshot: Snapshot,
    selection: Selection,
}

impl<'a> Undo<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let snapshot = observe::outline(&Root::live())?;
        Ok(Self {
            config,
            selection: Selection::make(&snapshot, config, Options::default()),
            snapshot,
        })
    }

    /// Whether putting the line back would disturb a job.
    pub fn must_wait(&self, line: &Overwritten) -> bool {
        let can_disturb = Nature::of_stored(&line.setting) == Nature::DisturbingValue;
        let Some(device) = line.device(&self.selection).filter(|_| can_disturb) else {
            return false;
        };
        let nics = Vec::from_iter(self.selection.all_nics().filter(|nic| nic.has(&device)));
        let mut jobs = Snapshot::default();
        observe::jobs(&Root::live(), &nics, &mut jobs);
        let busy = |nic: &&Nic| &jobs.interface(nic.link.index).busy_queue_pairs;
        nics.iter().any(|nic| *busy(nic) != Reading::Value(0))
    }

    /// What putting these lines back would write to the NICs that are here.
    pub fn planned(&self, lines: Vec<Overwritten>, may_disrupt: bool) -> Vec<Item> {
        let describe = |line: Overwritten| {
            let mut item = item_of(line.device(&self.selection)?.name(), &line);
            if !may_disrupt && self.must_wait(&line) {
                item.action = Some(Action::Deferred);
            }
            Some(item)
        };
        lines.into_iter().filter_map(describe).collect()
    }

    fn write(&self, device: &Device, writes: &[Write]) -> Result<()> {
        execute::perform_all(device, writes, self.config.file.service.tool_timeout)
    }

    /// Writing a value that is already there is harmless. A NIC that is gone has nothing to put back.
    pub fn put_back(&self, line: &Overwritten) -> Result<Option<Item>> {
        if self.is_held(line) {
            let held = Err(Error::failed("a pod or a guest holds the NIC"));
            return made(item_of(Some(line.nic.clone()), line), held);
        }
        let Some(device) = line.device(&self.selection) else {
            return Ok(None);
        };
        let result = line.writes().into_iter().try_for_each(|write| {
            let is_route = matches!(write, Write::AddRoute(_) | Write::DeleteRoute(_));
            // A boot has emptied our tables, and routes hold the interface indexes of their own boot.
            if line.boot_id != self.snapshot.boot_id
                && (is_route || matches!(write, Write::AddRule(_)))
            {
                return Ok(());
            }
            // A link or an address may have gone since. The next pass judges the routes.
            self.write(&device, &[write])
                .or_else(|error| if is_route { Ok(()) } else { Err(error) })
        });
        made(item_of(device.name(), line), result)
    }

    fn manages_routing_of(&self, id: &str) -> bool {
        let mut nics = self.selection.managed.iter();
        nics.any(|nic| nic.target.id == id && nic.settings.manages(SettingId::Routes))
    }

    /// After a mark's lines were put back: its tables are ours again. Those that were made since go where
    /// no pass would clear them, as the log has only the service's first write to each.
    pub fn return_to_tables(&self, lines: &[Overwritten]) -> Result<()> {
        // Release 2.1.0 did not note them.
        let Some(mark) = lines.first().filter(|mark| !mark.boot_id.is_empty()) else {
            return Ok(());
        };
        let mut now = observe::outline(&Root::live())?;
        let mut old = mark.tables.clone();
        old.retain(|_| mark.boot_id == now.boot_id);
        let mut newer = now.memory.of_boot(&now.boot_id).tables;
        let is_same = |a: &TableRecord, b: &TableRecord| a.nic == b.nic && a.table == b.table;
        newer.retain(|record| !old.iter().any(|other| is_same(record, other)));
        let mut writes = Vec::new();
        for record in &newer {
            // A purge leaves tables that work and have no record.
            let was_made = lines.iter().any(|line| line.has_begun_table(record.table));
            if was_made && !self.manages_routing_of(&record.nic) {
                routes::read_table(record.table, &mut now);
                let clearing = plan::clearing(&now, record, &old).map_err(Error::failed)?;
                writes.extend(clearing.writes);
            }
        }
        now.memory.this_boot.get_or_insert_default().tables = [old, newer].concat();
        let saved = now.memory.save();
        self.write(&Device::Host, &writes).and(saved)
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
    fn clearing(&mut self) -> Result<Vec<Write>> {
        let mut writes = Vec::new();
        for record in plan::records(&self.snapshot, self.config, &self.snapshot.memory.slots) {
            routes::read_table(record.table, &mut self.snapshot);
            let change = plan::clearing(&self.snapshot, &record, &[]);
            writes.extend(change.map_err(Error::failed)?.writes);
        }
        Ok(writes)
    }

    pub fn clear_tables(&mut self) -> Result<Option<Item>> {
        match self.clearing() {
            Ok(writes) if writes.is_empty() => Ok(None),
            writes => made(
                tables(),
                writes.and_then(|all| self.write(&Device::Host, &all)),
            ),
        }
    }

    /// The values from before the agent's first write, in the order of undoing.
    fn originals(&self) -> Vec<Overwritten> {
        // Whoever has put a shared address there since needs the host-wide values as they are.
        let is_shared = plan::shared_address_holder(&self.snapshot).is_some();
        let mut lines = originals(undo_log::load());
        lines.retain_mut(|line| {
            line.add_forgotten_pause(&self.selection);
            let is_sysctl = matches!(line.writes()[..], [Write::Sysctl { .. }]);
            !(is_shared && is_sysctl && line.nic.is_empty())
        });
        lines
    }
}

fn item_of(nic: Option<String>, line: &Overwritten) -> Item {
    Item::to_change(nic, &line.setting, &line.written, &line.value)
}

fn tables() -> Item {
    Item::to_change(None, "routing", "ours", "how it was without the agent")
}

fn made(mut item: Item, result: Result<()>) -> Result<Option<Item>> {
    result.map_err(|error| Error::failed(format!("{}: {}", item.label(), error.message)))?;
    item.was = Some(std::mem::replace(&mut item.found, item.wanted.clone()));
    (item.status, item.action) = (Status::Pass, Some(Action::Changed));
    Ok(Some(item))
}

pub fn planned_restore(config: &Config) -> Result<Vec<Item>> {
    let mut undo = Undo::new(config)?;
    let mut items = undo.planned(undo.originals(), true);
    items.extend((!undo.clearing().is_ok_and(|writes| writes.is_empty())).then(tables));
    Ok(items)
}

/// Takes the locks, and goes on past errors. The log is deleted only if there was none.
/// The lines of a NIC that a pod holds stay for a later try.
pub fn restore(config: &Config, progress: &dyn Progress) -> Result<()> {
    undo_log::require_readable()?;
    let _locks = execute::lock_both_if_possible(progress);
    let mut undo = Undo::new(config)?;
    let lines = undo.originals().into_iter();
    let (mut held, here): (Vec<_>, Vec<_>) = lines.partition(|line| undo.is_held(line));
    let mut results = Vec::from_iter(here.iter().map(|line| undo.put_back(line)));
    results.push(undo.clear_tables());
    for item in results.iter().flatten().flatten() {
        progress.step(&format!("{} is back to {}", item.label(), item.wanted));
    }
    let failures = text::join(results.into_iter().filter_map(Result::err), "; ");
    if !failures.is_empty() {
        return Err(Error::failed(failures));
    }
    held.reverse();
    for line in &held {
        let (nic, setting, value) = (&line.nic, &line.setting, &line.value);
        progress.warn(&format!(
            "{nic} {setting} stays as it is, since a pod or a guest holds that NIC; `uninstall --restore` puts it back to {value} once it has returned"
        ));
    }
    undo_log::replace(&held)
}

/// Deletes our rules but each address's last, for a release that would take them for another tool's.
pub fn remove_rules_that_give_way(config: &Config) -> Result<()> {
    let snapshot = observe::outline(&Root::live())?;
    let records = plan::records(&snapshot, config, &snapshot.memory.slots);
    for rule in snapshot.network.rules() {
        if !rule.takes_all() && records.iter().any(|record| record.owns_rule(rule)) {
            rule.delete().cannot(format!("delete the rule {rule}"))?;
        }
    }
    Ok(())
}
