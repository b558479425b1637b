//! Nests the devices under their NUMA nodes and switches, for drawing and for writing.

use super::model::{Device, Function, Topology};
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

/// `depth` is the number of switches that all of `devices` share.
fn branches<'a>(devices: &[&'a Device], depth: usize) -> Vec<Branch<'a>> {
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    for device in devices {
        let Some(switch) = device.switches.get(depth) else {
            found.push(Branch::Device(device));
            continue;
        };
        if !seen.insert(switch.address) {
            continue;
        }
        let mut below = devices.to_vec();
        below.retain(|other| {
            other
                .switches
                .get(depth)
                .is_some_and(|theirs| theirs.address == switch.address)
        });
        found.push(Branch::Switch(switch, branches(&below, depth + 1)));
    }
    found
}

impl Topology {
    pub fn tree(&self, is_shown: impl Fn(&Device) -> bool) -> Vec<Node<'_>> {
        let shown: Vec<_> = self
            .devices
            .iter()
            .filter(|device| is_shown(device))
            .collect();
        let numa_nodes: BTreeSet<_> = shown.iter().map(|device| device.numa_node).collect();
        let mut nodes = Vec::new();
        for numa_node in numa_nodes {
            let mut members = shown.clone();
            members.retain(|device| device.numa_node == numa_node);
            nodes.push(Node {
                numa_node,
                title: self.title(numa_node),
                branches: branches(&members, 0),
            });
        }
        nodes
    }

    fn title(&self, numa_node: Option<u32>) -> String {
        let Some(node) = numa_node else {
            return "NUMA node unknown".into();
        };
        match self
            .numa_nodes
            .get(&node)
            .and_then(|cpus| cpus.list.as_ref())
        {
            Some(list) => format!("NUMA node {node}, CPUs {list}"),
            None => format!("NUMA node {node}"),
        }
    }
}
