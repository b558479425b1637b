//! A package file that has been checked, which is the only thing that a package manager is handed.
//!
//! It reads the file, and can rename it.

use super::header::Header;
use super::identity::Identity;
use super::{deb, rpm};
use crate::host::distro::Format;
use crate::sys::files;
use crate::types::{Context, Error, Result, Sha256, paths};
use std::io::Read;
use std::path::{Path, PathBuf};

/// The first bytes of each format.
const DEB_MAGIC: [u8; 4] = *b"!<ar";
const RPM_MAGIC: [u8; 4] = [0xed, 0xab, 0xee, 0xdb];

/// A file whose hash was the expected one, and whose header names it an `rdma-agent` package.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VerifiedPackage {
    path: PathBuf,
    pub sha256: Sha256,
    pub identity: Identity,
    /// False for a vendor's package.
    pub ours: bool,
    /// In bytes, as the header has it.
    pub installed_size: u64,
}

impl VerifiedPackage {
    /// Checks the hash, and reads the header only if that is right. Errors call the file `label`.
    pub fn verify(path: &Path, expected: Sha256, label: &str) -> Result<Self> {
        let found = hash_of(path)?;
        if found != expected {
            return Err(Error::untrusted(format!(
                "{label} has SHA-256 {found}, but {expected} was expected"
            ))
            .hint("the file was changed or damaged; get it again from its publisher"));
        }
        Self::with_known_hash(path, found, label)
    }

    /// Takes the file as it is. This is for the publisher, who vouches for a file by naming it.
    pub fn vouched_for(path: &Path) -> Result<Self> {
        Self::with_known_hash(path, hash_of(path)?, &path.display().to_string())
    }

    pub(super) fn with_known_hash(path: &Path, sha256: Sha256, label: &str) -> Result<Self> {
        let (format, header) = read_header(path, label)?;
        if header.name != paths::PACKAGE {
            let cause = format!("its name is {:?}", header.name);
            return Err(not_our_package(label, &cause));
        }
        let identity = Identity::parse(format, &header.version, &header.architecture)
            .map_err(|cause| not_our_package(label, &cause))?;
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

fn hash_of(path: &Path) -> Result<Sha256> {
    Sha256::of_reader(files::open(path)?).cannot(format_args!("read {}", path.display()))
}

/// Tells the format by the file's first bytes, since its name may be anything.
fn read_header(path: &Path, label: &str) -> Result<(Format, Header)> {
    let mut magic = [0; 4];
    let has_magic = files::open(path)?.read_exact(&mut magic).is_ok();
    let (format, header) = match magic {
        DEB_MAGIC if has_magic => (Format::Deb, deb::header(path)),
        RPM_MAGIC if has_magic => (Format::Rpm, rpm::header(path)),
        _ => return Err(not_our_package(label, "it is neither a deb nor an rpm")),
    };
    match header {
        Ok(header) => Ok((format, header)),
        Err(error) => Err(not_our_package(label, &format!("it is damaged ({error})"))),
    }
}

fn not_our_package(label: &str, cause: &str) -> Error {
    let name = paths::PACKAGE;
    Error::usage(format!("{label} is not an {name} package: {cause}"))
        .hint("give a deb or an rpm, as built by `rdma-agent package` or published by the vendor")
}
