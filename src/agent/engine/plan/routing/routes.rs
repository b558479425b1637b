//! Works out the routes of one NIC's table, and the writes that lead there. This module is pure.

use super::gateway::{self, Gateway};
use super::shared::{SharedRoutes, is_default};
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
        routes
            .into_iter()
            .map(|route| self.with_hosts_metrics(route))
            .collect()
    }

    /// A router that takes smaller packets than the rail does is known only by the host's route.
    fn with_hosts_metrics(&self, ours: Route) -> Route {
        let same_way = self.shared.through(self.index()).filter(|route| {
            route.gateway == ours.gateway && route.destination.contains(&ours.destination)
        });
        match same_way.max_by_key(|route| route.destination.prefix_len()) {
            Some(source) => Route {
                mtu: source.mtu,
                metrics: source.metrics.clone(),
                ..ours
            },
            None => ours,
        }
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

    /// Where the host routes one network through several rails, this NIC's addresses get this NIC's route.
    /// A route that is the only one to its network works without us, but for IPv6 our table comes first for RDMA.
    pub fn learned_routes(&self) -> Vec<Route> {
        let mut learned = Vec::new();
        let is_chosen = |family| {
            gateway::choice(self.nic, family) != Choice::Auto
                || !self.nic.settings.routing.destinations.is_empty()
        };
        for (&destination, routes) in &self.shared.by_destination {
            let family = Family::of(destination.addr());
            let is_needed = match routes.len() {
                1 => {
                    family == Family::V6
                        && self
                            .gateways()
                            .iter()
                            .any(|gateway| gateway.is_default && gateway.address.is_ipv6())
                }
                _ => !is_chosen(family),
            };
            if !is_needed
                || is_default(destination)
                || !self
                    .addresses
                    .iter()
                    .any(|own| Family::of(own.addr()) == family)
            {
                continue;
            }
            // A route that stands behind one through management or storage is only a spare.
            let mut on_rails = routes
                .iter()
                .take_while(|route| self.rails.contains_key(&route.interface));
            if let Some(own) =
                on_rails.find(|route| route.interface == self.index() && !route.is_encapsulated)
                && let Some(gateway) = own.gateway.filter(|gateway| Family::of(*gateway) == family)
            {
                learned.push(self.with_hosts_metrics(Route::via(
                    self.table,
                    destination,
                    gateway,
                    self.index(),
                )));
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
    // A gateway needs its link's route.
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
