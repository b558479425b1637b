//! The tree from sysfs, by NCCL's own rules.

use super::{Cpus, Device, Function, Locality, Net, Topology};
use crate::host::accelerator::Accelerator;
use crate::host::pci::PciDevice;
use crate::host::rdma::RdmaDevice;
use crate::host::{self, numa};
use crate::sys::Root;
use crate::types::{PciAddress, text};
use std::path::Path;

fn function(root: &Root, device: &PciDevice) -> Function {
    let subsystem = |file| root.hex(device.dir.join(file));
    let ids = subsystem("subsystem_vendor")
        .zip(subsystem("subsystem_device"))
        .map(|(vendor, id)| [device.vendor, device.device, vendor, id]);
    let link = device.best_link(root);
    Function {
        address: device.address,
        class: device.class,
        ids,
        link_speed: link.speed,
        link_width: link.width,
    }
}

/// NCCL takes only the twelve-character form for a bus id.
fn is_bus_id(dir: &Path) -> bool {
    dir.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(|name| name.len() == 12 && name.parse::<PciAddress>().is_ok())
}

/// Two levels at a time, so that root ports and downstream ports vanish and a switch is its upstream port.
fn switches_above(root: &Root, device: &PciDevice) -> Vec<PciDevice> {
    let above = |below: &PciDevice| {
        let port = below.dir.parent().filter(|port| is_bus_id(port))?;
        PciDevice::owning(root, port.parent().filter(|switch| is_bus_id(switch))?)
    };
    let mut switches: Vec<_> = std::iter::successors(above(device), above).collect();
    switches.reverse();
    switches
}

fn net_of(device: &RdmaDevice) -> Net {
    let gigabits = device.ports.iter().filter_map(|port| port.gigabits()).max();
    Net {
        name: device.name.clone(),
        netdev: device.ports.iter().find_map(|port| port.netdev.clone()),
        gigabits,
    }
}

/// Software RDMA devices have no PCI function of their own, and stand where their interface does.
fn address_of(root: &Root, device: &RdmaDevice) -> Option<PciAddress> {
    let of_netdev = || {
        PciDevice::owning(
            root,
            format!("/sys/class/net/{}/device", net_of(device).netdev?),
        )
    };
    device.pci.clone().or_else(of_netdev).map(|pci| pci.address)
}

pub fn from_sysfs(root: &Root) -> Topology {
    let functions = PciDevice::all(root);
    let rdma: Vec<_> = RdmaDevice::all(root)
        .iter()
        .map(|device| (address_of(root, device), net_of(device)))
        .collect();
    let (mut devices, mut virtual_functions): (Vec<Device>, _) = (Vec::new(), 0);
    for pci in &functions {
        let accelerator = Accelerator::of(root, pci);
        let nets: Vec<_> = rdma
            .iter()
            .filter(|(address, _)| *address == Some(pci.address))
            .map(|(_, net)| net.clone())
            .collect();
        if accelerator.is_none() && nets.is_empty() && !pci.is_rdma_adapter() {
            continue;
        } else if accelerator.is_none() && root.link_name(pci.dir.join("physfn")).is_some() {
            virtual_functions += 1;
            continue;
        }
        let label = match &accelerator {
            Some(found) => {
                let is_alike = |other: &&Device| {
                    other
                        .accelerator
                        .as_ref()
                        .is_some_and(|other| other.kind == found.kind)
                };
                format!(
                    "{}{}",
                    text::name_of(found.kind).to_uppercase(),
                    devices.iter().filter(is_alike).count()
                )
            }
            None if nets.is_empty() => pci.address.to_string(),
            None => text::join(nets.iter().map(|net| &net.name), ","),
        };
        let switches = switches_above(root, pci);
        let numa_node = switches
            .first()
            .unwrap_or(pci)
            .numa_node(root)
            .or_else(|| pci.numa_node(root));
        let switches = switches
            .iter()
            .map(|switch| function(root, switch))
            .collect();
        devices.push(Device {
            label,
            function: function(root, pci),
            numa_node,
            switches,
            accelerator,
            nets,
        });
    }
    let numa_nodes = numa::nodes(root).into_iter().map(|node| {
        (
            node,
            Cpus {
                list: numa::cpu_list(root, node),
                mask: numa::cpu_mask(root, node),
            },
        )
    });
    let mut topology = Topology {
        locality: Locality::Sysfs,
        numa_nodes: numa_nodes.collect(),
        devices,
        notes: Vec::new(),
    };

    let shares_a_switch = |gpu: &Device| {
        topology
            .nics()
            .any(|nic| !gpu.switches.is_empty() && gpu.switches.first() == nic.switches.first())
    };
    let knows_numa = topology
        .devices
        .iter()
        .all(|device| device.numa_node.is_some());
    if !topology.accelerators().any(shares_a_switch)
        && (!knows_numa || host::is_virtual_machine(root, &functions))
    {
        topology.locality = Locality::Unknown;
    }
    let unplaced: Vec<_> = rdma
        .iter()
        .filter(|(address, _)| address.is_none())
        .map(|(_, net)| &net.name)
        .collect();
    let unnamed = topology.nics().filter(|nic| nic.nets.is_empty()).count();
    let notes = [
        functions
            .is_empty()
            .then(|| "No PCI device is listed in /sys/bus/pci/devices.".into()),
        topology
            .accelerators()
            .next()
            .is_none()
            .then(|| "No GPU or NPU was found.".into()),
        (rdma.is_empty() && unnamed == 0).then(|| "No RDMA device was found.".into()),
        (!unplaced.is_empty()).then(|| {
            format!(
                "Without a PCI address, and so not placed: {}.",
                text::join(unplaced, ", ")
            )
        }),
        (unnamed > 0).then(|| {
            format!(
                "{} without a device in /sys/class/infiniband can be shown by address only.",
                text::count(unnamed, "RDMA adapter")
            )
        }),
        (virtual_functions > 0).then(|| {
            format!(
                "Left for NCCL to place: {} of this host's own adapters.",
                text::count(virtual_functions, "virtual function")
            )
        }),
    ];
    topology.notes = notes.into_iter().flatten().collect();
    topology
}
