//! Puts back the values that `originals` has kept, and clears our routing tables.

use super::access::{hardware, routes};
use super::device::Device;
use super::options::Options;
use super::originals;
use super::plan::{self, Selection};
use super::report::Item;
use super::write::Write;
use super::{execute, observe};
use crate::agent::config::Config;
use crate::sys::{Root, state_file};
use crate::types::{Progress, Result, paths};

/// One value to put back, or the reason why it cannot be.
struct Restoration {
    item: Item,
    writes: Result<(Device, Vec<Write>), String>,
}

/// What `restore` does, the last change first.
fn restorations(config: &Config) -> Result<Vec<Restoration>> {
    let root = Root::live();
    let mut snapshot = observe::outline(&root)?;
    let selection = Selection::make(&snapshot, config, Options::default());
    let mut found = Vec::new();
    for mut original in originals::load().into_iter().rev() {
        original.add_forgotten_pause(&selection);
        let item = |name| Item::to_change(name, &original.setting, "ours", &original.value);
        if let Some(device) = original.device(&selection) {
            found.push(Restoration {
                item: item(device.name()),
                writes: Ok((device, original.undo.clone())),
            });
        }
    }
    let mut clearing = Ok((Device::Host, Vec::new()));
    for record in plan::records(&snapshot, config, &snapshot.memory.slots) {
        routes::read_table(record.table, &mut snapshot);
        match (plan::clearing(&snapshot, &record, &[]), &mut clearing) {
            (Ok(change), Ok((_, writes))) => writes.extend(change.writes),
            (Ok(_), Err(_)) => {}
            (Err(why), _) => clearing = Err(why),
        }
    }
    if !clearing.as_ref().is_ok_and(|(_, writes)| writes.is_empty()) {
        found.push(Restoration {
            item: Item::to_change(None, "routing", "ours", "how it was without the agent"),
            writes: clearing,
        });
    }
    Ok(found)
}

pub fn planned_restore(config: &Config) -> Result<Vec<Item>> {
    Ok(restorations(config)?
        .into_iter()
        .map(|restoration| restoration.item)
        .collect())
}

/// Goes on past errors, and returns them. The records are deleted only if there was none. A NIC that
/// is gone has nothing to restore, and the records of one that a pod holds stay for a later try.
pub fn restore(config: &Config, progress: &dyn Progress) -> Result<Vec<String>> {
    let stored = originals::load();
    let _locks = execute::lock_for_undoing(stored.iter().flat_map(|value| &value.undo), progress)?;
    let timeout = config.file.service.tool_timeout;
    let mut failures = Vec::new();
    for Restoration { item, writes } in restorations(config)? {
        let result = match writes {
            Ok((device, writes)) => {
                execute::perform_all(&device, &writes, timeout).map_err(|error| error.message)
            }
            Err(why) => Err(why),
        };
        match result {
            Ok(()) => progress.step(&format!("{} is back to {}", item.label(), item.wanted)),
            Err(why) => failures.push(format!("{}: {why}", item.label())),
        }
    }
    if !failures.is_empty() {
        return Ok(failures);
    }
    let root = Root::live();
    let selection = Selection::make(&observe::outline(&root)?, config, Options::default());
    let mut held = stored.clone();
    held.retain(|value| {
        value.device(&selection).is_none() && hardware::is_in_use_elsewhere(&root, &value.nic)
    });
    for value in &held {
        progress.warn(&format!("{} {} stays as it is, since a pod or a guest holds that NIC; `uninstall --restore` puts it back to {} once it has returned", value.nic, value.setting, value.value));
    }
    state_file::replace_records(paths::ORIGINALS, &held)?;
    Ok(failures)
}
