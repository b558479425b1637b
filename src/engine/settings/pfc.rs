//! Priority flow control, and the cable length that sizes its buffers.

use super::{Captured, Item, Nic, Setting, Survey, first_dcb, key};
use crate::engine::write::Write;
use crate::sys::netlink::dcb;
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
        "off".into()
    } else {
        format!("priority {}", text::join(priorities(mask), ","))
    }
}

impl Setting for Pfc {
    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let mut items = Vec::new();
        for port in nic.ethernet_ports() {
            let judged = |item, judge: &dyn Fn(Item, dcb::Pfc) -> Item| {
                port.judge_dcb(survey.root, item, |dcb| dcb.pfc, judge)
            };
            if let Some(wanted) = &nic.settings.qos.pfc {
                let mask = wanted
                    .iter()
                    .fold(0, |mask, priority| mask | 1 << priority.byte());
                // mlx5 takes the link down and up for this.
                items.push(judged(
                    Item::new(&port.target, "qos.pfc", describe(mask)),
                    &|item, found| {
                        item.found(describe(found.enabled))
                            .fixed_by([Write::Pfc(mask)], [Write::Pfc(found.enabled)])
                            .disruptive(true)
                    },
                ));
            }
            if let Some(metres) = nic
                .settings
                .qos
                .cable_length
                .map(|metres| metres.get() as u16)
            {
                items.push(judged(
                    Item::new(&port.target, "qos.cable_length", metres),
                    &|item, found| match found.delay {
                        0 => item.not_applicable("the adapter has no buffer control"),
                        delay => item
                            .found(delay)
                            .fixed_by([Write::CableLength(metres)], [Write::CableLength(delay)]),
                    },
                ));
            }
        }
        items
    }

    fn capture(&self, _survey: &Survey, nic: &Nic) -> Captured {
        let Some(pfc) = first_dcb(nic).and_then(|dcb| dcb.pfc) else {
            return Vec::new();
        };
        let cable = ((1..1000).contains(&pfc.delay) && pfc.delay != DEFAULT_CABLE_METRES)
            .then(|| key("qos.cable_length", pfc.delay));
        (pfc.enabled != 0)
            .then(|| key("qos.pfc", priorities(pfc.enabled)))
            .into_iter()
            .chain(cable)
            .collect()
    }
}
