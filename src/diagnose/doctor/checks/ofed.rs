//! Checks for kernel modules that conflict with NVIDIA's OFED, which replaces the RDMA stack.
//! It reads the list of modules and the kernel's log.

use crate::diagnose::doctor::HostFacts;
use crate::host::volatile;
use crate::sys::Root;
use crate::types::{Finding, Status};
use std::path::Path;

const WHY: &str = "A module built against one RDMA stack fails to load under the other, \
                   and modprobe says only \"Invalid argument\".";
const REMEDY: &str = "Rebuild the module against this OFED, or remove OFED with ofed_uninstall.sh \
                      if no NVIDIA adapter needs it. This agent never removes it.";

/// Any of these files shows that OFED is installed.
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

/// Turns `updates/my-driver.ko.xz` into `my_driver`.
fn module_name(path: &str) -> String {
    let file = path.rsplit('/').next().unwrap_or(path);
    let stem = file.split('.').next().unwrap_or(file);
    stem.replace('-', "_")
}

fn is_loaded(root: &Root, module: &str) -> bool {
    root.exists(format!("/sys/module/{module}"))
}

/// Other vendors' RDMA modules that are installed beside OFED's and are not loaded.
fn idle_modules(root: &Root) -> Vec<String> {
    let release = root.text("/proc/sys/kernel/osrelease").unwrap_or_default();
    let table = Path::new("/lib/modules").join(release).join("modules.dep");
    let mut idle = Vec::new();
    for line in root.text(table).unwrap_or_default().lines() {
        let Some((file, needs)) = line.split_once(':') else {
            continue;
        };
        if file.starts_with("kernel/") || file.contains("mlnx") || !needs.contains("/ib_core.") {
            continue;
        }
        let name = module_name(file);
        let is_consumer = CONSUMERS.iter().any(|prefix| name.starts_with(prefix));
        if !is_consumer && !is_loaded(root, &name) {
            idle.push(name);
        }
    }
    idle
}

/// The module in a line such as `[9.1] mb_ib: disagrees about version of symbol ib_alloc_pd`.
fn refused_module(line: &str) -> Option<&str> {
    let names_rdma_symbol = line.contains("symbol ib_") || line.contains("symbol rdma_");
    let is_mismatch = line.contains("disagrees") || line.contains("err -22");
    if !names_rdma_symbol || !is_mismatch {
        return None;
    }
    let (speaker, _) = line.rsplit_once(": ")?;
    speaker.split_whitespace().last()
}

/// The kernel marks a module from outside its own tree with the taint O.
fn has_mixed_stacks(root: &Root) -> bool {
    match (
        root.text("/sys/module/mlx5_core/taint"),
        root.text("/sys/module/ib_core/taint"),
    ) {
        (Some(driver), Some(core)) => driver.contains('O') != core.contains('O'),
        _ => false,
    }
}

pub fn check(facts: &HostFacts) -> Finding {
    let root = facts.root;
    let mut finding = Finding::new("ofed-conflict", WHY);
    let Some(marker) = MARKERS.iter().find(|marker| root.exists(marker)) else {
        return finding.or_else(Status::Pass, "OFED is not installed");
    };
    let installed = format!("OFED is installed ({marker})");
    let log = volatile::kernel_log(root);
    for line in log.as_deref().unwrap_or_default().lines() {
        if let Some(module) = refused_module(line)
            && !is_loaded(root, module)
        {
            let evidence =
                format!("the kernel refused {module} over RDMA symbols, and {installed}");
            finding.fault(Status::Fail, evidence, REMEDY);
        }
    }
    for module in idle_modules(root) {
        let evidence = format!("{module} needs ib_core and is not loaded, and {installed}");
        finding.fault(Status::Warn, evidence, REMEDY);
    }
    if has_mixed_stacks(root) {
        finding.fault(
            Status::Warn,
            "one of mlx5_core and ib_core is OFED's, and the other the kernel's",
            "Rebuild the initramfs and reboot, so that all RDMA modules come from one stack.",
        );
    }
    if log.is_none() {
        return finding.or_else(
            Status::Unknown,
            "OFED is installed, and the kernel's log cannot be read; that takes root on the host",
        );
    }
    finding.or_else(
        Status::Pass,
        "OFED is installed, and no module conflicts with it",
    )
}
