//! The record of a release that is on trial, and the pure judgement of it.
//!
//! Only a crash loop or a hang fails a trial. The rails are not looked at, so a pulled cable undoes nothing.

use crate::agent::restarts::CRASH_LOOP;
use crate::sys::{Root, state_file};
use crate::types::{Result, Span, Version, paths, text};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The service reports to systemd every few seconds, and its first pass may take 20.
const HANG: Span = Span::seconds(45);
const FRESH: Duration = Duration::from_secs(3);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub version: Version,
    pub length: Span,
    /// For how long the service has run since its last crash. Time in which it or the host was down does not count.
    pub served_milliseconds: u64,
    /// When it ends if all goes well.
    pub until: jiff::Timestamp,
    pub crashes: u32,
    /// Systemd's count of restarts at the last look, in the boot of `boot_id`.
    pub counted_restarts: u32,
    pub boot_id: String,
    /// Why the release has failed. The host is then on its way back.
    pub failure: Option<String>,
    /// What has kept it from going back so far.
    pub obstacle: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ServiceState {
    /// On purpose, or between two starts.
    Stopped,
    /// Systemd has given it up.
    Failed,
    Running {
        silent_for: Duration,
    },
}

impl Trial {
    pub fn new(version: Version, length: Span, boot_id: String) -> Self {
        let until = text::now().saturating_add(length.0).unwrap_or_default();
        Self {
            version,
            length,
            served_milliseconds: 0,
            until,
            crashes: 0,
            counted_restarts: 0,
            boot_id,
            failure: None,
            obstacle: None,
        }
    }

    pub fn load(root: &Root) -> Option<Self> {
        let read = |path| state_file::load::<Self>(root, path).ok().flatten();
        let stored = read(paths::TRIAL)?;
        Some(
            read(paths::UNSAVED_TRIAL)
                .filter(|newer| newer.version == stored.version)
                .unwrap_or(stored),
        )
    }

    /// The trial, if it is that version's.
    pub fn of(root: &Root, version: &Version) -> Option<Self> {
        Self::load(root).filter(|trial| trial.version == *version)
    }

    pub fn save(&mut self) -> Result<()> {
        self.until = text::now()
            .saturating_add(self.time_left())
            .unwrap_or_default();
        state_file::save_with_stand_in(paths::TRIAL, paths::UNSAVED_TRIAL, self)
    }

    fn time_left(&self) -> Duration {
        self.length
            .0
            .saturating_sub(Duration::from_millis(self.served_milliseconds))
    }

    /// Takes one look at the service, `elapsed` after the last. Returns whether the release has passed.
    pub fn judge(&mut self, service: ServiceState, restarts: u32, elapsed: Duration) -> bool {
        // An operator's restart sets systemd's count back to 0.
        let new_crashes = restarts
            .checked_sub(self.counted_restarts)
            .unwrap_or(restarts);
        self.counted_restarts = restarts;
        self.crashes = self.crashes.saturating_add(new_crashes);
        if new_crashes > 0 {
            self.served_milliseconds = 0;
        } else if matches!(service, ServiceState::Running { .. }) {
            self.served_milliseconds += elapsed.as_millis() as u64;
        }
        let failure = match service {
            _ if self.crashes as usize >= CRASH_LOOP => format!(
                "its service crashed {} times during its trial",
                self.crashes
            ),
            ServiceState::Failed => "its service failed during its trial".into(),
            ServiceState::Running { silent_for } if silent_for >= HANG.0 => {
                format!("its service hung for {HANG} during its trial")
            }
            ServiceState::Running { silent_for } => {
                return self.failure.is_none() && self.time_left().is_zero() && silent_for <= FRESH;
            }
            ServiceState::Stopped => return false,
        };
        self.failure.get_or_insert(failure);
        false
    }

    pub fn describe(&self) -> String {
        match (&self.failure, &self.obstacle) {
            (None, _) => format!("until {}, if the service keeps running", self.until),
            (Some(failure), None) => format!("{failure}, so the host is going back"),
            (Some(failure), Some(obstacle)) => {
                format!("{failure}, and the host cannot go back: {obstacle}")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn running(silent_for: u64) -> ServiceState {
        ServiceState::Running {
            silent_for: Duration::from_secs(silent_for),
        }
    }

    /// Looks once a second, and returns the second at which a trial of 100 s ends, and whether well.
    fn ending(mut look: impl FnMut(u32) -> (ServiceState, u32)) -> Option<(u32, bool)> {
        let mut trial = Trial::new("2.2.1".parse().unwrap(), Span::seconds(100), String::new());
        (1..1000).find_map(|second| {
            let (service, restarts) = look(second);
            let has_passed = trial.judge(service, restarts, Duration::from_secs(1));
            (has_passed || trial.failure.is_some()).then_some((second, has_passed))
        })
    }

    #[test]
    fn a_release_must_run_for_the_whole_length_without_a_crash() {
        assert_eq!(ending(|_| (running(1), 0)), Some((100, true)));
        assert_eq!(
            ending(|second| (running(1), (second >= 90).into())),
            Some((190, true))
        );
        assert_eq!(
            ending(|second| (running(1), second / 60)),
            Some((180, false))
        );
        assert_eq!(ending(|_| (ServiceState::Failed, 0)), Some((1, false)));
    }

    #[test]
    fn every_released_format_opens_whole() {
        state_file::assert_opens_whole::<Trial>("trial.json");
    }

    #[test]
    fn a_hang_just_before_the_end_is_waited_for() {
        assert_eq!(
            ending(|second| (running(second.saturating_sub(90).into()), 0)),
            Some((135, false))
        );
    }

    #[test]
    fn an_operator_neither_fails_a_release_nor_hides_its_crashes() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let stops = |_| {
                (
                    if random.u8(..4) == 0 {
                        ServiceState::Stopped
                    } else {
                        running(0)
                    },
                    0,
                )
            };
            assert!(matches!(ending(stops), Some((100.., true))));
            let period = random.u32(2..90);
            assert_eq!(
                ending(|second| (running(0), (second % period == 0).into())),
                Some((3 * period, false))
            );
        }
    }
}
