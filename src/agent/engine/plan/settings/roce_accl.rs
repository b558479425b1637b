//! Decides the loss-recovery and adaptive-routing switches of the ROCE_ACCL register.

use crate::agent::config::Config;
use crate::agent::config::setting::SettingId;
use crate::agent::config::values::Switch;
use crate::agent::engine::options::Lane;
use crate::agent::engine::plan::decision::{Change, Decision, Expectation};
use crate::agent::engine::plan::nic::{Nic, Port};
use crate::agent::engine::plan::setting::{Captured, Input, Setting};
use crate::agent::engine::snapshot::Snapshot;
use crate::agent::engine::write::Write;

/// The firmware's defaults vary, so a capture takes only those that vendors' agents turn on.
const CAPTURED: [Switch; 3] = [
    Switch::RoceTxWindowEn,
    Switch::AdaptiveRoutingForcedEn,
    Switch::SelectiveRepeatForcedEn,
];

pub struct RoceAccl;

fn describe(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

fn plan_switch(snapshot: &Snapshot, port: &Port, switch: Switch, wanted: bool) -> Decision {
    let expected = Expectation::of_nic(&port.target, SettingId::RoceAccl(switch), describe(wanted));
    if let Some(why) = port.why_no_firmware_settings() {
        return expected.not_applicable(why);
    }
    let write = |on| [Write::Accelerate { switch, on }];
    let reading = &snapshot.interface(port.link.index).firmware.switches;
    expected.judge(reading, |expected, switches| match switches.get(&switch) {
        Some(&found) if found == wanted => expected.correct(describe(found)),
        Some(&found) => expected.change(describe(found), Change::now(write(wanted), write(found))),
        None => expected.not_applicable("this firmware cannot configure it"),
    })
}

impl Setting for RoceAccl {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let mut decisions = Vec::new();
        for port in nic.ethernet_ports() {
            for (&switch, &on) in &nic.settings.roce_accl {
                decisions.push(plan_switch(input.snapshot, port, switch, on));
            }
        }
        decisions
    }

    fn capture(&self, snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        let Some(port) = nic.first_adapter() else {
            return;
        };
        let Some(switches) = snapshot
            .interface(port.link.index)
            .firmware
            .switches
            .value()
        else {
            return;
        };
        for switch in CAPTURED {
            if switches.get(&switch) == Some(&true) {
                keys.set(&SettingId::RoceAccl(switch).to_string(), true);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::snapshot::Reading;
    use crate::agent::engine::tests::examples::{decide, host, writes};

    #[test]
    fn a_switch_is_written_only_where_the_firmware_has_it() {
        let mut snapshot = host(1);
        let switch = Switch::RoceTxWindowEn;
        let config = "roce_accl.roce_tx_window_en = true";
        assert_eq!(
            decide(&snapshot, config, SettingId::RoceAccl(switch)).verdict,
            Verdict::NotApplicable
        );
        snapshot.rail_mut(1).firmware.switches = Reading::Value([(switch, false)].into());
        assert_eq!(
            writes(&snapshot, config, SettingId::RoceAccl(switch)),
            [Write::Accelerate { switch, on: true }]
        );
    }
}
