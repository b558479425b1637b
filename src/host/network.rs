//! Reads the interfaces, addresses and rules of a host into plain data.

use super::pci::PciDevice;
use crate::sys::Root;
use crate::sys::netlink::link::{self, Address, Link};
use crate::sys::netlink::route::Family;
use crate::sys::netlink::rule::{self, Rule};
use crate::types::{Context, Result};
use ipnet::IpNet;
use std::io;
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
}

impl Network {
    pub fn observe(root: &Root) -> Result<Self> {
        if !root.is_live() {
            return Ok(Self {
                links: captured_links(root),
                routing: None,
            });
        }
        Self::from_kernel().cannot("read the network's state")
    }

    fn from_kernel() -> io::Result<Self> {
        let routing = Routing {
            addresses: link::addresses()?,
            rules: rule::rules()?,
        };
        Ok(Self {
            links: link::links()?,
            routing: Some(routing),
        })
    }

    /// Every address of global scope. A capture has none.
    pub fn addresses(&self) -> &[Address] {
        self.routing
            .as_ref()
            .map_or(&[], |routing| &routing.addresses)
    }

    pub fn addresses_of(&self, index: u32) -> Vec<IpNet> {
        self.routing
            .as_ref()
            .map_or(Vec::new(), |routing| routing.addresses_of(index))
    }

    pub fn has_address(&self, index: u32, family: Family) -> bool {
        let mut addresses = self.addresses().iter();
        addresses.any(|address| address.index == index && Family::of(address.net.addr()) == family)
    }

    /// The interfaces that have this very address.
    pub fn owners_of(&self, address: IpAddr) -> impl Iterator<Item = u32> {
        let owned = self
            .addresses()
            .iter()
            .filter(move |own| own.net.addr() == address);
        owned.map(|own| own.index)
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
        self.with_related(link, is_directly_under)
    }

    /// `link` and all whose traffic it carries: its bond or bridge, and its VLANs.
    pub fn with_upper_devices<'a>(&'a self, link: &'a Link) -> Vec<&'a Link> {
        // A VRF only groups its members, and sends nothing of its own through them.
        self.with_related(link, |upper, lower| {
            !upper.is_kind("vrf") && is_directly_under(lower, upper)
        })
    }

    fn with_related<'a>(
        &'a self,
        link: &'a Link,
        is_related: impl Fn(&Link, &Link) -> bool,
    ) -> Vec<&'a Link> {
        let mut found = vec![link];
        let mut next = 0;
        while let Some(&known) = found.get(next) {
            for other in self.links.iter().filter(|other| is_related(other, known)) {
                if found.iter().all(|listed| listed.index != other.index) {
                    found.push(other);
                }
            }
            next += 1;
        }
        found
    }
}

fn is_directly_under(lower: &Link, upper: &Link) -> bool {
    lower.master == Some(upper.index) || upper.lower == Some(lower.index)
}

impl Routing {
    pub fn addresses_of(&self, index: u32) -> Vec<IpNet> {
        let own = self
            .addresses
            .iter()
            .filter(|address| address.index == index);
        own.map(|address| address.net).collect()
    }
}

pub fn pci_of(root: &Root, link: &Link) -> Option<PciDevice> {
    if link.kind.is_some() && !link.infiniband {
        return None;
    }
    PciDevice::owning(root, format!("/sys/class/net/{}/device", link.name))
}

fn captured_links(root: &Root) -> Vec<Link> {
    let mut links = Vec::new();
    for (position, name) in root.list("/sys/class/net").into_iter().enumerate() {
        links.extend(captured_link(root, name, u32::MAX - position as u32));
    }
    links
}

/// `spare_index` serves where the capture has no index.
fn captured_link(root: &Root, name: String, spare_index: u32) -> Option<Link> {
    const ARPHRD_INFINIBAND: u32 = 32;
    let file = |file: &str| format!("/sys/class/net/{name}/{file}");
    let index = root.number(file("ifindex")).unwrap_or(spare_index);
    let uevent = root.text(file("uevent")).unwrap_or_default();
    let kind = uevent
        .lines()
        .find_map(|line| line.strip_prefix("DEVTYPE="));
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
        kind: kind.map(Into::into),
        name,
        ..Link::default()
    })
}
