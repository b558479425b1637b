//! The values found before our first write, and putting them back.

use super::settings::routing::{self, slots::Range};
use super::write::Write;
use super::{Action, Item, Options, Survey};
use crate::config::Config;
use crate::state;
use crate::sys::{Root, files, lock::Lock};
use crate::types::{Progress, Result, Span, paths};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
struct Original {
    /// The NIC's id; empty for the host.
    nic: String,
    setting: String,
    value: String,
    undo: Vec<Write>,
}

/// Stores the values that are about to be overwritten for the first time.
pub(super) fn keep(items: &[Item], progress: &dyn Progress) {
    let undoable = items
        .iter()
        .filter(|item| item.action == Some(Action::Change))
        .filter_map(|item| {
            let undo = item
                .fix
                .as_ref()
                .map(|fix| fix.undo.clone())
                .filter(|undo| !undo.is_empty())?;
            // An NPU's port is no NIC of the host, so its name goes with the setting.
            let setting = if item.target.id.is_empty() {
                item.label()
            } else {
                item.setting.clone()
            };
            Some(Original {
                nic: item.target.id.clone(),
                setting,
                value: item.found.clone(),
                undo,
            })
        });
    let kept =
        std::cell::LazyCell::new(|| state::records::<Original>(&Root::live(), paths::ORIGINALS));
    let new: Vec<_> = undoable
        .filter(|new| {
            !kept
                .iter()
                .any(|old| old.nic == new.nic && old.setting == new.setting)
        })
        .collect();
    if let Err(error) = state::append(paths::ORIGINALS, &new) {
        progress.warn(&error.message);
    }
}

/// What `restore` would write, last change first.
pub fn planned_restore(config: &Config) -> Result<Vec<Item>> {
    let root = Root::live();
    let survey = Survey::take(&root, config, Options::default())?;
    let targets: Vec<_> = survey
        .all_nics()
        .flat_map(|nic| {
            [&nic.target]
                .into_iter()
                .chain(nic.ports.iter().map(|port| &port.target))
        })
        .collect();
    let host = super::nic::Target::default();
    let put_back = |original: Original| {
        let target = targets
            .iter()
            .copied()
            .chain([&host])
            .find(|target| target.id == original.nic)?;
        Some(
            Item::new(target, original.setting, original.value)
                .judged("ours", false)
                .fixed_by(original.undo, []),
        )
    };
    let mut items: Vec<_> = state::records(&root, paths::ORIGINALS)
        .into_iter()
        .rev()
        .filter_map(put_back)
        .collect();
    let rules = survey
        .network
        .routing
        .as_ref()
        .map_or(&[][..], |routing| &routing.rules);
    let places = survey
        .memory
        .slots
        .values()
        .filter_map(|slot| Range::of(config).place(*slot));
    let clearing: Vec<_> = places
        .flat_map(|place| routing::clearing(place, rules))
        .collect();
    items.extend((!clearing.is_empty()).then(|| {
        Item::host_wide("routing", "none of ours")
            .judged("ours", false)
            .fixed_by(clearing, [])
    }));
    Ok(items)
}

/// Goes on past errors, and returns them.
pub fn restore(config: &Config, progress: &dyn Progress) -> Result<Vec<String>> {
    let _lock = Lock::take(paths::PASS_LOCK, Span::seconds(30), progress)?;
    let mut failures = Vec::new();
    for item in planned_restore(config)? {
        match item
            .fix
            .iter()
            .flat_map(|fix| &fix.writes)
            .try_for_each(|write| write.perform(&item.target, config.file.service.tool_timeout))
        {
            Ok(()) => progress.step(&format!("{} is back to {}", item.label(), item.wanted)),
            Err(error) => failures.push(format!("{}: {error}", item.label())),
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
