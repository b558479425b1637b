//! What every lifecycle command starts with: the package manager, our own lock and the journal.
//! It creates the lock file, and stores again what release 2.0.0 stored with credentials exposed.

use super::journal::Journal;
use crate::host::distro::{Distro, Format};
use crate::installer::package::manager::{PackageLock, PackageManager};
use crate::installer::package::{Dpkg, Rpm};
use crate::installer::repo::Trust;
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

fn manager_for(format: Format) -> &'static dyn PackageManager {
    match format {
        Format::Deb => &Dpkg,
        Format::Rpm => &Rpm,
    }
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
        let mut session = Self::without_journal(options)?;
        let root = Root::live();
        session.journal = Journal::load(&root)?;
        if !session.may_write() {
            return Ok(session);
        }
        if session.journal.exposes_credentials {
            session.warn_of_credentials(paths::JOURNAL, session.journal.save());
        }
        if let Ok(Some(trust)) = Trust::load(&root)
            && trust.exposes_credentials(&root)
        {
            session.warn_of_credentials(paths::TRUST, trust.save());
        }
        Ok(session)
    }

    fn warn_of_credentials(&self, path: &str, saved: Result<()>) {
        self.progress.warn(&match saved {
            Ok(()) => format!("{path} held an address's credentials, which every user could read; they are hidden \
                 from here on, but replace them if they are secret"),
            Err(error) => format!("every user can read the credentials in {path}: {error}"),
        });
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
