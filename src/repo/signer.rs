//! One change to a repository: signed in memory first, then written so that clients never see half of it.

use super::keys::{Key, KeyDir};
use super::published::Published;
use super::{Expiry, Lives, MAX_METADATA, Role};
use crate::sys::files;
use crate::types::{Context, Result, Sha256};
use serde::Serialize;
use std::num::NonZeroU64;
use std::path::PathBuf;
use tough::schema::{Hashes, Metafile, RoleKeys, Signed, Snapshot, Timestamp};

pub const SPEC_VERSION: &str = "1.0.31";

pub fn hashes(sha256: Sha256) -> Hashes {
    Hashes {
        sha256: sha256.0.to_vec().into(),
        _extra: Default::default(),
    }
}

fn describe(version: NonZeroU64, bytes: &[u8]) -> Metafile {
    Metafile {
        length: Some(bytes.len() as u64),
        hashes: Some(hashes(Sha256::of(bytes))),
        version,
        _extra: Default::default(),
    }
}

fn signed<T: tough::schema::Role + Clone + Serialize>(role: &T, keys: &[&Key]) -> Result<Vec<u8>> {
    let message = role.canonical_form().cannot("encode the metadata")?;
    let signatures = keys
        .iter()
        .map(|key| key.sign(&message))
        .collect::<Result<_>>()?;
    // Through a Value, which sorts the keys.
    let document = serde_json::to_value(Signed {
        signed: role.clone(),
        signatures,
    })
    .cannot("encode the metadata")?;
    Ok(format!("{document:#}\n").into())
}

pub struct Signer {
    pub published: Published,
    keys: KeyDir,
    lives: Lives,
    new_keys: Vec<(Role, Key)>,
    targets_file: Option<Vec<u8>>,
    root_file: Option<Vec<u8>>,
    /// Packages and binaries, by their path.
    pub new_files: Vec<(PathBuf, Vec<u8>)>,
}

#[derive(Serialize)]
pub struct Signing {
    /// The file that a new client should trust, and its hash.
    pub root: PathBuf,
    pub root_sha256: Sha256,
    pub new_keys: Vec<PathBuf>,
    pub expiries: Vec<Expiry>,
}

impl Signer {
    pub fn new(published: Published, keys: KeyDir, lives: Lives) -> Self {
        Self {
            published,
            keys,
            lives,
            new_keys: Vec::new(),
            targets_file: None,
            root_file: None,
            new_files: Vec::new(),
        }
    }

    pub fn holds(&self, role: Role) -> bool {
        self.keys.load(role, &self.published.root).is_ok()
    }

    fn sign_as<T: tough::schema::Role + Clone + Serialize>(
        &self,
        role: Role,
        content: &T,
    ) -> Result<Vec<u8>> {
        match self.new_keys.iter().find(|(new, _)| *new == role) {
            Some((_, key)) => signed(content, &[key]),
            None => signed(content, &[&self.keys.load(role, &self.published.root)?]),
        }
    }

    /// Signs a new root with fresh keys for these roles.
    pub fn replace_keys(&mut self, roles: &[Role]) -> Result<()> {
        let is_first = self.published.root.roles.is_empty();
        let old_key = (!is_first)
            .then(|| self.keys.load(Role::Root, &self.published.root))
            .transpose()?;
        let version = self.published.next_version(Role::Root);
        let root = &mut self.published.root;
        for role in Role::ALL.into_iter().filter(|role| roles.contains(role)) {
            let key = Key::generate()?;
            root.keys.insert(key.id.clone(), key.public());
            let listed = RoleKeys {
                keyids: vec![key.id.clone()],
                threshold: NonZeroU64::MIN,
                _extra: Default::default(),
            };
            root.roles.insert(role.in_tough(), listed);
            self.new_keys.push((role, key));
        }
        root.keys
            .retain(|id, _| root.roles.values().any(|listed| listed.keyids.contains(id)));
        (root.version, root.expires) = (version, self.lives.end(Role::Root));
        let new_key = self
            .new_keys
            .iter()
            .filter(|(role, _)| *role == Role::Root)
            .map(|(_, key)| key);
        self.root_file = Some(signed(
            root,
            &old_key.iter().chain(new_key).collect::<Vec<_>>(),
        )?);
        Ok(())
    }

    pub fn sign_targets(&mut self) -> Result<()> {
        self.published.targets.version = self.published.next_version(Role::Targets);
        self.published.targets.expires = self.lives.end(Role::Targets);
        self.targets_file = Some(self.sign_as(Role::Targets, &self.published.targets)?);
        Ok(())
    }

    /// Signs a new snapshot and timestamp, and writes everything.
    pub fn finish(self, dry_run: bool) -> Result<Signing> {
        let Published { root, targets, .. } = &self.published;
        let file = |version: NonZeroU64, role: Role| {
            self.published
                .metadata_file(&format!("{version}.{role}.json"))
        };
        let (root_path, targets_path) = (
            file(root.version, Role::Root),
            file(targets.version, Role::Targets),
        );
        let current = |new: &Option<Vec<u8>>, path| {
            new.clone()
                .map_or_else(|| files::read(path, MAX_METADATA), Ok)
        };
        let (serial, expires) = (
            self.published.next_version(Role::Snapshot),
            self.lives.end(Role::Timestamp),
        );

        let mut snapshot = Snapshot::new(SPEC_VERSION.into(), serial, expires);
        snapshot.meta.insert(
            "targets.json".into(),
            describe(
                targets.version,
                &current(&self.targets_file, &targets_path)?,
            ),
        );
        let snapshot = self.sign_as(Role::Snapshot, &snapshot)?;
        let mut timestamp = Timestamp::new(SPEC_VERSION.into(), serial, expires);
        timestamp
            .meta
            .insert("snapshot.json".into(), describe(serial, &snapshot));
        let timestamp = self.sign_as(Role::Timestamp, &timestamp)?;
        let root_sha256 = Sha256::of(&current(&self.root_file, &root_path)?);

        if !dry_run {
            self.new_keys
                .iter()
                .try_for_each(|(role, key)| self.keys.store(*role, key))?;
            files::create_dir(self.published.dir.join("targets"))?;
            self.new_files
                .iter()
                .try_for_each(|(path, bytes)| files::write(path, files::PUBLIC, bytes))?;
            let metadata = [
                (targets_path, self.targets_file.as_ref()),
                (file(serial, Role::Snapshot), Some(&snapshot)),
                (root_path.clone(), self.root_file.as_ref()),
                (
                    self.published.metadata_file("timestamp.json"),
                    Some(&timestamp),
                ),
            ];
            for (path, bytes) in metadata {
                bytes
                    .map(|bytes| files::write(path, files::PUBLIC, bytes))
                    .transpose()?;
            }
        }
        let expiries = [
            (Role::Root, root.expires),
            (Role::Targets, targets.expires),
            (Role::Timestamp, expires),
        ];
        Ok(Signing {
            root: root_path,
            root_sha256,
            new_keys: self
                .new_keys
                .iter()
                .map(|(role, key)| self.keys.file(*role, &key.id))
                .collect(),
            expiries: expiries
                .map(|(role, expires)| Expiry { role, expires })
                .into(),
        })
    }
}
