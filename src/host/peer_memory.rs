//! Tells how NICs can reach GPU memory for GPUDirect RDMA. It reads /sys and /proc.

use crate::sys::Root;

pub const MODULE: &str = "nvidia_peermem";

/// One of these exists while a peer memory module is loaded: the driver's own, or an older one.
const MODULE_FILES: [&str; 3] = [
    "/sys/module/nvidia_peermem/version",
    "/sys/kernel/mm/memory_peers/nv_mem/version",
    "/sys/kernel/mm/memory_peers/nv_mem_nc/version",
];

/// The first Linux release whose RDMA stack takes a dma-buf.
const FIRST_KERNEL_WITH_DMA_BUF: (u32, u32) = (5, 12);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PeerMemory {
    Module,
    /// The open GPU driver on a recent kernel needs no module.
    DmaBuf,
    NoGpuDriver,
    Missing,
}

impl PeerMemory {
    pub fn observe(root: &Root) -> Self {
        if MODULE_FILES.iter().any(|path| root.exists(path)) {
            return Self::Module;
        }
        let Some(driver) = root.text("/proc/driver/nvidia/version") else {
            return Self::NoGpuDriver;
        };
        if driver.contains("Open Kernel Module")
            && super::system::kernel_version(root) >= FIRST_KERNEL_WITH_DMA_BUF
        {
            Self::DmaBuf
        } else {
            Self::Missing
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Module => "peer memory module",
            Self::DmaBuf => "dma-buf",
            Self::NoGpuDriver => "no NVIDIA driver",
            Self::Missing => "neither nvidia_peermem nor dma-buf",
        }
    }
}
