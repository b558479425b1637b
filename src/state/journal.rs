//! What is installed, what was before it, and the change of version that is under way.

use crate::sys::Root;
use crate::types::{Result, Sha256, Version, paths};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub version: Version,
    pub ours: bool,
    /// Also names its file in the cache.
    pub sha256: Sha256,
    pub source: String,
}

/// What the operator wants of the service.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct UnitState {
    pub enabled: bool,
    pub active: bool,
}

/// All that it takes to go back.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub release: Release,
    /// The unit that the package ran, if it had one of its own.
    pub unit: Option<String>,
    pub backup: PathBuf,
    /// The members of the backup that the package did not own.
    pub unowned: Vec<PathBuf>,
    pub check_passed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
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
    #[serde(other)]
    None,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Transaction {
    pub action: Action,
    pub started: jiff::Timestamp,
    pub to: Release,
    pub from: Option<Snapshot>,
    pub unit: UnitState,
    /// The configuration to write before the switch.
    pub config: Option<String>,
    /// Set, to the reason, once `to` is given up and `from` is being put back.
    pub going_back: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Journal {
    pub pending: Option<Transaction>,
    /// What we installed last. The package database has the last word on the version.
    pub current: Option<Release>,
    pub previous: Option<Snapshot>,
    /// `current` came back by a rollback, so another has nothing to do.
    pub rolled_back: bool,
}

impl Journal {
    pub fn load(root: &Root) -> Result<Self> {
        super::load(root, paths::JOURNAL).map(Option::unwrap_or_default)
    }

    pub fn save(&self) -> Result<()> {
        super::save(paths::JOURNAL, self)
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
    super::assert_opens_whole::<Journal>("journal.json");
}
