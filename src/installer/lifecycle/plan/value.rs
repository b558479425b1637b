//! The plan itself, which a dry run prints and a real run carries out. This module holds data
//! only.

use crate::installer::lifecycle::gate::Gate;
use crate::installer::lifecycle::journal::{Operation, Transaction};
use crate::installer::lifecycle::step::Step;
use crate::script_import::Skipped;
use crate::types::Version;
use serde::Serialize;

/// What a migration carries over from a vendor's agent, and what it does not.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Migration {
    /// As `key = value`.
    pub carried_over: Vec<String>,
    /// Where a configuration that takes precedence departs from the live host.
    pub differences: Vec<String>,
    /// The configuration that the old scripts suggest.
    pub proposed: Option<String>,
    pub not_understood: Vec<Skipped>,
    pub retired: Vec<String>,
    pub left_alone: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub action: Operation,
    /// The version that is installed before the plan runs.
    pub from: Option<Version>,
    /// The version that is installed afterwards.
    pub to: Option<Version>,
    /// Where that version comes from.
    pub source: Option<String>,
    pub migration: Option<Migration>,
    pub notes: Vec<String>,

    /// Checks, backups and a rollback's gated return of the configuration. They leave the package alone, so a failure here is a refusal.
    pub prepare: Vec<Step>,
    /// Goes into the journal before the first forward step. The steps never do, so that another
    /// release can finish the work. `None` if a rerun needs no record.
    pub transaction: Option<Transaction>,
    pub forward: Vec<Step>,
    pub gates: Vec<Gate>,
    /// Takes back the forward steps, however many of them ran.
    pub revert: Vec<Step>,
    /// Gets an agent running if the revert steps fail or there is no way back, without the package manager.
    pub last_resort: Vec<Step>,
    /// The version that the revert steps lead to.
    pub reverts_to: Option<Version>,
}

impl Plan {
    /// The plan as a person reads it.
    pub fn lines(&self) -> Vec<String> {
        let transaction = self.transaction.as_ref();
        let restore_point = transaction.and_then(|transaction| transaction.from.as_ref());
        let mut lines = Vec::new();
        if transaction.is_some_and(|transaction| transaction.going_back.is_some()) {
            // A rollback is summed up by what it restores and installs.
            for step in &self.revert {
                if !matches!(step, Step::SetUnit(..)) {
                    lines.extend(step.describe(restore_point));
                }
            }
            return lines;
        }
        for step in self.prepare.iter().chain(&self.forward) {
            lines.extend(step.describe(restore_point));
        }
        if let Some(version) = &self.reverts_to {
            lines.push(format!(
                "go back to {version} if the service or the check fails"
            ));
            lines.extend(transaction.and_then(|transaction| transaction.trial).map(|length| {
                format!("watch the service for {length}, and go back if it keeps crashing or hangs")
            }));
        }
        lines
    }
}
