//! Read-only access to this host, or to a captured tree given with `--sysroot`.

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
    captured: Option<PathBuf>,
    trail: Option<Arc<Mutex<Trail>>>,
}

/// Every path that was looked at, without links in its parents, and whether its content was read.
pub type Trail = BTreeMap<PathBuf, bool>;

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

    /// Runs `reader` on this host as if it were a capture, to learn what a capture of it must hold.
    pub fn trace(reader: impl FnOnce(&Self)) -> Trail {
        let trail = Arc::default();
        reader(&Self {
            captured: Some("/".into()),
            trail: Some(Arc::clone(&trail)),
        });
        std::mem::take(&mut trail.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn note(&self, path: &Path, is_read: bool) {
        if let Some(trail) = &self.trail {
            *trail
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .entry(path.into())
                .or_default() |= is_read;
        }
    }

    pub fn is_live(&self) -> bool {
        self.captured.is_none()
    }

    /// `path` without links, as the inspected host would see it. Links never leave a captured tree.
    pub fn resolve(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        let Some(base) = &self.captured else {
            return fs::canonicalize(path);
        };
        let (mut resolved, mut links) = (PathBuf::new(), 0);
        self.follow(base, path.as_ref(), &mut resolved, &mut links)?;
        Ok(Path::new("/").join(resolved))
    }

    /// Where this process finds the inspected host's `path`.
    pub fn locate(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        match &self.captured {
            None => Ok(path.as_ref().into()),
            Some(base) => Ok(base.join(
                self.resolve(path)?
                    .components()
                    .skip(1)
                    .collect::<PathBuf>(),
            )),
        }
    }

    pub fn bytes(&self, path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
        let path = self.locate(path)?;
        // Opening a FIFO or device in someone else's capture could block for ever.
        if !self.is_live() && !path.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        self.note(&path, true);
        files::read_limited(fs::File::open(path)?, MAX_FILE)
    }

    pub fn read(&self, path: impl AsRef<Path>) -> io::Result<String> {
        Ok(files::decode(&self.bytes(path)?).trim().to_owned())
    }

    /// The trimmed content of a file that may well be absent.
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
        self.note(&link, false);
        Some(target.file_name()?.to_string_lossy().into_owned())
    }

    /// The names in a folder, with `mlx5_2` before `mlx5_10`; none if it cannot be read.
    pub fn list(&self, dir: impl AsRef<Path>) -> Vec<String> {
        let entries = self
            .locate(dir)
            .and_then(fs::read_dir)
            .into_iter()
            .flatten()
            .flatten();
        let mut names: Vec<_> = entries
            .inspect(|entry| self.note(&entry.path(), false))
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .collect();
        names.sort_by_cached_key(|name| {
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
            (stem.to_owned(), name.len(), name.clone())
        });
        names
    }

    /// The `*.conf` files of a folder that others drop files into, in the order in which they are read.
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

    fn follow(
        &self,
        base: &Path,
        path: &Path,
        resolved: &mut PathBuf,
        links: &mut u32,
    ) -> io::Result<()> {
        for component in path.components() {
            match component {
                Component::RootDir => resolved.clear(),
                Component::ParentDir => drop(resolved.pop()),
                Component::Normal(name) => {
                    let entry = base.join(&*resolved).join(name);
                    let is_link = entry.symlink_metadata()?.is_symlink();
                    self.note(&entry, false);
                    if !is_link {
                        resolved.push(name);
                        continue;
                    }
                    *links += 1;
                    if *links > MAX_LINKS {
                        return Err(nix::errno::Errno::ELOOP.into());
                    }
                    self.follow(base, &fs::read_link(entry)?, resolved, links)?;
                }
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
        Ok(())
    }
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
