use super::{Finding, Patient, Status};
use crate::host::{gid::Gid, nccl, rdma::PortRef};

const REMEDY: &str = "Remove the variable, as NCCL 2.21 and later choose for each NIC, or take it from `rdma-agent env --gid-index`. \
                      Running jobs need a restart.";

/// By NCCL's rules: `^` excludes, and without `=` a name is a prefix.
fn is_selected(list: &str, device: &str) -> bool {
    let (names, excludes) = list
        .strip_prefix('^')
        .map_or((list, false), |rest| (rest, true));
    let (names, is_exact) = names
        .strip_prefix('=')
        .map_or((names, false), |rest| (rest, true));
    let mut names = names.split(',').filter_map(|entry| entry.split(':').next());
    names.any(|name| {
        if is_exact {
            device == name
        } else {
            device.starts_with(name)
        }
    }) != excludes
}

pub fn check(patient: &Patient) -> Finding {
    let why = "A GID's index moves when addresses change, and a job that uses the wrong one dies with status 12.";
    let (root, mut finding) = (patient.root, Finding::new("gid-index", why));
    let selection = nccl::definitions(root, "NCCL_IB_HCA")
        .into_iter()
        .next()
        .map(|list| list.value)
        .unwrap_or_default();
    let is_roce =
        |port: &PortRef| root.text(port.dir().join("link_layer")).as_deref() == Some("Ethernet");
    let ports: Vec<_> = PortRef::all(root)
        .into_iter()
        .filter(|port| is_roce(port) && is_selected(&selection, &port.device))
        .collect();
    if ports.is_empty() {
        return finding.or_else(Status::NotApplicable, "jobs use no RoCE port");
    }
    for name in ["NCCL_IB_GID_INDEX", "UCX_IB_GID_INDEX"] {
        let pins = nccl::definitions(root, name)
            .into_iter()
            .filter_map(|pin| Some((pin.value.parse::<u32>().ok()?, pin.origin)));
        for ((index, origin), port) in
            pins.flat_map(|pin| ports.iter().map(move |port| (pin.clone(), port)))
        {
            let (pin, device) = (format!("{name}={index} in {origin}"), &port.device);
            let right = Gid::all(root, port)
                .find(Gid::is_routable)
                .map(|gid| format!("; index {} is right", gid.index))
                .unwrap_or_default();
            match Gid::at(root, port, index) {
                Some(gid) if gid.is_routable() => {
                    finding.see(Status::Pass, format!("{pin} is RoCE v2 and routable"))
                }
                None if !root.exists(port.dir().join("gid_attrs")) => finding.see(
                    Status::Unknown,
                    format!("{pin}: the GIDs of {device} cannot be read"),
                ),
                None => finding.fault(
                    Status::Fail,
                    format!("{pin} is an empty slot on {device}{right}"),
                    REMEDY,
                ),
                Some(gid) => {
                    let flaw = if gid.roce_v2 { "link-local" } else { "RoCE v1" };
                    finding.fault(
                        Status::Fail,
                        format!("{pin} is {flaw} on {device}{right}"),
                        REMEDY,
                    );
                }
            }
        }
    }
    finding.or_else(Status::Pass, "no GID index is pinned")
}
