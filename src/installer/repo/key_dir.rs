//! The folder of `--keys`, which has one file for each key. Nothing here ever deletes one.

use super::keys::{Key, KeyId, Secret};
use super::public_key;
use super::published::PublishedRepository;
use super::role::Role;
use crate::sys::{self, files, state_file};
use crate::types::{Context, Error, Result};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use tough::schema::{Root, key::Key as PublicKey};

const MAX_KEY_FILE: u64 = 1 << 16;
const RETIRED: &str = "retired";
const OWN: &str = "der";
const OUTSIDE: &str = "signer";
const PUBLIC: &str = "pub";

/// The file of a key that lives elsewhere.
#[derive(Serialize, Deserialize)]
struct OutsideKey {
    public: PublicKey,
    command: String,
}

/// The file that a key's holder hands to the publisher.
#[derive(Serialize, Deserialize)]
pub struct OfferedKey {
    pub role: Role,
    pub(super) public: PublicKey,
}

impl OfferedKey {
    pub fn read(path: &Path) -> Result<Self> {
        serde_json::from_str(&files::read_text(path, MAX_KEY_FILE)?).map_err(|_| {
            Error::usage(format!("{} is not a public key of ours", path.display()))
                .hint("--add-key takes the .pub file that `rdma-agent repo key` wrote")
        })
    }
}

#[derive(Serialize)]
pub struct NewKey {
    pub id: String,
    pub file: PathBuf,
    pub public_file: PathBuf,
}

pub struct KeyDir(PathBuf);

pub(super) fn ids_of(role: Role, root: &Root) -> &[KeyId] {
    root.roles
        .get(&role.in_tough())
        .map_or(&[], |listed| &listed.keyids)
}

impl KeyDir {
    /// For a holder, who has no copy of the repository.
    pub fn at(dir: &Path) -> Self {
        Self(dir.into())
    }

    /// Refuses a folder inside the repository, where a web server would serve the keys.
    pub(super) fn outside(repository: &Path, dir: &Path) -> Result<Self> {
        if real_path(dir)?.starts_with(real_path(repository)?) {
            return Err(Error::usage(format!(
                "{} is inside the repository, so the keys would be published",
                dir.display()
            ))
            .hint("give --keys a folder outside it"));
        }
        Ok(Self(dir.into()))
    }

    fn path(&self, role: Role, id: &[u8], extension: &str) -> PathBuf {
        self.0
            .join(format!("{role}-{:.8}.{extension}", hex::encode(id)))
    }

    pub(super) fn file_of(&self, role: Role, key: &Key) -> PathBuf {
        self.path(
            role,
            &key.id,
            if matches!(key.secret, Secret::Der(_)) {
                OWN
            } else {
                OUTSIDE
            },
        )
    }

    fn create(dir: &Path) -> Result<()> {
        std::fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(dir)
            .cannot(format_args!("create {}", dir.display()))
    }

    pub(super) fn store(&self, role: Role, key: &Key) -> Result<()> {
        Self::create(&self.0)?;
        match &key.secret {
            Secret::Der(der) => files::write(self.file_of(role, key), files::PRIVATE, der),
            Secret::Command(command) => {
                let stored = OutsideKey {
                    public: key.public.clone(),
                    command: command.clone(),
                };
                state_file::save_with_mode(self.file_of(role, key), files::PRIVATE, &stored)
            }
        }
    }

    /// Makes a key, or takes one that lives elsewhere: its public half in PEM, and its signing command.
    pub fn add(
        &self,
        role: Role,
        outside: Option<(&Path, String)>,
        may_write: bool,
    ) -> Result<NewKey> {
        if let Some(repository) = real_path(&self.0)?
            .ancestors()
            .find(|folder| PublishedRepository::exists(folder))
        {
            Self::outside(repository, &self.0)?;
        }
        let key = match outside {
            None => Key::generate()?,
            Some((path, command)) => {
                let public = public_key::from_pem(&files::read_text(path, MAX_KEY_FILE)?).ok_or(
                    Error::usage(format!(
                        "{} is not an Ed25519, P-256 or RSA public key",
                        path.display()
                    ))
                    .hint("--public-key takes a file with -----BEGIN PUBLIC KEY-----"),
                )?;
                Key::new(public, Secret::Command(command))?
            }
        };
        // No root may come to name a key that cannot sign. This one has expired, and names no key.
        key.sign(&PublishedRepository::empty(&self.0).root)?;
        let new = NewKey {
            id: hex::encode(&key.id),
            file: self.file_of(role, &key),
            public_file: self.path(role, &key.id, PUBLIC),
        };
        if may_write {
            self.store(role, &key)?;
            state_file::save(
                &new.public_file,
                &OfferedKey {
                    role,
                    public: key.public,
                },
            )?;
        }
        Ok(new)
    }

