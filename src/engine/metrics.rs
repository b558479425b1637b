//! The Prometheus textfile: health, drift and RDMA error counters.

use super::{Action, Report};
use crate::host::counters;
use crate::host::rdma::PortRef;
use crate::sys::Root;
use crate::types::{Exit, Status, text};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Metrics {
    repairs: BTreeMap<String, u64>,
}

fn labels(pairs: &[(&str, &str)]) -> String {
    let pair = |(name, value): &(&str, &str)| {
        format!(
            "{name}=\"{}\"",
            text::printable(value)
                .replace('\\', "\\\\")
                .replace('"', "\\\"")
        )
    };
    format!("{{{}}}", text::join(pairs.iter().map(pair), ","))
}

fn item_labels(item: &super::Item) -> String {
    labels(&[
        ("nic", item.nic.as_deref().unwrap_or_default()),
        ("setting", &item.setting),
    ])
}

fn family(name: &str, help: &str, samples: impl IntoIterator<Item = (String, u64)>) -> String {
    let kind = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    let lines = text::join(
        samples
            .into_iter()
            .map(|(labels, value)| format!("rdma_agent_{name}{labels} {value}\n")),
        "",
    );
    format!("# HELP rdma_agent_{name} {help}\n# TYPE rdma_agent_{name} {kind}\n{lines}")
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

    pub fn render(&self, root: &Root, report: &Report) -> String {
        let single = |value| [(String::new(), value)];
        let judged = report
            .items
            .iter()
            .filter(|item| item.status != Status::NotApplicable);
        let errors = PortRef::all(root).into_iter().flat_map(|port| {
            let label = |name| {
                labels(&[
                    ("device", &port.device),
                    ("port", &port.port.to_string()),
                    ("counter", name),
                ])
            };
            counters::read(root, &port)
                .into_iter()
                .map(|(counter, value)| (label(counter.name), value))
                .collect::<Vec<_>>()
        });
        [
            family(
                "healthy",
                "1 if `rdma-agent check` would exit 0.",
                single((report.status().exit() == Exit::Done).into()),
            ),
            family(
                "managed_nics",
                "NICs that the agent manages.",
                single(report.nics.len() as u64),
            ),
            family(
                "last_pass_timestamp_seconds",
                "When the last pass ended.",
                single(text::now().as_second().cast_unsigned()),
            ),
            family(
                "setting_ok",
                "0 if the setting is wrong or unknown.",
                judged.map(|item| (item_labels(item), (item.status <= Status::Warn).into())),
            ),
            family(
                "repairs_total",
                "Changes written since the service started.",
                self.repairs.clone(),
            ),
            family(
                "port_errors_total",
                "The RDMA port's own error counters.",
                errors,
            ),
        ]
        .concat()
    }
}
