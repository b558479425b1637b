//! Checks that each CPU's frequency governor is `performance`.

use crate::diagnose::doctor::facts::{HostFacts, NO_RDMA};
use crate::diagnose::doctor::read;
use crate::sys::Root;
use crate::types::{Finding, Result, Status, text};
use std::collections::BTreeMap;

const WHY: &str = "A CPU that saves power is slow to post and poll, which adds latency and jitter.";
const REMEDY: &str = "`rdma-agent doctor --fix governor` sets performance, now and at boot.";

pub const CPUS: &str = "/sys/devices/system/cpu";
pub const FILE: &str = "cpufreq/scaling_governor";
pub const WANTED: &str = "performance";

pub struct Governor {
    pub file: String,
    pub name: String,
}

fn is_online_cpu(root: &Root, entry: &str) -> bool {
    let Some(number) = entry.strip_prefix("cpu") else {
        return false;
    };
    // A CPU that cannot be taken offline has no such file.
    number.parse::<u32>().is_ok()
        && root.text(format!("{CPUS}/{entry}/online")).as_deref() != Some("0")
}

/// The governor of each online CPU that has one.
pub fn governors(root: &Root) -> Result<Vec<Governor>> {
    read::require_listable(root, CPUS)?;
    let mut governors = Vec::new();
    for entry in root.list(CPUS) {
        let file = format!("{CPUS}/{entry}/{FILE}");
        if is_online_cpu(root, &entry)
            && let Some(name) = read::text_if_present(root, &file)?
        {
            governors.push(Governor { file, name });
        }
    }
    Ok(governors)
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("governor", WHY);
    if !facts.has_rdma() {
        return finding.or_else(Status::NotApplicable, NO_RDMA);
    }
    let governors = match governors(facts.root) {
        Ok(governors) => governors,
        Err(error) => return finding.or_else(Status::Unknown, error),
    };
    let mut counts = BTreeMap::new();
    for governor in governors {
        *counts.entry(governor.name).or_default() += 1;
    }
    for (name, count) in counts {
        let evidence = format!("{name} on {}", text::count(count, "CPU"));
        if name == WANTED {
            finding.see(Status::Pass, evidence);
        } else {
            finding.fault(Status::Warn, evidence, REMEDY);
        }
    }
    finding.or_else(
        Status::NotApplicable,
        "this host does not control its CPUs' frequency",
    )
}
