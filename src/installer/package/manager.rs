//! What the lifecycle needs of dpkg and of rpm, for our one package. This module starts the
//! package manager, and looks whether the package's files are there.

use super::{Architecture, Identity, VerifiedPackage};
use crate::host::distro::Format;
use crate::sys::{files, lock, lock::Lock, process::Output, process::Program};
use crate::types::{Error, Progress, Result, Span, Version, paths};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// How dpkg, old and new, and rpm say that their database is locked.
const LOCK_COMPLAINTS: [&str; 3] = [
    "is locked by another",
    "was locked by another",
    ".rpm.lock (Resource temporarily unavailable)",
];

/// Minimal images tell the package manager to leave these out.
const OPTIONAL_DIRS: [&str; 5] = [
    "/usr/share/doc",
    "/usr/share/man",
    "/usr/share/info",
    "/usr/share/locale",
    "/usr/share/lintian",
];

/// Where a package manager and the scripts of our package write.
pub const PACKAGE_FOLDERS: [&str; 9] = [
    "/usr/bin",
    "/usr/share",
    "/lib/systemd/system",
    "/etc/systemd/system",
    paths::SYSOP_DIR,
    paths::CONFIG_DIR,
    paths::STATE_DIR,
    "/var/lib/dpkg",
    "/var/lib/rpm",
];

#[derive(Clone, Debug)]
pub struct OwnedFile {
    pub path: PathBuf,
    pub is_config: bool,
}

#[derive(Clone, Debug)]
pub struct Installed {
    pub identity: Identity,
    pub ours: bool,
    /// What an interrupted package manager left, such as "half-configured".
    pub unfinished: Option<String>,
    /// Whether dpkg is told to keep this version. `PackageManager::hold` also knows rpm's locks.
    pub marked_held: bool,
    /// Directories too.
    pub files: Vec<OwnedFile>,
}

impl Installed {
    pub(super) fn new(
        format: Format,
        version: &str,
        architecture: &str,
        provides: &str,
    ) -> Result<Self> {
        let version = version.parse().map_err(|cause| {
            Error::failed(format!(
                "the installed {} has an unknown kind of version: {cause}",
                paths::PACKAGE
            ))
            .hint("remove it with `rdma-agent uninstall`")
        })?;
        let identity = Identity {
            version,
            format,
            architecture: Architecture::named(architecture),
        };
        let ours = provides.contains(super::MARKER);
        Ok(Self {
            identity,
            ours,
            unfinished: None,
            marked_held: false,
            files: Vec::new(),
        })
    }

    pub fn version(&self) -> &Version {
        &self.identity.version
    }

    /// The version, unless the package manager was interrupted while it worked on the package.
    pub fn finished_version(&self) -> Option<&Version> {
        match self.unfinished {
            None => Some(self.version()),
            Some(_) => None,
        }
    }

    /// Whether this is the vendor's 1.0.x, a one-shot whose settings do not persist.
    pub fn is_legacy(&self) -> bool {
        !self.ours && self.version().is_legacy()
    }

    pub fn owns(&self, path: &Path) -> bool {
        // With a merged /usr, systemd and the package name one file in two ways.
        let unmerged = |path: &Path| Path::new("/").join(path.strip_prefix("/usr").unwrap_or(path));
        self.files
            .iter()
            .any(|file| unmerged(&file.path) == unmerged(path))
    }

    /// The agent needs nothing of its own in /usr/share, so an image may leave out any of it.
    fn is_optional(&self, path: &Path) -> bool {
        (self.ours && path.starts_with("/usr/share"))
            || OPTIONAL_DIRS.iter().any(|dir| path.starts_with(dir))
    }

    /// The files and links, without the folders. To the package, /lib is a folder.
    pub fn plain_files(&self) -> Vec<PathBuf> {
        let paths = self.files.iter().map(|file| file.path.clone());
        paths.filter(|path| !path.is_dir()).collect()
    }

    pub fn missing_files(&self) -> Vec<&Path> {
        let required = self
            .files
            .iter()
            .filter(|file| !file.is_config)
            .map(|file| file.path.as_path());
        required
            .filter(|path| !self.is_optional(path) && !files::is_present(path))
            .collect()
    }
}

/// The right to run the package manager, which ends when this is dropped.
pub struct PackageLock<'a> {
    pub(super) _lock: Option<Lock>,
    pub(super) database_lock: PathBuf,
    pub(super) wait: Span,
    pub(super) progress: &'a dyn Progress,
}

/// Whether a removal also drops the package's own configuration files.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Purge {
    No,
    Yes,
}

/// Variables for the package's scripts.
pub type ScriptEnv<'a> = &'a [(&'a str, &'a str)];

pub trait PackageManager: Sync {
    fn format(&self) -> Format;

    fn installed(&self) -> Result<Option<Installed>>;

    /// If the operator has pinned the installed version, the command that lifts the pin.
    fn hold(&self, installed: &Installed) -> Option<String>;

    /// The installed package's scripts, each beginning with its `#!` line.
    fn scripts(&self) -> Result<Vec<(&'static str, String)>>;

    fn lock<'a>(&self, wait: Span, progress: &'a dyn Progress) -> Result<PackageLock<'a>>;

    /// Whether the host takes only signed packages, and this one has no signature that it trusts.
    fn refuses_as_unsigned(&self, _package: &VerifiedPackage) -> bool {
        false
    }

    /// Whether the installed program differs from the one in its package.
    fn has_changed_program(&self) -> bool {
        let verify = match self.format() {
            Format::Deb => Program::new("dpkg").args(["--verify"]),
            Format::Rpm => Program::new("rpm").args(["--verify", "--nodeps", "--noscripts"]),
        };
        // Both put a 5 in the third column for another digest.
        let is_changed = |line: &str| line.ends_with(paths::BINARY) && line.get(2..3) == Some("5");
        verify
            .args([paths::PACKAGE])
            .output()
            .is_ok_and(|answer| answer.stdout.lines().any(is_changed))
    }

    /// Installs, reinstalls, upgrades or downgrades.
    fn install(&self, lock: &PackageLock, package: &VerifiedPackage, env: ScriptEnv) -> Result<()>;

    /// Does nothing if the package is not there. After a failure it is not marked for removal.
    fn remove(&self, lock: &PackageLock, purge: Purge, env: ScriptEnv) -> Result<()>;
}

pub(super) fn was_locked_out(answer: &Output) -> bool {
    LOCK_COMPLAINTS
        .iter()
        .any(|words| answer.stderr.contains(words))
}

impl PackageLock<'_> {
    /// A run that changes the host. Neither program waits for its database's lock, and another
    /// can still get in first, so this tries again.
    pub(super) fn run(&self, program: &str, env: ScriptEnv, args: &[&OsStr]) -> Result<()> {
        let deadline = Instant::now() + self.wait.0;
        loop {
            // The deadline is long, because killing it does more harm than waiting.
            let mut command = Program::new(program)
                .args(args)
                .timeout(Duration::from_secs(30 * 60));
            for (name, value) in env {
                command = command.env(name, value);
            }
            let answer = command.output()?;
            if answer.succeeded() {
                for line in answer.stdout.lines() {
                    self.progress.detail(line);
                }
                return Ok(());
            }
            if !was_locked_out(&answer) || Instant::now() >= deadline {
                return Err(
                    Error::failed(format!("{program} failed")).with_output(&answer.last_lines())
                );
            }
            lock::wait_until_free(&self.database_lock, self.wait, self.progress)?;
        }
    }
}
