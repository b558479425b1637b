//! Builds the tree from sysfs, by NCCL's own rules. This module only reads.

use super::model::{Cpus, Device, Function, ID_NAMES, Locality, Net, Topology};
use crate::host::accelerator::Accelerator;
use crate::host::cpu::Processor;
use crate::host::nvswitch::{self, Bridge};
use crate::host::pci::PciDevice;
use crate::host::rdma::RdmaDevice;
use crate::host::{self, numa};
use crate::sys::Root;
use crate::types::{PciAddress, text};
use std::collections::BTreeMap;
use std::path::Path;

fn function(root: &Root, device: &PciDevice) -> Function {
    let link = device.best_link(root);
    Function {
        address: device.address,
        class: device.class,
        ids: ID_NAMES.map(|name| root.hex(device.dir.join(name))),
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

/// Goes up two levels at a time, so that root ports and downstream ports vanish and a switch is
/// its upstream port.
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
    Net {
        name: device.name.clone(),
        netdev: device.ports.iter().find_map(|port| port.netdev.clone()),
        is_infiniband: device.ports.iter().any(|port| port.is_infiniband()),
        gigabits: device.ports.iter().filter_map(|port| port.gigabits()).max(),
    }
}

/// Software RDMA devices have no PCI function of their own, and stand where their interface does.
fn address_of(root: &Root, device: &RdmaDevice) -> Option<PciAddress> {
    if let Some(pci) = &device.pci {
        return Some(pci.address);
    }
    let netdev = net_of(device).netdev?;
    PciDevice::owning(root, format!("/sys/class/net/{netdev}/device")).map(|pci| pci.address)
}

/// Accelerators of one kind are numbered in PCI order.
fn accelerator_label(accelerator: &Accelerator, earlier: &[Device]) -> String {
    let number = earlier
        .iter()
        .filter_map(|device| device.accelerator.as_ref())
        .filter(|other| other.kind == accelerator.kind)
        .count();
    format!("{}{number}", text::name_of(accelerator.kind).to_uppercase())
}

fn numa_nodes(root: &Root) -> BTreeMap<u32, Cpus> {
    let mut nodes = BTreeMap::new();
    for node in numa::nodes(root) {
        let cpus = Cpus {
            list: numa::cpu_list(root, node),
            mask: numa::cpu_mask(root, node),
        };
        nodes.insert(node, cpus);
    }
    nodes
}

pub fn from_sysfs(root: &Root) -> Topology {
    let functions = PciDevice::all(root);
    let rdma: Vec<_> = RdmaDevice::all(root)
        .iter()
        .map(|device| (address_of(root, device), net_of(device)))
        .collect();
    let mut devices: Vec<Device> = Vec::new();
    let mut virtual_functions = 0;
    let bridge = Bridge::find(root);
    let mut bridge_labels = Vec::new();
    for pci in &functions {
        let accelerator = Accelerator::of(root, pci);
        let nets: Vec<_> = rdma
            .iter()
            .filter(|(address, _)| *address == Some(pci.address))
            .map(|(_, net)| net.clone())
            .collect();
        if accelerator.is_none() && nets.is_empty() && !pci.is_rdma_adapter() {
            continue;
        }
        if accelerator.is_none() && root.link_name(pci.dir.join("physfn")).is_some() {
            virtual_functions += 1;
            continue;
        }
        let label = match &accelerator {
            Some(accelerator) => accelerator_label(accelerator, &devices),
            None if nets.is_empty() => pci.address.to_string(),
            None => text::join(nets.iter().map(|net| &net.name), ","),
        };
        if bridge.functions.contains(&pci.address) {
            bridge_labels.push(label);
            continue;
        }
        let switches = switches_above(root, pci);
        let topmost = switches.first().unwrap_or(pci);
        devices.push(Device {
            label,
            function: function(root, pci),
            numa_node: topmost.numa_node(root).or_else(|| pci.numa_node(root)),
            switches: switches
                .iter()
                .map(|switch| function(root, switch))
                .collect(),
            accelerator,
            nets,
        });
    }
    let mut topology = Topology {
        locality: Locality::Sysfs,
        processor: Processor::observe(root),
        numa_nodes: numa_nodes(root),
        devices,
        notes: Vec::new(),
    };
    let knows_numa = topology
        .devices
        .iter()
        .all(|device| device.numa_node.is_some());
    if !has_shared_switch(&topology) && (!knows_numa || host::is_virtual_machine(root, &functions))
    {
        topology.locality = Locality::Unknown;
    }
    if functions.is_empty() {
        topology
            .notes
            .push("No PCI device is listed in /sys/bus/pci/devices.".into());
    }
    if !bridge_labels.is_empty() {
        topology.notes.push(format!(
            "Left out {}: that adapter {}.",
            bridge_labels.join(", "),
            nvswitch::PURPOSE
        ));
    }
    topology.notes.extend(bridge.doubt.map(String::from));
    note_what_is_missing(&mut topology, &rdma, virtual_functions);
    topology
}

/// Whether any accelerator sits behind the same switch as a NIC.
fn has_shared_switch(topology: &Topology) -> bool {
    topology
        .accelerators()
        .filter_map(|gpu| gpu.switches.first())
        .any(|switch| {
            topology
                .nics()
                .any(|nic| nic.switches.first() == Some(switch))
        })
}

fn note_what_is_missing(
    topology: &mut Topology,
    rdma: &[(Option<PciAddress>, Net)],
    virtual_functions: usize,
) {
    let unplaced: Vec<_> = rdma
        .iter()
        .filter(|(address, _)| address.is_none())
        .map(|(_, net)| net.name.as_str())
        .collect();
    let unnamed = topology.nics().filter(|nic| nic.nets.is_empty()).count();
    if topology.accelerators().next().is_none() {
        topology.notes.push("No GPU or NPU was found.".into());
    }
    if rdma.is_empty() && unnamed == 0 {
        topology.notes.push("No RDMA device was found.".into());
    }
    if !unplaced.is_empty() {
        let names = unplaced.join(", ");
        topology.notes.push(format!(
            "Without a PCI address, and so not placed: {names}."
        ));
    }
    if unnamed > 0 {
        topology.notes.push(format!(
            "{} without a device in /sys/class/infiniband can be shown by address only.",
            text::count(unnamed, "RDMA adapter")
        ));
    }
    if virtual_functions > 0 {
        topology.notes.push(format!(
            "Left for NCCL to place: {} of this host's own adapters.",
            text::count(virtual_functions, "virtual function")
        ));
    }
}

/// Gives a template's switches the class and ids that sysfs has for them. NCCL would add these
/// for some ranks of a job and not for others, and then take one switch for two.
pub fn identify_real_switches(root: &Root, topology: &mut Topology) {
    for switch in topology
        .devices
        .iter_mut()
        .flat_map(|device| &mut device.switches)
    {
        let path = format!("/sys/bus/pci/devices/{}", switch.address);
        if let Some(real) = PciDevice::owning(root, path) {
            let real = function(root, &real);
            switch.class = real.class;
            switch.ids = real.ids;
            switch.link_speed = switch.link_speed.or(real.link_speed);
            switch.link_width = switch.link_width.or(real.link_width);
        }
    }
}
