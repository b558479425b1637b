//! Takes the hosts' verdicts together. An `Audit` is also the document that `--json` prints.

use super::changes::{Change, Earlier};
use super::outliers::{self, Outlier};
use super::{Host, HostVerdict, Target, Upgrade, hostlist};
use crate::types::{Exit, Sha256, Version, text};
use serde::Serialize;
use std::collections::BTreeMap;

/// Hosts with one verdict, version and cause.
#[derive(Serialize)]
pub struct Group {
    pub verdict: HostVerdict,
    pub version: Option<Version>,
    pub cause: Option<String>,
    pub count: usize,
    /// Their names as ranges, such as `gpu[001-016]`.
    pub folded: String,
    /// What to do about them.
    pub advice: Option<String>,
}

/// Hosts that run one configuration, and have the same kind of change pending.
#[derive(Serialize)]
pub struct ConfigGroup {
    pub digest: String,
    /// `deferred`, `unconfirmed` or `rejected edit`.
    pub pending: Option<String>,
    pub count: usize,
    pub folded: String,
}

/// Hosts that stand alike with a change of version.
#[derive(Serialize)]
pub struct UpgradeGroup {
    pub upgrade: Upgrade,
    pub note: Option<Box<str>>,
    pub count: usize,
    pub folded: String,
}

fn upgrades_of(hosts: &[Host]) -> Vec<UpgradeGroup> {
    let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for host in hosts {
        if let Some(upgrade) = host.details.upgrade {
            alike
                .entry((upgrade, &host.details.upgrade_note))
                .or_default()
                .push(&host.host);
        }
        let details = &host.details;
        if details.channel_error.is_some() && details.channel_error != details.upgrade_note {
            alike
                .entry((Upgrade::Waiting, &details.channel_error))
                .or_default()
                .push(&host.host);
        }
    }
    let group =
        |((upgrade, note), names): ((Upgrade, &Option<Box<str>>), Vec<&str>)| UpgradeGroup {
            upgrade,
            note: note.clone(),
            count: names.len(),
            folded: hostlist::fold(names),
        };
    alike.into_iter().map(group).collect()
}

#[derive(Serialize)]
pub struct Audit {
    pub time: jiff::Timestamp,
    pub target: Version,
    /// A newer version than the target does not count as current.
    pub exact: bool,
    pub counts: BTreeMap<HostVerdict, usize>,
    /// The same counts for each region that hosts name.
    pub regions: BTreeMap<Box<str>, BTreeMap<HostVerdict, usize>>,
    pub groups: Vec<Group>,
    pub upgrades: Vec<UpgradeGroup>,
    pub outliers: Vec<Outlier>,
    pub configs: Vec<ConfigGroup>,
    /// The hosts that do not run the configuration that `--differs-from` names.
    pub config_differs: Option<Vec<String>>,
    pub changes: Option<Vec<Change>>,
    pub hosts: Vec<Host>,
}

fn groups_of(hosts: &[Host], target: &Version) -> Vec<Group> {
    let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for host in hosts {
        let key = (host.verdict, &host.version, &host.cause);
        alike.entry(key).or_default().push(&host.host);
    }
    let mut groups = Vec::new();
    for ((verdict, version, cause), names) in alike {
        groups.push(Group {
            verdict,
            version: version.as_deref().cloned(),
            cause: cause.as_deref().map(String::from),
            advice: verdict.advice(target, version.as_deref()),
            count: names.len(),
            folded: hostlist::fold(names),
        });
    }
    groups
}

pub const ADVICE_ON_OUTLIERS: &str = "Compare `rdma-agent check -v` on one of these and on a usual host. `rdma-agent config apply FILE` makes settings alike.";
pub const ADVICE_ON_PENDING: &str =
    "Where a change is pending, `rdma-agent status` on the host says what it waits for.";
pub const DIGEST_FACT: &str = "config.digest";
const PENDING_FACT: &str = "config.pending";

fn configs_of(hosts: &[Host]) -> Vec<ConfigGroup> {
    let mut alike: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for host in hosts {
        if let Some(digest) = host.facts.get(DIGEST_FACT) {
            let key = (digest, host.facts.get(PENDING_FACT));
            alike.entry(key).or_default().push(&host.host);
        }
    }
    let mut groups = Vec::new();
    for ((digest, pending), names) in alike {
        groups.push(ConfigGroup {
            digest: digest.clone(),
            pending: pending.cloned(),
            count: names.len(),
            folded: hostlist::fold(names),
        });
    }
    // A pending change comes first, since a summary shows only so many rows.
    groups.sort_by_key(|group| (group.pending.is_none(), std::cmp::Reverse(group.count)));
    groups
}

impl Audit {
    /// A host that reports no configuration differs too, unless it needs no agent.
    pub fn compare_config(&mut self, wanted: Sha256) {
        let wanted = wanted.to_string();
        let mut differing = Vec::new();
        for host in &self.hosts {
            if host.verdict != HostVerdict::NotNeeded
                && host.facts.get(DIGEST_FACT) != Some(&wanted)
            {
                differing.push(host.host.clone());
            }
        }
        self.config_differs = Some(differing);
    }

    pub fn of(mut hosts: Vec<Host>, target: Target, earlier: Option<&Earlier>) -> Self {
        hosts.sort_unstable_by(|one, other| {
            hostlist::order(&one.host).cmp(&hostlist::order(&other.host))
        });
        let mut counts = BTreeMap::new();
        let mut regions: BTreeMap<Box<str>, BTreeMap<HostVerdict, usize>> = BTreeMap::new();
        for host in &hosts {
            *counts.entry(host.verdict).or_default() += 1;
            if let Some(region) = &host.details.region {
                *regions
                    .entry(region.clone())
                    .or_default()
                    .entry(host.verdict)
                    .or_default() += 1;
            }
        }
        Self {
            time: text::now(),
            groups: groups_of(&hosts, &target.version),
            upgrades: upgrades_of(&hosts),
            regions,
            exact: target.is_exact,
            target: target.version,
            counts,
            outliers: outliers::find(&hosts),
            configs: configs_of(&hosts),
            config_differs: None,
            changes: earlier.map(|earlier| earlier.changes_to(&hosts)),
            hosts,
        }
    }

    pub fn exit(&self) -> Exit {
        let is_fine = |verdict: &HostVerdict| {
            matches!(verdict, HostVerdict::Current | HostVerdict::NotNeeded)
        };
        if self.counts.contains_key(&HostVerdict::Unknown) {
            Exit::Unknown
        } else if self.counts.keys().all(is_fine)
            && self.config_differs.as_ref().is_none_or(Vec::is_empty)
        {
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
