//! One port's pings to another, and what they say about each kind of fault.
//!
//! This module is pure.

use super::mesh::{FleetRail, Member};
use crate::agent::packets::{Path, PathOutcome, PingedAs, RoundTrip};
use crate::types::Status;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PortFault {
    /// The host itself says that the port has no link or no address.
    NoLink,
    /// The NIC's own MTU is not that of most others on its rail.
    OtherMtu,
    SwappedCables,
    DeadPort,
    /// It reaches some neighbours, but not its gateway, which works for others.
    WrongGateway,
    SmallMtu,
    DscpChanged,
    Loss,
    /// Pings pass, and RDMA does not.
    RdmaBlocked,
    /// RDMA passes only with traffic class 0.
    RdmaClassDropped,
}

impl PortFault {
    /// The faults that packets show, in the order in which they are looked for.
    pub const OF_PATHS: [Self; 7] = [
        Self::SwappedCables,
        Self::DeadPort,
        Self::SmallMtu,
        Self::DscpChanged,
        Self::Loss,
        Self::RdmaBlocked,
        Self::RdmaClassDropped,
    ];

    pub fn remedy(self) -> &'static str {
        match self {
            Self::NoLink => {
                "Check the cable and the switch port; `rdma-agent check` on the host says more."
            }
            Self::OtherMtu => "Give it the same [link] mtu as the others.",
            Self::SwappedCables => "Swap the cables back, or the VLANs of their switch ports.",
            Self::DeadPort => {
                "Check its switch port's VLAN, its address and its cable. \
                 Two dead ports on one host may be swapped cables."
            }
            Self::WrongGateway => {
                "If the host was moved, give it an address and a gateway of its new rack."
            }
            Self::SmallMtu => "Raise the MTU of the switch port.",
            Self::DscpChanged => "Make the switch port trust DSCP, and not rewrite it.",
            Self::RdmaBlocked => {
                "Let UDP port 4791 through the host's firewall and its switch port."
            }
            Self::RdmaClassDropped => {
                "Look for a filter or a full queue for RoCE's DSCP, on the host and its switch port."
            }
            Self::Loss => {
                "Run `rdma-agent doctor --counters 10s` on the host, and check the cable."
            }
        }
    }
}

/// Both ends are places in the rail's ports.
pub struct Edge<'a> {
    pub from: usize,
    pub to: usize,
    /// `None` if the sender has no route to the other port.
    pub path: Option<&'a Path>,
    /// Otherwise its silence says nothing about RDMA.
    pub peer_answers_rdma: bool,
}

/// Whether the path shows this fault, or `None` if it cannot tell.
pub fn shows(path: &Path, fault: PortFault, usual_mtu: u32) -> Option<bool> {
    match fault {
        PortFault::NoLink | PortFault::OtherMtu | PortFault::WrongGateway => None,
        PortFault::SwappedCables => Some(path.found_on.is_some()),
        PortFault::DeadPort => Some(path.is_silent()),
        _ if path.is_silent() => None,
        PortFault::SmallMtu => {
            let largest = path.largest?;
            if largest < path.mtu.min(usual_mtu) {
                return Some(true);
            }
            (largest >= usual_mtu).then_some(false)
        }
        PortFault::DscpChanged => path.dscp().map(|_| path.has_changed_dscp()),
        PortFault::Loss => Some(path.is_lossy()),
        _ if path.rdma == RoundTrip::Untried => None,
        PortFault::RdmaBlocked => {
            Some(path.rdma == RoundTrip::Silent && !path.rdma_passes_with_class_0)
        }
        PortFault::RdmaClassDropped => (path.rdma == RoundTrip::Ok
            || path.rdma_passes_with_class_0)
            .then_some(path.rdma_passes_with_class_0),
    }
}

impl Edge<'_> {
    pub fn shows(&self, fault: PortFault, usual_mtu: u32) -> Option<bool> {
        match self.path {
            Some(_) if fault == PortFault::RdmaBlocked && !self.peer_answers_rdma => None,
            Some(path) => shows(path, fault, usual_mtu),
            None => (fault == PortFault::DeadPort).then_some(true),
        }
    }

    pub fn other_end(&self, own: usize) -> usize {
        if self.from == own { self.to } else { self.from }
    }
}

/// The pairs of which the sender has told us something.
pub fn edges_of<'a>(rail: &FleetRail, members: &'a [Member]) -> Vec<Edge<'a>> {
    let addresses: Vec<_> = rail
        .ports
        .iter()
        .map(|port| port.address(members))
        .collect();
    let mut edges = Vec::new();
    for (from, to) in rail.pairs(members) {
        let sender = rail.ports[from];
        let (nic, proof) = (&sender.rail(members).nic, &members[sender.host].proof);
        let path = proof.paths.iter().find(|path| {
            path.role == PingedAs::Peer && Some(path.target) == addresses[to] && path.nic == *nic
        });
        let has_no_route = proof.untried.iter().any(|untried| {
            untried.status == Status::Fail
                && untried.nic.as_ref() == Some(nic)
                && untried.peer.parse().ok() == addresses[to]
        });
        if has_no_route || path.is_some_and(|path| path.outcome != PathOutcome::Untried) {
            edges.push(Edge {
                from,
                to,
                path,
                peer_answers_rdma: rail.ports[to].rail(members).answers_rdma,
            });
        }
    }
    edges
}
