//! A NIC as the engine sees it: an interface that holds addresses, over one or more ports.

use super::Item;
use crate::config::schema::NicSettings;
use crate::host::network::{self, Network};
use crate::host::pci::{MELLANOX, PciDevice};
use crate::host::rdma::{self, PortRef};
use crate::sys::Root;
use crate::sys::netlink::dcb::{self, Dcb};
use crate::sys::netlink::link::Link;
use crate::types::PciAddress;
use std::io;
use std::sync::OnceLock;

/// What a write needs to know about its interface. The default one is the host.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Target {
    /// Outlives renames: the PCI address where there is one, else the interface's name.
    pub id: String,
    pub netdev: String,
    pub index: u32,
    pub pci: Option<PciAddress>,
    pub rdma: Vec<PortRef>,
}

#[derive(Debug)]
pub struct Port {
    pub target: Target,
    pub link: Link,
    pub is_mellanox: bool,
    pub is_virtual_function: bool,
    dcb: OnceLock<io::Result<Dcb>>,
}

#[derive(Debug)]
pub struct Nic {
    pub target: Target,
    pub link: Link,
    /// A bond's members, or the interface itself.
    pub ports: Vec<Port>,
    /// All that a pattern can match: interface names, RDMA device names and PCI addresses.
    pub names: Vec<String>,
    pub settings: NicSettings,
}

impl Port {
    fn observe(root: &Root, link: &Link, rdma_ports: &[PortRef]) -> Self {
        let rdma: Vec<_> = rdma_ports
            .iter()
            .filter(|port| port.netdev.as_ref() == Some(&link.name))
            .cloned()
            .collect();
        let of_rdma_device = || {
            PciDevice::owning(
                root,
                format!("{}/{}/device", rdma::CLASS, rdma.first()?.device),
            )
        };
        let pci = network::pci_of(root, link).or_else(of_rdma_device);
        // The ports of some adapters share one PCI function.
        let port_number = pci
            .as_ref()
            .and_then(|_| root.number::<u32>(format!("/sys/class/net/{}/dev_port", link.name)));
        let id = match (&pci, port_number) {
            (Some(pci), Some(number @ 1..)) => format!("{}/{number}", pci.address),
            (Some(pci), _) => pci.address.to_string(),
            (None, _) => link.name.clone(),
        };
        Self {
            is_mellanox: pci.as_ref().is_some_and(|pci| pci.vendor == MELLANOX),
            is_virtual_function: pci
                .as_ref()
                .is_some_and(|pci| pci.is_virtual_function(root)),
            target: Target {
                id,
                netdev: link.name.clone(),
                index: link.index,
                pci: pci.map(|pci| pci.address),
                rdma,
            },
            link: link.clone(),
            dcb: OnceLock::new(),
        }
    }

    /// The port's DCB state, read once for all the settings that need it.
    pub fn dcb(&self) -> &io::Result<Dcb> {
        self.dcb.get_or_init(|| dcb::get(&self.link.name))
    }

    /// Judges `item` by the part of the DCB state that `part` picks, where the port has DCB at all.
    pub(super) fn judge_dcb<T>(
        &self,
        root: &Root,
        item: Item,
        part: impl Fn(&Dcb) -> Option<T>,
        judge: impl FnOnce(Item, T) -> Item,
    ) -> Item {
        if self.is_virtual_function {
            return item
                .not_applicable("a virtual function's QoS belongs to its physical function");
        } else if !root.is_live() {
            return item.out_of_reach("a captured tree holds no DCB state");
        }
        match self.dcb().as_ref().map(part) {
            Ok(Some(found)) => judge(item, found),
            Ok(None) => item.unknown("the driver does not report it"),
            Err(error) if error.kind() == io::ErrorKind::Unsupported && !self.is_mellanox => {
                item.not_applicable("the driver has no DCB")
            }
            Err(error) => item.unknown(format!("cannot read the DCB state: {error}")),
        }
    }

    /// Why mlx5's firmware settings do not apply here.
    pub(super) fn lacks_firmware_settings(&self) -> Option<&'static str> {
        match (self.is_mellanox, self.is_virtual_function) {
            (false, _) => Some("only NVIDIA/Mellanox adapters have this"),
            (true, true) => Some("a virtual function leaves this to its physical function"),
            (true, false) => None,
        }
    }
}

impl Nic {
    /// With default settings, which the caller replaces once it knows the names.
    pub(super) fn observe(
        root: &Root,
        network: &Network,
        link: &Link,
        rdma_ports: &[PortRef],
    ) -> Self {
        let stack = network.with_lower_devices(link);
        let is_bottom = |link: &&&Link| {
            link.lower.is_none() && !stack.iter().any(|member| member.master == Some(link.index))
        };
        let ports: Vec<_> = stack
            .iter()
            .filter(is_bottom)
            .map(|link| Port::observe(root, link, rdma_ports))
            .collect();
        let is_in_stack = |port: &&PortRef| {
            stack
                .iter()
                .any(|link| port.netdev.as_ref() == Some(&link.name))
        };
        let rdma: Vec<_> = rdma_ports.iter().filter(is_in_stack).cloned().collect();
        let target = match &ports[..] {
            [only] if only.link.index == link.index => only.target.clone(),
            _ => Target {
                id: link.name.clone(),
                netdev: link.name.clone(),
                index: link.index,
                pci: None,
                rdma,
            },
        };
        // A VLAN is picked by its own name only, or picking its parent would pick it too.
        let mut names = vec![link.name.clone()];
        if link.lower.is_none() {
            names.extend(target.rdma.iter().map(|port| port.device.clone()));
            for port in &ports {
                names.extend(
                    [port.link.name.clone(), port.target.id.clone()]
                        .into_iter()
                        .chain(port.target.pci.map(|pci| pci.to_string())),
                );
            }
        }
        Self {
            target,
            link: link.clone(),
            ports,
            names,
            settings: NicSettings::default(),
        }
    }

    pub fn is_roce(&self) -> bool {
        !self.link.infiniband && !self.target.rdma.is_empty()
    }

    /// The ports that take Ethernet QoS.
    pub(super) fn ethernet_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().filter(|port| !port.link.infiniband)
    }
}
