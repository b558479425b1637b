//! Writes metrics in Prometheus's text format. This module is pure.

use crate::types::text;

/// Each sample's labels, and its value.
pub type Samples = Vec<(String, u64)>;

pub fn labels(pairs: &[(&str, &str)]) -> String {
    let mut written = Vec::new();
    for (name, value) in pairs {
        let escaped = text::printable(value)
            .replace('\\', "\\\\")
            .replace('"', "\\\"");
        written.push(format!("{name}=\"{escaped}\""));
    }
    format!("{{{}}}", written.join(","))
}

pub fn family(name: &str, help: &str, samples: Samples) -> String {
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

pub fn single(value: u64) -> Samples {
    vec![(String::new(), value)]
}
