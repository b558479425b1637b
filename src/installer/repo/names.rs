//! How the files in a repository are named. It does no I/O.
//!
//! A package has its usual file name, which `Identity` reads. A bare binary, which first boot
//! downloads as the installer, is named `rdma-agent-VERSION-ARCHITECTURE`. `ConfigName` names the
//! configurations.

use crate::installer::package::{Architecture, Identity};
use crate::types::{Sha256, Version, paths};

pub struct BinaryName {
    pub version: Version,
    pub architecture: Architecture,
}

impl BinaryName {
    pub fn parse(name: &str) -> Option<Self> {
        let rest = name.strip_prefix(paths::PACKAGE)?.strip_prefix('-')?;
        let (version, architecture) = rest.rsplit_once('-')?;
        // An rpm's name has the same shape, but ends in `RELEASE.ARCHITECTURE.rpm`.
        if architecture.contains('.') {
            return None;
        }
        Some(Self {
            version: version.parse().ok()?,
            architecture: Architecture::named(architecture),
        })
    }

    pub fn file_name(&self) -> String {
        format!("{}-{}-{}", paths::PACKAGE, self.version, self.architecture)
    }
}

/// The version of a package or a bare binary. Other files have none.
pub fn version_of(name: &str) -> Option<Version> {
    match Identity::from_file_name(name) {
        Some(package) => Some(package.version),
        None => BinaryName::parse(name).map(|binary| binary.version),
    }
}

/// Where we store a file, below the repository's folder.
pub fn stored_path(name: &str, sha256: Sha256) -> String {
    format!("targets/{sha256}.{name}")
}
