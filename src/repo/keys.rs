//! A publisher's private keys: Ed25519, one file each.

use crate::sys::{files, http};
use crate::types::{Context, Error, Result, text};
use aws_lc_rs::{rand::SystemRandom, signature::Ed25519KeyPair};
use std::fmt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use tough::schema::decoded::{Decoded, Hex};
use tough::schema::{RoleType, Root, Signature, key::Key as PublicKey};
use tough::sign::Sign;

const MAX_KEY_FILE: u64 = 1 << 16;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Root,
    Targets,
    Snapshot,
    Timestamp,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Root, Self::Targets, Self::Snapshot, Self::Timestamp];

    pub(super) fn in_tough(self) -> RoleType {
        match self {
            Self::Root => RoleType::Root,
            Self::Targets => RoleType::Targets,
            Self::Snapshot => RoleType::Snapshot,
            Self::Timestamp => RoleType::Timestamp,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&text::name_of(self))
    }
}

pub struct Key {
    pub id: Decoded<Hex>,
    pair: Box<dyn Sign>,
    der: Vec<u8>,
}

impl Key {
    fn from_der(der: Vec<u8>) -> Result<Self> {
        let pair = tough::sign::parse_keypair(&der.clone())
            .map(|pair| Box::new(pair) as Box<dyn Sign>)
            .cannot("read the key")?;
        Ok(Self {
            id: pair.tuf_key().key_id().cannot("name the key")?,
            pair,
            der,
        })
    }

    pub fn generate() -> Result<Self> {
        Self::from_der(
            Ed25519KeyPair::generate_pkcs8(&SystemRandom::new())
                .cannot("make a key")?
                .as_ref()
                .into(),
        )
    }

    pub fn public(&self) -> PublicKey {
        self.pair.tuf_key()
    }

    pub fn sign(&self, message: &[u8]) -> Result<Signature> {
        let failed = |error| Error::failed(format!("cannot sign: {error}"));
        let signature = http::block_on(async {
            self.pair
                .sign(message, &SystemRandom::new())
                .await
                .map_err(failed)
        })?;
        Ok(Signature {
            keyid: self.id.clone(),
            sig: signature.into(),
        })
    }
}

pub struct KeyDir(PathBuf);

/// With links resolved, as far as the path exists.
fn real_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).cannot(format_args!("find {}", path.display()))?;
    let resolved = path.ancestors().find_map(|part| {
        Some(
            part.canonicalize()
                .ok()?
                .join(path.strip_prefix(part).ok()?),
        )
    });
    Ok(resolved.unwrap_or(path))
}

impl KeyDir {
    pub fn outside(repository: &Path, dir: &Path) -> Result<Self> {
        if real_path(dir)?.starts_with(real_path(repository)?) {
            return Err(Error::usage(format!(
                "{} is inside the repository, so the keys would be published",
                dir.display()
            ))
            .hint("give --keys a folder outside it"));
        }
        Ok(Self(dir.into()))
    }

    pub fn file(&self, role: Role, id: &[u8]) -> PathBuf {
        self.0.join(format!("{role}-{:.8}.der", hex::encode(id)))
    }

    pub fn store(&self, role: Role, key: &Key) -> Result<()> {
        let mut builder = std::fs::DirBuilder::new();
        builder
            .recursive(true)
            .mode(0o700)
            .create(&self.0)
            .cannot(format_args!("create {}", self.0.display()))?;
        files::write(self.file(role, &key.id), files::PRIVATE, &key.der)
    }

    /// The role's key. A root that lists any other for the role is not the one that we published.
    pub fn load(&self, role: Role, root: &Root) -> Result<Key> {
        let [id] = root
            .roles
            .get(&role.in_tough())
            .map_or(&[][..], |keys| &keys.keyids)
        else {
            return Err(Error::untrusted(format!(
                "the repository's root does not name exactly one {role} key"
            ))
            .hint("this command changes only repositories that `rdma-agent repo init` made"));
        };
        let path = self.file(role, id);
        if !files::is_present(&path) {
            return Err(Error::failed(format!("the {role} key, {}, is missing", path.display())).hint(
                "give --keys the folder of this repository; `repo rotate` replaces any lost key but the root key",
            ));
        }
        let key = Key::from_der(files::read(&path, MAX_KEY_FILE)?)
            .cannot(format_args!("use {}", path.display()))?;
        (key.id == *id)
            .then_some(key)
            .ok_or_else(|| Error::untrusted(format!("{} is not the {role} key", path.display())))
    }
}