    /// A copy of the repository from before a rotation still names a retired key.
    fn find(&self, role: Role, id: &KeyId) -> Option<PathBuf> {
        let folders = [Self::at(&self.0), Self(self.0.join(RETIRED))];
        let mut paths = folders
            .iter()
            .flat_map(|folder| [OWN, OUTSIDE].map(|extension| folder.path(role, id, extension)));
        paths.find(|path| files::is_present(path))
    }

    /// Whether a file of one of the role's keys is here, sound or not.
    pub(super) fn has(&self, role: Role, root: &Root) -> bool {
        ids_of(role, root)
            .iter()
            .any(|id| self.find(role, id).is_some())
    }

    pub(super) fn load(&self, role: Role, id: &KeyId) -> Result<Option<Key>> {
        let Some(path) = self.find(role, id) else {
            return Ok(None);
        };
        let mut outside = None;
        if path
            .extension()
            .is_some_and(|extension| extension == OUTSIDE)
        {
            outside = state_file::load::<OutsideKey>(&sys::Root::live(), real_path(&path)?)?;
        }
        let key = match outside {
            Some(stored) => Key::new(stored.public, Secret::Command(stored.command))?,
            None => Key::from_der(&files::read(&path, MAX_KEY_FILE)?)
                .cannot(format_args!("use {}", path.display()))?,
        };
        if key.id != *id {
            return Err(Error::untrusted(format!(
                "{} is not the {role} key",
                path.display()
            )));
        }
        Ok(Some(key))
    }

    /// The key of a role other than the root. Those have one key each.
    pub(super) fn load_only(&self, role: Role, root: &Root) -> Result<Key> {
        let [id] = ids_of(role, root) else {
            return Err(Error::untrusted(format!(
                "the repository's root does not name exactly one {role} key"
            ))
            .hint("this command changes only repositories that `rdma-agent repo init` made"));
        };
        self.load(role, id)?.ok_or_else(|| {
            Error::failed(format!("the {role} key, {}, is missing", self.path(role, id, OWN).display()))
                .hint("give --keys the folder of this repository; `repo rotate` replaces any lost key but the root key")
        })
    }

    /// Moves the files of keys that `old` names and `new` does not, and returns where they are now.
    pub(super) fn retire(&self, old: &Root, new: &Root) -> Result<Vec<PathBuf>> {
        let (retired, mut moved) = (Self(self.0.join(RETIRED)), Vec::new());
        for role in Role::ALL {
            for id in ids_of(role, old)
                .iter()
                .filter(|id| !ids_of(role, new).contains(id))
            {
                for extension in [OWN, OUTSIDE, PUBLIC] {
                    let (from, to) = (
                        self.path(role, id, extension),
                        retired.path(role, id, extension),
                    );
                    if files::is_present(&from) && !files::is_present(&to) {
                        Self::create(&retired.0)?;
                        files::rename(&from, &to)?;
                        moved.push(to);
                    }
                }
            }
        }
        Ok(moved)
    }
}

/// The absolute path, with links resolved as far as it exists.
fn real_path(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).cannot(format_args!("find {}", path.display()))?;
    for ancestor in path.ancestors() {
        if let Ok(resolved) = ancestor.canonicalize()
            && let Ok(rest) = path.strip_prefix(ancestor)
        {
            return Ok(resolved.components().chain(rest.components()).collect());
        }
    }
    Ok(path)
}
