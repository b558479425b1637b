//! Decides which congestion-control algorithm the firmware runs, and its parameters.

use crate::agent::config::Config;
use crate::agent::config::schema::Congestion;
use crate::agent::config::setting::SettingId;
use crate::agent::config::values::Algorithm as Choice;
use crate::agent::engine::options::Lane;
use crate::agent::engine::plan::decision::{Change, Decision, Expectation};
use crate::agent::engine::plan::nic::{Nic, Port};
use crate::agent::engine::plan::setting::{Captured, Input, Setting};
use crate::agent::engine::snapshot::{AlgorithmSlots, DCQCN_SLOT, Firmware};
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::agent::engine::write::Write;
use crate::types::text;

pub struct Algorithm;

fn enabled(slots: &AlgorithmSlots) -> Vec<u8> {
    slots
        .iter()
        .filter(|(_, on)| **on)
        .map(|(slot, _)| *slot)
        .collect()
}

fn describe(slots: &[u8]) -> String {
    if slots.is_empty() {
        return "no algorithm".into();
    }
    let name = |slot: &u8| match *slot {
        DCQCN_SLOT => "dcqcn".into(),
        other => format!("programmable slot {other}"),
    };
    text::join(slots.iter().map(name), " and ")
}

/// Enables before it disables, so that traffic is never without an algorithm.
fn switch(from: &[u8], to: &[u8]) -> Vec<Write> {
    let mut writes = Vec::new();
    for &slot in to.iter().filter(|slot| !from.contains(slot)) {
        writes.push(Write::Algorithm {
            slot,
            enabled: true,
        });
    }
    for &slot in from.iter().filter(|slot| !to.contains(slot)) {
        writes.push(Write::Algorithm {
            slot,
            enabled: false,
        });
    }
    writes
}

fn expect(port: &Port, wanted: impl std::fmt::Display) -> Expectation {
    Expectation::of_nic(&port.target, SettingId::Algorithm, wanted)
}

/// Decides that the slots of `goal`, and no others, are enabled.
fn plan_slots(port: &Port, running: &[u8], goal: &[u8]) -> Decision {
    let expected = expect(port, describe(goal));
    if running == goal {
        return expected.correct(describe(running));
    }
    let change = Change::now(switch(running, goal), switch(goal, running));
    let decision = expected.change(describe(running), change);
    if running.is_empty() {
        return decision
            .with_note("programmable congestion control is on with no algorithm enabled");
    }
    decision
}

fn plan_programmable(port: &Port, slot: u8, slots: &AlgorithmSlots) -> Decision {
    let running = enabled(slots);
    if slots.contains_key(&slot) {
        return plan_slots(port, &running, &[slot]);
    }
    let expected = expect(port, describe(&[slot]));
    let decision = if slots.is_empty() {
        expected.unfixable("dcqcn")
    } else if running.is_empty() && slots.contains_key(&DCQCN_SLOT) {
        // DCQCN is better than no algorithm while the wanted one is missing.
        let stopgap = Change::now(switch(&[], &[DCQCN_SLOT]), switch(&[DCQCN_SLOT], &[]));
        expected.change(describe(&running), stopgap)
    } else {
        expected.unfixable(describe(&running))
    };
    decision.with_note(format!(
        "slot {slot} is empty; load the algorithm with its vendor's tool"
    ))
}

/// Without USER_PROGRAMMABLE_CC, the slots hold the firmware's own algorithms. Stock firmware has
/// slot 0 enabled beside DCQCN, and runs DCQCN also when no slot is enabled.
fn plan_built_in(expected: Expectation, wanted: Choice, slots: &AlgorithmSlots) -> Decision {
    let running = enabled(slots);
    let is_dcqcn = running.is_empty() || running.contains(&DCQCN_SLOT);
    let found = if is_dcqcn {
        "dcqcn".into()
    } else {
        format!("built-in slot {}", text::join(&running, " and "))
    };
    match wanted {
        Choice::Programmable => expected.unfixable(found).with_note(
            "USER_PROGRAMMABLE_CC is off; turn it on with mlxconfig, reset the firmware, and load \
             the algorithm",
        ),
        Choice::Dcqcn if !is_dcqcn => {
            let change = Change::now(switch(&[], &[DCQCN_SLOT]), switch(&[DCQCN_SLOT], &[]));
            expected.change(found, change)
        }
        _ => expected.correct(found),
    }
}

