//! Sets each NIC's wanted table and rules beside those that it has. This module is pure.

use super::gateway::{self, Gateway};
use super::leftovers;
use super::routes::{Rails, TableInput, keep_first_for_each_destination, route_writes};
use super::rules::{RulesInput, must_come_first, priority_among, rule_writes};
use super::shared::{SharedRoutes, is_default, shared_tables};
use super::slots::{TableAssignment, TableRange};
use crate::agent::config::Config;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::memory::TableRecord;
use crate::agent::engine::plan::decision::Change;
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::snapshot::Snapshot;
use crate::sys::netlink::route::{Family, Route};
use crate::sys::netlink::rule::Rule;
use crate::types::text;
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

/// How one list stands: the routes of a table, or the rules of a NIC.
#[derive(Debug)]
pub struct Difference<T> {
    pub found: Vec<T>,
    pub wanted: Vec<T>,
    /// It has no writes if there is nothing to do.
    pub change: Change,
    /// What another tool has that is left as it is, though it differs from the configuration.
    pub conflict: Option<String>,
}

#[derive(Debug)]
pub struct Layout {
    pub gateways: Vec<Gateway>,
    /// An error says which table could not be read.
    pub routes: Result<Difference<Route>, String>,
    pub rules: Difference<Rule>,
    /// What to remember once this pass has begun to write.
    pub record: TableRecord,
    /// Its subnets or gateways differ from those last seen in force.
    pub is_new: bool,
    /// Its gateway is only for lookups that name the interface, as RDMA's do.
    pub is_for_rdma_only: bool,
}

impl Layout {
    /// Whether the table and the rules are as they should be.
    pub fn is_in_force(&self) -> bool {
        self.rules.change.writes.is_empty()
            && self
                .routes
                .as_ref()
                .is_ok_and(|routes| routes.change.writes.is_empty())
    }
}

#[derive(Debug, Default)]
pub struct Layouts {
    /// By interface index.
    pub of_nic: BTreeMap<u32, Layout>,
    /// All that earlier passes put anywhere.
    pub records: Vec<TableRecord>,
}

/// The NICs whose routing is managed and that have a place in our range, with that place.
pub fn assignments<'a>(
    config: &Config,
    nics: &'a [Nic],
    slots: &BTreeMap<String, u32>,
) -> Vec<(&'a Nic, TableAssignment)> {
    let range = TableRange::of(config);
    let routed = nics
        .iter()
        .filter(|nic| nic.settings.manages(SettingId::Routes));
    routed
        .filter_map(|nic| Some((nic, range.assignment_of(nic, slots)?)))
        .collect()
}

/// The gateways of each of those NICs, by interface index.
pub fn gateways(
    snapshot: &Snapshot,
    shared: &SharedRoutes,
    nics: &[(&Nic, TableAssignment)],
) -> Rails {
    nics.iter()
        .map(|(nic, _)| (nic.link.index, gateway::choose(snapshot, shared, nic)))
        .collect()
}

impl Layouts {
    pub fn of(
        snapshot: &Snapshot,
        config: &Config,
        nics: &[Nic],
        slots: &BTreeMap<String, u32>,
    ) -> Self {
        if snapshot.network.routing.is_none() {
            return Self::default();
        }
        let shared = SharedRoutes::of(snapshot);
        let nics = assignments(config, nics, slots);
        let rails = gateways(snapshot, &shared, &nics);
        let records = leftovers::records(snapshot, config, slots);
        let mut their_rules: Vec<_> = snapshot.network.rules().iter().collect();
        their_rules.retain(|rule| !records.iter().any(|record| record.owns_rule(rule)));
        let mut of_nic = BTreeMap::new();
        for (nic, assignment) in nics {
            // An address that several interfaces share belongs to none of them.
            let mut addresses = snapshot.network.addresses_of(nic.link.index);
            addresses.retain(|address| {
                snapshot
                    .network
                    .owners_of(address.addr())
                    .all(|owner| owner == nic.link.index)
            });
            let fresh = assignment.record_for(&nic.target.id);
            let earlier = records
                .iter()
                .find(|record| record.nic == fresh.nic && record.table == fresh.table);
            let builder = Builder {
                snapshot,
                input: TableInput {
                    nic,
                    table: assignment.table,
                    addresses: &addresses,
                    shared: &shared,
                    rails: &rails,
                },
                assignment,
                earlier: earlier.unwrap_or(&fresh),
                records: &records,
                own_records: records
                    .iter()
                    .filter(|record| record.nic == fresh.nic)
                    .collect(),
                their_rules: &their_rules,
            };
            of_nic.insert(nic.link.index, builder.build());
        }
        Self { of_nic, records }
    }
}

struct Builder<'a> {
    snapshot: &'a Snapshot,
    input: TableInput<'a>,
    assignment: TableAssignment,
    /// What earlier passes put into this table.
    earlier: &'a TableRecord,
    /// Those of all NICs and tables.
    records: &'a [TableRecord],
    own_records: Vec<&'a TableRecord>,
    their_rules: &'a [&'a Rule],
}

