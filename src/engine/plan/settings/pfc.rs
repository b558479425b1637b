//! Decides priority flow control, and the cable length that sizes its buffers.

use crate::config::Config;
use crate::config::setting::SettingId;
use crate::engine::plan::decision::{Change, Decision, Expectation};
use crate::engine::plan::nic::{Nic, Port};
use crate::engine::plan::setting::{Captured, Input, Setting, first_dcb, judge_dcb};
use crate::engine::snapshot::Snapshot;
use crate::engine::write::Write;
use crate::types::text;

const DEFAULT_CABLE_METRES: u16 = 7;

pub struct Pfc;

fn priorities(mask: u8) -> Vec<u8> {
    (0..8)
        .filter(|priority| mask & (1 << priority) != 0)
        .collect()
}

fn describe(mask: u8) -> String {
    if mask == 0 {
        return "off".into();
    }
    format!("priority {}", text::join(priorities(mask), ","))
}

fn plan_mask(snapshot: &Snapshot, port: &Port, wanted: u8) -> Decision {
    let expected = Expectation::of_nic(&port.target, SettingId::Pfc, describe(wanted));
    judge_dcb(
        snapshot,
        port,
        expected,
        |dcb| dcb.pfc,
        |expected, pfc| {
            if pfc.enabled == wanted {
                return expected.correct(describe(wanted));
            }
            // mlx5 takes the link down and up for this.
            let change = Change::when_idle([Write::Pfc(wanted)], [Write::Pfc(pfc.enabled)]);
            expected.change(describe(pfc.enabled), change)
        },
    )
}

fn plan_cable_length(snapshot: &Snapshot, port: &Port, metres: u16) -> Decision {
    let expected = Expectation::of_nic(&port.target, SettingId::CableLength, metres);
    judge_dcb(
        snapshot,
        port,
        expected,
        |dcb| dcb.pfc,
        |expected, pfc| {
            if pfc.delay == 0 {
                return expected.not_applicable("the adapter has no buffer control");
            }
            expected.compare(pfc.delay, metres, Write::CableLength)
        },
    )
}

impl Setting for Pfc {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let qos = &nic.settings.qos;
        let mut decisions = Vec::new();
        for port in nic.ethernet_ports() {
            if let Some(priorities) = &qos.pfc {
                let mask = priorities.iter().map(|priority| 1 << priority.byte()).sum();
                decisions.push(plan_mask(input.snapshot, port, mask));
            }
            if let Some(metres) = qos.cable_length {
                decisions.push(plan_cable_length(input.snapshot, port, metres.get() as u16));
            }
        }
        decisions
    }

    fn capture(&self, snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        let Some(pfc) = first_dcb(snapshot, nic).and_then(|dcb| dcb.pfc) else {
            return;
        };
        if pfc.enabled != 0 {
            keys.set("qos.pfc", priorities(pfc.enabled));
        }
        if (1..1000).contains(&pfc.delay) && pfc.delay != DEFAULT_CABLE_METRES {
            keys.set("qos.cable_length", pfc.delay);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::decision::Verdict;
    use crate::engine::testing::{decide, host, writes};

    #[test]
    fn a_new_mask_waits_for_jobs_since_it_bounces_the_link() {
        let decision = decide(&host(1), "qos.pfc = [3, 5]", SettingId::Pfc);
        assert_eq!(
            decision.change(),
            Some(&Change::when_idle([Write::Pfc(0x28)], [Write::Pfc(0)]))
        );
        assert_eq!(
            (&*decision.found, &*decision.wanted),
            ("off", "priority 3,5")
        );
        assert_eq!(
            decide(&host(1), "qos.pfc = []", SettingId::Pfc).verdict,
            Verdict::Correct
        );
    }

    #[test]
    fn the_cable_length_needs_buffer_control() {
        let mut snapshot = host(1);
        let config = "qos.cable_length = 100";
        assert_eq!(
            writes(&snapshot, config, SettingId::CableLength),
            [Write::CableLength(100)]
        );
        snapshot.dcb_mut(1).pfc.as_mut().unwrap().delay = 0;
        assert_eq!(
            decide(&snapshot, config, SettingId::CableLength).verdict,
            Verdict::NotApplicable
        );
    }
}
