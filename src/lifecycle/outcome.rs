//! A lifecycle command's plan, which also becomes its report.

use super::{Health, Migration};
use crate::state::journal::Action;
use crate::types::Version;
use serde::Serialize;
use std::path::PathBuf;

#[derive(Serialize)]
pub struct Outcome {
    pub action: Action,
    /// False for a plan, and where there was nothing to do.
    pub changed: bool,
    pub from: Option<Version>,
    pub version: Option<Version>,
    pub source: Option<String>,
    pub steps: Vec<String>,
    pub migration: Option<Migration>,
    pub backup: Option<PathBuf>,
    pub health: Option<Health>,
    pub notes: Vec<String>,
}

impl Outcome {
    pub(super) fn new(action: Action, from: Option<&Version>, version: Option<&Version>) -> Self {
        let (steps, notes) = Default::default();
        let (from, version) = (from.cloned(), version.cloned());
        Self {
            action,
            changed: false,
            from,
            version,
            source: None,
            steps,
            migration: None,
            backup: None,
            health: None,
            notes,
        }
    }

    pub fn is_plan(&self) -> bool {
        !self.changed && !self.steps.is_empty()
    }
}
