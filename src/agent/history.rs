//! The history says what changed on this host, and when. This module appends to that one log,
//! and reads it.

use super::clone::claim_state;
use crate::host::machine;
use crate::sys::Root;
use crate::types::{Progress, paths, text};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Setting,
    Transaction,
    Configuration,
    /// From a later release.
    #[serde(other)]
    Other,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub time: jiff::Timestamp,
    pub kind: Kind,
    pub nic: Option<String>,
    /// A setting's name, or the command of a transaction.
    pub what: String,
    pub from: String,
    pub to: String,
    pub outcome: String,
    pub note: Option<String>,
}

impl Entry {
    pub fn new(kind: Kind, what: &str, from: String, to: String, outcome: &str) -> Self {
        Self {
            time: text::now(),
            kind,
            nic: None,
            what: what.into(),
            from,
            to,
            outcome: outcome.into(),
            note: None,
        }
    }
}

/// A full disk must not stop the work that is being recorded.
pub fn record(entries: &[Entry], progress: &dyn Progress) {
    if let Err(error) =
        claim_state().and_then(|()| crate::sys::state_file::append(paths::HISTORY, entries))
    {
        progress.warn(&error.message);
    }
}

pub fn read(root: &Root) -> Vec<Entry> {
    if machine::state_is_of_another(root) {
        return Vec::new();
    }
    crate::sys::state_file::records(root, paths::HISTORY)
}

#[test]
fn every_released_format_opens_whole() {
    crate::sys::state_file::assert_opens_whole::<Entry>("history.jsonl");
}
