//! Finds the ports at fault on one rail, from the pattern of its failed paths.
//!
//! A faulty port fails with all its peers, while each of those peers fails only with it. So a port
//! is named only if its own paths fail and a witness, which works with others, agrees. This module
//! is pure.

use super::edge::{self, Edge, PortFault};
use super::mesh::{FleetRail, Member, commonest};
use crate::agent::packets::{Path, PathOutcome, PingedAs, Rail};
use std::collections::HashMap;

/// This many ports with one fault, on neighbouring hosts, point to their switch.
const SWITCH_SIZED: usize = 3;
/// Chance alone makes a few paths lossy in a large fleet, but not this share of them.
pub const NOTABLE_LOSSY_SHARE: f64 = 0.001;
/// With this share of lossy paths, a healthy port could have only lossy ones by chance.
const BLINDING_LOSSY_SHARE: f64 = 0.02;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Blame {
    /// The port itself is at fault.
    Own(PortFault),
    /// It has the same fault as so many others that the cause is shared.
    Shared(PortFault),
}

/// Ports are known by their places in the rail.
pub struct Inquiry<'a> {
    pub nics: Vec<&'a Rail>,
    pub edges: Vec<Edge<'a>>,
    /// For each port, the places in `edges` of the paths from it and to it.
    edges_at: Vec<Vec<usize>>,
    /// For each port, the path to its gateway.
    pub gateways: Vec<Option<&'a Path>>,
    pub usual_mtu: u32,
    pub blames: Vec<Option<Blame>>,
}

/// How many of a port's paths show one fault, and how many are free of it.
#[derive(Clone, Copy, Default)]
struct Score {
    bad: usize,
    good: usize,
}

fn path_to_gateway<'a>(member: &'a Member, nic: &str) -> Option<&'a Path> {
    let paths = member.proof.paths.iter();
    let own = paths.filter(|path| path.role == PingedAs::Gateway && path.nic == nic);
    let tried = own.filter(|path| path.outcome != PathOutcome::Untried);
    tried.max_by_key(|path| path.status())
}

impl<'a> Inquiry<'a> {
    pub fn hold(rail: &FleetRail, members: &'a [Member]) -> Self {
        let nics: Vec<_> = rail.ports.iter().map(|port| port.rail(members)).collect();
        let edges = edge::edges_of(rail, members);
        let mut edges_at = vec![Vec::new(); nics.len()];
        for (place, edge) in edges.iter().enumerate() {
            edges_at[edge.from].push(place);
            edges_at[edge.to].push(place);
        }
        let mut gateways = Vec::new();
        for (port, nic) in rail.ports.iter().zip(&nics) {
            gateways.push(path_to_gateway(&members[port.host], &nic.nic));
        }
        let (usual_mtu, with_usual_mtu) =
            commonest(nics.iter().map(|nic| nic.mtu)).unwrap_or_default();
        let mut blames = Vec::new();
        for nic in &nics {
            blames.push(if nic.state.fault().is_some() {
                Some(Blame::Own(PortFault::NoLink))
            } else if nic.mtu != usual_mtu && with_usual_mtu * 2 > nics.len() {
                Some(Blame::Own(PortFault::OtherMtu))
            } else {
                None
            });
        }
        let mut inquiry = Self {
            nics,
            edges,
            edges_at,
            gateways,
            usual_mtu,
            blames,
        };
        for fault in PortFault::OF_PATHS {
            inquiry.look_for(fault);
            if fault == PortFault::DeadPort {
                inquiry.look_for_wrong_gateways();
            }
        }
        inquiry.excuse_groups();
        inquiry
    }

