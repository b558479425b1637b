//! Gives each NIC a table and source rules, so that traffic leaves by the NIC whose address it has.

use crate::config::Config;
use crate::config::setting::SettingId;
use crate::config::values::Gateway;
use crate::engine::plan::decision::{Change, Decision, Expectation};
use crate::engine::plan::nic::Nic;
use crate::engine::plan::setting::{Captured, Input, Setting};
use crate::engine::plan::slots::{TableAssignment, TableRange};
use crate::engine::snapshot::Snapshot;
use crate::engine::write::Write;
use crate::sys::netlink::route::{Route, Rule};
use crate::types::text;
use ipnet::IpNet;
use std::net::IpAddr;

mod capture;

pub struct Routing;

fn listed<T: std::fmt::Display>(things: &[T]) -> String {
    if things.is_empty() {
        "none".into()
    } else {
        text::join(things, ", ")
    }
}

/// The undo is each write's opposite, in reverse order.
fn change_of(writes: Vec<Write>) -> Change {
    let mut undo = Vec::new();
    for write in writes.iter().rev() {
        undo.push(match write.clone() {
            Write::AddRule(rule) => Write::DeleteRule(rule),
            Write::DeleteRule(rule) => Write::AddRule(rule),
            Write::AddRoute(route) => Write::DeleteRoute(route),
            Write::DeleteRoute(route) => Write::AddRoute(route),
            other => other,
        });
    }
    Change::now(writes, undo)
}

fn plan_rules(nic: &Nic, place: TableAssignment, addresses: &[IpNet], rules: &[Rule]) -> Decision {
    let rule_for = |address: &IpNet| Rule {
        priority: place.priority,
        source: address.addr().into(),
        table: place.table,
        selective: false,
    };
    let wanted: Vec<_> = addresses.iter().map(rule_for).collect();
    let found: Vec<_> = rules
        .iter()
        .filter(|rule| place.holds(rule))
        .cloned()
        .collect();
    // An adopted rule may have any priority, and cover a whole subnet.
    let serves = |rule: &Rule, wanted: &Rule| {
        rule == wanted || (place.is_adopted && rule.is_for(wanted.source.addr()))
    };
    let missing = wanted
        .iter()
        .filter(|wanted| !found.iter().any(|rule| serves(rule, wanted)));
    let stale = found.iter().filter(|rule| {
        rule.priority == place.priority && !wanted.iter().any(|wanted| serves(rule, wanted))
    });
    let writes: Vec<_> = missing
        .cloned()
        .map(Write::AddRule)
        .chain(stale.cloned().map(Write::DeleteRule))
        .collect();
    let expected = Expectation::of_nic(&nic.target, SettingId::Rules, listed(&wanted));
    if !writes.is_empty() {
        return expected.change(listed(&found), change_of(writes));
    }
    if let Some(rule) = rules.iter().find(|rule| {
        !place.holds(rule) && addresses.iter().any(|address| rule.is_for(address.addr()))
    }) {
        return expected.warn(
            listed(&found),
            format!("another tool has a rule for the same address: {rule}"),
        );
    }
    if addresses.is_empty() {
        return expected.warn(
            listed(&found),
            "the interface has no address; if it uses DHCP, no server has answered",
        );
    }
    expected.correct(listed(&found))
}

fn gateway(
    snapshot: &Snapshot,
    nic: &Nic,
    address: &IpNet,
    choice: Gateway,
    table: &[Route],
) -> Option<IpAddr> {
    let is_alike = |gateway: &IpAddr| gateway.is_ipv4() == address.addr().is_ipv4();
    let among = |routes: &[Route]| {
        routes
            .iter()
            .filter(|route| route.interface == nic.link.index)
            .filter_map(|route| route.gateway)
            .find(is_alike)
    };
    let state = snapshot.interface(nic.link.index);
    match choice {
        Gateway::None => None,
        Gateway::Address(gateway) => Some(gateway),
        Gateway::FirstHost => address
            .hosts()
            .find(|host| *host != address.network())
            .filter(|host| *host != address.addr()),
        Gateway::Auto => among(&snapshot.network.routing.as_ref()?.defaults)
            .or(state.lease_router.filter(is_alike))
            .or(state.other_gateways.iter().copied().find(is_alike))
            // The route that taught us may be gone for a moment, as in a DHCP renewal.
            .or(among(table).filter(|gateway| {
                address.contains(gateway) || gateway.is_ipv6() || address.prefix_len() == 32
            })),
    }
}

