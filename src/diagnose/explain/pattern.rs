//! Finds the host at the centre of the errors between hosts.
//!
//! A host that gives up stops answering too, so being named often proves nothing. What counts is
//! being named while saying nothing, or failing toward several peers that have no other trouble.
//! Times are evidence, and so is the order of one process's lines. The order of merged lines is not.

use super::clock::Time;
use super::hosts::{HostId, Hosts};
use super::report::{Report, SLACK, keep_earliest};
use super::signature::SignatureRole;
use std::collections::HashSet;

/// Errors this soon after the first have the same cause. An effect needs another timeout.
const FIRST_WAVE: Time = 15;
/// More hosts than this that fail at once have something in common, such as a switch.
pub const MAX_CULPRITS: usize = 3;

/// An error of one host toward another.
#[derive(Clone, Copy)]
pub struct Edge<'a> {
    pub from: HostId,
    pub to: HostId,
    pub report: &'a Report<'a>,
}

/// What one host said about the others.
#[derive(Clone, Default)]
struct Conduct {
    /// It reported an error toward another host.
    complains: bool,
    /// It complains, or it timed out on a collective.
    gave_up: bool,
    gave_up_at: Option<Time>,
}

pub struct Pattern<'a> {
    hosts: &'a Hosts,
    conduct: Vec<Conduct>,
    is_timed: bool,
    /// Without those that are known to be effects.
    pub edges: Vec<Edge<'a>>,
    /// For each host: whom it failed toward, and who failed toward it, each once.
    accused: Vec<Vec<HostId>>,
    accusers: Vec<Vec<HostId>>,
    /// For each host, the hosts where a process had its first error toward it.
    followers: Vec<Vec<HostId>>,
    /// The hosts that report an error toward a peer.
    reporters: Vec<HostId>,
}

fn conduct_of(reports: &[Report], count: usize) -> Vec<Conduct> {
    let mut conduct = vec![Conduct::default(); count];
    for report in reports.iter().filter(|report| report.is_complaint()) {
        let own = &mut conduct[report.host];
        own.complains |= report.role != SignatureRole::Wait;
        own.gave_up = true;
        keep_earliest(&mut own.gave_up_at, report.time);
    }
    conduct
}

fn edges_of<'a>(reports: &'a [Report], roles: &[SignatureRole], count: usize) -> Vec<Edge<'a>> {
    let mut edges = Vec::new();
    let mut has_times = vec![false; count];
    for report in reports.iter().filter(|report| roles.contains(&report.role)) {
        if let Some(to) = report.peer.filter(|&peer| peer != report.host) {
            let from = report.host;
            edges.push(Edge { from, to, report });
            has_times[from] |= report.time.is_some();
        }
    }
    // PyTorch repeats NCCL's last warning, without its time.
    edges.retain(|edge| edge.report.time.is_some() || !has_times[edge.from]);
    edges
}

fn remove_repeats(hosts: &mut Vec<HostId>) {
    hosts.sort_unstable();
    hosts.dedup();
}

impl<'a> Pattern<'a> {
    /// The pattern of the errors that have one of `roles`.
    pub fn new(reports: &'a [Report], roles: &[SignatureRole], hosts: &'a Hosts) -> Self {
        let count = hosts.all.len();
        let edges = edges_of(reports, roles, count);
        let mut pattern = Self {
            hosts,
            conduct: conduct_of(reports, count),
            is_timed: edges.iter().all(|edge| edge.report.time.is_some()),
            edges: Vec::new(),
            accused: vec![Vec::new(); count],
            accusers: vec![Vec::new(); count],
            followers: vec![Vec::new(); count],
            reporters: Vec::new(),
        };
        pattern.note_first_errors(&edges);
        pattern.keep_causes(edges);
        pattern
    }

    fn note_first_errors(&mut self, edges: &[Edge]) {
        let mut processes = HashSet::new();
        for edge in edges {
            let pid = edge.report.sighting.speaker.pid.unwrap_or_default();
            if processes.insert((edge.from as u64) << 32 | u64::from(pid)) {
                self.followers[edge.to].push(edge.from);
                self.reporters.push(edge.from);
            }
        }
        self.followers.iter_mut().for_each(remove_repeats);
        remove_repeats(&mut self.reporters);
    }

    /// Whether the peer had given up before this error.
    fn is_effect(&self, edge: &Edge) -> bool {
        let peer = &self.conduct[edge.to];
        let is_instant = edge.report.role == SignatureRole::PeerLeft;
        match (peer.gave_up_at, edge.report.time) {
            (Some(gave_up), Some(time)) if is_instant => gave_up <= time + SLACK,
            (Some(gave_up), Some(time)) => gave_up + SLACK < time,
            _ => is_instant && peer.gave_up,
        }
    }

    fn keep_causes(&mut self, mut edges: Vec<Edge<'a>>) {
        let first = edges.iter().filter_map(|edge| edge.report.time).min();
        edges.retain(|edge| !self.is_effect(edge));
        if let Some(first) = first.filter(|_| self.is_timed) {
            let is_early = |edge: &Edge| edge.report.time <= Some(first + FIRST_WAVE);
            let mut is_named_early = vec![false; self.conduct.len()];
            for edge in edges.iter().filter(|edge| is_early(edge)) {
                is_named_early[edge.to] = true;
            }
            // The others lose a dead host one by one, as each next sends to it.
            let is_still_silent = |edge: &Edge| match self.conduct[edge.to].gave_up_at {
                Some(gave_up) => edge.report.time < Some(gave_up - FIRST_WAVE),
                None => true,
            };
            edges.retain(|edge| is_early(edge) || is_named_early[edge.to] && is_still_silent(edge));
        }
        for edge in &edges {
            self.accusers[edge.to].push(edge.from);
            // A connection that the peer closed says nothing against the host that saw it.
            if edge.report.role == SignatureRole::Path {
                self.accused[edge.from].push(edge.to);
            }
        }
        self.accused.iter_mut().for_each(remove_repeats);
        self.accusers.iter_mut().for_each(remove_repeats);
        self.edges = edges;
    }

