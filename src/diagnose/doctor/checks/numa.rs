//! Checks that each NIC's NUMA node is known, and names the CPUs that are near it.

use crate::diagnose::doctor::HostFacts;
use crate::types::{Finding, Status};

const WHY: &str = "A process on another NUMA node than its NIC loses bandwidth and gains latency.";
const REMEDY: &str = "On a VM, set [topology] template or groups; otherwise update the BIOS.";

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("numa", WHY);
    let nodes = &facts.topology.numa_nodes;
    // On a host with one node, a NIC need not say where it is.
    let only_node = match nodes.len() {
        1 => nodes.keys().next().copied(),
        _ => None,
    };
    for nic in facts.topology.nics() {
        let name = &nic.label;
        let Some(node) = nic.numa_node.or(only_node) else {
            if !nodes.is_empty() {
                let count = nodes.len();
                let evidence = format!("{name} does not say which of {count} nodes it is on");
                finding.fault(Status::Warn, evidence, REMEDY);
            }
            continue;
        };
        match nodes.get(&node).and_then(|cpus| cpus.list.as_ref()) {
            Some(cpus) => finding.see(
                Status::Pass,
                format!("{name} is on node {node}: taskset -c {cpus} COMMAND"),
            ),
            None => finding.see(
                Status::Unknown,
                format!("{name} is on node {node}, for which no CPU is listed"),
            ),
        }
    }
    finding.or_else(Status::NotApplicable, "no RDMA NIC has a NUMA node")
}
