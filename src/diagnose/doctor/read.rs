//! Reads that tell an absent file from one that cannot be read.
//! An absent file may leave nothing to do. An unreadable one never does.

use crate::sys::Root;
use crate::types::{Error, Exit, Result};
use std::fmt::Display;
use std::{fs, io};

pub fn unreadable(what: impl Display) -> Error {
    Error::new(Exit::Unknown, format!("cannot read {what}"))
        .hint("run it with sudo, and on the host itself rather than in a container")
}

fn unless_absent<T>(path: &str, read: io::Result<T>) -> Result<Option<T>> {
    match read {
        Ok(value) => Ok(Some(value)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(cause) => Err(unreadable(format_args!("{path}: {cause}"))),
    }
}

/// The trimmed content of a file, or `None` if there is no such file.
pub fn text_if_present(root: &Root, path: &str) -> Result<Option<String>> {
    unless_absent(path, root.read(path))
}

/// Fails for a folder that is there and cannot be listed, which `Root::list` takes as empty.
pub fn require_listable(root: &Root, dir: &str) -> Result<()> {
    unless_absent(dir, root.locate(dir).and_then(fs::read_dir))?;
    Ok(())
}
