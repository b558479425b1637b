//! Checks whether cores run two threads each.

use super::governor::CPUS;
use crate::diagnose::doctor::facts::{HostFacts, NO_RDMA};
use crate::sys::Root;
use crate::types::{Finding, Status};

const WHY: &str =
    "Two polling threads on one core halve each other's speed, which shows in latency tests.";
const REMEDY: &str =
    "Give each polling thread a core of its own, or turn hyperthreading off in the BIOS.";

fn is_on(root: &Root) -> Option<bool> {
    if let Some(active) = root.text(format!("{CPUS}/smt/active")) {
        return Some(active == "1");
    }
    // An older kernel shows only whether a CPU has siblings.
    let siblings = root.text(format!("{CPUS}/cpu0/topology/thread_siblings_list"))?;
    Some(siblings.contains([',', '-']))
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("hyperthreading", WHY);
    if !facts.has_rdma() {
        return finding.or_else(Status::NotApplicable, NO_RDMA);
    }
    match is_on(facts.root) {
        Some(true) => finding.fault(Status::Warn, "it is on", REMEDY),
        Some(false) => finding.see(Status::Pass, "it is off"),
        None => finding.see(Status::Unknown, "the CPUs' topology cannot be read"),
    }
    finding
}
