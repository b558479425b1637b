//! Checks whether a saved list names a device that udev has given a name such as `rocep20s0`.

use super::gid_index::device_names;
use crate::diagnose::doctor::facts::{HostFacts, NO_RDMA};
use crate::host::nccl;
use crate::types::{Finding, Status, paths};

const WHY: &str =
    "Job scripts and vendor tools look for the kernel's names, such as mlx5_0 or mb_0.";
const PROTOCOLS: [&str; 5] = ["roce", "ib", "iw", "opa", "rdma"];

/// rdma_rename writes a protocol, then a PCI path (p, P, s), an onboard index (o) or a GUID (x).
fn is_renamed(name: &str) -> bool {
    for protocol in PROTOCOLS {
        if let Some(rest) = name.strip_prefix(protocol)
            && let Some(place) = rest.strip_prefix(['p', 'P', 's', 'o', 'x'])
        {
            return place.starts_with(|first: char| first.is_ascii_hexdigit());
        }
    }
    false
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("udev-naming", WHY);
    if !facts.has_rdma() {
        return finding.or_else(Status::NotApplicable, NO_RDMA);
    }
    let rules = facts.root.text(paths::NAMING_RULES).unwrap_or_default();
    let remedy = if rules.contains("NAME_KERNEL") {
        "The rule for kernel names is in place, and takes effect at the next boot."
    } else {
        "`rdma-agent doctor --fix udev-naming` keeps the kernel's names from the next boot on."
    };
    let names = facts.rdma.iter().map(|device| device.name.as_str());
    let renamed: Vec<_> = names.filter(|name| is_renamed(name)).collect();
    if renamed.is_empty() {
        return finding.or_else(Status::Pass, "udev has renamed no device");
    }
    for variable in ["NCCL_IB_HCA", "NVSHMEM_HCA_LIST", "UCX_NET_DEVICES"]
        .iter()
        .flat_map(|name| nccl::definitions(facts.root, name))
    {
        let is_there = |name: &&str| {
            *name == "all"
                || facts.root.exists(format!("/sys/class/net/{name}"))
                || facts
                    .rdma
                    .iter()
                    .any(|device| device.name.starts_with(name))
        };
        if let Some(missing) =
            device_names(variable.value.trim_start_matches(['^', '='])).find(|name| !is_there(name))
        {
            let evidence = format!(
                "{} names {missing}, which is missing, and udev has renamed {}",
                variable.origin,
                renamed.join(", ")
            );
            finding.fault(Status::Warn, evidence, remedy);
        }
    }
    finding.or_else(Status::Pass, "no saved list names a missing device")
}
