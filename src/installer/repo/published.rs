//! Reads a repository's folder for its publisher, and writes nothing.
//!
//! Signatures are verified, so that a publisher never signs what someone else has changed. Expiry
//! is not checked, because the publisher is the one who renews it.

use super::expiry::Expiry;
use super::metadata::{self, MAX_METADATA, SPEC_VERSION};
use super::role::Role;
use crate::installer::package::Identity;
use crate::sys::files;
use crate::types::{Error, Result, Sha256};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use tough::schema::{Root, Signed, Snapshot, Targets, Timestamp};

/// A repository's current root and list of files.
pub struct PublishedRepository {
    pub dir: PathBuf,
    pub root: Root,
    pub targets: Targets,
}

impl PublishedRepository {
    pub fn exists(dir: &Path) -> bool {
        highest_version(dir, Role::Root) > 0
    }

    /// A repository with no keys and no files. Signing it sets the versions and expiries.
    pub fn empty(dir: &Path) -> Self {
        let version = NonZeroU64::MIN;
        let expires = jiff::Timestamp::UNIX_EPOCH;
        let root = Root {
            spec_version: SPEC_VERSION.into(),
            consistent_snapshot: true,
            version,
            expires,
            keys: Default::default(),
            roles: Default::default(),
            _extra: Default::default(),
        };
        let targets = Targets {
            delegations: None,
            ..Targets::new(SPEC_VERSION.into(), version, expires)
        };
        Self {
            dir: dir.into(),
            root,
            targets,
        }
    }

    pub fn require(dir: &Path) -> Result<()> {
        if !Self::exists(dir) {
            return Err(
                Error::usage(format!("{} is not a repository", dir.display()))
                    .hint("make one with `rdma-agent repo init DIR --keys KEYS`"),
            );
        }
        Ok(())
    }

    pub fn open(dir: &Path) -> Result<Self> {
        Self::require(dir)?;
        // The first root vouches for itself, and each root for the next.
        let mut root = read::<Root>(dir, "1.root.json")?.signed;
        for version in 1..=highest_version(dir, Role::Root) {
            root = read_verified(dir, &format!("{version}.root.json"), &root)?;
        }
        Ok(Self {
            dir: dir.into(),
            targets: current_targets(dir, &root)?,
            root,
        })
    }

    /// A version that no file of the role has had.
    pub fn next_version(&self, role: Role) -> NonZeroU64 {
        let mut highest = highest_version(&self.dir, role);
        // The timestamp shares the snapshot's version, and must never go down.
        if role == Role::Snapshot
            && let Ok(timestamp) = read::<Timestamp>(&self.dir, "timestamp.json")
        {
            highest = highest.max(timestamp.signed.version.get());
        }
        NonZeroU64::MIN.saturating_add(highest)
    }

    pub fn metadata_file(&self, name: &str) -> PathBuf {
        metadata_file(&self.dir, name)
    }

    /// The hash of each listed file, by name.
    pub fn files(&self) -> BTreeMap<String, Sha256> {
        let mut files = BTreeMap::new();
        for (name, target) in &self.targets.targets {
            if let Some(sha256) = metadata::sha256_of(target) {
                files.insert(name.raw().into(), sha256);
            }
        }
        files
    }

    pub fn packages(&self) -> Vec<Identity> {
        self.files()
            .keys()
            .filter_map(|name| Identity::from_file_name(name))
            .collect()
    }

    /// All the metadata that a client needs, as paths below the repository's folder.
    pub fn current_metadata(&self) -> Result<Vec<String>> {
        let served = served_versions(&self.dir)?;
        let mut paths = Vec::new();
        for version in 1..=self.root.version.get() {
            paths.push(format!("metadata/{version}.root.json"));
        }
        paths.push("metadata/timestamp.json".into());
        paths.push(format!("metadata/{}.snapshot.json", served.snapshot));
        paths.push(format!("metadata/{}.targets.json", served.targets));
        Ok(paths)
    }

    pub fn expiries(&self) -> Vec<Expiry> {
        let mut expiries = vec![
            Expiry::new(Role::Root, self.root.expires),
            Expiry::new(Role::Targets, self.targets.expires),
        ];
        if let Ok(timestamp) = read::<Timestamp>(&self.dir, "timestamp.json") {
            expiries.push(Expiry::new(Role::Timestamp, timestamp.signed.expires));
        }
        expiries
    }
}

/// The newest targets. A rotation that was cut short leaves newer targets that are signed by a key
/// which no root names, and then the ones that clients are served count.
fn current_targets(dir: &Path, root: &Root) -> Result<Targets> {
    let read_version = |version: u64| read_verified(dir, &format!("{version}.targets.json"), root);
    let newest = read_version(highest_version(dir, Role::Targets));
    if newest.is_err()
        && let Ok(served) = served_versions(dir)
        && let Ok(targets) = read_version(served.targets.get())
    {
        return Ok(targets);
    }
    newest
}

/// The versions that the timestamp leads clients to.
struct ServedVersions {
    snapshot: NonZeroU64,
    targets: NonZeroU64,
}

fn served_versions(dir: &Path) -> Result<ServedVersions> {
    let incomplete = || damaged(&dir.join("metadata"), "the timestamp leads to no targets");
    let timestamp = read::<Timestamp>(dir, "timestamp.json")?.signed;
    let snapshot_entry = timestamp.meta.get("snapshot.json").ok_or_else(incomplete)?;
    let snapshot_name = format!("{}.snapshot.json", snapshot_entry.version);
    let snapshot = read::<Snapshot>(dir, &snapshot_name)?.signed;
    let targets_entry = snapshot.meta.get("targets.json").ok_or_else(incomplete)?;
    Ok(ServedVersions {
        snapshot: snapshot_entry.version,
        targets: targets_entry.version,
    })
}

/// The highest N among the files `N.ROLE.json`, or 0 if there are none.
fn highest_version(dir: &Path, role: Role) -> u64 {
    let suffix = format!(".{role}.json");
    let version_of = |path: &PathBuf| {
        let name = path.file_name()?.to_str()?;
        name.strip_suffix(&suffix)?.parse().ok()
    };
    let entries = files::entries(dir.join("metadata"));
    entries.iter().filter_map(version_of).max().unwrap_or(0)
}

fn metadata_file(dir: &Path, name: &str) -> PathBuf {
    dir.join("metadata").join(name)
}

fn read<T: DeserializeOwned>(dir: &Path, name: &str) -> Result<Signed<T>> {
    let path = metadata_file(dir, name);
    let bytes = files::read(&path, MAX_METADATA)?;
    serde_json::from_slice(&bytes).map_err(|error| damaged(&path, error))
}

fn read_verified<T>(dir: &Path, name: &str, root: &Root) -> Result<T>
where
    T: tough::schema::Role + DeserializeOwned,
{
    let file = read(dir, name)?;
    root.verify_role(&file)
        .map_err(|error| damaged(&metadata_file(dir, name), error))?;
    Ok(file.signed)
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::untrusted(format!(
        "{} is damaged or was changed: {cause}",
        path.display()
    ))
    .hint("restore it from a mirror or a backup")
}
