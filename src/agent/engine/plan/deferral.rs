//! Holds back the changes that would disturb running jobs. This module is pure.

use super::decision::{Decision, Timing, Verdict};
use super::nic::Nic;
use crate::agent::config::Config;
use crate::agent::engine::options::Options;
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::types::text;

/// For this long after a boot, the first pass waits for nobody.
const BOOT_SECONDS: u64 = 600;

pub fn may_disrupt(snapshot: &Snapshot, config: &Config, options: Options) -> bool {
    let last_boot = &snapshot.memory.boot_id;
    let is_first_pass_after_boot = !last_boot.is_empty()
        && *last_boot != snapshot.boot_id
        && snapshot.uptime_seconds < BOOT_SECONDS;
    options.disrupt || config.file.service.allow_disruption || is_first_pass_after_boot
}

/// Defers those of one NIC's changes that must wait, unless the NIC is known to be idle.
pub fn wait_for_jobs(snapshot: &Snapshot, nic: &Nic, decisions: &mut [Decision]) {
    let why = match &snapshot.interface(nic.link.index).busy_queue_pairs {
        Reading::Value(0) => return,
        Reading::Value(pairs) => format!("{} in use", text::count(*pairs, "queue pair")),
        Reading::Failed(error) => format!("cannot tell whether jobs use it ({error})"),
        _ => "cannot tell whether jobs use it".into(),
    };
    let must_wait = |decision: &Decision| {
        decision
            .due_change()
            .is_some_and(|change| change.timing == Timing::WhenIdle)
    };
    // A new DSCP without its PFC would leave RoCE on a lossy priority.
    let qos_waits = decisions
        .iter()
        .any(|decision| decision.subject.setting.is_qos() && must_wait(decision));
    for decision in decisions {
        if let Some(change) = decision.due_change()
            && (must_wait(decision) || (qos_waits && decision.subject.setting.is_qos()))
        {
            decision.verdict = Verdict::Deferred(change.clone());
            decision.note = Some(format!(
                "deferred: {why}; `rdma-agent apply --disrupt` applies it now"
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::config::setting::SettingId;
    use crate::agent::engine::tests::examples::{decide, host};

    fn is_deferred(snapshot: &Snapshot, config: &str) -> bool {
        let decision = decide(
            snapshot,
            &format!("{config}\nlink.mtu = 4200"),
            SettingId::Mtu,
        );
        matches!(decision.verdict, Verdict::Deferred(_))
    }

    #[test]
    fn only_a_nic_that_is_known_to_be_idle_is_disturbed() {
        let mut snapshot = host(1);
        assert!(!is_deferred(&snapshot, ""));
        for jobs in [
            Reading::Value(2),
            Reading::Failed("no".into()),
            Reading::NotRead,
        ] {
            snapshot.rail_mut(1).busy_queue_pairs = jobs;
            assert!(is_deferred(&snapshot, ""));
        }
        assert!(!is_deferred(&snapshot, "service.allow_disruption = true"));
    }

    #[test]
    fn a_busy_nics_qos_waits_as_a_whole_and_only_for_what_bounces_the_link() {
        let mut snapshot = host(1);
        snapshot.rail_mut(1).busy_queue_pairs = Reading::Value(2);
        snapshot.dcb_mut(1).dscp_map.insert((40, 5));
        let waits = |config, setting| {
            matches!(
                decide(&snapshot, config, setting).verdict,
                Verdict::Deferred(_)
            )
        };
        for setting in [SettingId::Pfc, SettingId::Trust, SettingId::Tos] {
            assert!(waits("qos.dscp = 26\nqos.pfc = [3]", setting), "{setting}");
        }
        assert!(!waits("qos.dscp = 26\nlink.mtu = 4200", SettingId::Trust));
    }

    #[test]
    fn the_first_pass_after_a_boot_waits_for_nobody_unless_it_is_late() {
        let mut snapshot = host(1);
        snapshot.rail_mut(1).busy_queue_pairs = Reading::Value(2);
        snapshot.memory.boot_id = "an earlier boot".into();
        assert!(is_deferred(&snapshot, ""));
        snapshot.uptime_seconds = 30;
        assert!(!is_deferred(&snapshot, ""));
    }
}
