//! Reads the routing tables that the managed NICs need, and asks the kernel where traffic goes.

use crate::config::Config;
use crate::config::setting::SettingId;
use crate::config::values::Gateway;
use crate::engine::plan::{Nic, Selection, TableRange};
use crate::engine::snapshot::{Reading, Snapshot, WrongEgress};
use crate::host::{gateway, network::Network};
use crate::sys::Root;
use crate::sys::netlink::route::{self, ANY_V4, ANY_V6, MAIN_TABLE, Route};
use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;

fn routes_in(table: u32) -> io::Result<Vec<Route>> {
    Ok([route::table(ANY_V4, table)?, route::table(ANY_V6, table)?].concat())
}

fn read_table(table: u32, snapshot: &mut Snapshot) {
    snapshot
        .tables
        .entry(table)
        .or_insert_with(|| match routes_in(table) {
            Ok(routes) => Reading::Value(routes),
            Err(error) => Reading::Failed(format!("cannot read table {table}: {error}")),
        });
}

/// Reads the tables that earlier passes gave to NICs.
pub fn read_remembered_tables(config: &Config, snapshot: &mut Snapshot) {
    for slot in snapshot.memory.slots.clone().into_values() {
        if let Some(assignment) = TableRange::of(config).at(slot) {
            read_table(assignment.table, snapshot);
        }
    }
}

/// Reads the tables that any tool's rules give to this NIC's addresses.
pub fn read_tables_in_use(nic: &Nic, snapshot: &mut Snapshot) {
    let addresses = snapshot.network.addresses_of(nic.link.index);
    for rule in snapshot.network.rules().to_vec() {
        if addresses.iter().any(|address| rule.is_for(address.addr())) {
            read_table(rule.table, snapshot);
        }
    }
}

pub fn read(root: &Root, config: &Config, selection: &Selection, snapshot: &mut Snapshot) {
    if snapshot.network.routing.is_none() {
        return;
    }
    read_remembered_tables(config, snapshot);
    let mut gateways_by_table = BTreeMap::new();
    for nic in selection
        .managed
        .iter()
        .filter(|nic| nic.settings.manages(SettingId::Routes))
    {
        let Some(assignment) = TableRange::of(config).assignment_of(nic, &selection.slots) else {
            continue;
        };
        read_table(assignment.table, snapshot);
        let addresses = snapshot.network.addresses_of(nic.link.index);
        let wanted = &nic.settings.routing;
        for (choice, is_v6) in [(wanted.gateway, false), (wanted.gateway6, true)] {
            let first = addresses
                .iter()
                .find(|address| address.addr().is_ipv6() == is_v6);
            let (Gateway::Auto, Some(address)) = (choice, first.map(|net| net.addr())) else {
                continue;
            };
            let rules = snapshot
                .network
                .rules()
                .iter()
                .filter(|rule| rule.is_for(address));
            let mut tables = vec![MAIN_TABLE];
            tables.extend(
                rules
                    .map(|rule| rule.table)
                    .filter(|table| *table != assignment.table),
            );
            let state = snapshot.interface_mut(nic.link.index);
            if !is_v6 {
                state.lease_router = gateway::from_leases(root, &nic.link, address);
            }
            for table in tables {
                let known = gateways_by_table
                    .entry((is_v6, table))
                    .or_insert_with(|| gateway::from_table(address, table));
                state.other_gateways.extend(known.get(&nic.link.index));
            }
        }
        let wrong_egress = wrong_egress(&snapshot.network, nic);
        snapshot.interface_mut(nic.link.index).wrong_egress = wrong_egress;
    }
}

/// Asks the kernel where traffic from each of the NIC's addresses to a neighbour would leave.
fn wrong_egress(network: &Network, nic: &Nic) -> Option<WrongEgress> {
    for address in network.addresses_of(nic.link.index) {
        let is_remote = |peer: &IpAddr| *peer != address.network() && !network.is_local(*peer);
        let Some(destination) = address.hosts().find(is_remote) else {
            continue;
        };
        if let Ok(Some(index)) = route::lookup(address.addr(), destination)
            && index != nic.link.index
        {
            let interface = network.link(index)?.name.clone();
            return Some(WrongEgress {
                source: address.addr(),
                destination,
                interface,
            });
        }
    }
    None
}
