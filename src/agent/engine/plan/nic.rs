//! A NIC as the engine sees it: an interface that holds addresses, over one or more ports.
//!
//! This module is pure.

use crate::agent::config::schema::NicSettings;
use crate::agent::engine::device::{Device, Target};
use crate::agent::engine::snapshot::Snapshot;
use crate::host::driver::Driver;
use crate::host::rdma::{PortRef, Transport};
use crate::sys::netlink::link::Link;

#[derive(Debug)]
pub struct Port {
    pub target: Target,
    pub link: Link,
    pub driver: &'static Driver,
    pub is_mellanox: bool,
    pub is_virtual_function: bool,
}

#[derive(Debug)]
pub struct Nic {
    pub target: Target,
    pub link: Link,
    /// A bond's members, or the interface itself.
    pub ports: Vec<Port>,
    /// All that a pattern can match: interface names, RDMA device names and PCI addresses.
    pub names: Vec<String>,
    /// They are the defaults until the NIC is selected.
    pub settings: NicSettings,
    /// It is a VLAN that is managed only as its parent is, and is no further rail.
    pub stands_for_parent: bool,
}

fn rdma_ports_on(snapshot: &Snapshot, links: &[&Link]) -> Vec<PortRef> {
    let is_on_a_link = |port: &&PortRef| {
        links
            .iter()
            .any(|link| port.netdev.as_ref() == Some(&link.name))
    };
    snapshot
        .rdma_ports
        .iter()
        .filter(is_on_a_link)
        .cloned()
        .collect()
}

impl Port {
    fn of(snapshot: &Snapshot, link: &Link) -> Self {
        let hardware = snapshot.hardware.get(&link.index);
        let id = match hardware {
            Some(found) if found.port_number > 0 => format!("{}/{}", found.pci, found.port_number),
            Some(found) => found.pci.to_string(),
            None => link.name.clone(),
        };
        Self {
            target: Target {
                id,
                netdev: link.name.clone(),
                index: link.index,
                pci: hardware.map(|found| found.pci),
                rdma: rdma_ports_on(snapshot, &[link]),
            },
            link: link.clone(),
            driver: hardware.map_or(Driver::unknown(), |found| found.driver),
            is_mellanox: hardware.is_some_and(|found| found.is_mellanox),
            is_virtual_function: hardware.is_some_and(|found| found.is_virtual_function),
        }
    }

    pub fn has_roce(&self) -> bool {
        let mut transports = self.target.rdma.iter().map(|port| port.transport);
        transports.any(|transport| matches!(transport, Transport::Verbs | Transport::SwitchUplink))
    }

    /// Why mlx5's firmware settings do not apply here, if they do not.
    pub fn why_no_firmware_settings(&self) -> Option<&'static str> {
        if !self.is_mellanox {
            return Some("only NVIDIA/Mellanox adapters have this");
        }
        if self.is_virtual_function {
            return Some("this is set on the physical function, not on a virtual function");
        }
        None
    }
}

impl Nic {
    /// One for each interface but the loopback and the members of bonds.
    pub fn all(snapshot: &Snapshot) -> Vec<Self> {
        let network = &snapshot.network;
        let mut nics = Vec::new();
        for link in &network.links {
            let master = link.master.and_then(|index| network.link(index));
            if link.name != "lo" && !master.is_some_and(|master| master.is_kind("bond")) {
                nics.push(Self::of(snapshot, link));
            }
        }
        nics
    }

    fn of(snapshot: &Snapshot, link: &Link) -> Self {
        let stack = snapshot.network.with_lower_devices(link);
        let mut ports = Vec::new();
        for lower in &stack {
            let has_members = stack
                .iter()
                .any(|member| member.master == Some(lower.index));
            if lower.lower.is_none() && !has_members {
                ports.push(Port::of(snapshot, lower));
            }
        }
        let target = match &ports[..] {
            [only] if only.link.index == link.index => only.target.clone(),
            _ => Target {
                id: link.name.clone(),
                netdev: link.name.clone(),
                index: link.index,
                pci: None,
                rdma: rdma_ports_on(snapshot, &stack),
            },
        };
        let mut names = vec![link.name.clone()];
        // A VLAN is picked by its own name only, or picking its parent would pick it too.
        if link.lower.is_none() {
            names.extend(target.rdma.iter().map(|port| port.device.clone()));
            for port in &ports {
                names.push(port.link.name.clone());
                names.push(port.target.id.clone());
                names.extend(port.target.pci.map(|pci| pci.to_string()));
            }
        }
        Self {
            target,
            link: link.clone(),
            ports,
            names,
            settings: NicSettings::default(),
            stands_for_parent: false,
        }
    }

    pub fn is_roce(&self) -> bool {
        self.roce_port().is_some()
    }

    /// The first RDMA port, which stands for all of them when their defaults are read.
    pub fn roce_port(&self) -> Option<&PortRef> {
        self.target
            .rdma
            .first()
            .filter(|_| self.why_no_roce().is_none())
    }

    pub fn why_no_roce(&self) -> Option<&'static str> {
        match self.target.rdma.first() {
            Some(port) if !self.link.infiniband => port.transport.why_no_roce(),
            _ => Some("the interface has no RoCE device"),
        }
    }

    /// Whether it is an Ethernet port with an RDMA device of any kind.
    pub fn is_rdma_over_ethernet(&self) -> bool {
        !self.target.rdma.is_empty() && !self.link.infiniband
    }

    /// The ports that take Ethernet QoS.
    pub fn ethernet_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| !port.link.infiniband)
    }

    pub fn port_names(&self) -> Vec<String> {
        let ports = self.ethernet_ports();
        ports.map(|port| port.link.name.clone()).collect()
    }

    /// The first port that has firmware settings, which stands for all of them in a capture.
    pub fn first_adapter(&self) -> Option<&Port> {
        self.ethernet_ports()
            .find(|port| port.why_no_firmware_settings().is_none())
    }

    /// Whether `device` is this NIC or one of its ports.
    pub fn has(&self, device: &Device) -> bool {
        let Some(target) = device.target() else {
            return false;
        };
        self.link.index == target.index || self.has_port(target.index)
    }

    pub fn has_port(&self, index: u32) -> bool {
        self.ports.iter().any(|port| port.link.index == index)
    }
}
