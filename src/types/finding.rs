//! The result of one check by `doctor` or `storage`, which is built up as evidence is seen.

use super::Status;
use serde::Serialize;
use std::fmt::Display;

/// Beyond this many lines, only evidence of a worse status is kept.
const MAX_EVIDENCE: usize = 1000;
const MORE_EVIDENCE: &str = "there is more, which is not listed";
/// Beyond this length, further remedies are left out.
const MAX_REMEDY: usize = 4096;

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// The name by which scripts and waivers refer to the check.
    pub id: &'static str,
    /// The worst status of any evidence.
    pub status: Status,
    /// What was seen, the worst first.
    pub evidence: Vec<String>,
    /// Why the check matters.
    pub why: &'static str,
    pub remedy: Option<String>,
    /// How many of the first lines of evidence have the finding's own status.
    #[serde(skip)]
    pub decisive: usize,
}

impl Finding {
    /// Not applicable, until something is seen.
    pub fn new(id: &'static str, why: &'static str) -> Self {
        Self {
            id,
            status: Status::NotApplicable,
            evidence: Vec::new(),
            why,
            remedy: None,
            decisive: 0,
        }
    }

    /// Adds a line of evidence, unless the same line is there already.
    pub fn see(&mut self, status: Status, evidence: impl Display) {
        if self.evidence.len() >= MAX_EVIDENCE && status <= self.status {
            if self
                .evidence
                .last()
                .is_some_and(|last| last != MORE_EVIDENCE)
            {
                self.evidence.push(MORE_EVIDENCE.into());
            }
            return;
        }
        let evidence = evidence.to_string();
        if self.evidence.contains(&evidence) {
            return;
        }
        if status > self.status {
            self.status = status;
            self.decisive = 0;
        }
        if status == self.status {
            self.evidence.insert(self.decisive, evidence);
            self.decisive += 1;
        } else {
            self.evidence.push(evidence);
        }
    }

    /// Adds evidence of a problem, with what to do about it. Each remedy is given once.
    pub fn fault(&mut self, status: Status, evidence: impl Display, remedy: impl Display) {
        self.see(status, evidence);
        self.advise(remedy.to_string());
    }

    fn advise(&mut self, remedy: String) {
        match &mut self.remedy {
            None => self.remedy = Some(remedy),
            Some(known) if known.len() > MAX_REMEDY || known.contains(&remedy) => {}
            Some(known) => *known = format!("{known} {remedy}"),
        }
    }

    /// Takes over what another run of the same check has seen.
    pub fn absorb(&mut self, other: Self) {
        for (position, evidence) in other.evidence.iter().enumerate() {
            if position < other.decisive {
                self.see(other.status, evidence);
            } else {
                self.see(Status::NotApplicable, evidence);
            }
        }
        if let Some(remedy) = other.remedy {
            self.advise(remedy);
        }
    }

    /// Adds this evidence only if there is no other.
    pub fn or_else(mut self, status: Status, evidence: impl Display) -> Self {
        if self.evidence.is_empty() {
            self.see(status, evidence);
        }
        self
    }
}
