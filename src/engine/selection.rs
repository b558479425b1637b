//! Which NICs are managed, and why the others are not.

use super::management::Management;
use super::nic::Target;
use super::{Item, Nic};
use crate::config::{Config, glob};
use crate::host::network::Network;
use crate::host::pci::PciDevice;
use crate::host::rdma::{self, PortRef};
use crate::sys::Root;
use crate::types::{Status, text};

#[derive(Debug, Default)]
pub struct Selection {
    pub managed: Vec<Nic>,
    pub others: Vec<Nic>,
    pub management: Management,
    pub items: Vec<Item>,
}

impl Selection {
    pub fn make(
        root: &Root,
        config: &Config,
        network: &Network,
        remembered: &[String],
        is_booting: bool,
    ) -> Self {
        let (wanted, rdma_ports) = (&config.file.nics, PortRef::all(root));
        let is_bonded = |master: Option<u32>| {
            master
                .and_then(|index| network.link(index))
                .is_some_and(|master| master.kind.as_deref() == Some("bond"))
        };
        let links = network
            .links
            .iter()
            .filter(|link| link.name != "lo" && !is_bonded(link.master));
        let nics: Vec<_> = links
            .map(|link| Nic::observe(root, network, link, &rdma_ports))
            .collect();
        let management = Management::find(config, network, &nics, remembered, is_booting);
        let is_picked = |names: &[String], by_default: bool| {
            wanted
                .include
                .as_ref()
                .map_or(by_default, |include| glob::any_matches(include, names))
                && !glob::any_matches(&wanted.exclude, names)
        };
        let mut selection = Self {
            management,
            ..Self::default()
        };
        let mut present = 0;
        for mut nic in nics {
            let is_port_or_bond = nic.link.lower.is_none()
                && (nic.link.kind.as_deref() == Some("bond")
                    || nic.ports.iter().any(|port| port.link == nic.link));
            if is_picked(&nic.names, is_port_or_bond && !nic.target.rdma.is_empty()) {
                let held_back = selection.reason_to_leave(config, network, &nic);
                present += usize::from(
                    held_back.is_none()
                        || (nic.link.infiniband && !selection.management.carries(&nic)),
                );
                if let Some(item) = held_back {
                    selection.items.push(item);
                } else {
                    nic.settings = config.for_nic(&nic.names);
                    selection.managed.push(nic);
                    continue;
                }
            }
            selection.others.push(nic);
        }
        for port in rdma_ports.iter().filter(|port| {
            port.netdev
                .as_ref()
                .and_then(|name| network.named(name))
                .is_none()
        }) {
            let pci = PciDevice::owning(root, format!("{}/{}/device", rdma::CLASS, port.device));
            let names: Vec<_> = pci
                .map(|pci| pci.address.to_string())
                .into_iter()
                .chain([port.device.clone()])
                .collect();
            if is_picked(&names, true) {
                present += 1;
                let is_infiniband =
                    root.text(port.dir().join("link_layer")).as_deref() == Some("InfiniBand");
                let why = if is_infiniband {
                    INFINIBAND
                } else {
                    "it has no interface in this network namespace; a pod may hold it"
                };
                let target = Target {
                    netdev: port.device.clone(),
                    ..Target::default()
                };
                selection
                    .items
                    .push(Item::new(&target, "nics.selection", "managed").not_applicable(why));
            }
        }
        selection.items.extend(wanted.expect.map(|expected| {
            Item::host_wide("nics.count", text::count(expected.get() as usize, "NIC"))
                .judged(present, present >= expected.get() as usize)
        }));
        selection.items.extend(selection.management.rival.as_ref().map(|rival| {
            let path = selection.management.netdevs.join(", ");
            Item::host_wide("nics.management", &path).found(rival).warn(format!(
                "the default route now leaves through {rival}, and {path} is still protected; if the move is meant, set [nics] management"
            ))
        }));
        selection
    }

    fn reason_to_leave(&self, config: &Config, network: &Network, nic: &Nic) -> Option<Item> {
        let (wanted, item) = (
            &config.file.nics,
            Item::new(&nic.target, "nics.selection", "managed"),
        );
        let has_address = network
            .routing
            .as_ref()
            .is_some_and(|routing| !routing.addresses_of(nic.link.index).is_empty());
        // An interface that has its address and no default route is past being the management path.
        let may_be_management =
            !self.management.is_certain && (self.management.ids.is_empty() || !has_address);
        if self.management.carries(nic) && !wanted.allow_management {
            Some(item.not_applicable(
                "it is on the management path; only allow_management = true selects it",
            ))
        } else if wanted.include.is_some() {
            None
        } else if nic.link.infiniband {
            Some(item.not_applicable(INFINIBAND))
        } else if may_be_management && !wanted.allow_management {
            let item = item.unknown(
                "left alone until a default route shows the management path; or name the NICs in [nics] include",
            );
            Some(Item {
                status: if network.routing.is_some() {
                    Status::Warn
                } else {
                    Status::Unknown
                },
                ..item
            })
        } else {
            None
        }
    }
}

const INFINIBAND: &str = "an InfiniBand port has no RoCE settings";
