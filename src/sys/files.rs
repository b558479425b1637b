//! Reads, writes and deletes files. What it writes is whole or absent, whenever the power fails.

use super::draft::Draft;
use crate::types::{Context, Error, Result};
use indicatif::HumanBytes;
use nix::errno::Errno;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub const PUBLIC: u32 = 0o644;
pub const PRIVATE: u32 = 0o600;
pub const EXECUTABLE: u32 = 0o755;

pub fn mode(is_private: bool) -> u32 {
    if is_private { PRIVATE } else { PUBLIC }
}

pub fn is_root() -> bool {
    nix::unistd::geteuid().is_root()
}

pub fn read_limited(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(512);
    reader.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {}",
            HumanBytes(limit)
        )));
    }
    Ok(bytes)
}

pub fn open(path: impl AsRef<Path>) -> Result<File> {
    File::open(&path).cannot(format_args!("read {}", path.as_ref().display()))
}

pub fn read(path: impl AsRef<Path>, limit: u64) -> Result<Vec<u8>> {
    read_limited(open(&path)?, limit).cannot(format_args!("read {}", path.as_ref().display()))
}

pub fn read_text(path: impl AsRef<Path>, limit: u64) -> Result<String> {
    read(path, limit).map(|bytes| super::decode::text(&bytes))
}

/// Creates a folder and its parents, durably.
pub fn create_dir(dir: impl AsRef<Path>) -> Result<()> {
    let dir = dir.as_ref();
    let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !is_present(path);
    let missing: Vec<_> = dir.ancestors().take_while(is_missing).collect();
    let attempt = || -> io::Result<()> {
        fs::create_dir_all(dir)?;
        for created in missing {
            sync_folder_of(created)?;
        }
        Ok(())
    };
    attempt().cannot(format_args!("create {}", dir.display()))
}

/// Makes all that any program has written to the file systems of these paths outlive a power
/// cut. A plain sync would also wait for network file systems, which may hang.
pub fn sync_file_systems(paths: &[&str]) -> Result<()> {
    let mut synced = Vec::new();
    for path in paths {
        let existing = nearest_existing(Path::new(path));
        let mut attempt = || -> io::Result<()> {
            let file = File::open(existing)?;
            let device = file.metadata()?.dev();
            if !synced.contains(&device) {
                nix::unistd::syncfs(&file)?;
                synced.push(device);
            }
            Ok(())
        };
        attempt().cannot(format_args!("write {} to disk", existing.display()))?;
    }
    Ok(())
}

fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(path)
}

pub fn write(path: impl AsRef<Path>, mode: u32, bytes: impl AsRef<[u8]>) -> Result<()> {
    write_with(path, mode, |file| file.write_all(bytes.as_ref()))
}

pub fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>, mode: u32) -> Result<()> {
    let mut source = open(from)?;
    write_with(to, mode, |file| io::copy(&mut source, file).map(drop))
}

/// Replaces `path` atomically and durably, creating its folder if needed.
pub fn write_with(
    path: impl AsRef<Path>,
    mode: u32,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> Result<()> {
    let path = path.as_ref();
    let dir = folder_of(path);
    let is_special = |found: fs::Metadata| !found.is_file() && !found.is_symlink();
    // As root, `--out /dev/null` would replace the device itself.
    if dir == Path::new("/dev") || path.symlink_metadata().is_ok_and(is_special) {
        return Err(Error::failed(format!(
            "cannot write {}: it is not a regular file",
            path.display()
        ))
        .hint("name an ordinary file"));
    }
    create_dir(dir)?;
    let attempt = || {
        let mut draft = Draft::beside(path)?;
        fill(&mut draft.file)?;
        draft.file.set_permissions(Permissions::from_mode(mode))?;
        draft.file.sync_all()?;
        draft.rename_to(path)?;
        sync_folder_of(path)
    };
    attempt().cannot(format_args!("write {}", path.display()))
}

fn folder_of(path: &Path) -> &Path {
    match path.parent() {
        Some(dir) if !dir.as_os_str().is_empty() => dir,
        _ => Path::new("."),
    }
}

/// Makes the creation, renaming or removal of `path` outlive a power cut.
pub(super) fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(folder_of(path)).and_then(|folder| folder.sync_all()) {
        // Some file systems cannot sync a folder, and a drop box cannot be opened.
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::InvalidInput | io::ErrorKind::PermissionDenied
            ) =>
        {
            Ok(())
        }
        result => result,
    }
}

/// Writes to a kernel attribute, which must exist.
pub fn write_attribute(path: impl AsRef<Path>, value: &str) -> Result<()> {
    File::options()
        .write(true)
        .truncate(true)
        .open(&path)
        .and_then(|mut file| file.write_all(format!("{value}\n").as_bytes()))
        .cannot(format_args!("write {}", path.as_ref().display()))
}

/// The older half of a log that `append_bounded` keeps.
pub fn rotated(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().with_added_extension("1")
}

/// Appends lines to a log durably, moving it to `rotated` once it has reached `limit` bytes.
pub fn append_bounded(path: impl AsRef<Path>, lines: &str, limit: u64) -> Result<()> {
    let path = path.as_ref();
    create_dir(folder_of(path))?;
    let attempt = || {
        if fs::metadata(path).is_ok_and(|metadata| metadata.len() >= limit) {
            fs::rename(path, rotated(path))?;
        }
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .mode(PUBLIC)
            .open(path)?;
        // A line torn by a crash or a full disk must not swallow the next one.
        let mut last = [b'\n'];
        let length = file.metadata()?.len();
        if let Some(end) = length.checked_sub(1) {
            file.read_exact_at(&mut last, end)?;
        }
        let separator = if last == [b'\n'] { "" } else { "\n" };
        file.write_all(format!("{separator}{lines}").as_bytes())?;
        file.sync_data()?;
        if length == 0 {
            sync_folder_of(path)?;
        }
        Ok::<(), io::Error>(())
    };
    attempt().cannot(format_args!("write {}", path.display()))
}

