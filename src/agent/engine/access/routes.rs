//! Reads the routing tables that a pass needs, and asks the kernel where a NIC's traffic leaves.

use crate::agent::engine::plan::{Nic, shared_tables};
use crate::agent::engine::snapshot::{Reading, Snapshot, WrongEgress};
use crate::host::network::Network;
use crate::sys::netlink::route::{self, Family, Query, Route};
use std::io;
use std::net::IpAddr;

/// A pass reads no more of a table that others fill, and so stays fast on a host that holds a
/// routing daemon's whole table.
const MOST_SHARED_ROUTES: usize = 500;

fn reading(table: u32, routes: io::Result<Vec<Route>>) -> Reading<Vec<Route>> {
    match routes {
        Ok(routes) => Reading::Value(routes),
        Err(error) => Reading::Failed(format!("cannot read table {table}: {error}")),
    }
}

fn whole_table(table: u32) -> io::Result<Vec<Route>> {
    let mut routes = route::of_table(Family::V4, table, usize::MAX)?;
    routes.extend(route::of_table(Family::V6, table, usize::MAX)?);
    Ok(routes)
}

/// Reads a NIC's table, unless the snapshot has it already.
pub fn read_table(table: u32, snapshot: &mut Snapshot) {
    snapshot
        .tables
        .entry(table)
        .or_insert_with(|| reading(table, whole_table(table)));
}

/// Reads the start of the main table, and of every other that all traffic is looked up in.
pub fn read_shared_tables(nics: &[Nic], snapshot: &mut Snapshot) {
    let network = &snapshot.network;
    let mut families = vec![Family::V4];
    if nics
        .iter()
        .any(|nic| network.has_address(nic.link.index, Family::V6))
    {
        families.push(Family::V6);
    }
    for family in families {
        for table in shared_tables(network, family) {
            let routes = reading(table, route::of_table(family, table, MOST_SHARED_ROUTES));
            if routes
                .value()
                .is_some_and(|routes| routes.len() >= MOST_SHARED_ROUTES)
            {
                snapshot.partly_read.insert(family);
            }
            snapshot.shared_tables.insert((table, family), routes);
        }
    }
}

/// Reads the tables that any tool's rules give to this NIC's addresses.
pub fn read_tables_in_use(nic: &Nic, snapshot: &mut Snapshot) {
    let addresses = snapshot.network.addresses_of(nic.link.index);
    for rule in snapshot.network.rules().to_vec() {
        if rule.takes_all_from(&addresses) {
            read_table(rule.table, snapshot);
        }
    }
}

/// Asks the kernel where traffic from each of the NIC's addresses to a neighbour would leave.
pub fn wrong_egress(network: &Network, nic: &Nic) -> Option<WrongEgress> {
    for address in network.addresses_of(nic.link.index) {
        let is_remote =
            |peer: &IpAddr| *peer != address.network() && network.owners_of(*peer).next().is_none();
        let Some(destination) = address.hosts().find(is_remote) else {
            continue;
        };
        let source = address.addr();
        let wrong = |interface| WrongEgress {
            source,
            destination,
            interface,
        };
        // The kernel answers with an error where a rule or a route drops the traffic.
        let hops = match route::lookup(Query::between(source, destination)) {
            Ok(hops) if !hops.is_empty() => hops,
            _ => return Some(wrong(None)),
        };
        if let Some(hop) = hops.iter().find(|hop| hop.interface != nic.link.index) {
            return Some(wrong(Some(network.link(hop.interface)?.name.clone())));
        }
    }
    None
}
