//! One file for each check.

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

use super::Patient;
use crate::types::{Finding, Status};

const NO_RDMA: &str = "this host has no RDMA device";

pub const ALL: &[fn(&Patient) -> Finding] = &[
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

/// Tuning matters only on a host that has RDMA.
fn if_rdma(patient: &Patient, mut finding: Finding, judge: impl FnOnce(&mut Finding)) -> Finding {
    if patient.has_rdma() {
        judge(&mut finding);
    }
    finding.or_else(Status::NotApplicable, NO_RDMA)
}
