//! What a lifecycle command reports, as text or as JSON. It is rendered from the plan, and this
//! module reads and writes nothing.

use super::execute::Finished;
use super::following::Following;
use super::health::Health;
use super::journal::Operation;
use super::plan::{Migration, Plan};
use super::trial::Trial;
use crate::agent::engine::Item;
use crate::installer::repo::channel::Wait;
use crate::types::{Error, Version};
use serde::Serialize;
use std::path::PathBuf;

#[derive(Default, Serialize)]
pub struct CommandResult {
    pub action: Operation,
    /// False for a dry run, and where there was nothing to do.
    pub changed: bool,
    pub from: Option<Version>,
    pub version: Option<Version>,
    pub source: Option<String>,
    pub steps: Vec<String>,
    /// The settings that the command has written, or would write.
    pub items: Vec<Item>,
    pub migration: Option<Migration>,
    pub backup: Option<PathBuf>,
    pub health: Option<Health>,
    pub notes: Vec<String>,
    /// The trial of the version that is installed afterwards.
    pub trial: Option<Trial>,
    pub channel: Option<Following>,
    #[serde(skip)]
    pub wait: Option<Wait>,
    /// Why the plan is not carried out.
    #[serde(skip)]
    pub refusal: Option<Error>,
}

impl CommandResult {
    pub(super) fn planned(plan: &Plan) -> Self {
        Self {
            action: plan.action,
            from: plan.from.clone(),
            version: plan.to.clone(),
            source: plan.source.clone(),
            steps: plan.lines(),
            migration: plan.migration.clone(),
            notes: plan.notes.clone(),
            ..Self::default()
        }
    }

    pub(super) fn done(plan: &Plan, finished: Finished) -> Self {
        let mut outcome = Self::planned(plan);
        outcome.changed = true;
        outcome.health = Some(finished.health);
        outcome.notes.extend(finished.notes);
        outcome.items = finished.items;
        if plan.action != Operation::Rollback {
            outcome.backup = finished.backup;
        }
        outcome
    }

    pub fn is_plan(&self) -> bool {
        !self.changed && !self.steps.is_empty()
    }
}
