//! How the link's bandwidth is shared among traffic classes.

use super::{Captured, Item, Nic, Setting, Survey, first_dcb, key};
use crate::config::values::Scheduling;
use crate::engine::write::Write;
use crate::sys::netlink::dcb::{self, TSA_ETS, TSA_STRICT, TSA_VENDOR};
use crate::types::text;

pub struct Ets;

fn scheduling(tsa: u8) -> Scheduling {
    match tsa {
        TSA_ETS => Scheduling::Ets,
        TSA_STRICT => Scheduling::Strict,
        _ => Scheduling::Vendor,
    }
}

/// Drivers read back 0 or 100 for a class that has no share.
fn without_idle_shares(ets: dcb::Ets) -> dcb::Ets {
    dcb::Ets {
        bandwidth: std::array::from_fn(|class| {
            if ets.tsa[class] == TSA_ETS {
                ets.bandwidth[class]
            } else {
                0
            }
        }),
        ..ets
    }
}

fn describe(ets: &dcb::Ets) -> String {
    let class = |(tsa, share): (u8, u8)| {
        if tsa == TSA_ETS {
            format!("{share}%")
        } else {
            text::name_of(scheduling(tsa))
        }
    };
    format!(
        "{} for classes {}",
        text::join(ets.tsa.into_iter().zip(ets.bandwidth).map(class), ","),
        text::join(ets.prio_tc, "")
    )
}

impl Setting for Ets {
    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let Some(ets) = &nic.settings.qos.ets else {
            return Vec::new();
        };
        let wanted = without_idle_shares(dcb::Ets {
            bandwidth: ets.bandwidth.map(|share| share.byte()),
            prio_tc: ets.prio_tc.map_or([0, 1, 2, 3, 4, 5, 6, 7], |classes| {
                classes.map(|class| class.byte())
            }),
            tsa: ets.tsa.map(|tsa| match tsa {
                Scheduling::Ets => TSA_ETS,
                Scheduling::Strict => TSA_STRICT,
                Scheduling::Vendor => TSA_VENDOR,
            }),
        });
        let judge = |item: Item, found| {
            item.judged(describe(&found), found == wanted)
                .fixed_by([Write::Ets(wanted)], [Write::Ets(found)])
        };
        nic.ethernet_ports()
            .map(|port| {
                port.judge_dcb(
                    survey.root,
                    Item::new(&port.target, "qos.ets", describe(&wanted)),
                    |dcb| dcb.ets.map(without_idle_shares),
                    judge,
                )
            })
            .collect()
    }

    fn capture(&self, _survey: &Survey, nic: &Nic) -> Captured {
        let is_tuned =
            |ets: &dcb::Ets| ets.tsa != [TSA_VENDOR; 8] || ets.prio_tc != [1, 0, 2, 3, 4, 5, 6, 7];
        let is_valid = |ets: &dcb::Ets| {
            !ets.tsa.contains(&TSA_ETS)
                || ets.bandwidth.iter().copied().map(u32::from).sum::<u32>() == 100
        };
        let ets = first_dcb(nic)
            .and_then(|dcb| dcb.ets)
            .map(without_idle_shares)
            .filter(is_tuned)
            .filter(is_valid);
        ets.iter()
            .flat_map(|ets| {
                [
                    key("qos.ets.tsa", ets.tsa.map(scheduling)),
                    key("qos.ets.bandwidth", ets.bandwidth),
                    key("qos.ets.prio_tc", ets.prio_tc),
                ]
            })
            .collect()
    }
}
