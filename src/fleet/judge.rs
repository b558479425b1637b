//! Decides a host's verdict from its reply. It does no I/O.

use super::reply::{ProbeReply, excerpt};
use super::verdict::{Facts, Host, HostVerdict};
use crate::types::{Version, text};
use std::collections::HashMap;
use std::sync::Arc;

/// The exit code of `timeout`, under which the probe runs the checker.
const TIMED_OUT: &str = "124";
/// The exit code with which our own check says that it could not tell.
const COULD_NOT_TELL: &str = "3";
/// What the vendor's checker says when it lacks root.
const DENIALS: [&str; 3] = ["ermission denied", "not permitted", "root"];
/// The probe prints about twenty. Each takes far more memory than its bytes in the reply.
const MAX_FACTS: usize = 128;

/// What a reply says.
#[derive(Default)]
struct Fields<'a> {
    /// The package's state, in dpkg's words. `None` if there is no package.
    state: Option<&'a str>,
    version: &'a str,
    /// The unit's state, in systemd's words.
    service: &'a str,
    /// The checker's exit code.
    check: &'a str,
    /// What the checker printed.
    said: &'a str,
    is_ours: bool,
    ran_as_root: bool,
    runs_replaced_binary: bool,
    /// `None` if the reply counts no devices at all, as every whole reply does.
    has_hardware: Option<bool>,
    kind: &'a str,
    facts: Vec<(&'a str, &'a str)>,
}

impl<'a> Fields<'a> {
    fn of(reply: ProbeReply<'a>) -> Self {
        let mut fields = Self::default();
        for (name, value) in reply.fields() {
            match name {
                "state" => fields.state = Some(value),
                "version" => fields.version = value,
                "service" => fields.service = value,
                "check" => fields.check = value,
                "said" => fields.said = value,
                "ours" => fields.is_ours = true,
                "root" => fields.ran_as_root = true,
                "replaced" => fields.runs_replaced_binary = true,
                "kind" => fields.kind = value,
                "adapters" => fields.count_devices(value),
                "accelerators" | "nics" => {
                    fields.count_devices(value);
                    fields.facts.push((name, value));
                }
                _ => {
                    if let Some(fact) = name.strip_prefix("fact.") {
                        fields.facts.push((fact, value));
                    }
                }
            }
        }
        fields.facts.sort_unstable();
        fields
    }

    fn count_devices(&mut self, count: &str) {
        self.has_hardware = Some(self.has_hardware == Some(true) || count != "0");
    }
}

/// A verdict, and its cause if it needs one.
type Judgement = (HostVerdict, Option<String>);

fn because(verdict: HostVerdict, cause: &str) -> Judgement {
    (verdict, Some(excerpt(cause)))
}

fn judge_failed_check(found: &Fields) -> Judgement {
    let said = found.said;
    if found.check == TIMED_OUT {
        return because(HostVerdict::Unknown, "the checker did not finish");
    }
    if found.is_ours && found.check == COULD_NOT_TELL {
        return because(
            HostVerdict::Unknown,
            &format!("the check could not tell: {said}"),
        );
    }
    if !found.is_ours && !found.ran_as_root && DENIALS.iter().any(|words| said.contains(words)) {
        return because(
            HostVerdict::Unknown,
            "the vendor's checker needs root; add --sudo",
        );
    }
    because(HostVerdict::Unhealthy, &format!("the check fails: {said}"))
}

/// Gives the first verdict that fits.
fn judge_fields(found: &Fields, version: Option<&Version>, target: &Version) -> Judgement {
    let Some(state) = found.state else {
        if found.has_hardware == Some(true) {
            return because(HostVerdict::Absent, "it has the hardware and no agent");
        }
        return (HostVerdict::NotNeeded, None);
    };
    let Some(version) = version else {
        if state == "unreadable" {
            return because(HostVerdict::Unknown, "its package database cannot be read");
        }
        return because(
            HostVerdict::Unknown,
            &format!("`{}` is not a version", found.version),
        );
    };
    if !found.is_ours && version.is_legacy() {
        return because(HostVerdict::Legacy, "urgent: its settings do not persist");
    }
    if state != "installed" && !state.starts_with("triggers-") {
        return because(HostVerdict::Unhealthy, &format!("the package is {state}"));
    }
    match found.service {
        "active" | "reloading" => {}
        "" => return because(HostVerdict::Unknown, "systemd did not answer"),
        other => return because(HostVerdict::Unhealthy, &format!("the service is {other}")),
    }
    if found.runs_replaced_binary {
        return because(
            HostVerdict::Unhealthy,
            "the service runs a binary that has been replaced; restart the service",
        );
    }
    if found.check != "0" {
        return judge_failed_check(found);
    }
    if version < target {
        return (HostVerdict::Outdated, None);
    }
    (HostVerdict::Current, None)
}

