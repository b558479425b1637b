//! Turns what became of the packets into findings for people. This module is pure.

use super::switch::{self, Heard};
use super::{Path, PathOutcome, PingedAs, Proof, Rail, RailState, RoundTrip};
use crate::types::{Finding, Status};
use serde::Serialize;

const WHY_LINK: &str = "A job that uses this rail will hang or fail.";
const WHY_PATH: &str =
    "RoCE packets take the same route as these pings, with the same size and DSCP.";
pub const LIMITS: &str = "The pings prove the cables, addresses, routes, MTU and DSCP. A round trip to a peer \
    proves that one small RDMA packet passes each way. Neither proves PFC, ECN or bandwidth.";

#[derive(Debug, Serialize)]
pub struct RailFinding {
    /// `None` if it is about no one rail.
    pub nic: Option<String>,
    #[serde(flatten)]
    pub finding: Finding,
}

fn name_of_target(path: &Path) -> String {
    match path.role {
        PingedAs::Gateway => format!("gateway {}", path.target),
        PingedAs::Peer => path.target.to_string(),
    }
}

/// What happened on the path, in a sentence that names both of its ends.
pub fn describe(path: &Path) -> String {
    let (largest, mtu) = (path.largest.unwrap_or(0), path.mtu);
    let what = match path.outcome {
        PathOutcome::Untried => {
            format!("not tried: {}", path.error.as_deref().unwrap_or("dry run"))
        }
        PathOutcome::Ok => format!("packets of {mtu} bytes pass, and none was lost"),
        PathOutcome::NoNeighbour => match &path.found_on {
            Some(other) => format!(
                "no neighbour here, but {} answers on {other}",
                path.next_hop
            ),
            None => format!("no neighbour: {} does not answer ARP or NDP", path.next_hop),
        },
        PathOutcome::NoAnswer => "no answer to any ping".into(),
        PathOutcome::SmallMtu => format!("the path's MTU is {largest}, and ours is {mtu}"),
        PathOutcome::DscpChanged => format!(
            "DSCP {} came back as {}",
            path.dscp().unwrap_or(0),
            path.dscp_returned.unwrap_or(0)
        ),
        PathOutcome::Loss => format!("loss of {} in {} packets", path.lost, path.sent),
    };
    format!("{} to {}: {what}", path.nic, name_of_target(path))
}

fn remedy(path: &Path, all: &[Path]) -> &'static str {
    let is_good_gateway =
        |other: &Path| other.role == PingedAs::Gateway && other.outcome == PathOutcome::Ok;
    match (path.outcome, path.role) {
        (PathOutcome::Ok, _) => "",
        (PathOutcome::Untried, _) => "Run it as root, on a rail that is up.",
        (PathOutcome::NoNeighbour, _) if path.found_on.is_some() => {
            "Two cables are swapped, on this host or on the other one."
        }
        (PathOutcome::NoNeighbour, _) => {
            "Check the address, the cable, and the switch port's VLAN."
        }
        (PathOutcome::SmallMtu, _) => "Raise the MTU of each port on the way, or lower [link] mtu.",
        (PathOutcome::NoAnswer, PingedAs::Gateway) if all.iter().any(is_good_gateway) => {
            "Other gateways answer, so suspect this rail's cable or switch port. \
             To be sure, name a peer: `rdma-agent verify ADDRESS`."
        }
        (_, PingedAs::Gateway) => {
            "A switch may ignore, limit or re-mark pings to itself. \
             To be sure, name a peer: `rdma-agent verify ADDRESS`."
        }
        (PathOutcome::NoAnswer, _) => {
            "Check the peer's port, the routes both ways, and any firewall that drops pings."
        }
        (PathOutcome::DscpChanged, _) => {
            "Make each switch port on the way trust DSCP, and not rewrite it."
        }
        (PathOutcome::Loss, _) => "Run `rdma-agent doctor --counters 10s` on both hosts.",
    }
}

fn of_path(path: &Path, all: &[Path]) -> Finding {
    let id = match path.role {
        PingedAs::Gateway => "gateway",
        PingedAs::Peer => "peer",
    };
    let mut finding = Finding::new(id, WHY_PATH);
    if path.outcome == PathOutcome::Ok {
        finding.see(Status::Pass, describe(path));
    } else {
        finding.fault(path.status(), describe(path), remedy(path, all));
    }
    finding
}

/// What became of the RDMA round trip, in a sentence that names both ends.
pub fn describe_round_trip(path: &Path) -> String {
    let what = match (path.rdma, path.rdma_last_answer) {
        (RoundTrip::Ok, _) => "RDMA answers".into(),
        (RoundTrip::Untried, _) => format!(
            "RDMA was not tried: {}",
            path.rdma_reason
                .as_deref()
                .unwrap_or("its agent is older than 2.2")
        ),
        _ if path.rdma_passes_with_class_0 => match path.dscp() {
            Some(dscp) => format!("RDMA with DSCP {dscp} is dropped, and passes with class 0"),
            None => "RDMA with the port's traffic class is dropped, and passes with class 0".into(),
        },
        (_, Some(time)) => {
            format!("pings pass and RDMA does not, though the peer answered at {time}")
        }
        (_, None) => "pings pass, and RDMA gets no answer".into(),
    };
    format!("{} to {}: {what}", path.nic, path.target)
}

