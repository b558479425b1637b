//! Read-only access to the files of this host, or of a captured tree given with `--sysroot`.
//!
//! Code that reads through a `Root` works on both. In a captured tree, links resolve as they would
//! in a chroot, so that nothing outside the tree is ever read.

use super::decode;
use super::files;
use crate::types::{Error, Result};
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, io};

const MAX_LINKS: u32 = 40;
const MAX_FILE: u64 = 16 << 20;

#[derive(Debug, Clone, Default)]
pub struct Root {
    /// The folder of the captured tree, or `None` for this host.
    captured: Option<PathBuf>,
    /// Where accesses are recorded, during `trace`.
    trail: Option<Arc<Mutex<Trail>>>,
}

/// Every path that was looked at, and whether its content was read. No path has a link among its
/// parents.
pub type Trail = BTreeMap<PathBuf, bool>;

#[derive(PartialEq)]
enum Access {
    Seen,
    Read,
}

impl Root {
    pub fn live() -> Self {
        Self::default()
    }

    pub fn captured(dir: &Path) -> Result<Self> {
        if !dir.is_dir() {
            return Err(
                Error::usage(format!("--sysroot {} is not a directory", dir.display()))
                    .hint("unpack the capture, and name the folder that holds sys/ and etc/"),
            );
        }
        Ok(Self {
            captured: Some(dir.into()),
            trail: None,
        })
    }

    /// Runs `reader` on this host as if it were a capture, to learn what a capture must hold.
    pub fn trace(reader: impl FnOnce(&Self)) -> Trail {
        let trail = Arc::default();
        reader(&Self {
            captured: Some("/".into()),
            trail: Some(Arc::clone(&trail)),
        });
        std::mem::take(&mut trail.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn record(&self, path: &Path, access: Access) {
        let Some(trail) = &self.trail else {
            return;
        };
        let mut trail = trail.lock().unwrap_or_else(PoisonError::into_inner);
        let was_read = trail.entry(path.into()).or_default();
        *was_read |= access == Access::Read;
    }

    pub fn is_live(&self) -> bool {
        self.captured.is_none()
    }

    /// The path without links, as the inspected host would see it.
    pub fn resolve(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        match &self.captured {
            None => fs::canonicalize(path),
            Some(base) => Ok(Path::new("/").join(self.resolve_below(base, path.as_ref())?)),
        }
    }

    /// Where this process finds the inspected host's `path`.
    pub fn locate(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        match &self.captured {
            None => Ok(path.as_ref().into()),
            Some(base) => Ok(base.join(self.resolve_below(base, path.as_ref())?)),
        }
    }

    pub fn bytes(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let path = self.locate(path)?;
        // Opening a FIFO or device in someone else's capture could block for ever.
        if !self.is_live() && !path.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        self.record(&path, Access::Read);
        files::read_limited(fs::File::open(path)?, MAX_FILE)
    }

    /// The trimmed content of a text file.
    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<String> {
        Ok(decode::text(&self.bytes(path)?).trim().to_owned())
    }

    /// Like `read`, for a file that may well be absent.
    pub fn text(&self, path: impl AsRef<Path>) -> Option<String> {
        self.read(path).ok()
    }

    pub fn number<T: std::str::FromStr>(&self, path: impl AsRef<Path>) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    pub fn hex(&self, path: impl AsRef<Path>) -> Option<u32> {
        u32::from_str_radix(self.text(path)?.trim_start_matches("0x"), 16).ok()
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.locate(path).is_ok_and(|path| path.exists())
    }

    /// The last component of a link's target, which need not exist.
    pub fn link_name(&self, path: impl AsRef<Path>) -> Option<String> {
        let path = path.as_ref();
        let link = self.locate(path.parent()?).ok()?.join(path.file_name()?);
        let target = fs::read_link(&link).ok()?;
        self.record(&link, Access::Seen);
        Some(target.file_name()?.to_string_lossy().into_owned())
    }

    /// The names in a folder, with `mlx5_2` before `mlx5_10`. An unreadable folder has none.
    pub fn list(&self, dir: impl AsRef<Path>) -> Vec<String> {
        let Ok(entries) = self.locate(dir).and_then(fs::read_dir) else {
            return Vec::new();
        };
        let mut names = Vec::new();
        for entry in entries.flatten() {
            self.record(&entry.path(), Access::Seen);
            names.push(entry.file_name().to_string_lossy().into_owned());
        }
        // Among names that differ only in their final number, the shorter number is the smaller.
        names.sort_by_cached_key(|name| {
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
            (stem.to_owned(), name.len(), name.clone())
        });
        names
    }

    /// The `*.conf` files of a drop-in folder, in the order in which programs read them.
    pub fn drop_ins(&self, dir: impl AsRef<Path>) -> Vec<PathBuf> {
        let mut files: Vec<_> = self
            .list(&dir)
            .iter()
            .filter(|name| name.ends_with(".conf"))
            .map(|name| dir.as_ref().join(name))
            .collect();
        files.sort();
        files
    }

    /// The path without links, relative to the captured tree at `base`.
    fn resolve_below(&self, base: &Path, path: &Path) -> io::Result<PathBuf> {
        let mut walk = Walk::default();
        self.follow(base, path, &mut walk)?;
        Ok(walk.position)
    }

    /// Moves the walk along `path`, and along each link that it meets.
    fn follow(&self, base: &Path, path: &Path, walk: &mut Walk) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::RootDir => walk.position.clear(),
                // At the top of the tree this does nothing, as in a chroot.
                Component::ParentDir => {
                    walk.position.pop();
                }
                Component::Normal(name) => {
                    let entry = base.join(&walk.position).join(name);
                    let is_link = entry.symlink_metadata()?.is_symlink();
                    self.record(&entry, Access::Seen);
                    if !is_link {
                        walk.position.push(name);
                        continue;
                    }
                    walk.links_followed += 1;
                    if walk.links_followed > MAX_LINKS {
                        return Err(nix::errno::Errno::ELOOP.into());
                    }
                    self.follow(base, &fs::read_link(entry)?, walk)?;
                }
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Ok(())
    }
}

/// How far the resolving of one path has come.
#[derive(Default)]
struct Walk {
    /// Relative to the top of the captured tree.
    position: PathBuf,
    links_followed: u32,
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn links_resolve_as_in_a_chroot() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("etc")).unwrap();
        fs::write(dir.path().join("etc/passwd"), "inside\n").unwrap();
        symlink("/etc/passwd", dir.path().join("absolute")).unwrap();
        symlink("../../../../etc/passwd", dir.path().join("climbing")).unwrap();
        symlink("loop", dir.path().join("loop")).unwrap();
        let root = Root::captured(dir.path()).unwrap();
        assert_eq!(root.read("/absolute").unwrap(), "inside");
        assert_eq!(root.read("/climbing").unwrap(), "inside");
        assert!(root.read("/loop").is_err());
    }
}
