//! Checks of Lustre's and Ceph's RDMA settings. They write nothing.

pub mod ceph;
mod ceph_file;
pub mod lnet;
mod lnet_file;

use crate::host::network::Network;
use crate::host::rdma::RdmaDevice;
use crate::sys::Root;
use crate::types::{Finding, Result, Status};
use ipnet::IpNet;
use serde::Serialize;

pub const MAX_FILE: u64 = 1 << 20;

pub struct File {
    pub name: String,
    pub text: String,
}

#[derive(Serialize)]
pub struct Advice {
    pub files: Vec<String>,
    pub findings: Vec<Finding>,
    /// The corrected lines, or a configuration to start from if there is none.
    pub suggested: Vec<String>,
}

/// What both need to know about the host.
struct Host {
    network: Network,
    rdma: Vec<RdmaDevice>,
}

impl Host {
    fn observe(root: &Root) -> Result<Self> {
        Ok(Self {
            network: Network::observe(root)?,
            rdma: RdmaDevice::all(root),
        })
    }

    /// `None` in a capture, which holds no addresses. Those of a VLAN on the interface count too.
    fn addresses_on(&self, netdev: &str) -> Option<Vec<IpNet>> {
        let routing = self.network.routing.as_ref()?;
        let carries = |upper: &&crate::sys::netlink::link::Link| {
            self.network
                .with_lower_devices(upper)
                .iter()
                .any(|lower| lower.name == netdev)
        };
        let all = self
            .network
            .links
            .iter()
            .filter(carries)
            .flat_map(|link| routing.addresses_of(link.index));
        Some(
            all.filter(|net| !matches!(net.addr(), std::net::IpAddr::V6(address) if address.is_unicast_link_local()))
                .collect(),
        )
    }

    /// The first active port's device and interface, for a configuration to start from.
    fn first_port(&self) -> Option<(&str, Option<&str>)> {
        let ports = self
            .rdma
            .iter()
            .flat_map(|device| device.ports.iter().map(move |port| (device, port)));
        let best = ports.min_by_key(|(_, port)| (!port.is_active(), !port.is_infiniband()));
        best.map(|(device, port)| (device.name.as_str(), port.netdev.as_deref()))
    }
}

fn unconfigured(id: &'static str, evidence: &str, suggested: Vec<String>) -> Advice {
    let finding =
        Finding::new(id, "There is nothing to check yet.").or_else(Status::NotApplicable, evidence);
    Advice {
        files: Vec::new(),
        findings: vec![finding],
        suggested,
    }
}
