//! A repository's folder as its publisher reads it, expired or not.

use super::{Expiry, MAX_METADATA, Role};
use crate::sys::files;
use crate::types::{Error, Result, Sha256};
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use tough::schema::{Root, Signed, Snapshot, Targets, Timestamp};

pub struct Published {
    pub dir: PathBuf,
    pub root: Root,
    pub targets: Targets,
}

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::untrusted(format!(
        "{} is damaged or was changed: {cause}",
        path.display()
    ))
    .hint("restore it from a mirror or a backup")
}

fn read<T: DeserializeOwned>(dir: &Path, name: &str) -> Result<Signed<T>> {
    let path = dir.join("metadata").join(name);
    serde_json::from_slice(&files::read(&path, MAX_METADATA)?)
        .map_err(|error| damaged(&path, error))
}

fn verified<T: tough::schema::Role + DeserializeOwned>(
    dir: &Path,
    name: &str,
    root: &Root,
) -> Result<T> {
    let file = read(dir, name)?;
    root.verify_role(&file)
        .map(|()| file.signed)
        .map_err(|error| damaged(&dir.join("metadata").join(name), error))
}

/// The highest N among the files `N.ROLE.json`, or 0.
fn newest(dir: &Path, role: Role) -> u64 {
    let number = |path: &PathBuf| {
        path.file_name()?
            .to_str()?
            .strip_suffix(&format!(".{role}.json"))?
            .parse()
            .ok()
    };
    files::entries(dir.join("metadata"))
        .iter()
        .filter_map(number)
        .max()
        .unwrap_or_default()
}

/// The snapshot and the targets that clients are led to.
fn served(dir: &Path) -> Result<(NonZeroU64, NonZeroU64)> {
    let incomplete = || damaged(&dir.join("metadata"), "the timestamp leads to no targets");
    let timestamp = read::<Timestamp>(dir, "timestamp.json")?.signed;
    let serial = timestamp
        .meta
        .get("snapshot.json")
        .ok_or_else(incomplete)?
        .version;
    let snapshot = read::<Snapshot>(dir, &format!("{serial}.snapshot.json"))?.signed;
    Ok((
        serial,
        snapshot
            .meta
            .get("targets.json")
            .ok_or_else(incomplete)?
            .version,
    ))
}

impl Published {
    pub fn exists(dir: &Path) -> bool {
        newest(dir, Role::Root) > 0
    }

    pub fn open(dir: &Path) -> Result<Self> {
        if !Self::exists(dir) {
            return Err(
                Error::usage(format!("{} is not a repository", dir.display()))
                    .hint("make one with `rdma-agent repo init`"),
            );
        }
        let mut root = read::<Root>(dir, "1.root.json")?.signed;
        for version in 1..=newest(dir, Role::Root) {
            root = verified(dir, &format!("{version}.root.json"), &root)?;
        }
        let targets_at =
            |version: u64| verified::<Targets>(dir, &format!("{version}.targets.json"), &root);
        // A rotation that was cut short leaves targets signed by a key that no root names.
        let targets = targets_at(newest(dir, Role::Targets)).or_else(|error| {
            served(dir)
                .and_then(|(_, version)| targets_at(version.get()))
                .map_err(|_| error)
        })?;
        Ok(Self {
            dir: dir.into(),
            root,
            targets,
        })
    }

    /// A version that no file of the role has had.
    pub fn next_version(&self, role: Role) -> NonZeroU64 {
        let timestamp = read::<Timestamp>(&self.dir, "timestamp.json")
            .ok()
            .filter(|_| role == Role::Snapshot);
        NonZeroU64::MIN.saturating_add(
            newest(&self.dir, role).max(timestamp.map_or(0, |file| file.signed.version.get())),
        )
    }

    pub fn metadata_file(&self, name: &str) -> PathBuf {
        self.dir.join("metadata").join(name)
    }

    pub fn files(&self) -> BTreeMap<String, Sha256> {
        let hash = |target: &tough::schema::Target| {
            target.hashes.sha256.as_ref().try_into().ok().map(Sha256)
        };
        self.targets
            .targets
            .iter()
            .filter_map(|(name, target)| Some((name.raw().into(), hash(target)?)))
            .collect()
    }

    /// All that a client needs, as paths below the repository.
    pub fn current_metadata(&self) -> Result<Vec<String>> {
        let (serial, targets) = served(&self.dir)?;
        let roots = (1..=self.root.version.get()).map(|version| format!("{version}.root"));
        let names = roots.chain([
            "timestamp".into(),
            format!("{serial}.snapshot"),
            format!("{targets}.targets"),
        ]);
        Ok(names.map(|name| format!("metadata/{name}.json")).collect())
    }

    pub fn expiries(&self) -> Vec<Expiry> {
        let timestamp = read::<Timestamp>(&self.dir, "timestamp.json")
            .ok()
            .map(|file| (Role::Timestamp, file.signed.expires));
        let all = [
            (Role::Root, self.root.expires),
            (Role::Targets, self.targets.expires),
        ]
        .into_iter()
        .chain(timestamp);
        all.map(|(role, expires)| Expiry { role, expires })
            .collect()
    }
}