    pub fn edges_of(&self, port: usize) -> impl Iterator<Item = &Edge<'a>> {
        self.edges_at[port].iter().map(|place| &self.edges[*place])
    }

    /// A path to a port that is already blamed says nothing about its other end.
    pub fn verdict(&self, edge: &Edge, fault: PortFault) -> Option<bool> {
        if self.blames[edge.from].is_some() || self.blames[edge.to].is_some() {
            return None;
        }
        edge.shows(fault, self.usual_mtu)
    }

    /// A switch's CPU may ignore, limit or re-mark pings, so a gateway can tell only of some faults.
    pub fn verdict_of_gateway(&self, port: usize, fault: PortFault) -> Option<bool> {
        let path = self.gateways[port]?;
        match fault {
            PortFault::DeadPort if path.outcome == PathOutcome::NoAnswer => None,
            PortFault::DscpChanged | PortFault::Loss => None,
            _ => edge::shows(path, fault, self.usual_mtu),
        }
    }

    fn scores(&self, fault: PortFault) -> Vec<Score> {
        let mut scores = vec![Score::default(); self.nics.len()];
        for edge in &self.edges {
            let Some(is_bad) = self.verdict(edge, fault) else {
                continue;
            };
            for end in [edge.from, edge.to] {
                scores[end].bad += usize::from(is_bad);
                scores[end].good += usize::from(!is_bad);
            }
        }
        scores
    }

    /// The ports at the other ends of this port's paths that have this verdict.
    fn peers(&self, port: usize, fault: PortFault, is_bad: bool) -> Vec<usize> {
        let edges = self.edges_of(port);
        let edges = edges.filter(|edge| self.verdict(edge, fault) == Some(is_bad));
        let mut peers: Vec<_> = edges.map(|edge| edge.other_end(port)).collect();
        peers.sort_unstable();
        peers.dedup();
        peers
    }

    fn fails_everywhere(&self, port: usize, fault: PortFault, scores: &[Score]) -> bool {
        let Score { bad, good } = scores[port];
        match fault {
            // Two hosts with the same swap reach each other.
            PortFault::SwappedCables => bad >= 2 * good,
            // One path can be lucky. But if it leads to a port that is in trouble too, the two are
            // behind the same bad uplink.
            PortFault::Loss if good == 1 && bad >= 4 => {
                let mut lucky = self.peers(port, fault, false).into_iter();
                lucky.all(|peer| scores[peer].good > scores[peer].bad)
            }
            // Replies have class 0, so a filter shows only on the paths in one direction.
            PortFault::RdmaClassDropped => [true, false].into_iter().any(|is_outward| {
                let one_way = self
                    .edges_of(port)
                    .filter(|edge| (edge.from == port) == is_outward);
                let verdicts = Vec::from_iter(one_way.filter_map(|edge| self.verdict(edge, fault)));
                verdicts.len() > 1 && !verdicts.contains(&false)
            }),
            _ => good == 0,
        }
    }

    fn is_guilty(
        &self,
        port: usize,
        fault: PortFault,
        scores: &[Score],
        a_gateway_works: bool,
    ) -> bool {
        let gateway = self.verdict_of_gateway(port, fault);
        if gateway == Some(true) && fault == PortFault::SwappedCables {
            return true;
        }
        if !self.fails_everywhere(port, fault, scores) {
            return false;
        }
        let mut witnesses = self.peers(port, fault, true);
        witnesses.retain(|peer| scores[*peer].good > 0);
        match gateway {
            Some(true) => a_gateway_works || !witnesses.is_empty(),
            // Its cable works as far as the gateway, so only a peer on this side of it can accuse it.
            Some(false) => {
                let own = &self.nics[port].gateways;
                witnesses
                    .iter()
                    .any(|peer| self.nics[*peer].gateways == *own)
            }
            None => !witnesses.is_empty(),
        }
    }

    /// Whether more than this share of the paths is lossy, and not for these suspects' sake.
    pub fn has_unexplained_loss(&self, share: f64, suspects: &[usize]) -> bool {
        let is_unexplained = |edge: &&Edge| {
            self.verdict(edge, PortFault::Loss) == Some(true)
                && suspects.binary_search(&edge.from).is_err()
                && suspects.binary_search(&edge.to).is_err()
        };
        let lossy = self.edges.iter().filter(is_unexplained).count();
        lossy >= 2 && lossy as f64 > share * self.edges.len() as f64
    }

    fn look_for(&mut self, fault: PortFault) {
        let scores = self.scores(fault);
        let ports = 0..self.nics.len();
        let works = |port| self.verdict_of_gateway(port, fault) == Some(false);
        let a_gateway_works = ports.clone().any(works);
        let guilty: Vec<_> = ports
            .filter(|port| self.blames[*port].is_none())
            .filter(|port| self.is_guilty(*port, fault, &scores, a_gateway_works))
            .collect();
        if fault == PortFault::Loss && self.has_unexplained_loss(BLINDING_LOSSY_SHARE, &guilty) {
            return;
        }
        for port in guilty {
            self.blames[port] = Some(Blame::Own(fault));
        }
    }

    /// A port that reaches a neighbour is not dead. If its gateway is silent and others' are not, it is still the odd one.
    fn look_for_wrong_gateways(&mut self) {
        let is_silent = |port| self.verdict_of_gateway(port, PortFault::DeadPort);
        let ports = 0..self.nics.len();
        if !ports.clone().any(|port| is_silent(port) == Some(false)) {
            return;
        }
        let is_guilty = |port: &usize| {
            self.blames[*port].is_none()
                && is_silent(*port) == Some(true)
                && !self.peers(*port, PortFault::DeadPort, true).is_empty()
        };
        for port in Vec::from_iter(ports.filter(is_guilty)) {
            self.blames[port] = Some(Blame::Own(PortFault::WrongGateway));
        }
    }

    /// The groups of ports that may be on one switch: the rail, the ports behind each gateway, and
    /// each row of neighbouring hosts.
    fn groups(&self) -> Vec<Vec<usize>> {
        let all: Vec<_> = (0..self.nics.len()).collect();
        let mut behind: HashMap<_, Vec<usize>> = HashMap::new();
        for (port, nic) in self.nics.iter().enumerate() {
            if let Some(gateway) = nic.gateways.first() {
                behind.entry(gateway).or_default().push(port);
            }
        }
        let rows = all.chunk_by(|a, b| self.blames[*a] == self.blames[*b]);
        let mut groups: Vec<_> = rows
            .filter(|row| row.len() >= SWITCH_SIZED)
            .map(Vec::from)
            .collect();
        groups.extend(behind.into_values());
        groups.push(all);
        groups
    }

    /// Takes the blame off the hosts where most of a group have the same fault.
    fn excuse_groups(&mut self) {
        let mut excused = Vec::new();
        for group in self.groups() {
            let faults = group.iter().filter_map(|port| match self.blames[*port] {
                // No switch can change a NIC's own MTU.
                Some(Blame::Own(fault)) if fault != PortFault::OtherMtu => Some(fault),
                _ => None,
            });
            let Some((fault, count)) = commonest(faults) else {
                continue;
            };
            let is_most = count >= SWITCH_SIZED && count * 2 >= group.len();
            if is_most || (count > 1 && count == group.len()) {
                excused.extend(group.into_iter().map(|port| (port, fault)));
            }
        }
        for (port, fault) in excused {
            if self.blames[port] == Some(Blame::Own(fault)) {
                self.blames[port] = Some(Blame::Shared(fault));
            }
        }
    }
}
