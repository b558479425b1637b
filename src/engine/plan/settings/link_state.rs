//! Reports links that are down. Bringing them up is for whoever owns their addresses.

use crate::config::setting::SettingId;
use crate::engine::plan::decision::{Decision, Expectation};
use crate::engine::plan::nic::Nic;
use crate::engine::plan::setting::{Input, Setting};
use crate::types::text;

pub struct LinkState;

impl Setting for LinkState {
    fn plan_nic(&self, _input: Input, nic: &Nic) -> Vec<Decision> {
        let expected = Expectation::of_nic(&nic.target, SettingId::LinkState, "up");
        let down: Vec<_> = nic
            .ports
            .iter()
            .filter(|port| !port.link.carrier)
            .map(|port| &port.link.name)
            .collect();
        vec![if !nic.link.up {
            expected.warn("down", "the interface is switched off or paused")
        } else if !nic.link.carrier {
            expected.warn(
                "no carrier",
                "no carrier; check the cable and the switch port",
            )
        } else if !down.is_empty() {
            expected.warn(
                "degraded",
                format!("degraded: {} is down", text::join(down, ", ")),
            )
        } else {
            expected.correct("up")
        }]
    }
}
