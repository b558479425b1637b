//! Takes the hosts' verdicts together. An `Audit` is also the document that `--json` prints.

use super::changes::{Change, Earlier};
use super::outliers::{self, Outlier};
use super::{Host, Verdict, hostlist};
use crate::types::{Exit, Version, text};
use serde::Serialize;
use std::collections::BTreeMap;

/// Hosts with one verdict, version and cause.
#[derive(Serialize)]
pub struct Group {
    pub verdict: Verdict,
    pub version: Option<Version>,
    pub cause: Option<String>,
    pub count: usize,
    /// Their names as ranges, such as `gpu[001-016]`.
    pub folded: String,
}

#[derive(Serialize)]
pub struct Audit {
    pub time: jiff::Timestamp,
    pub target: Version,
    pub counts: BTreeMap<Verdict, usize>,
    pub groups: Vec<Group>,
    pub outliers: Vec<Outlier>,
    pub changes: Option<Vec<Change>>,
    pub hosts: Vec<Host>,
}

fn groups_of(hosts: &[Host]) -> Vec<Group> {
    let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for host in hosts {
        let key = (host.verdict, &host.version, &host.cause);
        alike.entry(key).or_default().push(&host.host);
    }
    let mut groups = Vec::new();
    for ((verdict, version, cause), names) in alike {
        groups.push(Group {
            verdict,
            version: version.clone(),
            cause: cause.clone(),
            count: names.len(),
            folded: hostlist::fold(names),
        });
    }
    groups
}

impl Audit {
    pub fn of(mut hosts: Vec<Host>, target: Version, earlier: Option<&Earlier>) -> Self {
        hosts.sort_unstable_by(|one, other| {
            hostlist::order(&one.host).cmp(&hostlist::order(&other.host))
        });
        let mut counts = BTreeMap::new();
        for host in &hosts {
            *counts.entry(host.verdict).or_default() += 1;
        }
        Self {
            time: text::now(),
            target,
            counts,
            groups: groups_of(&hosts),
            outliers: outliers::find(&hosts),
            changes: earlier.map(|earlier| earlier.changes_to(&hosts)),
            hosts,
        }
    }

    pub fn exit(&self) -> Exit {
        let is_fine = |verdict: &Verdict| matches!(verdict, Verdict::Current | Verdict::NotNeeded);
        if self.counts.contains_key(&Verdict::Unknown) {
            Exit::Unknown
        } else if self.counts.keys().all(is_fine) {
            Exit::Done
        } else {
            Exit::Failed
        }
    }

    /// For each host that differs from a majority, the facts in which it does.
    pub fn oddities(&self) -> BTreeMap<&str, String> {
        let mut oddities: BTreeMap<&str, String> = BTreeMap::new();
        for outlier in &self.outliers {
            if outlier.usual.is_none() {
                continue;
            }
            for host in &outlier.hosts {
                let text = oddities.entry(host).or_default();
                if !text.is_empty() {
                    *text += "; ";
                }
                *text += &format!("{} {}", outlier.fact, outlier.value);
            }
        }
        oddities
    }
}
