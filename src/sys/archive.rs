//! Writes and opens tar.gz files, and puts the members of our own backups back on the host.

use super::files;
use crate::types::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt, fchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub type Builder<'a> = tar::Builder<GzEncoder<&'a mut File>>;

pub fn create(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut Builder) -> io::Result<()>,
) -> Result<()> {
    files::write_with(path, mode, |file| {
        let mut builder = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
        builder.follow_symlinks(false);
        builder.sparse(false);
        fill(&mut builder)?;
        builder.into_inner()?.finish().map(drop)
    })
}

pub fn open(path: &Path) -> Result<tar::Archive<GzDecoder<File>>> {
    Ok(tar::Archive::new(GzDecoder::new(files::open(path)?)))
}

/// The text of a host file in an archive of `back_up`, if it has that file.
pub fn text_of(path: &Path, member: &str) -> Result<Option<String>> {
    let mut archive = open(path)?;
    let mut find = || {
        for entry in archive.entries()? {
            let entry = entry?;
            if Path::new("/").join(entry.path()?) == Path::new(member) {
                return io::read_to_string(entry).map(Some);
            }
        }
        Ok(None)
    };
    find().cannot(format_args!("read {}", path.display()))
}

pub fn members(path: &Path) -> Result<Vec<PathBuf>> {
    let mut archive = open(path)?;
    let mut list = || -> io::Result<_> {
        archive
            .entries()?
            .map(|entry| Ok(Path::new("/").join(entry?.path()?)))
            .collect()
    };
    list().cannot(format_args!("read {}", path.display()))
}

/// Saves host files so that `tar -C / -xf` puts them back.
pub fn back_up(path: &Path, members: &[PathBuf]) -> Result<()> {
    create(path, files::PRIVATE, |builder| {
        for member in members {
            // tar cannot hold a socket.
            if member
                .symlink_metadata()
                .is_ok_and(|found| !found.file_type().is_socket())
            {
                let name = member.strip_prefix("/").unwrap_or(member);
                builder.append_path_with_name(member, name)?;
            }
        }
        Ok(())
    })
}

/// Puts back those members of one of our own backups that `is_wanted` picks by their absolute
/// path. Each file is replaced atomically and durably, and one that fails stops no other.
pub fn restore(path: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
    let mut archive = open(path)?;
    archive.set_preserve_permissions(true);
    archive.set_preserve_ownerships(true);
    let mut unpack = || -> io::Result<()> {
        let mut outcome = Ok(());
        for entry in archive.entries()? {
            let mut entry = entry?;
            let target = Path::new("/").join(entry.path()?);
            if is_wanted(&target) {
                outcome = outcome.and(restore_member(&mut entry, &target));
            }
        }
        outcome
    };
    unpack().cannot(format_args!("restore {}", path.display()))
}

fn restore_member(entry: &mut tar::Entry<impl io::Read>, target: &Path) -> io::Result<()> {
    let header = entry.header().clone();
    if !header.entry_type().is_file() {
        if entry
            .link_name()?
            .is_some_and(|link| target.read_link().is_ok_and(|found| found == link))
        {
            return Ok(());
        }
        // A link has no content that a power cut could lose.
        entry.unpack_in("/")?;
        return files::sync_folder_of(target);
    }
    let (mode, mut bytes) = (header.mode()? & 0o7777, Vec::new());
    entry.read_to_end(&mut bytes)?;
    // An equal file may be immutable, or on a full disk.
    let has_mode = |found: std::fs::Metadata| found.is_file() && found.mode() & 0o7777 == mode;
    if target.symlink_metadata().is_ok_and(has_mode) && files::holds(target, &bytes) {
        return Ok(());
    }
    let fill = |file: &mut File| {
        file.write_all(&bytes)?;
        fchown(
            &*file,
            header.uid()?.try_into().ok(),
            header.gid()?.try_into().ok(),
        )?;
        let age = Duration::from_secs(header.mtime()?);
        match SystemTime::UNIX_EPOCH.checked_add(age) {
            Some(time) => file.set_modified(time),
            None => Ok(()),
        }
    };
    files::write_with(target, mode, fill).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;
    use std::os::unix::fs::{MetadataExt, symlink};

    #[test]
    fn a_restore_brings_back_content_mode_and_links() {
        let dir = tempfile::tempdir().unwrap();
        let [backup, file, link] = ["backup", "a/file", "link"].map(|name| dir.path().join(name));
        files::write(&file, 0o750, "old").unwrap();
        symlink("a/file", &link).unwrap();
        back_up(&backup, &[file.clone(), link.clone()]).unwrap();
        files::remove(dir.path().join("a")).unwrap();
        files::remove(&link).unwrap();
        restore(&backup, |_| true).unwrap();
        assert_eq!(fs::read(&link).unwrap(), b"old");
        assert_eq!(file.metadata().unwrap().mode() & 0o7777, 0o750);
    }

    #[test]
    fn a_backup_that_is_cut_short_leaves_the_present_file_whole() {
        let dir = tempfile::tempdir().unwrap();
        let [backup, file] = ["backup", "file"].map(|name| dir.path().join(name));
        let noise: Vec<u8> = (0..200_000).map(|_| fastrand::u8(..)).collect();
        fs::write(&file, noise).unwrap();
        back_up(&backup, std::slice::from_ref(&file)).unwrap();
        File::options()
            .write(true)
            .open(&backup)
            .unwrap()
            .set_len(100_000)
            .unwrap();
        fs::write(&file, "present").unwrap();
        restore(&backup, |_| true).unwrap_err();
        assert_eq!(fs::read(&file).unwrap(), b"present");
    }
}
