//! Reads from sysfs which PCI function stands behind each interface and RDMA port.

use crate::agent::engine::device::Target;
use crate::agent::engine::snapshot::{Adapter, DetachedPort, Hardware};
use crate::agent::engine::snapshot::{FabricPort, Snapshot};
use crate::host::accelerator::{Accelerator, Vendor};
use crate::host::driver::Driver;
use crate::host::network::{self, Network};
use crate::host::nvswitch::Bridge;
use crate::host::pci::{BUS, MELLANOX, PciDevice};
use crate::host::rdma::Transport;
use crate::host::rdma::{self, PortRef};
use crate::sys::{Root, ethtool};
use crate::types::PciAddress;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const ETHERNET_CLASS: u32 = 0x0200;

fn pci_of_rdma_port(root: &Root, port: &PortRef) -> Option<PciDevice> {
    PciDevice::owning(root, format!("{}/{}/device", rdma::CLASS, port.device))
}

/// Goes by the driver's name, and where that is not known, by the adapter's ids.
fn driver_of(root: &Root, netdev: &str, pci: Option<&PciDevice>) -> &'static Driver {
    if root.is_live()
        && let Ok(module) = ethtool::driver(netdev)
        && let Some(driver) = Driver::of_module(&module)
    {
        return driver;
    }
    pci.and_then(PciDevice::known_driver)
        .unwrap_or(Driver::unknown())
}

pub fn driver_of_target(target: &Target) -> &'static Driver {
    let root = Root::live();
    let pci = function_dir(&target.id).and_then(|dir| PciDevice::owning(&root, dir));
    driver_of(&root, &target.netdev, pci.as_ref())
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
        // A representor shares its uplink's PCI function, and has none of its settings.
        let port_name = root.text(format!("/sys/class/net/{}/phys_port_name", link.name));
        if port_name.is_some_and(|name| rdma::is_representor(&name)) {
            continue;
        }
        let hardware = Hardware {
            driver: driver_of(root, &link.name, Some(&pci)),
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
            transport: port.transport,
            is_infiniband: link_layer.as_deref() == Some("InfiniBand"),
        });
    }
    found
}

/// Those of the adapter that manages the NVSwitches are left out.
pub fn fabric_ports(root: &Root, snapshot: &Snapshot) -> Vec<FabricPort> {
    let mut found = Vec::new();
    for port in &snapshot.rdma_ports {
        let is_infiniband = match port
            .netdev
            .as_ref()
            .and_then(|name| snapshot.network.named(name))
        {
            Some(link) => link.infiniband,
            None => root.text(port.dir().join("link_layer")).as_deref() == Some("InfiniBand"),
        };
        if !is_infiniband && port.transport != Transport::Proprietary {
            continue;
        }
        let pci = pci_of_rdma_port(root, port).map(|pci| pci.address);
        if pci.is_some_and(|pci| snapshot.nvswitch_functions.contains(&pci)) {
            continue;
        }
        found.push(FabricPort {
            name: if port.port == 1 {
                port.device.clone()
            } else {
                format!("{}:{}", port.device, port.port)
            },
            netdev: port.netdev.clone(),
            names: [
                Some(port.device.clone()),
                port.netdev.clone(),
                pci.map(|pci| pci.to_string()),
            ]
            .into_iter()
            .flatten()
            .collect(),
            bad_state: port.state(root).filter(|state| state != "ACTIVE"),
        });
    }
    found
}

/// A host without InfiniBand has none, and its passes are spared the search of the bus.
pub fn nvswitch_functions(
    root: &Root,
    network: &Network,
    detached: &[DetachedPort],
) -> Vec<PciAddress> {
    let has_infiniband = network.links.iter().any(|link| link.infiniband)
        || detached.iter().any(|port| port.is_infiniband);
    if !has_infiniband {
        return Vec::new();
    }
    Bridge::find(root).functions
}

/// The functions of those who make accelerators or RDMA adapters. Of the others only the vendor is read, since a
/// GPU server has hundreds.
pub fn functions_of_interest(root: &Root) -> Vec<PciDevice> {
    let mut vendors = vec![Vendor::Nvidia as u32, Vendor::Huawei as u32];
    let rdma_drivers = Driver::all().iter().filter(|driver| driver.always_rdma);
    vendors.extend(rdma_drivers.map(|driver| driver.vendor));
    let mut found = Vec::new();
    for name in root.list(BUS) {
        let vendor = root.hex(format!("{BUS}/{name}/vendor"));
        if vendor.is_some_and(|vendor| vendors.contains(&vendor)) {
            found.extend(PciDevice::owning(root, format!("{BUS}/{name}")));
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

/// Whether the function is given to a virtual machine.
pub fn is_passed_through(root: &Root, dir: &Path) -> bool {
    root.link_name(dir.join("driver"))
        .is_some_and(|driver| driver.contains("vfio") || driver == "pci-stub")
}

/// The RDMA adapters that are this host's to drive. Its own virtual functions may be left without
/// a driver on purpose.
pub fn adapters(root: &Root, functions: &[PciDevice]) -> Vec<Adapter> {
    let mut found = Vec::new();
    for function in functions
        .iter()
        .filter(|function| function.is_rdma_adapter())
    {
        let dir = &function.dir;
        if is_passed_through(root, dir) || root.link_name(dir.join("physfn")).is_some() {
            continue;
        }
        found.push(Adapter {
            pci: function.address,
            is_ethernet: function.vendor == MELLANOX && function.class >> 8 == ETHERNET_CLASS,
            has_driver: root.link_name(dir.join("driver")).is_some(),
            has_interface: root.exists(dir.join("net")),
            has_rdma_device: root.exists(dir.join("infiniband")),
        });
    }
    found
}

/// The folder of the PCI function that a `Target::id` names, if it names one.
fn function_dir(id: &str) -> Option<PathBuf> {
    let address: PciAddress = id.split('/').next()?.parse().ok()?;
    Some(Path::new(BUS).join(address.to_string()))
}

/// Whether a pod or a guest holds the interface of a NIC that has none here.
pub fn is_in_use_elsewhere(root: &Root, id: &str) -> bool {
    function_dir(id)
        .is_some_and(|dir| root.exists(dir.join("net")) || is_passed_through(root, &dir))
}

pub fn has_virtual_functions(root: &Root, target: &Target) -> bool {
    function_dir(&target.id).is_some_and(|dir| root.link_name(dir.join("virtfn0")).is_some())
}

/// Why root cannot reach an adapter's firmware or debugfs, if the kernel forbids it.
pub fn lockdown(root: &Root) -> Option<String> {
    let modes = root.text("/sys/kernel/security/lockdown")?;
    let mode = ["integrity", "confidentiality"]
        .into_iter()
        .find(|mode| modes.contains(&format!("[{mode}]")))?;
    Some(format!(
        "the kernel is in {mode} lockdown, as under Secure Boot"
    ))
}
