//! Puts the inquiries into all rails together, in words. This module is pure.

use super::blame::{Blame, Inquiry, NOTABLE_LOSSY_SHARE};
use super::edge::{Edge, PortFault};
use super::mesh::{self, FleetRail, Member};
use crate::agent::packets::findings::{describe, describe_round_trip};
use crate::agent::packets::{Path, RoundTrip};
use crate::fleet::hostlist;
use crate::types::{Status, text};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const MAX_EVIDENCE: usize = 6;

#[derive(Debug, Serialize)]
pub struct Suspect {
    pub host: String,
    pub nic: String,
    pub kind: PortFault,
    pub cause: String,
    pub remedy: &'static str,
    pub evidence: Vec<String>,
}

/// Failures on a rail for which no host is to blame.
#[derive(Debug, Serialize)]
pub struct FabricFault {
    pub rail: String,
    pub kind: PortFault,
    pub cause: String,
    /// The hosts that suffer from it, folded as in gpu[01-32].
    pub affects: String,
    pub evidence: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PortResult {
    Works,
    /// No packet has gone to it or from it.
    Untried,
    /// It suffers from a fault of the fabric.
    Affected,
    Suspect,
}

#[derive(Debug, Serialize)]
pub struct PortReport {
    pub nic: String,
    pub rail: String,
    pub result: PortResult,
    /// Why no RDMA round trip has proved this port, though its pings pass.
    pub rdma_unproven: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct HostReport {
    pub host: String,
    /// Why it did not answer, or could not send.
    pub unknown: Option<String>,
    pub ports: Vec<PortReport>,
}

#[derive(Debug, Default, Serialize)]
pub struct FleetProof {
    pub suspects: Vec<Suspect>,
    pub fabric_faults: Vec<FabricFault>,
    pub rails: Vec<String>,
    pub paths_tried: usize,
    pub hosts: Vec<HostReport>,
}

/// The symptom, for a sentence about several ports or paths.
fn symptom(fault: PortFault) -> &'static str {
    match fault {
        PortFault::NoLink => "no link",
        PortFault::OtherMtu => "another MTU",
        PortFault::SwappedCables => "cabled to another rail",
        PortFault::DeadPort => "no packet passes",
        PortFault::WrongGateway => "the gateway does not answer",
        PortFault::SmallMtu => "packets of the full MTU do not pass",
        PortFault::DscpChanged => "the DSCP comes back changed",
        PortFault::Loss => "packets are lost",
        PortFault::RdmaBlocked => "pings pass and RDMA does not",
        PortFault::RdmaClassDropped => "RDMA passes only with traffic class 0",
    }
}

/// One rail's inquiry, with the names that it takes to speak of it.
struct Case<'a> {
    rail: &'a FleetRail,
    members: &'a [Member],
    inquiry: Inquiry<'a>,
}

