//! FILE arguments, where `-` is stdin.

use crate::sys::files;
use crate::types::{Context, Exit, Result};
use std::io::Read;
use std::path::Path;

pub fn name(path: &Path) -> String {
    if path == Path::new("-") {
        "stdin".into()
    } else {
        path.display().to_string()
    }
}

pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(std::io::stdin()));
    }
    Ok(Box::new(
        files::open(path).map_err(|error| error.with_exit(Exit::Usage))?,
    ))
}

pub fn text(path: &Path, limit: u64) -> Result<String> {
    let bytes = files::read_limited(open(path)?, limit).cannot(format_args!("read {}", name(path)));
    bytes
        .map(|bytes| files::decode(&bytes))
        .map_err(|error| error.with_exit(Exit::Usage))
}
