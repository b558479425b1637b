//! Which congestion-control algorithm the firmware runs.

use super::{Captured, Item, Lane, Nic, Setting, Survey, key};
use crate::config::schema::Congestion;
use crate::config::values::Algorithm as Choice;
use crate::engine::firmware::{self, Adapter, DCQCN_SLOT};
use crate::engine::{nic::Port, write::Write};
use crate::types::{Result, Status, text};
use std::collections::BTreeMap;

pub const NAME: &str = "congestion.algorithm";

pub struct Algorithm;

/// The slots that hold an algorithm, and whether each is enabled.
type Slots = BTreeMap<u8, bool>;

fn enabled(slots: &Slots) -> Vec<u8> {
    slots
        .iter()
        .filter(|(_, on)| **on)
        .map(|(slot, _)| *slot)
        .collect()
}

fn describe(slots: &[u8]) -> String {
    let name = |slot: &u8| {
        if *slot == DCQCN_SLOT {
            "dcqcn".into()
        } else {
            format!("programmable slot {slot}")
        }
    };
    if slots.is_empty() {
        "no algorithm".into()
    } else {
        text::join(slots.iter().map(name), " and ")
    }
}

fn wanted_slot(wanted: &Congestion) -> u8 {
    wanted.slot.map_or(0, |slot| slot.byte())
}

/// Enables before it disables, so that traffic is never without an algorithm.
fn switch(from: &[u8], to: &[u8]) -> Vec<Write> {
    let only_in = |one: &[u8], other: &[u8], enabled| {
        one.iter()
            .filter(|slot| !other.contains(slot))
            .map(|&slot| Write::Algorithm { slot, enabled })
            .collect::<Vec<_>>()
    };
    [only_in(to, from, true), only_in(from, to, false)].concat()
}

/// `is_programmable` costs a slow query, and matters only when no slot is enabled.
fn decide(
    item: Item,
    wanted: &Congestion,
    slots: &Slots,
    is_programmable: impl FnOnce() -> Result<bool>,
) -> Item {
    let (running, slot) = (enabled(slots), wanted_slot(wanted));
    let is_built_in = running.is_empty()
        && match (slots.is_empty(), wanted.algorithm) {
            (true, _) => true,
            (false, Choice::Programmable) => false,
            (false, _) => match is_programmable() {
                Ok(is_programmable) => !is_programmable,
                Err(error) => {
                    return item.unknown(format!("no algorithm slot is enabled, and {error}"));
                }
            },
        };
    let goal = match wanted.algorithm {
        Choice::Programmable if slots.contains_key(&slot) => vec![slot],
        Choice::Programmable => {
            let item = item.judged(
                describe(if is_built_in { &[DCQCN_SLOT] } else { &running }),
                false,
            );
            let item = item.note(format!(
                "slot {slot} is empty; load the algorithm with its vendor's tool"
            ));
            let needs_stopgap = running.is_empty() && slots.contains_key(&DCQCN_SLOT);
            return if needs_stopgap {
                item.fixed_by(switch(&[], &[DCQCN_SLOT]), [])
            } else {
                item
            };
        }
        _ if is_built_in => return item.judged("dcqcn", true),
        Choice::Auto if !running.is_empty() => running.clone(),
        Choice::Auto if wanted.slot.is_some() && slots.contains_key(&slot) => vec![slot],
        _ => vec![DCQCN_SLOT],
    };
    let item = Item {
        wanted: describe(&goal),
        ..item
    }
    .found(describe(&running))
    .fixed_by(switch(&running, &goal), switch(&goal, &running));
    if running.is_empty() {
        item.note("programmable congestion control is on with no algorithm enabled")
    } else {
        item
    }
}

