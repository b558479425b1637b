//! The journal holds what is installed, what was before it, and the change of version that is
//! under way. This module reads and writes that one file.

use crate::agent::change::{self, generations::Checkpoint, health::Fault};
use crate::agent::packets::Proof;
use crate::sys::state_file;
use crate::sys::{Root, credentials, files};
use crate::types::{Result, Sha256, Span, Version, paths};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub version: Version,
    pub ours: bool,
    /// Also names its file in the cache.
    pub sha256: Sha256,
    pub source: String,
    /// Whether a repository's signature vouched for it. Releases before 2.2.0 stored neither of these.
    pub signed: Option<bool>,
    pub installed_at: Option<jiff::Timestamp>,
}

/// A version that was taken back, and is not tried again unless it is asked for by name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedVersion {
    pub version: Version,
    pub reason: String,
    pub time: jiff::Timestamp,
}

/// What the operator wants of the service.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct UnitState {
    pub enabled: bool,
    pub active: bool,
}

/// All that it takes to go back.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RestorePoint {
    pub release: Release,
    /// The unit that the package ran, if it had one of its own.
    pub unit: Option<String>,
    pub backup: PathBuf,
    /// The members of the backup that the package did not own.
    pub unowned: Vec<PathBuf>,
    pub check_passed: bool,
    /// What was wrong before the change. It is absent only if release 2.0.0 began the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub faults_before: Option<Vec<Fault>>,
    #[serde(default)]
    pub pings_before: Proof,
    /// The generation that was in force. Another may have the same text, and other values of its recipe.
    pub generation: Option<u32>,
    /// Set if the release was still on trial, which then goes on after a return to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unproven: Option<Box<Unproven>>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Unproven {
    pub trial: Span,
    /// The last release that has proved itself.
    pub before: RestorePoint,
}

impl RestorePoint {
    pub fn has_unowned(&self, path: &Path) -> bool {
        self.unowned.iter().any(|unowned| unowned == path)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Operation {
    Install,
    Upgrade,
    Downgrade,
    Migrate,
    Repair,
    Rollback,
    Reconfigure,
    Start,
    Uninstall,
    Skip,
    /// Also stands for an action of a later release.
    #[default]
    #[serde(other)]
    None,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Transaction {
    pub action: Operation,
    pub started: jiff::Timestamp,
    pub to: Release,
    pub from: Option<RestorePoint>,
    pub unit: UnitState,
    /// The configuration to put in force with it.
    pub config: Option<String>,
    /// What `config` overwrote, if release 2.1.0 began the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Checkpoint>,
    /// Set, to the reason, once `to` is given up and `from` is being put back.
    pub going_back: Option<String>,
    /// That reason is a fault of `to`, and not of the host.
    #[serde(default)]
    pub blames_release: bool,
    /// What the recipe of `config` stands for in `to`.
    pub recipe: Option<serde_json::Value>,
    /// How long `to` is watched afterwards.
    pub trial: Option<Span>,
}

impl Transaction {
    /// Such as "the installation of 2.0.1-1".
    pub fn describe(&self) -> String {
        match (&self.from, &self.going_back, self.action) {
            (Some(from), Some(_), _) => format!("the return to {}", from.release.version),
            (_, _, Operation::Repair) => format!("the repair of {}", self.to.version),
            _ => format!("the installation of {}", self.to.version),
        }
    }

    /// Whether someone has since installed a third version by hand, which ends this transaction.
    pub fn is_overtaken_by(&self, installed: Option<&Version>) -> bool {
        let Some(installed) = installed else {
            return false;
        };
        let previous = self.from.as_ref().map(|from| &from.release.version);
        *installed != self.to.version && previous != Some(installed)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    pub pending: Option<Transaction>,
    /// What we installed last. The package database has the last word on the version.
    pub current: Option<Release>,
    pub previous: Option<RestorePoint>,
    /// `current` came back by a rollback, so another has nothing to do.
    pub rolled_back: bool,
    /// When the last change of version was taken back, if it was.
    pub rolled_back_at: Option<jiff::Timestamp>,
    pub failed: Vec<FailedVersion>,
    /// The version that someone has rolled back from, to which no channel may take the host again.
    pub left_by_hand: Option<Version>,
    /// Stands for the program's file as we installed it, which spares hashing it.
    pub program_stamp: Option<String>,
    /// The file holds credentials, which reading it has masked. Saving removes them.
    #[serde(skip)]
    pub exposes_credentials: bool,
}

pub fn program_stamp() -> Option<String> {
    let found = std::fs::metadata(paths::BINARY).ok()?;
    Some(format!(
        "{} {} {} {}",
        found.ino(),
        found.len(),
        found.ctime(),
        found.ctime_nsec()
    ))
}

impl Journal {
    /// Whether nothing has touched the program since `current` was installed.
    pub fn knows_the_program(&self) -> bool {
        self.program_stamp.is_some() && self.program_stamp == program_stamp()
    }

    pub fn failure_of(&self, version: &Version) -> Option<&FailedVersion> {
        self.failed.iter().find(|failed| failed.version == *version)
    }

    pub fn load(root: &Root) -> Result<Self> {
        let mut journal: Self = state_file::load(root, paths::JOURNAL)?.unwrap_or_default();
        journal.mask_credentials();
        Ok(journal)
    }

    /// Release 2.0.0 stored an address's user name, which may be a token.
    fn mask_credentials(&mut self) {
        let mut releases = Vec::from_iter(&mut self.current);
        let mut restore_points = Vec::from_iter(&mut self.previous);
        if let Some(pending) = &mut self.pending {
            releases.push(&mut pending.to);
            restore_points.extend(&mut pending.from);
        }
        releases.extend(restore_points.into_iter().map(|point| &mut point.release));
        for release in releases {
            let masked = credentials::masked_list(&release.source);
            self.exposes_credentials |= masked != release.source;
            release.source = masked;
        }
    }

    pub fn save(&self) -> Result<()> {
        let is_private = self
            .pending
            .as_ref()
            .is_some_and(|pending| pending.config.is_some())
            && change::is_private();
        state_file::save_with_mode(paths::JOURNAL, files::mode(is_private), self)
    }

    /// `current`, unless someone has installed another version since.
    pub fn release_of(&self, version: &Version) -> Option<&Release> {
        self.current
            .as_ref()
            .filter(|current| current.version == *version)
    }
}

#[test]
fn every_released_format_opens_whole() {
    state_file::assert_opens_whole_as::<Journal>("journal.json", |stored| {
        // It said how to take back a file that is now written only after the package.
        stored["pending"]
            .as_object_mut()
            .map(|pending| pending.remove("replaced_config"));
    });
}
