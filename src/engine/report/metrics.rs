//! Renders the Prometheus textfile: health, drift and RDMA error counters, which it reads.

use super::item::{Action, Item};
use super::pause_storms::{PauseStorms, Readings};
use super::summary::Report;
use crate::engine::back_off::FIGHT_NOTE;
use crate::host::driver::Trouble;
use crate::host::rdma::PortRef;
use crate::host::{counters, link_counters};
use crate::repo::Trust;
use crate::state::generations::Generations;
use crate::sys::Root;
use crate::types::{Exit, Status, text};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

/// Each sample's labels, and its value.
type Samples = Vec<(String, u64)>;

#[derive(Default)]
pub struct Metrics {
    repairs: BTreeMap<String, u64>,
    storms: PauseStorms,
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let mut written = Vec::new();
    for (name, value) in pairs {
        let escaped = text::printable(value)
            .replace('\\', "\\\\")
            .replace('"', "\\\"");
        written.push(format!("{name}=\"{escaped}\""));
    }
    format!("{{{}}}", written.join(","))
}

fn item_labels(item: &Item) -> String {
    labels(&[
        ("nic", item.nic.as_deref().unwrap_or_default()),
        ("setting", &item.setting),
    ])
}

fn family(name: &str, help: &str, samples: Samples) -> String {
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    let mut lines = format!("# HELP rdma_agent_{name} {help}\n# TYPE rdma_agent_{name} {kind}\n");
    for (labels, value) in samples {
        lines.push_str(&format!("rdma_agent_{name}{labels} {value}\n"));
    }
    lines
}

fn single(value: u64) -> Samples {
    vec![(String::new(), value)]
}

fn port_errors(root: &Root) -> Samples {
    let mut samples = Samples::new();
    for port in PortRef::all(root) {
        let number = port.port.to_string();
        for (counter, value) in counters::read(root, &port) {
            let pairs = [
                ("device", &*port.device),
                ("port", &number),
                ("counter", &counter.name),
            ];
            samples.push((labels(&pairs), value));
        }
    }
    samples
}

/// Pauses have families of their own, since some are normal and an error never is.
fn link_families(root: &Root, report: &Report, storms: &mut PauseStorms) -> String {
    let (mut errors, mut paused, mut frames) = (Samples::new(), Samples::new(), Samples::new());
    // A VLAN and its parent share their ports, and a sample may stand only once.
    let ports: BTreeSet<_> = report.nics.iter().flat_map(|nic| &nic.ports).collect();
    let mut readings = Readings::new();
    for &port in &ports {
        for (counter, value) in link_counters::read(root, port) {
            readings.insert((port.clone(), counter.clone()), value);
            let kind = text::name_of(counter.trouble);
            let pairs = [
                ("nic", &**port),
                ("counter", &counter.name),
                ("kind", &kind),
            ];
            match counter.trouble {
                Trouble::PausedMicroseconds => paused.push((labels(&pairs[..2]), value)),
                Trouble::PauseFrames => frames.push((labels(&pairs[..2]), value)),
                _ => errors.push((labels(&pairs), value)),
            }
        }
    }
    storms.update(Instant::now(), readings);
    let storming = ports.iter().map(|&port| {
        (
            labels(&[("nic", port)]),
            u64::from(storms.ports.contains(port)),
        )
    });
    [
        family(
            "link_pause_storm",
            "1 if the port's pause counters show a storm.",
            storming.collect(),
        ),
        family(
            "link_errors_total",
            "The Ethernet port's error counters.",
            errors,
        ),
        family(
            "link_paused_microseconds_total",
            "How long the port has been paused.",
            paused,
        ),
        family(
            "link_pause_frames_total",
            "Pause frames, where the driver counts no time.",
            frames,
        ),
    ]
    .concat()
}

fn is_contested(item: &Item) -> bool {
    let note = item.note.as_deref().unwrap_or_default();
    note.starts_with(FIGHT_NOTE)
}

fn last_revert(root: &Root) -> u64 {
    let time = Generations::load(root).unwrap_or_default().reverted_at;
    time.map_or(0, |time| time.as_second().cast_unsigned())
}

fn repository_expiries(root: &Root) -> Samples {
    let trust = Trust::load(root).ok().flatten().unwrap_or_default();
    // A host that was installed from a bundle has no repository that could be renewed.
    let Some(mirror) = trust.source.mirrors.first().map(ToString::to_string) else {
        return Samples::new();
    };
    let mut samples = Samples::new();
    for expiry in &trust.expiries {
        let pairs = [("repository", &*mirror), ("role", &expiry.role.to_string())];
        samples.push((labels(&pairs), expiry.expires.as_second().cast_unsigned()));
    }
    samples
}

impl Metrics {
    pub fn count(&mut self, pass: &Report) {
        for item in pass
            .items
            .iter()
            .filter(|item| item.action == Some(Action::Changed))
        {
            *self.repairs.entry(item_labels(item)).or_default() += 1;
        }
    }

    pub fn render(&mut self, root: &Root, report: &Report, config_error: Option<&str>) -> String {
        let is_healthy = report.status().exit() == Exit::Done;
        let now = text::now().as_second().cast_unsigned();
        let settings = report
            .items
            .iter()
            .filter(|item| item.status != Status::NotApplicable)
            .map(|item| (item_labels(item), u64::from(item.status <= Status::Warn)))
            .collect();
        let repairs = self.repairs.clone().into_iter().collect();
        [
            family(
                "healthy",
                "1 if `rdma-agent check` would exit 0.",
                single(is_healthy.into()),
            ),
            family(
                "managed_nics",
                "NICs that the agent manages.",
                single(report.nics.len() as u64),
            ),
            family(
                "last_pass_timestamp_seconds",
                "When the last pass ended.",
                single(now),
            ),
            family(
                "setting_ok",
                "0 if the setting is wrong or unknown.",
                settings,
            ),
            family(
                "repairs_total",
                "Changes written since the service started.",
                repairs,
            ),
            family(
                "contested_settings",
                "Settings that another program keeps undoing.",
                single(
                    report
                        .items
                        .iter()
                        .filter(|item| is_contested(item))
                        .count() as u64,
                ),
            ),
            family(
                "config_rejected",
                "1 if the configuration file is invalid, or was tried and taken back.",
                single(config_error.is_some().into()),
            ),
            family(
                "config_reverted_timestamp_seconds",
                "When a change by `config apply` was last taken back, or 0.",
                single(last_revert(root)),
            ),
            family(
                "repository_expiry_timestamp_seconds",
                "When the repository metadata that this host last saw expires.",
                repository_expiries(root),
            ),
            family(
                "port_errors_total",
                "The RDMA port's own error counters.",
                port_errors(root),
            ),
            link_families(root, report, &mut self.storms),
        ]
        .concat()
    }
}
