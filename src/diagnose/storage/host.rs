//! What both storage checks need to know about the host: its interfaces and its RDMA devices.

use crate::host::network::Network;
use crate::host::nvswitch::Bridge;
use crate::host::rdma::{RdmaDevice, RdmaPort};
use crate::sys::Root;
use crate::types::Result;
use ipnet::IpNet;
use std::net::IpAddr;

pub struct Host {
    pub network: Network,
    pub rdma: Vec<RdmaDevice>,
    pub nvswitch_bridge: Bridge,
}

fn is_link_local(net: &IpNet) -> bool {
    matches!(net.addr(), IpAddr::V6(address) if address.is_unicast_link_local())
}

impl Host {
    pub fn observe(root: &Root) -> Result<Self> {
        Ok(Self {
            network: Network::observe(root)?,
            rdma: RdmaDevice::all(root),
            nvswitch_bridge: Bridge::find(root),
        })
    }

    /// The addresses of an interface, and of each VLAN or bond on top of it.
    /// `None` in a capture, which holds no addresses.
    pub fn addresses_on(&self, netdev: &str) -> Option<Vec<IpNet>> {
        let routing = self.network.routing.as_ref()?;
        let mut addresses = Vec::new();
        for link in &self.network.links {
            let stack = self.network.with_lower_devices(link);
            if stack.iter().any(|lower| lower.name == netdev) {
                addresses.extend(routing.addresses_of(link.index));
            }
        }
        addresses.retain(|net| !is_link_local(net));
        Some(addresses)
    }

    /// The RDMA device that has this interface on one of its ports.
    pub fn device_behind(&self, netdev: &str) -> Option<&RdmaDevice> {
        let has_netdev = |port: &RdmaPort| port.netdev.as_deref() == Some(netdev);
        self.rdma
            .iter()
            .find(|device| device.ports.iter().any(has_netdev))
    }

    /// The port to suggest where none is named: an active one, and InfiniBand before Ethernet.
    pub fn preferred_port(&self) -> Option<(&RdmaDevice, &RdmaPort)> {
        let mut ports = Vec::new();
        for device in &self.rdma {
            if !self.nvswitch_bridge.has(device) {
                ports.extend(device.ports.iter().map(|port| (device, port)));
            }
        }
        let ports = ports.into_iter();
        ports.min_by_key(|(_, port)| (!port.is_active(), !port.is_infiniband()))
    }
}
