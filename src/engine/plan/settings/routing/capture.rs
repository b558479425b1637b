//! Captures the source rule and table that a NIC already has, so that we adopt them.
//!
//! This module is pure.

use crate::config::Config;
use crate::engine::plan::nic::Nic;
use crate::engine::plan::setting::Captured;
use crate::engine::plan::slots::TableRange;
use crate::engine::snapshot::Snapshot;

const KERNEL_TABLES: std::ops::RangeInclusive<u32> = 253..=255;
const CONFIGURABLE_PRIORITIES: std::ops::RangeInclusive<u32> = 1..=32765;

pub fn capture(snapshot: &Snapshot, config: &Config, nic: &Nic, keys: &mut Captured) {
    let addresses = snapshot.network.addresses_of(nic.link.index);
    let rule = snapshot.network.rules().iter().find(|rule| {
        !rule.selective
            && !KERNEL_TABLES.contains(&rule.table)
            && addresses.iter().any(|address| rule.is_for(address.addr()))
    });
    let Some(rule) = rule else {
        return;
    };
    let Some(table) = snapshot.table(rule.table).value() else {
        return;
    };
    if TableRange::of(config).slot_of(rule.table).is_none() {
        keys.set("routing.table", rule.table);
        if CONFIGURABLE_PRIORITIES.contains(&rule.priority) {
            keys.set("routing.priority", rule.priority);
        }
    }
    let (by_gateway, on_link): (Vec<_>, Vec<_>) = table
        .iter()
        .filter(|route| route.interface == nic.link.index)
        .partition(|route| route.gateway.is_some());
    for (key, is_v6) in [("routing.gateway", false), ("routing.gateway6", true)] {
        if addresses
            .iter()
            .all(|address| address.addr().is_ipv6() != is_v6)
        {
            continue;
        }
        match by_gateway
            .iter()
            .filter_map(|route| route.gateway)
            .find(|gateway| gateway.is_ipv6() == is_v6)
        {
            Some(gateway) => keys.set(key, gateway),
            None => keys.set(key, "none"),
        }
    }
    let destinations: Vec<_> = by_gateway.iter().map(|route| route.destination).collect();
    if destinations
        .iter()
        .any(|destination| destination.prefix_len() > 0)
    {
        keys.set("routing.destinations", destinations);
    }
    let has_subnet = |address: &ipnet::IpNet| {
        on_link
            .iter()
            .any(|route| route.destination == address.trunc())
    };
    if !addresses.iter().any(has_subnet) {
        keys.set("routing.subnet", false);
    }
}
