//! Reports whether each NIC's gateways answer.
//!
//! One that has answered and has stopped is a failure. One that has never answered is a warning.

use crate::agent::config::setting::SettingId;
use crate::agent::engine::memory::{Answer, Memory};
use crate::agent::engine::plan::decision::{Decision, Expectation};
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::plan::setting::{Input, Setting};
use crate::agent::engine::snapshot::Reading;
use crate::sys::netlink::neighbour::Neighbour;
use std::net::IpAddr;

/// Bounds the memory on a host whose DHCP server keeps changing the router.
const MOST_REMEMBERED: usize = 8;

pub struct Gateway;

/// What is known of a gateway, given the kernel's entry and what was known before. While a request
/// is on its way, the last answer stands.
pub fn answer(neighbour: Neighbour, before: Option<Answer>) -> Option<Answer> {
    match neighbour {
        Neighbour::Reachable | Neighbour::Stale => Some(Answer::Answering),
        Neighbour::Silent => before.and(Some(Answer::Silent)),
        Neighbour::Unasked | Neighbour::Resolving | Neighbour::Static => before,
    }
}

fn plan_gateway(
    input: Input,
    nic: &Nic,
    gateway: IpAddr,
    reading: &Reading<Neighbour>,
) -> Decision {
    let setting = SettingId::of_gateway(gateway);
    Expectation::of_nic(&nic.target, setting, "answering").judge(reading, |expected, neighbour| {
        if *neighbour == Neighbour::Static {
            return expected.not_applicable(format!(
                "{gateway} has a static entry in `ip neigh`, so the agent cannot test whether \
                 it answers"
            ));
        }
        match answer(
            *neighbour,
            input.snapshot.memory.answer_of(&nic.target.id, gateway),
        ) {
            Some(Answer::Answering) => expected.correct("answering").with_note(gateway),
            Some(Answer::Silent) => expected.unfixable("silent").with_note(format!(
                "{gateway} has stopped answering; check the switch port and its VLAN"
            )),
            None => expected.warn(
                "silent",
                format!("{gateway} has never answered; check the address in [routing]"),
            ),
        }
    })
}

impl Setting for Gateway {
    /// The snapshot has gateways only for a NIC that is up and has a carrier.
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let state = input.snapshot.interface(nic.link.index);
        if let Some(why) = &state.why_no_lease
            && nic.link.carrier
            && !state.gateways.keys().any(IpAddr::is_ipv4)
        {
            let expected = Expectation::of_nic(&nic.target, SettingId::Gateway, "answering");
            return vec![expected.unknown(format!("{why}; or set [routing] gateway"))];
        }
        state
            .gateways
            .iter()
            .map(|(gateway, reading)| plan_gateway(input, nic, *gateway, reading))
            .collect()
    }

    fn remember(&self, input: Input, memory: &mut Memory) {
        for nic in &input.selection.managed {
            let gateways = &input.snapshot.interface(nic.link.index).gateways;
            for (gateway, reading) in gateways {
                let before = memory.answer_of(&nic.target.id, *gateway);
                let Some(now) = reading
                    .value()
                    .and_then(|neighbour| answer(*neighbour, before))
                else {
                    continue;
                };
                let known = memory.gateways.entry(nic.target.id.clone()).or_default();
                known.insert(*gateway, now);
                if known.len() > MOST_REMEMBERED {
                    known.retain(|address, _| gateways.contains_key(address));
                }
            }
        }
        memory
            .gateways
            .retain(|id, _| input.selection.slots.contains_key(id));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::tests::examples::{decide, host, remember};

    #[test]
    fn silence_is_a_failure_only_after_an_answer_and_lasts_until_the_next() {
        let mut snapshot = host(1);
        let story = [
            (Neighbour::Silent, Verdict::Warn),
            (Neighbour::Reachable, Verdict::Correct),
            (Neighbour::Unasked, Verdict::Correct),
            (Neighbour::Silent, Verdict::Unfixable),
            (Neighbour::Resolving, Verdict::Unfixable),
            (Neighbour::Reachable, Verdict::Correct),
            (Neighbour::Static, Verdict::NotApplicable),
        ];
        for (neighbour, verdict) in story {
            snapshot
                .rail_mut(1)
                .gateways
                .insert([10, 1, 0, 1].into(), Reading::Value(neighbour));
            assert_eq!(
                decide(&snapshot, "", SettingId::Gateway).verdict,
                verdict,
                "{neighbour:?}"
            );
            remember(&mut snapshot, "");
        }
    }
}
