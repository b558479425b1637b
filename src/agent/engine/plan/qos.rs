//! What the settings that go through DCB have in common. This module is pure.

use super::decision::{Change, Decision, Expectation};
use super::nic::{Nic, Port};
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::agent::engine::write::Write;
use crate::host::driver::QosWrite;
use crate::sys::netlink::dcb::{DCBX_FIRMWARE, DCBX_HOST, Dcb};

/// A change that waits for jobs if this port's driver bounces the link for it.
pub fn change(port: &Port, kind: QosWrite, writes: Vec<Write>, undo: Vec<Write>) -> Change {
    if port.driver.qos.bounces.contains(&kind) {
        return Change::when_idle(writes, undo);
    }
    Change::now(writes, undo)
}

pub fn is_the_hosts(mode: u8) -> bool {
    mode & DCBX_HOST != 0 && mode & DCBX_FIRMWARE == 0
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
    let rules = &port.driver.qos;
    if port.is_virtual_function {
        return expected
            .not_applicable("a virtual function's QoS belongs to its physical function");
    }
    let reading = &snapshot.interface(port.link.index).dcb;
    // QoS was asked for on a physical RoCE port, so that the driver has none is not a pass.
    let is_physical_roce = port.is_mellanox || (port.target.pci.is_some() && port.has_roce());
    if let Reading::Unsupported(why) = reading
        && is_physical_roce
    {
        let tool = rules.vendor_tool.as_deref().unwrap_or("the vendor's tool");
        return expected.unknown(format!(
            "{why}; set QoS with {tool}, and add \"{setting}\" to `unmanaged`"
        ));
    }
    expected.judge(reading, |expected, dcb| {
        let Some(found) = part(dcb) else {
            return expected.unknown("the driver does not report it");
        };
        let decision = judge(expected, found);
        // The driver would refuse the write in every pass.
        if let Some(hint) = &rules.firmware_dcbx_hint
            && decision.change().is_some()
            && dcb.dcbx.is_some_and(|mode| !is_the_hosts(mode))
        {
            return decision.refused(format!("the firmware runs DCBX; {hint}"));
        }
        decision
    })
}

pub fn dcb_of<'a>(snapshot: &'a Snapshot, port: &Port) -> Option<&'a Dcb> {
    snapshot.interface(port.link.index).dcb.value()
}

/// The DCB state of a NIC's first port, which stands for all of a bond's members in a capture.
pub fn first_dcb<'a>(snapshot: &'a Snapshot, nic: &Nic) -> Option<&'a Dcb> {
    dcb_of(snapshot, nic.ethernet_ports().next()?)
}
