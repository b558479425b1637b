//! Reads the counters of an Ethernet port that show pauses, drops and a bad signal.
//!
//! Only a live host has them, since they come from the driver and not from files.

use super::counters::Counter;
use super::driver::{Driver, Trouble};
use crate::sys::netlink::{dcb, fec};
use crate::sys::{Root, ethtool};
use crate::types::priorities_in;

/// In a driver's file, this stands for each priority that has PFC.
const PRIORITY: &str = "{priority}";

fn names_to_watch(driver: &Driver, pfc_mask: u8) -> Vec<Counter> {
    let lossless = priorities_in(pfc_mask);
    let mut watched = Vec::new();
    for (&trouble, names) in &driver.link_counters {
        // Without PFC, dropping is how a port deals with congestion.
        if trouble == Trouble::LosslessDrops && lossless.is_empty() {
            continue;
        }
        for name in names {
            if !name.contains(PRIORITY) {
                watched.push(Counter::new(name, trouble));
                continue;
            }
            for priority in &lossless {
                let name = name.replace(PRIORITY, &priority.to_string());
                watched.push(Counter::new(&name, trouble));
            }
        }
    }
    watched
}

fn of_driver(netdev: &str) -> Option<Vec<(Counter, u64)>> {
    let driver = Driver::of_module(&ethtool::driver(netdev).ok()?)?;
    let pfc = dcb::get(netdev).ok().and_then(|dcb| dcb.pfc);
    let all = ethtool::statistics(netdev).ok()?;
    let mut values = Vec::new();
    for counter in names_to_watch(driver, pfc.map_or(0, |pfc| pfc.enabled)) {
        if let Some(&value) = all.get(&counter.name) {
            values.push((counter, value));
        }
    }
    Some(values)
}

pub fn read(root: &Root, netdev: &str) -> Vec<(Counter, u64)> {
    if !root.is_live() {
        return Vec::new();
    }
    let mut values = of_driver(netdev).unwrap_or_default();
    if let Some(blocks) = fec::uncorrectable_blocks(netdev) {
        values.push((
            Counter::new("fec_uncorrectable_blocks", Trouble::FecUncorrectable),
            blocks,
        ));
    }
    if let Some(drops) = root.number(format!("/sys/class/net/{netdev}/carrier_down_count")) {
        values.push((Counter::new("carrier_down_count", Trouble::Flaps), drops));
    }
    values
}

#[test]
fn only_the_lossless_priorities_are_watched_for_drops() {
    let drops = |mask| {
        let mut watched = names_to_watch(Driver::of_module("mlx5_core").unwrap(), mask);
        watched.retain(|counter| counter.trouble == Trouble::LosslessDrops);
        Vec::from_iter(watched.into_iter().map(|counter| counter.name))
    };
    assert_eq!(drops(0b1000), ["rx_prio3_buf_discard"]);
    assert!(drops(0).is_empty());
}
