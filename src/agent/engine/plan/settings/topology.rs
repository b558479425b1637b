//! Decides NCCL's topology file. Another tool's file is left alone unless `overwrite` is set.

use crate::agent::config::setting::SettingId;
use crate::agent::engine::options::Lane;
use crate::agent::engine::plan::decision::{Change, Decision, Expectation};
use crate::agent::engine::plan::setting::{Input, Setting};
use crate::agent::engine::snapshot::DerivedTopology;
use crate::agent::engine::snapshot::Reading;
use crate::agent::engine::write::Write;
use crate::types::paths;

pub struct TopologyFile;

fn is_ours(text: &str) -> bool {
    text.contains(paths::WRITTEN_BY_US)
}

fn expected() -> Expectation {
    Expectation::of_host(SettingId::TopologyFile, "current")
}

fn replace(found: Option<&str>, text: Option<&str>) -> Change {
    Change::now(
        [Write::Topology(text.map(Into::into))],
        [Write::Topology(found.map(Into::into))],
    )
}

fn plan_content(found: Option<&str>, rendered: &str) -> Decision {
    let state = match found {
        Some(text) if text == rendered => return expected().correct("current"),
        Some(text) if is_ours(text) => "stale",
        Some(_) => "someone else's",
        None => "missing",
    };
    expected().change(state, replace(found, Some(rendered)))
}

fn plan_file(found: Option<&str>, derived: &DerivedTopology) -> Option<Decision> {
    let has_ours = found.is_some_and(is_ours);
    Some(match derived {
        DerivedTopology::NoGpu if has_ours => {
            Expectation::of_host(SettingId::TopologyFile, "absent, with no GPU")
                .change("present", replace(found, None))
        }
        DerivedTopology::NoGpu => return None,
        DerivedTopology::NoNic(_) if found.is_none() => return None,
        // No file is better than a stale one.
        DerivedTopology::Misfit(why) | DerivedTopology::TooLarge(why) if has_ours => expected()
            .change("stale", replace(found, None))
            .with_note(why),
        DerivedTopology::Misfit(why) => expected().unfixable("unusable").with_note(why),
        DerivedTopology::TooLarge(why) => expected().warn("", why),
        DerivedTopology::Unpaired(rendered) if found == Some(rendered) => expected().warn(
            "current",
            "locality is unknown on a flat PCI tree; set [topology] template or groups",
        ),
        DerivedTopology::NoNic(rendered)
        | DerivedTopology::Unpaired(rendered)
        | DerivedTopology::Paired(rendered) => plan_content(found, rendered),
    })
}

impl Setting for TopologyFile {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn plan_host(&self, input: Input) -> Vec<Decision> {
        let state = &input.snapshot.host.topology;
        let has_gpu = state.derived != DerivedTopology::NoGpu;
        let found = match &state.file {
            Reading::Value(found) => found.as_deref(),
            unread if has_gpu => return vec![expected().unread(unread)],
            _ => None,
        };
        if has_gpu
            && found.is_some_and(|text| !is_ours(text))
            && !input.config.file.topology.overwrite
        {
            let why = "someone else wrote it; set [topology] overwrite = true to replace it";
            return vec![expected().not_applicable(why)];
        }
        Vec::from_iter(plan_file(found, &state.derived))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::snapshot::Snapshot;
    use crate::agent::engine::tests::examples::{decide, host, writes};
    use crate::types::paths;

    fn gpu_host(file: &str) -> Snapshot {
        let mut snapshot = host(1);
        snapshot.host.topology.file = Reading::Value(Some(file.into()));
        snapshot.host.topology.derived = DerivedTopology::Paired("new".into());
        snapshot
    }

    #[test]
    fn our_old_file_is_replaced_and_another_tools_only_on_request() {
        let new = [Write::Topology(Some("new".into()))];
        assert_eq!(
            writes(&gpu_host(paths::WRITTEN_BY_US), "", SettingId::TopologyFile),
            new
        );
        assert_eq!(writes(&gpu_host("theirs"), "", SettingId::TopologyFile), []);
        assert_eq!(
            writes(
                &gpu_host("theirs"),
                "topology.overwrite = true",
                SettingId::TopologyFile
            ),
            new
        );
    }

    #[test]
    fn our_file_goes_when_no_right_one_can_be_written() {
        let mut snapshot = gpu_host(paths::WRITTEN_BY_US);
        for derived in [DerivedTopology::NoGpu, DerivedTopology::Misfit("no".into())] {
            snapshot.host.topology.derived = derived;
            assert_eq!(
                writes(&snapshot, "", SettingId::TopologyFile),
                [Write::Topology(None)]
            );
        }
    }

    #[test]
    fn a_file_that_cannot_be_read_is_not_taken_for_missing() {
        let mut snapshot = gpu_host("");
        snapshot.host.topology.file = Reading::Failed("denied".into());
        assert_eq!(
            decide(&snapshot, "", SettingId::TopologyFile).verdict,
            Verdict::Unknown
        );
    }
}
