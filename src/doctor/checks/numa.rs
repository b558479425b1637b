use super::{Finding, Patient, Status};

pub fn check(patient: &Patient) -> Finding {
    let mut finding = Finding::new(
        "numa",
        "A process on another NUMA node than its NIC loses bandwidth and gains latency.",
    );
    let nodes = &patient.topology.numa_nodes;
    for nic in patient.topology.nics() {
        let node = nic
            .numa_node
            .or(nodes.keys().next().copied().filter(|_| nodes.len() == 1));
        match node.map(|node| (node, nodes.get(&node).and_then(|cpus| cpus.list.as_ref()))) {
            Some((node, Some(cpus))) => finding.see(
                Status::Pass,
                format!("{} is on node {node}: taskset -c {cpus} COMMAND", nic.label),
            ),
            Some((node, None)) => finding.see(
                Status::Unknown,
                format!(
                    "{} is on node {node}, for which no CPU is listed",
                    nic.label
                ),
            ),
            None if nodes.is_empty() => (),
            None => {
                let remedy =
                    "On a VM, set [topology] template or groups; otherwise update the BIOS.";
                finding.fault(
                    Status::Warn,
                    format!(
                        "{} does not say which of {} nodes it is on",
                        nic.label,
                        nodes.len()
                    ),
                    remedy,
                );
            }
        }
    }
    finding.or_else(Status::NotApplicable, "no RDMA NIC has a NUMA node")
}
