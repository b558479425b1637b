//! Decides each NIC's routes and source rules from its layout, and removes those that are left over.

use super::link_state::has_any_address;
use crate::agent::config::Config;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::memory::{Memory, TableRecord};
use crate::agent::engine::plan::decision::{Change, Decision, Expectation, Verdict};
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::plan::routing::layout::{Difference, Layout};
use crate::agent::engine::plan::routing::{capture, leftovers};
use crate::agent::engine::plan::setting::{Captured, Input, Setting};
use crate::agent::engine::snapshot::Snapshot;
use crate::types::text;
use ipnet::IpNet;
use std::fmt::Display;

const MOST_SHOWN: usize = 12;

pub struct Routing;

fn listed<T: Display>(things: &[T]) -> String {
    if things.is_empty() {
        return "none".into();
    }
    text::join_first(things, MOST_SHOWN, ", ")
}

fn decide<T: Display>(nic: &Nic, setting: SettingId, difference: &Difference<T>) -> Decision {
    let expected = Expectation::of_nic(&nic.target, setting, listed(&difference.wanted));
    let found = listed(&difference.found);
    if !difference.change.writes.is_empty() {
        return expected.change(found, difference.change.clone());
    }
    match &difference.conflict {
        Some(conflict) => expected.warn(found, conflict),
        None => expected.correct(found),
    }
}

fn plan_routes(input: Input, nic: &Nic, layout: &Layout) -> Decision {
    let routes = match &layout.routes {
        Ok(routes) => routes,
        Err(why) => return Expectation::of_nic(&nic.target, SettingId::Routes, "").unknown(why),
    };
    let mut decision = decide(nic, SettingId::Routes, routes);
    if decision.verdict == Verdict::Correct
        && !layout.rules.found.is_empty()
        && let Some(wrong) = &input.snapshot.interface(nic.link.index).wrong_egress
    {
        let traffic = format!("traffic from {} to {}", wrong.source, wrong.destination);
        if let Some(interface) = &wrong.interface {
            decision.verdict = Verdict::Warn;
            return decision.with_note(format!("{traffic} leaves through {interface}"));
        }
        // The question does not name a VRF, and without `subnet` no route may be meant to exist.
        if nic.link.carrier && nic.link.master.is_none() && nic.settings.routing.subnet {
            let expected = Expectation::of_nic(&nic.target, SettingId::Routes, "usable");
            let why = format!("the kernel drops {traffic}; look for the cause in `ip rule`");
            return expected.unfixable("blocked").with_note(why);
        }
    }
    if decision.verdict == Verdict::Warn {
        return decision;
    }
    let table = layout.record.table;
    if layout.gateways.is_empty() {
        return decision.with_note(format!(
            "table {table}; no gateway, so other subnets go by the main table"
        ));
    }
    if layout.is_for_rdma_only {
        return decision.with_note(format!("table {table}; only RDMA uses its gateway, as connections reach this address by another network"));
    }
    decision.with_note(format!("table {table}"))
}

fn plan_rules(input: Input, nic: &Nic, layout: &Layout) -> Decision {
    let mut decision = decide(nic, SettingId::Rules, &layout.rules);
    if decision.verdict != Verdict::Correct {
        return decision;
    }
    let network = &input.snapshot.network;
    let addresses = network.addresses_of(nic.link.index);
    let is_shared = |address: &IpNet| {
        let mut owners = network.owners_of(address.addr());
        owners.any(|owner| owner != nic.link.index)
    };
    // A host address may be shared on purpose, as with unnumbered BGP.
    let duplicate = addresses
        .iter()
        .find(|address| address.prefix_len() < address.max_prefix_len() && is_shared(address));
    let why = match duplicate {
        Some(address) => format!("another interface has {address} too, so it gets no rule"),
        None if !has_any_address(input.snapshot, nic) => {
            "the interface has no address; if it uses DHCP, no server has answered".into()
        }
        None => return decision,
    };
    decision.verdict = Verdict::Warn;
    decision.with_note(why)
}

