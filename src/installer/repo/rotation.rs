//! What a publisher does to the root: rotate, propose and publish.

use super::key_dir::{KeyDir, ids_of};
use super::proposal::{Proposal, Standing};
use super::publish::{Publisher, Signing};
use super::published::PublishedRepository;
use super::role::Role;
use super::root_change::RootChange;
use super::signer::Signer;
use crate::sys::files;
use crate::types::Context;
use crate::types::{Error, Result};
use std::path::{Path, PathBuf};

impl Publisher<'_> {
    /// What a `rotate` with no flags replaces. Several root keys have holders, whom it must not push out.
    pub fn usual_roles(&self) -> Result<Vec<Role>> {
        let has_holders = ids_of(Role::Root, &PublishedRepository::open(self.dir)?.root).len() > 1;
        if has_holders {
            self.progress.warn("the root keys stay; replace one with --remove-key and --add-key, or all with --role root");
        }
        Ok(Role::ALL
            .into_iter()
            .filter(|role| *role != Role::Root || !has_holders)
            .collect())
    }

    pub fn rotate(&self, change: &RootChange) -> Result<(Standing, Signing)> {
        let (_lock, mut signer) = self.open()?;
        let proposal = signer.propose(change)?;
        self.adopt(signer, proposal)
    }

    /// Writes the next root to `out` for its holders to sign. Returns the files of its new keys too.
    pub fn propose(&self, change: &RootChange, out: &Path) -> Result<(Standing, Vec<PathBuf>)> {
        if KeyDir::outside(self.dir, out).is_err() {
            return Err(
                Error::usage(format!("{} is inside the repository", out.display()))
                    .hint("a root with too few signatures must not be served; write it elsewhere"),
            );
        }
        if files::is_present(out) {
            return Err(Error::failed(format!(
                "{} exists, and may hold signatures",
                out.display()
            ))
            .hint("name a new file, or delete that one"));
        }
        let (_lock, mut signer) = self.open()?;
        let (proposal, mut new_keys) = (signer.propose(change)?, Vec::new());
        if !self.dry_run {
            new_keys = signer.store_new_keys()?;
            proposal.save(out)?;
        }
        Ok((proposal.standing(), new_keys))
    }

    pub fn publish(&self, copies: &[PathBuf]) -> Result<(Standing, Signing)> {
        let (_lock, signer) = self.open()?;
        let proposal = Proposal::read(signer.published.root.clone(), copies)?;
        self.adopt(signer, proposal)
    }

    fn adopt(&self, mut signer: Signer, proposal: Proposal) -> Result<(Standing, Signing)> {
        let (standing, old, new) = (
            proposal.standing(),
            signer.published.root.clone(),
            proposal.next.signed.clone(),
        );
        signer.adopt(proposal)?;
        let mut signing = self.finish(signer)?;
        if !self.dry_run {
            signing.retired_keys = KeyDir::at(self.keys)
                .retire(&old, &new)
                .cannot("move the old keys away, though the new root is published")?;
        }
        Ok((standing, signing))
    }
}
