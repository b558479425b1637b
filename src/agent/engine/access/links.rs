//! Waits for links that a write has bounced. It only reads.

use crate::host::network::Network;
use crate::sys::Root;
use std::time::{Duration, Instant};

/// A driver reports the loss of the carrier a moment after the write has returned.
const NOTICE: Duration = Duration::from_millis(100);
/// A 400G link trains in several seconds, and systemd gives the service 45 s to start.
const PATIENCE: Duration = Duration::from_secs(20);

/// Returns once these interfaces have the carrier and the addresses that they had `before`. A
/// network manager takes addresses away while there is no carrier.
pub fn wait_until_back(root: &Root, before: &Network, interfaces: &[u32]) {
    let had_carrier =
        |network: &Network, index| network.link(index).is_some_and(|link| link.carrier);
    let is_back = |now: &Network, index: u32| {
        !had_carrier(before, index)
            || (had_carrier(now, index)
                && now.addresses_of(index).len() >= before.addresses_of(index).len())
    };
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        std::thread::sleep(NOTICE);
        let Ok(now) = Network::observe(root) else {
            return;
        };
        if interfaces.iter().all(|index| is_back(&now, *index)) {
            return;
        }
    }
}
