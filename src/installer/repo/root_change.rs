//! Works out the next root from what a publisher asks for, and says how two roots differ. It does no I/O.

use super::key_dir::{OfferedKey, ids_of};
use super::keys::{Key, KeyId, id_of};
use super::role::Role;
use crate::types::{Error, Result};
use std::num::NonZeroU64;
use tough::schema::{RoleKeys, Root};

const SHORTEST_ID: usize = 8;

#[derive(Default)]
pub struct RootChange {
    /// The roles that get new keys in place of all their present ones.
    pub fresh: Vec<Role>,
    /// How many new root keys to make, if not as many as there were.
    pub root_keys: Option<u8>,
    pub threshold: Option<NonZeroU64>,
    /// A root key joins the others. Any other replaces its role's key.
    pub add: Vec<OfferedKey>,
    /// The beginnings of the ids of root keys.
    pub remove: Vec<String>,
}

pub(super) fn threshold_of(role: Role, root: &Root) -> u64 {
    root.roles
        .get(&role.in_tough())
        .map_or(0, |keys| keys.threshold.get())
}

impl RootChange {
    fn without_removed(&self, mut ids: Vec<KeyId>) -> Result<Vec<KeyId>> {
        for typed in &self.remove {
            let start = typed.trim().to_lowercase();
            let place = ids
                .iter()
                .position(|id| start.len() >= SHORTEST_ID && hex::encode(id).starts_with(&start));
            let Some(place) = place else {
                let known = Vec::from_iter(
                    ids.iter()
                        .map(|id| format!("{:.SHORTEST_ID$}", hex::encode(id))),
                );
                return Err(
                    Error::usage(format!("`{typed}` is not the id of a root key"))
                        .hint(format!("they are {}", known.join(", "))),
                );
            };
            ids.remove(place);
        }
        Ok(ids)
    }

    /// Changes the keys of `root`, and returns those that it has made.
    pub(super) fn apply_to(&self, root: &mut Root) -> Result<Vec<(Role, Key)>> {
        let mut made = Vec::new();
        for role in Role::ALL {
            let is_root = role == Role::Root;
            let offered = Vec::from_iter(self.add.iter().filter(|key| key.role == role));
            let mut ids = ids_of(role, root).to_vec();
            if is_root {
                ids = self.without_removed(ids)?;
            }
            let is_fresh = self.fresh.contains(&role)
                || (offered.is_empty() && !root.roles.contains_key(&role.in_tough()));
            let count = self
                .root_keys
                .map(usize::from)
                .filter(|_| is_root)
                .or(is_fresh.then_some(ids.len().max(1)));
            if count.is_some() || (!is_root && !offered.is_empty()) {
                ids.clear();
            }
            let mut publics = Vec::from_iter(offered.iter().map(|key| key.public.clone()));
            for _ in 0..count.unwrap_or(0) {
                let key = Key::generate()?;
                publics.push(key.public.clone());
                made.push((role, key));
            }
            for public in publics {
                let id = id_of(&public)?;
                if ids.contains(&id) {
                    return Err(Error::usage(format!(
                        "the {role} key {:.SHORTEST_ID$} is there already",
                        hex::encode(&id)
                    ))
                    .hint("leave that --add-key out"));
                }
                root.keys.insert(id.clone(), public);
                ids.push(id);
            }
            let threshold = if is_root {
                self.root_threshold(root, ids.len() as u64)?
            } else {
                NonZeroU64::MIN
            };
            if !is_root && ids.len() != 1 {
                return Err(
                    Error::usage(format!("the {role} role takes exactly one key"))
                        .hint("give it one --add-key, or name it with --role"),
                );
            }
            root.roles.insert(
                role.in_tough(),
                RoleKeys {
                    keyids: ids,
                    threshold,
                    _extra: Default::default(),
                },
            );
        }
        root.keys
            .retain(|id, _| root.roles.values().any(|role| role.keyids.contains(id)));
        Ok(made)
    }

    fn root_threshold(&self, before: &Root, keys: u64) -> Result<NonZeroU64> {
        let kept =
            NonZeroU64::new(threshold_of(Role::Root, before)).filter(|_| self.root_keys.is_none());
        let threshold = self
            .threshold
            .or(kept)
            .unwrap_or(NonZeroU64::MIN.saturating_add(keys / 2));
        if threshold.get() > keys {
            return Err(Error::usage(format!(
                "the root would need {threshold} of only {keys} keys"
            ))
            .hint("add keys, or lower --threshold"));
        }
        Ok(threshold)
    }
}

/// All that a holder agrees to by signing `new`.
pub(super) fn differences(old: &Root, new: &Root) -> Vec<String> {
    let mut lines = Vec::new();
    for role in Role::ALL {
        let (before, after) = (ids_of(role, old), ids_of(role, new));
        for (verb, ids, others) in [("adds", after, before), ("removes", before, after)] {
            let changed = ids.iter().filter(|id| !others.contains(id));
            lines.extend(changed.map(|id| format!("{verb} the {role} key {}", hex::encode(id))));
        }
        let (needed, will_need) = (threshold_of(role, old), threshold_of(role, new));
        if (needed, before.len()) != (will_need, after.len()) {
            lines.push(format!(
                "the {role} needs {will_need} of {} keys, and needed {needed} of {}",
                after.len(),
                before.len()
            ));
        }
    }
    lines.push(format!("it expires at {}", new.expires));
    let rest = |root: &Root| {
        (
            root.spec_version.clone(),
            root.consistent_snapshot,
            root._extra.clone(),
        )
    };
    if rest(old) != rest(new) {
        lines.push(format!(
            "it changes other fields from {:?} to {:?}",
            rest(old),
            rest(new)
        ));
    }
    lines
}
