//! Reads, replaces and restores config.toml. It loses no text of a person's, nor the file's mode, owner or ACL.

use super::generations::{FileContent, Generation, Generations};
use super::record;
use crate::agent::config::{self, Config};
use crate::sys::{Root, files};
use crate::types::{Error, Progress, Result, paths};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

const READ_BY_ALL: u32 = 0o004;
const ACL: &str = "system.posix_acl_access";
const LARGEST_ATTRIBUTE: usize = 1 << 16;

/// The file as it is now, in the form that `put` takes.
pub fn read() -> Result<FileContent> {
    if !files::is_present(paths::CONFIG) {
        return Ok(FileContent::Absent);
    }
    if let Ok(target) = std::fs::read_link(paths::CONFIG) {
        return Ok(FileContent::Link(target));
    }
    match String::from_utf8(files::read(paths::CONFIG, config::MAX_FILE)?) {
        Ok(text) => Ok(FileContent::Text(text)),
        Err(error) => Ok(FileContent::Bytes(error.into_bytes())),
    }
}

pub fn holds(text: &str) -> bool {
    Config::load(&Root::live(), None).is_ok_and(|found| found.text == text)
}

pub fn is_private() -> bool {
    std::fs::metadata(paths::CONFIG).is_ok_and(|found| found.mode() & READ_BY_ALL == 0)
}

/// Notes in the generation that the file is a link, if it holds its text, and whether it is private.
pub fn describe(generation: &mut Generation) {
    if holds(&generation.text) {
        generation.link = std::fs::read_link(paths::CONFIG).ok();
    }
    if Path::new(paths::CONFIG).exists() {
        generation.is_private = is_private();
    }
}

/// What the file is to be while that generation is in force. Its link comes back if that still leads to its text.
pub fn of(generation: &Generation) -> FileContent {
    let leads_there = |target: &&Path| {
        Config::load(
            &Root::live(),
            Some(&Path::new(paths::CONFIG_DIR).join(target)),
        )
        .is_ok_and(|file| generation.says_the_same(&file))
    };
    match generation.link.as_deref().filter(leads_there) {
        Some(target) => FileContent::Link(target.into()),
        None => FileContent::Text(generation.text.clone()),
    }
}

pub fn require_writable() -> Result<()> {
    for path in [paths::CONFIG_DIR, paths::CONFIG] {
        // A link is replaced, so its target may well be read-only.
        let is_replaced_link = path == paths::CONFIG && Path::new(path).is_symlink();
        if !is_replaced_link && files::is_read_only(path.as_ref()) {
            return Err(
                Error::failed(format!("{path} is read-only, so nothing was changed"))
                    .hint("make it writable and run the same command again"),
            );
        }
    }
    Ok(())
}

fn is_known(bytes: &[u8], all: &Generations) -> bool {
    let mut known = all
        .kept
        .iter()
        .chain(all.pending.iter().map(|pending| &pending.new));
    known.any(|generation| generation.text.as_bytes() == bytes)
}

/// Copies the file to where the displaced one is kept. An edit that lies there gets a number.
fn displace(all: &Generations) -> Result<()> {
    let bytes = files::read(paths::CONFIG, u64::MAX - 1)?;
    if let Ok(earlier) = std::fs::read(paths::DISPLACED_CONFIG)
        && earlier != bytes
        && !is_known(&earlier, all)
    {
        let name = files::first_free_name(|number| {
            paths::DISPLACED_CONFIG.replace(".toml", &format!(".{number}.toml"))
        });
        files::rename(paths::DISPLACED_CONFIG.as_ref(), &name)?;
    }
    files::write(
        paths::DISPLACED_CONFIG,
        if is_private() {
            files::PRIVATE
        } else {
            files::PUBLIC
        },
        bytes,
    )
}

/// For a change of package, which keeps whatever file it replaces.
pub fn keep_edit() -> Result<()> {
    if !Path::new(paths::CONFIG).is_file() {
        return Ok(());
    }
    displace(&record::recover(&Root::live()))
}

/// Says what overwriting the file takes away, and keeps a copy if no generation has its text.
fn keep_what_would_be_lost(all: &Generations, progress: &dyn Progress) -> Result<()> {
    let file = paths::CONFIG;
    if let Ok(target) = std::fs::read_link(file) {
        progress.warn(&format!(
            "{file} was a link to {}; it becomes a file of its own, and that one stays as it is",
            target.display()
        ));
    } else if files::is_present(file)
        && !std::fs::read(file).is_ok_and(|bytes| is_known(&bytes, all))
    {
        displace(all)?;
        progress.warn(&format!(
            "{file} had an edit that is not in force; it is kept as {}",
            paths::DISPLACED_CONFIG
        ));
    }
    Ok(())
}

fn write(bytes: &[u8], all: &Generations) -> Result<()> {
    let old = std::fs::metadata(paths::CONFIG).ok();
    let was_private = all.current().is_some_and(|current| current.is_private);
    let new_mode = if was_private {
        files::PRIVATE
    } else {
        files::PUBLIC
    };
    // Without its ACL, the mode would give the owning group what was meant for a named user.
    let mut acl = vec![0; LARGEST_ATTRIBUTE];
    let acl_length = rustix::fs::getxattr(paths::CONFIG, ACL, &mut acl[..]).ok();
    files::write_with(
        paths::CONFIG,
        old.as_ref().map_or(new_mode, |old| old.mode() & 0o777),
        |file| {
            fchown(
                &file,
                old.as_ref().map(MetadataExt::uid),
                old.as_ref().map(MetadataExt::gid),
            )?;
            if let Some(length) = acl_length {
                rustix::fs::fsetxattr(&file, ACL, &acl[..length], rustix::fs::XattrFlags::empty())?;
            }
            file.write_all(bytes)
        },
    )
}

/// A file that is right already needs no write, which might fail.
pub fn put(wanted: &FileContent, all: &Generations, progress: &dyn Progress) -> Result<()> {
    if *wanted == FileContent::LeftAlone || read().is_ok_and(|found| found == *wanted) {
        return Ok(());
    }
    keep_what_would_be_lost(all, progress)?;
    match wanted {
        FileContent::Text(text) => write(text.as_bytes(), all),
        FileContent::Bytes(bytes) => write(bytes, all),
        FileContent::Link(target) => files::replace_with_link(paths::CONFIG.as_ref(), target),
        FileContent::Absent => {
            files::remove(paths::CONFIG).map(|()| files::remove_if_empty(&[paths::CONFIG_DIR]))
        }
        FileContent::LeftAlone => Ok(()),
    }
}

/// Writes a file that stays whatever the gate says: a host's first, or one for a service that starts later.
pub fn write_first(text: &str, progress: &dyn Progress) -> Result<()> {
    if holds(text) {
        return Ok(());
    }
    put(
        &FileContent::Text(text.into()),
        &record::recover(&Root::live()),
        progress,
    )
}
