//! Limits repairs of a setting that something else keeps undoing.

use super::{Action, Item, suspects};
use crate::config::schema::Service;
use crate::state::history::{self, Entry, Kind};
use crate::sys::Root;
use crate::types::{Progress, Status};
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

pub const MARK: &str = "something keeps undoing this";
/// A slow rival, such as lldpad every 30 s, shows only over several windows.
const WINDOWS_WATCHED: u32 = 10;
const REPAIRS_WORTH_A_WARNING: usize = 5;

#[derive(Default)]
struct Record {
    repairs: VecDeque<Instant>,
    is_backed_off: bool,
    last_failure: Option<String>,
}

#[derive(Default)]
pub struct Fights(BTreeMap<(String, String), Record>);

fn key(item: &Item) -> (String, String) {
    (item.target.id.clone(), item.setting.clone())
}

fn accusation(repairs: usize) -> String {
    format!(
        "{MARK} ({repairs} recent repairs){}",
        suspects::running(&Root::live())
    )
}

impl Fights {
    /// Counts the planned changes, and holds back those that are over the limit.
    pub fn hold_back(&mut self, items: &mut [Item], limits: &Service, progress: &dyn Progress) {
        let window = limits.repair_window.0;
        self.0.retain(|_, record| {
            record
                .repairs
                .retain(|time| time.elapsed() < window * WINDOWS_WATCHED);
            !record.repairs.is_empty()
        });
        for item in items
            .iter_mut()
            .filter(|item| item.action == Some(Action::Change))
        {
            let record = self.0.entry(key(item)).or_default();
            let recent = record
                .repairs
                .iter()
                .filter(|time| time.elapsed() < window)
                .count();
            let was_backed_off = std::mem::replace(
                &mut record.is_backed_off,
                recent >= limits.max_repairs.get() as usize,
            );
            if !record.is_backed_off {
                record.repairs.push_back(Instant::now());
                continue;
            }
            let why = format!(
                "{}; backing off",
                record
                    .last_failure
                    .clone()
                    .unwrap_or_else(|| accusation(recent))
            );
            if !was_backed_off {
                progress.warn(&format!("{}: {why}", item.label()));
                let entry = Entry::new(
                    Kind::Setting,
                    &item.setting,
                    item.found.clone(),
                    item.wanted.clone(),
                    "backed-off",
                );
                history::record(
                    &[Entry {
                        nic: item.nic.clone(),
                        note: Some(why.clone()),
                        ..entry
                    }],
                    progress,
                );
            }
            (item.action, item.note) = (Some(Action::BackedOff), Some(why));
        }
    }

    /// Warns of settings that are right only because they were repaired again and again.
    pub fn annotate(&mut self, items: &mut [Item], limits: &Service) {
        for item in items {
            let Some(record) = self.0.get_mut(&key(item)) else {
                continue;
            };
            match item.action {
                Some(Action::Failed) => record.last_failure.clone_from(&item.note),
                // Attempts at a write that kept failing were no fight.
                _ if item.status == Status::Pass && record.last_failure.take().is_some() => {
                    record.repairs.clear()
                }
                _ => {}
            }
            if item.status == Status::Pass
                && record.repairs.len()
                    >= REPAIRS_WORTH_A_WARNING.max(limits.max_repairs.get() as usize / 2)
            {
                (item.status, item.note) = (Status::Warn, Some(accusation(record.repairs.len())));
            }
        }
    }

    /// How long until a setting that is held back may be repaired again.
    pub fn next_chance(&self, limits: &Service) -> Option<Duration> {
        let repairs = self
            .0
            .values()
            .filter(|record| record.is_backed_off)
            .flat_map(|record| &record.repairs);
        repairs
            .filter_map(|time| limits.repair_window.0.checked_sub(time.elapsed()))
            .min()
    }
}
