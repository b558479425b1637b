use super::{Finding, Patient, Status};
use crate::host::nccl;
use crate::topology::{Topology, dialect, template};
use crate::types::paths;
use std::collections::BTreeSet;

pub fn check(patient: &Patient) -> Finding {
    let why =
        "NCCL fails on a malformed topology file, and picks the wrong NICs from another machine's.";
    let (root, mut finding) = (patient.root, Finding::new("topology-file", why));
    let gpus = patient
        .topology
        .devices
        .iter()
        .filter(|device| device.is_nvidia_gpu())
        .count();
    if gpus == 0 {
        return finding.or_else(Status::NotApplicable, "this host has no NVIDIA GPU");
    }
    let named = nccl::definitions(root, "NCCL_TOPO_FILE").into_iter().next();
    let path = named
        .as_ref()
        .map_or(paths::TOPOLOGY, |variable| &variable.value);
    let name = named.as_ref().map_or(path.into(), |variable| {
        format!("{path}, named in {},", variable.origin)
    });
    let remedy = "Replace it with the output of `rdma-agent topo --format xml`, or remove it.";
    match root
        .bytes(path)
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    {
        Err(_) if named.is_none() => {
            finding.see(Status::Pass, "there is none, so NCCL detects the topology")
        }
        Err(error) => finding.fault(
            Status::Warn,
            format!("{name} cannot be read: {error}"),
            "Correct or remove NCCL_TOPO_FILE.",
        ),
        Ok(xml) => match (
            dialect::fault(&xml),
            template::apply(&mut Topology::from_sysfs(root), &xml),
        ) {
            (Some(fault), _) => finding.fault(
                Status::Fail,
                format!("NCCL cannot parse {name} because {fault}"),
                remedy,
            ),
            (None, Err(misfit)) => finding.fault(
                Status::Warn,
                format!("{name} does not fit this host: {misfit}"),
                remedy,
            ),
            (None, Ok(())) => finding.see(Status::Pass, format!("{name} fits this host")),
        },
    }
    if let Some(graph) = nccl::definitions(root, "NCCL_GRAPH_FILE").first() {
        let text = root.text(&graph.value).unwrap_or_default();
        let listed: BTreeSet<_> = text
            .split("<gpu dev=\"")
            .skip(1)
            .filter_map(|rest| rest.split('"').next())
            .collect();
        if listed.len() > gpus {
            let evidence = format!(
                "{}, named in {}, is for {} GPUs, and this host has {gpus}",
                graph.value,
                graph.origin,
                listed.len()
            );
            finding.fault(Status::Fail, evidence, "Remove NCCL_GRAPH_FILE.");
        }
    }
    finding
}