/// The records of the managed NICs. One whose routing is unmanaged keeps what it has.
fn records_in_use(input: Input) -> Vec<TableRecord> {
    let is_clear = |record| {
        leftovers::clearing(input.snapshot, record, &[]).is_ok_and(|all| all.writes.is_empty())
    };
    let mut records: Vec<_> = input
        .layouts
        .of_nic
        .values()
        .map(|layout| layout.record.clone())
        .collect();
    for nic in input
        .selection
        .managed
        .iter()
        .filter(|nic| !nic.settings.manages(SettingId::Routes))
    {
        records.extend(
            input
                .layouts
                .records
                .iter()
                .filter(|record| record.nic == nic.target.id && !is_clear(record))
                .cloned(),
        );
    }
    records
}

/// The other records, each with the change that clears it. Those that are clear already are left out.
fn leftover_records<'a>(
    input: Input<'a>,
    in_use: &[TableRecord],
) -> Vec<(&'a TableRecord, Result<Change, String>)> {
    let mut found = Vec::new();
    for record in &input.layouts.records {
        if in_use
            .iter()
            .any(|used| used.nic == record.nic && used.table == record.table)
        {
            continue;
        }
        let clearing = leftovers::clearing(input.snapshot, record, in_use);
        if !clearing
            .as_ref()
            .is_ok_and(|change| change.writes.is_empty())
        {
            found.push((record, clearing));
        }
    }
    found
}

impl Setting for Routing {
    fn plan_host(&self, input: Input) -> Vec<Decision> {
        let expected = Expectation::of_host(SettingId::RoutingLeftovers, "none");
        let mut all = Change::now([], []);
        for (_, clearing) in leftover_records(input, &records_in_use(input)) {
            match clearing {
                Ok(change) => {
                    all.writes.extend(change.writes);
                    all.undo.extend(change.undo);
                }
                Err(why) => return vec![expected.unknown(why)],
            }
        }
        if all.writes.is_empty() {
            return Vec::new();
        }
        let found = format!(
            "{} rules and routes of NICs that are not managed",
            all.writes.len()
        );
        vec![expected.change(found, all)]
    }

    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let Some(layout) = input.layouts.of_nic.get(&nic.link.index) else {
            let both = [SettingId::Rules, SettingId::Routes]
                .map(|setting| Expectation::of_nic(&nic.target, setting, "a table of its own"));
            if input.snapshot.network.routing.is_none() {
                return both
                    .map(|expected| expected.needs_root("a captured tree holds no routes"))
                    .into();
            }
            let why = "the agent's range is used up; widen [routing] tables and priorities in the \
                       configuration";
            return both
                .map(|expected| expected.unfixable("none").with_note(why))
                .into();
        };
        let mut decisions = Vec::new();
        // Routes come first, so that a new rule leads to a table that is whole.
        if nic.link.up {
            decisions.push(plan_routes(input, nic, layout));
        }
        decisions.push(plan_rules(input, nic, layout));
        decisions
    }

    fn remember(&self, input: Input, memory: &mut Memory) {
        let mut tables = records_in_use(input);
        for (record, _) in leftover_records(input, &tables) {
            tables.push(record.clone());
        }
        memory.this_boot.get_or_insert_default().tables = tables;
        for nic in &input.selection.managed {
            match (
                nic.settings.routing.rdma_only,
                input.layouts.of_nic.get(&nic.link.index),
            ) {
                (None, Some(layout)) if layout.is_for_rdma_only => {
                    memory.rdma_only.insert(nic.target.id.clone());
                }
                (Some(_), _) => {
                    memory.rdma_only.remove(&nic.target.id);
                }
                _ => {}
            }
        }
    }

    fn capture(&self, snapshot: &Snapshot, config: &Config, nic: &Nic, keys: &mut Captured) {
        keys.0.extend(capture::capture(snapshot, config, nic));
    }
}
