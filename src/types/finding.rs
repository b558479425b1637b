//! The result of one of `doctor`'s or `storage`'s checks.

use super::Status;
use serde::Serialize;
use std::fmt::Display;

#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    pub id: &'static str,
    pub status: Status,
    /// What was seen, the worst first.
    pub evidence: Vec<String>,
    pub why: &'static str,
    pub remedy: Option<String>,
    /// How much of the evidence has the finding's own status.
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

    pub fn see(&mut self, status: Status, evidence: impl Display) {
        let evidence = evidence.to_string();
        if self.evidence.contains(&evidence) {
            return;
        } else if status > self.status {
            (self.status, self.decisive) = (status, 0);
        }
        self.evidence.insert(
            if status == self.status {
                self.decisive
            } else {
                self.evidence.len()
            },
            evidence,
        );
        self.decisive += usize::from(status == self.status);
    }

    /// Evidence of a problem, with what to do about it.
    pub fn fault(&mut self, status: Status, evidence: impl Display, remedy: impl Display) {
        self.see(status, evidence);
        let (known, remedy) = (self.remedy.take().unwrap_or_default(), remedy.to_string());
        self.remedy = Some(if known.contains(&remedy) {
            known
        } else {
            format!("{known} {remedy}").trim_start().into()
        });
    }

    /// Evidence for when there is no other.
    pub fn or_else(mut self, status: Status, evidence: impl Display) -> Self {
        if self.evidence.is_empty() {
            self.see(status, evidence);
        }
        self
    }
}
