//! The way from one rail to one target, and what became of the packets on it.
//!
//! This module is pure.

use super::Rail;
use crate::types::{Status, dscp_of};
use serde::{Deserialize, Serialize};
use std::net::IpAddr;

/// The share of lost packets that is a fault, and not chance.
const FAULTY_LOSS: f64 = 0.03;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PingedAs {
    Gateway,
    Peer,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PathOutcome {
    /// It is a dry run, or `error` says why no packet could be sent.
    Untried,
    Ok,
    /// The next hop does not answer ARP or NDP.
    NoNeighbour,
    /// The next hop is there, and no echo comes back.
    NoAnswer,
    SmallMtu,
    DscpChanged,
    Loss,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RoundTrip {
    Ok,
    Silent,
    #[default]
    Untried,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Path {
    pub nic: String,
    #[serde(skip)]
    pub index: u32,
    pub role: PingedAs,
    pub source: IpAddr,
    pub target: IpAddr,
    /// The gateway, or the target itself if it is on the link.
    pub next_hop: IpAddr,
    pub mtu: u32,
    pub traffic_class: Option<u8>,
    pub outcome: PathOutcome,
    /// Packets that are too large for the path are not counted.
    pub sent: u32,
    pub lost: u32,
    /// The median time to the target and back.
    pub delay_microseconds: Option<u32>,
    /// The largest packet that passed, with its IP header.
    pub largest: Option<u32>,
    pub dscp_returned: Option<u8>,
    /// Another NIC of this host, on which the missing next hop does answer.
    pub found_on: Option<String>,
    pub error: Option<String>,
    #[serde(default)]
    pub rdma: RoundTrip,
    /// Why that was not tried.
    pub rdma_reason: Option<String>,
    #[serde(default)]
    pub rdma_passes_with_class_0: bool,
    /// When a peer that is silent now last answered this host.
    pub rdma_last_answer: Option<jiff::Timestamp>,
}

impl Path {
    pub fn new(
        rail: &Rail,
        role: PingedAs,
        source: IpAddr,
        target: IpAddr,
        next_hop: IpAddr,
    ) -> Self {
        Self {
            nic: rail.nic.clone(),
            index: rail.index,
            role,
            source,
            target,
            next_hop,
            mtu: rail.mtu,
            traffic_class: rail.traffic_class,
            outcome: PathOutcome::Untried,
            sent: 0,
            lost: 0,
            delay_microseconds: None,
            largest: None,
            dscp_returned: None,
            found_on: None,
            error: None,
            rdma: RoundTrip::Untried,
            rdma_reason: Some("no packet was sent".into()),
            rdma_passes_with_class_0: false,
            rdma_last_answer: None,
        }
    }

    pub fn dscp(&self) -> Option<u8> {
        self.traffic_class.map(dscp_of)
    }

    pub fn is_silent(&self) -> bool {
        matches!(
            self.outcome,
            PathOutcome::NoNeighbour | PathOutcome::NoAnswer
        )
    }

    pub fn loss(&self) -> f64 {
        f64::from(self.lost) / f64::from(self.sent.max(1))
    }

    pub fn is_lossy(&self) -> bool {
        self.loss() >= FAULTY_LOSS
    }

    pub fn has_changed_dscp(&self) -> bool {
        matches!((self.dscp(), self.dscp_returned), (Some(sent), Some(back)) if sent != back)
    }

    /// The worst that the figures show, on a path from which something came back.
    pub fn outcome_of_figures(&self) -> PathOutcome {
        if self.largest.is_some_and(|largest| largest < self.mtu) {
            PathOutcome::SmallMtu
        } else if self.has_changed_dscp() {
            PathOutcome::DscpChanged
        } else if self.lost > 0 {
            PathOutcome::Loss
        } else {
            PathOutcome::Ok
        }
    }

    /// A switch answers pings with its CPU, which may ignore them, limit them, or mark its replies
    /// in its own way. So from a gateway, those outcomes are only warnings.
    pub fn status(&self) -> Status {
        match self.outcome {
            PathOutcome::Untried => Status::Unknown,
            PathOutcome::Ok => Status::Pass,
            PathOutcome::NoNeighbour | PathOutcome::SmallMtu => Status::Fail,
            _ if self.role == PingedAs::Gateway => Status::Warn,
            PathOutcome::Loss if !self.is_lossy() => Status::Warn,
            PathOutcome::NoAnswer | PathOutcome::DscpChanged | PathOutcome::Loss => Status::Fail,
        }
    }

    /// A peer that lacks an RDMA device or `ib_cm` is silent too, so only one that can answer fails.
    pub fn rdma_status(&self) -> Status {
        match self.rdma {
            RoundTrip::Ok => Status::Pass,
            RoundTrip::Untried => Status::NotApplicable,
            RoundTrip::Silent
                if self.rdma_passes_with_class_0 || self.rdma_last_answer.is_some() =>
            {
                Status::Fail
            }
            RoundTrip::Silent => Status::Warn,
        }
    }

    /// From `Rail::example(number)` to its gateway, or to 10.N.0.9.
    #[cfg(test)]
    pub fn example(number: u8, role: PingedAs, outcome: PathOutcome) -> Self {
        let last = if role == PingedAs::Gateway { 1 } else { 9 };
        let (source, target) = ([10, number, 0, 2].into(), [10, number, 0, last].into());
        Self {
            outcome,
            ..Self::new(&Rail::example(number), role, source, target, target)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gateway_that_is_there_but_ignores_pings_is_only_a_warning() {
        let status = |role, outcome| Path::example(1, role, outcome).status();
        assert_eq!(
            status(PingedAs::Gateway, PathOutcome::NoAnswer),
            Status::Warn
        );
        assert_eq!(status(PingedAs::Peer, PathOutcome::NoAnswer), Status::Fail);
        assert_eq!(
            status(PingedAs::Gateway, PathOutcome::NoNeighbour),
            Status::Fail
        );
        assert_eq!(
            status(PingedAs::Gateway, PathOutcome::SmallMtu),
            Status::Fail
        );
    }

    #[test]
    fn a_dscp_is_judged_only_if_one_is_configured() {
        let mut path = Path::example(1, PingedAs::Peer, PathOutcome::Untried);
        path.dscp_returned = Some(0);
        assert_eq!(path.outcome_of_figures(), PathOutcome::DscpChanged);
        path.traffic_class = None;
        assert_eq!(path.outcome_of_figures(), PathOutcome::Ok);
    }
}
