//! Decides priority flow control, and the cable length that sizes its buffers.

use super::ets;
use crate::agent::config::Config;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::memory::Memory;
use crate::agent::engine::plan::decision::{Decision, Expectation};
use crate::agent::engine::plan::nic::{Nic, Port};
use crate::agent::engine::plan::qos::{self, first_dcb, judge_dcb};
use crate::agent::engine::plan::setting::{Captured, Input, Setting};
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::agent::engine::write::Write;
use crate::host::driver::QosWrite;
use crate::sys::ethtool::Pause;
use crate::sys::netlink::dcb;
use crate::types::{priorities_in, text};

const DEFAULT_CABLE_METRES: u16 = 7;

pub struct Pfc;

fn describe(mask: u8) -> String {
    if mask == 0 {
        return "off".into();
    }
    format!("priority {}", text::join(priorities_in(mask), ","))
}

/// The global pause that the port gets back when PFC goes off, since PFC took it away.
fn pause_without_pfc(snapshot: &Snapshot, port: &Port) -> Option<Pause> {
    let rules = &port.driver.qos;
    let found = snapshot.interface(port.link.index).pause.value();
    let remembered = snapshot.memory.pause_before_pfc.get(&port.target.id);
    match found.or(remembered) {
        _ if !rules.pfc_clears_pause => None,
        None if rules.pause_is_on_at_first => Some(Pause::ON),
        known => known.copied(),
    }
}

fn judge_mask(
    snapshot: &Snapshot,
    (nic, port): (&Nic, &Port),
    expected: Expectation,
    (found, wanted): (dcb::Pfc, u8),
) -> Decision {
    let shown = describe(found.enabled);
    if let Some(why) = ets::obstacle_to_pfc(snapshot, nic, port, wanted) {
        if wanted == 0 {
            return expected.warn(shown, why);
        }
        return expected.unfixable(shown).with_note(why);
    }
    if found.enabled == wanted {
        return expected.correct(shown);
    }
    if let Reading::Failed(why) = &snapshot.interface(port.link.index).pause
        && port.driver.qos.pfc_clears_pause
    {
        return expected.unknown(format!("global pause could not be put back: {why}"));
    }
    let writes_for = |mask| {
        let mut writes = vec![Write::Pfc(mask)];
        if mask == 0 {
            writes.extend(pause_without_pfc(snapshot, port).map(Write::Pause));
        }
        writes
    };
    let (writes, undo) = (writes_for(wanted), writes_for(found.enabled));
    expected.change(shown, qos::change(port, QosWrite::Pfc, writes, undo))
}

fn plan_mask(snapshot: &Snapshot, nic: &Nic, port: &Port, wanted: u8) -> Decision {
    let expected = Expectation::of_nic(&port.target, SettingId::Pfc, describe(wanted));
    let judge = |expected, found| judge_mask(snapshot, (nic, port), expected, (found, wanted));
    judge_dcb(snapshot, port, expected, |dcb| dcb.pfc, judge)
}

fn plan_cable_length(snapshot: &Snapshot, port: &Port, metres: u16) -> Decision {
    let expected = Expectation::of_nic(&port.target, SettingId::CableLength, metres);
    judge_dcb(
        snapshot,
        port,
        expected,
        |dcb| dcb.pfc,
        |expected, pfc| {
            if !port.driver.qos.has_cable_length {
                return expected.not_applicable("only mlx5 takes a cable length");
            }
            if pfc.delay == 0 {
                return expected.not_applicable("the adapter has no buffer control");
            }
            expected
                .compare(pfc.delay, metres, Write::CableLength)
                .with_note("it has no effect until the buffers are set, as by `dcb buffer set`")
        },
    )
}

impl Setting for Pfc {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let qos = &nic.settings.qos;
        let mut decisions = Vec::new();
        for port in nic.ethernet_ports() {
            if let Some(mask) = nic.settings.qos.pfc_mask() {
                decisions.push(plan_mask(input.snapshot, nic, port, mask));
            }
            if let Some(metres) = qos.cable_length {
                decisions.push(plan_cable_length(input.snapshot, port, metres.get() as u16));
            }
        }
        decisions
    }

    fn remember(&self, input: Input, memory: &mut Memory) {
        for port in input.selection.managed.iter().flat_map(|nic| &nic.ports) {
            if let Reading::Value(pause) = input.snapshot.interface(port.link.index).pause {
                let id = port.target.id.clone();
                memory.pause_before_pfc.insert(id, pause);
            }
        }
    }

    fn capture(&self, snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        let Some(pfc) = first_dcb(snapshot, nic).and_then(|dcb| dcb.pfc) else {
            return;
        };
        if pfc.enabled != 0 {
            keys.set("qos.pfc", priorities_in(pfc.enabled));
        }
        let in_metres = nic
            .ports
            .iter()
            .all(|port| port.driver.qos.has_cable_length);
        if in_metres && (1..1000).contains(&pfc.delay) && pfc.delay != DEFAULT_CABLE_METRES {
            keys.set("qos.cable_length", pfc.delay);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::{Change, Verdict};
    use crate::agent::engine::tests::examples::{decide, host, remember, writes};

    #[test]
    fn a_new_mask_waits_for_jobs_since_it_bounces_the_link() {
        let decision = decide(&host(1), "qos.pfc = [3, 5]", SettingId::Pfc);
        assert_eq!(
            decision.change(),
            Some(&Change::when_idle(
                [Write::Pfc(0x28)],
                [Write::Pfc(0), Write::Pause(Pause::ON)]
            ))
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
    fn turning_pfc_off_brings_back_the_pause_that_was_there_before_it() {
        let mut snapshot = host(1);
        let rx_only = Pause {
            tx: false,
            ..Pause::ON
        };
        snapshot.rail_mut(1).pause = Reading::Value(rx_only);
        remember(&mut snapshot, "qos.pfc = [3]");
        snapshot.rail_mut(1).pause = Reading::NotRead;
        snapshot.dcb_mut(1).pfc.as_mut().unwrap().enabled = 0x08;
        assert_eq!(
            writes(&snapshot, "qos.pfc = []", SettingId::Pfc),
            [Write::Pfc(0), Write::Pause(rx_only)]
        );
    }

    #[test]
    fn only_mlx5_takes_a_cable_length() {
        let mut snapshot = host(1);
        let config = "qos.cable_length = 100";
        let note = decide(&snapshot, config, SettingId::CableLength).note;
        assert!(note.unwrap().contains("no effect"));
        snapshot.set_driver(1, "ice");
        assert_eq!(writes(&snapshot, config, SettingId::CableLength), []);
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
