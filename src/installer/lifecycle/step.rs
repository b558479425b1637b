//! The steps that plans are made of, and how each reads. This module holds data only;
//! `execute` carries the steps out. Every step is safe to repeat.

use super::journal::{Release, RestorePoint, UnitState};
use super::request::Data;
use crate::installer::package::Identity;
use crate::installer::package::manager::Purge;
use crate::types::{Span, Version, paths, text};
use std::path::PathBuf;

/// A configuration to put in force.
#[derive(Debug, Clone, PartialEq)]
pub struct NewConfig {
    pub text: String,
    pub origin: Option<String>,
    /// What its recipe stands for.
    pub recipe: Option<serde_json::Value>,
    /// How the plan says that the file is written. `None` if it holds the text already.
    pub line: Option<String>,
}

impl NewConfig {
    pub fn of(transaction: &super::journal::Transaction) -> Option<Self> {
        Some(Self {
            text: transaction.config.clone()?,
            origin: Some("the journal".into()),
            recipe: transaction.recipe.clone(),
            line: None,
        })
    }
}

/// Enough of the installed package to tell whether another program has changed it.
#[derive(Debug, Clone, PartialEq)]
pub struct Fingerprint {
    pub identity: Identity,
    pub unfinished: Option<String>,
}

/// The installed release, which a `RestorePoint` is to be made of.
#[derive(Debug, Clone, PartialEq)]
pub struct Backup {
    pub version: Version,
    /// The journal's record of it. Without one, the package is rebuilt from its files.
    pub known_release: Option<Release>,
    pub unit: Option<String>,
    pub check_passed: bool,
    /// The configuration that describes a vendor's host, by which its faults are listed.
    pub carried_config: Option<String>,
    /// The one that comes with the change, whose rails are looked at too.
    pub new_config: Option<String>,
}

