//! What every lifecycle command starts with: the package manager, our own lock and the journal.
//! It creates only the lock file, and has `exposed_credentials` repair the stored files.

use super::exposed_credentials;
use super::journal::Journal;
use crate::host::distro::{Distro, Format};
use crate::installer::package::manager::{PackageLock, PackageManager};
use crate::installer::package::manager_for;
use crate::sys::{self, Root, lock::Lock, signals};
use crate::types::{Progress, Result, Span, paths};

#[derive(Clone, Copy)]
pub struct CommandOptions<'a> {
    pub format: Option<Format>,
    pub dry_run: bool,
    /// For locks, and for the old agent to finish its work.
    pub wait: Span,
    /// How long a new version's service must stay up.
    pub settle: Span,
    pub progress: &'a dyn Progress,
}

pub fn manager_of_host(format: Option<Format>) -> Result<&'static dyn PackageManager> {
    Distro::detect(&Root::live(), format)
        .supported_format()
        .map(manager_for)
}

pub struct Session<'a> {
    pub options: CommandOptions<'a>,
    pub progress: &'a dyn Progress,
    pub manager: &'static dyn PackageManager,
    pub journal: Journal,
    /// Held unless this is a dry run, or the user is not root.
    lock: Option<Lock>,
}

impl<'a> Session<'a> {
    /// With an empty journal, for a command that must work when the real one is damaged.
    pub fn without_journal(options: CommandOptions<'a>) -> Result<Self> {
        let progress = options.progress;
        let distro = Distro::detect(&Root::live(), options.format);
        let manager = manager_for(distro.supported_format()?);
        if let Some(warning) = &distro.warning {
            progress.warn(warning);
        }
        let mut lock = None;
        if !options.dry_run && sys::is_root() {
            lock = Some(Lock::transient(
                paths::LIFECYCLE_LOCK,
                options.wait,
                progress,
            )?);
            signals::survive_hangup()?;
            exposed_credentials::hide(progress);
        }
        Ok(Self {
            options,
            progress,
            manager,
            journal: Journal::default(),
            lock,
        })
    }

    pub fn open(options: CommandOptions<'a>) -> Result<Self> {
        let session = Self::without_journal(options)?;
        Ok(Self {
            journal: Journal::load(&Root::live())?,
            ..session
        })
    }

    pub fn may_write(&self) -> bool {
        self.lock.is_some()
    }

    pub fn lock_packages(&self) -> Result<PackageLock<'a>> {
        self.manager.lock(self.options.wait, self.progress)
    }

    pub fn lock_packages_unless_dry(&self) -> Result<Option<PackageLock<'a>>> {
        if !self.may_write() {
            return Ok(None);
        }
        self.lock_packages().map(Some)
    }
}
