//! Finds the logs in a folder, and opens one, whether or not it is packed with gzip.

use crate::types::{Context, Error, Exit, Result};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

const PREVIEW: u64 = 4096;
const GZIP: &[u8] = b"\x1f\x8b";
/// The first bytes of other packed files, and the command that prints each.
const OTHER_PACKINGS: [(&[u8], &str); 4] = [
    (b"\xfd7zXZ", "xzcat"),
    (b"\x28\xb5\x2f\xfd", "zstdcat"),
    (b"BZh9", "bzcat"),
    (b"PK\x03\x04", "unzip -p"),
];

pub enum LogContent {
    Text(Box<dyn Read>),
    /// It may be a checkpoint, or an archive of logs.
    Binary(Box<dyn Read>),
    /// The command that unpacks it.
    Packed(&'static str),
}

/// The files below a folder, in name order. Links to files count, as Kubernetes keeps its logs so.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry
            .cannot(format_args!("read {}", folder.display()))
            .map_err(|error| error.with_exit(Exit::Usage))?;
        if entry.path().is_file() {
            files.push(entry.into_path());
        }
    }
    if files.is_empty() {
        let error = Error::usage(format!("{} holds no file", folder.display()));
        return Err(error.hint("name the job's logs, or the folder that holds them"));
    }
    Ok(files)
}

/// The first bytes, and a reader that still starts with them.
fn preview(mut input: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    let outcome = input.by_ref().take(PREVIEW).read_to_end(&mut start);
    // The rest of a gzip file that is cut short fails again, after these bytes were searched.
    if start.is_empty() {
        outcome?;
    }
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

pub fn open(input: Box<dyn Read>) -> io::Result<LogContent> {
    let (mut start, mut input) = preview(input)?;
    if start.starts_with(GZIP) {
        (start, input) = preview(Box::new(flate2::read::MultiGzDecoder::new(input)))?;
    }
    for (magic, command) in OTHER_PACKINGS {
        if start.starts_with(magic) {
            return Ok(LogContent::Packed(command));
        }
    }
    // A log on a network file system may have a hole of zeros, and is still text.
    let is_utf8 = !str::from_utf8(&start).is_err_and(|error| error.error_len().is_some());
    if start.contains(&0) && !is_utf8 && encoding_rs::Encoding::for_bom(&start).is_none() {
        return Ok(LogContent::Binary(input));
    }
    Ok(LogContent::Text(input))
}
