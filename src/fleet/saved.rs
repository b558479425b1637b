//! Reads an audit that `--json` has saved, by any release.

use super::{Host, HostVerdict, Target, hostlist};
use crate::types::{Error, Result, Version};
use serde::Deserialize;
use std::collections::HashSet;

pub const MAX_SAVED_AUDIT: u64 = 1 << 30;

#[derive(Deserialize)]
pub struct SavedAudit {
    pub time: jiff::Timestamp,
    target: Version,
    #[serde(default)]
    exact: bool,
    pub hosts: Vec<Host>,
}

impl SavedAudit {
    /// `name` is what messages call the file.
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let refusal = |cause: String| {
            Error::usage(format!("{name} is not a saved audit: {cause:.300}"))
                .hint("save one with `rdma-agent fleet audit --json >FILE`")
        };
        let audit: Self = serde_json::from_str(text).map_err(|error| refusal(error.to_string()))?;
        let mut seen = HashSet::new();
        // These names go into inventories and onto command lines.
        for host in &audit.hosts {
            if !hostlist::is_host_name(&host.host) {
                return Err(refusal(format!("`{}` is not a host's name", host.host)));
            }
            if !seen.insert(&host.host) {
                return Err(refusal(format!("it has {} twice", host.host)));
            }
        }
        Ok(audit)
    }

    pub fn target(&self) -> Target {
        Target {
            version: self.target.clone(),
            is_exact: self.exact,
            withdrawn: Vec::new(),
        }
    }

    /// Judges the versions again, which is all that depends on the target.
    pub fn judge_by(&mut self, target: &Target) {
        for host in &mut self.hosts {
            let is_healthy = matches!(
                host.verdict,
                HostVerdict::Outdated | HostVerdict::Ahead | HostVerdict::Current
            );
            if let Some(verdict) = host
                .version
                .as_ref()
                .map(|version| target.verdict_on(version))
                && (is_healthy || verdict == HostVerdict::Withdrawn)
            {
                host.verdict = verdict;
            }
        }
    }
}
