//! The list of checks, with one file for each. A check reads files only through `Root`, so it works
//! on a capture too, and a support bundle holds every file that it reads. It asks the kernel or a
//! tool only on the live host.

pub mod acs;
mod counters;
mod driver;
mod firmware;
mod gid_index;
pub mod governor;
mod hyperthreading;
mod memlock;
mod numa;
mod ofed;
mod pcie_link;
mod peer_memory;
mod port_state;
mod settings;
mod topology_file;
mod udev_naming;

use super::HostFacts;
use crate::types::{Finding, Status, text};
use jiff::tz::TimeZone;

/// In the order in which they are shown.
const ALL: &[fn(&HostFacts) -> Finding] = &[
    settings::check,
    driver::check,
    ofed::check,
    firmware::check,
    port_state::check,
    counters::check,
    pcie_link::check,
    acs::check,
    peer_memory::check,
    gid_index::check,
    topology_file::check,
    memlock::check,
    governor::check,
    hyperthreading::check,
    numa::check,
    udev_naming::check,
];

/// Sets a problem aside if the configuration waives it, up to and including the waiver's day.
fn apply_waiver(facts: &HostFacts, finding: &mut Finding) {
    let Ok(config) = &facts.config else {
        return;
    };
    let Some(last_day) = config.file.doctor.waive.get(finding.id) else {
        return;
    };
    let today = text::now().to_zoned(TimeZone::UTC).date();
    if today > *last_day {
        finding.see(finding.status, format!("its waiver ended on {last_day}"));
        return;
    }
    finding
        .evidence
        .insert(0, format!("waived until {last_day}"));
    finding.status = Status::NotApplicable;
    finding.decisive = 1;
}

/// Runs every check.
pub fn examine(facts: &HostFacts) -> Vec<Finding> {
    let mut findings = Vec::new();
    for check in ALL {
        let mut finding = check(facts);
        if finding.status > Status::Pass {
            apply_waiver(facts, &mut finding);
        }
        findings.push(finding);
    }
    findings
}
