//! Keeps the kernel asking the gateways between passes, and notices when an answer changes.
//!
//! RDMA traffic bypasses the kernel, which by itself would never find that a gateway has died.

use crate::agent::engine::access::neighbours;
use crate::agent::engine::plan;
use crate::agent::engine::report::WatchedGateway;
use crate::sys::netlink::neighbour::Neighbour;
use std::time::{Duration, Instant};

/// This is longer than the three seconds that the kernel takes to give up on a neighbour.
const PERIOD: Duration = Duration::from_secs(4);
/// A gateway that is known to be reachable is asked only at every so many looks.
const LOOKS_PER_REQUEST: u32 = 3;

pub struct GatewayWatch {
    pub next_look: Instant,
    looks: u32,
}

impl GatewayWatch {
    pub fn new() -> Self {
        Self {
            next_look: Instant::now() + PERIOD,
            looks: 0,
        }
    }

    /// Looks at the gateways if that is due, and says whether a pass would judge one differently.
    pub fn has_news(&mut self, gateways: &[WatchedGateway]) -> bool {
        if Instant::now() < self.next_look {
            return false;
        }
        self.next_look = Instant::now() + PERIOD;
        self.looks = (self.looks + 1) % LOOKS_PER_REQUEST;
        let mut has_news = false;
        for watched in gateways {
            let gateway = (watched.interface, watched.address);
            let Some(&state) = neighbours::read(gateway).value() else {
                continue;
            };
            // A new request would hide the state from the pass.
            if plan::answer(state, watched.answer) != watched.answer {
                has_news = true;
            } else if state != Neighbour::Reachable || self.looks == 0 {
                neighbours::ask(gateway, state);
            }
        }
        has_news
    }
}
