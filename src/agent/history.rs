//! The history says what changed on this host, and when. This module appends to that one log,
//! and reads it.

use super::clone::claim_state;
use crate::host::machine;
use crate::sys::Root;
use crate::types::{Progress, paths, text};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Setting,
    Transaction,
    Configuration,
    Service,
    /// From a later release.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub time: jiff::Timestamp,
    pub kind: Kind,
    pub nic: Option<String>,
    /// A setting's name, or the command of a transaction.
    pub what: String,
    pub from: String,
    pub to: String,
    pub outcome: String,
    pub note: Option<String>,
    /// Who changed the package or the configuration: a user, or a unit of systemd.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

impl Entry {
    pub fn new(kind: Kind, what: &str, from: String, to: String, outcome: &str) -> Self {
        Self {
            time: text::now(),
            kind,
            nic: None,
            what: what.into(),
            from,
            to,
            outcome: outcome.into(),
            note: None,
            by: None,
        }
    }
}

/// sudo names the person behind root. A login's cgroup is a scope, so it does not end in `.service`.
fn actor() -> Option<String> {
    let variable = |name| std::env::var(name).ok();
    let unit = || {
        let groups = Root::live().text("/proc/self/cgroup")?;
        let names = groups.lines().filter_map(|line| line.rsplit('/').next());
        names
            .filter(|name| name.ends_with(".service"))
            .map(String::from)
            .next()
    };
    let user = || variable("LOGNAME").or(variable("USER"));
    let actor = variable("SUDO_USER")
        .or(variable("INVOCATION_ID").and_then(|_| unit()))
        .or(user());
    Some(actor.unwrap_or("root".into()))
}

/// A full disk must not stop the work that is being recorded.
pub fn record(entries: &[Entry], progress: &dyn Progress) {
    let mut entries = entries.to_vec();
    for entry in entries
        .iter_mut()
        .filter(|entry| matches!(entry.kind, Kind::Transaction | Kind::Configuration))
    {
        entry.by = actor();
    }
    if let Err(error) =
        claim_state().and_then(|()| crate::sys::state_file::append(paths::HISTORY, &entries))
    {
        progress.warn(&error.message);
    }
}

pub fn read(root: &Root) -> Vec<Entry> {
    if machine::state_is_of_another(root) {
        return Vec::new();
    }
    crate::sys::state_file::records(root, paths::HISTORY)
}

#[test]
fn every_released_format_opens_whole() {
    crate::sys::state_file::assert_opens_whole::<Entry>("history.jsonl");
}
