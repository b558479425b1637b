//! Checks that adapters of one model run the same firmware.

use crate::diagnose::doctor::HostFacts;
use crate::host::rdma::RdmaDevice;
use crate::types::{Finding, Status};
use std::collections::BTreeMap;

const WHY: &str = "Adapters of one model with different firmware differ in congestion control \
     and in their bugs.";

/// The names of the devices that run each version of the firmware.
type Versions<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// A software device, such as soft RoCE, has no model.
fn model_of(facts: &HostFacts, device: &RdmaDevice) -> Option<String> {
    if let Some(board) = facts.board_id(device)
        && !board.is_empty()
    {
        return Some(board);
    }
    let pci = device.pci.as_ref()?;
    Some(format!("{:04x}:{:04x}", pci.vendor, pci.device))
}

fn describe(versions: &Versions) -> String {
    let mut parts = Vec::new();
    for (version, names) in versions {
        parts.push(format!("{version} on {}", names.join(", ")));
    }
    parts.join("; ")
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("firmware", WHY);
    let mut models: BTreeMap<String, Versions> = BTreeMap::new();
    for device in &facts.rdma {
        let model = model_of(facts, device);
        if let Some(version) = &device.firmware {
            let versions = models.entry(model.unwrap_or_default()).or_default();
            versions.entry(version).or_default().push(&device.name);
        } else if model.is_some() {
            let evidence = format!("{} reports no firmware version", device.name);
            finding.fault(
                Status::Warn,
                evidence,
                "Look in `dmesg` for errors from when the adapter's firmware started.",
            );
        }
    }
    for versions in models.values() {
        if versions.len() == 1 {
            finding.see(Status::Pass, describe(versions));
        } else {
            let remedy = "Put one version on all adapters of a model, with the vendor's tool.";
            finding.fault(Status::Warn, describe(versions), remedy);
        }
    }
    finding.or_else(Status::NotApplicable, "no RDMA device has firmware")
}
