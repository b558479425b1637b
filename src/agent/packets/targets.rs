//! Chooses which rail sends to which target. It asks the kernel for routes, and sends nothing.

use super::{Path, Peer, PingedAs, Rail, RailState};
use crate::sys::netlink::route::{self, Query};
use crate::types::Status;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;

/// Gives the next hop from a rail's address to a target, or `None` if the rail has no route.
pub type Router = fn(&Rail, IpAddr, IpAddr) -> Option<IpAddr>;

/// A peer to which no packet is sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Untried {
    pub peer: String,
    pub nic: Option<String>,
    pub status: Status,
    pub why: String,
}

pub fn ask_the_kernel(rail: &Rail, source: IpAddr, target: IpAddr) -> Option<IpAddr> {
    let query = Query {
        interface: Some(rail.index),
        ..Query::between(source, target)
    };
    let routes = route::lookup(query).ok()?;
    let own = routes.iter().find(|route| route.interface == rail.index)?;
    Some(own.gateway.unwrap_or(target))
}

fn paths_to_gateways(rail: &Rail) -> Vec<Path> {
    let mut paths = Vec::new();
    for &gateway in &rail.gateways {
        if let Some(source) = rail.source_for(gateway) {
            paths.push(Path::new(rail, PingedAs::Gateway, source, gateway, gateway));
        }
    }
    paths
}

/// A target in a rail's own subnet belongs to that rail. Any other is tried from every rail.
fn senders<'a>(rails: &'a [Rail], peer: &Peer, target: IpAddr) -> Vec<&'a Rail> {
    let is_near = rails.iter().any(|rail| rail.is_on_link(target));
    let sends = |rail: &&Rail| match &peer.nic {
        Some(nic) => rail.nic == *nic,
        None => !is_near || rail.is_on_link(target),
    };
    rails.iter().filter(sends).collect()
}

fn paths_to_peer(rails: &[Rail], peer: &Peer, router: Router) -> Result<Vec<Path>, Untried> {
    let untried = |status, why: String| Untried {
        peer: peer.name.clone(),
        nic: peer.nic.clone(),
        status,
        why,
    };
    if let Some(nic) = &peer.nic
        && rails.iter().all(|rail| rail.nic != *nic)
    {
        return Err(untried(
            Status::Unknown,
            format!("{nic} is not a managed NIC"),
        ));
    }
    let mut paths = Vec::new();
    let mut reason = untried(Status::Fail, "no rail has a route to it".into());
    for &target in &peer.addresses {
        let mut own = rails.iter().flat_map(|rail| &rail.addresses);
        if own.any(|own| own.addr() == target) {
            return Err(untried(Status::NotApplicable, "it is this host".into()));
        }
        let senders = senders(rails, peer, target);
        if let [only] = senders[..] {
            reason.nic = Some(only.nic.clone());
            reason.why = match only.state.fault() {
                Some(_) => format!("{} cannot send", only.nic),
                None => format!("{} has no route to it", only.nic),
            };
        }
        for rail in senders {
            let is_broadcast =
                |own: &ipnet::IpNet| own.prefix_len() < 31 && own.broadcast() == target;
            if target.is_ipv4() && rail.addresses.iter().any(is_broadcast) {
                return Err(untried(Status::Unknown, "it is a broadcast address".into()));
            }
            if rail.state == RailState::Ready
                && let Some(source) = rail.source_for(target)
                && let Some(next_hop) = router(rail, source, target)
            {
                paths.push(Path::new(rail, PingedAs::Peer, source, target, next_hop));
            }
        }
    }
    if paths.is_empty() {
        return Err(reason);
    }
    Ok(paths)
}

/// The paths are in the order of the rails.
pub fn choose(rails: &[Rail], peers: &[Peer], router: Router) -> (Vec<Path>, Vec<Untried>) {
    let (mut paths, mut untried) = (Vec::new(), Vec::new());
    for rail in rails.iter().filter(|rail| rail.state == RailState::Ready) {
        paths.extend(paths_to_gateways(rail));
    }
    for peer in peers {
        match paths_to_peer(rails, peer, router) {
            Ok(mut more) => {
                more.retain(|path| !paths.contains(path));
                paths.extend(more);
            }
            Err(reason) => untried.push(reason),
        }
    }
    paths.sort_by_key(|path| rails.iter().position(|rail| rail.nic == path.nic));
    (paths, untried)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only eth1 and eth2 have a route beyond their own subnets.
    fn router(rail: &Rail, _: IpAddr, target: IpAddr) -> Option<IpAddr> {
        if rail.is_on_link(target) {
            return Some(target);
        }
        (rail.index < 3).then_some(rail.gateways[0])
    }

    fn tried(peer: &str) -> Result<Vec<String>, Status> {
        let rails = [1, 2, 3].map(Rail::example);
        let peers = Peer::resolve_all(&[peer.into()]).unwrap();
        let (mut paths, untried) = choose(&rails, &peers, router);
        if let Some(reason) = untried.first() {
            return Err(reason.status);
        }
        paths.retain(|path| path.role == PingedAs::Peer);
        Ok(paths.into_iter().map(|path| path.nic).collect())
    }

    #[test]
    fn a_peer_is_tried_from_its_own_rail_or_else_from_each_that_has_a_route() {
        assert_eq!(tried("10.3.0.9,10.3.0.9").unwrap(), ["eth3"]);
        assert_eq!(tried("10.9.0.9").unwrap(), ["eth1", "eth2"]);
        assert_eq!(tried("10.9.0.9%eth2").unwrap(), ["eth2"]);
    }

    #[test]
    fn a_peer_that_is_not_tried_is_never_a_pass() {
        assert_eq!(tried("10.9.0.9%eth3"), Err(Status::Fail));
        assert_eq!(tried("fd00::9"), Err(Status::Fail));
        assert_eq!(tried("10.1.0.9%eth7"), Err(Status::Unknown));
        assert_eq!(tried("10.1.0.255"), Err(Status::Unknown));
        assert_eq!(tried("10.1.0.2"), Err(Status::NotApplicable));
    }
}
