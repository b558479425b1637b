//! What a host remembers about its repository: where it is, whose it is, and how new it has been.

use super::{Location, MAX_METADATA};
use crate::host::{cloud::Cloud, region::Region};
use crate::state;
use crate::sys::{Root as Host, files};
use crate::types::{Context, Error, Result, Sha256, Version, paths};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use tough::schema::{Role, RoleType, Root, Signed};

/// The flags that named a repository.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Source {
    pub mirrors: Vec<Location>,
    pub region: Option<Region>,
    pub cloud: Option<Cloud>,
    pub metadata_url: Option<String>,
    pub ca_cert: Option<PathBuf>,
}

/// A root that the user vouches for.
#[derive(Clone)]
pub enum Anchor {
    Root(Box<Trust>),
    Hash(Sha256),
}

impl Anchor {
    pub fn read(path: &Path) -> Result<Self> {
        let trust = Trust::starting_at(files::read_text(path, MAX_METADATA)?).map_err(|error| {
            Error::usage(format!("{}: {error}", path.display()))
                .hint("--trust takes a repository's metadata/1.root.json")
        })?;
        Ok(Self::Root(trust.into()))
    }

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
    /// The newest verified root. tough never reads its own copy back.
    pub(super) root: String,
    pub(super) root_version: u64,
    /// For every root on the way here, the hash of its file and of its signed part.
    anchors: Vec<Sha256>,
    /// Nothing older than these is accepted again.
    pub(super) timestamp: Option<String>,
    pub(super) snapshot: Option<String>,
    #[serde(default)]
    pub yanked: Vec<Version>,
}

fn parse(text: &str) -> Result<Root> {
    let parsed = serde_json::from_str::<Signed<Root>>(text).map(|root| root.signed);
    parsed.map_err(|error| {
        Error::untrusted(format!("it is not a TUF root that can be used ({error})"))
    })
}

impl Trust {
    pub fn load(host: &Host) -> Result<Option<Self>> {
        state::load(host, paths::TRUST)
    }

    pub fn save(&self) -> Result<()> {
        let mode = if self.source.mirrors.iter().any(Location::has_secrets) {
            files::PRIVATE
        } else {
            files::PUBLIC
        };
        state::save_with_mode(paths::TRUST, mode, self)
    }

    pub(super) fn starting_at(root: String) -> Result<Self> {
        let mut trust = Self::default();
        trust.advance_to(root).map(|()| trust)
    }

    /// Takes the next root, which the caller has verified.
    pub(super) fn advance_to(&mut self, text: String) -> Result<()> {
        let root = parse(&text)?;
        let online_keys = |root: &Root| {
            [RoleType::Timestamp, RoleType::Snapshot]
                .map(|role| root.roles.get(&role).map(|keys| keys.keyids.clone()))
        };
        // New keys are how a publisher recovers from versions that a thief has pushed too high.
        if parse(&self.root).is_ok_and(|old| online_keys(&old) != online_keys(&root)) {
            (self.timestamp, self.snapshot) = (None, None);
        }
        self.anchors.extend([
            Sha256::of(text.as_bytes()),
            Sha256::of(&root.canonical_form().cannot("encode the root")?),
        ]);
        (self.root, self.root_version) = (text, root.version.get());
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
        let earlier: Vec<_> = other
            .anchors
            .iter()
            .filter(|anchor| !self.anchors.contains(anchor))
            .copied()
            .collect();
        self.anchors.extend(earlier);
    }
}

#[test]
fn every_released_format_opens_whole() {
    state::assert_opens_whole::<Trust>("trust.json");
}
