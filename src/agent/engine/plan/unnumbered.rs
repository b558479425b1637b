//! Finds the interfaces that answer ARP for an address which is not their own. This module is pure.
//!
//! A host-wide `arp_ignore` would cut off the uplink or the guest behind such an interface.

use super::selection::Selection;
use crate::agent::engine::snapshot::Snapshot;
use crate::sys::netlink::link::{Address, Link};
use crate::sys::netlink::route::{Family, MAIN_TABLE, Route};

/// Whether the interface carries IPv4 traffic and has no IPv4 address.
pub fn is_unnumbered(snapshot: &Snapshot, link: &Link) -> bool {
    if !link.uses_arp || snapshot.network.has_address(link.index, Family::V4) {
        return false;
    }
    let shared = snapshot
        .shared_tables
        .values()
        .filter_map(|table| table.value())
        .flatten();
    let mut routes = shared
        .chain(&snapshot.paths.default_v4)
        .chain(snapshot.paths.vrf_defaults.iter().flatten());
    routes.any(|route| route.interface == link.index && route.family() == Family::V4)
}

/// Whether it may be unnumbered by a route that was not read.
fn may_be_unnumbered(snapshot: &Snapshot, selection: &Selection, link: &Link) -> bool {
    snapshot.partly_read.contains(&Family::V4)
        && link.up
        && link.uses_arp
        && link.master.is_none()
        && !snapshot.network.has_address(link.index, Family::V4)
        && selection
            .managed
            .iter()
            .all(|nic| nic.link.index != link.index)
}

/// The loopback or dummy interface that has an IPv4 address, as a router or a load balancer's server does.
pub fn shared_address_holder(snapshot: &Snapshot) -> Option<&Link> {
    let mut links = snapshot.network.links.iter();
    links.find(|link| {
        (link.name == "lo" || link.is_kind("dummy"))
            && snapshot.network.has_address(link.index, Family::V4)
    })
}

/// Whether its neighbours take another interface's address to be on their link, as the pods behind a macvlan do.
fn stands_in_for_another(snapshot: &Snapshot, link: &Link) -> bool {
    let is_inside = |route: &Route| {
        let mut others = snapshot
            .network
            .addresses()
            .iter()
            .filter(|other| other.index != link.index);
        others.any(|other| {
            other.net.contains(&route.destination)
                && other.net.prefix_len() < route.destination.prefix_len()
        })
    };
    let routes = snapshot
        .shared_tables
        .values()
        .filter_map(|table| table.value())
        .flatten();
    let mut on_link = routes.filter(|route| {
        route.interface == link.index && route.gateway.is_none() && route.family() == Family::V4
    });
    link.uses_arp && link.kind.is_some() && (link.is_kind("macvlan") || on_link.any(is_inside))
}

/// The other interfaces whose subnet the host reaches through a rail, each with that rail's index.
pub fn reached_through_rails(snapshot: &Snapshot, selection: &Selection) -> Vec<(Link, u32)> {
    let is_rail = |index: u32| selection.managed.iter().any(|nic| nic.link.index == index);
    let others = snapshot
        .network
        .addresses()
        .iter()
        .filter(|own| own.net.addr().is_ipv4() && !is_rail(own.index));
    let rail_of = |own: &Address| {
        let routes = snapshot
            .shared_tables
            .get(&(MAIN_TABLE, Family::V4))?
            .value()?;
        let first = routes
            .iter()
            .filter(|route| route.destination == own.net.trunc())
            .min_by_key(|route| route.metric)?;
        Some((
            snapshot
                .network
                .link(own.index)
                .filter(|_| is_rail(first.interface))?
                .clone(),
            first.interface,
        ))
    };
    others.filter_map(rail_of).collect()
}

/// Of those, the ones whose strict filter drops their own ARP requests, so that only the rail answers for them.
pub fn answered_for_by_rails(snapshot: &Snapshot, selection: &Selection) -> Vec<(Link, u32)> {
    let mut found = reached_through_rails(snapshot, selection);
    found.retain(|(other, _)| {
        let filters = [
            &snapshot.host.sysctls,
            &snapshot.interface(other.index).sysctls,
        ];
        filters
            .map(|sysctls| sysctls.get("rp_filter").value())
            .into_iter()
            .flatten()
            .max()
            == Some(&1)
    });
    found
}

/// Why the host-wide values are unsafe on this host, if they are.
pub fn host_wide_arp_danger(snapshot: &Snapshot, selection: &Selection) -> Option<String> {
    if let Some((other, _)) = answered_for_by_rails(snapshot, selection).first() {
        return Some(format!("a rail answers for the address of {}", other.name));
    }
    for link in &snapshot.network.links {
        if is_unnumbered(snapshot, link) || may_be_unnumbered(snapshot, selection, link) {
            return Some(format!("{} has no IPv4 address of its own", link.name));
        }
        if selection
            .managed
            .iter()
            .all(|nic| nic.link.index != link.index)
            && stands_in_for_another(snapshot, link)
        {
            return Some(format!(
                "{} answers for another interface's address",
                link.name
            ));
        }
    }
    shared_address_holder(snapshot)
        .map(|link| format!("other interfaces answer for the address on {}", link.name))
}
