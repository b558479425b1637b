//! The record of the configurations that have been in force, and of the change that is under way.
//! This module is pure.

use crate::agent::config::Config;
use crate::agent::config::setting::SettingName;
use crate::agent::engine::Overwritten;
use crate::types::{Error, Result, Sha256, Span, paths};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const KEPT: usize = 20;
/// The number of the generation that manages nothing. It stands before the first configuration.
pub const NOTHING: u32 = 0;

#[derive(Debug, Clone, PartialEq)]
pub struct Clock {
    pub time: Timestamp,
    pub boot_id: String,
    pub uptime_seconds: u64,
}

/// The values that a generation overwrote, as release 2.1.0 stored them outside the undo log.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    pub boot_id: String,
    pub values: Vec<Overwritten>,
    /// The length of the undo log at the time.
    pub originals_stored: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub number: u32,
    pub digest: Sha256,
    pub time: Timestamp,
    pub source: String,
    pub text: String,
    /// The generation that this one replaced.
    pub parent: Option<u32>,
    /// What its recipe stood for. Releases before 2.2.0 did not store that.
    pub recipe: Option<serde_json::Value>,
    /// Where config.toml pointed, if it was a link.
    pub link: Option<PathBuf>,
    /// Not everyone could read config.toml.
    #[serde(default)]
    pub is_private: bool,
    pub checkpoint: Option<Checkpoint>,
}

impl Generation {
    pub fn config(&self) -> Result<Config> {
        let origin = (!self.text.is_empty()).then_some(paths::CONFIG);
        match &self.recipe {
            Some(stored) => Config::parse_with(&self.text, origin, Some(stored)),
            None => Config::parse_as_of_2_1(&self.text, origin),
        }
    }

    pub fn parent_or_nothing(&self) -> u32 {
        self.parent.unwrap_or(NOTHING)
    }

    pub fn says_the_same(&self, file: &Config) -> bool {
        self.config().is_ok_and(|config| config.says_the_same(file))
    }
}

/// What config.toml is to hold, during a change or once that has been taken back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FileContent {
    Absent,
    Text(String),
    /// A file that is not UTF-8.
    Bytes(Vec<u8>),
    Link(PathBuf),
    /// The file is the operator's own edit.
    LeftAlone,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    #[default]
    Command,
    Reload,
    Boot,
    Package,
    Rollback,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Trying,
    Unconfirmed {
        until: Timestamp,
        /// The same moment by a clock that nobody can set.
        until_uptime_seconds: u64,
    },
    GoingBack {
        reason: String,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub phase: Phase,
    #[serde(default)]
    pub origin: Origin,
    pub confirm_within: Option<Span>,
    pub boot_id: String,
    pub new: Generation,
    pub old: Generation,
    pub old_file: FileContent,
    /// Those that lead back to `old`, the newest first.
    pub checkpoints: Vec<Checkpoint>,
}

impl Pending {
    /// A trial that leaves the file alone.
    pub fn new(origin: Origin, old: Generation, new: Generation, boot_id: String) -> Self {
        Self {
            phase: Phase::Trying,
            origin,
            confirm_within: None,
            boot_id,
            new,
            old,
            old_file: FileContent::LeftAlone,
            checkpoints: Vec::new(),
        }
    }

    pub fn deadline(&self) -> Option<Timestamp> {
        match self.phase {
            Phase::Unconfirmed { until, .. } => Some(until),
            _ => None,
        }
    }

    /// Why it must be taken back, given that no command is working on it.
    pub fn why_over(&self, clock: &Clock) -> Option<String> {
        match &self.phase {
            Phase::GoingBack { reason } => Some(reason.clone()),
            _ if self.boot_id != clock.boot_id => Some("the host restarted first".into()),
            Phase::Trying => Some("the command was interrupted".into()),
            Phase::Unconfirmed {
                until_uptime_seconds: end,
                ..
            } => (clock.uptime_seconds >= *end).then(|| "it was not confirmed in time".into()),
        }
    }

    /// For whatever has to wait until it has ended.
    pub fn refusal(&self) -> Error {
        let old = self.old.number;
        Error::temporary(self.describe()).hint(format!(
            "run `rdma-agent config confirm` to keep it, or `rdma-agent config revert {old}` to undo it"
        ))
    }

    pub fn describe(&self) -> String {
        let (new, old) = (self.new.number, self.old.number);
        match &self.phase {
            Phase::Trying => format!("generation {new} is being tried"),
            Phase::Unconfirmed { until, .. } => {
                format!("generation {new} is unconfirmed, and reverts at {until}")
            }
            Phase::GoingBack { .. } => format!("the return to generation {old} has not finished"),
        }
    }
}

/// A config.toml that failed the gate.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    pub digest: Sha256,
    pub reason: String,
    /// A command has refused it, so a reload does not try it again.
    #[serde(default)]
    pub is_final: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Generations {
    /// The oldest comes first.
    pub kept: Vec<Generation>,
    pub current: Option<u32>,
    pub pending: Option<Pending>,
    pub rejected: Option<Rejected>,
    /// The oldest generation in the current one's lineage that came at boot, or has writes that wait
    /// for jobs. It is judged later, together with those on top of it.
    pub unproven: Option<u32>,
    /// What a revert could not put back, because a pod or a guest held the NIC.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owed: Vec<Overwritten>,
    /// When a command's change was last taken back.
    pub reverted_at: Option<Timestamp>,
}

