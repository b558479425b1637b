//! Works out the source rules of one address, and the writes that lead there. This module is pure.

use super::shared::MAIN_PRIORITY;
use crate::agent::engine::write::Write;
use crate::sys::netlink::rule::Rule;
use std::net::IpAddr;

/// Whether another tool's rule picks out some of the traffic from this address, so that ours must
/// not come before it. A rule for all traffic is no such rule: its table is respected as main is.
pub fn must_come_first(theirs: &Rule, address: IpAddr) -> bool {
    theirs.source.contains(&address) && !theirs.is_for_everyone() && theirs.priority < MAIN_PRIORITY
}

/// Our usual priority, or the one right behind the last rule that must come first.
pub fn priority_behind(theirs: &[&Rule], address: IpAddr, usual: u32) -> u32 {
    let first = theirs
        .iter()
        .filter(|rule| must_come_first(rule, address) && rule.priority >= usual);
    match first.map(|rule| rule.priority).max() {
        Some(last) => (last + 1).min(MAIN_PRIORITY - 1),
        None => usual,
    }
}

/// The rules for one address, in their order.
///
/// `large_tables` hold too many routes to throw each from our table. They get their turn after our
/// specific routes and before our default route.
pub fn rules_for(address: IpAddr, table: u32, priority: u32, large_tables: &[u32]) -> Vec<Rule> {
    let lookup = |table| Rule::new(priority, address.into(), table);
    let mut rules = Vec::new();
    if !large_tables.is_empty() {
        for &table in [table].iter().chain(large_tables) {
            rules.push(Rule {
                skips_default: true,
                ..lookup(table)
            });
        }
    }
    rules.push(lookup(table));
    rules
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
