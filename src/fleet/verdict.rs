//! What an audit says about one host.

use super::reply::excerpt;
use crate::types::{Sha256, Status, Version, text};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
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
    Withdrawn,
    Unhealthy,
    Outdated,
    Ahead,
    Current,
    Absent,
    NotNeeded,
}

impl HostVerdict {
    /// The status whose colour it is shown in.
    pub fn status(self) -> Status {
        match self {
            Self::Unknown => Status::Unknown,
            Self::Legacy | Self::Withdrawn | Self::Unhealthy => Status::Fail,
            Self::Outdated | Self::Ahead | Self::Absent => Status::Warn,
            Self::Current => Status::Pass,
            Self::NotNeeded => Status::NotApplicable,
        }
    }

    /// What to do about hosts with this verdict, if anything.
    pub fn advice(self, target: &Version, version: Option<&Version>) -> Option<String> {
        // The vendor's packages have no program of ours.
        let (start, program) = match version {
            Some(version) if !version.is_before(2, 0) => ("On each, run", "rdma-agent"),
            _ => ("Copy this binary to each, and run", "./rdma-agent"),
        };
        Some(match self {
            Self::Current => return None,
            Self::NotNeeded => {
                "These have no agent, no accelerator and no RDMA device. Nothing to do.".into()
            }
            Self::Unknown => "Try `ssh HOST true`, remove the cause, and audit these again.".into(),
            Self::Legacy => format!("Migrate these first. {start} `sudo {program} install`."),
            Self::Withdrawn => format!(
                "{start} `sudo {program} rollback --from {}`.",
                version.unwrap_or(target)
            ),
            Self::Unhealthy => {
                format!("{start} `sudo {program} doctor`. It names the fault and its remedy.")
            }
            Self::Outdated if program == "rdma-agent" => {
                format!(
                    "{start} `sudo {program} upgrade {target}`. One that follows a channel does so in its turn."
                )
            }
            Self::Ahead => format!("{start} `sudo {program} install {target} --allow-downgrade`."),
            Self::Outdated | Self::Absent => format!("{start} `sudo {program} install`."),
        })
    }
}

/// The version that hosts should have. With a leading `=`, a newer one will not do.
#[derive(Debug, Clone)]
pub struct Target {
    pub version: Version,
    pub is_exact: bool,
    /// The versions that the auditor knows to be withdrawn.
    pub withdrawn: Vec<Version>,
}

impl std::str::FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = text.trim().trim_start_matches(['=', ' ', 'v', 'V']);
        // A package spells the pre-release 2.3.0-rc.1 with a tilde.
        let version = match named.parse() {
            Ok(crate::types::VersionRequest::Exact(_)) => named.replace('-', "~").parse()?,
            _ => named.parse()?,
        };
        Ok(Self {
            version,
            is_exact: text.trim().starts_with('='),
            withdrawn: Vec::new(),
        })
    }
}

impl Target {
    /// How a host's version stands to it. A target with no package revision stands for any.
    pub fn compare(&self, version: &Version) -> Ordering {
        if !self.version.has_revision() {
            return version.number().cmp(self.version.number());
        }
        version.cmp(&self.version)
    }

    /// The verdict of a healthy host.
    pub fn verdict_on(&self, version: &Version) -> HostVerdict {
        match self.compare(version) {
            _ if self.withdrawn.contains(version) => HostVerdict::Withdrawn,
            Ordering::Less => HostVerdict::Outdated,
            Ordering::Greater if self.is_exact => HostVerdict::Ahead,
            _ => HostVerdict::Current,
        }
    }
}

/// Where a host stands with a change of version. The first that applies counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Upgrade {
    Interrupted,
    Held,
    OnTrial,
    RolledBack,
    Waiting,
}

/// What is known of a host besides its health. Audits of 2.1.0 have none of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub upgrade: Option<Upgrade>,
    /// Why it was taken back, or what it waits for.
    pub upgrade_note: Option<Box<str>>,
    pub signed: Option<bool>,
    pub package_sha256: Option<Sha256>,
    pub installed_at: Option<jiff::Timestamp>,
    pub root_version: Option<u32>,
    pub restarts: Option<u32>,
    pub distro: Option<Box<str>>,
    pub package_format: Option<Box<str>>,
    pub nic_driver: Option<Box<str>>,
    pub region: Option<Box<str>>,
    pub channel: Option<Box<str>>,
    /// Why its last look at that channel failed.
    pub channel_error: Option<Box<str>>,
    /// The links that keep flapping, and when they did.
    pub flaps: Option<Box<str>>,
}

impl std::fmt::Display for HostVerdict {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.pad(&text::name_of(self))
    }
}

/// What is compared between hosts, such as the firmware version and the MTU, by name.
pub type Facts = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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
    #[serde(flatten)]
    pub details: Arc<Details>,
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
            details: Arc::default(),
        }
    }
}

#[test]
fn a_pre_release_is_a_target_in_both_spellings_and_can_be_installed_by_its_name() {
    let installed = Version::of_release(&"2.3.0-rc.1".parse().unwrap());
    for text in ["2.3.0-rc.1", "=2.3.0~rc.1"] {
        let target: Target = text.parse().unwrap();
        assert_eq!(target.compare(&installed), Ordering::Equal);
        let request: crate::types::VersionRequest = target.version.to_string().parse().unwrap();
        assert!(request.is_exact() && request.matches(&installed));
    }
}
