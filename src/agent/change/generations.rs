//! The configurations that have been in force, and the change that is under way.
//!
//! This module reads and writes generations.json.

use crate::agent::engine::Checkpoint;
use crate::sys::{Root, files};
use crate::types::{Result, Sha256, paths};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

const KEPT: usize = 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    pub number: u32,
    pub digest: Sha256,
    pub time: jiff::Timestamp,
    pub source: String,
    pub text: String,
    /// The generation that this one replaced.
    pub parent: Option<u32>,
    /// The live values that this one overwrote.
    pub checkpoint: Option<Checkpoint>,
}

/// What config.toml is to hold once a change has been taken back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OldFile {
    Absent,
    Text(String),
    /// A file that is not UTF-8.
    Bytes(Vec<u8>),
    Link(PathBuf),
    /// The file is the operator's own edit, which the service is trying out.
    LeftAlone,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Trying,
    Unconfirmed {
        until: jiff::Timestamp,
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
    pub boot_id: String,
    pub new: Generation,
    pub old: Generation,
    pub old_file: OldFile,
    /// The checkpoints that lead back to `old`, the newest first.
    pub checkpoints: Vec<Checkpoint>,
}

impl Pending {
    /// The generation that the service is to keep in force meanwhile.
    pub fn in_force(&self, boot_id: &str) -> &Generation {
        if self.boot_id != boot_id || matches!(self.phase, Phase::GoingBack { .. }) {
            return &self.old;
        }
        &self.new
    }

    /// Why it must be taken back, given that no command is working on it.
    pub fn why_over(&self, boot_id: &str, uptime_seconds: u64) -> Option<String> {
        match &self.phase {
            Phase::GoingBack { reason } => Some(reason.clone()),
            _ if self.boot_id != boot_id => Some("the host restarted first".into()),
            Phase::Trying => Some("the command was interrupted".into()),
            Phase::Unconfirmed {
                until_uptime_seconds,
                ..
            } if uptime_seconds >= *until_uptime_seconds => {
                Some("it was not confirmed in time".into())
            }
            Phase::Unconfirmed { .. } => None,
        }
    }

    pub fn describe(&self) -> String {
        let (new, old) = (self.new.number, self.old.number);
        match &self.phase {
            Phase::Trying => format!("generation {new} is being tried"),
            Phase::Unconfirmed { until, .. } => {
                format!("generation {new} is unconfirmed, and reverts at {until}")
            }
            Phase::GoingBack { .. } => format!(
                "the return to generation {old} has not finished; `rdma-agent config revert {old}` \
                 finishes it"
            ),
        }
    }
}

/// An edit of config.toml that failed the gates.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    pub digest: Sha256,
    pub reason: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Generations {
    /// The oldest comes first.
    pub kept: Vec<Generation>,
    pub current: Option<u32>,
    pub pending: Option<Pending>,
    pub rejected: Option<Rejected>,
    /// The generation that came into force at boot, and has not been through the gates yet.
    pub unproven: Option<u32>,
    /// When a command's change was last taken back.
    pub reverted_at: Option<jiff::Timestamp>,
}

impl Generations {
    pub fn load(root: &Root) -> Result<Self> {
        if let Some(unsaved) = crate::sys::state_file::load(root, paths::UNSAVED_GENERATIONS)? {
            return Ok(unsaved);
        }
        crate::sys::state_file::load(root, paths::GENERATIONS).map(Option::unwrap_or_default)
    }

    pub fn save(&self) -> Result<()> {
        crate::sys::state_file::save(paths::GENERATIONS, self)?;
        files::remove(paths::UNSAVED_GENERATIONS)
    }

    /// For going back, which a full disk must not stop. The disk still says that the change is
    /// pending, so a reboot takes it back too.
    pub fn save_at_least_until_reboot(&self) -> Result<()> {
        self.save()
            .or_else(|_| crate::sys::state_file::save(paths::UNSAVED_GENERATIONS, self))
    }

    pub fn find(&self, number: u32) -> Option<&Generation> {
        self.kept.iter().find(|kept| kept.number == number)
    }

    pub fn current(&self) -> Option<&Generation> {
        self.find(self.current?)
    }

    /// Like `current`, but a change that is under way counts.
    pub fn in_force(&self, boot_id: &str) -> Option<&Generation> {
        match &self.pending {
            Some(pending) => Some(pending.in_force(boot_id)),
            None => self.current(),
        }
    }

