//! Tells which ports are in a pause storm, from how fast their pause counters grow. Each driver
//! counts pauses in its own way, and this gives alerts one answer for all of them.
//!
//! This module is pure: the caller gives it the time and the readings.

use crate::host::counters::Counter;
use crate::host::driver::Trouble;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// A burst of pauses is normal on a busy port, so rates are taken over at least this long.
const SHORTEST_WINDOW: Duration = Duration::from_secs(30);

/// The value of each counter of each port.
pub type Readings = BTreeMap<(String, Counter), u64>;

#[derive(Default)]
pub struct PauseStorms {
    earlier: Option<(Instant, Readings)>,
    /// The ports that were in a storm during the last whole window.
    pub ports: BTreeSet<String>,
}

impl PauseStorms {
    pub fn update(&mut self, now: Instant, readings: Readings) {
        if let Some((then, earlier)) = &self.earlier {
            let window = now - *then;
            if window < SHORTEST_WINDOW {
                return;
            }
            self.ports.clear();
            for (key, value) in &readings {
                let (port, counter) = key;
                let is_about_pauses = matches!(
                    counter.trouble,
                    Trouble::PauseStorm | Trouble::PausedMicroseconds | Trouble::PauseFrames
                );
                // A reload of the driver starts the counters again.
                let growth = earlier.get(key).map_or(0, |old| value.saturating_sub(*old));
                let rate = growth as f64 / window.as_secs_f64();
                if is_about_pauses && rate > counter.trouble.normal_rate() {
                    self.ports.insert(port.clone());
                }
            }
        }
        self.earlier = Some((now, readings));
    }
}

#[test]
fn a_storm_is_a_pause_counter_that_grows_faster_than_on_a_busy_port() {
    let growth_in_a_minute = [
        ("busy", Trouble::PausedMicroseconds, 20_000_000),
        ("chatty", Trouble::PauseFrames, 60_000),
        ("crc", Trouble::Crc, 9),
        ("event", Trouble::PauseStorm, 1),
        ("flooded", Trouble::PauseFrames, 180_000),
        ("paused", Trouble::PausedMicroseconds, 40_000_000),
    ];
    let (mut storms, start) = (PauseStorms::default(), Instant::now());
    let mut ports_at = |seconds, minutes_counted: u64| {
        let readings = growth_in_a_minute.map(|(port, trouble, growth)| {
            let key = (port.to_owned(), Counter::new("any", trouble));
            (key, growth * minutes_counted)
        });
        storms.update(start + Duration::from_secs(seconds), readings.into());
        Vec::from_iter(storms.ports.clone())
    };
    assert!(ports_at(0, 5).is_empty());
    assert!(ports_at(2, 6).is_empty());
    assert_eq!(ports_at(60, 6), ["event", "flooded", "paused"]);
    assert_eq!(ports_at(62, 6).len(), 3);
    assert!(ports_at(120, 0).is_empty());
}
