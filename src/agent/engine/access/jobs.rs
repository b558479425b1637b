//! Counts the queue pairs that a bounce of a NIC's link would break. It only reads.

use crate::agent::engine::plan::Nic;
use crate::agent::engine::snapshot::Reading;
use crate::host::pci;
use crate::sys::{Root, netlink};
use crate::types::PciAddress;
use std::path::Path;

/// The RDMA devices of a function's virtual functions, which lose their link with it. The error
/// names one whose jobs cannot be seen from here.
fn devices_of_virtual_functions(root: &Root, pci: PciAddress) -> Result<Vec<String>, String> {
    let function = Path::new(pci::BUS).join(pci.to_string());
    let mut devices = Vec::new();
    for name in root.list(&function) {
        if !name.starts_with("virtfn") {
            continue;
        }
        let dir = function.join(&name);
        let address = root.link_name(&dir).unwrap_or(name);
        if super::hardware::is_passed_through(root, &dir) {
            return Err(format!(
                "its virtual function {address} is given to a guest"
            ));
        }
        let own = root.list(dir.join("infiniband"));
        if own.is_empty() && root.exists(dir.join("infiniband")) {
            return Err(format!("its virtual function {address} is in a pod"));
        }
        devices.extend(own);
    }
    Ok(devices)
}

pub fn busy_queue_pairs(root: &Root, nic: &Nic) -> Reading<usize> {
    if !root.is_live() {
        return Reading::Value(0);
    }
    let own = nic.target.rdma.iter().map(|port| port.device.clone());
    let mut devices: Vec<_> = own.collect();
    for pci in nic.ports.iter().filter_map(|port| port.target.pci) {
        match devices_of_virtual_functions(root, pci) {
            Ok(found) => devices.extend(found),
            Err(why) => return Reading::Failed(why),
        }
    }
    let counts = devices
        .iter()
        .map(|device| netlink::rdma::busy_queue_pairs(device));
    counts.sum::<std::io::Result<usize>>().into()
}
