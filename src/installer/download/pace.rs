//! The least speed of a download. This is arithmetic on times that the caller supplies.
//!
//! A limit on the whole download would cut off a slow link that works, and a limit on each read
//! would let a server that trickles bytes hold us for ever. So each `QUOTA` of bytes has to arrive
//! within a `WINDOW` of the one before.

use std::time::{Duration, Instant};

pub const WINDOW: Duration = Duration::from_secs(30);

/// One KiB for each second of the window.
pub const QUOTA: u64 = 1024 * WINDOW.as_secs();

/// The least speed, as messages name it.
pub const LEAST_SPEED: &str = "1 KiB/s";

pub struct Pace {
    deadline: Instant,
    /// The bytes that must still arrive before the deadline.
    owed: u64,
}

impl Pace {
    pub fn starting_at(now: Instant) -> Self {
        Self {
            deadline: now + WINDOW,
            owed: QUOTA,
        }
    }

    /// The download is too slow if nothing more has arrived by then.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Counts bytes that have arrived. A burst earns no credit beyond the next window.
    pub fn record(&mut self, bytes: u64, now: Instant) {
        if bytes >= self.owed {
            *self = Self::starting_at(now);
        } else {
            self.owed -= bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes each chunk's size and the seconds before it. Returns the second at which the download
    /// is given up, if it is.
    fn given_up_after(chunks: impl IntoIterator<Item = (u64, u64)>) -> Option<u64> {
        let start = Instant::now();
        let mut pace = Pace::starting_at(start);
        let mut now = start;
        for (bytes, seconds) in chunks {
            now += Duration::from_secs(seconds);
            if now > pace.deadline() {
                return Some((pace.deadline() - start).as_secs());
            }
            pace.record(bytes, now);
        }
        None
    }

    #[test]
    fn a_trickle_is_given_up_after_one_window() {
        assert_eq!(given_up_after([(1, 2); 100]), Some(30));
        assert_eq!(given_up_after([(1000, 1); 100]), Some(30));
    }

    #[test]
    fn a_slow_or_bursty_link_may_take_hours() {
        assert_eq!(given_up_after(vec![(1024, 1); 20_000]), None);
        assert_eq!(given_up_after([(64 << 10, 29); 500]), None);
    }

    #[test]
    fn a_fast_start_does_not_pay_for_a_trickle() {
        let chunks = [(100 << 20, 1)].into_iter().chain([(1, 2); 100]);
        assert_eq!(given_up_after(chunks), Some(31));
    }
}
