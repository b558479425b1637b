//! Chooses each NIC's gateways. `auto` takes only one that the host already knows for that NIC.
//!
//! This module is pure.

use super::shared::{SharedRoutes, is_default};
use crate::agent::config::values::Gateway as Choice;
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::snapshot::Snapshot;
use crate::sys::netlink::link::Address;
use crate::sys::netlink::route::{Family, Route};
use std::net::IpAddr;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Gateway {
    pub address: IpAddr,
    /// False if the host knows it only as the gateway to certain networks.
    pub is_default: bool,
}

pub fn choice(nic: &Nic, family: Family) -> Choice {
    match family {
        Family::V4 => nic.settings.routing.gateway,
        Family::V6 => nic.settings.routing.gateway6,
    }
}

/// Gives at most one for each family that the NIC has an address of.
pub fn choose(snapshot: &Snapshot, shared: &SharedRoutes, nic: &Nic) -> Vec<Gateway> {
    let mut gateways = Vec::new();
    for family in Family::BOTH {
        let mut addresses = snapshot.network.addresses().iter();
        let first = addresses
            .find(|own| own.index == nic.link.index && Family::of(own.net.addr()) == family);
        let Some(address) = first else {
            continue;
        };
        gateways.extend(match choice(nic, family) {
            Choice::None => None,
            Choice::Address(address) => Some(default_gateway(address)),
            Choice::FirstHost => first_host(address).map(default_gateway),
            Choice::Auto => known(snapshot, shared, address),
        });
    }
    gateways
}

fn default_gateway(address: IpAddr) -> Gateway {
    Gateway {
        address,
        is_default: true,
    }
}

/// On a link with two addresses, the gateway is the other one.
fn first_host(own: &Address) -> Option<IpAddr> {
    let net = own.net;
    match net.max_prefix_len() - net.prefix_len() {
        0 => own.peer,
        1 => net.hosts().find(|host| *host != net.addr()),
        _ => net
            .hosts()
            .find(|host| *host != net.network())
            .filter(|host| *host != net.addr()),
    }
}

fn known(snapshot: &Snapshot, shared: &SharedRoutes, own: &Address) -> Option<Gateway> {
    let family = Family::of(own.net.addr());
    let gateway_of = |route: &Route| {
        let is_ours = !route.is_encapsulated && route.family() == family;
        route
            .gateway
            .filter(|gateway| is_ours && Family::of(*gateway) == family)
    };
    let mut routes: Vec<_> = shared
        .through(own.index)
        .filter(|route| gateway_of(route).is_some())
        .collect();
    routes.sort_by_key(|route| route.destination.prefix_len());
    if let Some(route) = routes.first().filter(|route| is_default(route.destination)) {
        return route.gateway.map(default_gateway);
    }

    // Whoever routed certain networks through a gateway, and no default, meant just that. DHCP
    // clients add routes to single name servers by themselves, so those say nothing.
    let serves_networks = |gateway: &IpAddr| {
        let is_network =
            |route: &Route| route.destination.prefix_len() < route.destination.max_prefix_len();
        routes
            .iter()
            .any(|route| route.gateway == Some(*gateway) && is_network(route))
    };
    let leased = snapshot
        .interface(own.index)
        .lease_router
        .filter(|_| family == Family::V4);
    if let Some(address) = leased.filter(|gateway| !serves_networks(gateway)) {
        return Some(default_gateway(address));
    }
    let address = routes.first()?.gateway?;
    Some(Gateway {
        address,
        is_default: false,
    })
}
