//! Each NIC's gateway. `auto` takes only one that the host already knows for that NIC.

use super::is_source_rule_for;
use crate::config::values::Gateway;
use crate::engine::{Nic, Survey};
use crate::host::{gateway, network::Routing};
use crate::sys::netlink::route::{MAIN_TABLE, Route};
use ipnet::IpNet;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::OnceLock;

/// The main table's gateways by interface, for IPv4 and IPv6, read at most once in a pass.
pub type MainGateways = [OnceLock<BTreeMap<u32, IpAddr>>; 2];

/// At most one for each address family. `in_table` is what the NIC's table holds now.
pub fn choose(
    survey: &Survey,
    nic: &Nic,
    routing: &Routing,
    addresses: &[IpNet],
    in_table: &[Route],
) -> Vec<IpAddr> {
    let of_family = |(choice, is_v6): (Gateway, bool)| {
        let address = addresses
            .iter()
            .find(|address| address.addr().is_ipv6() == is_v6)?;
        match choice {
            Gateway::None => None,
            Gateway::Address(gateway) => Some(gateway),
            Gateway::FirstHost => address
                .hosts()
                .find(|host| *host != address.network())
                .filter(|host| *host != address.addr()),
            Gateway::Auto => known(survey, nic, routing, address, in_table),
        }
    };
    [
        (nic.settings.routing.gateway, false),
        (nic.settings.routing.gateway6, true),
    ]
    .into_iter()
    .filter_map(of_family)
    .collect()
}

fn known(
    survey: &Survey,
    nic: &Nic,
    routing: &Routing,
    address: &IpNet,
    in_table: &[Route],
) -> Option<IpAddr> {
    let (family, index) = (address.addr(), nic.link.index);
    let among = |routes: &[Route]| {
        routes
            .iter()
            .filter(|route| route.interface == index)
            .filter_map(|route| route.gateway)
            .find(|gateway| gateway.is_ipv4() == family.is_ipv4())
    };
    let own_tables: Vec<_> = in_table.iter().map(|route| route.table).collect();
    let foreign_rules = routing
        .rules
        .iter()
        .filter(|rule| is_source_rule_for(rule, address) && !own_tables.contains(&rule.table));
    let main = &survey.main_gateways[usize::from(family.is_ipv6())];
    among(&routing.defaults)
        .or_else(|| {
            family
                .is_ipv4()
                .then(|| gateway::from_leases(survey.root, &nic.link, family))?
        })
        .or_else(|| {
            main.get_or_init(|| gateway::from_table(family, MAIN_TABLE))
                .get(&index)
                .copied()
        })
        .or_else(|| {
            foreign_rules
                .into_iter()
                .find_map(|rule| gateway::from_table(family, rule.table).get(&index).copied())
        })
        // The route that taught us may be gone for a moment, as in a DHCP renewal, while jobs need the gateway.
        .or_else(|| {
            among(in_table).filter(|gateway| {
                address.contains(gateway) || gateway.is_ipv6() || address.prefix_len() == 32
            })
        })
}
