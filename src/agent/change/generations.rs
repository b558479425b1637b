//! The record of the configurations that have been in force, and of the change that is under way.
//! This module is pure.

use crate::agent::config::Config;
use crate::agent::config::setting::SettingName;
use crate::agent::engine::overwritten::Overwritten;
use crate::types::{Result, Sha256, Span, paths};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const KEPT: usize = 20;
/// The number of the generation that manages nothing. It stands before the first configuration.
pub const NOTHING: u32 = 0;

#[derive(Debug, Clone, PartialEq)]
pub struct Clock {
    pub now: Timestamp,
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
    /// Why it must be taken back, given that no command is working on it.
    pub fn why_over(&self, clock: &Clock) -> Option<String> {
        match &self.phase {
            Phase::GoingBack { reason } => Some(reason.clone()),
            _ if self.boot_id != clock.boot_id => Some("the host restarted first".into()),
            Phase::Trying => Some("the command was interrupted".into()),
            Phase::Unconfirmed {
                until_uptime_seconds,
                ..
            } => (clock.uptime_seconds >= *until_uptime_seconds)
                .then(|| "it was not confirmed in time".into()),
        }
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
        let Some(pending) = &self.pending else {
            return self.current();
        };
        let is_over =
            pending.boot_id != boot_id || matches!(pending.phase, Phase::GoingBack { .. });
        Some(if is_over { &pending.old } else { &pending.new })
    }

    pub fn next_generation(&self, config: &Config, time: Timestamp) -> Generation {
        Generation {
            number: self
                .kept
                .last()
                .map_or(0, |last| last.number)
                .saturating_add(1),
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
    pub fn or_nothing(
        &self,
        number: Option<u32>,
        first: &Config,
        time: Timestamp,
    ) -> Result<Generation> {
        if let Some(found) = number
            .filter(|number| *number != NOTHING)
            .and_then(|number| self.find(number))
        {
            return Ok(found.clone());
        }
        let idle = self.next_generation(&first.with_same_nics(&SettingName::groups())?, time);
        Ok(Generation {
            number: NOTHING,
            parent: None,
            ..idle
        })
    }

    /// Makes it the current generation, and ends whatever was under way.
    pub fn commit(&mut self, generation: Generation) {
        let mut lineage = Vec::from_iter(self.lineage(generation.parent).map(|kept| kept.number));
        lineage.push(generation.number);
        self.unproven.take_if(|number| !lineage.contains(number));
        let needed = [
            Some(generation.number),
            generation.parent,
            self.unproven,
            self.last_proven(),
        ];
        self.current = Some(generation.number);
        self.pending = None;
        self.kept
            .retain(|kept| kept.number != generation.number && kept.number != NOTHING);
        self.kept.push(generation);
        self.kept.sort_by_key(|kept| kept.number);
        // After a revert to the oldest generation, that is the one which the next revert needs.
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

    /// The generations that a return to `target` leaves behind.
    pub fn left_for(&self, target: &Generation) -> Vec<u32> {
        let mut shared = Vec::from_iter(self.lineage(target.parent).map(|kept| kept.number));
        shared.push(target.number);
        let mut left = Vec::from_iter(self.lineage(self.current).map(|kept| kept.number));
        // A reinstall starts a new lineage, on top of what the earlier ones have written.
        let is_of_earlier_install = target.number != NOTHING
            && self.find(target.number).is_some()
            && !left.iter().any(|number| shared.contains(number));
        if is_of_earlier_install {
            left = self.kept.iter().rev().map(|kept| kept.number).collect();
        }
        left.retain(|number| *number != NOTHING && !shared.contains(number));
        left
    }

    /// The generation that has this text, the nearest in the lineage first.
    pub fn with_text(&self, text: &str, likeliest: Option<u32>) -> Option<&Generation> {
        likeliest
            .and_then(|number| self.find(number))
            .into_iter()
            .chain(self.lineage(self.current))
            .chain(self.kept.iter().rev())
            .find(|kept| kept.text == text)
    }

    /// Follows last-good.toml, which a rollback by any release restores, and which is all that 2.0.0 kept.
    pub fn catch_up(&mut self, last_good: &Config, time: Timestamp) {
        let mut found = match self
            .current()
            .filter(|current| current.says_the_same(last_good))
            .or(self.with_text(&last_good.text, None))
        {
            Some(known) => known.clone(),
            None => self.next_generation(last_good, time),
        };
        found.text.clone_from(&last_good.text);
        found.digest = found
            .config()
            .map_or(found.digest, |config| config.digest());
        self.commit(found);
    }
}

#[test]
fn every_released_format_opens_whole() {
    crate::sys::state_file::assert_opens_whole::<Generations>("generations.json");
}
