//! The only thing that a package manager is ever handed.

use super::Identity;
use crate::sys::files;
use crate::types::{Context, Error, Result, Sha256};
use std::path::{Path, PathBuf};

/// A file whose hash was the expected one, and whose header says that it is an `rdma-agent` package.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifiedPackage {
    path: PathBuf,
    pub sha256: Sha256,
    pub identity: Identity,
    pub ours: bool,
    pub installed_size: u64,
}

fn hash(path: &Path) -> Result<Sha256> {
    Sha256::of_reader(files::open(path)?).cannot(format_args!("read {}", path.display()))
}

impl VerifiedPackage {
    /// `label` is what the user calls the file. Its header is read only once the hash is right.
    pub fn verify(path: &Path, expected: Sha256, label: &str) -> Result<Self> {
        match hash(path)? {
            found if found == expected => Self::described(path, found, label),
            found => Err(Error::untrusted(format!(
                "{label} has SHA-256 {found}, but {expected} was expected"
            ))
            .hint("the file was changed or damaged; get it again from its publisher")),
        }
    }

    /// For the publisher, who vouches for a file by naming it.
    pub fn vouched_for(path: &Path) -> Result<Self> {
        Self::described(path, hash(path)?, &path.display().to_string())
    }

    pub(super) fn described(path: &Path, sha256: Sha256, label: &str) -> Result<Self> {
        let (identity, header) = Identity::read(path, label)?;
        Ok(Self {
            path: path.into(),
            sha256,
            identity,
            ours: header.ours,
            installed_size: header.installed_size,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Renames the file within its file system, durably.
    pub fn move_to(self, path: PathBuf) -> Result<Self> {
        files::rename(&self.path, &path)?;
        Ok(Self { path, ..self })
    }
}
