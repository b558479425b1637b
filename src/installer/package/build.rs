//! Turns `Contents` into a deb or an rpm. It writes that one file.

use super::contents::Contents;
use super::verified::VerifiedPackage;
use super::{deb, rpm};
use crate::host::distro::Format;
use crate::sys::files;
use crate::types::{Context, Result, Sha256};
use std::path::Path;

impl Contents<'_> {
    /// Writes the package into `dir` under its usual name.
    pub fn write(&self, dir: &Path) -> Result<VerifiedPackage> {
        let path = dir.join(self.identity.file_name());
        let label = path.display().to_string();
        let built = match self.identity.format {
            Format::Deb => deb::build(self),
            Format::Rpm => rpm::build(self),
        };
        let bytes = built.cannot(format_args!("build {label}"))?;
        files::write(&path, files::PUBLIC, &bytes)?;
        VerifiedPackage::with_known_hash(&path, Sha256::of(&bytes), &label)
    }
}
