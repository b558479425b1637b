//! Keeps the value that each key ends up with on each NIC. It does no I/O.
//!
//! The last value wins. Where it is not certain which value is the last, the key has none.

use super::effect::{Reason, ScriptCommand, Write};
use super::marks::Nics;
use crate::agent::config::{glob, limits};
use serde_json::Value;
use std::collections::BTreeMap;

/// A script's number, in the order of reading, and a line in it.
pub type ScriptLine = (usize, usize);

/// The lines to list, each with the first reason that was found.
#[derive(Debug, Clone, Default)]
pub struct Listed(pub BTreeMap<ScriptLine, Reason>);

impl Listed {
    pub fn add(&mut self, places: &[ScriptLine], reason: Reason) {
        for place in places {
            self.0.entry(*place).or_insert(reason);
        }
    }
}

#[derive(Debug)]
pub struct Held {
    pub nics: Nics,
    /// `None` where a line may have changed the value.
    pub value: Option<Value>,
    pub places: Vec<ScriptLine>,
}

impl Held {
    /// Each line that sets the value is listed if it has to be left out after all.
    fn add_places(&mut self, places: &[ScriptLine]) {
        if !self.places.ends_with(places) {
            self.places.extend(places);
        }
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    /// By key.
    pub held: BTreeMap<String, Vec<Held>>,
    pub listed: Listed,
    /// The NICs that the script names, each once.
    pub sections: Vec<Nics>,
}

/// Whether `outer` is known to pick every NIC that `inner` picks.
pub fn covers(outer: &Nics, inner: &Nics) -> bool {
    if outer.naming != inner.naming {
        return false;
    }
    if outer == inner || outer.is_every() {
        return true;
    }
    !glob::is_exact(&outer.pattern)
        && glob::is_exact(&inner.pattern)
        && glob::matches(&outer.pattern, std::slice::from_ref(&inner.pattern))
}

/// Whether the two may pick the same NIC. One NIC has an interface, a device and an address.
fn may_overlap(one: &Nics, other: &Nics) -> bool {
    let are_globs = !glob::is_exact(&one.pattern) && !glob::is_exact(&other.pattern);
    one.naming != other.naming
        || are_globs
        || one.pattern.eq_ignore_ascii_case(&other.pattern)
        || covers(one, other)
        || covers(other, one)
}

/// Whether the configuration lets the section `later` win over the section `earlier`.
fn outranks(later: &Nics, earlier: &Nics) -> bool {
    earlier.is_every() || (glob::is_exact(&later.pattern) && !glob::is_exact(&earlier.pattern))
}

fn entry_of<'a>(by_nic: &'a mut Vec<Held>, nics: &Nics) -> &'a mut Held {
    let place = by_nic.iter().position(|held| held.nics == *nics);
    let place = place.unwrap_or(by_nic.len());
    if place == by_nic.len() {
        by_nic.push(Held {
            nics: nics.clone(),
            value: None,
            places: Vec::new(),
        });
    }
    &mut by_nic[place]
}

impl Ledger {
    pub fn record(&mut self, script: usize, step: ScriptCommand) {
        let places: Vec<_> = step.lines.iter().map(|line| (script, *line)).collect();
        if let Some(reason) = step.effect.left_out {
            self.listed.add(&places, reason);
        }
        for write in &step.effect.writes {
            let reason = match (&write.nics, &write.value) {
                (None, _) => Reason::UnknownNic,
                (_, None) => Reason::UnknownValue,
                (Some(nics), _) if !self.has_room_for(nics) => Reason::TooManyNics,
                _ if !step.is_certain => Reason::Conditional,
                (Some(nics), Some(value)) => {
                    self.set(nics, &write.key, value, &places);
                    continue;
                }
            };
            if !self.unsettle(write, &places) {
                self.listed.add(&places, reason);
            }
        }
    }

    fn has_room_for(&mut self, nics: &Nics) -> bool {
        if self.sections.contains(nics) {
            return true;
        }
        let has_room = self.sections.len() < limits::MAX_ENTRIES;
        if has_room {
            self.sections.push(nics.clone());
        }
        has_room
    }

    /// A null value empties the table of that key.
    fn set(&mut self, nics: &Nics, key: &str, value: &Value, places: &[ScriptLine]) {
        if value.is_null() {
            return self.empty(nics, key);
        }
        let by_nic = self.held.entry(key.into()).or_default();
        let mut is_contested = false;
        by_nic.retain_mut(|old| {
            let other = &old.nics;
            let Some(old_value) = &old.value else {
                return !covers(nics, other);
            };
            if old_value == value || !may_overlap(nics, other) {
                return true;
            }
            // Nothing says in which order two scripts run.
            let is_same_script = old.places.first().map(|place| place.0) == Some(places[0].0);
            if is_same_script && covers(nics, other) {
                return false;
            }
            // The kernel uses the larger of the host's ARP setting and an interface's own.
            let is_arp = key.starts_with("arp.");
            let is_lower = value.as_u64() < old_value.as_u64() || *value == false;
            let both_hold = if is_arp && nics.is_every() {
                is_lower
            } else {
                outranks(nics, other) && !(is_arp && is_lower)
            };
            if other != nics && both_hold {
                return true;
            }
            self.listed.add(&old.places, Reason::Contested);
            old.value = None;
            is_contested |= !is_same_script || is_arp;
            true
        });
        let held = entry_of(by_nic, nics);
        held.add_places(places);
        held.value = Some(value.clone()).filter(|_| !is_contested);
        if is_contested {
            self.listed.add(places, Reason::Contested);
        }
    }

    fn empty(&mut self, nics: &Nics, key: &str) {
        for (_, by_nic) in self.held.range_mut(format!("{key}.")..format!("{key}/")) {
            by_nic.retain(|old| !covers(nics, &old.nics));
        }
    }

    /// Drops each value that the write may have changed. Returns whether the write's own value is
    /// held already, so that it makes no difference whether it happens.
    fn unsettle(&mut self, write: &Write, places: &[ScriptLine]) -> bool {
        let key = &write.key;
        let mut is_held = false;
        for (held_key, by_nic) in self.held.range_mut(key.clone()..format!("{key}/")) {
            for old in by_nic {
                let nics = &old.nics;
                if old.value.is_none() {
                    continue;
                }
                if held_key == key && old.value == write.value {
                    if write.nics.as_ref() == Some(nics) {
                        old.add_places(places);
                        is_held = true;
                    }
                } else if write.nics.as_ref().is_none_or(|own| may_overlap(own, nics)) {
                    self.listed.add(&old.places, Reason::Contested);
                    old.value = None;
                }
            }
        }
        if !is_held && let Some(nics) = write.nics.as_ref().filter(|nics| self.has_room_for(nics)) {
            let by_nic = self.held.entry(key.clone()).or_default();
            entry_of(by_nic, nics).value = None;
        }
        is_held
    }
}
