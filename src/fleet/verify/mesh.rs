//! Sorts the hosts' ports into rails, and chooses the few peers that each port pings.
//!
//! This module is pure.

use crate::agent::packets::{Peer, Proof, Rail, RailState};
use crate::fleet::hostlist::order;
use ipnet::IpNet;
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

/// A host, with what it has said so far.
#[derive(Default)]
pub struct Member {
    pub name: String,
    pub proof: Proof,
    /// Why it did not answer, or could not send.
    pub trouble: Option<String>,
}

/// A NIC, by its host's place in the fleet and its own place in that host's rails.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Port {
    pub host: usize,
    pub nic: usize,
}

/// The ports that should reach each other, in the order of their hosts.
pub struct FleetRail {
    /// What most hosts call its NIC.
    pub name: String,
    pub ports: Vec<Port>,
}

impl Port {
    pub fn rail(self, members: &[Member]) -> &Rail {
        &members[self.host].proof.rails[self.nic]
    }

    pub fn address(self, members: &[Member]) -> Option<IpAddr> {
        let address = main_address(self.rail(members))?.addr();
        Peer::can_have(address).then_some(address)
    }
}

fn main_address(rail: &Rail) -> Option<IpNet> {
    let addresses = rail.addresses.iter().copied();
    addresses.min_by_key(|own| own.addr().is_ipv6())
}

fn subnet(rail: &Rail) -> Option<IpNet> {
    main_address(rail).map(|own| own.trunc())
}

/// The value that occurs most often, and how often it does.
pub fn commonest<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = BTreeMap::new();
    for value in values {
        *counts.entry(value).or_default() += 1;
    }
    counts.into_iter().max_by_key(|(_, count)| *count)
}

/// A subnet is a rail if there is no way out of it, or if most hosts are in it. That holds even
/// where hosts name their NICs differently. In a routed fabric, the NIC's name is the rail.
fn key_of<'a>(
    rail: &'a Rail,
    siblings: &[Rail],
    is_widespread: impl Fn(IpNet) -> bool,
) -> (Option<&'a str>, Option<IpNet>) {
    let own = subnet(rail);
    if !rail.gateways.is_empty() && !own.is_some_and(is_widespread) {
        return (Some(&rail.nic), None);
    }
    let in_subnet = siblings.iter().filter(|other| subnet(other) == own);
    if in_subnet.count() > 1 {
        return (Some(&rail.nic), own);
    }
    (None, own)
}

fn all_ports(members: &[Member]) -> Vec<Port> {
    let mut ports = Vec::new();
    for (host, member) in members.iter().enumerate() {
        for (nic, rail) in member.proof.rails.iter().enumerate() {
            if rail.state != RailState::Spare {
                ports.push(Port { host, nic });
            }
        }
    }
    ports
}

pub fn rails_of(members: &[Member]) -> Vec<FleetRail> {
    let ports = all_ports(members);
    let mut sizes = HashMap::new();
    for port in &ports {
        *sizes.entry(subnet(port.rail(members))).or_insert(0) += 1;
    }
    let answering = members
        .iter()
        .filter(|member| !member.proof.rails.is_empty());
    let hosts = answering.count();
    let mut groups: BTreeMap<_, Vec<Port>> = BTreeMap::new();
    let mut loose = Vec::new();
    for port in ports {
        let (rail, siblings) = (port.rail(members), &members[port.host].proof.rails);
        if rail.state == RailState::Ready {
            let key = key_of(rail, siblings, |net| sizes[&Some(net)] * 2 > hosts);
            groups.entry(key).or_default().push(port);
        } else {
            loose.push(port);
        }
    }
    let is_routed = |ports: &[Port]| !ports[0].rail(members).gateways.is_empty();
    let mut rails: Vec<FleetRail> = Vec::new();
    for ports in groups.into_values() {
        let names = ports.iter().map(|port| &port.rail(members).nic);
        let name = commonest(names)
            .map(|(name, _)| name.clone())
            .unwrap_or_default();
        // One subnet may hold most hosts of a routed rail, and others the rest.
        let is_the_same = |rail: &&mut FleetRail| {
            rail.name == name && is_routed(&rail.ports) && is_routed(&ports)
        };
        match rails.iter_mut().find(is_the_same) {
            Some(rail) => rail.ports.extend(ports),
            None => rails.push(FleetRail { name, ports }),
        }
    }
    rails.sort_by_key(|rail| std::cmp::Reverse(rail.ports.len()));
    // A port without a link may have lost its address and its gateway, so its name must do.
    for port in loose {
        let name = &port.rail(members).nic;
        match rails.iter_mut().find(|rail| rail.name == *name) {
            Some(rail) => rail.ports.push(port),
            None => rails.push(FleetRail {
                name: name.clone(),
                ports: vec![port],
            }),
        }
    }
    for rail in &mut rails {
        rail.ports.sort_by_key(|port| port.host);
    }
    rails.sort_by(|a, b| order(&a.name).cmp(&order(&b.name)));
    rails
}

impl FleetRail {
    /// Who pings whom, by their places in `ports`. The ports form a ring, in which each pings the
    /// next, which is likely on its own switch, and two far ones, which are likely not.
    pub fn pairs(&self, members: &[Member]) -> Vec<(usize, usize)> {
        let is_ready = |place: &usize| {
            let port = self.ports[*place];
            port.rail(members).state == RailState::Ready && port.address(members).is_some()
        };
        let ring: Vec<_> = (0..self.ports.len()).filter(is_ready).collect();
        let size = ring.len();
        let steps = [1, (size / 7).max(2), (size * 3 / 7).max(3)];
        let mut pairs = Vec::new();
        for (position, &from) in ring.iter().enumerate() {
            for step in steps.into_iter().filter(|step| *step < size) {
                pairs.push((from, ring[(position + step) % size]));
            }
        }
        pairs
    }
}
