//! What each file in `settings` provides, and what it is given. This module is pure.

use super::decision::{Decision, Expectation};
use super::nic::{Nic, Port};
use super::routing::layout::Layouts;
use super::selection::Selection;
use crate::config::Config;
use crate::engine::memory::{BootMemory, Memory};
use crate::engine::options::Lane;
use crate::engine::snapshot::{Reading, Snapshot};
use crate::sys::netlink::dcb::Dcb;
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub snapshot: &'a Snapshot,
    pub config: &'a Config,
    pub selection: &'a Selection,
    /// The routing of each NIC, which only the kernel lane works out.
    pub layouts: &'a Layouts,
    pub this_boot: &'a BootMemory,
}

/// Configuration keys and their values.
#[derive(Debug, Default, PartialEq)]
pub struct Captured(pub Vec<(String, Value)>);

impl Captured {
    pub fn set(&mut self, key: &str, value: impl serde::Serialize) {
        self.0
            .push((key.into(), serde_json::to_value(value).unwrap_or_default()));
    }
}

pub trait Setting: Sync {
    fn lane(&self) -> Lane {
        Lane::Kernel
    }

    /// Decides what is host-wide, or needs all the NICs at once.
    fn plan_host(&self, _input: Input) -> Vec<Decision> {
        Vec::new()
    }

    /// Decides for one managed NIC.
    fn plan_nic(&self, _input: Input, _nic: &Nic) -> Vec<Decision> {
        Vec::new()
    }

    /// Adds what later passes must know.
    fn remember(&self, _input: Input, _memory: &mut Memory) {}

    /// Adds the keys that reproduce the NIC's live state, without the driver's defaults.
    fn capture(&self, _snapshot: &Snapshot, _config: &Config, _nic: &Nic, _keys: &mut Captured) {}
}

/// Lets `judge` decide by one part of the port's DCB state, where the port has that part.
pub fn judge_dcb<T>(
    snapshot: &Snapshot,
    port: &Port,
    expected: Expectation,
    part: impl FnOnce(&Dcb) -> Option<T>,
    judge: impl FnOnce(Expectation, T) -> Decision,
) -> Decision {
    let setting = expected.setting();
    if port.is_virtual_function {
        return expected
            .not_applicable("a virtual function's QoS belongs to its physical function");
    }
    let reading = &snapshot.interface(port.link.index).dcb;
    // QoS was asked for on a physical RoCE port, so that the driver has none is not a pass.
    let is_physical_roce =
        port.is_mellanox || (port.target.pci.is_some() && !port.target.rdma.is_empty());
    if let Reading::Unsupported(why) = reading
        && is_physical_roce
    {
        return expected.unknown(format!(
            "{why}; set QoS with the vendor's tool, and add \"{}\" to `unmanaged`",
            setting
        ));
    }
    expected.judge(reading, |expected, dcb| match part(dcb) {
        Some(found) => judge(expected, found),
        None => expected.unknown("the driver does not report it"),
    })
}

/// The DCB state of a NIC's first port, which stands for all of a bond's members in a capture.
pub fn first_dcb<'a>(snapshot: &'a Snapshot, nic: &Nic) -> Option<&'a Dcb> {
    snapshot
        .interface(nic.ethernet_ports().next()?.link.index)
        .dcb
        .value()
}