    pub fn next_number(&self) -> u32 {
        self.kept
            .last()
            .map_or(0, |last| last.number)
            .saturating_add(1)
    }

    /// Makes it the current generation, and ends whatever was under way.
    pub fn commit(&mut self, generation: Generation) {
        let needed = [Some(generation.number), generation.parent];
        self.current = Some(generation.number);
        self.pending = None;
        self.rejected = None;
        self.unproven = None;
        if self.find(generation.number).is_none() {
            self.kept.push(generation);
        }
        // After a revert to the oldest generation, that is the one which the next revert needs.
        let is_spare = |kept: &Generation| !needed.contains(&Some(kept.number));
        while self.kept.len() > KEPT
            && let Some(oldest) = self.kept.iter().position(is_spare)
        {
            self.kept.remove(oldest);
        }
    }

    /// That generation, the one that it replaced, and so on.
    fn lineage(&self, number: Option<u32>) -> Vec<&Generation> {
        let mut lineage = Vec::new();
        let mut next = number;
        for generation in self.kept.iter().rev() {
            if Some(generation.number) == next {
                lineage.push(generation);
                next = generation.parent;
            }
        }
        lineage
    }

    /// The checkpoints that undo what the current generation has and `target` never had, the newest
    /// first.
    pub fn checkpoints_back_to(&self, target: u32) -> Vec<Checkpoint> {
        let shared = self.lineage(Some(target));
        let mut left = self.lineage(self.current);
        left.retain(|generation| !shared.contains(generation));
        left.iter()
            .filter_map(|generation| generation.checkpoint.clone())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checkpoint(number: u32) -> Checkpoint {
        serde_json::from_value(serde_json::json!({ "originals_stored": number })).unwrap()
    }

    fn generation(number: u32, parent: Option<u32>) -> Generation {
        Generation {
            number,
            digest: Sha256::of(""),
            time: jiff::Timestamp::UNIX_EPOCH,
            source: String::new(),
            text: String::new(),
            parent,
            checkpoint: Some(checkpoint(number)),
        }
    }

    fn add(all: &mut Generations) {
        all.commit(generation(all.next_number(), all.current));
    }

    #[test]
    fn the_last_twenty_are_kept() {
        let mut all = Generations::default();
        for _ in 0..25 {
            add(&mut all);
        }
        assert_eq!((all.kept[0].number, all.current), (6, Some(25)));
    }

    #[test]
    fn the_way_back_skips_a_generation_that_was_already_left() {
        let mut all = Generations::default();
        for _ in 0..3 {
            add(&mut all);
        }
        all.commit(all.find(2).unwrap().clone());
        add(&mut all);
        assert_eq!(all.checkpoints_back_to(1), [4, 2].map(checkpoint));
        assert_eq!(all.checkpoints_back_to(2), [4].map(checkpoint));
        all.commit(all.find(3).unwrap().clone());
        assert_eq!(all.checkpoints_back_to(4), [3].map(checkpoint));
    }

    #[test]
    fn the_generation_to_go_back_to_is_kept_however_old_it_is() {
        let mut all = Generations::default();
        add(&mut all);
        for _ in 0..25 {
            all.commit(all.find(1).unwrap().clone());
            add(&mut all);
        }
        assert_eq!((all.kept.len(), all.kept[1].number), (20, 8));
    }

    #[test]
    fn a_change_is_over_after_a_kill_a_boot_or_its_time() {
        let mut pending = Pending {
            phase: Phase::Trying,
            boot_id: "this".into(),
            new: generation(2, Some(1)),
            old: generation(1, None),
            old_file: OldFile::Absent,
            checkpoints: Vec::new(),
        };
        assert!(pending.why_over("this", 0).is_some());
        pending.phase = Phase::Unconfirmed {
            until: jiff::Timestamp::UNIX_EPOCH,
            until_uptime_seconds: 100,
        };
        assert_eq!(pending.why_over("this", 99), None);
        assert!(pending.why_over("this", 100).is_some());
        assert!(pending.why_over("next", 0).is_some());
        assert_eq!(pending.in_force("this").number, 2);
        assert_eq!(pending.in_force("next").number, 1);
    }
}

#[test]
fn every_released_format_opens_whole() {
    crate::sys::state_file::assert_opens_whole::<Generations>("generations.json");
}
