//! The routes that all of the host's traffic uses: those of the main table, and of any other table
//! that a rule opens to everyone. This module is pure.

use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::host::network::Network;
use crate::sys::netlink::route::{Family, LOCAL_TABLE, Route};
use ipnet::IpNet;
use std::collections::BTreeMap;
use std::net::IpAddr;

/// The priority of the kernel's own rule for the main table.
pub const MAIN_PRIORITY: u32 = 32766;

/// The tables that all traffic of one family is looked up in, in the kernel's order.
pub fn shared_tables(network: &Network, family: Family) -> Vec<u32> {
    let mut tables = Vec::new();
    for rule in network.rules() {
        let is_shared =
            rule.is_for_everyone() && rule.table != LOCAL_TABLE && rule.priority <= MAIN_PRIORITY;
        if is_shared && rule.source == family.everywhere() && !tables.contains(&rule.table) {
            tables.push(rule.table);
        }
    }
    tables
}

/// VPN clients split the default route into halves, and IPv6's is sometimes 2000::/3.
pub fn is_default(destination: IpNet) -> bool {
    destination.prefix_len() <= if destination.addr().is_ipv4() { 1 } else { 3 }
}

fn is_link_scoped(destination: IpNet) -> bool {
    match destination.addr() {
        IpAddr::V4(_) => false,
        IpAddr::V6(address) => address.is_unicast_link_local() || address.is_multicast(),
    }
}

#[derive(Default)]
pub struct SharedRoutes<'a> {
    /// The routes to each destination, the one in use first.
    pub by_destination: BTreeMap<IpNet, Vec<&'a Route>>,
    /// Why a table could not be read, if one could not.
    pub failure: Option<&'a str>,
}

impl<'a> SharedRoutes<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut shared = Self::default();
        for family in Family::BOTH {
            for table in shared_tables(&snapshot.network, family) {
                match snapshot.shared_tables.get(&(table, family)) {
                    Some(Reading::Value(routes)) => shared.add(routes),
                    Some(unread) => shared.failure = Some(unread.why_no_value()),
                    None => {}
                }
            }
        }
        shared
    }

    fn add(&mut self, table: &'a [Route]) {
        let mut routes: Vec<_> = table
            .iter()
            .filter(|route| !is_link_scoped(route.destination))
            .collect();
        routes.sort_by_key(|route| route.metric);
        for route in routes {
            self.by_destination
                .entry(route.destination)
                .or_default()
                .push(route);
        }
    }

    /// The routes through one interface, used or not.
    pub fn through(&self, interface: u32) -> impl Iterator<Item = &'a Route> {
        self.by_destination
            .values()
            .flatten()
            .copied()
            .filter(move |route| route.interface == interface)
    }
}
