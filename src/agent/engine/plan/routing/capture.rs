//! Captures the source rule and table that a NIC already has, so that we adopt them.
//!
//! This module is pure.

use super::slots::TableRange;
use crate::agent::config::Config;
use crate::agent::config::schema::{KERNEL_TABLES, RulePriority};
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::snapshot::Snapshot;
use serde_json::{Value, json};

pub fn capture(snapshot: &Snapshot, config: &Config, nic: &Nic) -> Vec<(String, Value)> {
    let mut keys = Vec::new();
    let mut set = |key: &str, value| keys.push((key.to_owned(), value));
    let addresses = snapshot.network.addresses_of(nic.link.index);
    let rule = snapshot
        .network
        .rules()
        .iter()
        .find(|rule| rule.takes_all_from(&addresses) && !KERNEL_TABLES.contains(&rule.table));
    let Some(rule) = rule else {
        return Vec::new();
    };
    let Some(table) = snapshot.table(rule.table).value() else {
        return Vec::new();
    };
    if TableRange::of(config).slot_of(rule.table).is_none() {
        set("routing.table", json!(rule.table));
        if RulePriority::try_from(i64::from(rule.priority)).is_ok() {
            set("routing.priority", json!(rule.priority));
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
            Some(gateway) => set(key, json!(gateway)),
            None => set(key, json!("none")),
        }
    }
    let destinations: Vec<_> = by_gateway.iter().map(|route| route.destination).collect();
    if destinations
        .iter()
        .any(|destination| destination.prefix_len() > 0)
    {
        set("routing.destinations", json!(destinations));
    }
    let has_subnet = |address: &ipnet::IpNet| {
        on_link
            .iter()
            .any(|route| route.destination == address.trunc())
    };
    if !addresses.iter().any(has_subnet) {
        set("routing.subnet", json!(false));
    }
    keys
}
