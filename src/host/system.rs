//! Facts about the running system as a whole, read from /proc and /sys.

use super::pci::PciDevice;
use crate::sys::Root;

/// The "hypervisor" flag, as the CPU's modalias lists it.
const HYPERVISOR_FLAG: &str = ",009F";

/// The PCI vendors whose devices only hypervisors offer: QEMU, VMware, Hyper-V and Xen.
const HYPERVISOR_VENDORS: [u32; 4] = [0x1b36, 0x15ad, 0x1414, 0x5853];

/// The architecture as the kernel names it, such as `x86_64`. A capture may not say.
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
    let uptime = root.text("/proc/uptime")?;
    uptime.split('.').next()?.parse().ok()
}

/// The id and the name of each running process.
pub fn processes(root: &Root) -> impl Iterator<Item = (u32, String)> {
    root.list("/proc").into_iter().filter_map(|entry| {
        let pid = entry.parse().ok()?;
        let name = root.text(format!("/proc/{pid}/comm"))?;
        Some((pid, name))
    })
}

pub fn is_virtual_machine(root: &Root, devices: &[PciDevice]) -> bool {
    let cpu_flags = root.text("/sys/devices/system/cpu/modalias");
    let is_emulated = |device: &PciDevice| HYPERVISOR_VENDORS.contains(&device.vendor);
    cpu_flags.is_some_and(|flags| flags.contains(HYPERVISOR_FLAG))
        || root.exists("/sys/bus/vmbus")
        || devices.iter().any(is_emulated)
}

/// The first two numbers of the kernel's release, or zeros.
pub fn kernel_version(root: &Root) -> (u32, u32) {
    let release = root.text("/proc/sys/kernel/osrelease").unwrap_or_default();
    let mut numbers = release
        .split(['.', '-'])
        .map(|number| number.parse().unwrap_or(0));
    (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0))
}
