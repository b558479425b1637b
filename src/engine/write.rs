//! Every change that the engine can make. A write names no interface, so it can be stored and replayed after a rename.

use super::firmware::Adapter;
use super::nic::Target;
use super::settings::{dcqcn, traffic_class};
use crate::config::values::Switch;
use crate::host::npu::NpuPort;
use crate::sys::netlink::dcb::{self, DscpMap, Ets};
use crate::sys::netlink::link;
use crate::sys::netlink::route::{Route, Rule};
use crate::sys::{files, process::Program};
use crate::types::{Context, Result, Span, paths};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Write {
    Mtu(u32),
    Dcbx(u8),
    DscpMap(DscpMap),
    Pfc(u8),
    CableLength(u16),
    Ets(Ets),
    /// Under `net.ipv4.conf.all` when the target is the host.
    Sysctl {
        name: String,
        value: u32,
    },
    RdmaCm {
        file: String,
        value: String,
    },
    TrafficClass(Option<u8>),
    Dcqcn {
        ofed: String,
        debugfs: String,
        value: u32,
    },
    AddRule(Rule),
    DeleteRule(Rule),
    AddRoute(Route),
    DeleteRoute(Route),
    Algorithm {
        slot: u8,
        enabled: bool,
    },
    AlgorithmParameter {
        slot: u8,
        index: u16,
        value: u32,
    },
    Accelerate {
        switch: Switch,
        on: bool,
    },
    LoadModule(String),
    /// The file's content, or `None` to remove it.
    Topology(Option<String>),
    Npu {
        number: u32,
        arguments: Vec<String>,
    },
}

impl Write {
    pub fn perform(&self, target: &Target, tool_timeout: Span) -> Result<()> {
        let netdev = &target.netdev;
        let adapter = || Adapter::of(target, tool_timeout);
        match self {
            Self::Mtu(mtu) => link::set_mtu(target.index, *mtu).cannot("set the MTU"),
            Self::Dcbx(mode) => dcb::set_dcbx(netdev, *mode).cannot("set the DCBX mode"),
            Self::DscpMap(map) => dcb::set_dscp_map(netdev, map).cannot("set the DSCP map"),
            Self::Pfc(mask) => dcb::edit_pfc(netdev, |pfc| pfc.enabled = *mask).cannot("set PFC"),
            Self::CableLength(metres) => {
                dcb::edit_pfc(netdev, |pfc| pfc.delay = *metres).cannot("set the cable length")
            }
            Self::Ets(ets) => dcb::set_ets(netdev, ets).cannot("set ETS"),
            Self::Sysctl { name, value } => {
                files::write_attribute(sysctl_path(target, name), &value.to_string())
            }
            Self::RdmaCm { file, value } => target
                .rdma
                .iter()
                .try_for_each(|port| traffic_class::write_rdma_cm(port, file, value)),
            Self::TrafficClass(tos) => target.rdma.iter().try_for_each(|port| {
                files::write_attribute(
                    traffic_class::ofed_path(port),
                    &tos.map_or(-1, i32::from).to_string(),
                )
            }),
            Self::Dcqcn {
                ofed,
                debugfs,
                value,
            } => dcqcn::write(target, ofed, debugfs, *value),
            Self::AddRule(rule) => rule.add().cannot(format_args!("add the rule {rule}")),
            Self::DeleteRule(rule) => rule.delete().cannot(format_args!("delete the rule {rule}")),
            Self::AddRoute(route) => route
                .replace()
                .cannot(format_args!("add the route {route}")),
            Self::DeleteRoute(route) => route
                .delete()
                .cannot(format_args!("delete the route {route}")),
            Self::Algorithm { slot, enabled } => adapter()?.set_enabled(*slot, *enabled),
            Self::AlgorithmParameter { slot, index, value } => {
                adapter()?.set_parameter(*slot, *index, *value)
            }
            Self::Accelerate { switch, on } => adapter()?.set_switch(*switch, *on),
            Self::Topology(Some(xml)) => files::write(paths::TOPOLOGY, files::PUBLIC, xml),
            Self::Topology(None) => files::remove(paths::TOPOLOGY),
            Self::Npu { number, arguments } => NpuPort {
                number: *number,
                timeout: tool_timeout,
            }
            .set(arguments),
            Self::LoadModule(module) => Program::new("modprobe")
                .args([module])
                .timeout(tool_timeout.0)
                .run()
                .map(drop),
        }
    }
}

pub fn sysctl_path(target: &Target, name: &str) -> String {
    format!(
        "/proc/sys/net/ipv4/conf/{}/{name}",
        if target.netdev.is_empty() {
            "all"
        } else {
            &target.netdev
        }
    )
}
