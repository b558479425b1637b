//! Tries one path with pings. It sends fewer than 260, and takes less than ten seconds.

use super::{Path, PathOutcome};
use crate::sys::icmp::Pinger;
use crate::sys::netlink::neighbour::{self, Neighbour};
use crate::types::dscp_of;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

const SMALL_SIZE: u32 = 64;
const LARGEST_IP_PACKET: u32 = 65535;
const SMALL_PACKETS: u16 = 50;
const FULL_PACKETS: u16 = 10;
/// Sent only after a loss, to tell a fault from chance.
const MORE_PACKETS: u16 = 120;
const PACKETS_FOR_EACH_SIZE: u16 = 3;
const GAP: Duration = Duration::from_millis(3);
/// Together these outlast the kernel's three requests for a neighbour.
const FIRST_PACKETS: u32 = 9;
const PATIENCE: Duration = Duration::from_millis(250);
const PATIENCE_FOR_EACH_SIZE: Duration = Duration::from_millis(50);

struct Echo {
    delay: Duration,
    traffic_class: Option<u8>,
}

struct Sender {
    pinger: Pinger,
    next_sequence: u16,
}

impl Sender {
    /// Sends packets of one size, and returns when all are answered or `patience` is over.
    fn burst(&mut self, count: u16, size: u32, patience: Duration) -> Vec<Echo> {
        let first = self.next_sequence;
        self.next_sequence += count;
        let mut unanswered: Vec<Option<Instant>> = Vec::new();
        let mut echoes = Vec::new();
        for position in 0..count {
            let now = Instant::now();
            self.pinger.send(first + position, size);
            unanswered.push(Some(now));
            let deadline = now + if position + 1 < count { GAP } else { patience };
            while echoes.len() < count.into()
                && let Some(reply) = self.pinger.receive(deadline)
            {
                let answered = usize::from(reply.sequence.wrapping_sub(first));
                if let Some(sent) = unanswered.get_mut(answered).and_then(Option::take) {
                    echoes.push(Echo {
                        delay: sent.elapsed(),
                        traffic_class: reply.traffic_class,
                    });
                }
            }
        }
        echoes
    }

    /// Returns why the target is silent, if it is. Packets that wait for ARP are no loss, so these
    /// first ones are not counted.
    fn wait_for_an_answer(&mut self, path: &Path) -> Option<PathOutcome> {
        let state = || neighbour::get(path.index, path.next_hop).unwrap_or(Neighbour::Unasked);
        let mut was_asked_again = false;
        for attempt in 0..FIRST_PACKETS {
            if !self.burst(1, SMALL_SIZE, PATIENCE).is_empty() {
                return None;
            }
            // The kernel would otherwise trust an old answer for half a minute.
            if attempt == 0 {
                was_asked_again = neighbour::ask(path.index, path.next_hop, state()).is_ok();
            }
        }
        Some(match state() {
            Neighbour::Silent | Neighbour::Resolving => PathOutcome::NoNeighbour,
            Neighbour::Stale if was_asked_again => PathOutcome::NoNeighbour,
            _ => PathOutcome::NoAnswer,
        })
    }

    /// Halves the range between a size that passes and one that does not.
    fn largest_size_below(&mut self, mut too_large: u32, patience: Duration) -> u32 {
        let mut passes = SMALL_SIZE;
        while passes + 1 < too_large {
            let size = passes.midpoint(too_large);
            if self.burst(PACKETS_FOR_EACH_SIZE, size, patience).is_empty() {
                too_large = size;
            } else {
                passes = size;
            }
        }
        passes
    }

    fn measure(&mut self, path: &mut Path) {
        let mut echoes = self.burst(SMALL_PACKETS, SMALL_SIZE, PATIENCE);
        path.sent = SMALL_PACKETS.into();
        echoes.sort_by_key(|echo| echo.delay);
        let Some(median) = echoes.get(echoes.len() / 2) else {
            path.lost = path.sent;
            path.outcome = PathOutcome::NoAnswer;
            return;
        };
        let delay = median.delay;
        path.delay_microseconds = delay.as_micros().try_into().ok();
        path.dscp_returned = median.traffic_class.map(dscp_of);

        let full_size = path.mtu.min(LARGEST_IP_PACKET);
        let mut full = self.burst(FULL_PACKETS, full_size, PATIENCE);
        if full.is_empty() {
            let patience = (4 * delay).clamp(PATIENCE_FOR_EACH_SIZE, PATIENCE);
            let largest = self.largest_size_below(full_size, patience);
            // A rate limit can swallow one burst, so the full size gets a second chance.
            full = self.burst(FULL_PACKETS, full_size, patience);
            path.largest = Some(largest);
        }
        if !full.is_empty() {
            path.largest = Some(path.mtu);
            path.sent += u32::from(FULL_PACKETS);
            echoes.extend(full);
        }
        if echoes.len() < path.sent as usize {
            echoes.extend(self.burst(MORE_PACKETS, SMALL_SIZE, PATIENCE));
            path.sent += u32::from(MORE_PACKETS);
        }
        path.lost = path.sent - echoes.len() as u32;
        path.outcome = path.outcome_of_figures();
    }
}

pub fn try_path(planned: &Path) -> Path {
    let mut path = planned.clone();
    let traffic_class = path.traffic_class.unwrap_or(0);
    let pinger = match Pinger::open(&path.nic, path.source, path.target, traffic_class) {
        Ok(pinger) => pinger,
        Err(error) => {
            path.error = Some(match error.kind() {
                ErrorKind::PermissionDenied => "sending a ping takes root here".into(),
                _ => error.to_string(),
            });
            return path;
        }
    };
    let mut sender = Sender {
        pinger,
        next_sequence: 0,
    };
    match sender.wait_for_an_answer(&path) {
        Some(silence) => {
            path.outcome = silence;
            (path.sent, path.lost) = (FIRST_PACKETS, FIRST_PACKETS);
        }
        None => sender.measure(&mut path),
    }
    path
}
