//! The devices nested under their NUMA nodes and switches, for drawing and for writing.

use super::{Device, Function, Topology};
use std::collections::BTreeSet;

pub enum Branch<'a> {
    Switch(&'a Function, Vec<Branch<'a>>),
    Device(&'a Device),
}

pub struct Node<'a> {
    pub numa_node: Option<u32>,
    pub title: String,
    pub branches: Vec<Branch<'a>>,
}

fn branches<'a>(devices: &[&'a Device], depth: usize) -> Vec<Branch<'a>> {
    let mut seen = BTreeSet::new();
    let branch = |device: &&'a Device| match device.switches.get(depth) {
        None => Some(Branch::Device(device)),
        Some(switch) => seen.insert(switch.address).then(|| {
            let is_below = |other: &&Device| {
                other
                    .switches
                    .get(depth)
                    .is_some_and(|theirs| theirs.address == switch.address)
            };
            Branch::Switch(
                switch,
                branches(
                    &devices.iter().copied().filter(is_below).collect::<Vec<_>>(),
                    depth + 1,
                ),
            )
        }),
    };
    devices.iter().filter_map(branch).collect()
}

impl Topology {
    pub fn tree(&self, is_shown: impl Fn(&Device) -> bool) -> Vec<Node<'_>> {
        let shown: Vec<_> = self
            .devices
            .iter()
            .filter(|device| is_shown(device))
            .collect();
        let node = |numa_node: Option<u32>| {
            let cpus = numa_node
                .and_then(|node| self.numa_nodes.get(&node)?.list.as_ref())
                .map(|list| format!(", CPUs {list}"));
            let title = numa_node.map_or("NUMA node unknown".into(), |node| {
                format!("NUMA node {node}{}", cpus.unwrap_or_default())
            });
            let members: Vec<_> = shown
                .iter()
                .copied()
                .filter(|device| device.numa_node == numa_node)
                .collect();
            Node {
                numa_node,
                title,
                branches: branches(&members, 0),
            }
        };
        shown
            .iter()
            .map(|device| device.numa_node)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(node)
            .collect()
    }
}
