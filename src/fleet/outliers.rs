//! Finds the hosts that differ in some fact from most hosts of their kind. It does no I/O.

use super::{Host, HostVerdict, hostlist};
use serde::Serialize;
use std::collections::BTreeMap;

/// The fact whose value names what a host could not read.
pub const NOT_COMPARED: &str = "not_compared";

/// The hosts of one kind that share an unusual value of one fact.
#[derive(Serialize)]
pub struct Outlier {
    pub kind: String,
    pub fact: String,
    pub value: String,
    pub hosts: Vec<String>,
    pub folded: String,
    /// `None` if no value has more than half of the hosts, and so every value is listed.
    pub usual: Option<String>,
    pub usual_count: usize,
}

/// The names of the hosts that have each value of one fact.
type HostsByValue<'a> = BTreeMap<&'a str, Vec<&'a str>>;

fn unusual_values(kind: &str, fact: &str, tally: &HostsByValue) -> Vec<Outlier> {
    let total: usize = tally.values().map(Vec::len).sum();
    let majority = tally.iter().find(|(_, hosts)| hosts.len() * 2 > total);
    let usual = majority.map(|(value, _)| *value);
    let usual_count = majority.map_or(0, |(_, hosts)| hosts.len());
    let mut outliers = Vec::new();
    for (&value, hosts) in tally {
        if Some(value) != usual {
            outliers.push(Outlier {
                kind: kind.into(),
                fact: fact.into(),
                value: value.into(),
                hosts: hosts.iter().map(ToString::to_string).collect(),
                folded: hostlist::fold(hosts.iter().copied()),
                usual: usual.map(String::from),
                usual_count,
            });
        }
    }
    outliers
}

pub fn find(hosts: &[Host]) -> Vec<Outlier> {
    let mut tallies: BTreeMap<(&str, &str), HostsByValue> = BTreeMap::new();
    for host in hosts {
        if host.verdict == HostVerdict::NotNeeded {
            continue;
        }
        // The audit has a list of its own for configurations.
        for (fact, value) in host
            .facts
            .iter()
            .filter(|(fact, _)| !fact.starts_with("config.") && *fact != NOT_COMPARED)
        {
            let tally = tallies.entry((&host.kind, fact)).or_default();
            tally.entry(value).or_default().push(&host.host);
        }
    }
    let mut outliers = Vec::new();
    for ((kind, fact), tally) in &tallies {
        outliers.extend(unusual_values(kind, fact, tally));
    }
    outliers
}
