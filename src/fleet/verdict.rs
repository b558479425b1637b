//! From one host's reply to its verdict.

use super::reply::{Reply, excerpt};
use crate::types::{Status, Version, text};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// In order of precedence.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Unknown,
    Legacy,
    Unhealthy,
    Outdated,
    Current,
    Absent,
    NotNeeded,
}

impl Verdict {
    pub fn status(self) -> Status {
        match self {
            Self::Unknown => Status::Unknown,
            Self::Legacy | Self::Unhealthy => Status::Fail,
            Self::Outdated | Self::Absent => Status::Warn,
            Self::Current => Status::Pass,
            Self::NotNeeded => Status::NotApplicable,
        }
    }
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.pad(&text::name_of(self))
    }
}

pub type Facts = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Host {
    pub host: String,
    pub verdict: Verdict,
    pub version: Option<Version>,
    pub cause: Option<String>,
    /// The machine type. Only hosts of one kind are compared.
    pub kind: String,
    /// Shared, since a fleet has few distinct sets of them.
    pub facts: Arc<Facts>,
}

#[derive(Default)]
struct Fields<'a> {
    state: Option<&'a str>,
    version: &'a str,
    service: &'a str,
    check: &'a str,
    said: &'a str,
    ours: bool,
    root: bool,
    replaced: bool,
    has_hardware: bool,
}

fn verdict_of(
    found: &Fields,
    version: Option<&Version>,
    target: &Version,
) -> (Verdict, Option<String>) {
    let because = |verdict, cause: &str| (verdict, Some(excerpt(cause)));
    let Some(state) = found.state else {
        return if found.has_hardware {
            because(Verdict::Absent, "it has the hardware and no agent")
        } else {
            (Verdict::NotNeeded, None)
        };
    };
    let Some(version) = version else {
        let cause = if state == "unreadable" {
            "its package database cannot be read".into()
        } else {
            format!("`{}` is not a version", found.version)
        };
        return because(Verdict::Unknown, &cause);
    };
    match found {
        _ if !found.ours && version.is_legacy() => {
            because(Verdict::Legacy, "urgent: its settings do not persist")
        }
        _ if state != "installed" && !state.starts_with("triggers-") => {
            because(Verdict::Unhealthy, &format!("the package is {state}"))
        }
        Fields { service: "", .. } => because(Verdict::Unknown, "systemd did not answer"),
        Fields { service, .. } if !["active", "reloading"].contains(service) => {
            because(Verdict::Unhealthy, &format!("the service is {service}"))
        }
        Fields { replaced: true, .. } => because(
            Verdict::Unhealthy,
            "the service runs a binary that has been replaced",
        ),
        Fields { check: "0", .. } if version < target => (Verdict::Outdated, None),
        Fields { check: "0", .. } => (Verdict::Current, None),
        Fields { check: "124", .. } => because(Verdict::Unknown, "the checker did not finish"),
        Fields {
            check: "3",
            ours: true,
            ..
        } => because(
            Verdict::Unknown,
            &format!("the check could not tell: {}", found.said),
        ),
        Fields {
            ours: false,
            root: false,
            said,
            ..
        } if ["ermission denied", "not permitted", "root"]
            .iter()
            .any(|words| said.contains(words)) =>
        {
            because(
                Verdict::Unknown,
                "the vendor's checker needs root; add --sudo",
            )
        }
        _ => because(
            Verdict::Unhealthy,
            &format!("the check fails: {}", found.said),
        ),
    }
}

/// Turns replies into hosts, and keeps one copy of each distinct set of facts.
pub struct Judge {
    pub target: Version,
    known: std::collections::HashMap<String, Arc<Facts>>,
}

impl Judge {
    pub fn new(target: Version) -> Self {
        Self {
            target,
            known: Default::default(),
        }
    }

