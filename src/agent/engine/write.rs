//! Every change that the engine can make, as plain data. `execute` performs them.
//!
//! A write names no device, so that it can be stored and replayed after a rename. Writes are
//! stored in originals.jsonl, which makes their serde names part of a released format.

use crate::agent::config::values::Switch;
use crate::sys::ethtool::Pause;
use crate::sys::netlink::dcb::{DscpMap, Ets};
use crate::sys::netlink::{route::Route, rule::Rule};
use serde::{Deserialize, Serialize};

/// The two files of rdma_cm's folder for a port.
pub const RDMA_CM_TOS: &str = "default_roce_tos";
pub const RDMA_CM_MODE: &str = "default_roce_mode";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Write {
    Mtu(u32),
    Dcbx(u8),
    DscpMap(DscpMap),
    /// Bit n is priority n.
    Pfc(u8),
    Pause(Pause),
    CableLength(u16),
    Ets(Ets),
    /// Under `net.ipv4.conf.all` when the device is the host.
    Sysctl {
        name: String,
        value: u32,
    },
    RdmaCm {
        file: String,
        value: String,
    },
    /// OFED's traffic class, or `None` to unset it.
    TrafficClass(Option<u8>),
    /// The same parameter has one file with OFED's driver and another with the kernel's own.
    Dcqcn {
        ofed: String,
        debugfs: String,
        value: u32,
    },
    AddRule(Rule),
    DeleteRule(Rule),
    /// Replaces the table's route of the same destination and metric, if there is one.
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
    UnloadModule(String),
    /// The file's content, or `None` to remove it.
    Topology(Option<String>),
    Npu {
        number: u32,
        arguments: Vec<String>,
    },
}
