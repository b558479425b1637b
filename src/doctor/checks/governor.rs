use super::{Finding, Patient, Status};
use crate::sys::Root;
use crate::types::text;
use std::collections::BTreeMap;

pub const CPUS: &str = "/sys/devices/system/cpu";
pub const FILE: &str = "cpufreq/scaling_governor";
pub const WANTED: &str = "performance";

/// The file and the governor of each online CPU that has one.
pub fn governors(root: &Root) -> Vec<(String, String)> {
    let cpus = root.list(CPUS).into_iter().filter(|name| {
        name.strip_prefix("cpu")
            .is_some_and(|number| number.parse::<u32>().is_ok())
    });
    let online =
        cpus.filter(|cpu| root.text(format!("{CPUS}/{cpu}/online")).as_deref() != Some("0"));
    online
        .map(|cpu| format!("{CPUS}/{cpu}/{FILE}"))
        .filter_map(|file| root.text(&file).map(|governor| (file, governor)))
        .collect()
}

pub fn check(patient: &Patient) -> Finding {
    let finding = Finding::new(
        "governor",
        "A CPU that saves power is slow to post and poll, which adds latency and jitter.",
    );
    super::if_rdma(patient, finding, |finding| {
        let mut counts = BTreeMap::new();
        governors(patient.root)
            .into_iter()
            .for_each(|(_, governor)| *counts.entry(governor).or_default() += 1);
        if counts.is_empty() {
            finding.see(
                Status::NotApplicable,
                "this host does not control its CPUs' frequency",
            );
        }
        for (governor, count) in counts {
            let evidence = format!("{governor} on {}", text::count(count, "CPU"));
            match governor.as_str() {
                WANTED => finding.see(Status::Pass, evidence),
                _ => finding.fault(
                    Status::Warn,
                    evidence,
                    "`rdma-agent doctor --fix governor` sets performance, now and at boot.",
                ),
            }
        }
    })
}
