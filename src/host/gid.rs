//! GID tables. They have holes, and an address's index moves when links flap.

use super::rdma::PortRef;
use crate::sys::Root;
use std::net::{IpAddr, Ipv6Addr};

#[derive(Debug, Clone, PartialEq)]
pub struct Gid {
    pub index: u32,
    pub address: IpAddr,
    pub roce_v2: bool,
    pub netdev: Option<String>,
}

impl Gid {
    /// `None` for an empty slot.
    pub fn at(root: &Root, port: &PortRef, index: u32) -> Option<Self> {
        let read = |file: &str| root.text(port.dir().join(format!("{file}/{index}")));
        let address: Ipv6Addr = read("gids")?
            .parse()
            .ok()
            .filter(|address| *address != Ipv6Addr::UNSPECIFIED)?;
        let roce_v2 = read("gid_attrs/types")? == "RoCE v2";
        Some(Self {
            index,
            address: address.to_canonical(),
            roce_v2,
            netdev: read("gid_attrs/ndevs"),
        })
    }

    pub fn all(root: &Root, port: &PortRef) -> impl Iterator<Item = Self> {
        let mut indexes: Vec<u32> = root
            .list(port.dir().join("gids"))
            .iter()
            .filter_map(|name| name.parse().ok())
            .collect();
        indexes.sort_unstable();
        indexes
            .into_iter()
            .filter_map(|index| Self::at(root, port, index))
    }

    /// RoCE v2 with an address that routers forward.
    pub fn is_routable(&self) -> bool {
        self.roce_v2
            && match self.address {
                IpAddr::V4(address) => !address.is_link_local(),
                IpAddr::V6(address) => !address.is_unicast_link_local(),
            }
    }

    /// The entry that jobs on this host should use: routable, of the port's own netdev, IPv4 if there is one.
    pub fn preferred(root: &Root, port: &PortRef, netdev: &str) -> Option<Self> {
        let mut fallback = None;
        for gid in Self::all(root, port)
            .filter(|gid| gid.is_routable() && gid.netdev.as_deref() == Some(netdev))
        {
            if gid.address.is_ipv4() {
                return Some(gid);
            }
            fallback.get_or_insert(gid);
        }
        fallback
    }
}
