use super::{Finding, Patient, Status};
use crate::host::peer_memory::PeerMemory;

pub fn check(patient: &Patient) -> Finding {
    let finding = Finding::new(
        "peer-memory",
        "Without it, a NIC cannot reach GPU memory, and every byte is copied through the host.",
    );
    super::if_rdma(patient, finding, |finding| {
        match PeerMemory::observe(patient.root) {
            _ if !patient
                .topology
                .devices
                .iter()
                .any(|device| device.is_nvidia_gpu()) =>
            {
                finding.see(Status::NotApplicable, "this host has no NVIDIA GPU")
            }
            found @ (PeerMemory::Module | PeerMemory::DmaBuf) => {
                finding.see(Status::Pass, found.describe())
            }
            found @ PeerMemory::NoGpuDriver => {
                finding.fault(Status::Warn, found.describe(), "Load the NVIDIA driver.")
            }
            found => finding.fault(
                Status::Warn,
                found.describe(),
                "Run `modprobe nvidia_peermem`, or set [gpudirect] peermem = \"load\".",
            ),
        }
    })
}
