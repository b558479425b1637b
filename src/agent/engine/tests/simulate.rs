//! For tests only: applies writes to a snapshot, and looks up routes in it, as the kernel would.
//!
//! `properties::against_the_kernel` holds both to the real thing.

use crate::agent::config::Config;
use crate::agent::engine::access::paths;
use crate::agent::engine::device::Device;
use crate::agent::engine::options::{Lane, Options};
use crate::agent::engine::plan::{self, Plan, shared_tables};
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::agent::engine::write::{RDMA_CM_TOS, Write};
use crate::sys::netlink::dcb::DCBX_HOST;
use crate::sys::netlink::route::{self, Family, Query, Route, RouteKind};
use crate::sys::netlink::rule::{Naming, Rule};

fn value_mut<T>(reading: &mut Reading<T>) -> &mut T {
    let Reading::Value(value) = reading else {
        panic!("a write went to something that was not read");
    };
    value
}

impl Snapshot {
    fn is_shared(&self, table: u32, family: Family) -> bool {
        shared_tables(&self.network, family).contains(&table)
    }

    fn routes_mut(&mut self, table: u32, family: Family) -> &mut Vec<Route> {
        let empty = Reading::Value(Vec::new());
        if self.is_shared(table, family) {
            return value_mut(self.shared_tables.entry((table, family)).or_insert(empty));
        }
        value_mut(self.tables.entry(table).or_insert(empty))
    }

    /// Appends a route. Routes of one destination and metric stand for one multipath route.
    pub fn add_route(&mut self, route: Route) {
        let route = Route {
            metric: route.effective_metric(),
            ..route
        };
        self.routes_mut(route.table, route.family()).push(route);
        self.refresh_paths();
    }

    pub fn add_rule(&mut self, rule: Rule) {
        let rules = &mut self.network.routing.as_mut().unwrap().rules;
        if !rules.contains(&rule) {
            rules.push(rule);
            rules.sort_by_key(|rule| (Family::of(rule.source.addr()), rule.priority));
        }
        self.refresh_paths();
    }

    /// Like the kernel, it takes an attribute that is left out to match any.
    fn delete_rule(&mut self, rule: &Rule) {
        let rules = &mut self.network.routing.as_mut().unwrap().rules;
        let is_match = |other: &Rule| {
            (other.priority, other.source, other.table) == (rule.priority, rule.source, rule.table)
                && (other.skipped_length() == rule.skipped_length()
                    || rule.skipped_length().is_none())
                && (other.interface == rule.interface || rule.interface.is_none())
        };
        if let Some(position) = rules.iter().position(is_match) {
            rules.remove(position);
        }
    }

    fn refresh_paths(&mut self) {
        self.paths = paths::look_up(&self.network, &|query| Ok(self.lookup(query))).unwrap();
    }

    /// The next hops of a packet that no selective rule matches.
    pub fn lookup(&self, query: Query) -> Vec<Route> {
        let family = Family::of(query.destination);
        let source = query.source.unwrap_or(family.everywhere().addr());
        let outgoing = query
            .interface
            .and_then(|index| self.network.link(index))
            .map(|link| Naming::Outgoing(link.name.clone()));
        let is_named = |rule: &Rule| rule.interface.is_none() || rule.interface == outgoing;
        for rule in self
            .network
            .rules()
            .iter()
            .filter(|rule| !rule.selective && rule.source.contains(&source) && is_named(rule))
        {
            let table = self
                .shared_tables
                .get(&(rule.table, family))
                .unwrap_or(self.table(rule.table));
            let mut routes = table.value().cloned().unwrap_or_default();
            routes.retain(|route| route.destination.contains(&query.destination));
            routes.retain(|route| {
                family == Family::V6
                    || route.interface == 0
                    || query.interface.is_none_or(|index| index == route.interface)
            });
            let rank = |route: &Route| {
                (
                    std::cmp::Reverse(route.destination.prefix_len()),
                    route.metric,
                )
            };
            let Some(best) = routes.iter().min_by_key(|route| rank(route)).cloned() else {
                continue;
            };
            if best.kind == RouteKind::Throw
                || Some(best.destination.prefix_len()) <= rule.skipped_length()
            {
                continue;
            }
            // Of several NICs in one subnet, the kernel takes the first.
            if best.gateway.is_none() {
                routes = vec![best.clone()];
            }
            routes.retain(|route| rank(route) == rank(&best) && route.interface != 0);
            return routes;
        }
        Vec::new()
    }