/// Turns replies into hosts.
pub struct Judge {
    target: Version,
    /// One copy of each distinct set of facts, which keeps the audit of a large fleet small.
    known_facts: HashMap<String, Arc<Facts>>,
}

impl Judge {
    pub fn new(target: Version) -> Self {
        Self {
            target,
            known_facts: HashMap::new(),
        }
    }

    fn share(&mut self, facts: &[(&str, &str)]) -> Arc<Facts> {
        let mut key = String::new();
        for &(name, value) in facts {
            key.extend([name, "=", value, "|"]);
        }
        let shared = self.known_facts.entry(key).or_insert_with(|| {
            let safe = facts
                .iter()
                .map(|(name, value)| (excerpt(name), excerpt(value)));
            Arc::new(safe.collect())
        });
        Arc::clone(shared)
    }

    pub fn judge(&mut self, host: &str, reply: ProbeReply) -> Host {
        let found = Fields::of(reply);
        if found.has_hardware.is_none() {
            return Host::unknown(host, "its reply is incomplete");
        }
        if found.facts.len() > MAX_FACTS {
            return Host::unknown(host, "its reply has more facts than the probe prints");
        }
        let version = match found.state {
            Some(_) => found.version.parse().ok(),
            None => None,
        };
        let (verdict, cause) = judge_fields(&found, version.as_ref(), &self.target);
        Host {
            host: host.into(),
            verdict,
            version: version.map(Box::new),
            cause: cause.map(Arc::from),
            kind: text::printable(found.kind),
            facts: self.share(&found.facts),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(fields: &str) -> Host {
        let line = format!("@rdma-agent-probe/1|{fields}|end");
        let (_, reply) = ProbeReply::find(&line).unwrap();
        Judge::new("1.1.10".parse().unwrap()).judge("h", reply)
    }

    #[test]
    fn the_first_verdict_that_fits_is_given() {
        let running = "nics=8|state=installed|service=active";
        for (fields, verdict) in [
            ("nics=0|accelerators=0".into(), HostVerdict::NotNeeded),
            ("nics=0|adapters=1".into(), HostVerdict::Absent),
            ("nics=0|state=unreadable".into(), HostVerdict::Unknown),
            (
                "state=installed|version=2.0.0-1".into(),
                HostVerdict::Unknown,
            ),
            (
                "nics=8|state=installed|version=1.0.2-0|service=inactive".into(),
                HostVerdict::Legacy,
            ),
            (
                format!("{running}|version=1.1.9-0|check=0"),
                HostVerdict::Outdated,
            ),
            (
                format!("{running}|version=1.1.9-0|check=1"),
                HostVerdict::Unhealthy,
            ),
            (
                format!("{running}|version=1.1.10-0|check=0"),
                HostVerdict::Current,
            ),
            (
                format!("{running}|version=2.0.0-1|ours=1|check=0|replaced=1"),
                HostVerdict::Unhealthy,
            ),
            (
                format!("{running}|version=2.0.0-1|ours=1|check=3"),
                HostVerdict::Unknown,
            ),
        ] as [(String, _); 10]
        {
            assert_eq!(judged(&fields).verdict, verdict, "{fields}");
        }
    }

    const ANY_FIELDS: &str =
        "((nics|state|version|said|check|service|kind|fact\\.[^\"|]{0,4})=[^\"]{0,12}\\|){0,9}";

    proptest::proptest! {
        #[test]
        fn no_reply_puts_a_control_character_into_a_report(fields in ANY_FIELDS) {
            let host = judged(&fields);
            let mut shown = host.cause.unwrap_or_default().to_string() + &host.kind;
            for (name, value) in host.facts.iter() {
                shown += name;
                shown += value;
            }
            proptest::prop_assert!(!shown.contains(char::is_control));
        }
    }
}
