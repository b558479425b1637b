//! Limits the repairs of a setting that another program keeps undoing.
//!
//! This module is pure: the caller gives it the time and the suspects.

use super::plan::{Decision, Detail, Verdict};
use super::verify::Outcome;
use crate::agent::config::schema::Service;
use crate::agent::config::setting::SettingId;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

/// A slow rival, such as lldpad every 30 s, shows only over several windows.
const WINDOWS_WATCHED: u32 = 10;
const REPAIRS_WORTH_A_WARNING: usize = 5;

#[derive(Default)]
struct Record {
    repairs: VecDeque<Instant>,
    is_backed_off: bool,
    last_failure: Option<String>,
    /// The value that the repairs were for.
    wanted: String,
    interface: Option<u32>,
}

#[derive(Default)]
pub struct RepairLimiter {
    records: BTreeMap<(String, SettingId), Record>,
}

/// Gives the end of a sentence that names the programs which may be the rival.
pub type Suspects<'a> = &'a dyn Fn() -> String;

fn accusation(repairs: usize, suspects: Suspects) -> String {
    format!(
        "something keeps undoing this ({repairs} recent repairs){}",
        suspects()
    )
}

impl RepairLimiter {
    /// Counts the changes that are due, and holds back those that are over the limit.
    /// Returns the ones that were not held back the time before.
    pub fn hold_back(
        &mut self,
        decisions: &mut [Decision],
        limits: &Service,
        now: Instant,
        suspects: Suspects,
    ) -> Vec<Decision> {
        let window = limits.repair_window.0;
        self.records.retain(|_, record| {
            record
                .repairs
                .retain(|time| now - *time < window * WINDOWS_WATCHED);
            !record.repairs.is_empty()
        });
        let mut newly_held = Vec::new();
        for decision in decisions
            .iter_mut()
            .filter(|decision| decision.due_change().is_some())
        {
            let record = self.records.entry(decision.subject.key()).or_default();
            // Following an address or a route that has changed is no repair.
            if record.wanted != decision.wanted {
                *record = Record {
                    wanted: decision.wanted.clone(),
                    ..Record::default()
                };
            }
            record.interface = decision.subject.device.target().map(|target| target.index);
            let recent = record
                .repairs
                .iter()
                .filter(|time| now - **time < window)
                .count();
            if recent < limits.max_repairs.get() as usize {
                record.is_backed_off = false;
                record.repairs.push_back(now);
                continue;
            }
            let cause = match &record.last_failure {
                Some(failure) => failure.clone(),
                None => accusation(recent, suspects),
            };
            decision.verdict = Verdict::BackedOff;
            decision.detail = record.last_failure.is_none().then_some(Detail::Contested);
            decision.note = Some(format!("{cause}; backing off"));
            if !record.is_backed_off {
                record.is_backed_off = true;
                newly_held.push(decision.clone());
            }
        }
        newly_held
    }

    /// The kernel has dropped this interface's routes by itself, so repairing them is no fight.
    pub fn excuse_routing(&mut self, interface: u32) {
        self.records.retain(|(_, setting), record| {
            !setting.is_routing() || record.interface != Some(interface)
        });
    }

    /// Uses up the repairs of a change that has just been tried, for one window.
    pub fn exhaust(&mut self, decision: &Decision, limits: &Service, now: Instant) {
        if let Some(record) = self.records.get_mut(&decision.subject.key()) {
            record.repairs = vec![now; limits.max_repairs.get() as usize].into();
        }
    }

    /// Warns of settings that are right only because they were repaired again and again.
    pub fn review(&mut self, outcomes: &mut [Outcome], limits: &Service, suspects: Suspects) {
        if self.records.is_empty() {
            return;
        }
        let too_many = REPAIRS_WORTH_A_WARNING.max(limits.max_repairs.get() as usize / 2);
        for outcome in outcomes {
            let Some(record) = self.records.get_mut(&outcome.decision.subject.key()) else {
                continue;
            };
            if let Some(failure) = outcome.failure() {
                record.last_failure = Some(failure.clone());
                continue;
            }
            if outcome.decision.verdict != Verdict::Correct {
                continue;
            }
            // Attempts at a write that kept failing were no fight.
            if record.last_failure.take().is_some() {
                record.repairs.clear();
            }
            if record.repairs.len() >= too_many {
                outcome.decision.verdict = Verdict::Warn;
                outcome.decision.detail = Some(Detail::Contested);
                outcome.decision.note = Some(accusation(record.repairs.len(), suspects));
            }
        }
    }

    /// How long until a setting that is held back may be repaired again.
    pub fn next_chance(&self, limits: &Service, now: Instant) -> Option<Duration> {
        self.records
            .values()
            .filter(|record| record.is_backed_off)
            .flat_map(|record| &record.repairs)
            .filter_map(|time| limits.repair_window.0.checked_sub(now - *time))
            .min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::device::{Device, Target};
    use crate::agent::engine::plan::{Change, Expectation};
    use crate::agent::engine::write::Write;

    fn drift(device: Device, setting: SettingId) -> Decision {
        let change = Change::now([Write::Mtu(4200)], [Write::Mtu(1500)]);
        Expectation::new(device, setting, 4200).change(1500, change)
    }

    fn is_held(limiter: &mut RepairLimiter, decision: Decision, now: Instant) -> bool {
        let mut decisions = [decision];
        limiter.hold_back(&mut decisions, &Service::default(), now, &String::new);
        decisions[0].verdict == Verdict::BackedOff
    }

    #[test]
    fn the_eleventh_repair_in_a_minute_waits_for_the_window_to_pass() {
        let (mut limiter, start) = (RepairLimiter::default(), Instant::now());
        let mtu = || drift(Device::Host, SettingId::Mtu);
        for _ in 0..10 {
            assert!(!is_held(&mut limiter, mtu(), start));
        }
        let later = start + Duration::from_secs(45);
        assert!(is_held(&mut limiter, mtu(), later));
        assert_eq!(
            limiter.next_chance(&Service::default(), later),
            Some(Duration::from_secs(15))
        );
        assert!(!is_held(
            &mut limiter,
            mtu(),
            start + Duration::from_secs(60)
        ));
    }

    #[test]
    fn a_link_flap_excuses_that_nics_routes_and_nothing_else() {
        let (mut limiter, now) = (RepairLimiter::default(), Instant::now());
        let nic = |index| {
            Device::Nic(Target {
                id: format!("eth{index}"),
                index,
                ..Target::default()
            })
        };
        let mut held = Vec::new();
        for _ in 0..15 {
            limiter.excuse_routing(1);
            let repairs = [
                (1, SettingId::Routes),
                (1, SettingId::Mtu),
                (2, SettingId::Routes),
            ];
            held = repairs
                .map(|(index, setting)| is_held(&mut limiter, drift(nic(index), setting), now))
                .into();
        }
        assert_eq!(held, [false, true, true]);
    }

    #[test]
    fn each_npu_has_a_count_of_its_own() {
        let (mut limiter, now) = (RepairLimiter::default(), Instant::now());
        for number in 0..16 {
            assert!(!is_held(
                &mut limiter,
                drift(Device::Npu(number), SettingId::NpuMtu),
                now
            ));
        }
    }
}
