//! A table and a source rule for each NIC, so that traffic leaves by the NIC whose address it carries.

mod capture;
mod gateways;
pub mod slots;

use super::{Captured, Item, Nic, Setting, Survey};
use crate::config::schema;
use crate::engine::write::Write;
use crate::host::network;
use crate::sys::netlink::route::{self, ANY_V4, ANY_V6, Route, Rule};
use crate::types::{Status, text};
pub use gateways::MainGateways;
use ipnet::IpNet;
use slots::{Place, Range};
use std::io;
use std::net::IpAddr;

pub struct Routing;

fn listed<T: std::fmt::Display>(things: &[T]) -> String {
    if things.is_empty() {
        "none".into()
    } else {
        text::join(things, ", ")
    }
}

fn routes_in(table: u32) -> io::Result<Vec<Route>> {
    Ok([route::table(ANY_V4, table)?, route::table(ANY_V6, table)?].concat())
}

fn is_source_rule_for(rule: &Rule, address: &IpNet) -> bool {
    rule.source.prefix_len() > 0 && rule.source.contains(&address.addr())
}

fn judge_rules(nic: &Nic, place: Place, addresses: &[IpNet], rules: &[Rule]) -> Item {
    let wanted: Vec<_> = addresses
        .iter()
        .map(|address| Rule {
            priority: place.priority,
            source: address.addr().into(),
            table: place.table,
            selective: false,
        })
        .collect();
    let found: Vec<_> = rules.iter().filter(|rule| place.holds(rule)).collect();
    // An adopted rule may have any priority, and cover a whole subnet.
    let serves = |rule: &Rule, wanted: &Rule| {
        rule == wanted || (place.is_adopted && is_source_rule_for(rule, &wanted.source))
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
        .chain(stale.map(|rule| Write::DeleteRule((*rule).clone())))
        .collect();
    let item = Item::new(&nic.target, "routing.rules", listed(&wanted))
        .judged(listed(&found), writes.is_empty())
        .fixed_by(writes, []);
    let foreign = rules.iter().find(|rule| {
        !place.holds(rule)
            && addresses
                .iter()
                .any(|address| is_source_rule_for(rule, address))
    });
    match foreign {
        _ if item.status != Status::Pass => item,
        Some(rule) => item.warn(format!(
            "another tool has a rule for the same address: {rule}"
        )),
        None if addresses.is_empty() => {
            item.warn("the interface has no address; if it uses DHCP, no server has answered")
        }
        None => item,
    }
}

fn wanted_routes(
    settings: &schema::Routing,
    interface: u32,
    table: u32,
    addresses: &[IpNet],
    gateways: &[IpAddr],
) -> Vec<Route> {
    let route = |destination, gateway| Route {
        table,
        destination,
        gateway,
        interface,
        metric: 0,
    };
    let subnets = addresses
        .iter()
        .filter(|address| settings.subnet && address.prefix_len() < address.max_prefix_len());
    let mut routes: Vec<_> = subnets
        .map(|address| route(address.trunc(), None))
        .collect();
    for &gateway in gateways {
        let everywhere = IpNet::new(gateway, 0)
            .into_iter()
            .filter(|_| settings.destinations.is_empty());
        let destinations = settings
            .destinations
            .iter()
            .copied()
            .chain(everywhere)
            .filter(|net| net.addr().is_ipv4() == gateway.is_ipv4());
        routes.extend(destinations.map(|net| route(net.trunc(), Some(gateway))));
    }
    let mut seen = std::collections::BTreeSet::new();
    routes.retain(|route| seen.insert(route.destination));
    routes
}

fn judge_routes(
    survey: &Survey,
    nic: &Nic,
    place: Place,
    routing: &network::Routing,
    addresses: &[IpNet],
) -> Item {
    let item = Item::new(&nic.target, "routing.routes", "");
    let found = match routes_in(place.table) {
        Ok(found) => found,
        Err(error) => return item.unknown(format!("cannot read table {}: {error}", place.table)),
    };
    let gateways = gateways::choose(survey, nic, routing, addresses, &found);
    let wanted = wanted_routes(
        &nic.settings.routing,
        nic.link.index,
        place.table,
        addresses,
        &gateways,
    );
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
    let item = Item {
        wanted: listed(&wanted),
        ..item
    }
    .judged(listed(&found), writes.is_empty())
    .fixed_by(writes, []);
    let has_rules = routing.rules.iter().any(|rule| place.holds(rule));
    match (item.status == Status::Pass && has_rules)
        .then(|| astray(survey, nic, routing, addresses, &gateways))
        .flatten()
    {
        Some(complaint) => item.warn(complaint),
        None if gateways.is_empty() => item.note(format!(
            "table {}; no gateway, so other subnets go by the main table",
            place.table
        )),
        None => item.note(format!("table {}", place.table)),
    }
}

/// Asks the kernel where traffic from each address would leave.
fn astray(
    survey: &Survey,
    nic: &Nic,
    routing: &network::Routing,
    addresses: &[IpNet],
    gateways: &[IpAddr],
) -> Option<String> {
    addresses.iter().find_map(|address| {
        let is_remote = |peer: &IpAddr| {
            *peer != address.network()
                && !routing
                    .addresses
                    .iter()
                    .any(|local| local.net.addr() == *peer)
        };
        let neighbour = address.hosts().find(is_remote);
        let peer = gateways
            .iter()
            .copied()
            .find(|gateway| address.contains(gateway))
            .or(neighbour)?;
        let index = route::lookup(address.addr(), peer)
            .ok()?
            .filter(|index| *index != nic.link.index)?;
        Some(format!(
            "traffic from {} to {peer} leaves through {}",
            address.addr(),
            survey.network.link(index)?.name
        ))
    })
}

/// Removes the rules and routes at one place of our range.
pub fn clearing(place: Place, rules: &[Rule]) -> Vec<Write> {
    let rules = rules
        .iter()
        .filter(|rule| place.holds(rule))
        .cloned()
        .map(Write::DeleteRule);
    rules
        .chain(
            routes_in(place.table)
                .unwrap_or_default()
                .into_iter()
                .map(Write::DeleteRoute),
        )
        .collect()
}

impl Setting for Routing {
    /// Rules outlive their interface, so those of a NIC that has gone are cleared here.
    fn on_host(&self, survey: &Survey) -> Vec<Item> {
        let Some(routing) = &survey.network.routing else {
            return Vec::new();
        };
        let range = Range::of(survey.config);
        let is_in_use = |id: &String| {
            survey
                .nics()
                .iter()
                .any(|nic| nic.target.id == *id && nic.settings.routing.table.is_none())
        };
        let abandoned = survey
            .memory
            .slots
            .iter()
            .filter(|(id, _)| !is_in_use(id))
            .filter_map(|(_, slot)| range.place(*slot));
        let writes: Vec<_> = abandoned
            .flat_map(|place| clearing(place, &routing.rules))
            .collect();
        let item = Item::host_wide("routing.leftovers", "none").found(format!(
            "{} rules and routes of NICs that are not managed",
            writes.len()
        ));
        (!writes.is_empty())
            .then(|| item.fixed_by(writes, []))
            .into_iter()
            .collect()
    }

    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let both = || {
            ["routing.rules", "routing.routes"]
                .map(|name| Item::new(&nic.target, name, "a table of its own"))
        };
        if !nic.settings.manages("routing") {
            return Vec::new();
        }
        let Some(routing) = &survey.network.routing else {
            return both()
                .map(|item| item.out_of_reach("a captured tree holds no routes"))
                .into();
        };
        let Some(place) = Range::of(survey.config).place_of(nic, &survey.memory.slots) else {
            return both()
                .map(|item| {
                    item.found("none")
                        .note("our range is used up; widen [routing] tables and priorities")
                })
                .into();
        };
        let addresses = routing.addresses_of(nic.link.index);
        let routes = nic
            .link
            .up
            .then(|| judge_routes(survey, nic, place, routing, &addresses));
        // Routes first: a rule that leads to an empty table sends traffic out of the wrong NIC.
        routes
            .into_iter()
            .chain([judge_rules(nic, place, &addresses, &routing.rules)])
            .collect()
    }

    fn capture(&self, survey: &Survey, nic: &Nic) -> Captured {
        capture::existing(survey, nic).unwrap_or_default()
    }
}
