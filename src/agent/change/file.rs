//! Reads, replaces and restores config.toml. It loses no text of a person's, nor the file's mode, owner or ACL.

use super::generations::{FileContent, Generation, Generations};
use super::record;
use crate::agent::config::{self, Config};
use crate::sys::{Root, files};
use crate::types::paths::{CONFIG, CONFIG_DIR, DISPLACED_CONFIG};
use crate::types::{Error, Progress, Result};
use std::fs::{self, Metadata};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

const READ_BY_ALL: u32 = 0o004;
const ACL: &str = "system.posix_acl_access";
const LARGEST_ATTRIBUTE: usize = 1 << 16;

pub fn load() -> Result<Config> {
    Config::load(&Root::live(), None)
}

/// The file as it is now, in the form that `put` takes.
pub fn read() -> Result<FileContent> {
    if !files::is_present(CONFIG) {
        return Ok(FileContent::Absent);
    }
    if let Ok(target) = fs::read_link(CONFIG) {
        return Ok(FileContent::Link(target));
    }
    match String::from_utf8(files::read(CONFIG, config::MAX_FILE)?) {
        Ok(text) => Ok(FileContent::Text(text)),
        Err(error) => Ok(FileContent::Bytes(error.into_bytes())),
    }
}

pub fn holds(text: &str) -> bool {
    load().is_ok_and(|found| found.text == text)
}

pub fn is_private() -> bool {
    fs::metadata(CONFIG).is_ok_and(|found| found.mode() & READ_BY_ALL == 0)
}

/// Notes in the generation that the file is a link, if it holds its text, and whether it is private.
pub fn describe(generation: &mut Generation) {
    if holds(&generation.text) {
        generation.link = fs::read_link(CONFIG).ok();
    }
    if Path::new(CONFIG).exists() {
        generation.is_private = is_private();
    }
}

/// What the file is to be while that generation is in force. Its link comes back if that still leads to its text.
pub fn of(generation: &Generation) -> FileContent {
    let leads_there = |target: &&Path| {
        let linked = Config::load(&Root::live(), Some(&Path::new(CONFIG_DIR).join(target)));
        linked.is_ok_and(|file| generation.says_the_same(&file))
    };
    match generation.link.as_deref().filter(leads_there) {
        Some(target) => FileContent::Link(target.into()),
        None => FileContent::Text(generation.text.clone()),
    }
}

pub fn require_writable() -> Result<()> {
    for path in [CONFIG_DIR, CONFIG] {
        // A link is replaced, so its target may well be read-only.
        let is_replaced_link = path == CONFIG && Path::new(path).is_symlink();
        if !is_replaced_link && files::is_read_only(path.as_ref()) {
            let error = Error::failed(format!("{path} is read-only, so nothing was changed"));
            return Err(error.hint("make it writable and run the same command again"));
        }
    }
    Ok(())
}

fn is_known(bytes: &[u8], all: &Generations) -> bool {
    all.known().any(|known| known.text.as_bytes() == bytes)
}

/// Copies the file to where the displaced one is kept. An edit that lies there gets a number.
fn displace(all: &Generations) -> Result<()> {
    let bytes = files::read(CONFIG, u64::MAX - 1)?;
    if fs::read(DISPLACED_CONFIG).is_ok_and(|old| old != bytes && !is_known(&old, all)) {
        let name = |number| DISPLACED_CONFIG.replace(".toml", &format!(".{number}.toml"));
        files::rename(DISPLACED_CONFIG.as_ref(), &files::first_free_name(name))?;
    }
    files::write(DISPLACED_CONFIG, files::mode(is_private()), bytes)
}

/// For a change of package, which keeps whatever file it replaces.
pub fn keep_edit() -> Result<()> {
    if !Path::new(CONFIG).is_file() {
        return Ok(());
    }
    displace(&record::recover(&Root::live()))
}

fn write(bytes: &[u8], all: &Generations) -> Result<()> {
    let was_private = all.current().is_some_and(|current| current.is_private);
    let old = fs::metadata(CONFIG).ok();
    let [mode, owner, group] =
        [Metadata::mode, Metadata::uid, Metadata::gid].map(|field| old.as_ref().map(field));
    let mode = mode.map_or(files::mode(was_private), |mode| mode & 0o777);
    // Without its ACL, the mode would give the owning group what was meant for a named user.
    let mut acl = vec![0; LARGEST_ATTRIBUTE];
    let acl_length = rustix::fs::getxattr(CONFIG, ACL, &mut acl[..]).ok();
    files::write_with(CONFIG, mode, |file| {
        fchown(&file, owner, group)?;
        if let Some(length) = acl_length {
            rustix::fs::fsetxattr(&file, ACL, &acl[..length], rustix::fs::XattrFlags::empty())?;
        }
        file.write_all(bytes)
    })
}

/// Says what that takes away, and keeps a copy if no generation has the file's text.
pub fn put(wanted: &FileContent, all: &Generations, progress: &dyn Progress) -> Result<()> {
    // A file that is right already needs no write, which might fail.
    if *wanted == FileContent::LeftAlone || read().is_ok_and(|found| found == *wanted) {
        return Ok(());
    }
    if let Ok(target) = fs::read_link(CONFIG) {
        progress.warn(&format!(
            "{CONFIG} was a link to {}; it becomes a file of its own, and that one stays as it is",
            target.display()
        ));
    } else if files::is_present(CONFIG) && !fs::read(CONFIG).is_ok_and(|old| is_known(&old, all)) {
        displace(all)?;
        progress.warn(&format!(
            "{CONFIG} had an edit that is not in force; it is kept as {DISPLACED_CONFIG}"
        ));
    }
    match wanted {
        FileContent::Text(text) => write(text.as_bytes(), all),
        FileContent::Bytes(bytes) => write(bytes, all),
        FileContent::Link(target) => files::replace_with_link(CONFIG.as_ref(), target),
        FileContent::Absent => {
            files::remove(CONFIG).map(|()| files::remove_if_empty(&[CONFIG_DIR]))
        }
        FileContent::LeftAlone => Ok(()),
    }
}

/// Writes a file that stays whatever the gate says: a host's first, or one for a service that starts later.
pub fn write_first(text: &str, progress: &dyn Progress) -> Result<()> {
    if holds(text) {
        return Ok(());
    }
    let all = record::recover(&Root::live());
    put(&FileContent::Text(text.into()), &all, progress)
}
