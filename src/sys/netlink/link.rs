//! Network interfaces and their addresses.

use super::{Request, attribute, attributes, encode, number, string};
use ipnet::IpNet;
use netlink_packet_core::Parseable;
use netlink_packet_route::address::{AddressAttribute, AddressMessage, AddressScope};
use netlink_packet_route::link::{
    LinkAttribute, LinkExtentMask, LinkFlags, LinkHeader, LinkLayerType, LinkMessage,
};
use nix::libc;
use std::io;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Link {
    pub index: u32,
    pub name: String,
    pub mtu: u32,
    pub up: bool,
    pub carrier: bool,
    pub infiniband: bool,
    /// `bond`, `vlan`, `veth` and so on; `None` for hardware.
    pub kind: Option<String>,
    /// The bond or bridge that this is a member of.
    pub master: Option<u32>,
    /// The interface that a VLAN or the like sits on.
    pub lower: Option<u32>,
}

impl Link {
    pub fn is_kind(&self, kind: &str) -> bool {
        self.kind.as_deref() == Some(kind)
    }
}

pub fn links() -> io::Result<Vec<Link>> {
    let mut request = LinkMessage::default();
    request
        .attributes
        .push(LinkAttribute::ExtMask(vec![LinkExtentMask::SkipStats]));
    Request::dump(libc::RTM_GETLINK, encode(&request)).collect(parse)
}

/// Reads only what we use, since a full parse fails on attributes that a newer kernel has extended.
pub(super) fn parse(payload: &[u8]) -> Option<Link> {
    let header = LinkHeader::parse(payload).ok()?;
    let mut link = Link {
        index: header.index,
        up: header.flags.contains(LinkFlags::Up),
        carrier: header.flags.contains(LinkFlags::LowerUp),
        infiniband: header.link_layer_type == LinkLayerType::Infiniband,
        ..Link::default()
    };
    let mut lower_is_elsewhere = false;
    for (kind, value) in attributes(payload.get(16..)?) {
        match kind {
            libc::IFLA_IFNAME => link.name = string(value),
            libc::IFLA_MTU => link.mtu = number(value)?,
            libc::IFLA_MASTER => link.master = number(value),
            libc::IFLA_LINK => link.lower = number(value),
            libc::IFLA_LINK_NETNSID => lower_is_elsewhere = true,
            libc::IFLA_LINKINFO => link.kind = attribute(value, libc::IFLA_INFO_KIND).map(string),
            _ => {}
        }
    }
    // A veth names its peer in the same attribute.
    if lower_is_elsewhere || link.lower == Some(link.index) || link.kind.as_deref() == Some("veth")
    {
        link.lower = None;
    }
    Some(link)
}

fn change(index: u32, edit: impl FnOnce(&mut LinkMessage)) -> io::Result<()> {
    let mut message = LinkMessage::default();
    message.header.index = index;
    edit(&mut message);
    Request::new(libc::RTM_SETLINK, 0, encode(&message)).send()
}

pub fn set_mtu(index: u32, mtu: u32) -> io::Result<()> {
    change(index, |message| {
        message.attributes.push(LinkAttribute::Mtu(mtu))
    })
}

pub fn set_up(index: u32, up: bool) -> io::Result<()> {
    change(index, |message| {
        message.header.change_mask = LinkFlags::Up;
        message.header.flags.set(LinkFlags::Up, up);
    })
}

#[derive(Debug, Clone, PartialEq)]
pub struct Address {
    pub index: u32,
    pub net: IpNet,
}

/// Every address of global scope.
pub fn addresses() -> io::Result<Vec<Address>> {
    Request::dump(libc::RTM_GETADDR, encode(&AddressMessage::default())).collect(|payload| {
        let message = AddressMessage::parse(payload)
            .ok()
            .filter(|message| message.header.scope == AddressScope::Universe)?;
        // Where both are given, `Address` is the far end of a point-to-point link.
        let address = message
            .attributes
            .iter()
            .fold(None, |found, attribute| match attribute {
                AddressAttribute::Local(local) => Some(*local),
                AddressAttribute::Address(address) => found.or(Some(*address)),
                _ => found,
            })?;
        Some(Address {
            index: message.header.index,
            net: IpNet::new(address, message.header.prefix_len).ok()?,
        })
    })
}
