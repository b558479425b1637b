//! Our range of tables and rule priorities, and each NIC's place in it.

use crate::config::Config;
use crate::engine::Nic;
use crate::host::network::Network;
use crate::sys::netlink::route::Rule;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Place {
    pub table: u32,
    pub priority: u32,
    /// The configuration names a table that was there before us, in which we only add.
    pub is_adopted: bool,
}

impl Place {
    pub fn holds(&self, rule: &Rule) -> bool {
        rule.table == self.table
            && !rule.selective
            && (self.is_adopted || rule.priority == self.priority)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Range {
    first_table: u32,
    first_priority: u32,
    size: u32,
}

impl Range {
    pub fn of(config: &Config) -> Self {
        let (tables, priorities) = (
            config.file.routing.tables.map(|table| table.get()),
            config
                .file
                .routing
                .priorities
                .map(|priority| priority.get()),
        );
        Self {
            first_table: tables[0],
            first_priority: priorities[0],
            size: (tables[1] - tables[0]).min(priorities[1] - priorities[0]) + 1,
        }
    }

    pub fn slot_of(&self, table: u32) -> Option<u32> {
        table
            .checked_sub(self.first_table)
            .filter(|slot| *slot < self.size)
    }

    pub fn place(&self, slot: u32) -> Option<Place> {
        (slot < self.size).then(|| Place {
            table: self.first_table + slot,
            priority: self.first_priority + slot,
            is_adopted: false,
        })
    }

    pub fn place_of(&self, nic: &Nic, slots: &BTreeMap<String, u32>) -> Option<Place> {
        let (own, pinned) = (
            self.place(*slots.get(&nic.target.id)?)?,
            &nic.settings.routing,
        );
        Some(match pinned.table {
            Some(table) => Place {
                table: table.get(),
                priority: pinned
                    .priority
                    .map_or(own.priority, |priority| priority.get()),
                is_adopted: true,
            },
            None => own,
        })
    }

    /// Gives every NIC a slot: the one it had, else the one that its rule is in, else a free one.
    pub fn assign(&self, nics: &[Nic], network: &Network, slots: &mut BTreeMap<String, u32>) {
        let Some(routing) = &network.routing else {
            return;
        };
        slots.retain(|_, slot| *slot < self.size);
        let mut needy: Vec<_> = nics
            .iter()
            .filter(|nic| !slots.contains_key(&nic.target.id))
            .collect();
        needy.retain(|nic| {
            let addresses = routing.addresses_of(nic.link.index);
            let mut own_rules = routing.rules.iter().filter(|rule| {
                addresses
                    .iter()
                    .any(|address| rule.source == address.addr().into())
            });
            let slot = own_rules.find_map(|rule| {
                self.slot_of(rule.table)
                    .filter(|slot| self.place(*slot).is_some_and(|place| place.holds(rule)))
            });
            slot.map(|slot| {
                slots.retain(|_, taken| *taken != slot);
                slots.insert(nic.target.id.clone(), slot)
            })
            .is_none()
        });
        for nic in needy {
            let is_free = |slot: &u32| {
                !slots.values().any(|taken| taken == slot)
                    && !routing
                        .rules
                        .iter()
                        .any(|rule| self.slot_of(rule.table) == Some(*slot))
            };
            let of_absent_nic = || {
                slots
                    .iter()
                    .find(|(id, _)| !nics.iter().any(|nic| nic.target.id == **id))
                    .map(|(_, slot)| *slot)
            };
            if let Some(slot) = (0..self.size).find(is_free).or_else(of_absent_nic) {
                slots.retain(|_, taken| *taken != slot);
                slots.insert(nic.target.id.clone(), slot);
            }
        }
    }
}
