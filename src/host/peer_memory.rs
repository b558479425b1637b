//! How NICs reach GPU memory for GPUDirect RDMA.

use crate::sys::Root;

pub const MODULE: &str = "nvidia_peermem";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum PeerMemory {
    Module,
    /// Needs no module: the open GPU driver on Linux 5.12 or later.
    DmaBuf,
    NoGpuDriver,
    Missing,
}

impl PeerMemory {
    pub fn observe(root: &Root) -> Self {
        let modules = [
            "/sys/module/nvidia_peermem/version",
            "/sys/kernel/mm/memory_peers/nv_mem/version",
            "/sys/kernel/mm/memory_peers/nv_mem_nc/version",
        ];
        if modules.iter().any(|path| root.exists(path)) {
            return Self::Module;
        }
        let Some(driver) = root.text("/proc/driver/nvidia/version") else {
            return Self::NoGpuDriver;
        };
        let release = root.text("/proc/sys/kernel/osrelease").unwrap_or_default();
        let kernel: Vec<u32> = release
            .split(['.', '-'])
            .map_while(|part| part.parse().ok())
            .collect();
        if driver.contains("Open Kernel Module") && kernel[..] >= [5, 12][..] {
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
