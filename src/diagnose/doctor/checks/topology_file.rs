//! Checks that the topology and graph files which NCCL would read are well formed and fit the host.

use crate::agent::topology::{Topology, dialect, template};
use crate::diagnose::doctor::facts::{HostFacts, NO_GPU};
use crate::host::nccl;
use crate::sys::Root;
use crate::types::{Finding, Status, paths};
use std::collections::BTreeSet;

const WHY: &str =
    "NCCL fails on a malformed topology file, and picks the wrong NICs from another machine's.";
const REMEDY: &str = "Replace it with the output of `rdma-agent topo --format xml`, or remove it.";

fn judge_content(root: &Root, name: &str, content: &[u8], finding: &mut Finding) {
    let xml = String::from_utf8_lossy(content);
    if let Some(fault) = dialect::fault(&xml) {
        finding.fault(
            Status::Fail,
            format!("NCCL cannot parse {name} because {fault}"),
            REMEDY,
        );
    } else if !xml.contains("<cpu") {
        finding.see(
            Status::Pass,
            format!("{name} is empty, so NCCL detects the topology"),
        );
    } else if let Err(misfit) = template::apply(&mut Topology::from_sysfs(root), &xml) {
        finding.fault(
            Status::Warn,
            format!("{name} does not fit this host: {misfit}"),
            REMEDY,
        );
    } else {
        finding.see(Status::Pass, format!("{name} fits this host"));
    }
}

fn judge_topology_file(root: &Root, finding: &mut Finding) {
    let definitions = nccl::definitions(root, "NCCL_TOPO_FILE");
    let Some(variable) = definitions.first() else {
        match root.bytes(paths::TOPOLOGY) {
            Ok(content) => judge_content(root, paths::TOPOLOGY, &content, finding),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                finding.see(Status::Pass, "there is none, so NCCL detects the topology")
            }
            Err(error) => finding.see(
                Status::Unknown,
                format!("{} cannot be read: {error}", paths::TOPOLOGY),
            ),
        }
        return;
    };
    let name = format!("{}, named in {},", variable.value, variable.origin);
    match root.bytes(&variable.value) {
        Ok(content) => judge_content(root, &name, &content, finding),
        Err(error) => finding.fault(
            Status::Warn,
            format!("{name} cannot be read: {error}"),
            "Correct or remove NCCL_TOPO_FILE.",
        ),
    }
}

fn count_gpus_in_graph(xml: &str) -> usize {
    let entries = xml.split("<gpu dev=\"").skip(1);
    let devices: BTreeSet<_> = entries.filter_map(|rest| rest.split('"').next()).collect();
    devices.len()
}

fn judge_graph_file(root: &Root, gpus: usize, finding: &mut Finding) {
    let definitions = nccl::definitions(root, "NCCL_GRAPH_FILE");
    let Some(variable) = definitions.first() else {
        return;
    };
    let listed = count_gpus_in_graph(&root.text(&variable.value).unwrap_or_default());
    if listed > gpus {
        let evidence = format!(
            "{}, named in {}, is for {listed} GPUs, and this host has {gpus}",
            variable.value, variable.origin
        );
        finding.fault(Status::Fail, evidence, "Remove NCCL_GRAPH_FILE.");
    }
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("topology-file", WHY);
    let gpus = facts.nvidia_gpu_count();
    if gpus == 0 {
        return finding.or_else(Status::NotApplicable, NO_GPU);
    }
    judge_topology_file(facts.root, &mut finding);
    judge_graph_file(facts.root, gpus, &mut finding);
    finding
}
