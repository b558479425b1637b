//! What a storage check is given, and what it answers.

use crate::types::{Finding, Status};
use serde::Serialize;

pub const MAX_FILE: u64 = 1 << 20;

/// A configuration file that has been read.
pub struct File {
    pub name: String,
    pub text: String,
}

#[derive(Serialize)]
pub struct Advice {
    /// The names of the files that were checked.
    pub files: Vec<String>,
    pub findings: Vec<Finding>,
    /// The corrected lines, or a configuration to start from if there is none.
    pub suggested: Vec<String>,
}

impl Advice {
    /// For a host that has no configuration yet.
    pub(super) fn to_start_from(id: &'static str, evidence: &str, suggested: Vec<String>) -> Self {
        let mut finding = Finding::new(id, "There is nothing to check yet.");
        finding.see(Status::NotApplicable, evidence);
        Self {
            files: Vec::new(),
            findings: vec![finding],
            suggested,
        }
    }
}
