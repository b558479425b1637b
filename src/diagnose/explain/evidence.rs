//! What is kept of the logs for finding the guilty host: who reported what, and who is who.
//! Repeats are dropped, and the rest fits a fixed budget of memory.

use super::clock::Time;
use super::signature::Match;
use super::speaker::Speaker;
use serde::Serialize;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

const BUDGET: usize = 96 << 20;
/// A flood of errors toward peers must leave room for the one line that shows their cause.
const RESERVE: usize = 16 << 20;
/// About what one record takes besides its text.
const RECORD: usize = 400;

/// A line of a log, as it is shown.
#[derive(Clone, Serialize)]
pub struct Quote {
    pub file: String,
    pub line: u64,
    pub text: String,
}

/// The first time that one process reported one error toward one peer.
#[derive(Clone)]
pub struct Sighting {
    pub file: usize,
    pub line: u64,
    pub speaker: Speaker,
    pub error: Match,
    pub peer: Option<String>,
    pub remote_gid: Option<String>,
    pub nic: Option<String>,
    pub time: Option<Time>,
    pub text: String,
}

#[derive(Hash)]
pub enum Fact {
    /// The address that NCCL starts from, of which a host has one.
    MainAddress(String),
    Address(String),
    Rank {
        rank: u32,
        of: u32,
    },
    /// The speaker's prefixes belong together, and to this file.
    Speaks,
    /// A launcher wrote about the speaker, so this file holds the lines of many hosts.
    IsSpokenOf,
}

pub struct Clue {
    pub file: usize,
    pub speaker: Speaker,
    pub fact: Fact,
}

#[derive(Default)]
pub struct Evidence {
    pub files: Vec<String>,
    /// In the order in which they were read.
    pub sightings: Vec<Sighting>,
    pub clues: Vec<Clue>,
    /// Whether something was dropped for lack of room.
    pub is_partial: bool,
    seen: HashSet<u64>,
    spent: usize,
}

fn fingerprint(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn length_of(texts: &[&Option<String>]) -> usize {
    texts.iter().copied().flatten().map(String::len).sum()
}

impl Evidence {
    fn admit(&mut self, key: u64, text_length: usize, limit: usize) -> bool {
        if self.spent + RECORD + text_length > limit {
            self.is_partial = true;
            return false;
        }
        self.spent += RECORD + text_length;
        self.seen.insert(key);
        true
    }

    pub fn add_clue(&mut self, file: usize, speaker: &Speaker, fact: Fact) {
        let key = fingerprint((file, speaker, &fact));
        let length = length_of(&[&speaker.host, &speaker.label]);
        if !self.seen.contains(&key) && self.admit(key, length, BUDGET) {
            self.clues.push(Clue {
                file,
                speaker: speaker.clone(),
                fact,
            });
        }
    }

    /// `text` is called only for a sighting that is new.
    pub fn add_sighting(&mut self, sighting: Sighting, text: &dyn Fn() -> String) {
        let Sighting {
            file,
            speaker,
            peer,
            nic,
            ..
        } = &sighting;
        // The same error on another day belongs to another failure.
        let hour = sighting.time.map(|time| time / 3600);
        let error = (&sighting.error.signature.kind, sighting.error.role());
        let key = fingerprint((file, speaker, error, peer, nic, hour));
        if self.seen.contains(&key) {
            return;
        }
        let text = text();
        let length = text.len() + length_of(&[&speaker.host, &speaker.label, peer, nic]);
        let limit = match peer {
            Some(_) => BUDGET - RESERVE,
            None => BUDGET,
        };
        if self.admit(key, length, limit) {
            self.sightings.push(Sighting { text, ..sighting });
        }
    }

    pub fn quote(&self, sighting: &Sighting) -> Quote {
        Quote {
            file: self.files[sighting.file].clone(),
            line: sighting.line,
            text: sighting.text.clone(),
        }
    }
}
