//! Takes and waits for fcntl locks, the kind that dpkg and rpm use and that can name their
//! holder. It creates and deletes only lock files.

use super::files;
use crate::types::{Context, Error, Progress, Result, Span};
use nix::errno::Errno;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(10);

/// Held until dropped. The process must not open the same file again meanwhile, because closing
/// it would unlock.
pub struct Lock {
    _file: File,
    remove: Option<PathBuf>,
}

fn whole_file() -> libc::flock {
    libc::flock {
        l_type: libc::F_WRLCK as _,
        l_whence: libc::SEEK_SET as _,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    }
}

impl Lock {
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        if let Some(dir) = path.parent() {
            files::create_dir(dir)?;
        }
        let attempt = || -> std::io::Result<_> {
            let file = File::options()
                .write(true)
                .create(true)
                .truncate(false)
                .mode(files::PRIVATE)
                .open(path)?;
            match fcntl(&file, FcntlArg::F_SETLK(&whole_file())) {
                Err(Errno::EACCES | Errno::EAGAIN) => return Ok(None),
                other => other?,
            };
            // The holder before us may have removed the file that we opened.
            let inode = file.metadata()?.ino();
            if !fs::metadata(path).is_ok_and(|now| now.ino() == inode) {
                return Ok(None);
            }
            Ok(Some(Self {
                _file: file,
                remove: None,
            }))
        };
        attempt().cannot(format_args!("lock {}", path.display()))
    }

    pub fn take(path: impl AsRef<Path>, wait: Span, progress: &dyn Progress) -> Result<Self> {
        let path = path.as_ref();
        wait_for(path, wait, progress, || Self::try_take(path))
    }

    /// Leaves no file behind. Only for our own locks.
    pub fn transient(path: &str, wait: Span, progress: &dyn Progress) -> Result<Self> {
        Ok(Self::take(path, wait, progress)?.leaving_no_file(path))
    }

    pub fn leaving_no_file(mut self, path: &str) -> Self {
        self.remove = Some(path.into());
        self
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Some(path) = &self.remove {
            let _ = fs::remove_file(path);
        }
    }
}

/// Locks a file that is not ours, such as a tool that must not run twice at once. Closing the
/// returned file unlocks it.
pub fn take_turn(path: &Path, wait: Span) -> Result<File> {
    let file = files::open(path)?;
    let deadline = Instant::now() + wait.0;
    while let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
        if Instant::now() >= deadline {
            let message = format!("{} has been in use for {wait}", path.display());
            return Err(Error::temporary(message));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(file)
}

fn pid_of_holder(path: &Path) -> Option<libc::pid_t> {
    let mut probe = whole_file();
    fcntl(File::open(path).ok()?, FcntlArg::F_GETLK(&mut probe)).ok()?;
    (probe.l_type != libc::F_UNLCK as libc::c_short).then_some(probe.l_pid)
}

/// Names the other process that holds `path`.
pub fn holder(path: impl AsRef<Path>) -> Option<String> {
    let pid = pid_of_holder(path.as_ref())?;
    match fs::read_to_string(format!("/proc/{pid}/comm")) {
        Ok(name) => Some(format!("{} (pid {pid})", name.trim())),
        Err(_) => Some("another process".into()),
    }
}

/// Waits until `path` is free, and lets its holder go on whenever that has been stopped, as by Ctrl-Z.
pub fn urge_holder(path: &str) {
    while let Some(pid) = pid_of_holder(path.as_ref()) {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        if status.contains("\nState:\tT") {
            let _ = kill(Pid::from_raw(pid), Signal::SIGCONT);
        }
        std::thread::sleep(POLL);
    }
}

pub fn wait_until_free(path: impl AsRef<Path>, wait: Span, progress: &dyn Progress) -> Result<()> {
    let path = path.as_ref();
    wait_for(path, wait, progress, || match holder(path) {
        Some(_) => Ok(None),
        None => Ok(Some(())),
    })
}

fn wait_for<T>(
    path: &Path,
    wait: Span,
    progress: &dyn Progress,
    attempt: impl Fn() -> Result<Option<T>>,
) -> Result<T> {
    let deadline = Instant::now() + wait.0;
    let mut announced = None;
    loop {
        if let Some(done) = attempt()? {
            return Ok(done);
        }
        if let Some(holder) = holder(path) {
            if Instant::now() >= deadline {
                return Err(
                    Error::temporary(format!("{holder} holds {}", path.display()))
                        .hint("run the command again when it has finished, or raise --wait"),
                );
            }
            if announced.as_ref() != Some(&holder) {
                progress.step(&format!(
                    "waiting for {holder}, which holds {}",
                    path.display()
                ));
                announced = Some(holder);
            }
        }
        std::thread::sleep(POLL);
    }
}
