use super::{Finding, Patient, Status};
use crate::host::volatile;
use crate::sys::Root;
use std::path::Path;

const MARKERS: [&str; 4] = [
    "/usr/bin/ofed_info",
    "/etc/infiniband/openib.conf",
    "/usr/sbin/ofed_uninstall.sh",
    "/etc/init.d/openibd",
];
/// These are built for whichever stack is installed, and are often not loaded.
const CONSUMERS: [&str; 13] = [
    "mlx", "ib_", "rdma_", "iw_", "nvidia", "nv_peer", "ko2iblnd", "nvme", "rpcrdma", "svcrdma",
    "xprtrdma", "beegfs", "knem",
];
const REMEDY: &str = "Rebuild the module against this OFED, or remove OFED with ofed_uninstall.sh if no NVIDIA adapter needs it. \
                      This agent never removes it.";

fn module_name(file: &str) -> String {
    file.rsplit('/')
        .next()
        .unwrap_or(file)
        .split('.')
        .next()
        .unwrap_or(file)
        .replace('-', "_")
}

/// Other vendors' RDMA modules that are installed beside OFED's and are not loaded.
fn idle_modules(root: &Root) -> Vec<String> {
    let release = root.text("/proc/sys/kernel/osrelease").unwrap_or_default();
    let table = root
        .text(Path::new("/lib/modules").join(release).join("modules.dep"))
        .unwrap_or_default();
    let added = table
        .lines()
        .filter_map(|line| line.split_once(':'))
        .filter(|(file, needs)| {
            !file.starts_with("kernel/") && !file.contains("mlnx") && needs.contains("/ib_core.")
        });
    let foreign = added
        .map(|(file, _)| module_name(file))
        .filter(|name| !CONSUMERS.iter().any(|prefix| name.starts_with(prefix)));
    foreign
        .filter(|name| !root.exists(format!("/sys/module/{name}")))
        .collect()
}

pub fn check(patient: &Patient) -> Finding {
    let why = "A module built against one RDMA stack fails to load under the other, and modprobe says only \"Invalid argument\".";
    let (root, mut finding) = (patient.root, Finding::new("ofed-conflict", why));
    let Some(marker) = MARKERS.iter().find(|marker| root.exists(marker)) else {
        return finding.or_else(Status::Pass, "OFED is not installed");
    };
    let log = volatile::kernel_log(root);
    let is_mismatch = |line: &&str| {
        ["symbol ib_", "symbol rdma_"]
            .iter()
            .any(|words| line.contains(words))
            && (line.contains("disagrees") || line.contains("err -22"))
    };
    let refused = log
        .iter()
        .flat_map(|log| log.lines())
        .filter(is_mismatch)
        .filter_map(|line| line.rsplit_once(": ")?.0.split_whitespace().last());
    for module in refused.filter(|module| !root.exists(format!("/sys/module/{module}"))) {
        finding.fault(
            Status::Fail,
            format!(
                "the kernel refused {module} over RDMA symbols, and OFED is installed ({marker})"
            ),
            REMEDY,
        );
    }
    for module in idle_modules(root) {
        finding.fault(
            Status::Warn,
            format!("{module} needs ib_core and is not loaded, and OFED is installed ({marker})"),
            REMEDY,
        );
    }
    let is_out_of_tree = |module: &str| {
        root.text(format!("/sys/module/{module}/taint"))
            .map(|flags| flags.contains('O'))
    };
    if is_out_of_tree("mlx5_core")
        .zip(is_out_of_tree("ib_core"))
        .is_some_and(|(driver, core)| driver != core)
    {
        let remedy =
            "Rebuild the initramfs and reboot, so that all RDMA modules come from one stack.";
        finding.fault(
            Status::Warn,
            "one of mlx5_core and ib_core is OFED's, and the other the kernel's",
            remedy,
        );
    }
    match log {
        None => finding.or_else(
            Status::Unknown,
            "OFED is installed, and the kernel's log cannot be read; that takes root on the host",
        ),
        Some(_) => finding.or_else(
            Status::Pass,
            "OFED is installed, and no module conflicts with it",
        ),
    }
}