fn plan_choice(port: &Port, wanted: &Congestion, firmware: &Firmware) -> Decision {
    let slot = wanted.slot_or_first();
    let expected = match wanted.algorithm {
        Choice::Programmable => expect(port, describe(&[slot])),
        other => expect(port, text::name_of(other)),
    };
    if let Some(why) = port.why_no_firmware_settings() {
        return expected.not_applicable(why);
    }
    let unreachable = firmware.algorithms.if_unreachable();
    // `auto` asks for no particular algorithm, and nothing suggests that the NIC has none.
    if let Some(why) = unreachable.or(firmware.is_programmable.if_unreachable())
        && wanted.algorithm == Choice::Auto
    {
        return expected.warn("", why);
    }
    expected.judge(&firmware.algorithms, |expected, slots| {
        let running = enabled(slots);
        match &firmware.is_programmable {
            Reading::Value(false) => return plan_built_in(expected, wanted.algorithm, slots),
            Reading::Failed(error) | Reading::Unreachable(error)
                if wanted.algorithm != Choice::Auto || running.is_empty() =>
            {
                return expected.unknown(format!("USER_PROGRAMMABLE_CC cannot be read: {error}"));
            }
            _ => {}
        }
        if wanted.algorithm == Choice::Programmable {
            return plan_programmable(port, slot, slots);
        }
        if slots.is_empty() {
            return expected.correct("dcqcn");
        }
        let goal = match wanted.algorithm {
            Choice::Auto if !running.is_empty() => running.clone(),
            Choice::Auto if wanted.slot.is_some() && slots.contains_key(&slot) => vec![slot],
            _ => vec![DCQCN_SLOT],
        };
        plan_slots(port, &running, &goal)
    })
}

/// The parameters were read only if the slot holds an algorithm.
fn plan_parameters(port: &Port, wanted: &Congestion, firmware: &Firmware) -> Vec<Decision> {
    let slot = wanted.slot_or_first();
    let mut decisions = Vec::new();
    for (index, &value) in &wanted.parameters {
        let index = index.0;
        let Some(reading) = firmware.parameters.get(&index) else {
            continue;
        };
        let expected =
            Expectation::of_nic(&port.target, SettingId::AlgorithmParameter(index), value);
        decisions.push(expected.judge(reading, |expected, found| {
            expected.compare(*found, value, |value| Write::AlgorithmParameter {
                slot,
                index,
                value,
            })
        }));
    }
    decisions
}

/// The slot of the programmable algorithm that the NIC runs. An error means that it may run one.
pub fn programmable_slot(snapshot: &Snapshot, nic: &Nic) -> Result<Option<u8>, String> {
    let Some(port) = nic.first_adapter() else {
        return Ok(None);
    };
    let firmware = &snapshot.interface(port.link.index).firmware;
    let Reading::Value(slots) = &firmware.algorithms else {
        return Err(firmware.algorithms.why_no_value().into());
    };
    let slot = enabled(slots).into_iter().find(|slot| *slot != DCQCN_SLOT);
    match (slot, &firmware.is_programmable) {
        (None, _) | (_, Reading::Value(false)) => Ok(None),
        (slot, Reading::Value(true)) => Ok(slot),
        (_, unread) => Err(unread.why_no_value().into()),
    }
}

