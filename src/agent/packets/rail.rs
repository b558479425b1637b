//! A managed NIC, with what it takes to send from it. This module is plain data.

use crate::types::dscp_of;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RailState {
    #[default]
    Ready,
    /// It was seen working, and its interface is gone.
    Missing,
    Down,
    NoCarrier,
    /// It was seen working, and has lost its address.
    NoAddress,
    /// It has never had an address.
    Spare,
}

impl RailState {
    /// What is wrong with a rail in this state, if anything is.
    pub fn fault(self) -> Option<&'static str> {
        match self {
            Self::Ready | Self::Spare => None,
            Self::Missing => Some("no link: its interface is gone"),
            Self::Down => Some("no link: it is set down or paused"),
            Self::NoCarrier => Some("no link: it has no carrier"),
            Self::NoAddress => Some("it has lost its address"),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rail {
    pub nic: String,
    #[serde(skip)]
    pub index: u32,
    pub state: RailState,
    pub mtu: u32,
    pub addresses: Vec<IpNet>,
    pub gateways: Vec<IpAddr>,
    /// The configured DSCP and ECN bits.
    pub traffic_class: Option<u8>,
    /// The configured priority of RoCE traffic.
    pub priority: Option<u8>,
    /// The configured priorities with PFC.
    pub pfc: Option<Vec<u8>>,
    /// The interfaces that have a cable: a bond's members, or the NIC itself.
    pub ports: Vec<String>,
    /// It has a RoCE or InfiniBand device. iWARP and EFA have no service lookup.
    pub has_verbs: bool,
    /// Its kernel would answer an RDMA round trip.
    pub answers_rdma: bool,
}

impl Rail {
    pub fn dscp(&self) -> Option<u8> {
        self.traffic_class.map(dscp_of)
    }

    pub fn is_on_link(&self, target: IpAddr) -> bool {
        self.addresses.iter().any(|own| own.contains(&target))
    }

    /// The address to send from: one in the target's subnet, or else the first of its family.
    pub fn source_for(&self, target: IpAddr) -> Option<IpAddr> {
        let own = || self.addresses.iter();
        let in_subnet = own().find(|own| own.contains(&target));
        let in_family = own().find(|own| own.addr().is_ipv4() == target.is_ipv4());
        in_subnet.or(in_family).map(IpNet::addr)
    }

    /// `ethN` with 10.N.0.2/24 and a gateway.
    #[cfg(test)]
    pub fn example(number: u8) -> Self {
        Self {
            nic: format!("eth{number}"),
            index: number.into(),
            mtu: 4200,
            addresses: vec![format!("10.{number}.0.2/24").parse().unwrap()],
            gateways: vec![[10, number, 0, 1].into()],
            traffic_class: Some(106),
            priority: Some(3),
            pfc: Some(vec![3]),
            ports: vec![format!("eth{number}")],
            ..Self::default()
        }
    }
}
