//! Proves rails with packets: pings of two sizes, an RDMA round trip, and the switch's LLDP frames.
//!
//! It changes no setting and opens no port. It sends only to the rails' gateways and to the peers
//! that the operator names.

mod crossing;
pub mod findings;
pub mod lldp;
mod path;
mod peer;
mod ping;
mod rail;
pub mod round_trip;
pub mod switch;
mod targets;
pub mod worse;

pub use path::{Path, PathOutcome, PingedAs, RoundTrip};
pub use peer::{MAX_PEERS, Peer};
pub use rail::{Rail, RailState};
pub use targets::Untried;

use crate::sys;
use serde::{Deserialize, Serialize};

const PATHS_AT_ONCE: usize = 64;

/// What was tried on one host, and with what result.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Proof {
    pub rails: Vec<Rail>,
    pub paths: Vec<Path>,
    pub untried: Vec<Untried>,
}

impl Proof {
    /// Chooses the paths, and sends nothing.
    pub fn plan(rails: Vec<Rail>, peers: &[Peer]) -> Self {
        let (paths, untried) = targets::choose(&rails, peers, targets::ask_the_kernel);
        Self {
            rails,
            paths,
            untried,
        }
    }

    /// Plans as if that rail's MTU were no larger.
    pub fn limit_size(&mut self, nic: &str, largest: u32) {
        let rails = self
            .rails
            .iter_mut()
            .filter(|rail| rail.nic == nic)
            .map(|rail| &mut rail.mtu);
        let paths = self
            .paths
            .iter_mut()
            .filter(|path| path.nic == nic)
            .map(|path| &mut path.mtu);
        rails.chain(paths).for_each(|mtu| *mtu = largest.min(*mtu));
    }

    /// Sends the packets.
    pub fn run(mut self) -> Self {
        self.paths = sys::in_parallel(&self.paths, PATHS_AT_ONCE, |planned| {
            let mut path = ping::try_path(planned);
            round_trip::try_path(&mut path, &self.rails);
            path
        });
        crossing::look_for_swapped_cables(&mut self.paths);
        self
    }
}
