//! A configuration that is about to be published. It reads the file, and refuses an invalid one.

use super::config_name::ConfigName;
use crate::agent::config::{self, Config};
use crate::sys::decode;
use crate::sys::files;
use crate::types::{Error, Exit, Result};
use std::path::Path;

pub struct ConfigFile {
    pub name: ConfigName,
    pub config: Config,
    /// The file is published byte for byte, so that its hash is the one that sha256sum prints.
    pub(super) bytes: Vec<u8>,
}

impl ConfigFile {
    /// Whether `repo add` takes this file for a configuration, and not for a package.
    pub fn is_named_like_one(path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default();
        extension.eq_ignore_ascii_case("toml")
    }

    /// Reads `NAME.toml`, to be published as NAME.
    pub fn read(path: &Path) -> Result<Self> {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        match stem.parse() {
            Ok(name) => Self::read_as(path, name),
            Err(cause) => Err(Error::usage(format!("{}: {cause}", path.display()))
                .hint("rename the file, or pass --name NAME")),
        }
    }

    pub fn read_as(path: &Path, name: ConfigName) -> Result<Self> {
        let bytes =
            files::read(path, config::MAX_FILE).map_err(|error| error.with_exit(Exit::Usage))?;
        let config = Config::parse(&decode::text(&bytes), Some(&path.display().to_string()))?;
        Ok(Self {
            name,
            config,
            bytes,
        })
    }
}
