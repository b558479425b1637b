//! Works out the routes of one NIC's table, and the writes that lead there. This module is pure.

use super::gateway::{self, Gateway};
use super::shared::{SharedRoutes, in_use, is_default};
use crate::agent::config::values::Gateway as Choice;
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::write::Write;
use crate::sys::netlink::route::{Family, Route, RouteKind};
use ipnet::IpNet;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

/// The gateways of every NIC that has a table of ours, by interface index.
pub type Rails = BTreeMap<u32, Vec<Gateway>>;

pub struct TableInput<'a> {
    pub nic: &'a Nic,
    pub table: u32,
    pub addresses: &'a [IpNet],
    pub shared: &'a SharedRoutes<'a>,
    pub rails: &'a Rails,
}

impl TableInput<'_> {
    fn index(&self) -> u32 {
        self.nic.link.index
    }

    pub fn gateways(&self) -> &[Gateway] {
        self.rails.get(&self.index()).map_or(&[], Vec::as_slice)
    }

    /// The NIC's subnets and the routes through its gateways, which are what the configuration asks for.
    pub fn own_routes(&self) -> Vec<Route> {
        let section = &self.nic.settings.routing;
        let mut routes = Vec::new();
        for address in self.addresses {
            if section.subnet
                && address.prefix_len() < address.max_prefix_len()
                && self.is_on_link(address.trunc())
            {
                routes.push(Route::on_link(self.table, address.trunc(), self.index()));
            }
        }
        for gateway in self.gateways() {
            let family = Family::of(gateway.address);
            let mut destinations: Vec<_> = section.destinations.iter().map(IpNet::trunc).collect();
            if destinations.is_empty() && gateway.is_default {
                destinations.push(family.everywhere());
            }
            for destination in destinations
                .into_iter()
                .filter(|net| Family::of(net.addr()) == family)
            {
                routes.push(Route::via(
                    self.table,
                    destination,
                    gateway.address,
                    self.index(),
                ));
            }
        }
        keep_first_for_each_destination(&mut routes);
        for route in &mut routes {
            route.mtu = self.path_mtu(route);
        }
        routes
    }

    /// A router that takes smaller packets than the rail does is known only by the host's route.
    fn path_mtu(&self, ours: &Route) -> Option<u32> {
        let same_way = self.shared.through(self.index()).filter(|route| {
            route.gateway == ours.gateway && route.destination.contains(&ours.destination)
        });
        same_way
            .max_by_key(|route| route.destination.prefix_len())?
            .mtu
    }

    /// Some clouds give a NIC a subnet whose other hosts are reached only through the gateway.
    fn is_on_link(&self, subnet: IpNet) -> bool {
        let routes = self
            .shared
            .by_destination
            .get(&subnet)
            .into_iter()
            .flatten();
        let mut own = routes.filter(|route| route.interface == self.index());
        own.next().is_none_or(|route| route.gateway.is_none())
    }

    /// Where the host routes one network through several rails, this NIC's addresses get this NIC's
    /// route. A route that is the only one to its network works without us, and is not copied.
    pub fn learned_routes(&self) -> Vec<Route> {
        let mut learned = Vec::new();
        if !self.nic.settings.routing.destinations.is_empty() {
            return learned;
        }
        for (&destination, routes) in &self.shared.by_destination {
            let family = Family::of(destination.addr());
            let has_address = self
                .addresses
                .iter()
                .any(|own| Family::of(own.addr()) == family);
            if routes.len() < 2
                || is_default(destination)
                || !has_address
                || gateway::choice(self.nic, family) != Choice::Auto
            {
                continue;
            }
            // A route that stands behind one through management or storage is only a spare.
            let mut on_rails = routes
                .iter()
                .take_while(|route| self.rails.contains_key(&route.interface));
            if let Some(own) = on_rails.find(|route| route.interface == self.index())
                && let Some(gateway) = own.gateway.filter(|gateway| Family::of(*gateway) == family)
            {
                learned.push(Route {
                    mtu: own.mtu,
                    ..Route::via(self.table, destination, gateway, self.index())
                });
            }
        }
        learned
    }

    /// The kernel takes an IPv6 gateway only if a route puts it on the link, which no subnet does
    /// for a NIC that has a /128.
    pub fn gateway_host_routes(&self, routes: &[Route]) -> Vec<Route> {
        let mut found = Vec::new();
        for gateway in routes.iter().filter_map(|route| route.gateway) {
            let is_global_ipv6 =
                matches!(gateway, IpAddr::V6(address) if !address.is_unicast_link_local());
            if is_global_ipv6 && !self.addresses.iter().any(|own| own.contains(&gateway)) {
                found.push(Route::on_link(self.table, gateway.into(), self.index()));
            }
        }
        found
    }

    /// A `throw` for each destination that one of `ours` would take away from the host's own, more
    /// specific route. `theirs` are the routes that another tool has in the same table.
    pub fn throws(&self, ours: &[Route], theirs: &[Route]) -> Vec<Route> {
        let mut throws: Vec<Route> = Vec::new();
        // A destination comes before those that lie inside it.
        for (&destination, routes) in &self.shared.by_destination {
            let covering = ours
                .iter()
                .chain(theirs)
                .filter(|route| route.destination.contains(&destination));
            let Some(taker) = covering.max_by_key(|route| route.destination.prefix_len()) else {
                continue;
            };
            let is_thrown = throws.last().is_some_and(|throw| {
                throw.destination.contains(&destination)
                    && taker.destination.contains(&throw.destination)
            });
            if taker.destination == destination || theirs.contains(taker) || is_thrown {
                continue;
            }
            // A summary that holds the rail's own subnet stands for a default route. Throwing it
            // would leave the rest of the fabric without its gateway.
            let is_summary = taker.gateway.is_some()
                && self
                    .addresses
                    .iter()
                    .any(|own| destination.contains(own) && destination != own.trunc());
            let leads_to_fabric = in_use(routes).all(|route| self.is_same_way(route, taker));
            if !is_default(destination) && !is_summary && !leads_to_fabric {
                throws.push(Route::throw(self.table, destination));
            }
        }
        throws
    }

    /// Whether `ours` gets to where the host's route goes. Rails that have a default gateway are
    /// taken to be one fabric, so each reaches the others' networks through its own gateway.
    fn is_same_way(&self, route: &Route, ours: &Route) -> bool {
        if route.interface == self.index() {
            return route.gateway == ours.gateway && route.mtu == ours.mtu;
        }
        let gateways = self.rails.get(&route.interface).into_iter().flatten();
        let mut defaults = gateways
            .filter(|gateway| gateway.is_default && Family::of(gateway.address) == route.family());
        ours.gateway.is_some()
            && defaults.any(|gateway| route.gateway.is_none_or(|via| via == gateway.address))
    }
}