    fn apply_to_routing(&mut self, write: &Write) {
        match write {
            Write::AddRule(rule) => self.add_rule(rule.clone()),
            Write::DeleteRule(rule) => self.delete_rule(rule),
            Write::AddRoute(new) => {
                let is_replaced = |old: &Route| {
                    old.destination == new.destination && old.metric == new.effective_metric()
                };
                self.routes_mut(new.table, new.family())
                    .retain(|old| !is_replaced(old));
                self.add_route(new.clone());
            }
            Write::DeleteRoute(old) => self
                .routes_mut(old.table, old.family())
                .retain(|route| !route.is_same_path(old)),
            other => panic!("{other:?} is not simulated"),
        }
        self.refresh_paths();
    }

    pub fn apply(&mut self, device: &Device, write: &Write) {
        let Some(target) = device.target() else {
            match write {
                Write::Sysctl { name, value } => {
                    *value_mut(self.host.sysctls.0.get_mut(name).unwrap()) = *value
                }
                _ => self.apply_to_routing(write),
            }
            return;
        };
        let state = self.interface_mut(target.index);
        match write {
            Write::Mtu(mtu) => self.link_mut(&target.netdev).mtu = *mtu,
            Write::Sysctl { name, value } => {
                *value_mut(state.sysctls.0.get_mut(name).unwrap()) = *value
            }
            Write::Dcbx(0) => *value_mut(&mut state.dcb).dcbx.as_mut().unwrap() &= !DCBX_HOST,
            Write::Dcbx(mode) => value_mut(&mut state.dcb).dcbx = Some(*mode),
            Write::DscpMap(map) => value_mut(&mut state.dcb).dscp_map.clone_from(map),
            Write::Pfc(mask) => value_mut(&mut state.dcb).pfc.as_mut().unwrap().enabled = *mask,
            // Nothing reads it while PFC is on.
            Write::Pause(_) => {}
            Write::RdmaCm { file, value } if file == RDMA_CM_TOS => {
                value_mut(&mut state.rdma_cm).tos.clone_from(value)
            }
            _ => self.apply_to_routing(write),
        }
    }

    /// Stores the plan's memory and makes its writes, as a pass does.
    pub fn execute(&mut self, plan: &Plan) {
        self.memory = plan.memory.clone();
        for decision in plan.due() {
            for write in &decision.due_change().unwrap().writes {
                self.apply(&decision.subject.device, write);
            }
        }
    }

    pub fn undo(&mut self, plan: &Plan) {
        for decision in Vec::from_iter(plan.due()).into_iter().rev() {
            for write in &decision.due_change().unwrap().undo {
                self.apply(&decision.subject.device, write);
            }
        }
    }

    /// Every route of every table, in an order that does not depend on when each was added.
    pub fn all_routes(&self) -> Vec<Route> {
        let tables = self.tables.values().chain(self.shared_tables.values());
        let mut routes: Vec<_> = tables
            .filter_map(Reading::value)
            .flatten()
            .cloned()
            .collect();
        routes.retain(|route| route.table != route::LOCAL_TABLE);
        routes.sort_by_key(|route| {
            (
                route.table,
                route.destination,
                route.metric,
                route.interface,
                route.gateway,
            )
        });
        routes
    }
}

pub fn plan_kernel_lane(snapshot: &Snapshot, config: &Config) -> Plan {
    plan::plan(snapshot, config, Options::default(), Lane::Kernel)
}

/// Makes one pass, and returns the plan that it executed.
pub fn converge(snapshot: &mut Snapshot, config: &Config) -> Plan {
    let plan = plan_kernel_lane(snapshot, config);
    snapshot.execute(&plan);
    snapshot.memory = plan_kernel_lane(snapshot, config).memory;
    plan
}
