//! Whether NICs can reach GPU memory.

use super::{Item, Lane, Setting, Survey};
use crate::config::values;
use crate::engine::write::Write;
use crate::host::peer_memory::{MODULE, PeerMemory};

pub struct Peermem;

impl Setting for Peermem {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn on_host(&self, survey: &Survey) -> Vec<Item> {
        let (found, policy) = (
            PeerMemory::observe(survey.root),
            survey.config.file.gpudirect.peermem,
        );
        let item = Item::host_wide("gpudirect.peermem", "nvidia_peermem or dma-buf");
        let item = item.judged(
            found.describe(),
            matches!(found, PeerMemory::Module | PeerMemory::DmaBuf),
        );
        let item = match (found, policy) {
            (PeerMemory::NoGpuDriver, values::Peermem::Check) => return Vec::new(),
            (PeerMemory::NoGpuDriver, _) => item.not_applicable("the NVIDIA driver is not loaded"),
            (PeerMemory::Missing, values::Peermem::Check) => {
                item.warn("GPUDirect RDMA is off; [gpudirect] peermem = \"load\" loads the module")
            }
            (_, values::Peermem::Load) => item.fixed_by([Write::LoadModule(MODULE.into())], []),
            _ => item,
        };
        let has_rdma = !survey.root.list(crate::host::rdma::CLASS).is_empty();
        has_rdma.then_some(item).into_iter().collect()
    }
}