    /// The hosts at the other end of the errors that speak against `host`.
    pub fn witnesses(&self, host: HostId) -> Vec<HostId> {
        if !self.conduct[host].complains {
            return self.accusers[host].clone();
        }
        let mut peers = self.accused[host].clone();
        if self.is_timed {
            peers.extend(&self.accusers[host]);
            remove_repeats(&mut peers);
            return peers;
        }
        let followers = &self.followers[host];
        let has_no_other_trouble = |&peer: &HostId| {
            self.accused[peer].iter().all(|&other| other == host)
                // In a ring that fails as a whole, both neighbours may name a host first by chance.
                || (followers.len() > 2 && followers.binary_search(&peer).is_ok())
        };
        peers.retain(has_no_other_trouble);
        peers
    }

    pub fn is_silent(&self, host: HostId) -> bool {
        !self.conduct[host].complains
    }

    pub fn touches(&self, host: HostId) -> bool {
        let is_at_an_end = |edge: &Edge| edge.from == host || edge.to == host;
        self.edges.iter().any(is_at_an_end)
    }

    /// Whether a failure of these hosts accounts for the errors of the others.
    pub fn is_explained_by(&self, culprits: &[HostId]) -> bool {
        if self.is_timed {
            let mut is_direct = vec![None; self.conduct.len()];
            for edge in &self.edges {
                let direct = culprits.contains(&edge.from) || culprits.contains(&edge.to);
                *is_direct[edge.from].get_or_insert(true) &= direct;
            }
            let count = |wanted| is_direct.iter().filter(|&&is| is == Some(wanted)).count();
            return count(true) > 2 * count(false);
        }
        let mut is_reached = vec![false; self.conduct.len()];
        let mut pending = culprits.to_vec();
        while let Some(host) = pending.pop() {
            if !std::mem::replace(&mut is_reached[host], true) {
                pending.extend(&self.followers[host]);
            }
        }
        let reached = self.reporters.iter().filter(|&&host| is_reached[host]);
        reached.count() * 10 >= self.reporters.len() * 9
    }

    /// An address may belong to a reporter whose own address the logs do not give. It then only
    /// seems to be silent. No host accuses itself, so each such reporter must be among its accusers.
    fn may_be_a_reporter(&self, host: HostId) -> bool {
        let may_be_it = |edge: &Edge| {
            !self.hosts.all[edge.from].has_address
                && self.accusers[host].binary_search(&edge.from).is_err()
        };
        !self.hosts.all[host].has_log && self.edges.iter().any(may_be_it)
    }

    /// One host's log alone shows all of a job's failures as its own, unless one NIC has them all.
    fn is_one_sided(&self, host: HostId) -> bool {
        let mut nics = self.edges.iter().map(|edge| &edge.report.sighting.nic);
        let first = nics.next();
        self.hosts.all[host].has_log
            && self.hosts.count_with_log() == 1
            && nics.any(|nic| Some(nic) != first)
    }

    /// The few hosts that have at least twice as many witnesses as any other.
    fn standing_out(&self) -> Vec<HostId> {
        let count = self.conduct.len();
        let mut weights: Vec<_> = (0..count).map(|host| self.witnesses(host).len()).collect();
        let mut leaders = Vec::new();
        while leaders.len() < MAX_CULPRITS.min(count.div_ceil(4)) {
            let Some(leader) = (0..count).max_by_key(|&host| weights[host]) else {
                break;
            };
            let weight = std::mem::take(&mut weights[leader]);
            leaders.push(leader);
            let next = weights.iter().copied().max().unwrap_or_default();
            if weight > leaders.len() && weight >= 2 * next && self.is_explained_by(&leaders) {
                return leaders;
            }
        }
        Vec::new()
    }

    /// The only host that is named and has no complaint, at the end of a chain of errors.
    fn end_of_chain(&self) -> Option<HostId> {
        let is_end =
            |&host: &HostId| !self.conduct[host].gave_up && !self.accusers[host].is_empty();
        let mut ends = (0..self.conduct.len()).filter(is_end);
        let end = ends.next().filter(|_| ends.next().is_none())?;
        let has_left = |edge: &Edge| edge.to == end && edge.report.role == SignatureRole::PeerLeft;
        let gave_up = self.conduct.iter().filter(|own| own.gave_up).count();
        let is_the_only_silent = gave_up >= 3 && gave_up + 1 >= self.hosts.count_with_log();
        let is_certain = is_the_only_silent || self.edges.iter().any(has_left);
        (self.hosts.all[end].has_log && is_certain && self.is_explained_by(&[end])).then_some(end)
    }

    /// The most likely first, and none if the pattern singles out no host.
    pub fn culprits(&self) -> Vec<HostId> {
        let mut culprits = self.standing_out();
        culprits.retain(|&host| !self.may_be_a_reporter(host) && !self.is_one_sided(host));
        if culprits.is_empty() {
            culprits.extend(self.end_of_chain());
        }
        culprits
    }
}
