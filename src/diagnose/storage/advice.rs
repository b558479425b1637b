//! What a storage check is given, and what it answers.

use crate::sys::Root;
use crate::sys::decode;
use crate::types::{Context, Error, Finding, Result, Status};
use serde::Serialize;
use std::io::ErrorKind;

/// For what `ceph config dump` and `lnetctl` print, which grows with the cluster.
pub const MAX_FILE: u64 = 16 << 20;
const MAX_WRITTEN_FILE: usize = 1 << 20;

/// A configuration file that has been read.
pub struct File {
    pub name: String,
    /// As they are on disk. Ceph and modprobe forgive no byte-order mark or missing line end.
    pub bytes: Vec<u8>,
}

impl File {
    /// Returns `None` if the host has no such file.
    pub(super) fn of_host(root: &Root, path: &str) -> Result<Option<Self>> {
        let bytes = match root.bytes(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.cannot(format_args!("read {path}"))?,
        };
        let name = path.into();
        Ok(Some(Self { name, bytes }))
    }

    /// What its writer saw in their editor.
    pub(super) fn text(&self) -> String {
        decode::text(&self.bytes)
    }

    pub(super) fn is_utf16(&self) -> bool {
        self.bytes.starts_with(b"\xff\xfe") || self.bytes.starts_with(b"\xfe\xff")
    }

    /// For the kinds of file that a person writes.
    pub(super) fn require_modest_size(&self) -> Result<()> {
        if self.bytes.len() > MAX_WRITTEN_FILE {
            let message = format!("{} is larger than the limit of 1 MiB", self.name);
            return Err(Error::usage(message).hint("check that it is the right file"));
        }
        Ok(())
    }
}

/// A place where the program that reads a file takes it otherwise than it was meant.
#[derive(Clone)]
pub struct Misreading {
    pub status: Status,
    /// Where it is, and what the program does.
    pub evidence: String,
    pub remedy: String,
}

impl Misreading {
    pub fn add_to(&self, finding: &mut Finding) {
        finding.fault(self.status, &self.evidence, &self.remedy);
    }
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
