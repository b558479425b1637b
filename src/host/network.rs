//! Interfaces, addresses and rules at one moment.

use super::pci::PciDevice;
use crate::sys::Root;
use crate::sys::netlink::link::{self, Address, Link};
use crate::sys::netlink::route::{self, Route, Rule};
use crate::types::{Context, Result};
use ipnet::IpNet;
use std::net::IpAddr;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Network {
    pub links: Vec<Link>,
    /// `None` in a capture, since only netlink has these.
    pub routing: Option<Routing>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Routing {
    pub addresses: Vec<Address>,
    pub rules: Vec<Rule>,
    /// The main table's default routes, the preferred one first.
    pub defaults: Vec<Route>,
}

impl Network {
    pub fn observe(root: &Root) -> Result<Self> {
        if !root.is_live() {
            return Ok(Self {
                links: captured_links(root),
                routing: None,
            });
        }
        let read = || -> std::io::Result<_> {
            let addresses = link::addresses()?;
            let mut defaults = route::defaults(route::ANY_V4)?;
            if addresses.iter().any(|address| address.net.addr().is_ipv6()) {
                defaults.extend(route::defaults(route::ANY_V6)?);
            }
            Ok(Self {
                links: link::links()?,
                routing: Some(Routing {
                    addresses,
                    rules: route::rules()?,
                    defaults,
                }),
            })
        };
        read().cannot("read the network's state")
    }

    /// The addresses of global scope on one interface. A capture has none.
    pub fn addresses_of(&self, index: u32) -> Vec<IpNet> {
        match &self.routing {
            Some(routing) => routing.addresses_of(index),
            None => Vec::new(),
        }
    }

    pub fn is_local(&self, address: IpAddr) -> bool {
        let mut addresses = self.routing.iter().flat_map(|routing| &routing.addresses);
        addresses.any(|local| local.net.addr() == address)
    }

    /// In the order in which the kernel tries them. A capture has none.
    pub fn rules(&self) -> &[Rule] {
        self.routing.as_ref().map_or(&[], |routing| &routing.rules)
    }

    pub fn link(&self, index: u32) -> Option<&Link> {
        self.links.iter().find(|link| link.index == index)
    }

    pub fn named(&self, name: &str) -> Option<&Link> {
        self.links.iter().find(|link| link.name == name)
    }

    /// `link` and all that carries its traffic: bond and bridge members, and a VLAN's parent.
    pub fn with_lower_devices<'a>(&'a self, link: &'a Link) -> Vec<&'a Link> {
        let mut found = vec![link];
        let mut next = 0;
        while let Some(&upper) = found.get(next) {
            for lower in self.links.iter().filter(|lower| {
                lower.master == Some(upper.index) || upper.lower == Some(lower.index)
            }) {
                if !found.iter().any(|known| known.index == lower.index) {
                    found.push(lower);
                }
            }
            next += 1;
        }
        found
    }
}

impl Routing {
    pub fn addresses_of(&self, index: u32) -> Vec<IpNet> {
        self.addresses
            .iter()
            .filter(|address| address.index == index)
            .map(|address| address.net)
            .collect()
    }
}

pub fn pci_of(root: &Root, link: &Link) -> Option<PciDevice> {
    let is_hardware = link.kind.is_none() || link.infiniband;
    is_hardware.then(|| PciDevice::owning(root, format!("/sys/class/net/{}/device", link.name)))?
}

fn captured_links(root: &Root) -> Vec<Link> {
    const ARPHRD_INFINIBAND: u32 = 32;
    let read = |(position, name): (usize, String)| {
        let file = |file: &str| format!("/sys/class/net/{name}/{file}");
        let index = root
            .number(file("ifindex"))
            .unwrap_or(u32::MAX - position as u32);
        let kind = root.text(file("uevent")).and_then(|text| {
            Some(
                text.lines()
                    .find_map(|line| line.strip_prefix("DEVTYPE="))?
                    .to_owned(),
            )
        });
        Some(Link {
            index,
            mtu: root.number(file("mtu"))?,
            up: root.hex(file("flags")).is_none_or(|flags| flags & 1 != 0),
            carrier: root
                .text(file("operstate"))
                .is_none_or(|state| !state.ends_with("down")),
            infiniband: root.number(file("type")) == Some(ARPHRD_INFINIBAND),
            master: root.number(file("master/ifindex")),
            lower: root
                .number(file("iflink"))
                .filter(|lower| *lower != index && kind.is_some()),
            kind,
            name,
        })
    };
    root.list("/sys/class/net")
        .into_iter()
        .enumerate()
        .filter_map(read)
        .collect()
}
