//! Reads from sysfs which PCI function stands behind each interface and RDMA port.

use crate::engine::snapshot::{DetachedPort, Hardware};
use crate::host::accelerator::{Accelerator, Vendor};
use crate::host::network::{self, Network};
use crate::host::pci::{MELLANOX, PciDevice};
use crate::host::rdma::{self, PortRef};
use crate::sys::Root;
use std::collections::BTreeMap;

const PCI_BUS: &str = "/sys/bus/pci/devices";

fn pci_of_rdma_port(root: &Root, port: &PortRef) -> Option<PciDevice> {
    PciDevice::owning(root, format!("{}/{}/device", rdma::CLASS, port.device))
}

pub fn of_links(root: &Root, network: &Network, rdma_ports: &[PortRef]) -> BTreeMap<u32, Hardware> {
    let mut found = BTreeMap::new();
    for link in network.links.iter().filter(|link| link.name != "lo") {
        let rdma_port = rdma_ports
            .iter()
            .find(|port| port.netdev.as_ref() == Some(&link.name));
        let pci = network::pci_of(root, link).or_else(|| pci_of_rdma_port(root, rdma_port?));
        let Some(pci) = pci else {
            continue;
        };
        let hardware = Hardware {
            pci: pci.address,
            port_number: root
                .number(format!("/sys/class/net/{}/dev_port", link.name))
                .unwrap_or(0),
            is_mellanox: pci.vendor == MELLANOX,
            is_virtual_function: pci.is_virtual_function(root),
        };
        found.insert(link.index, hardware);
    }
    found
}

pub fn detached_ports(root: &Root, network: &Network, rdma_ports: &[PortRef]) -> Vec<DetachedPort> {
    let mut found = Vec::new();
    for port in rdma_ports {
        if port
            .netdev
            .as_ref()
            .is_some_and(|name| network.named(name).is_some())
        {
            continue;
        }
        let link_layer = root.text(port.dir().join("link_layer"));
        found.push(DetachedPort {
            device: port.device.clone(),
            pci: pci_of_rdma_port(root, port).map(|pci| pci.address),
            is_infiniband: link_layer.as_deref() == Some("InfiniBand"),
        });
    }
    found
}

/// The functions of those who make accelerators. Of the others only the vendor is read, since a
/// GPU server has hundreds.
pub fn functions_of_interest(root: &Root) -> Vec<PciDevice> {
    let vendors = [Vendor::Nvidia as u32, Vendor::Huawei as u32];
    let mut found = Vec::new();
    for name in root.list(PCI_BUS) {
        let vendor = root.hex(format!("{PCI_BUS}/{name}/vendor"));
        if vendor.is_some_and(|vendor| vendors.contains(&vendor)) {
            found.extend(PciDevice::owning(root, format!("{PCI_BUS}/{name}")));
        }
    }
    found
}

pub fn accelerators(root: &Root, functions: &[PciDevice], vendor: Vendor) -> Vec<Accelerator> {
    functions
        .iter()
        .filter(|function| function.vendor == vendor as u32)
        .filter_map(|function| Accelerator::of(root, function))
        .collect()
}
