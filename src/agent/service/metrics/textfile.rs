//! Chooses what the Prometheus textfile holds. It reads the agent's state, and writes nothing.

use super::counters::{link_families, port_errors};
use super::pause_storms::PauseStorms;
use super::prometheus::{family, labels, single};
use crate::agent::change;
use crate::agent::config::Config;
use crate::agent::engine::report::Report;
use crate::agent::engine::report::{Action, Item};
use crate::agent::flaps::Flaps;
use crate::agent::restarts;
use crate::sys::Root;
use crate::types::{Exit, Status, text};
use std::collections::BTreeMap;

/// The families about the package. That code lies above the service, so the caller lends it.
pub type InstallerMetrics = fn(&Root) -> String;

pub struct Metrics {
    installer_metrics: InstallerMetrics,
    repairs: BTreeMap<String, u64>,
    storms: PauseStorms,
}

fn item_labels(item: &Item) -> String {
    labels(&[
        ("nic", item.nic.as_deref().unwrap_or_default()),
        ("setting", &item.setting),
    ])
}

fn last_revert(root: &Root) -> u64 {
    let time = change::generations(root).unwrap_or_default().reverted_at;
    time.map_or(0, |time| time.as_second().cast_unsigned())
}

impl Metrics {
    pub fn new(installer_metrics: InstallerMetrics) -> Self {
        Self {
            installer_metrics,
            repairs: BTreeMap::new(),
            storms: PauseStorms::default(),
        }
    }

    pub fn count(&mut self, pass: &Report) {
        for item in pass
            .items
            .iter()
            .filter(|item| item.action == Some(Action::Changed))
        {
            *self.repairs.entry(item_labels(item)).or_default() += 1;
        }
    }

    pub fn render(
        &mut self,
        root: &Root,
        report: &Report,
        config_error: Option<&str>,
        config: &Config,
        flaps: &[Flaps],
    ) -> String {
        let of_each_link = |value: fn(&[jiff::Timestamp]) -> u64| {
            let times_of = |nic: &str| {
                flaps
                    .iter()
                    .find(|flaps| flaps.nic == nic)
                    .map_or(&[][..], |flaps| &flaps.times)
            };
            report
                .cabled_links()
                .iter()
                .map(|nic| (labels(&[("nic", nic)]), value(times_of(nic))))
                .collect()
        };
        let is_healthy = report.status().exit() == Exit::Done
            && !crate::sys::files::is_present(crate::types::paths::FIRST_BOOT);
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
                "pass_interval_seconds",
                "The longest time between two passes.",
                single(config.file.service.interval.0.as_secs()),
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
                single(report.items.iter().filter(|item| item.contested).count() as u64),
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
                "config_info",
                "The digest of the configuration in force.",
                vec![(labels(&[("digest", &config.digest().to_string())]), 1)],
            ),
            family(
                "restarts_last_hour",
                "How often the service has crashed within an hour.",
                single(restarts::in_last_hour(root) as u64),
            ),
            family(
                "link_flaps",
                "How often the link was lost within 12 hours.",
                of_each_link(|times| times.len() as u64),
            ),
            family(
                "link_last_flap_timestamp_seconds",
                "When it last was, or 0.",
                of_each_link(|times| {
                    times
                        .last()
                        .map_or(0, |time| time.as_second().cast_unsigned())
                }),
            ),
            (self.installer_metrics)(root),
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
