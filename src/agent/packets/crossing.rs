//! Finds swapped cables: each NIC that misses a neighbour asks for those that the others miss.
//!
//! It sends the ARP probes of RFC 5227. They name no sender's address, so no host learns from them.

use super::{Path, PathOutcome};
use crate::sys::{self, ethernet::FrameSocket};
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

const ETHERTYPE_ARP: u16 = 0x0806;
/// Ethernet and IPv4, with the lengths of their addresses, and then the operation.
const REQUEST: [u8; 8] = [0, 1, 8, 0, 6, 4, 0, 1];
const REPLY: [u8; 8] = [0, 1, 8, 0, 6, 4, 0, 2];
const TRIES: usize = 2;
const PATIENCE: Duration = Duration::from_millis(100);

type Neighbours<'a> = BTreeMap<&'a str, BTreeSet<Ipv4Addr>>;

fn sender_of_reply(arp: &[u8]) -> Option<Ipv4Addr> {
    let after_mac = arp.strip_prefix(&REPLY)?.get(6..)?;
    after_mac.first_chunk::<4>().copied().map(Ipv4Addr::from)
}

/// Those of `wanted` that answer on this NIC. Without root, none do.
fn answering(nic: &str, wanted: &BTreeSet<Ipv4Addr>) -> BTreeSet<Ipv4Addr> {
    let mut found = BTreeSet::new();
    let Ok(socket) = FrameSocket::open(nic, ETHERTYPE_ARP) else {
        return found;
    };
    for _ in 0..TRIES {
        for target in wanted.difference(&found) {
            let probe = [&REQUEST[..], &socket.mac(), &[0; 10], &target.octets()].concat();
            let _ = socket.broadcast(&probe);
        }
        let deadline = Instant::now() + PATIENCE;
        while let Some(arp) = socket.receive(deadline) {
            found.extend(sender_of_reply(&arp).filter(|sender| wanted.contains(sender)));
        }
    }
    found
}

/// The NIC on which a neighbour that `nic` misses has answered.
///
/// Linux by default answers for any of its addresses on any interface. So one such answer proves
/// nothing, and counts only if `nic` in turn hears a neighbour that another NIC misses.
fn found_on<'a>(heard: &Neighbours<'a>, nic: &str, neighbour: Ipv4Addr) -> Option<&'a str> {
    if heard.get(nic)?.is_empty() {
        return None;
    }
    let (other, _) = heard.iter().find(|(_, found)| found.contains(&neighbour))?;
    Some(other)
}

fn missing_neighbour(path: &Path) -> Option<Ipv4Addr> {
    match path.next_hop {
        IpAddr::V4(neighbour) if path.outcome == PathOutcome::NoNeighbour => Some(neighbour),
        _ => None,
    }
}

pub fn look_for_swapped_cables(paths: &mut [Path]) {
    let mut missing: BTreeMap<String, BTreeSet<Ipv4Addr>> = BTreeMap::new();
    for path in paths.iter() {
        if let Some(neighbour) = missing_neighbour(path) {
            missing
                .entry(path.nic.clone())
                .or_default()
                .insert(neighbour);
        }
    }
    if missing.len() < 2 {
        return;
    }
    let all: BTreeSet<_> = missing.values().flatten().copied().collect();
    let nics = Vec::from_iter(&missing);
    let answers = sys::in_parallel(&nics, nics.len(), |(nic, own)| {
        answering(nic, &(&all - own))
    });
    let heard = missing.keys().map(String::as_str).zip(answers).collect();
    for path in paths {
        if let Some(neighbour) = missing_neighbour(path) {
            path.found_on = found_on(&heard, &path.nic, neighbour).map(Into::into);
        }
    }
}

#[test]
fn a_dead_port_whose_gateway_answers_on_every_rail_is_not_swapped() {
    let (first, second) = (Ipv4Addr::new(10, 1, 0, 1), Ipv4Addr::new(10, 2, 0, 1));
    let mut heard = Neighbours::from([("eth1", [].into()), ("eth2", [first].into())]);
    assert_eq!(found_on(&heard, "eth1", first), None);
    heard.insert("eth1", [second].into());
    assert_eq!(found_on(&heard, "eth1", first), Some("eth2"));
}