fn judge_port(survey: &Survey, port: &Port, wanted: &Congestion) -> Vec<Item> {
    let label = if wanted.algorithm == Choice::Programmable {
        describe(&[wanted_slot(wanted)])
    } else {
        text::name_of(wanted.algorithm)
    };
    let adapter = Adapter::of(&port.target, survey.tool_timeout());
    let algorithm =
        survey.judge_firmware(
            port,
            Item::new(&port.target, NAME, label),
            |item| match adapter
                .as_ref()
                .map_err(Clone::clone)
                .and_then(|adapter| Ok((adapter, adapter.algorithms()?)))
            {
                Ok((adapter, slots)) => decide(item, wanted, &slots, || adapter.is_programmable()),
                Err(error) if firmware::is_unsupported(&error) => {
                    decide(item, wanted, &Slots::new(), || Ok(false))
                }
                Err(error) => item.unknown(error),
            },
        );
    let is_usable = algorithm.status == Status::Pass || algorithm.fix.is_some();
    let mut items = vec![algorithm];
    let Some(adapter) = adapter.ok().filter(|_| is_usable) else {
        return items;
    };
    let slot = wanted_slot(wanted);
    items.extend(wanted.parameters.iter().map(|(index, &value)| {
        let item = Item::new(
            &port.target,
            format!("congestion.parameters.{}", index.0),
            value,
        );
        let write = |value| {
            [Write::AlgorithmParameter {
                slot,
                index: index.0,
                value,
            }]
        };
        match adapter.parameter(slot, index.0) {
            Ok(found) => item.found(found).fixed_by(write(value), write(found)),
            Err(error) => item.unknown(error),
        }
    }));
    items
}

/// The programmable algorithm that the NIC runs. An error means that it may run one.
pub fn programmable_slot(survey: &Survey, nic: &Nic) -> Result<Option<u8>> {
    match survey
        .first_adapter(nic)
        .map(|adapter| adapter.algorithms())
        .transpose()
    {
        Err(error) if firmware::is_unsupported(&error) => Ok(None),
        slots => {
            Ok(slots?
                .and_then(|slots| enabled(&slots).into_iter().find(|slot| *slot != DCQCN_SLOT)))
        }
    }
}

impl Setting for Algorithm {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let wanted = &nic.settings.congestion;
        let is_managed = wanted.algorithm != Choice::Unmanaged && nic.settings.manages(NAME);
        nic.ethernet_ports()
            .filter(|_| is_managed)
            .flat_map(|port| judge_port(survey, port, wanted))
            .collect()
    }

    /// `auto` with the slot: it is enabled again if it survives a reboot, and DCQCN takes over if not.
    fn capture(&self, survey: &Survey, nic: &Nic) -> Captured {
        programmable_slot(survey, nic)
            .ok()
            .flatten()
            .iter()
            .flat_map(|slot| [key(NAME, "auto"), key("congestion.slot", slot)])
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn writes(
        algorithm: Choice,
        slots: &[(u8, bool)],
        is_programmable: bool,
    ) -> (Status, Vec<(u8, bool)>) {
        let wanted = Congestion {
            algorithm,
            ..Congestion::default()
        };
        let item = decide(
            Item::host_wide(NAME, ""),
            &wanted,
            &slots.iter().copied().collect(),
            || Ok(is_programmable),
        );
        let pair = |write| {
            if let Write::Algorithm { slot, enabled } = write {
                Some((slot, enabled))
            } else {
                None
            }
        };
        (
            item.status,
            item.fix
                .into_iter()
                .flat_map(|fix| fix.writes)
                .filter_map(pair)
                .collect(),
        )
    }

    #[test]
    fn auto_keeps_what_works_and_repairs_no_algorithm() {
        assert_eq!(
            writes(Choice::Auto, &[(0, true), (15, false)], true),
            (Status::Pass, vec![])
        );
        assert_eq!(
            writes(Choice::Auto, &[(0, false), (15, false)], true),
            (Status::Fail, vec![(15, true)])
        );
        assert_eq!(
            writes(Choice::Auto, &[(0, false), (15, false)], false),
            (Status::Pass, vec![])
        );
    }

    #[test]
    fn enables_before_it_disables() {
        assert_eq!(
            writes(Choice::Programmable, &[(0, false), (15, true)], true).1,
            [(0, true), (15, false)]
        );
        assert_eq!(
            writes(Choice::Dcqcn, &[(0, true), (15, false)], true).1,
            [(15, true), (0, false)]
        );
    }

    #[test]
    fn an_empty_slot_fails_and_leaves_dcqcn_running() {
        assert_eq!(
            writes(Choice::Programmable, &[(15, true)], true),
            (Status::Fail, vec![])
        );
        assert_eq!(
            writes(Choice::Programmable, &[(15, false)], true),
            (Status::Fail, vec![(15, true)])
        );
    }
}
