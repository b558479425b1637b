//! Makes one change to a repository.
//!
//! A `Signer` collects and signs the change in memory, so that a missing key stops it before any
//! file is touched. `SealedChange::write` then stores it in an order that never shows clients half
//! of it. That is the only place that writes the repository's files and new keys.

use super::channel::Channel;
use super::expiry::{Expiry, Lifetimes};
use super::key_dir::{KeyDir, ids_of};
use super::keys::Key;
use super::metadata::{CHANNEL, MAX_METADATA, SPEC_VERSION, file_of, hashes};
use super::names;
use super::proposal::Proposal;
use super::published::PublishedRepository;
use super::role::Role;
use super::root_change::RootChange;
use crate::sys::files;
use crate::types::{Context, Result, Sha256};
use serde::Serialize;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use tough::TargetName;
use tough::schema::{Metafile, Signed, Snapshot, Target, Timestamp};

pub struct Signer {
    /// The repository as it will be after the change.
    pub published: PublishedRepository,
    keys: KeyDir,
    lifetimes: Lifetimes,
    new_keys: Vec<(Role, Key)>,
    /// The files that the targets list, by the path to store them at.
    new_files: Vec<(PathBuf, Vec<u8>)>,
    new_targets: Option<Vec<u8>>,
    new_root: Option<Vec<u8>>,
}

/// A change that is fully signed, and not yet written.
pub struct SealedChange {
    dir: PathBuf,
    keys: KeyDir,
    new_keys: Vec<(Role, Key)>,
    /// In the order in which they must be written.
    files: Vec<(PathBuf, Vec<u8>)>,
    pub signing: Signing,
}

/// What the publisher is told after a change.
#[derive(Serialize)]
pub struct Signing {
    /// The file that a new client should trust.
    pub root: PathBuf,
    pub root_sha256: Sha256,
    pub new_keys: Vec<PathBuf>,
    /// Where the files of the keys that no longer count have been moved.
    pub retired_keys: Vec<PathBuf>,
    pub expiries: Vec<Expiry>,
}

impl Signer {
    pub fn new(published: PublishedRepository, keys: KeyDir, lifetimes: Lifetimes) -> Self {
        Self {
            published,
            keys,
            lifetimes,
            new_keys: Vec::new(),
            new_files: Vec::new(),
            new_targets: None,
            new_root: None,
        }
    }

    pub fn has_key(&self, role: Role) -> bool {
        self.keys.has(role, &self.published.root)
    }

    /// Lists a file in the targets, in place of any other with that name.
    pub fn list(&mut self, name: &str, sha256: Sha256, bytes: Vec<u8>) -> Result<()> {
        let target_name = TargetName::new(name).cannot("name the file")?;
        let target = Target {
            length: bytes.len() as u64,
            hashes: hashes(sha256),
            custom: Default::default(),
            _extra: Default::default(),
        };
        self.published.targets.targets.insert(target_name, target);
        let path = self.published.dir.join(names::stored_path(name, sha256));
        self.new_files.push((path, bytes));
        Ok(())
    }

    pub fn list_channel(&mut self, channel: &Channel) -> Result<()> {
        let content = serde_json::to_value(channel).cannot("encode the channel")?;
        let (name, bytes) = (channel.name.file_name(), format!("{content:#}\n"));
        self.list(&name, Sha256::of(&bytes), bytes.into())?;
        let listed = self.published.targets.targets.iter_mut();
        for (_, target) in listed.filter(|(other, _)| other.raw() == name) {
            target.custom.insert(CHANNEL.into(), content.clone());
        }
        Ok(())
    }

    pub fn unlist(&mut self, name: &str) {
        let listed = &mut self.published.targets.targets;
        listed.retain(|other, _| other.raw() != name);
    }

    /// The next root, with the signatures of the keys that are at hand.
    pub fn propose(&mut self, change: &RootChange) -> Result<Proposal> {
        let mut next = self.published.root.clone();
        self.new_keys = change.apply_to(&mut next)?;
        next.version = self.published.next_version(Role::Root);
        next.expires = self.lifetimes.expiry_of(Role::Root);
        let mut proposal = Proposal::new(self.published.root.clone(), next);
        proposal.sign_with(&self.keys, &self.new_keys)?;
        Ok(proposal)
    }

    /// For a proposal that is published later. Returns their files.
    pub fn store_new_keys(&self) -> Result<Vec<PathBuf>> {
        let store = |(role, key): &(Role, Key)| {
            self.keys
                .store(*role, key)
                .map(|()| self.keys.file_of(*role, key))
        };
        self.new_keys.iter().map(store).collect()
    }

