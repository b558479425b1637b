//! Checks that a GID index which the jobs' environment pins is usable on each RoCE port.

use crate::diagnose::doctor::HostFacts;
use crate::host::{gid::Gid, nccl, rdma::PortRef};
use crate::sys::Root;
use crate::types::{Finding, Status};

const WHY: &str = "A GID's index moves when addresses change, \
                   and a job that uses the wrong one dies with status 12.";
const REMEDY: &str = "Remove the variable, as NCCL 2.21 and later choose for each NIC, \
                      or take it from `rdma-agent env --gid-index`. Running jobs need a restart.";

/// Follows NCCL's rules for NCCL_IB_HCA: `^` excludes, and without `=` a name is a prefix.
fn is_selected(selection: &str, device: &str) -> bool {
    match selection.strip_prefix('^') {
        Some(excluded) => !is_listed(excluded, device),
        None => is_listed(selection, device),
    }
}

fn is_listed(list: &str, device: &str) -> bool {
    match list.strip_prefix('=') {
        Some(exact) => device_names(exact).any(|name| device == name),
        None => device_names(list).any(|prefix| device.starts_with(prefix)),
    }
}

/// The devices in a list such as `mlx5_0:1,mlx5_1`.
pub fn device_names(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').filter_map(|entry| entry.split(':').next())
}

fn roce_ports_of_jobs(root: &Root) -> Vec<PortRef> {
    let definitions = nccl::definitions(root, "NCCL_IB_HCA");
    let selection = definitions.first().map_or("", |variable| &variable.value);
    let mut ports = PortRef::all(root);
    ports.retain(|port| {
        let link_layer = root.text(port.dir().join("link_layer"));
        link_layer.as_deref() == Some("Ethernet")
            && port.transport.why_no_roce().is_none()
            && is_selected(selection, &port.device)
    });
    ports
}

/// `pin` names the variable, and the place where it is set.
fn judge(root: &Root, port: &PortRef, index: u32, pin: &str, finding: &mut Finding) {
    let device = &port.device;
    let flaw = match Gid::at(root, port, index) {
        Some(gid) if gid.is_routable() => {
            finding.see(Status::Pass, format!("{pin} is RoCE v2 and routable"));
            return;
        }
        Some(gid) if gid.roce_v2 => "link-local",
        Some(_) => "RoCE v1",
        None if root.exists(port.dir().join("gid_attrs")) => "an empty slot",
        None => {
            finding.see(
                Status::Unknown,
                format!("{pin}: the GIDs of {device} cannot be read"),
            );
            return;
        }
    };
    let mut evidence = format!("{pin} is {flaw} on {device}");
    if let Some(right) = Gid::all(root, port).find(Gid::is_routable) {
        evidence += &format!("; index {} is right", right.index);
    }
    finding.fault(Status::Fail, evidence, REMEDY);
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("gid-index", WHY);
    let ports = roce_ports_of_jobs(facts.root);
    if ports.is_empty() {
        return finding.or_else(Status::NotApplicable, "jobs use no RoCE port");
    }
    for name in ["NCCL_IB_GID_INDEX", "UCX_IB_GID_INDEX"] {
        for variable in nccl::definitions(facts.root, name) {
            // Values such as -1 and `auto` pin nothing.
            let Ok(index) = variable.value.parse::<u32>() else {
                continue;
            };
            let pin = format!("{name}={index} in {}", variable.origin);
            for port in &ports {
                judge(facts.root, port, index, &pin, &mut finding);
            }
        }
    }
    finding.or_else(Status::Pass, "no GID index is pinned")
}