/// What to do when the package manager succeeds, but files of the package are missing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OnIncomplete {
    Retry,
    /// A vendor's removal script runs after the new files are there, on a reinstall too.
    RemoveAndRetry,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Placement {
    /// The file and its source, as a person reads them.
    pub label: String,
    /// Tells our package's scripts whether to enable and start the service.
    pub unit: UnitState,
    pub on_incomplete: OnIncomplete,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Restart {
    Always,
    /// Only if the service is down, or runs a binary that has been replaced.
    IfNeeded,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Refuses if the installed package is not the one that was observed.
    RequireSamePackage(Fingerprint),
    RequireSpace(&'static str, u64),
    RequireFile(PathBuf),
    KeepRestorePoint(Backup),
    /// Writes the configuration that a vendor's scripts suggest, where nothing reads it.
    WriteProposal(String),
    /// Copies the configuration to where the displaced one is kept.
    SetConfigAside,
    /// Puts the restore point's configuration back in force, through the gate.
    ReturnToOldConfig,

    /// Verifies a package in the cache, for the next `InstallPackage`.
    OpenPackage(Release),
    /// Forgets what was in force before a removal, and writes the file, which stays if the gate refuses it.
    WriteFirstConfig(String),
    /// Puts it in force through the gate. If the service is not to run, it only writes the file.
    Configure(NewConfig, UnitState),
    /// Stores the management path while it is known, for the service's first pass.
    RememberManagementPath(Option<String>),
    /// Keeps a copy of this program, since a vendor's package has none, and a half-installed one of ours may not run.
    KeepSpareBinary,
    /// Saves the files that no package owns but a removal script deletes: other people's in the
    /// vendor's folder, and those that `doctor --fix` wrote.
    ShelterFiles,
    InstallPackage(Placement),
    /// Puts back those of the sheltered files that are gone.
    ReturnShelteredFiles,
    ReloadUnits,
    /// Disables and stops the unit of the package that left, unless the new package has it too.
    RetireUnit(String),
    /// Disables and stops a unit if its file is gone. Another vendor may have one of that name.
    RetireOrphanUnit(&'static str),
    /// Deletes the hook that restarts the unit of 1.0.x, unless the new package has that unit.
    RetireHook,
    /// Puts back other people's files that the old package's removal script deleted.
    RestoreUnownedFiles,
    /// Puts the unit of the package that was just installed into this state.
    SetUnit(UnitState, Restart),
    StartUnit(&'static str, UnitState),
    RestartUnit(&'static str, UnitState),

    /// Verifies the restore point's package, for the next two.
    OpenPreviousPackage,
    /// Installs it, unless it is whole where it was.
    PutPackageBack(Placement),
    /// Writes its program and its unit, for when the package manager will not.
    PutProgramBack,
    /// Stops the service if it runs a program that is gone.
    StopReplacedService,
    StopUnit(&'static str),
    /// Deletes the rules that a release before 2.2.0 would not know for its own, unless a service runs.
    RemoveNewerRules,
    /// Undoes what has been put in force since the restore point.
    TakeBackConfig,
    /// Puts back the restore point's configuration and state.
    RestoreState,
    /// Puts back the old package's files with their local edits, and whatever else is missing.
    RestoreFiles,
    /// Gives the checker this long to pass. It is no failure if it does not.
    WaitForCheck(Span),

    /// Saves files that no package owns where even a purge leaves them.
    RescueFiles(Vec<PathBuf>),
    ReturnRescuedFiles,
    /// Saves the package's files, since a removal that fails may have deleted some.
    KeepPackageFiles(Vec<PathBuf>),
    ReturnPackageFiles,
    /// Brings back the paused ports, which are listed here.
    ResumePorts(Vec<String>),
    /// Puts a unit back as it was before a change that has failed.
    ReturnUnit(String, UnitState),
    Delete(PathBuf),
    /// Ends the trial, the channel's timer and a first boot that is still trying.
    EndOwnUnits,
    /// Disables a unit that is going away. A later `StopUnit` stops it.
    DisableUnit(&'static str),
    /// Puts back the settings from before the agent's first write, which are listed here.
    RestoreSettings(Vec<String>, Data),
    RemovePackage {
        /// False if at most its configuration files are left, which is not worth a line.
        is_listed: bool,
        purge: Purge,
        data: Data,
    },
    /// Deletes the files listed here, and any that the service wrote before it stopped.
    DeleteLeftovers(Data, Vec<PathBuf>),
    DeleteEmptyFolders(&'static [&'static str]),
    /// Makes what the package manager and its scripts did outlive a power cut.
    SyncToDisk,
    /// The failure of this step is reported at the end, and the following steps still run.
    BestEffort(Box<Step>),
}

impl Step {
    pub fn best_effort(self) -> Self {
        Self::BestEffort(Box::new(self))
    }

    /// The lines that a plan shows for this step. Most checks and bookkeeping have none.
    pub fn describe(&self, restore_point: Option<&RestorePoint>) -> Vec<String> {
        match self {
            Self::KeepRestorePoint(backup) => vec![format!(
                "keep {} and its configuration in {}",
                backup.version,
                paths::STATE_DIR
            )],
            Self::Configure(config, _) => config.line.iter().cloned().collect(),
            Self::InstallPackage(placement) | Self::PutPackageBack(placement) => {
                vec![format!("install {}", placement.label)]
            }
            Self::SetUnit(unit, _) => vec![format!(
                "leave the service {} and {}",
                if unit.enabled { "enabled" } else { "disabled" },
                if unit.active { "running" } else { "stopped" }
            )],
            Self::StartUnit(unit, _) => vec![format!("start {unit}")],
            Self::RestartUnit(unit, _) => vec![format!("restart {unit}")],
            Self::RestoreState => match restore_point {
                Some(point) => vec![format!(
                    "restore the configuration and state from {}",
                    point.backup.display()
                )],
                None => Vec::new(),
            },
            Self::RescueFiles(files) => vec![format!(
                "back up {} that no package owns to {}",
                text::count(files.len(), "file"),
                paths::RESCUE_DIR
            )],
            Self::ResumePorts(ports) => ports
                .iter()
                .map(|port| format!("resume the paused port {port}"))
                .collect(),
            Self::DisableUnit(unit) => vec![format!("stop and disable {unit}")],
            Self::RestoreSettings(settings, _) => settings
                .iter()
                .map(|setting| format!("restore {setting}"))
                .collect(),
            Self::RemovePackage {
                is_listed: true, ..
            } => vec![format!("remove the package {}", paths::PACKAGE)],
            Self::DeleteLeftovers(_, found) => found
                .iter()
                .map(|path| format!("delete {}", path.display()))
                .collect(),
            Self::BestEffort(step) => step.describe(restore_point),
            _ => Vec::new(),
        }
    }
}