pub fn truncate(path: &str, length: u64) -> Result<()> {
    let file = File::options().write(true).open(path);
    file.and_then(|file| file.set_len(length).and_then(|()| file.sync_all()))
        .cannot(format_args!("write {path}"))
}

/// Counts from 1 until `name` gives a path at which there is nothing.
pub fn first_free_name(name: impl Fn(u32) -> String) -> PathBuf {
    (1..)
        .map(name)
        .find(|path| !is_present(path))
        .unwrap_or_default()
        .into()
}

/// True for a dangling link too.
pub fn is_present(path: impl AsRef<Path>) -> bool {
    path.as_ref().symlink_metadata().is_ok()
}

/// Removes a file, link or tree, durably. One that is already gone is no error.
pub fn remove(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let Ok(found) = path.symlink_metadata() else {
        return Ok(());
    };
    let attempt = || {
        if found.is_dir() {
            fs::remove_dir_all(path)?;
        } else {
            fs::remove_file(path)?;
        }
        sync_folder_of(path)
    };
    attempt().cannot(format_args!("remove {}", path.display()))
}

/// Makes `path` a symbolic link, durably. A crash in between leaves nothing at `path`.
pub fn replace_with_link(path: &Path, target: &Path) -> Result<()> {
    remove(path)?;
    std::os::unix::fs::symlink(target, path)
        .and_then(|()| sync_folder_of(path))
        .cannot(format_args!("write {}", path.display()))
}

pub fn remove_if_empty(dirs: &[&str]) {
    for dir in dirs {
        let _ = fs::remove_dir(dir);
    }
}

/// The entries of a folder in name order; none if it cannot be read.
pub fn entries(dir: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(dir)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

/// Everything below `dir` that is not itself a folder. Links are not followed.
pub fn tree(dir: impl AsRef<Path>) -> Vec<PathBuf> {
    let walk = walkdir::WalkDir::new(dir)
        .follow_root_links(false)
        .sort_by_file_name()
        .into_iter()
        .flatten();
    walk.filter(|entry| !entry.file_type().is_dir())
        .map(walkdir::DirEntry::into_path)
        .collect()
}

/// Whether even root cannot write in the folder that is, or will hold, `path`.
pub fn is_read_only(path: &Path) -> bool {
    let answer = nix::unistd::access(nearest_existing(path), nix::unistd::AccessFlags::W_OK);
    // An immutable folder gives EPERM, and a mere lack of rights gives EACCES.
    matches!(answer, Err(Errno::EROFS | Errno::EPERM))
}

/// Whether even root can neither replace nor delete this file: it is immutable or append-only, or
/// something is mounted on it.
pub fn is_pinned(path: &Path) -> bool {
    use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags, statx};
    let pins = StatxAttributes::IMMUTABLE | StatxAttributes::APPEND | StatxAttributes::MOUNT_ROOT;
    statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
        .is_ok_and(|found| found.stx_attributes.intersects(pins))
}

/// Whether the file has exactly this content.
pub fn holds(path: impl AsRef<Path>, bytes: &[u8]) -> bool {
    read(path, bytes.len() as u64).is_ok_and(|found| found == bytes)
}

/// Refuses unless the file system that holds, or will hold, `path` has room.
pub fn require_space(path: impl AsRef<Path>, bytes: u64) -> Result<()> {
    const INODES: u64 = 64;
    let path = path.as_ref();
    let Some(stats) = path
        .ancestors()
        .find_map(|dir| nix::sys::statvfs::statvfs(dir).ok())
    else {
        return Ok(());
    };
    let blocks = if is_root() {
        stats.blocks_free()
    } else {
        stats.blocks_available()
    };
    let free = blocks.saturating_mul(stats.fragment_size());
    let shortage = if free < bytes {
        format!(
            "needs {} and has {} free",
            HumanBytes(bytes),
            HumanBytes(free)
        )
    } else if stats.files() > 0 && stats.files_free() < INODES {
        "has run out of inodes".into()
    } else {
        return Ok(());
    };
    Err(
        Error::failed(format!("not enough space: {} {shortage}", path.display()))
            .hint("free some space, then run the same command again"),
    )
}

/// Moves a finished file into place so that a crash leaves it whole or absent.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let attempt = || -> io::Result<()> {
        File::open(from)?.sync_all()?;
        std::fs::rename(from, to)?;
        sync_folder_of(to)
    };
    attempt().cannot(format_args!("write {}", to.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_writers_at_once_each_publish_a_whole_file() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        let slow_writer = |file: &mut File| {
            file.write_all(b"sl")?;
            write(&path, PUBLIC, "quick").unwrap();
            assert_eq!(fs::read(&path).unwrap(), b"quick");
            file.write_all(b"ow")
        };
        write_with(&path, PUBLIC, slow_writer).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"slow");
        assert_eq!(entries(dir.path()), [path]);
    }

    #[test]
    fn neither_a_killed_nor_a_failed_writer_leaves_a_draft() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("file");
        fs::write(dir.path().join(".file.0.new"), "torn").unwrap();
        write(&path, PUBLIC, "whole").unwrap();
        write_with(&path, PUBLIC, |_| Err(io::Error::other("full"))).unwrap_err();
        assert_eq!(fs::read(&path).unwrap(), b"whole");
        assert_eq!(entries(dir.path()), [path]);
    }
}