fn plan_routes(
    snapshot: &Snapshot,
    nic: &Nic,
    place: TableAssignment,
    addresses: &[IpNet],
    found: &[Route],
) -> Decision {
    let section = &nic.settings.routing;
    let route = |destination, gateway| Route {
        table: place.table,
        destination,
        gateway,
        interface: nic.link.index,
        metric: 0,
    };
    let subnets = addresses
        .iter()
        .filter(|address| section.subnet && address.prefix_len() < address.max_prefix_len());
    let mut wanted: Vec<_> = subnets
        .map(|address| route(address.trunc(), None))
        .collect();
    let mut note = format!(
        "table {}; no gateway, so other subnets go by the main table",
        place.table
    );
    for (choice, is_v6) in [(section.gateway, false), (section.gateway6, true)] {
        let address = addresses
            .iter()
            .find(|address| address.addr().is_ipv6() == is_v6);
        let Some(gateway) =
            address.and_then(|address| gateway(snapshot, nic, address, choice, found))
        else {
            continue;
        };
        note = format!("table {}", place.table);
        let everywhere = IpNet::new(gateway, 0)
            .into_iter()
            .filter(|_| section.destinations.is_empty());
        let destinations = section.destinations.iter().copied().chain(everywhere);
        wanted.extend(
            destinations
                .filter(|net| net.addr().is_ipv6() == is_v6)
                .map(|net| route(net.trunc(), Some(gateway))),
        );
    }
    let mut seen = std::collections::BTreeSet::new();
    wanted.retain(|route| seen.insert(route.destination));
    let is_same = |one: &Route, other: &Route| {
        (one.destination, one.gateway, one.interface)
            == (other.destination, other.gateway, other.interface)
    };
    let missing = wanted
        .iter()
        .filter(|wanted| !found.iter().any(|route| is_same(route, wanted)));
    let stale = found
        .iter()
        .filter(|route| !place.is_adopted && !wanted.iter().any(|wanted| is_same(route, wanted)));
    // Adding first leaves no moment without a route.
    let writes: Vec<_> = missing
        .cloned()
        .map(Write::AddRoute)
        .chain(stale.cloned().map(Write::DeleteRoute))
        .collect();
    let expected = Expectation::of_nic(&nic.target, SettingId::Routes, listed(&wanted));
    if !writes.is_empty() {
        return expected
            .change(listed(found), change_of(writes))
            .with_note(note);
    }
    if let Some(wrong) = &snapshot.interface(nic.link.index).wrong_egress
        && snapshot
            .network
            .rules()
            .iter()
            .any(|rule| place.holds(rule))
    {
        let why = format!(
            "traffic from {} to {} leaves through {}",
            wrong.source, wrong.destination, wrong.interface
        );
        return expected.warn(listed(found), why);
    }
    expected.correct(listed(found)).with_note(note)
}

fn clear(snapshot: &Snapshot, config: &Config, slots: impl Iterator<Item = u32>) -> Vec<Write> {
    let mut writes = Vec::new();
    for place in slots.filter_map(|slot| TableRange::of(config).at(slot)) {
        writes.extend(
            snapshot
                .network
                .rules()
                .iter()
                .filter(|rule| place.holds(rule))
                .cloned()
                .map(Write::DeleteRule),
        );
        writes.extend(
            snapshot
                .table(place.table)
                .value()
                .into_iter()
                .flatten()
                .cloned()
                .map(Write::DeleteRoute),
        );
    }
    writes
}

/// The writes that remove every rule and route of ours.
pub fn clear_routing(snapshot: &Snapshot, config: &Config) -> Vec<Write> {
    clear(snapshot, config, snapshot.memory.slots.values().copied())
}

impl Setting for Routing {
    /// Rules outlive their interface, so those of a NIC that has gone are cleared here.
    fn plan_host(&self, input: Input) -> Vec<Decision> {
        let is_in_use = |id: &String| {
            input
                .selection
                .managed
                .iter()
                .any(|nic| nic.target.id == *id && nic.settings.routing.table.is_none())
        };
        let abandoned = input
            .selection
            .slots
            .iter()
            .filter(|(id, _)| !is_in_use(id))
            .map(|(_, slot)| *slot);
        let writes = clear(input.snapshot, input.config, abandoned);
        if writes.is_empty() {
            return Vec::new();
        }
        let found = format!(
            "{} rules and routes of NICs that are not managed",
            writes.len()
        );
        vec![
            Expectation::of_host(SettingId::RoutingLeftovers, "none")
                .change(found, change_of(writes)),
        ]
    }

    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let snapshot = input.snapshot;
        let both = || {
            [SettingId::Rules, SettingId::Routes]
                .map(|setting| Expectation::of_nic(&nic.target, setting, "a table of its own"))
        };
        if snapshot.network.routing.is_none() {
            return both()
                .map(|expected| expected.needs_root("a captured tree holds no routes"))
                .into();
        }
        let Some(place) = TableRange::of(input.config).assignment_of(nic, &input.selection.slots)
        else {
            let why = "our range is used up; widen [routing] tables and priorities";
            return both()
                .map(|expected| expected.unfixable("none").with_note(why))
                .into();
        };
        let addresses = snapshot.network.addresses_of(nic.link.index);
        let mut decisions = Vec::new();
        // Routes come first, since a rule that leads to an empty table picks the wrong NIC.
        if nic.link.up {
            let expected = Expectation::of_nic(&nic.target, SettingId::Routes, "");
            decisions.push(expected.judge(snapshot.table(place.table), |_, found| {
                plan_routes(snapshot, nic, place, &addresses, found)
            }));
        }
        decisions.push(plan_rules(nic, place, &addresses, snapshot.network.rules()));
        decisions
    }

    fn capture(&self, snapshot: &Snapshot, config: &Config, nic: &Nic, keys: &mut Captured) {
        capture::capture(snapshot, config, nic, keys);
    }
}