    pub(super) fn judge(&mut self, host: &str, reply: Reply) -> Host {
        let (mut found, mut kind, mut facts, mut is_complete) =
            (Fields::default(), "", Vec::new(), false);
        for (name, value) in reply.fields() {
            match name {
                "state" => found.state = Some(value),
                "version" => found.version = value,
                "service" => found.service = value,
                "check" => found.check = value,
                "said" => found.said = value,
                "ours" => found.ours = true,
                "root" => found.root = true,
                "replaced" => found.replaced = true,
                "kind" => kind = value,
                "accelerators" | "adapters" | "nics" => {
                    (found.has_hardware, is_complete) = (found.has_hardware || value != "0", true);
                    facts.extend((name != "adapters").then_some((name, value)));
                }
                _ => facts.extend(name.strip_prefix("fact.").map(|name| (name, value))),
            }
        }
        if !is_complete {
            return Host::unknown(host, "its reply is incomplete");
        }
        facts.sort_unstable();
        let key: String = facts
            .iter()
            .flat_map(|(name, value)| [name, "=", value, "|"])
            .collect();
        let facts = self.known.entry(key).or_insert_with(|| {
            Arc::new(
                facts
                    .iter()
                    .map(|(name, value)| (excerpt(name), excerpt(value)))
                    .collect(),
            )
        });
        let version = found.state.and_then(|_| found.version.parse().ok());
        let (verdict, cause) = verdict_of(&found, version.as_ref(), &self.target);
        Host {
            host: host.into(),
            verdict,
            version,
            cause,
            kind: text::printable(kind),
            facts: facts.clone(),
        }
    }
}

impl Host {
    pub fn unknown(host: &str, cause: &str) -> Self {
        Self {
            host: host.into(),
            verdict: Verdict::Unknown,
            version: None,
            cause: Some(excerpt(cause)),
            kind: String::new(),
            facts: Arc::default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(fields: &str) -> Host {
        Judge::new("1.1.10".parse().unwrap()).judge(
            "h",
            Reply::find(&format!("@rdma-agent-probe/1|{fields}|end"))
                .unwrap()
                .1,
        )
    }

    #[test]
    fn the_first_verdict_that_fits_is_given() {
        let running = "nics=8|state=installed|service=active";
        for (fields, verdict) in [
            ("nics=0|accelerators=0".into(), Verdict::NotNeeded),
            ("nics=0|adapters=1".into(), Verdict::Absent),
            ("nics=0|state=unreadable".into(), Verdict::Unknown),
            ("state=installed|version=2.0.0-1".into(), Verdict::Unknown),
            (
                "nics=8|state=installed|version=1.0.2-0|service=inactive".into(),
                Verdict::Legacy,
            ),
            (
                format!("{running}|version=1.1.9-0|check=0"),
                Verdict::Outdated,
            ),
            (
                format!("{running}|version=1.1.9-0|check=1"),
                Verdict::Unhealthy,
            ),
            (
                format!("{running}|version=1.1.10-0|check=0"),
                Verdict::Current,
            ),
            (
                format!("{running}|version=2.0.0-1|ours=1|check=0|replaced=1"),
                Verdict::Unhealthy,
            ),
            (
                format!("{running}|version=2.0.0-1|ours=1|check=3"),
                Verdict::Unknown,
            ),
        ] as [(String, _); 10]
        {
            assert_eq!(judged(&fields).verdict, verdict, "{fields}");
        }
    }

    proptest::proptest! {
        #[test]
        fn no_reply_puts_a_control_character_into_a_report(fields in "((nics|state|version|said|check|service|kind|fact\\.[^\"|]{0,4})=[^\"]{0,12}\\|){0,9}") {
            let host = judged(&fields);
            let texts = host.cause.iter().chain([&host.kind]).chain(host.facts.iter().flat_map(|(name, value)| [name, value]));
            proptest::prop_assert!(!texts.flat_map(|text| text.chars()).any(char::is_control));
        }
    }
}