    pub fn adopt(&mut self, proposal: Proposal) -> Result<()> {
        proposal.require_enough()?;
        self.new_root = Some(file_of(&proposal.next)?);
        let old = std::mem::replace(&mut self.published.root, proposal.next.signed);
        if ids_of(Role::Targets, &old) != ids_of(Role::Targets, &self.published.root) {
            self.sign_targets()?;
        }
        Ok(())
    }

    pub fn sign_targets(&mut self) -> Result<()> {
        self.published.targets.version = self.published.next_version(Role::Targets);
        self.published.targets.expires = self.lifetimes.expiry_of(Role::Targets);
        self.new_targets = Some(self.sign_as(Role::Targets, &self.published.targets)?);
        Ok(())
    }

    /// Signs a new snapshot and timestamp, which every change needs.
    pub fn seal(self) -> Result<SealedChange> {
        let PublishedRepository { root, targets, .. } = &self.published;
        let root_path = self.path_of(Role::Root, root.version);
        let targets_path = self.path_of(Role::Targets, targets.version);
        let version = self.published.next_version(Role::Snapshot);
        let snapshot_path = self.path_of(Role::Snapshot, version);
        let expires = self.lifetimes.expiry_of(Role::Timestamp);

        let targets_file = new_or_stored(self.new_targets.as_deref(), &targets_path)?;
        let mut snapshot = Snapshot::new(SPEC_VERSION.into(), version, expires);
        let targets_entry = entry_for(targets.version, &targets_file);
        snapshot.meta.insert("targets.json".into(), targets_entry);
        let snapshot_file = self.sign_as(Role::Snapshot, &snapshot)?;

        let mut timestamp = Timestamp::new(SPEC_VERSION.into(), version, expires);
        let snapshot_entry = entry_for(version, &snapshot_file);
        timestamp
            .meta
            .insert("snapshot.json".into(), snapshot_entry);
        let timestamp_file = self.sign_as(Role::Timestamp, &timestamp)?;

        let key_file = |(role, key): &(Role, Key)| self.keys.file_of(*role, key);
        let signing = Signing {
            root: root_path.clone(),
            root_sha256: Sha256::of(new_or_stored(self.new_root.as_deref(), &root_path)?),
            new_keys: self.new_keys.iter().map(key_file).collect(),
            retired_keys: Vec::new(),
            expiries: vec![
                Expiry::new(Role::Root, root.expires),
                Expiry::new(Role::Targets, targets.expires),
                Expiry::new(Role::Timestamp, expires),
            ],
        };

        // Clients start from the root and the timestamp, so those two come last.
        let mut files = self.new_files;
        if let Some(bytes) = self.new_targets {
            files.push((targets_path, bytes));
        }
        files.push((snapshot_path, snapshot_file));
        if let Some(bytes) = self.new_root {
            files.push((root_path, bytes));
        }
        let timestamp_path = self.published.metadata_file("timestamp.json");
        files.push((timestamp_path, timestamp_file));
        Ok(SealedChange {
            dir: self.published.dir,
            keys: self.keys,
            new_keys: self.new_keys,
            files,
            signing,
        })
    }

    fn path_of(&self, role: Role, version: NonZeroU64) -> PathBuf {
        let name = format!("{version}.{role}.json");
        self.published.metadata_file(&name)
    }

    fn sign_as<T>(&self, role: Role, content: &T) -> Result<Vec<u8>>
    where
        T: tough::schema::Role + Clone + Serialize,
    {
        let signature = match self.new_keys.iter().find(|(other, _)| *other == role) {
            Some((_, key)) => key.sign(content)?,
            None => self
                .keys
                .load_only(role, &self.published.root)?
                .sign(content)?,
        };
        file_of(&Signed {
            signed: content.clone(),
            signatures: vec![signature],
        })
    }
}

impl SealedChange {
    pub fn write(&self) -> Result<()> {
        // The keys come first, so that no root ever names a key that was not saved.
        for (role, key) in &self.new_keys {
            self.keys.store(*role, key)?;
        }
        files::create_dir(self.dir.join("targets"))?;
        for (path, bytes) in &self.files {
            files::write(path, files::PUBLIC, bytes)?;
        }
        Ok(())
    }
}

fn new_or_stored(new: Option<&[u8]>, path: &Path) -> Result<Vec<u8>> {
    match new {
        Some(bytes) => Ok(bytes.into()),
        None => files::read(path, MAX_METADATA),
    }
}

/// How one metadata file refers to the next.
fn entry_for(version: NonZeroU64, file: &[u8]) -> Metafile {
    Metafile {
        length: Some(file.len() as u64),
        hashes: Some(hashes(Sha256::of(file))),
        version,
        _extra: Default::default(),
    }
}
