//! Gives each NIC a place in our range of routing tables and rule priorities. This module is pure.

use crate::agent::config::Config;
use crate::agent::engine::memory::TableRecord;
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::snapshot::Snapshot;
use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TableAssignment {
    pub table: u32,
    pub priority: u32,
    /// The configuration names a table that was there before us, to which we only add.
    pub is_adopted: bool,
}

impl TableAssignment {
    /// A record of this place with nothing added yet.
    pub fn record_for(&self, nic: &str) -> TableRecord {
        TableRecord {
            nic: nic.into(),
            table: self.table,
            priority: self.priority,
            is_adopted: self.is_adopted,
            ..TableRecord::default()
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct TableRange {
    first_table: u32,
    first_priority: u32,
    size: u32,
}

impl TableRange {
    pub fn of(config: &Config) -> Self {
        let [first_table, last_table] = config.file.routing.tables.map(u32::from);
        let [first_priority, last_priority] = config.file.routing.priorities.map(u32::from);
        Self {
            first_table,
            first_priority,
            size: (last_table - first_table).min(last_priority - first_priority) + 1,
        }
    }

    pub fn slot_of(&self, table: u32) -> Option<u32> {
        table
            .checked_sub(self.first_table)
            .filter(|slot| *slot < self.size)
    }

    pub fn at(&self, slot: u32) -> Option<TableAssignment> {
        if slot >= self.size {
            return None;
        }
        Some(TableAssignment {
            table: self.first_table + slot,
            priority: self.first_priority + slot,
            is_adopted: false,
        })
    }

    /// Returns `None` if the range has no room for the NIC.
    pub fn assignment_of(
        &self,
        nic: &Nic,
        slots: &BTreeMap<String, u32>,
    ) -> Option<TableAssignment> {
        let own = self.at(*slots.get(&nic.target.id)?)?;
        let pinned = &nic.settings.routing;
        let Some(table) = pinned.table else {
            return Some(own);
        };
        Some(TableAssignment {
            table: table.get(),
            priority: pinned.priority.map_or(own.priority, u32::from),
            // A NIC whose own table is named has nothing to adopt.
            is_adopted: table.get() != own.table,
        })
    }

    /// Gives every NIC a slot: the one it had, else the one that its rule is in, else a free one.
    pub fn assign(&self, snapshot: &Snapshot, nics: &[Nic]) -> BTreeMap<String, u32> {
        let mut slots = snapshot.memory.slots.clone();
        if snapshot.network.routing.is_none() {
            return slots;
        }
        slots.retain(|id, slot| *slot < self.size && !self.is_named_by_another(nics, id, *slot));
        for nic in nics {
            if !slots.contains_key(&nic.target.id)
                && let Some(slot) = self.slot_in_use_by(snapshot, nic)
                && !self.is_named_by_another(nics, &nic.target.id, slot)
                // An address that has just moved here still has the rules of the NIC that it left.
                && nics.iter().all(|other| slots.get(&other.target.id) != Some(&slot))
            {
                give(&mut slots, nic, slot);
            }
        }
        for nic in nics {
            if !slots.contains_key(&nic.target.id)
                && let Some(slot) = self.spare_slot(snapshot, nics, nic, &slots)
            {
                give(&mut slots, nic, slot);
            }
        }
        slots
    }

    /// Whether the configuration gives the table of that slot to some other NIC than `id`.
    fn is_named_by_another(&self, nics: &[Nic], id: &str, slot: u32) -> bool {
        let others = nics.iter().filter(|nic| nic.target.id != id);
        others
            .filter_map(|nic| nic.settings.routing.table)
            .any(|table| self.slot_of(table.get()) == Some(slot))
    }

    /// Finds the slot of a NIC whose rule outlived our memory of it.
    fn slot_in_use_by(&self, snapshot: &Snapshot, nic: &Nic) -> Option<u32> {
        let addresses = snapshot.network.addresses_of(nic.link.index);
        for rule in snapshot.network.rules() {
            if let Some(slot) = self.slot_of(rule.table)
                && self.at(slot)?.record_for(&nic.target.id).is_usual(rule)
                && addresses
                    .iter()
                    .any(|address| rule.source == address.addr().into())
            {
                return Some(slot);
            }
        }
        None
    }

    /// A slot that nobody uses, or failing that, one whose NIC is gone.
    fn spare_slot(
        &self,
        snapshot: &Snapshot,
        nics: &[Nic],
        nic: &Nic,
        slots: &BTreeMap<String, u32>,
    ) -> Option<u32> {
        let rules = snapshot.network.rules();
        for slot in 0..self.size {
            let is_given = slots.values().any(|taken| *taken == slot)
                || self.is_named_by_another(nics, &nic.target.id, slot);
            if !is_given
                && rules
                    .iter()
                    .all(|rule| self.slot_of(rule.table) != Some(slot))
            {
                return Some(slot);
            }
        }
        let (_, slot) = slots
            .iter()
            .find(|(id, _)| nics.iter().all(|nic| nic.target.id != **id))?;
        Some(*slot)
    }
}

fn give(slots: &mut BTreeMap<String, u32>, nic: &Nic, slot: u32) {
    slots.retain(|_, taken| *taken != slot);
    slots.insert(nic.target.id.clone(), slot);
}
