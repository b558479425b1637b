//! Compares hosts with an audit that was saved earlier. It reads that one file.

use super::saved::MAX_SAVED_AUDIT;
use super::{Host, hostlist};
use crate::sys::{decode, files};
use crate::types::{Error, Exit, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{BufReader, Read};
use std::path::Path;

/// Hosts that went from one verdict and version to another.
/// `None` stands for a host that an audit does not have.
#[derive(Serialize)]
pub struct Change {
    pub from: Option<String>,
    pub to: Option<String>,
    pub count: usize,
    pub folded: String,
}

/// As little of a saved audit as a comparison needs. It is kept as text, so that an audit of
/// any release can be read.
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

/// A verdict with its version, such as `current 2.0.0-1`.
fn standing(verdict: impl Display, version: Option<impl Display>) -> String {
    let text = match version {
        Some(version) => format!("{verdict} {version}"),
        None => verdict.to_string(),
    };
    text.trim_end().into()
}

impl Earlier {
    pub fn read(path: &Path) -> Result<Self> {
        let file = files::open(path).map_err(|error| error.with_exit(Exit::Usage))?;
        if file
            .metadata()
            .is_ok_and(|about| about.len() > MAX_SAVED_AUDIT)
        {
            return Err(Error::usage(format!(
                "{} is larger than the limit of 1 GiB",
                path.display()
            ))
            .hint("audit the fleet in parts"));
        }
        // Most of the file is facts that a comparison skips, so it is never held as a whole.
        let text = decode::reader(file.take(MAX_SAVED_AUDIT));
        serde_json::from_reader(BufReader::new(text)).map_err(|error| {
            Error::usage(format!("{} is not a saved audit: {error}", path.display())).hint(
                "save one with `rdma-agent fleet audit --json >FILE`, and give that file to --diff",
            )
        })
    }

    pub fn changes_to(&self, hosts: &[Host]) -> Vec<Change> {
        let mut before = BTreeMap::new();
        for host in &self.hosts {
            before.insert(
                host.host.as_str(),
                standing(&host.verdict, host.version.as_ref()),
            );
        }
        let mut moves: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for host in hosts {
            let from = before.remove(host.host.as_str());
            let to = Some(standing(host.verdict, host.version.as_ref()));
            if from != to {
                moves.entry((from, to)).or_default().push(&host.host);
            }
        }
        // The hosts that are left were not audited this time.
        for (name, from) in before {
            moves.entry((Some(from), None)).or_default().push(name);
        }
        let mut changes = Vec::new();
        for ((from, to), names) in moves {
            changes.push(Change {
                from,
                to,
                count: names.len(),
                folded: hostlist::fold(names),
            });
        }
        changes
    }
}