impl Setting for Algorithm {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let wanted = &nic.settings.congestion;
        if wanted.algorithm == Choice::Unmanaged {
            return Vec::new();
        }
        let mut decisions = Vec::new();
        for port in nic.ethernet_ports() {
            let firmware = &input.snapshot.interface(port.link.index).firmware;
            decisions.push(plan_choice(port, wanted, firmware));
            decisions.extend(plan_parameters(port, wanted, firmware));
        }
        decisions
    }

    /// With `auto` and the slot, the algorithm is enabled again if it survives a reboot, and DCQCN
    /// takes over if it does not.
    fn capture(&self, snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        if let Ok(Some(slot)) = programmable_slot(snapshot, nic) {
            keys.set("congestion.algorithm", "auto");
            keys.set("congestion.slot", slot);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::tests::examples::{decide, host, writes};

    const ON: bool = true;
    const OFF: bool = false;

    /// Whether the decision is correct, and the slots that it switches.
    fn switched(
        choice: &str,
        slots: &[(u8, bool)],
        is_programmable: bool,
    ) -> (bool, Vec<(u8, bool)>) {
        let mut snapshot = host(1);
        let firmware = &mut snapshot.rail_mut(1).firmware;
        firmware.algorithms = Reading::Value(slots.iter().copied().collect());
        firmware.is_programmable = Reading::Value(is_programmable);
        let config = format!("congestion.algorithm = '{choice}'");
        let mut switched = Vec::new();
        for write in writes(&snapshot, &config, SettingId::Algorithm) {
            if let Write::Algorithm { slot, enabled } = write {
                switched.push((slot, enabled));
            }
        }
        (
            decide(&snapshot, &config, SettingId::Algorithm).verdict == Verdict::Correct,
            switched,
        )
    }

    #[test]
    fn auto_keeps_what_works_and_repairs_no_algorithm() {
        assert_eq!(
            switched("auto", &[(0, ON), (15, OFF)], true),
            (true, vec![])
        );
        assert_eq!(
            switched("auto", &[(0, OFF), (15, OFF)], true),
            (false, vec![(15, ON)])
        );
        assert_eq!(
            switched("auto", &[(0, OFF), (15, OFF)], false),
            (true, vec![])
        );
    }

    #[test]
    fn stock_firmwares_slot_0_is_no_loaded_program() {
        let stock = [(0, ON), (15, ON)];
        assert_eq!(switched("dcqcn", &stock, false), (true, vec![]));
        assert_eq!(switched("programmable", &stock, false), (false, vec![]));
        let only_built_in = [(0, ON), (15, OFF)];
        assert_eq!(switched("dcqcn", &only_built_in, false).1, [(15, ON)]);

        let mut snapshot = host(1);
        let firmware = &mut snapshot.rail_mut(1).firmware;
        firmware.algorithms = Reading::Value(stock.into());
        firmware.is_programmable = Reading::Value(false);
        assert_eq!(
            crate::agent::engine::tests::examples::captured(&snapshot),
            ""
        );
    }

    #[test]
    fn enables_before_it_disables() {
        assert_eq!(
            switched("programmable", &[(0, OFF), (15, ON)], true).1,
            [(0, ON), (15, OFF)]
        );
        assert_eq!(
            switched("dcqcn", &[(0, ON), (15, OFF)], true).1,
            [(15, ON), (0, OFF)]
        );
    }

    #[test]
    fn an_empty_slot_fails_and_leaves_dcqcn_running() {
        assert_eq!(switched("programmable", &[(15, ON)], true), (false, vec![]));
        assert_eq!(
            switched("programmable", &[(15, OFF)], true),
            (false, vec![(15, ON)])
        );
    }

    #[test]
    fn firmware_out_of_reach_is_a_warning_only_under_auto() {
        let mut snapshot = host(1);
        snapshot.rail_mut(1).firmware.algorithms = Reading::Unreachable("lockdown".into());
        let with = |choice| {
            decide(
                &snapshot,
                &format!("congestion.algorithm = '{choice}'"),
                SettingId::Algorithm,
            )
        };
        assert_eq!(
            (with("auto").verdict, with("dcqcn").verdict),
            (Verdict::Warn, Verdict::Unknown)
        );
    }

    #[test]
    fn a_parameter_is_written_to_the_configured_slot() {
        let mut snapshot = host(1);
        snapshot
            .rail_mut(1)
            .firmware
            .parameters
            .insert(1, Reading::Value(7));
        let config =
            "congestion = { algorithm = 'programmable', slot = 2, parameters = { 1 = 500 } }";
        let write = Write::AlgorithmParameter {
            slot: 2,
            index: 1,
            value: 500,
        };
        assert_eq!(
            writes(&snapshot, config, SettingId::AlgorithmParameter(1)),
            [write]
        );
    }
}
