//! Finds the rules and routes of ours that no NIC uses any more. This module is pure.
//!
//! Rules outlive their interface, and both outlive a change of our range.

use super::routes::route_writes;
use super::rules::rule_writes;
use super::slots::TableRange;
use crate::agent::config::Config;
use crate::agent::engine::memory::TableRecord;
use crate::agent::engine::plan::decision::Change;
use crate::agent::engine::snapshot::Snapshot;
use std::collections::BTreeMap;

/// Every place where an earlier pass may have put something. A NIC that has a slot and no record
/// may have had the table of that slot, as under release 2.0.0.
pub fn records(
    snapshot: &Snapshot,
    config: &Config,
    slots: &BTreeMap<String, u32>,
) -> Vec<TableRecord> {
    let mut records = snapshot.memory.of_boot(&snapshot.boot_id).tables;
    for (nic, slot) in slots {
        if let Some(assignment) = TableRange::of(config).at(*slot)
            && records.iter().all(|record| record.nic != *nic)
        {
            records.push(assignment.record_for(nic));
        }
    }
    records
}

/// The change that removes what one record stands for, apart from what a record `in_use` claims.
/// An error says that its table could not be read.
pub fn clearing(
    snapshot: &Snapshot,
    record: &TableRecord,
    in_use: &[TableRecord],
) -> Result<Change, String> {
    let table = snapshot.table(record.table);
    let is_claimed = |route| {
        in_use
            .iter()
            .any(|other| other.table == record.table && other.owns_route(route))
    };
    let mut routes = Vec::new();
    for route in table.value().ok_or(table.why_no_value())? {
        if record.owns_route(route) && !is_claimed(route) {
            routes.push(route.clone());
        }
    }
    let mut rules = snapshot.network.rules().to_vec();
    rules
        .retain(|rule| record.owns_rule(rule) && !in_use.iter().any(|other| other.owns_rule(rule)));
    Ok(Change::now(
        [rule_writes(&rules, &[]), route_writes(&routes, &[])].concat(),
        [route_writes(&[], &routes), rule_writes(&[], &rules)].concat(),
    ))
}
