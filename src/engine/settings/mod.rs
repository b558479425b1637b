//! One file for each setting. Each observes its part of the host and says what would make it right.

pub mod algorithm;
mod arp;
mod dcbx;
pub mod dcqcn;
mod ets;
mod gid;
mod link_state;
mod mtu;
mod npu;
mod peermem;
mod pfc;
pub mod roce_accl;
pub mod routing;
mod topology;
pub mod traffic_class;
mod trust;

use super::{Item, Nic, Survey};
use serde_json::Value;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Lane {
    /// Read straight from the kernel, which also announces changes.
    Kernel,
    /// Needs firmware or a vendor's tool, which may be slow or hang.
    Tools,
}

/// Configuration keys and their values.
pub type Captured = Vec<(String, Value)>;

pub trait Setting: Sync {
    fn lane(&self) -> Lane {
        Lane::Kernel
    }

    fn on_host(&self, _survey: &Survey) -> Vec<Item> {
        Vec::new()
    }

    fn on_nic(&self, _survey: &Survey, _nic: &Nic) -> Vec<Item> {
        Vec::new()
    }

    /// The configuration that reproduces the NIC's live state, without the driver's defaults.
    fn capture(&self, _survey: &Survey, _nic: &Nic) -> Captured {
        Vec::new()
    }
}

/// In the order of writing: DCBX must be the host's before the rest of DCB is set.
pub static ALL: &[&dyn Setting] = &[
    &link_state::LinkState,
    &mtu::Mtu,
    &dcbx::Dcbx,
    &trust::Trust,
    &pfc::Pfc,
    &ets::Ets,
    &traffic_class::TrafficClass,
    &arp::Arp,
    &routing::Routing,
    &gid::Gid,
    &algorithm::Algorithm,
    &dcqcn::Dcqcn,
    &roce_accl::RoceAccl,
    &peermem::Peermem,
    &topology::TopologyFile,
    &npu::Npu,
];

fn key(name: &str, value: impl serde::Serialize) -> (String, Value) {
    (name.into(), serde_json::to_value(value).unwrap_or_default())
}

/// The DCB state of a NIC's first port, which stands for a bond's members.
fn first_dcb(nic: &Nic) -> Option<&crate::sys::netlink::dcb::Dcb> {
    nic.ethernet_ports().next()?.dcb().as_ref().ok()
}
