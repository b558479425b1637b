//! A publisher's private keys: Ed25519, one file each. It touches only the folder of `--keys`.

use super::role::Role;
use crate::installer::download::runtime;
use crate::sys::files;
use crate::types::{Context, Error, Result};
use aws_lc_rs::{rand::SystemRandom, signature::Ed25519KeyPair};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use tough::schema::decoded::{Decoded, Hex};
use tough::schema::{Root, Signature, key::Key as PublicKey};
use tough::sign::Sign;

const MAX_KEY_FILE: u64 = 1 << 16;

pub struct Key {
    pub id: Decoded<Hex>,
    pair: Box<dyn Sign>,
    /// The key as its file holds it, in PKCS #8.
    der: Vec<u8>,
}

impl Key {
    fn from_der(der: &[u8]) -> Result<Self> {
        let pair = tough::sign::parse_keypair(der).cannot("read the key")?;
        Ok(Self {
            id: pair.tuf_key().key_id().cannot("name the key")?,
            pair: Box::new(pair),
            der: der.into(),
        })
    }

    pub fn generate() -> Result<Self> {
        let der = Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).cannot("make a key")?;
        Self::from_der(der.as_ref())
    }

    pub fn public(&self) -> PublicKey {
        self.pair.tuf_key()
    }

    pub fn sign(&self, message: &[u8]) -> Result<Signature> {
        // tough's signing is async because it also supports remote keys.
        let signature = runtime::block_on(async {
            let signed = self.pair.sign(message, &SystemRandom::new()).await;
            signed.map_err(|error| Error::failed(format!("cannot sign: {error}")))
        })?;
        Ok(Signature {
            keyid: self.id.clone(),
            sig: signature.into(),
        })
    }
}

/// The folder that holds a repository's private keys.
pub struct KeyDir(PathBuf);

impl KeyDir {
    /// Refuses a folder inside the repository, where a web server would serve the keys.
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
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.0)
            .cannot(format_args!("create {}", self.0.display()))?;
        files::write(self.file(role, &key.id), files::PRIVATE, &key.der)
    }

    /// Whether the key's file is here, sound or not.
    pub fn has(&self, role: Role, root: &Root) -> bool {
        only_key_id(role, root).is_ok_and(|id| files::is_present(self.file(role, id)))
    }

    /// Loads the key that `root` names for the role.
    pub fn load(&self, role: Role, root: &Root) -> Result<Key> {
        let id = only_key_id(role, root)?;
        let path = self.file(role, id);
        if !files::is_present(&path) {
            let message = format!("the {role} key, {}, is missing", path.display());
            return Err(Error::failed(message).hint(
                "give --keys the folder of this repository; `repo rotate` replaces any lost key \
                 but the root key",
            ));
        }
        let key = Key::from_der(&files::read(&path, MAX_KEY_FILE)?)
            .cannot(format_args!("use {}", path.display()))?;
        if key.id != *id {
            let message = format!("{} is not the {role} key", path.display());
            return Err(Error::untrusted(message));
        }
        Ok(key)
    }
}

/// We publish one key for each role, so a root that lists more is not one that we made.
fn only_key_id(role: Role, root: &Root) -> Result<&Decoded<Hex>> {
    if let Some(listed) = root.roles.get(&role.in_tough())
        && let [id] = &listed.keyids[..]
    {
        return Ok(id);
    }
    Err(Error::untrusted(format!(
        "the repository's root does not name exactly one {role} key"
    ))
    .hint("this command changes only repositories that `rdma-agent repo init` made"))
}

/// The absolute path, with links resolved as far as it exists.
fn real_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).cannot(format_args!("find {}", path.display()))?;
    for ancestor in path.ancestors() {
        if let Ok(resolved) = ancestor.canonicalize()
            && let Ok(rest) = path.strip_prefix(ancestor)
        {
            return Ok(resolved.join(rest));
        }
    }
    Ok(path)
}
