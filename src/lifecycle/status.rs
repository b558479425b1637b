//! What is installed and how it is doing, without changing anything.

use super::{Health, health, manager_of_host, placement, transaction};
use crate::host::distro::Format;
use crate::repo::Trust;
use crate::state::journal::Journal;
use crate::sys::{Root, lock};
use crate::types::{Exit, Result, Version, paths};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Status {
    pub installed: bool,
    pub version: Option<Version>,
    /// False for a vendor's package.
    pub ours: Option<bool>,
    pub held: bool,
    /// Where the installed package came from.
    pub source: Option<String>,
    /// Where upgrades come from.
    pub repositories: Vec<String>,
    pub rollback_to: Option<Version>,
    pub healthy: bool,
    pub health: Option<Health>,
    /// A change of version that has not finished.
    pub pending: Option<String>,
    pub problems: Vec<String>,
    #[serde(skip)]
    is_captured: bool,
}

impl Status {
    pub fn exit(&self) -> Exit {
        match (self.is_captured, self.healthy) {
            (true, _) => Exit::Unknown,
            (false, true) => Exit::Done,
            (false, false) => Exit::Failed,
        }
    }
}

pub fn status(root: &Root, format: Option<Format>) -> Result<Status> {
    let mut status = Status {
        is_captured: !root.is_live(),
        ..Status::default()
    };
    let journal = Journal::load(root)
        .map_err(|error| status.problems.push(error.message))
        .unwrap_or_default();
    let trust = Trust::load(root)
        .map_err(|error| status.problems.push(error.message))
        .unwrap_or_default()
        .unwrap_or_default();
    status.repositories = trust
        .source
        .mirrors
        .iter()
        .map(ToString::to_string)
        .collect();
    let mut pending = journal.pending.as_ref();

    if !root.is_live() {
        (status.version, status.ours) = journal
            .current
            .as_ref()
            .map(|release| (release.version.clone(), release.ours))
            .unzip();
        status
            .problems
            .push("a captured tree has no package manager or service to ask; the version is the journal's".into());
    } else {
        let manager = manager_of_host(format)?;
        if let Some((installed, health)) = health::observe(manager)? {
            pending =
                pending.filter(|pending| !transaction::is_overtaken(pending, Some(&installed)));
            let flaw = placement::flaw(&installed);
            status.healthy = health.healthy && flaw.is_none() && pending.is_none();
            status
                .problems
                .extend(flaw.map(|flaw| format!("{flaw}; `rdma-agent install` repairs that")));
            (status.version, status.ours) =
                (Some(installed.version().clone()), Some(installed.ours));
            (status.held, status.health) = (manager.hold(&installed).is_some(), Some(health));
        }
    }
    status.installed = status.version.is_some();
    if let Some(version) = &status.version {
        let release = journal.release_of(version);
        status.source = release.map(|release| release.source.clone());
        status.rollback_to = release
            .and(journal.previous.as_ref())
            .map(|previous| previous.release.version.clone());
        status.problems.extend(
            trust
                .yanked
                .contains(version)
                .then(|| format!("{version} was withdrawn by its publisher")),
        );
    }
    status.pending = pending.map(|pending| {
        match lock::holder(paths::LIFECYCLE_LOCK).filter(|_| root.is_live()) {
            Some(holder) => format!("{holder} is busy with {}", transaction::describe(pending)),
            None => format!(
                "{}, begun at {}, has not finished; run the same command again",
                transaction::describe(pending),
                pending.started
            ),
        }
    });
    Ok(status)
}
