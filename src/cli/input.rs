//! Opens the files that are named on the command line, where `-` is stdin.
//! A file that cannot be read is the user's slip, so it exits as bad usage.

use crate::sys::decode;
use crate::sys::files;
use crate::types::{Context, Exit, Result};
use std::io::Read;
use std::path::Path;

pub const STDIN: &str = "-";

/// What to call the file in a message.
pub fn name(path: &Path) -> String {
    if path == Path::new(STDIN) {
        return "stdin".into();
    }
    path.display().to_string()
}

pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new(STDIN) {
        return Ok(Box::new(std::io::stdin()));
    }
    let file = files::open(path).map_err(|error| error.with_exit(Exit::Usage))?;
    Ok(Box::new(file))
}

/// More than `limit` bytes is an error.
pub fn bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    files::read_limited(open(path)?, limit)
        .cannot(format_args!("read {}", name(path)))
        .map_err(|error| error.with_exit(Exit::Usage))
}

/// The whole text, in whichever encoding it was saved. More than `limit` bytes is an error.
pub fn text(path: &Path, limit: u64) -> Result<String> {
    Ok(decode::text(&bytes(path, limit)?))
}
