//! Read-only facts about a host: this one, or a captured tree.

pub mod accelerator;
pub mod cloud;
pub mod counters;
pub mod distro;
pub mod gateway;
pub mod gid;
pub mod memlock;
pub mod nccl;
pub mod network;
pub mod npu;
pub mod numa;
pub mod pci;
pub mod peer_memory;
pub mod rdma;
pub mod region;
pub mod volatile;

use crate::sys::Root;

/// As the kernel names it: `x86_64`, `aarch64`. A capture may not say.
pub fn architecture(root: &Root) -> Option<String> {
    if root.is_live() {
        Some(std::env::consts::ARCH.into())
    } else {
        root.text("/proc/sys/kernel/arch")
    }
}

pub fn boot_id(root: &Root) -> String {
    root.text("/proc/sys/kernel/random/boot_id")
        .unwrap_or_default()
}

pub fn uptime_seconds(root: &Root) -> Option<u64> {
    root.text("/proc/uptime")?.split('.').next()?.parse().ok()
}

/// The process ids and names of all that runs.
pub fn processes(root: &Root) -> impl Iterator<Item = (u32, String)> {
    root.list("/proc")
        .into_iter()
        .filter_map(|pid| Some((pid.parse().ok()?, root.text(format!("/proc/{pid}/comm"))?)))
}

/// By the CPU's flag, or by devices that only hypervisors offer: QEMU, VMware, Hyper-V and Xen.
pub fn is_virtual_machine(root: &Root, devices: &[pci::PciDevice]) -> bool {
    const HYPERVISOR_BIT: &str = ",009F";
    let has_flag = root
        .text("/sys/devices/system/cpu/modalias")
        .is_some_and(|features| features.contains(HYPERVISOR_BIT));
    has_flag
        || root.exists("/sys/bus/vmbus")
        || devices
            .iter()
            .any(|device| matches!(device.vendor, 0x1b36 | 0x15ad | 0x1414 | 0x5853))
}
