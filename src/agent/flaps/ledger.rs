//! Counts each link's flaps from the kernel's counters. This module is pure.
//!
//! A loss counts once the link is back. So a shutdown, or a driver that is unloaded, adds nothing.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const HOURS: i64 = 12;
/// It bounds the file, and `[health] max_flaps`.
pub const MOST_KEPT: usize = 100;

#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    /// Differs after a boot and after a reload of the driver.
    pub instance: String,
    pub losses: u64,
    pub is_up: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Link {
    instance: Option<String>,
    /// How many of the counter's losses have been dealt with.
    settled: u64,
    /// When each flap was noticed, the oldest first.
    pub times: Vec<Timestamp>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub links: BTreeMap<String, Link>,
}

impl Link {
    fn new_flaps(&mut self, reading: Reading, is_excused: bool) -> u64 {
        if is_excused || self.instance.as_ref() != Some(&reading.instance) {
            (self.instance, self.settled) = (Some(reading.instance), reading.losses);
            return 0;
        }
        // A fabric's manager may reset InfiniBand's counter.
        if reading.losses < self.settled {
            self.settled = 0;
        }
        let new = (reading.losses - self.settled).saturating_sub((!reading.is_up).into());
        self.settled += new;
        new
    }
}

impl Ledger {
    /// `readings` has the rails that are here now. With `is_excused`, no loss up to now counts.
    pub fn after(
        &self,
        mut readings: BTreeMap<String, Reading>,
        now: Timestamp,
        is_excused: bool,
    ) -> Self {
        let mut links = self.links.clone();
        for name in readings.keys() {
            links.entry(name.clone()).or_default();
        }
        for (name, link) in &mut links {
            let new = match readings.remove(name) {
                Some(reading) => link.new_flaps(reading, is_excused),
                None => {
                    link.instance = None;
                    0
                }
            };
            link.times
                .extend(std::iter::repeat_n(now, new.min(MOST_KEPT as u64) as usize));
            link.times
                .retain(|time| now.duration_since(*time).abs() < SignedDuration::from_hours(HOURS));
            link.times
                .drain(..link.times.len().saturating_sub(MOST_KEPT));
        }
        links.retain(|_, link| link.instance.is_some() || !link.times.is_empty());
        Self { links }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The count after each look, of which each has an hour, an instance, a counter, and `up`, `down` or `ours`.
    fn counts<const N: usize>(looks: [(i64, &str, u64, &str); N]) -> [usize; N] {
        let mut ledger = Ledger::default();
        looks.map(|(hour, instance, losses, state)| {
            let reading = Reading {
                instance: instance.into(),
                losses,
                is_up: state == "up",
            };
            ledger = ledger.after(
                [("eth1".into(), reading)].into(),
                Timestamp::from_second(hour * 3600).unwrap(),
                state == "ours",
            );
            ledger.links["eth1"].times.len()
        })
    }

    #[test]
    fn flaps_between_two_looks_count_for_twelve_hours_and_across_a_boot() {
        assert_eq!(
            counts([
                (0, "a", 7, "up"),
                (1, "a", 9, "up"),
                (2, "a", 10, "down"),
                (3, "b", 2, "up"),
                (4, "b", 3, "up"),
                (13, "b", 3, "up")
            ]),
            [0, 2, 2, 2, 3, 1]
        );
    }

    #[test]
    fn a_pause_of_ours_is_no_flap_however_long_it_lasts() {
        assert_eq!(
            counts([
                (0, "a", 0, "up"),
                (0, "a", 1, "ours"),
                (1, "a", 1, "down"),
                (2, "a", 1, "up"),
                (2, "a", 2, "down"),
                (2, "a", 2, "up")
            ]),
            [0, 0, 0, 0, 0, 1]
        );
    }

    #[test]
    fn a_reset_counter_loses_nothing_and_a_wild_one_stores_little() {
        assert_eq!(
            counts([
                (0, "a", 9, "up"),
                (0, "a", 2, "up"),
                (0, "a", u64::MAX, "up"),
                (0, "a", u64::MAX, "down")
            ]),
            [0, 2, MOST_KEPT, MOST_KEPT]
        );
    }
}
