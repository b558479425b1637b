//! Works out the source rules of one address, and the writes that lead there. This module is pure.
//!
//! The host's own, more specific routes get their turn by rules, so no table of ours repeats them.
//! RDMA still keeps its rail, because its lookups name the outgoing interface. For IPv4 the kernel then
//! passes over routes through any other. For IPv6 it does not, so that gets a rule with `oif`.

use super::shared::{MAIN_PRIORITY, SharedRoutes, is_default};
use crate::agent::engine::write::Write;
use crate::sys::netlink::route::{LOCAL_TABLE, Route};
use crate::sys::netlink::rule::{Naming, Rule};
use std::collections::BTreeSet;
use std::net::IpAddr;

/// Whether another tool's rule picks out some of the traffic from this address, so that ours must
/// not come before it. A rule for all traffic is no such rule: its table is respected as main is.
/// The exception is that for the host's own addresses, which VRF set-ups move back.
pub fn must_come_first(theirs: &Rule, address: IpAddr) -> bool {
    theirs.source.contains(&address)
        && (!theirs.is_for_everyone() || theirs.table == LOCAL_TABLE)
        && theirs.priority < MAIN_PRIORITY
}

/// Our usual priority, or the one right behind the last rule that must come first. But a rule that
/// gives all traffic a default route, as a VPN's does, would leave nothing for ours.
pub fn priority_among(theirs: &[&Rule], shared: &SharedRoutes, address: IpAddr, usual: u32) -> u32 {
    let first = theirs
        .iter()
        .filter(|rule| must_come_first(rule, address) && rule.priority >= usual);
    let behind = first
        .map(|rule| (rule.priority + 1).min(MAIN_PRIORITY - 1))
        .max()
        .unwrap_or(usual);
    let has_default = |rule: &Rule| {
        let defaults = shared.by_destination.iter().filter(|(destination, _)| {
            is_default(**destination) && destination.addr().is_ipv4() == address.is_ipv4()
        });
        defaults
            .flat_map(|(_, routes)| routes)
            .any(|route| route.table == rule.table)
    };
    let takes_the_rest = |rule: &&&Rule| {
        rule.source.contains(&address)
            && rule.is_for_everyone()
            && rule.takes_all()
            && has_default(rule)
    };
    let ahead = theirs
        .iter()
        .filter(takes_the_rest)
        .filter(|rule| rule.priority > 1)
        .map(|rule| rule.priority - 1);
    ahead.fold(behind, u32::min)
}

pub struct RulesInput<'a> {
    pub nic: &'a str,
    pub table: u32,
    /// Ours in that table, of the address's family.
    pub routes: Vec<&'a Route>,
    pub shared: &'a SharedRoutes<'a>,
    pub shared_tables: Vec<u32>,
    /// The shared tables hold more routes than were read.
    pub is_partly_read: bool,
    /// Some kernels before 6.1 check an incoming IPv4 connection by a lookup with `iif`.
    pub checks_by_incoming: bool,
    /// The gateway is only for lookups that name the interface.
    pub is_for_rdma_only: bool,
}

impl RulesInput<'_> {
    /// Whether the host has, or may get at any moment, another way to a part of this route's network.
    fn hides_a_route(&self, ours: &Route) -> bool {
        let inside = self
            .shared
            .by_destination
            .range(ours.destination..)
            .skip_while(|(destination, _)| **destination == ours.destination);
        let mut inside = inside
            .take_while(|(destination, _)| ours.destination.contains(*destination))
            .flat_map(|(_, routes)| routes);
        self.is_partly_read
            || is_default(ours.destination)
            || inside.any(|route| {
                (route.interface, route.gateway, route.mtu)
                    != (ours.interface, ours.gateway, ours.mtu)
            })
    }

    /// The lengths up to which routes are skipped while the host's longer ones have their turn.
    fn floors(&self) -> BTreeSet<u8> {
        let mut floors = BTreeSet::new();
        for ours in self.routes.iter().filter(|ours| {
            ours.destination.prefix_len() < ours.destination.max_prefix_len()
                && self.hides_a_route(ours)
        }) {
            let halves = self
                .shared
                .by_destination
                .keys()
                .filter(|half| is_default(**half) && ours.destination.contains(*half));
            floors.insert(
                halves
                    .map(|half| half.prefix_len())
                    .fold(ours.destination.prefix_len(), u8::max),
            );
        }
        floors
    }

    /// The rules that come before the one which takes the rest, in their order.
    pub fn giving_way(&self, address: IpAddr, priority: u32) -> Vec<Rule> {
        let lookup = |table| Rule::new(priority, address.into(), table);
        let floors = self.floors();
        let mut rules = Vec::new();
        if (!floors.is_empty() || self.is_for_rdma_only)
            && (address.is_ipv6() || self.checks_by_incoming)
        {
            let naming = if address.is_ipv4() {
                Naming::Incoming(self.nic.into())
            } else {
                Naming::Outgoing(self.nic.into())
            };
            rules.push(Rule {
                interface: Some(naming),
                ..lookup(self.table)
            });
        }
        for &floor in floors.iter().rev() {
            let has_longer = self
                .routes
                .iter()
                .any(|ours| ours.destination.prefix_len() > floor);
            let tables = has_longer
                .then_some(&self.table)
                .into_iter()
                .chain(&self.shared_tables);
            rules.extend(tables.map(|table| lookup(*table).skipping(floor)));
        }
        rules
    }

    pub fn rules_for(&self, address: IpAddr, priority: u32) -> Vec<Rule> {
        let (mut rules, rest) = (
            self.giving_way(address, priority),
            Rule::new(priority, address.into(), self.table),
        );
        if !self.is_for_rdma_only {
            rules.push(rest);
            return rules;
        }
        let on_link = self
            .routes
            .iter()
            .filter(|ours| ours.gateway.is_none())
            .map(|ours| ours.destination.prefix_len());
        rules.extend(
            on_link
                .min()
                .map(|length| rest.clone().skipping(length.saturating_sub(1))),
        );
        rules.push(Rule {
            interface: Some(Naming::Outgoing(self.nic.into())),
            ..rest
        });
        rules
    }
}

/// The writes that turn one source's rules `from` into the rules `to`, even if the two are equal.
/// Swapping the two gives the undo.
pub fn rule_writes(from: &[Rule], to: &[Rule]) -> Vec<Write> {
    let deleting = from.iter().cloned().map(Write::DeleteRule);
    let adding = to.iter().cloned().map(Write::AddRule);
    // Rules of one priority stand in the order in which they were added.
    if from
        .iter()
        .any(|old| to.iter().any(|new| new.priority == old.priority))
    {
        return deleting.chain(adding).collect();
    }
    adding.chain(deleting).collect()
}