fn of_round_trip(path: &Path) -> Finding {
    let mut finding = Finding::new(
        "rdma",
        "Jobs fail on a path that drops RDMA, even if every ping passes.",
    );
    let remedy = if path.rdma_passes_with_class_0 {
        "Look for a filter or a full queue for that class, on both hosts and on the switches."
    } else {
        "UDP port 4791 may be blocked on a host or a switch, or the peer may lack an RDMA device or the \
         module ib_cm. `rdma-agent fleet verify` can tell."
    };
    match path.rdma {
        RoundTrip::Silent => finding.fault(path.rdma_status(), describe_round_trip(path), remedy),
        _ => finding.see(path.rdma_status(), describe_round_trip(path)),
    }
    finding
}

/// The finding of a rail from which no packet was sent.
fn of_idle_rail(rail: &Rail) -> Finding {
    let (nic, mut finding) = (&rail.nic, Finding::new("link", WHY_LINK));
    if let Some(fault) = rail.state.fault() {
        let remedy = "Check the cable and the switch port. `rdma-agent check` says more.";
        finding.fault(Status::Fail, format!("{nic}: {fault}"), remedy);
    } else if rail.state == RailState::Spare {
        finding.see(
            Status::NotApplicable,
            format!("{nic} has never had an address"),
        );
    } else {
        finding.why = "A rail that was not tried may be broken.";
        finding.fault(
            Status::Unknown,
            format!("{nic} was not tried: it has no gateway, and no peer on it was named"),
            "Name a peer on each rail: `rdma-agent verify ADDRESS...`.",
        );
    }
    finding
}

pub fn findings(proof: &Proof, heard: &[Heard]) -> Vec<RailFinding> {
    let mut findings = Vec::new();
    let has_peers = proof.paths.iter().any(|path| path.role == PingedAs::Peer);
    for rail in &proof.rails {
        let paths = proof.paths.iter().filter(|path| path.nic == rail.nic);
        let mut own: Vec<_> = paths.map(|path| of_path(path, &proof.paths)).collect();
        // A gateway that ignores pings is no fault, and no proof either.
        let mut paths = proof.paths.iter().filter(|path| path.nic == rail.nic);
        if !has_peers && paths.all(|path| path.outcome == PathOutcome::NoAnswer) {
            own.iter_mut()
                .for_each(|finding| finding.status = Status::Unknown);
        }
        if own.is_empty() {
            let mut finding = of_idle_rail(rail);
            // Whoever names peers asks about the rails that lead to them.
            if has_peers && finding.status == Status::Unknown {
                finding.status = Status::NotApplicable;
            }
            own.push(finding);
        }
        let to_peers = proof
            .paths
            .iter()
            .filter(|path| path.nic == rail.nic && path.role == PingedAs::Peer);
        own.extend(
            to_peers
                .filter(|path| path.largest.is_some())
                .map(of_round_trip),
        );
        let heard = heard.iter().filter(|heard| heard.nic == rail.nic);
        own.extend(heard.map(|heard| switch::judge(rail, heard)));
        for finding in own {
            let nic = Some(rail.nic.clone());
            findings.push(RailFinding { nic, finding });
        }
    }
    for untried in &proof.untried {
        let mut finding = Finding::new("peer", WHY_PATH);
        let evidence = format!("{} was not tried: {}", untried.peer, untried.why);
        let remedy = "Give the address of one of the peer's rails, and check [routing].";
        finding.fault(untried.status, evidence, remedy);
        let nic = untried.nic.clone();
        findings.push(RailFinding { nic, finding });
    }
    if findings
        .iter()
        .all(|found| found.finding.status == Status::NotApplicable)
    {
        let mut finding = Finding::new(
            "link",
            "There is no rail to send pings from, so nothing was tested.",
        );
        let remedy = "`rdma-agent plan` shows which NICs are managed, and why others are not.";
        finding.fault(Status::Unknown, "no managed NIC has an address", remedy);
        findings.push(RailFinding { nic: None, finding });
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statuses(rails: Vec<Rail>, paths: Vec<Path>) -> Vec<Status> {
        let proof = Proof {
            rails,
            paths,
            ..Proof::default()
        };
        let found = findings(&proof, &[]);
        found.iter().map(|found| found.finding.status).collect()
    }

    #[test]
    fn a_silent_gateway_is_excused_only_if_none_answers() {
        let silent = || Path::example(1, PingedAs::Gateway, PathOutcome::NoAnswer);
        let good = Path::example(2, PingedAs::Gateway, PathOutcome::Ok);
        assert!(remedy(&silent(), &[silent()]).contains("may ignore"));
        assert!(remedy(&silent(), &[silent(), good]).contains("suspect this rail"));
    }

    #[test]
    fn sending_nothing_is_not_a_pass() {
        assert_eq!(statuses(vec![], vec![]), [Status::Unknown]);
        let ignored = Path::example(1, PingedAs::Gateway, PathOutcome::NoAnswer);
        assert_eq!(
            statuses(vec![Rail::example(1)], vec![ignored]),
            [Status::Unknown]
        );
        assert_eq!(statuses(vec![Rail::example(1)], vec![]), [Status::Unknown]);
    }

    #[test]
    fn a_dead_rail_fails_even_if_only_another_was_asked_about() {
        let mut rails = [1, 2, 3].map(Rail::example);
        rails[2].state = RailState::NoCarrier;
        assert_eq!(
            statuses(
                rails.into(),
                vec![Path::example(1, PingedAs::Peer, PathOutcome::Ok)]
            ),
            [Status::Pass, Status::NotApplicable, Status::Fail]
        );
    }
}
