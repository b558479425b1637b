//! The hosts' verdicts taken together, and what has changed since an earlier audit.

use super::outliers::{self, Outlier};
use super::{Host, Verdict, hostlist};
use crate::sys::files;
use crate::types::{Error, Exit, Result, Version, text};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const MAX_SAVED_AUDIT: u64 = 1 << 30;

/// Hosts with one verdict, version and cause.
#[derive(Serialize)]
pub struct Group {
    pub verdict: Verdict,
    pub version: Option<Version>,
    pub cause: Option<String>,
    pub count: usize,
    pub folded: String,
}

/// Hosts that went from one verdict and version to another. `None` is a host that an audit does not have.
#[derive(Serialize)]
pub struct Change {
    pub from: Option<String>,
    pub to: Option<String>,
    pub count: usize,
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

/// As little of a saved audit as a comparison needs, and that as text, so that any release's is read.
#[derive(Deserialize)]
pub struct Earlier {
    hosts: Vec<EarlierHost>,
}

#[derive(Deserialize)]
struct EarlierHost {
    host: String,
    verdict: String,
    version: Option<String>,
}

impl Earlier {
    pub fn read(path: &Path) -> Result<Self> {
        serde_json::from_str(
            &files::read_text(path, MAX_SAVED_AUDIT)
                .map_err(|error| error.with_exit(Exit::Usage))?,
        )
        .map_err(|error| {
            Error::usage(format!("{} is not a saved audit: {error}", path.display()))
                .hint("--diff takes what `fleet audit --json` printed")
        })
    }
}

fn changes(earlier: &Earlier, hosts: &[Host]) -> Vec<Change> {
    let standing = |verdict: &dyn std::fmt::Display, version: Option<String>| {
        Some(
            format!("{verdict} {}", version.unwrap_or_default())
                .trim_end()
                .to_owned(),
        )
    };
    let mut before: BTreeMap<_, _> = earlier
        .hosts
        .iter()
        .map(|host| {
            (
                host.host.as_str(),
                standing(&host.verdict, host.version.clone()),
            )
        })
        .collect();
    let mut moves: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for host in hosts {
        let now = standing(
            &host.verdict,
            host.version.as_ref().map(ToString::to_string),
        );
        moves
            .entry((before.remove(host.host.as_str()).flatten(), now))
            .or_default()
            .push(&host.host);
    }
    before
        .into_iter()
        .for_each(|(host, then)| moves.entry((then, None)).or_default().push(host));
    let moved = moves.into_iter().filter(|((from, to), _)| from != to);
    moved
        .map(|((from, to), hosts)| Change {
            from,
            to,
            count: hosts.len(),
            folded: hostlist::fold(hosts),
        })
        .collect()
}

impl Audit {
    pub fn of(mut hosts: Vec<Host>, target: Version, earlier: Option<&Earlier>) -> Self {
        hosts.sort_unstable_by(|one, other| {
            hostlist::order(&one.host).cmp(&hostlist::order(&other.host))
        });
        let (mut counts, mut alike) = (BTreeMap::new(), BTreeMap::<_, Vec<&str>>::new());
        for host in &hosts {
            *counts.entry(host.verdict).or_default() += 1;
            alike
                .entry((host.verdict, &host.version, &host.cause))
                .or_default()
                .push(&host.host);
        }
        let groups = alike
            .into_iter()
            .map(|((verdict, version, cause), names)| Group {
                verdict,
                version: version.clone(),
                cause: cause.clone(),
                count: names.len(),
                folded: hostlist::fold(names),
            });
        let (groups, changes) = (
            groups.collect(),
            earlier.map(|earlier| changes(earlier, &hosts)),
        );
        Self {
            time: text::now(),
            target,
            counts,
            groups,
            outliers: outliers::find(&hosts),
            changes,
            hosts,
        }
    }

    pub fn exit(&self) -> Exit {
        match self
            .counts
            .keys()
            .find(|verdict| !matches!(verdict, Verdict::Current | Verdict::NotNeeded))
        {
            None => Exit::Done,
            Some(Verdict::Unknown) => Exit::Unknown,
            Some(_) => Exit::Failed,
        }
    }

    /// For each host that is an odd one out, in what.
    pub fn oddities(&self) -> BTreeMap<&str, String> {
        let mut oddities: BTreeMap<&str, String> = BTreeMap::new();
        for outlier in self
            .outliers
            .iter()
            .filter(|outlier| outlier.usual.is_some())
        {
            for host in &outlier.hosts {
                let text = oddities.entry(host).or_default();
                *text += &format!(
                    "{}{} {}",
                    if text.is_empty() { "" } else { "; " },
                    outlier.fact,
                    outlier.value
                );
            }
        }
        oddities
    }
}