impl Builder<'_> {
    fn build(&self) -> Layout {
        let nic = self.input.nic;
        let mut record = self.assignment.record_for(&nic.target.id);
        // A table that we made stays ours if the configuration then names it.
        record.is_adopted &= self.earlier.is_adopted;
        record.in_force.clone_from(&self.earlier.in_force);

        let own_routes = self.input.own_routes();
        let table = self.snapshot.table(self.input.table);
        let mut takers = own_routes.clone();
        let routes = match (table.value(), self.input.shared.failure) {
            (Some(found), None) => Ok(self.routes(found, &mut takers, &mut record)),
            (_, failure) => {
                record.added_routes.clone_from(&self.earlier.added_routes);
                Err(failure.unwrap_or(table.why_no_value()).to_owned())
            }
        };
        let summary = text::join(&own_routes, ", ");
        let is_for_rdma_only = self.is_for_rdma_only(&takers, &summary);
        let rules = self.rules(&takers, is_for_rdma_only, &mut record);

        let mut layout = Layout {
            gateways: self.input.gateways().to_vec(),
            is_new: !own_routes.is_empty() && summary != record.in_force,
            is_for_rdma_only,
            routes,
            rules,
            record,
        };
        if layout.is_new && layout.is_in_force() {
            layout.record.in_force = summary;
        }
        layout
    }

    /// An open connection that our gateway would take from another network shows that this rail's address
    /// is used over that network. Its client will be back, so the finding stays.
    fn is_for_rdma_only(&self, takers: &[Route], summary: &str) -> bool {
        let nic = self.input.nic;
        let would_move = |(peer, hop): &(IpAddr, Route)| {
            let taker = takers
                .iter()
                .filter(|ours| ours.destination.contains(peer))
                .max_by_key(|ours| ours.destination.prefix_len());
            let is_outranked = |ours: &Route| {
                is_default(hop.destination)
                    || hop.destination.prefix_len() <= ours.destination.prefix_len()
            };
            !self.input.rails.contains_key(&hop.interface)
                && taker.is_some_and(|ours| ours.gateway.is_some() && is_outranked(ours))
        };
        let (known, connections) = (
            &self.snapshot.memory.rdma_only,
            &self.snapshot.interface(nic.link.index).connections,
        );
        // An address that has just moved from its rail to a bridge brings along connections that we had routed.
        let has_moved_here = nic.stands_for_parent
            && self
                .records
                .iter()
                .any(|old| old.in_force == summary && !known.contains(&old.nic));
        let was_found = known.contains(&nic.target.id)
            || (!has_moved_here && connections.iter().any(would_move));
        nic.settings.routing.rdma_only.unwrap_or(was_found)
            && takers.iter().any(|ours| ours.gateway.is_some())
    }

    /// A rule by which another tool sends other traffic than this NIC's to the same table.
    fn other_user(&self) -> Option<&Rule> {
        let is_for_this_nic = |rule: &Rule| {
            self.input
                .addresses
                .iter()
                .any(|own| rule.is_for(own.addr()))
        };
        let mut rules = self.their_rules.iter().copied();
        rules.find(|rule| {
            rule.table == self.input.table
                && !rule.selective
                && rule.interface.is_none()
                && !is_for_this_nic(rule)
        })
    }

    /// `takers` comes in as what the configuration asks for, and leaves as all the routes that we keep in the table.
    fn routes(
        &self,
        found: &[Route],
        takers: &mut Vec<Route>,
        record: &mut TableRecord,
    ) -> Difference<Route> {
        let table = self.input.table;
        let (ours, theirs): (Vec<_>, Vec<_>) = found
            .iter()
            .cloned()
            .partition(|route| self.earlier.owns_route(route));
        let mut wanted = takers.clone();
        wanted.extend(self.input.learned_routes());
        wanted.extend(self.input.gateway_host_routes(&wanted));
        keep_first_for_each_destination(&mut wanted);

        let mut conflict = None;
        let mut ours_wanted = Vec::new();
        for route in &wanted {
            if theirs.iter().any(|their| their.is_same_path(route)) {
                continue;
            }
            if let Some(their) = theirs
                .iter()
                .find(|their| their.destination == route.destination)
            {
                conflict = Some(format!(
                    "table {table} is adopted, so its route {their} is not replaced; if that \
                     route is wrong, delete it with `ip route del`"
                ));
            } else if let Some(rule) = self
                .other_user()
                .filter(|_| record.is_adopted && route.gateway.is_some())
            {
                conflict = Some(format!(
                    "{route} is not added, because it would also apply to the rule {rule}"
                ));
            } else {
                ours_wanted.push(route.clone());
            }
        }
        takers.clone_from(&ours_wanted);
        if record.is_adopted {
            record.added_routes.clone_from(&ours_wanted);
            let stale = ours
                .iter()
                .filter(|old| !ours_wanted.iter().any(|new| new.is_same_path(old)));
            record.added_routes.extend(stale.cloned());
        }
        Difference {
            change: Change::now(
                route_writes(&ours, &ours_wanted),
                route_writes(&ours_wanted, &ours),
            ),
            found: found.to_vec(),
            wanted,
            conflict,
        }
    }

    /// The rules that we must have for one address.
    fn wanted_rules(&self, address: IpAddr, takers: &[Route], is_for_rdma_only: bool) -> Vec<Rule> {
        let family = Family::of(address);
        let routes = Vec::from_iter(takers.iter().filter(|route| route.family() == family));
        let input = RulesInput {
            nic: &self.input.nic.link.name,
            table: self.input.table,
            is_for_rdma_only: is_for_rdma_only
                && routes.iter().any(|route| route.gateway.is_some()),
            routes,
            shared: self.input.shared,
            shared_tables: shared_tables(&self.snapshot.network, family),
            checks_by_incoming: self.snapshot.is_before_linux_6_1,
            is_partly_read: self.snapshot.partly_read.contains(&family),
        };
        // An adopted rule takes the rest, but what we have added to its table must still give way.
        if let Some(adopted) = self.adopted_rules().find(|rule| rule.is_for(address)) {
            return input.giving_way(address, adopted.priority.saturating_sub(1).max(1));
        }
        let mut priority = self.assignment.priority;
        if self.input.nic.settings.routing.priority.is_none() {
            priority = priority_among(self.their_rules, self.input.shared, address, priority);
        }
        input.rules_for(address, priority)
    }

    /// Another tool's rules that lead to the adopted table. They may have any priority, and cover a
    /// whole subnet.
    fn adopted_rules(&self) -> impl Iterator<Item = &Rule> {
        self.their_rules.iter().copied().filter(|rule| {
            self.assignment.is_adopted && rule.table == self.input.table && rule.takes_all()
        })
    }

    /// Whether a rule that must come first was added behind ours at the last possible priority.
    fn is_ahead_of_theirs(&self, ours: &Rule) -> bool {
        let mut behind = self
            .snapshot
            .network
            .rules()
            .iter()
            .skip_while(|rule| *rule != ours);
        behind.any(|rule| {
            rule.priority == ours.priority
                && self.their_rules.contains(&rule)
                && must_come_first(rule, ours.source.addr())
        })
    }

    /// Its rules for an earlier table count, since some may be the same, and their order matters.
    fn is_of_this_nic(&self, rule: &Rule, record: &TableRecord) -> bool {
        if self
            .own_records
            .iter()
            .any(|own| own.added_rules.contains(rule))
        {
            return true;
        }
        let is_usual =
            record.is_usual(rule) || self.own_records.iter().any(|own| own.is_usual(rule));
        is_usual
            && !self
                .records
                .iter()
                .any(|other| other.added_rules.contains(rule))
    }

    fn rules(
        &self,
        takers: &[Route],
        is_for_rdma_only: bool,
        record: &mut TableRecord,
    ) -> Difference<Rule> {
        let addresses = self.input.addresses;
        let all_rules = self.snapshot.network.rules().iter();
        let ours: Vec<_> = all_rules
            .filter(|rule| self.is_of_this_nic(rule, record))
            .cloned()
            .collect();
        let mut wanted = Vec::new();
        for address in addresses {
            for rule in self.wanted_rules(address.addr(), takers, is_for_rdma_only) {
                if !wanted.contains(&rule) {
                    wanted.push(rule);
                }
            }
        }

        let mut change = Change::now([], []);
        for source in BTreeSet::from_iter(ours.iter().chain(&wanted).map(|rule| rule.source)) {
            let of_source = |rules: &[Rule]| {
                Vec::from_iter(rules.iter().filter(|rule| rule.source == source).cloned())
            };
            let (from, to) = (of_source(&ours), of_source(&wanted));
            if from != to || self.is_ahead_of_theirs(&from[0]) {
                change.writes.extend(rule_writes(&from, &to));
                change.undo.extend(rule_writes(&to, &from));
            }
        }
        for rule in wanted.iter().chain(&ours) {
            if !record.owns_rule(rule) {
                record.added_rules.push(rule.clone());
            }
        }

        let is_for_this_nic = |rule: &&Rule| addresses.iter().any(|own| rule.is_for(own.addr()));
        let adopted: Vec<_> = self
            .adopted_rules()
            .filter(is_for_this_nic)
            .cloned()
            .collect();
        let rival = self
            .their_rules
            .iter()
            .copied()
            .filter(is_for_this_nic)
            .find(|rule| !adopted.contains(rule));
        Difference {
            conflict: rival
                .map(|rule| format!("another tool has a rule for the same address: {rule}")),
            found: [&adopted[..], &ours].concat(),
            wanted: [adopted, wanted].concat(),
            change,
        }
    }
}
