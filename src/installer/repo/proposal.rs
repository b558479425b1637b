//! A new root on its way from holder to holder, until it has enough signatures.

use super::key_dir::{KeyDir, ids_of};
use super::keys::{Key, KeyId, has_signed};
use super::metadata::{self, MAX_METADATA};
use super::role::Role;
use super::root_change::{differences, threshold_of};
use crate::sys::files;
use crate::types::{Error, Result, text};
use serde::Serialize;
use std::path::{Path, PathBuf};
use tough::schema::{Root, Signature, Signed};

/// Every signature in it has been verified.
pub struct Proposal {
    /// The root that hosts trust now. A new repository's names no keys.
    current: Root,
    pub(super) next: Signed<Root>,
}

#[derive(Serialize)]
pub struct Standing {
    pub root_version: u64,
    pub changes: Vec<String>,
    pub signed_by: Vec<String>,
    /// What it lacks to be published, if anything.
    pub lacks: Option<String>,
}

fn read_root(path: &Path) -> Result<Signed<Root>> {
    serde_json::from_str(&files::read_text(path, MAX_METADATA)?).map_err(|error| {
        Error::usage(format!("{} is not a root: {error}", path.display()))
            .hint("a proposal is what `repo rotate --out` wrote, and --trust takes the newest metadata/N.root.json")
    })
}

impl Proposal {
    pub(super) fn new(current: Root, next: Root) -> Self {
        Self {
            current,
            next: Signed {
                signed: next,
                signatures: Vec::new(),
            },
        }
    }

    /// For a holder, who brings their own copy of the present root.
    pub fn read_against(trusted: &Path, path: &Path) -> Result<Self> {
        Self::read(read_root(trusted)?.signed, &[path.into()])
    }

    /// Joins the signatures of several copies of one proposal.
    pub(super) fn read(current: Root, paths: &[PathBuf]) -> Result<Self> {
        let mut joined: Option<Self> = None;
        for path in paths {
            let Signed { signed, signatures } = read_root(path)?;
            let refusal = |cause: String, hint| {
                Err(Error::failed(format!("{} {cause}", path.display())).hint(hint))
            };
            if signed == current {
                return refusal(
                    format!("is published already, as root {}", current.version),
                    "there is nothing left to do",
                );
            }
            if signed.version.get() != current.version.get().saturating_add(1) {
                let cause = format!(
                    "is root {}, which does not follow root {}",
                    signed.version, current.version
                );
                return refusal(
                    cause,
                    "use the newest root, and prepare a new proposal if one has been published since",
                );
            }
            if signed.expires <= text::now()
                || Role::ALL
                    .iter()
                    .any(|role| ids_of(*role, &signed).is_empty())
            {
                return refusal(
                    "has expired, or leaves a role with no key".into(),
                    "prepare a new proposal",
                );
            }
            let proposal = joined.get_or_insert_with(|| Self::new(current.clone(), signed.clone()));
            if proposal.next.signed != signed {
                return refusal(
                    "is another proposal than the first".into(),
                    "give only copies of one",
                );
            }
            for signature in signatures {
                proposal.take(signature);
            }
        }
        joined.ok_or(Error::usage("no proposal was named"))
    }

    fn has_signature_of(&self, id: &KeyId) -> bool {
        self.next
            .signatures
            .iter()
            .any(|signature| signature.keyid == *id)
    }

    fn take(&mut self, signature: Signature) {
        let next = &self.next.signed;
        let key = self
            .current
            .keys
            .get(&signature.keyid)
            .or(next.keys.get(&signature.keyid));
        if !self.has_signature_of(&signature.keyid)
            && key.is_some_and(|key| has_signed(key, next, &signature))
        {
            self.next.signatures.push(signature);
        }
    }

    fn root_keys(&self) -> Vec<KeyId> {
        [
            ids_of(Role::Root, &self.current),
            ids_of(Role::Root, &self.next.signed),
        ]
        .concat()
    }

    /// Signs with each root key, present or new, that is in the folder or has just been made.
    pub(super) fn sign_with(&mut self, keys: &KeyDir, made: &[(Role, Key)]) -> Result<()> {
        for id in self.root_keys() {
            if self.has_signature_of(&id) {
                continue;
            }
            let stored = keys.load(Role::Root, &id)?;
            if let Some(key) = made
                .iter()
                .map(|(_, key)| key)
                .chain(&stored)
                .find(|key| key.id == id)
            {
                self.take(key.sign(&self.next.signed)?);
            }
        }
        Ok(())
    }

    pub fn sign(&mut self, keys: &KeyDir) -> Result<()> {
        if !keys.has(Role::Root, &self.current) && !keys.has(Role::Root, &self.next.signed) {
            return Err(
                Error::failed("the folder has no root key that this proposal needs")
                    .hint("give --keys the folder with your root key"),
            );
        }
        self.sign_with(keys, &[])
    }

    /// Hosts want enough signatures of the present root keys, and enough of the new ones.
    fn lacks(&self) -> Option<String> {
        let mut lacking = Vec::new();
        for (which, root) in [("present", &self.current), ("new", &self.next.signed)] {
            let (signed, unsigned): (Vec<_>, Vec<_>) = ids_of(Role::Root, root)
                .iter()
                .partition(|id| self.has_signature_of(id));
            let missing = threshold_of(Role::Root, root).saturating_sub(signed.len() as u64);
            if missing > 0 {
                let names = text::join(
                    unsigned
                        .iter()
                        .map(|id| format!("root-{:.8}", hex::encode(id))),
                    ", ",
                );
                lacking.push(format!(
                    "{} of the {which} root keys ({names})",
                    text::count(missing as usize, "more signature")
                ));
            }
        }
        (!lacking.is_empty()).then(|| lacking.join(", and "))
    }

    pub fn standing(&self) -> Standing {
        Standing {
            root_version: self.next.signed.version.get(),
            changes: differences(&self.current, &self.next.signed),
            signed_by: self
                .next
                .signatures
                .iter()
                .map(|signature| hex::encode(&signature.keyid))
                .collect(),
            lacks: self.lacks(),
        }
    }

    pub(super) fn require_enough(&self) -> Result<()> {
        if let Some(lacks) = self.lacks() {
            return Err(Error::failed(format!("the new root is missing {lacks}; nothing was published"))
                .hint("put the root key in --keys, or pass a proposal from `repo rotate --out FILE` to each holder for `repo sign`"));
        }
        // The hosts' own verifier has the last word.
        let mut roots = [&self.current, &self.next.signed]
            .into_iter()
            .filter(|root| !root.roles.is_empty());
        roots
            .try_for_each(|root| root.verify_role(&self.next))
            .map_err(|error| Error::untrusted(format!("hosts would refuse the new root: {error}")))
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        files::write(path, files::PUBLIC, metadata::file_of(&self.next)?)
    }
}
