//! Checks that NICs can reach GPU memory, through `nvidia_peermem` or dma-buf.

use crate::diagnose::doctor::facts::{HostFacts, NO_GPU, NO_RDMA};
use crate::host::peer_memory::PeerMemory;
use crate::types::{Finding, Status};

const WHY: &str = "Without nvidia_peermem or dma-buf, a NIC cannot reach GPU memory, and every \
     byte is copied through the host.";

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("peer-memory", WHY);
    if !facts.has_rdma() {
        return finding.or_else(Status::NotApplicable, NO_RDMA);
    }
    let found = PeerMemory::observe(facts.root);
    if facts.nvidia_gpu_count() == 0 {
        return finding.or_else(Status::NotApplicable, NO_GPU);
    }
    match found {
        PeerMemory::Module | PeerMemory::DmaBuf => finding.see(Status::Pass, found.describe()),
        PeerMemory::NoGpuDriver => {
            finding.fault(Status::Warn, found.describe(), "Load the NVIDIA driver.");
        }
        _ => finding.fault(
            Status::Warn,
            found.describe(),
            "Run `modprobe nvidia_peermem`, or set [gpudirect] peermem = \"load\".",
        ),
    }
    finding
}
