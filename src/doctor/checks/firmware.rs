use super::{Finding, Patient, Status};
use crate::host::rdma;
use std::collections::BTreeMap;

pub fn check(patient: &Patient) -> Finding {
    let mut finding = Finding::new(
        "firmware",
        "Like adapters with different firmware differ in congestion control and in their bugs.",
    );
    let mut boards: BTreeMap<String, BTreeMap<&str, Vec<&str>>> = BTreeMap::new();
    for device in &patient.rdma {
        let ids = device
            .pci
            .as_ref()
            .map(|pci| format!("{:04x}:{:04x}", pci.vendor, pci.device));
        let board = patient
            .root
            .text(format!("{}/{}/board_id", rdma::CLASS, device.name))
            .filter(|board| !board.is_empty())
            .or(ids);
        match (&device.firmware, board) {
            (Some(version), board) => boards
                .entry(board.unwrap_or_default())
                .or_default()
                .entry(version)
                .or_default()
                .push(&device.name),
            (None, Some(_)) => finding.fault(
                Status::Warn,
                format!("{} reports no firmware version", device.name),
                "Look in `dmesg` for the firmware's start.",
            ),
            (None, None) => (),
        }
    }
    for versions in boards.values() {
        let listed = crate::types::text::join(
            versions
                .iter()
                .map(|(version, names)| format!("{version} on {}", names.join(", "))),
            "; ",
        );
        match versions.len() {
            1 => finding.see(Status::Pass, listed),
            _ => finding.fault(
                Status::Warn,
                listed,
                "Put one version on all adapters of a model, with the vendor's tool.",
            ),
        }
    }
    finding.or_else(Status::NotApplicable, "no RDMA device has firmware")
}
