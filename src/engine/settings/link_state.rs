//! Reports links that are down. Bringing them up is for whoever owns their addresses.

use super::{Item, Nic, Setting, Survey};
use crate::types::text;

pub struct LinkState;

impl Setting for LinkState {
    fn on_nic(&self, _survey: &Survey, nic: &Nic) -> Vec<Item> {
        let item = Item::new(&nic.target, "link.state", "up");
        let down: Vec<_> = nic
            .ports
            .iter()
            .filter(|port| !port.link.carrier)
            .map(|port| &port.link.name)
            .collect();
        vec![if !nic.link.up {
            item.found("down")
                .warn("the interface is switched off or paused")
        } else if !nic.link.carrier {
            item.found("no carrier")
                .warn("no carrier; check the cable and the switch port")
        } else if !down.is_empty() {
            item.found("degraded")
                .warn(format!("degraded: {} is down", text::join(down, ", ")))
        } else {
            item.found("up")
        }]
    }
}
