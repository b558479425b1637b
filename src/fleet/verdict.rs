//! What an audit says about one host.

use super::reply::excerpt;
use crate::types::{Status, Version, text};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// In the order in which they are listed. docs/fleets.md says what each means.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum HostVerdict {
    Unknown,
    Legacy,
    Unhealthy,
    Outdated,
    Current,
    Absent,
    NotNeeded,
}

impl HostVerdict {
    /// The status whose colour it is shown in.
    pub fn status(self) -> Status {
        match self {
            Self::Unknown => Status::Unknown,
            Self::Legacy | Self::Unhealthy => Status::Fail,
            Self::Outdated | Self::Absent => Status::Warn,
            Self::Current => Status::Pass,
            Self::NotNeeded => Status::NotApplicable,
        }
    }

    /// What to do about hosts with this verdict, if anything.
    pub fn advice(self, target: &Version) -> Option<String> {
        Some(match self {
            Self::Current => return None,
            Self::NotNeeded => "These have no agent, no accelerator and no RDMA device. Nothing to do.".into(),
            Self::Unknown => "Try `ssh HOST true`, remove the cause, and audit these again.".into(),
            Self::Legacy => "Migrate these first. Copy this binary to each, and run `sudo ./rdma-agent install`.".into(),
            Self::Unhealthy => "On each, run `sudo rdma-agent doctor`. It names the fault and its remedy.".into(),
            Self::Outdated => format!(
                "On each, run `sudo rdma-agent upgrade {target}`. Where the vendor's agent runs, copy this binary there first."
            ),
            Self::Absent => "Copy this binary to each, and run `sudo ./rdma-agent install`.".into(),
        })
    }
}

impl std::fmt::Display for HostVerdict {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.pad(&text::name_of(self))
    }
}

/// What is compared between hosts, such as the firmware version and the MTU, by name.
pub type Facts = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Host {
    pub host: String,
    pub verdict: HostVerdict,
    /// This is boxed and the cause is shared, so that a million hosts fit into memory.
    pub version: Option<Box<Version>>,
    pub cause: Option<Arc<str>>,
    /// The machine type. Only hosts of one kind are compared.
    pub kind: String,
    /// Shared, since a fleet has few distinct sets of them.
    pub facts: Arc<Facts>,
}

impl Host {
    pub fn unknown(host: &str, cause: &str) -> Self {
        Self {
            host: host.into(),
            verdict: HostVerdict::Unknown,
            version: None,
            cause: Some(excerpt(cause).into()),
            kind: String::new(),
            facts: Arc::default(),
        }
    }
}
