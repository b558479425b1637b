//! What a host remembers about its repository: where it is, whose it is, and how new it has been.
//!
//! This is the only module that reads and writes trust.json.

use super::expiry::Expiry;
use super::location::Location;
use super::metadata::MAX_METADATA;
use crate::host::cloud::Cloud;
use crate::host::machine;
use crate::installer::download::credentials::Credentials;
use crate::installer::region::Region;
use crate::sys::state_file;
use crate::sys::{self, credentials, files};
use crate::types::{Context, Error, Result, Sha256, Version, paths};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tough::schema::{Role, RoleType, Root, Signed};

/// The flags that named a repository, kept so that later commands need none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub mirrors: Vec<Location>,
    pub region: Option<Region>,
    pub cloud: Option<Cloud>,
    pub metadata_url: Option<String>,
    pub ca_cert: Option<PathBuf>,
    #[serde(flatten)]
    pub credentials: Credentials,
}

impl Source {
    /// Whether it must be kept from other users.
    pub fn has_secrets(&self) -> bool {
        let metadata_url = self.metadata_url.as_deref().unwrap_or_default();
        self.mirrors.iter().any(Location::has_secrets) || credentials::has_secrets(metadata_url)
    }
}

/// A root that the user vouches for.
#[derive(Clone)]
pub enum Anchor {
    /// The root itself, from `--trust`.
    Root(Box<Trust>),
    /// The hash of the root's file, from `--trust-sha256`.
    Hash(Sha256),
}

impl Anchor {
    pub fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path, MAX_METADATA)?;
        match Trust::starting_at(text) {
            Ok(trust) => Ok(Self::Root(trust.into())),
            Err(error) => Err(Error::usage(format!("{}: {error}", path.display()))
                .hint("--trust takes a repository's metadata/1.root.json")),
        }
    }

    /// Whether this is one of the roots that led to `trust`.
    pub fn is_known_to(&self, trust: &Trust) -> bool {
        match self {
            Self::Root(other) => other.shares_a_root_with(trust),
            Self::Hash(hash) => trust.anchors.contains(hash),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trust {
    #[serde(default)]
    pub source: Source,
    /// The machine on which the source's region was given. A clone may be in another region.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    region_given_on: Option<String>,
    /// The text of the newest verified root. tough never reads its own copy back.
    pub(super) root: String,
    pub root_version: u64,
    /// Two hashes for every root on the way here: of its file, and of its signed part. The second
    /// recognises a root whose file was reformatted.
    anchors: Vec<Sha256>,
    /// The newest timestamp and snapshot seen. Nothing older is accepted again.
    pub(super) timestamp: Option<String>,
    pub(super) snapshot: Option<String>,
    /// On a host with a channel, the targets that were last seen, so that a look need not fetch them again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) targets: Option<String>,
    /// The versions that were withdrawn when the repository was last seen.
    #[serde(default)]
    pub yanked: Vec<Version>,
    /// When the metadata that was last seen expires.
    #[serde(default)]
    pub expiries: Vec<Expiry>,
}

impl Trust {
    pub fn load(host: &sys::Root) -> Result<Option<Self>> {
        let Some(mut trust) = state_file::load::<Self>(host, paths::TRUST)? else {
            return Ok(None);
        };
        let given_on = trust
            .region_given_on
            .take()
            .or_else(|| machine::id_in_state(host));
        let id = machine::id(host);
        if !id.is_empty() && given_on.is_some_and(|other| other != id) {
            trust.source.region = None;
        }
        Ok(Some(trust))
    }

    /// Release 2.0.0 left the file readable by all if only `--metadata-url` had credentials.
    pub fn exposes_credentials(&self, host: &sys::Root) -> bool {
        let file = host.locate(paths::TRUST).and_then(|path| path.metadata());
        self.source.has_secrets() && file.is_ok_and(|file| file.permissions().mode() & 0o044 != 0)
    }

    pub fn save(&self) -> Result<()> {
        let mode = files::mode(self.source.has_secrets());
        let region_given_on = self
            .source
            .region
            .as_ref()
            .map(|_| machine::id(&sys::Root::live()));
        state_file::save_with_mode(
            paths::TRUST,
            mode,
            &Self {
                region_given_on,
                ..self.clone()
            },
        )
    }

    pub(super) fn starting_at(root: String) -> Result<Self> {
        let mut trust = Self::default();
        trust.advance_to(root)?;
        Ok(trust)
    }

    /// Takes the next root, which the caller has verified.
    pub(super) fn advance_to(&mut self, text: String) -> Result<()> {
        let root = parse_root(&text)?;
        // A thief of the timestamp key can push its version so high that no honest one follows.
        // The publisher recovers with new keys, and so new keys start the count again.
        if parse_root(&self.root).is_ok_and(|old| !has_same_online_keys(&old, &root)) {
            self.timestamp = None;
            self.snapshot = None;
        }
        let signed_part = root.canonical_form().cannot("encode the root")?;
        self.anchors.push(Sha256::of(&text));
        self.anchors.push(Sha256::of(signed_part));
        self.root = text;
        self.root_version = root.version.get();
        Ok(())
    }

    pub fn has_newer_root_than(&self, other: &Self) -> bool {
        self.root_version > other.root_version
    }

    pub(super) fn shares_a_root_with(&self, other: &Self) -> bool {
        self.anchors
            .iter()
            .any(|anchor| other.anchors.contains(anchor))
    }

    /// Learns the roots that came before the first one that this host was given.
    pub(super) fn adopt_roots_of(&mut self, other: &Self) {
        for anchor in &other.anchors {
            if !self.anchors.contains(anchor) {
                self.anchors.push(*anchor);
            }
        }
    }
}

fn parse_root(text: &str) -> Result<Root> {
    match serde_json::from_str::<Signed<Root>>(text) {
        Ok(file) => Ok(file.signed),
        Err(error) => Err(Error::untrusted(format!(
            "it is not a TUF root that can be used ({error})"
        ))),
    }
}

/// Whether two roots name the same keys for the timestamp and the snapshot.
fn has_same_online_keys(first: &Root, second: &Root) -> bool {
    let key_ids = |root: &Root, role| root.roles.get(role).map(|keys| keys.keyids.clone());
    [RoleType::Timestamp, RoleType::Snapshot]
        .iter()
        .all(|role| key_ids(first, role) == key_ids(second, role))
}

#[test]
fn every_released_format_opens_whole() {
    state_file::assert_opens_whole::<Trust>("trust.json");
}
