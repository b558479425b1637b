//! Decides the traffic class and RoCE version that connections get by default.

use crate::agent::config::Config;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::plan::decision::{Change, Decision, Expectation};
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::plan::setting::{Captured, Input, Setting};
use crate::agent::engine::snapshot::RdmaCmDefaults;
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::agent::engine::write::Write;
use crate::agent::engine::write::{RDMA_CM_MODE, RDMA_CM_TOS};

use crate::types::{Span, dscp_of};

const ROCE_V2: &str = "RoCE v2";

pub struct TrafficClass;

/// The traffic class that the NIC has been given, if any.
pub fn live_tos(snapshot: &Snapshot, nic: &Nic) -> Option<u8> {
    let state = snapshot.interface(nic.link.index);
    let tos = match state.ofed_traffic_class {
        Reading::Value(Some(tos)) => tos,
        _ => state.rdma_cm.value()?.tos.parse().ok()?,
    };
    Some(tos).filter(|tos| *tos != 0)
}

/// The NIC rewrites the ECN bits, so only the DSCP is compared.
fn judge_tos(expected: Expectation, found: Option<u8>, wanted: u8, change: Change) -> Decision {
    match found {
        Some(tos) if dscp_of(tos) == dscp_of(wanted) => expected.correct(tos),
        Some(tos) => expected.change(tos, change),
        None => expected.change("unset", change),
    }
}

fn rdma_cm_change(file: &str, wanted: &str, found: &str) -> Change {
    let write = |value: &str| Write::RdmaCm {
        file: file.into(),
        value: value.into(),
    };
    Change::now([write(wanted)], [write(found)])
}

fn judge_mode(expected: Expectation, found: &RdmaCmDefaults) -> Decision {
    if found.mode == ROCE_V2 {
        return expected.correct(ROCE_V2);
    }
    expected.change(
        &found.mode,
        rdma_cm_change(RDMA_CM_MODE, ROCE_V2, &found.mode),
    )
}

impl Setting for TrafficClass {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let Some(tos) = nic.settings.qos.tos() else {
            return Vec::new();
        };
        let expected_tos = Expectation::of_nic(&nic.target, SettingId::Tos, tos);
        let expected_mode = Expectation::of_nic(&nic.target, SettingId::RoceMode, ROCE_V2);
        if let Some(why) = nic.why_no_roce() {
            return vec![
                expected_tos.not_applicable(why),
                expected_mode.not_applicable(why),
            ];
        }
        let state = input.snapshot.interface(nic.link.index);
        let mut decisions = vec![
            expected_tos.judge(&state.rdma_cm, |expected, found| {
                let change = rdma_cm_change(RDMA_CM_TOS, &tos.to_string(), &found.tos);
                judge_tos(expected, found.tos.parse().ok(), tos, change)
            }),
            expected_mode.judge(&state.rdma_cm, judge_mode),
        ];
        if let Some(age) = state.rdma_cm.value().and_then(|found| found.age) {
            for decision in &mut decisions {
                decision.note = Some(format!("as a pass read it {} ago", Span::seconds(age)));
            }
        }
        if let Reading::Value(found) = state.ofed_traffic_class {
            let expected = Expectation::of_nic(&nic.target, SettingId::TrafficClass, tos);
            let change = Change::now(
                [Write::TrafficClass(Some(tos))],
                [Write::TrafficClass(found)],
            );
            decisions.push(judge_tos(expected, found, tos, change));
        }
        decisions
    }

    fn capture(&self, snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        if let Some(tos) = live_tos(snapshot, nic) {
            keys.set("qos.dscp", dscp_of(tos));
            keys.set("qos.ecn_bits", tos & 3);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::tests::examples::{decide, decisions, host};
    use crate::host::rdma::Transport;

    #[test]
    fn the_dscp_and_ecn_bits_are_written_and_only_the_dscp_is_compared() {
        let mut snapshot = host(1);
        let decision = decide(&snapshot, "qos.dscp = 26", SettingId::Tos);
        assert_eq!(
            decision.change(),
            Some(&rdma_cm_change(RDMA_CM_TOS, "106", "0"))
        );
        let defaults = RdmaCmDefaults {
            tos: "104".into(),
            mode: "IB/RoCE v1".into(),
            age: None,
        };
        snapshot.rail_mut(1).rdma_cm = Reading::Value(defaults);
        assert_eq!(
            decide(&snapshot, "qos.dscp = 26", SettingId::Tos).verdict,
            Verdict::Correct
        );
        let mode = decide(&snapshot, "qos.dscp = 26", SettingId::RoceMode);
        assert_eq!(
            mode.change(),
            Some(&rdma_cm_change(RDMA_CM_MODE, ROCE_V2, "IB/RoCE v1"))
        );
    }

    #[test]
    fn ofeds_class_is_decided_only_where_ofed_runs() {
        let mut snapshot = host(1);
        assert_eq!(
            decisions(&snapshot, "qos.dscp = 26", SettingId::TrafficClass),
            []
        );
        snapshot.rail_mut(1).ofed_traffic_class = Reading::Value(None);
        let decision = decide(&snapshot, "qos.dscp = 26", SettingId::TrafficClass);
        assert_eq!(decision.change().unwrap().undo, [Write::TrafficClass(None)]);
        let left_off = "unmanaged = ['qos.traffic_class']\nqos.dscp = 26";
        assert_eq!(decisions(&snapshot, left_off, SettingId::TrafficClass), []);
    }

    #[test]
    fn iwarp_and_a_switch_uplink_take_no_roce_defaults() {
        for transport in [Transport::Iwarp, Transport::SwitchUplink] {
            let mut snapshot = host(1);
            snapshot.rdma_ports[1].transport = transport;
            for setting in [SettingId::Tos, SettingId::RoceMode] {
                let decision = decide(&snapshot, "qos.dscp = 26", setting);
                assert_eq!(decision.verdict, Verdict::NotApplicable);
            }
        }
    }
}
