//! What every lifecycle command starts with: the package manager, the lock and the journal.

use crate::host::distro::{Distro, Format};
use crate::package::manager::{self, Installed, PackageManager, Turn};
use crate::state::journal::Journal;
use crate::sys::{self, Root, lock::Lock, signals};
use crate::types::{Error, Progress, Result, Span, paths};

#[derive(Clone, Copy)]
pub struct Options<'a> {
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
        .map(manager::for_format)
}

pub struct Session<'a> {
    pub options: Options<'a>,
    pub progress: &'a dyn Progress,
    pub manager: &'static dyn PackageManager,
    pub journal: Journal,
    /// Held unless this is only a plan.
    lock: Option<Lock>,
}

impl<'a> Session<'a> {
    /// With an empty journal, for a command that must work when the real one is damaged.
    pub fn without_journal(options: Options<'a>) -> Result<Self> {
        let (progress, distro) = (
            options.progress,
            Distro::detect(&Root::live(), options.format),
        );
        let manager = manager::for_format(distro.supported_format()?);
        distro
            .warning
            .iter()
            .for_each(|warning| progress.warn(warning));
        let may_write = !options.dry_run && sys::is_root();
        let lock = may_write
            .then(|| Lock::transient(paths::LIFECYCLE_LOCK, options.wait, progress))
            .transpose()?;
        if may_write {
            signals::survive_hangup()?;
        }
        Ok(Self {
            options,
            progress,
            manager,
            journal: Journal::default(),
            lock,
        })
    }

    pub fn open(options: Options<'a>) -> Result<Self> {
        let session = Self::without_journal(options)?;
        Ok(Self {
            journal: Journal::load(&Root::live())?,
            ..session
        })
    }

    pub fn may_write(&self) -> bool {
        self.lock.is_some()
    }

    pub fn wait_for_turn(&self) -> Result<Turn<'a>> {
        self.manager.wait_for_turn(self.options.wait, self.progress)
    }

    pub fn respect_hold(&self, installed: &Installed) -> Result<()> {
        self.manager.hold(installed).map_or(Ok(()), |release| {
            Err(Error::failed(format!(
                "{} is held at {}",
                paths::PACKAGE,
                installed.version()
            ))
            .hint(format!("if it may change, run `{release}` first")))
        })
    }
}
