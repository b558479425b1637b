//! What the operator asked for. This module holds data only.

use crate::agent::config::Config;
use crate::installer::package::Manuals;
use crate::installer::repo::channel::ChannelName;
use crate::installer::repo::source;
use crate::types::{Progress, Result, Span, Version, VersionRequest};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Command {
    #[default]
    Install,
    /// Needs an installed version, and never starts a service that was stopped.
    Upgrade,
}

/// The part of a request that the planners read.
#[derive(Debug, Clone, Default)]
pub struct Choices {
    pub command: Command,
    pub config: Option<Config>,
    pub allow_downgrade: bool,
    pub import_scripts: bool,
    pub accept_programmable_cc: bool,
    /// Goes on although the rehearsal shows a write to a NIC.
    pub accept_changes: bool,
    pub trial: Option<Span>,
}

/// An `install` or an `upgrade`.
pub struct InstallRequest {
    pub choices: Choices,
    pub version: Option<VersionRequest>,
    pub source: source::Flags,
    /// The NAME of `--config repo:NAME`. Once fetched, it becomes `Choices::config`.
    pub signed_config: Option<String>,
    /// With no version and no package, the channel that the host remembers takes its place.
    pub channel: Option<ChannelName>,
    pub follow: bool,
    /// The timer asks, so a hold or a trial is a reason to wait.
    pub is_unattended: bool,
    pub if_needed: bool,
    pub manuals: fn() -> Result<Manuals>,
}

impl InstallRequest {
    pub(super) fn is_exact(&self) -> bool {
        self.version.as_ref().is_some_and(VersionRequest::is_exact)
    }

    pub(super) fn admits(&self, version: &Version) -> bool {
        self.version
            .as_ref()
            .is_none_or(|wanted| wanted.matches(version))
    }
}

/// Whether `rollback` may go to a version that its publisher has withdrawn.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Yanked {
    Refuse,
    Allow,
}

pub struct RollbackRequest {
    pub yanked: Yanked,
    /// Goes back only from this version.
    pub from: Option<VersionRequest>,
    /// Why the installed release has failed its trial.
    pub failure: Option<String>,
}

/// What `uninstall` does with the configuration, state and logs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Data {
    Keep,
    Purge,
}

/// What `uninstall` does with the network's settings.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Settings {
    Leave,
    /// Puts them back to what they were before the agent's first write.
    Restore,
}

#[derive(Debug, Clone, Copy)]
pub struct Removal {
    pub data: Data,
    pub settings: Settings,
}

/// Brings back every paused port. That code lies above the installer, so the caller lends it.
pub type ResumePorts = fn(&dyn Progress) -> Result<()>;
