//! Decides a host's verdict from its reply. It does no I/O.

use super::reply::{ProbeReply, excerpt};
use super::verdict::{Details, Facts, Host, HostVerdict, Target, Upgrade};
use crate::agent::restarts::CRASH_LOOP;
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
    has_changed_binary: bool,
    /// The crashes of the last hour.
    crashes: usize,
    /// Why the release has failed its trial.
    failure: Option<&'a str>,
    /// The versions that the host knows to be withdrawn, with spaces between them.
    yanked: &'a str,
    /// The version that the journal's details are about.
    journal_version: &'a str,
    details: Details,
    /// `None` if the reply counts no devices at all, as every whole reply does.
    has_hardware: Option<bool>,
    kind: &'a str,
    facts: Vec<(&'a str, &'a str)>,
}

fn add_detail(details: &mut Details, name: &str, value: &str) {
    let text = || Some(excerpt(value).into());
    match name {
        "signed" => details.signed = value.parse().ok(),
        "sha256" => details.package_sha256 = value.parse().ok(),
        "installed_at" => details.installed_at = value.parse().ok(),
        "root_version" => details.root_version = value.parse().ok(),
        "restarts" => details.restarts = value.parse().ok(),
        "distro" => details.distro = text(),
        "format" => details.package_format = text(),
        "nic_driver" => details.nic_driver = text(),
        "region" => details.region = text(),
        "channel" => details.channel = text(),
        "flaps" => details.flaps = text(),
        "channel_error" => details.channel_error = text(),
        _ => {
            // Such as `upgrade.on-trial`, with its note as the value.
            let state = name
                .strip_prefix("upgrade.")
                .and_then(|state| serde_json::from_value(state.into()).ok());
            if state.is_some() && details.upgrade.is_none_or(|known| state < Some(known)) {
                (details.upgrade, details.upgrade_note) = (state, text());
            }
        }
    }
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
                "changed" => fields.has_changed_binary = true,
                "crashes" => fields.crashes = value.parse().unwrap_or(0),
                "failure" => fields.failure = Some(value),
                "yanked" => fields.yanked = value,
                "journal_version" => fields.journal_version = value,
                "kind" => fields.kind = value,
                "adapters" => fields.count_devices(value),
                "accelerators" | "nics" => {
                    fields.count_devices(value);
                    fields.facts.push((name, value));
                }
                _ => match name.strip_prefix("fact.") {
                    Some(fact) => fields.facts.push((fact, value)),
                    None => add_detail(&mut fields.details, name, value),
                },
            }
        }
        fields.facts.sort_unstable();
        // Another tool may have installed a version since.
        let details = &mut fields.details;
        if fields.journal_version != fields.version {
            (details.signed, details.package_sha256, details.installed_at) = (None, None, None);
        }
        if details.upgrade.is_none() && details.channel_error.is_some() {
            (details.upgrade, details.upgrade_note) =
                (Some(Upgrade::Waiting), details.channel_error.clone());
        }
        details.restarts = details
            .restarts
            .map(|by_systemd| by_systemd.max(fields.crashes as u32));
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
fn judge_fields(found: &Fields, version: Option<&Version>, target: &Target) -> Judgement {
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
    let verdict = target.verdict_on(version);
    if verdict == HostVerdict::Withdrawn
        || found
            .yanked
            .split(' ')
            .any(|yanked| yanked == found.version)
    {
        return because(HostVerdict::Withdrawn, "its publisher has withdrawn it");
    }
    if found.has_changed_binary {
        return because(
            HostVerdict::Unhealthy,
            "its binary has been changed; `rdma-agent install` repairs that",
        );
    }
    if found.details.upgrade == Some(Upgrade::Interrupted) {
        return because(
            HostVerdict::Unhealthy,
            "a change of version has not finished; run that command again",
        );
    }
    if found.crashes >= CRASH_LOOP {
        return because(HostVerdict::Unhealthy, "the service keeps crashing");
    }
    if let Some(failure) = found.failure {
        return because(HostVerdict::Unhealthy, failure);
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
    (verdict, None)
}

/// Turns replies into hosts.
pub struct Judge {
    target: Target,
    /// One copy of each distinct set of facts, which keeps the audit of a large fleet small.
    known_facts: HashMap<String, Arc<Facts>>,
}

impl Judge {
    pub fn new(target: Target) -> Self {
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
            details: found.details.into(),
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
