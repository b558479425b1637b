//! Reports rails that are down or have lost their address. Mending that is for whoever owns the
//! addresses.
//!
//! A rail that worked and has stopped is a failure. A spare port that never worked is a warning.

use crate::agent::config::setting::SettingId;
use crate::agent::engine::memory::Memory;
use crate::agent::engine::plan::decision::{Decision, Expectation};
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::plan::setting::{Input, Setting};
use crate::agent::engine::snapshot::Snapshot;
use crate::sys::netlink::route::Family;
use crate::types::text;

pub struct LinkState;

/// An address on a VLAN or a bridge over the NIC counts as the NIC's.
pub fn has_address(snapshot: &Snapshot, nic: &Nic, family: Family) -> bool {
    let network = &snapshot.network;
    network.has_address(nic.link.index, family)
        || network
            .with_upper_devices(&nic.link)
            .iter()
            .any(|link| network.has_address(link.index, family))
}

pub fn has_any_address(snapshot: &Snapshot, nic: &Nic) -> bool {
    Family::BOTH
        .into_iter()
        .any(|family| has_address(snapshot, nic, family))
}

fn plan_state(snapshot: &Snapshot, nic: &Nic) -> Decision {
    let expected = Expectation::of_nic(&nic.target, SettingId::LinkState, "up");
    if nic.link.up && nic.link.carrier {
        let down = nic.ports.iter().filter(|port| !port.link.carrier);
        let down = text::join(down.map(|port| &port.link.name), ", ");
        if down.is_empty() {
            return expected.correct("up");
        }
        return expected.warn("degraded", format!("degraded: {down} is down"));
    }
    let (found, why) = if nic.link.up {
        (
            "no carrier",
            "no carrier; check the cable and the switch port",
        )
    } else {
        ("down", "the interface is switched off or paused")
    };
    if snapshot.memory.rails.contains_key(&nic.target.id) || has_any_address(snapshot, nic) {
        return expected.unfixable(found).with_note(why);
    }
    expected.warn(
        found,
        format!("{why}; it has never worked, so it counts as a spare"),
    )
}

/// There is a decision only while the address is lost.
fn plan_address(snapshot: &Snapshot, nic: &Nic) -> Option<Decision> {
    let seen = snapshot.memory.rails.get(&nic.target.id)?;
    if snapshot.network.routing.is_none() || !nic.link.up {
        return None;
    }
    // An IPv6 address often comes by itself, and does not make up for a lost IPv4 address.
    let wanted = if seen.had_ipv4 && !has_address(snapshot, nic, Family::V4) {
        "an IPv4 address"
    } else if seen.had_ipv6 && !has_any_address(snapshot, nic) {
        "an IPv6 address"
    } else {
        return None;
    };
    let expected = Expectation::of_nic(&nic.target, SettingId::LinkAddress, wanted);
    let why = "the rail had an address before; if it is out of use, add it to [nics] exclude";
    Some(expected.unfixable("missing").with_note(why))
}

fn had_rdma(snapshot: &Snapshot, nic: &Nic) -> bool {
    snapshot
        .memory
        .rails
        .get(&nic.target.id)
        .is_some_and(|seen| seen.had_rdma)
}

pub fn lacks_rdma_device(snapshot: &Snapshot, nic: &Nic) -> bool {
    let should_have_one =
        had_rdma(snapshot, nic) || nic.ports.iter().any(|port| port.driver.always_rdma);
    should_have_one && nic.target.rdma.is_empty() && nic.settings.manages(SettingId::RdmaDevice)
}

/// There is a decision only while the device is missing.
fn plan_rdma_device(snapshot: &Snapshot, nic: &Nic) -> Option<Decision> {
    if !lacks_rdma_device(snapshot, nic) || nic.stands_for_parent {
        return None;
    }
    let expected = Expectation::of_nic(&nic.target, SettingId::RdmaDevice, "an RDMA device");
    let why = "it has no RDMA device; load the driver, such as mlx5_ib, and look at dmesg";
    Some(if had_rdma(snapshot, nic) {
        expected.unfixable("missing").with_note(why)
    } else {
        expected.warn("missing", why)
    })
}

impl Setting for LinkState {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        // Its port's state speaks for it.
        if nic.link.infiniband {
            return Vec::new();
        }
        let mut decisions = vec![plan_state(input.snapshot, nic)];
        decisions.extend(plan_rdma_device(input.snapshot, nic));
        decisions.extend(plan_address(input.snapshot, nic));
        decisions
    }

    fn remember(&self, input: Input, memory: &mut Memory) {
        for nic in input
            .selection
            .managed
            .iter()
            .filter(|nic| nic.link.up && nic.link.carrier)
        {
            let seen = memory.rails.entry(nic.target.id.clone()).or_default();
            // The names of a device that is missing still match.
            if !seen.had_rdma || !nic.target.rdma.is_empty() {
                seen.names.clone_from(&nic.names);
            }
            seen.had_rdma |= !nic.target.rdma.is_empty() && !nic.stands_for_parent;
            seen.had_ipv4 = seen.had_ipv4 || has_address(input.snapshot, nic, Family::V4);
            seen.had_ipv6 =
                seen.had_ipv6 || (!seen.had_ipv4 && has_address(input.snapshot, nic, Family::V6));
            seen.is_virtual_function = nic.ports.iter().any(|port| port.is_virtual_function);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::tests::examples::{decide, decisions, host, remember};

    fn state(snapshot: &Snapshot) -> Verdict {
        decide(snapshot, "", SettingId::LinkState).verdict
    }

    #[test]
    fn a_dead_port_fails_if_it_has_an_address_or_has_worked_and_otherwise_is_a_spare() {
        let mut snapshot = host(1);
        snapshot.link_mut("eth1").carrier = false;
        assert_eq!(state(&snapshot), Verdict::Unfixable);
        snapshot.flush_addresses("eth1");
        remember(&mut snapshot, "");
        assert_eq!(state(&snapshot), Verdict::Warn);
        snapshot.link_mut("eth1").carrier = true;
        remember(&mut snapshot, "");
        assert_eq!(state(&snapshot), Verdict::Correct);
        snapshot.link_mut("eth1").up = false;
        assert_eq!(state(&snapshot), Verdict::Unfixable);
    }

    #[test]
    fn a_lost_address_fails_until_the_nic_or_a_vlan_on_it_has_one_of_that_family() {
        let mut snapshot = host(1);
        remember(&mut snapshot, "");
        snapshot.flush_addresses("eth1");
        snapshot.add_address("eth1", "fd00::2/64");
        assert_eq!(
            decide(&snapshot, "", SettingId::LinkAddress).verdict,
            Verdict::Unfixable
        );
        snapshot.add_vlan("eth1.7", "eth1");
        snapshot.add_address("eth1.7", "10.7.0.2/24");
        assert_eq!(decisions(&snapshot, "", SettingId::LinkAddress), []);
    }
}
