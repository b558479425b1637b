//! Asks the kernel where traffic goes, which is how the management path is found. No packet is sent.

use super::ssh;
use crate::agent::engine::snapshot::Paths;
use crate::host::network::Network;
use crate::sys::Root;
use crate::sys::netlink::route::{self, Family, Query, Route};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// VPN clients split the default route into halves, and IPv6's is sometimes 2000::/3. Taking too
/// much for the management path does no harm, so this is more lenient than the planner's `is_default`.
const LONGEST_DEFAULT_PREFIX: u8 = 3;

/// Addresses from ranges that are set aside for documentation. Two are given for each family, in
/// case a site routes one range somewhere.
pub fn elsewhere(family: Family) -> [IpAddr; 2] {
    match family {
        Family::V4 => [
            Ipv4Addr::new(198, 51, 100, 213).into(),
            Ipv4Addr::new(192, 0, 2, 213).into(),
        ],
        Family::V6 => [
            Ipv6Addr::new(0x3fff, 0xfff, 0, 0, 0, 0, 0, 1).into(),
            Ipv6Addr::new(0x2001, 0xdb8, 0xffff, 0xffff, 0, 0, 0, 1).into(),
        ],
    }
}

type Lookup<'a> = &'a dyn Fn(Query) -> io::Result<Vec<Route>>;

/// The next hops of traffic that has no specific route.
fn default_path(family: Family, vrf: Option<u32>, lookup: Lookup) -> io::Result<Vec<Route>> {
    for destination in elsewhere(family) {
        let hops = lookup(Query {
            interface: vrf,
            ..Query::to(destination)
        })?;
        if hops
            .iter()
            .all(|hop| hop.destination.prefix_len() <= LONGEST_DEFAULT_PREFIX)
        {
            return Ok(hops);
        }
    }
    Ok(Vec::new())
}

/// Everything that a lookup can answer. Tests give it the simulator's.
pub fn look_up(network: &Network, lookup: Lookup) -> io::Result<Paths> {
    let mut paths = Paths {
        default_v4: default_path(Family::V4, None, lookup)?,
        ..Paths::default()
    };
    if network
        .addresses()
        .iter()
        .any(|address| address.net.addr().is_ipv6())
    {
        paths.default_v6 = default_path(Family::V6, None, lookup)?;
    }
    for link in network.links.iter().filter(|link| link.up) {
        if link.is_kind("vrf") {
            let mut hops = default_path(Family::V4, Some(link.index), lookup)?;
            if hops.is_empty() {
                hops = default_path(Family::V6, Some(link.index), lookup)?;
            }
            // A VRF without a default route of its own falls through to the main table.
            hops.retain(|hop| {
                network
                    .link(hop.interface)
                    .is_some_and(|to| to.master == Some(link.index))
            });
            paths.vrf_defaults.push(hops);
        }
        if let Some(remote) = link.tunnel.as_ref().and_then(|tunnel| tunnel.remote) {
            paths
                .underlays
                .insert(link.index, lookup(Query::to(remote))?);
        }
    }
    Ok(paths)
}

pub fn main_defaults(network: &Network) -> io::Result<Vec<Route>> {
    let mut routes = route::defaults(Family::V4)?;
    if network
        .addresses()
        .iter()
        .any(|address| address.net.addr().is_ipv6())
    {
        routes.extend(route::defaults(Family::V6)?);
    }
    Ok(routes)
}

pub fn read(root: &Root, network: &Network, look: Look) -> io::Result<Paths> {
    let mut paths = look_up(network, &route::lookup)?;
    let is_tunnel = |hop: &Route| {
        network
            .link(hop.interface)
            .is_some_and(|link| link.tunnel.is_some())
    };
    if look == Look::First
        || paths
            .default_v4
            .iter()
            .chain(&paths.default_v6)
            .any(is_tunnel)
    {
        paths.main_defaults = main_defaults(network)?;
    }
    for address in network.addresses().iter().filter(|_| look == Look::First) {
        let source = address.net.addr();
        if network
            .rules()
            .iter()
            .any(|rule| rule.is_for(source) && rule.takes_all())
        {
            let hops = route::lookup(Query::between(source, elsewhere(Family::of(source))[0]))?;
            paths
                .source_defaults
                .extend(hops.into_iter().filter(|hop| {
                    hop.interface == address.index && hop.table != route::MAIN_TABLE
                }));
        }
    }
    if look == Look::First
        && let Some(session) = ssh::own_session(root)
    {
        paths.own_session = route::lookup(session)?;
    }
    Ok(paths)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Look {
    /// No management path is remembered, so all evidence is gathered.
    First,
    Again,
}
