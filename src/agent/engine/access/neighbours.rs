//! Reads whether gateways answer, and has the kernel ask them by ARP or NDP.

use crate::agent::engine::snapshot::Reading;
use crate::sys::netlink::neighbour::{self, Neighbour};
use std::net::IpAddr;
use std::time::{Duration, Instant};

/// The kernel gives up after three requests, a second apart. A fourth goes out by broadcast, in
/// case the gateway has a new link address.
pub const FULL_PATIENCE: Duration = Duration::from_millis(3500);
/// A gateway that is there answers well within this.
pub const SHORT_PATIENCE: Duration = Duration::from_millis(50);
const POLL: Duration = Duration::from_millis(1);

/// An interface's index, and the gateway on it.
pub type Gateway = (u32, IpAddr);

pub fn read((interface, address): Gateway) -> Reading<Neighbour> {
    match neighbour::get(interface, address) {
        Ok(state) => Reading::Value(state),
        Err(error) => Reading::Failed(format!("cannot read the neighbour table: {error}")),
    }
}

/// Does not wait for the answer. A request that cannot be made shows as silence in the next read.
pub fn ask((interface, address): Gateway, state: Neighbour) {
    let _ = neighbour::ask(interface, address, state);
}

/// Asks them all at once, and waits for each until its patience is over. Returns the gateways
/// that have not answered by then.
pub fn unanswered(gateways: &[(Gateway, Duration)]) -> Vec<Gateway> {
    let start = Instant::now();
    let mut waiting = gateways.to_vec();
    let mut silent = Vec::new();
    for (gateway, _) in gateways {
        if let Reading::Value(state) = read(*gateway) {
            ask(*gateway, state);
        }
    }
    while !waiting.is_empty() {
        std::thread::sleep(POLL + start.elapsed() / 8);
        for (gateway, patience) in std::mem::take(&mut waiting) {
            let state = match read(gateway) {
                Reading::Value(Neighbour::Reachable | Neighbour::Static) => continue,
                Reading::Value(state) => state,
                _ => continue,
            };
            if start.elapsed() >= patience {
                silent.push(gateway);
                continue;
            }
            if matches!(state, Neighbour::Silent | Neighbour::Unasked) {
                ask(gateway, state);
            }
            waiting.push((gateway, patience));
        }
    }
    silent
}
