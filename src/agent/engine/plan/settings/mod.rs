//! The settings, with one file for each. Each is pure: it compares its part of the snapshot with
//! the configuration, and says which writes would make it right.

pub mod algorithm;
mod arp;
mod dcbx;
pub mod dcqcn;
mod driver;
mod ets;
mod fabric_ports;
pub mod gateway;
mod gid;
pub mod inventory;
mod link_state;
mod lossless;
mod mtu;
mod npu;
mod peermem;
mod pfc;
mod roce_accl;
mod routing;
mod topology;
mod traffic_class;
mod trust;

use super::setting::Setting;

/// In the order of writing. DCBX must be the host's before the rest of DCB is set, ice resets ETS
/// when it starts to trust DSCP, and bnxt takes PFC only after ETS.
pub static ALL: &[&dyn Setting] = &[
    &inventory::Inventory,
    &link_state::LinkState,
    &fabric_ports::FabricPorts,
    &mtu::Mtu,
    &dcbx::Dcbx,
    &trust::Trust,
    &ets::Ets,
    &pfc::Pfc,
    &lossless::Lossless,
    &traffic_class::TrafficClass,
    &arp::Arp,
    &routing::Routing,
    &gateway::Gateway,
    &gid::Gid,
    &driver::Driver,
    &algorithm::Algorithm,
    &dcqcn::Dcqcn,
    &roce_accl::RoceAccl,
    &peermem::Peermem,
    &topology::TopologyFile,
    &npu::Npu,
];
