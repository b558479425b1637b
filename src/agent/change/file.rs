//! Reads, replaces and restores config.toml for a change. It also keeps a copy of an edit that it
//! would otherwise overwrite.

use super::generations::{Generations, OldFile};
use crate::agent::config;
use crate::sys::files;
use crate::types::{Error, Progress, Result, paths};
use std::path::Path;

/// The file as it is now, in the form that `restore` takes.
pub fn read() -> Result<OldFile> {
    if !files::is_present(paths::CONFIG) {
        return Ok(OldFile::Absent);
    }
    if let Ok(target) = std::fs::read_link(paths::CONFIG) {
        return Ok(OldFile::Link(target));
    }
    match String::from_utf8(files::read(paths::CONFIG, config::MAX_FILE)?) {
        Ok(text) => Ok(OldFile::Text(text)),
        Err(error) => Ok(OldFile::Bytes(error.into_bytes())),
    }
}

pub fn holds(text: &str) -> bool {
    files::read_text(paths::CONFIG, config::MAX_FILE).is_ok_and(|found| found == text)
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

/// Says what overwriting the file takes away, and keeps a copy if no generation has its text.
fn keep_what_would_be_lost(all: &Generations, progress: &dyn Progress) -> Result<()> {
    if let Ok(target) = std::fs::read_link(paths::CONFIG) {
        progress.warn(&format!(
            "{} was a link to {}; it becomes a file of its own, and that one stays as it is",
            paths::CONFIG,
            target.display()
        ));
        return Ok(());
    }
    let Ok(text) = files::read_text(paths::CONFIG, config::MAX_FILE) else {
        return Ok(());
    };
    let mut known = all.kept.iter().chain(all.pending.iter().map(|p| &p.new));
    if known.any(|generation| generation.text == text) {
        return Ok(());
    }
    files::copy(paths::CONFIG, paths::DISPLACED_CONFIG, files::PUBLIC)?;
    progress.warn(&format!(
        "{} had an edit that is not in force; it is kept as {}",
        paths::CONFIG,
        paths::DISPLACED_CONFIG
    ));
    Ok(())
}

pub fn replace(text: &str, all: &Generations, progress: &dyn Progress) -> Result<()> {
    if holds(text) {
        return Ok(());
    }
    keep_what_would_be_lost(all, progress)?;
    files::write(paths::CONFIG, files::PUBLIC, text)
}

/// A file that could not be replaced needs no write, which would fail again.
pub fn restore(old: &OldFile, all: &Generations, progress: &dyn Progress) -> Result<()> {
    if *old == OldFile::LeftAlone || read().is_ok_and(|found| found == *old) {
        return Ok(());
    }
    if let Err(error) = keep_what_would_be_lost(all, progress) {
        progress.warn(&error.message);
    }
    match old {
        OldFile::Text(text) => files::write(paths::CONFIG, files::PUBLIC, text),
        OldFile::Bytes(bytes) => files::write(paths::CONFIG, files::PUBLIC, bytes),
        OldFile::Link(target) => files::replace_with_link(paths::CONFIG.as_ref(), target),
        OldFile::Absent => files::remove(paths::CONFIG),
        OldFile::LeftAlone => Ok(()),
    }
}