impl Case<'_> {
    fn host(&self, port: usize) -> &str {
        &self.members[self.rail.ports[port].host].name
    }

    fn describe_edge(&self, edge: &Edge) -> String {
        let (from, to) = (self.host(edge.from), self.host(edge.to));
        match edge.path {
            Some(path) if path.rdma == RoundTrip::Silent && path.status() == Status::Pass => {
                format!("{from} {} ({to})", describe_round_trip(path))
            }
            Some(path) => format!("{from} {} ({to})", describe(path)),
            None => format!(
                "{from} {} has no route to {to}",
                self.inquiry.nics[edge.from].nic
            ),
        }
    }

    fn describe_gateway(&self, port: usize, fault: PortFault) -> Option<String> {
        if self.inquiry.verdict_of_gateway(port, fault) != Some(true) {
            return None;
        }
        Some(format!(
            "{} {}",
            self.host(port),
            describe(self.inquiry.gateways[port]?)
        ))
    }

    fn failed_edges(&self, port: usize, fault: PortFault) -> impl Iterator<Item = &Edge<'_>> {
        let (edges, mtu) = (self.inquiry.edges_of(port), self.inquiry.usual_mtu);
        edges.filter(move |edge| edge.shows(fault, mtu) == Some(true))
    }

    fn evidence(&self, port: usize, fault: PortFault) -> Vec<String> {
        let gateway = self.describe_gateway(port, fault);
        let edges = self
            .failed_edges(port, fault)
            .map(|edge| self.describe_edge(edge));
        gateway
            .into_iter()
            .chain(edges)
            .take(MAX_EVIDENCE)
            .collect()
    }

    fn cause(&self, port: usize, fault: PortFault) -> String {
        let (nic, usual_mtu) = (self.inquiry.nics[port], self.inquiry.usual_mtu);
        let failed = self.failed_edges(port, fault).filter_map(|edge| edge.path);
        // A gateway may limit or re-mark pings to itself.
        let gateway = self.inquiry.gateways[port]
            .filter(|_| !matches!(fault, PortFault::Loss | PortFault::DscpChanged));
        let paths: Vec<&Path> = failed.chain(gateway).collect();
        match fault {
            PortFault::NoLink => nic.state.fault().unwrap_or_default().into(),
            PortFault::OtherMtu => format!("its MTU is {}, and others have {usual_mtu}", nic.mtu),
            PortFault::SwappedCables => {
                let own = paths
                    .iter()
                    .filter(|path| nic.source_for(path.target) == Some(path.source));
                let other = own.filter_map(|path| path.found_on.as_deref()).next();
                format!(
                    "its cable is swapped with that of {}",
                    other.unwrap_or("another NIC")
                )
            }
            PortFault::WrongGateway => {
                "its gateway does not answer, so it reaches only its own segment".into()
            }
            PortFault::DeadPort => "dead port: it has a link, and no packet passes".into(),
            PortFault::SmallMtu => {
                let largest = paths.iter().filter_map(|path| path.largest).min();
                let largest = largest.unwrap_or(0);
                format!("its switch port has an MTU of {largest}, and the rail needs {usual_mtu}")
            }
            PortFault::DscpChanged => "its switch port changes the DSCP".into(),
            PortFault::RdmaBlocked | PortFault::RdmaClassDropped => symptom(fault).into(),
            PortFault::Loss => {
                let lost: f64 = paths.iter().map(|path| f64::from(path.lost)).sum();
                let sent: f64 = paths.iter().map(|path| f64::from(path.sent)).sum();
                format!("packet loss of {:.0}%", 100.0 * lost / sent.max(1.0))
            }
        }
    }

    fn suspect(&self, port: usize, fault: PortFault) -> Suspect {
        Suspect {
            host: self.host(port).into(),
            nic: self.inquiry.nics[port].nic.clone(),
            kind: fault,
            cause: self.cause(port, fault),
            remedy: fault.remedy(),
            evidence: self.evidence(port, fault),
        }
    }

    fn fabric_fault(&self, kind: PortFault, cause: String, ports: &BTreeSet<usize>) -> FabricFault {
        let evidence = ports.iter().flat_map(|port| self.evidence(*port, kind));
        FabricFault {
            rail: self.rail.name.clone(),
            kind,
            cause,
            affects: hostlist::fold(ports.iter().map(|port| self.host(*port))),
            evidence: evidence.take(MAX_EVIDENCE).collect(),
        }
    }

    /// The ports at the ends of paths that fail although neither end is blamed.
    fn unexplained(&self, fault: PortFault) -> BTreeSet<usize> {
        let inquiry = &self.inquiry;
        let mut ports = BTreeSet::new();
        // A swapped cable also shows as silence, and a few lossy paths are chance.
        if fault == PortFault::SwappedCables
            || (fault == PortFault::Loss && !inquiry.has_unexplained_loss(NOTABLE_LOSSY_SHARE, &[]))
        {
            return ports;
        }
        for edge in &inquiry.edges {
            if inquiry.verdict(edge, fault) == Some(true) {
                ports.extend([edge.from, edge.to]);
            }
        }
        for (port, blame) in inquiry.blames.iter().enumerate() {
            if blame.is_none() && inquiry.verdict_of_gateway(port, fault) == Some(true) {
                ports.insert(port);
            }
        }
        ports
    }

    /// Whether a packet has come back, or a failure that nobody else is to blame for.
    fn was_tried(&self, port: usize) -> bool {
        let inquiry = &self.inquiry;
        let has_passed = |edge: &Edge| edge.shows(PortFault::DeadPort, 0) == Some(false);
        inquiry.edges_of(port).any(has_passed)
            || inquiry.verdict_of_gateway(port, PortFault::DeadPort) == Some(false)
    }

    fn why_rdma_is_unproven(&self, port: usize) -> Option<String> {
        let edges = || self.inquiry.edges_of(port);
        if edges()
            .filter_map(|edge| edge.path)
            .any(|path| path.rdma == RoundTrip::Ok)
        {
            return None;
        }
        let own_reason = edges()
            .filter(|edge| edge.from == port)
            .find_map(|edge| edge.path?.rdma_reason.as_deref());
        let otherwise = if self.inquiry.nics[port].answers_rdma {
            "no peer can answer"
        } else {
            "it lacks an RDMA device, the module ib_cm or agent 2.2"
        };
        Some(own_reason.unwrap_or(otherwise).into())
    }

    fn report_into(&self, proof: &mut FleetProof) {
        let total = self.rail.ports.len();
        let mut results = Vec::new();
        let mut shared: BTreeMap<PortFault, BTreeSet<usize>> = BTreeMap::new();
        for (port, blame) in self.inquiry.blames.iter().enumerate() {
            results.push(match *blame {
                Some(Blame::Own(fault)) => {
                    proof.suspects.push(self.suspect(port, fault));
                    PortResult::Suspect
                }
                Some(Blame::Shared(fault)) => {
                    shared.entry(fault).or_default().insert(port);
                    PortResult::Affected
                }
                None if self.was_tried(port) => PortResult::Works,
                None => PortResult::Untried,
            });
        }
        for (fault, ports) in shared {
            let (count, symptom) = (ports.len(), symptom(fault));
            let cause = format!("{symptom} on {count} of {total} ports; suspect their switch");
            proof
                .fabric_faults
                .push(self.fabric_fault(fault, cause, &ports));
        }
        for fault in PortFault::OF_PATHS {
            let ports = self.unexplained(fault);
            if ports.is_empty() {
                continue;
            }
            let (count, symptom) = (text::count(ports.len(), "port"), symptom(fault));
            let cause = format!(
                "{symptom} on paths of {count}, and no one port explains it; suspect the switches"
            );
            proof
                .fabric_faults
                .push(self.fabric_fault(fault, cause, &ports));
            for port in ports {
                results[port] = PortResult::Affected;
            }
        }
        for (place, (port, result)) in self.rail.ports.iter().zip(results).enumerate() {
            proof.hosts[port.host].ports.push(PortReport {
                nic: port.rail(self.members).nic.clone(),
                rail: self.rail.name.clone(),
                result,
                rdma_unproven: (result == PortResult::Works)
                    .then(|| self.why_rdma_is_unproven(place))
                    .flatten(),
            });
        }
        proof.paths_tried +=
            self.inquiry.edges.len() + self.inquiry.gateways.iter().flatten().count();
    }
}

impl FleetProof {
    pub(super) fn of(members: &[Member]) -> Self {
        let mut proof = Self::default();
        for member in members {
            proof.hosts.push(HostReport {
                host: member.name.clone(),
                unknown: member.trouble.clone(),
                ports: Vec::new(),
            });
        }
        for rail in &mesh::rails_of(members) {
            let inquiry = Inquiry::hold(rail, members);
            Case {
                rail,
                members,
                inquiry,
            }
            .report_into(&mut proof);
            proof.rails.push(rail.name.clone());
        }
        proof.rails.dedup();
        proof
            .suspects
            .sort_by(|a, b| hostlist::order(&a.host).cmp(&hostlist::order(&b.host)));
        proof
    }

    pub fn status(&self) -> Status {
        if !self.suspects.is_empty() || !self.fabric_faults.is_empty() {
            return Status::Fail;
        }
        let mut ports = self.hosts.iter().flat_map(|host| &host.ports);
        if self.hosts.iter().any(|host| host.unknown.is_some())
            || ports.any(|port| port.result == PortResult::Untried)
        {
            return Status::Unknown;
        }
        Status::Pass
    }
}