pub fn keep_first_for_each_destination(routes: &mut Vec<Route>) {
    let mut seen = BTreeSet::new();
    routes.retain(|route| seen.insert(route.destination));
}

/// The writes that turn the routes `from` into the routes `to`. Swapping the two gives the undo.
pub fn route_writes(from: &[Route], to: &[Route]) -> Vec<Write> {
    let lacks =
        |routes: &[Route], route: &Route| !routes.iter().any(|other| other.is_same_path(route));
    let mut added: Vec<_> = to.iter().filter(|route| lacks(from, route)).collect();
    // A gateway needs its link's route, and a default route must not come before its throws.
    added.sort_by_key(|route| route.gateway.is_some());
    let is_replaced = |old: &Route| {
        added.iter().any(|new| {
            new.destination == old.destination && new.effective_metric() == old.effective_metric()
        })
    };
    let mut deleted: Vec<_> = from
        .iter()
        .filter(|route| lacks(to, route) && !is_replaced(route))
        .collect();
    deleted.sort_by_key(|route| (route.gateway.is_none(), route.kind == RouteKind::Throw));
    // Adding first leaves no moment without a route.
    let adding = added.iter().map(|route| Write::AddRoute((*route).clone()));
    adding
        .chain(deleted.into_iter().cloned().map(Write::DeleteRoute))
        .collect()
}
