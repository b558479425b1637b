//! Among like hosts, those that differ from the majority.

use super::{Host, hostlist};
use serde::Serialize;
use std::collections::BTreeMap;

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

pub fn find(hosts: &[Host]) -> Vec<Outlier> {
    let mut tallies: BTreeMap<(&str, &str), BTreeMap<&str, Vec<&str>>> = BTreeMap::new();
    for host in hosts
        .iter()
        .filter(|host| host.verdict != super::Verdict::NotNeeded)
    {
        for (fact, value) in host.facts.iter() {
            tallies
                .entry((&host.kind, fact))
                .or_default()
                .entry(value)
                .or_default()
                .push(&host.host);
        }
    }
    let mut outliers = Vec::new();
    for ((kind, fact), values) in tallies.into_iter().filter(|(_, values)| values.len() > 1) {
        let total: usize = values.values().map(Vec::len).sum();
        let majority = values.iter().find(|(_, hosts)| hosts.len() * 2 > total);
        outliers.extend(
            values
                .iter()
                .filter(|(value, _)| majority.is_none_or(|(usual, _)| usual != *value))
                .map(|(value, hosts)| Outlier {
                    kind: kind.into(),
                    fact: fact.into(),
                    value: (*value).into(),
                    hosts: hosts.iter().map(|host| (*host).into()).collect(),
                    folded: hostlist::fold(hosts.iter().copied()),
                    usual: majority.map(|(usual, _)| (*usual).into()),
                    usual_count: majority.map_or(0, |(_, hosts)| hosts.len()),
                }),
        );
    }
    outliers
}
