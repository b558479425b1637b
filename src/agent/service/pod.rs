//! What the service watches in a pod, where no signal tells it of a change: the file of the
//! ConfigMap, and the folders that are mounted from the host. This module only reads.

use crate::agent::config::MAX_FILE;
use crate::host::processes;
use crate::sys::{Root, files};
use crate::types::{Error, Result, paths};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const POLL: Duration = Duration::from_secs(1);

/// Compares the content, since the kubelet replaces a link above the file and not the file itself.
pub struct FileWatch {
    path: PathBuf,
    seen: Option<Vec<u8>>,
}

impl FileWatch {
    pub fn start(named: Option<&Path>) -> Self {
        let path = named.unwrap_or(Path::new(paths::CONFIG));
        Self {
            path: path.into(),
            seen: files::read(path, MAX_FILE).ok(),
        }
    }

    /// A file that cannot be read, as in the moment of its replacement, is no change.
    pub fn has_changed(&mut self) -> bool {
        let now = files::read(&self.path, MAX_FILE).ok();
        if now.is_none() || now == self.seen {
            return false;
        }
        self.seen = now;
        true
    }
}

/// Removing the package deletes these folders on the host. The container keeps the dead ones
/// mounted, where its lock excludes nobody, and only a restart mounts new ones.
pub fn require_host_folders() -> Result<()> {
    for folder in [paths::RUN_DIR, paths::STATE_DIR, paths::LOG_DIR] {
        if std::fs::metadata(folder).is_ok_and(|found| found.nlink() == 0) {
            return Err(
                Error::temporary(format!("{folder} was deleted on the host"))
                    .hint("Kubernetes restarts this container, which mounts the folder again"),
            );
        }
    }
    Ok(())
}

/// Whether the host's unit runs a program that is not ours, and so takes none of our locks.
pub fn vendors_agent_runs(root: &Root) -> bool {
    let is_in_unit = |pid: &u32| {
        let groups = root.text(format!("/proc/{pid}/cgroup")).unwrap_or_default();
        groups
            .lines()
            .any(|line| line.ends_with(&format!("/{}", paths::UNIT)))
    };
    let is_ours = |pid: &u32| {
        root.text(format!("/proc/{pid}/cmdline"))
            .is_some_and(|words| words.starts_with(&format!("{}\0run", paths::BINARY)))
    };
    let members = Vec::from_iter(processes(root).map(|(pid, _)| pid).filter(is_in_unit));
    !members.is_empty() && !members.iter().any(is_ours)
}

#[test]
fn only_new_content_counts_as_a_change() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("config.toml");
    std::fs::write(&file, "one").unwrap();
    let mut watch = FileWatch::start(Some(&file));
    std::fs::remove_file(&file).unwrap();
    assert!(!watch.has_changed());
    std::fs::write(&file, "one").unwrap();
    assert!(!watch.has_changed());
    std::fs::write(&file, "two").unwrap();
    assert!(watch.has_changed());
    assert!(!watch.has_changed());
}
