//! Decides whether NICs can reach GPU memory, and whether to load the module that lets them.

use crate::agent::config::setting::SettingId;
use crate::agent::config::values::Peermem as Policy;
use crate::agent::engine::options::Lane;
use crate::agent::engine::plan::decision::{Change, Decision, Expectation};
use crate::agent::engine::plan::setting::{Input, Setting};
use crate::agent::engine::snapshot::Reading;
use crate::agent::engine::write::Write;
use crate::host::peer_memory::{MODULE, PeerMemory};

pub struct Peermem;

impl Setting for Peermem {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn plan_host(&self, input: Input) -> Vec<Decision> {
        let policy = input.config.file.gpudirect.peermem;
        let reading = &input.snapshot.host.peer_memory;
        let has_no_gpu = *reading == Reading::Value(PeerMemory::NoGpuDriver);
        if input.snapshot.rdma_ports.is_empty() || (has_no_gpu && policy == Policy::Check) {
            return Vec::new();
        }
        let expected = Expectation::of_host(SettingId::Peermem, "nvidia_peermem or dma-buf");
        vec![expected.judge(reading, |expected, found| judge(expected, *found, policy))]
    }
}

fn judge(expected: Expectation, found: PeerMemory, policy: Policy) -> Decision {
    let shown = found.describe();
    match (found, policy) {
        (PeerMemory::Module | PeerMemory::DmaBuf, _) => expected.correct(shown),
        (PeerMemory::NoGpuDriver, _) => Decision {
            found: shown.into(),
            ..expected.not_applicable("the NVIDIA driver is not loaded")
        },
        (PeerMemory::Missing, Policy::Check) => expected.warn(
            shown,
            "GPUDirect RDMA is off; set [gpudirect] peermem = \"load\" to load nvidia_peermem",
        ),
        (PeerMemory::Missing, Policy::Require) => expected.unfixable(shown),
        (PeerMemory::Missing, Policy::Load) => {
            let change = Change::now(
                [Write::LoadModule(MODULE.into())],
                [Write::UnloadModule(MODULE.into())],
            );
            expected.change(shown, change)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::tests::examples::{decide, decisions, host};

    #[test]
    fn the_policy_says_what_a_missing_module_means() {
        let mut snapshot = host(1);
        assert_eq!(decisions(&snapshot, "", SettingId::Peermem), []);
        snapshot.host.peer_memory = Reading::Value(PeerMemory::Missing);
        let with = |policy| {
            decide(
                &snapshot,
                &format!("gpudirect.peermem = '{policy}'"),
                SettingId::Peermem,
            )
        };
        assert_eq!(with("check").verdict, Verdict::Warn);
        assert_eq!(with("require").verdict, Verdict::Unfixable);
        assert_eq!(
            with("load").change().unwrap().writes,
            [Write::LoadModule(MODULE.into())]
        );
    }
}
