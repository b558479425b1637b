//! Adopts the source rule and table that a NIC already has, so that we do not double them.

use super::super::{Captured, key};
use super::slots::Range;
use super::{is_source_rule_for, routes_in};
use crate::engine::{Nic, Survey};

pub fn existing(survey: &Survey, nic: &Nic) -> Option<Captured> {
    let routing = survey.network.routing.as_ref()?;
    let addresses = routing.addresses_of(nic.link.index);
    let is_own_table = |table| !(253..=255).contains(&table);
    let rule = routing.rules.iter().find(|rule| {
        !rule.selective
            && is_own_table(rule.table)
            && addresses
                .iter()
                .any(|address| is_source_rule_for(rule, address))
    })?;
    let routes: Vec<_> = routes_in(rule.table)
        .ok()?
        .into_iter()
        .filter(|route| route.interface == nic.link.index)
        .collect();
    let mut captured = Vec::new();
    if Range::of(survey.config).slot_of(rule.table).is_none() {
        captured.push(key("routing.table", rule.table));
        captured.extend(
            (1..=32765)
                .contains(&rule.priority)
                .then(|| key("routing.priority", rule.priority)),
        );
    }
    for (name, is_v6) in [("routing.gateway", false), ("routing.gateway6", true)] {
        let gateway = routes
            .iter()
            .filter_map(|route| route.gateway)
            .find(|gateway| gateway.is_ipv6() == is_v6);
        if addresses
            .iter()
            .any(|address| address.addr().is_ipv6() == is_v6)
        {
            captured.push(key(
                name,
                gateway.map_or("none".into(), |gateway| gateway.to_string()),
            ));
        }
    }
    let destinations: Vec<_> = routes
        .iter()
        .filter(|route| route.gateway.is_some())
        .map(|route| route.destination)
        .collect();
    if destinations
        .iter()
        .any(|destination| destination.prefix_len() > 0)
    {
        captured.push(key("routing.destinations", destinations));
    }
    if !routes.iter().any(|route| {
        route.gateway.is_none()
            && addresses
                .iter()
                .any(|address| address.trunc() == route.destination)
    }) {
        captured.push(key("routing.subnet", false));
    }
    Some(captured)
}