impl Generations {
    pub fn find(&self, number: u32) -> Option<&Generation> {
        self.kept.iter().find(|kept| kept.number == number)
    }

    pub fn current(&self) -> Option<&Generation> {
        self.find(self.current?)
    }

    /// Like `current`, but a change that is under way counts.
    pub fn in_force(&self, boot_id: &str) -> Option<&Generation> {
        let Some(change) = &self.pending else {
            return self.current();
        };
        let is_over = change.boot_id != boot_id || matches!(change.phase, Phase::GoingBack { .. });
        Some(if is_over { &change.old } else { &change.new })
    }

    /// Those that are kept, and the one that is being tried.
    pub fn known(&self) -> impl Iterator<Item = &Generation> {
        let tried = self.pending.iter().map(|change| &change.new);
        self.kept.iter().chain(tried)
    }

    pub fn require_settled(&self) -> Result<()> {
        let refuse = |change: &Pending| Err(change.refusal());
        self.pending.as_ref().map_or(Ok(()), refuse)
    }

    pub fn next_generation(&self, config: &Config, time: Timestamp) -> Generation {
        let last = self.kept.last().map_or(NOTHING, |last| last.number);
        Generation {
            number: last.saturating_add(1),
            digest: config.digest(),
            time,
            source: config.origin.clone().unwrap_or("the defaults".into()),
            text: config.text.clone(),
            parent: self.current.filter(|number| *number != NOTHING),
            recipe: config.recipe_values(),
            link: None,
            is_private: false,
            checkpoint: None,
        }
    }

    /// That generation, or else the one that leaves alone the NICs of `first`.
    pub fn or_nothing(&self, number: Option<u32>, first: &Generation) -> Result<Generation> {
        let number = number.filter(|number| *number != NOTHING);
        if let Some(found) = number.and_then(|number| self.find(number)) {
            return Ok(found.clone());
        }
        let idle = first.config()?.with_same_nics(&SettingName::groups())?;
        let mut nothing = self.next_generation(&idle, first.time);
        (nothing.number, nothing.parent) = (NOTHING, None);
        Ok(nothing)
    }

    /// Makes it the current generation, and ends whatever was under way.
    pub fn commit(&mut self, generation: Generation) {
        let (number, parent) = (generation.number, generation.parent);
        let replaced = [number, NOTHING];
        self.kept.retain(|kept| !replaced.contains(&kept.number));
        self.kept.push(generation);
        self.kept.sort_by_key(|kept| kept.number);
        (self.current, self.pending) = (Some(number), None);
        self.unproven = self.unproven.filter(|old| self.descends(number, *old));
        // After a revert to the oldest generation, that is the one which the next revert needs.
        let needed = [self.current, parent, self.unproven, self.last_proven()];
        let is_spare = |kept: &Generation| !needed.contains(&Some(kept.number));
        while self.kept.len() > KEPT
            && let Some(oldest) = self.kept.iter().position(is_spare)
        {
            self.kept.remove(oldest);
        }
    }

    /// The generation that the unproven ones are judged against.
    pub fn last_proven(&self) -> Option<u32> {
        self.find(self.unproven?)?.parent
    }

    /// That generation, the one that it replaced, and so on.
    pub fn lineage(&self, number: Option<u32>) -> impl Iterator<Item = &Generation> {
        let first = number.and_then(|number| self.find(number));
        std::iter::successors(first, |child| {
            self.find(child.parent.filter(|parent| *parent < child.number)?)
        })
    }

    pub fn descends(&self, number: u32, from: u32) -> bool {
        self.lineage(Some(number)).any(|kept| kept.number == from)
    }

    /// The generation that has this text, the nearest in the lineage first.
    pub fn with_text(&self, text: &str, likeliest: Option<u32>) -> Option<&Generation> {
        let nearest = self.lineage(likeliest).take(1);
        let nearest = nearest.chain(self.lineage(self.current));
        let mut all = nearest.chain(self.kept.iter().rev());
        all.find(|kept| kept.text == text)
    }

    /// Follows last-good.toml, which a rollback by any release restores, and which is all that 2.0.0 kept.
    pub fn catch_up(&mut self, last_good: &Config, time: Timestamp) {
        let same = self.current().filter(|kept| kept.says_the_same(last_good));
        let known = same.or(self.with_text(&last_good.text, None)).cloned();
        let mut found = known.unwrap_or_else(|| self.next_generation(last_good, time));
        found.text.clone_from(&last_good.text);
        found.digest = found.config().map_or(found.digest, |read| read.digest());
        self.commit(found);
    }
}

#[test]
fn every_released_format_opens_whole() {
    crate::sys::state_file::assert_opens_whole::<Generations>("generations.json");
}
