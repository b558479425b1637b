//! Reads network interfaces and their addresses, and sets an interface's MTU and state.

use super::request::{Request, attribute, attributes, encode, ip_address, number, string};
use ipnet::IpNet;

use netlink_packet_route::link::{
    LinkAttribute, LinkExtentMask, LinkFlags, LinkHeader, LinkLayerType, LinkMessage,
};
use nix::libc;
use std::io;
use std::net::IpAddr;

pub(super) const ADDRESS_HEADER: usize = 8;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Link {
    pub index: u32,
    pub name: String,
    /// The link address in hexadecimal. It is empty in a capture.
    pub address: String,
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
    /// False for a point-to-point link and others that resolve no link addresses.
    pub uses_arp: bool,
    pub tunnel: Option<Tunnel>,
}

/// What a tunnel says of the way that its own packets take. WireGuard and tun say nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tunnel {
    pub local: Option<IpAddr>,
    pub remote: Option<IpAddr>,
    pub interface: Option<u32>,
}

/// Each kind numbers its attributes in its own way, as in the kernel's `linux/if_link.h` and
/// `linux/if_tunnel.h`. Returns `None` for a kind that is no tunnel.
fn parse_tunnel(kind: &str, data: &[u8]) -> Option<Tunnel> {
    const VXLAN_INTERFACE: u16 = 3;
    let (local, remote): (&[u16], &[u16]) = match kind {
        "vxlan" => (&[4, 17], &[2, 16]),
        "geneve" => (&[], &[2, 7]),
        "gre" | "gretap" | "erspan" | "ip6gre" | "ip6gretap" | "ip6erspan" => (&[6], &[7]),
        "ipip" | "sit" | "ip6tnl" => (&[2], &[3]),
        "vti" | "vti6" => (&[4], &[5]),
        "wireguard" | "tun" | "xfrm" | "ovpn" | "ppp" => (&[], &[]),
        _ => return None,
    };
    let address = |names: &[u16]| {
        let mut addresses = names
            .iter()
            .filter_map(|name| ip_address(attribute(data, *name)?));
        addresses.find(|address| !address.is_unspecified())
    };
    let interface = attribute(data, VXLAN_INTERFACE)
        .and_then(number)
        .filter(|_| kind == "vxlan");
    Some(Tunnel {
        local: address(local),
        remote: address(remote),
        interface,
    })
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
pub fn parse(payload: &[u8]) -> Option<Link> {
    let header = LinkHeader::parse(payload).ok()?;
    let mut link = Link {
        index: header.index,
        up: header.flags.contains(LinkFlags::Up),
        carrier: header.flags.contains(LinkFlags::LowerUp),
        infiniband: header.link_layer_type == LinkLayerType::Infiniband,
        uses_arp: !header
            .flags
            .intersects(LinkFlags::Noarp | LinkFlags::Loopback),
        ..Link::default()
    };
    let mut lower_is_elsewhere = false;
    for (kind, value) in attributes(payload.get(16..)?) {
        match kind {
            libc::IFLA_IFNAME => link.name = string(value),
            libc::IFLA_ADDRESS => link.address = hex::encode(value),
            libc::IFLA_MTU => link.mtu = number(value)?,
            libc::IFLA_MASTER => link.master = number(value),
            libc::IFLA_LINK => link.lower = number(value).filter(|index| *index != 0),
            libc::IFLA_LINK_NETNSID => lower_is_elsewhere = true,
            libc::IFLA_LINKINFO => {
                link.kind = attribute(value, libc::IFLA_INFO_KIND).map(string);
                let data = attribute(value, libc::IFLA_INFO_DATA).unwrap_or_default();
                link.tunnel = link.kind.as_ref().and_then(|kind| parse_tunnel(kind, data));
            }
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
    /// The far end of a point-to-point link.
    pub peer: Option<IpAddr>,
}

pub fn parse_address(payload: &[u8]) -> Option<Address> {
    let (header, attributes) = payload.split_at_checked(ADDRESS_HEADER)?;
    if header[3] != libc::RT_SCOPE_UNIVERSE {
        return None;
    }
    let index = number(&header[4..])?;
    let address = ip_address(attribute(attributes, libc::IFA_ADDRESS)?)?;
    match attribute(attributes, libc::IFA_LOCAL).and_then(ip_address) {
        // The prefix length is then the peer's.
        Some(local) if local != address => Some(Address {
            index,
            net: local.into(),
            peer: Some(address),
        }),
        _ => Some(Address {
            index,
            net: IpNet::new(address, header[1]).ok()?,
            peer: None,
        }),
    }
}

/// Every address of global scope.
pub fn addresses() -> io::Result<Vec<Address>> {
    Request::dump(libc::RTM_GETADDR, vec![0; ADDRESS_HEADER]).collect(parse_address)
}
