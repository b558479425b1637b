//! The loss-recovery and adaptive-routing switches of the ROCE_ACCL register.

use super::{Captured, Item, Lane, Nic, Setting, Survey, key};
use crate::config::values::Switch;
use crate::engine::firmware::{self, Adapter};
use crate::engine::write::Write;
use crate::types::text::name_of;

pub struct RoceAccl;

fn describe(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

impl Setting for RoceAccl {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let wanted = &nic.settings.roce_accl;
        let mut items = Vec::new();
        for port in nic
            .ethernet_ports()
            .filter(|_| !wanted.is_empty() && nic.settings.manages("roce_accl"))
        {
            let found = std::cell::LazyCell::new(|| {
                Adapter::of(&port.target, survey.tool_timeout())?.switches(wanted.keys().copied())
            });
            items.extend(wanted.iter().map(|(&switch, &on)| {
                let item = Item::new(
                    &port.target,
                    format!("roce_accl.{}", name_of(switch)),
                    describe(on),
                );
                survey.judge_firmware(port, item, |item| {
                    match found.as_ref().map(|found| found.get(&switch)) {
                        Ok(Some(&was)) => item.found(describe(was)).fixed_by(
                            [Write::Accelerate { switch, on }],
                            [Write::Accelerate { switch, on: was }],
                        ),
                        Err(error) if !firmware::is_unsupported(error) => item.unknown(error),
                        _ => item.not_applicable("this firmware cannot configure it"),
                    }
                })
            }));
        }
        items
    }

    /// The firmware's defaults vary, so only the switches that vendors' agents turn on are taken.
    fn capture(&self, survey: &Survey, nic: &Nic) -> Captured {
        let opt_in = [
            Switch::RoceTxWindowEn,
            Switch::AdaptiveRoutingForcedEn,
            Switch::SelectiveRepeatForcedEn,
        ];
        let found = survey
            .first_adapter(nic)
            .and_then(|adapter| adapter.switches(opt_in.into_iter()).ok())
            .unwrap_or_default();
        found
            .into_iter()
            .filter(|(_, on)| *on)
            .map(|(switch, on)| key(&format!("roce_accl.{}", name_of(switch)), on))
            .collect()
    }
}
