//! Asks every setting for its decisions, and gathers them into one `Plan`. This module is pure.

use super::decision::{Decision, Timing, Verdict};
use super::deferral;
use super::nic::Nic;
use super::routing::layout::Layouts;
use super::selection::Selection;
use super::setting::{Captured, Input};
use super::{settings, unnumbered};
use crate::agent::config::Config;
use crate::agent::engine::memory::Memory;
use crate::agent::engine::options::{Lane, Options};
use crate::agent::engine::snapshot::Snapshot;
use std::collections::BTreeSet;

#[derive(Debug)]
pub struct Plan {
    pub selection: Selection,
    /// In the order in which they are written.
    pub decisions: Vec<Decision>,
    /// What to store before the first write.
    pub memory: Memory,
    /// Some NIC gets other subnets or gateways than were last in force, so this is not just a repair.
    pub has_new_routing: bool,
}

impl Plan {
    /// The decisions that this pass writes.
    pub fn due(&self) -> impl Iterator<Item = &Decision> {
        self.decisions
            .iter()
            .filter(|decision| decision.due_change().is_some())
    }

    /// The interfaces whose link this pass's QoS writes can take away for a while.
    pub fn bounced_interfaces(&self) -> Vec<u32> {
        let mut interfaces = Vec::new();
        for decision in self.due().filter(|due| due.subject.setting.is_qos()) {
            if decision.change().map(|change| change.timing) != Some(Timing::WhenIdle) {
                continue;
            }
            let device = &decision.subject.device;
            let nics = self.selection.managed.iter().filter(|nic| nic.has(device));
            interfaces.extend(nics.map(|nic| nic.link.index));
        }
        interfaces
    }

    pub fn nics_with_deferred_changes(&self) -> Vec<&Nic> {
        let deferred: Vec<_> = self
            .decisions
            .iter()
            .filter(|decision| matches!(decision.verdict, Verdict::Deferred(_)))
            .collect();
        let mut nics: Vec<_> = self.selection.managed.iter().collect();
        nics.retain(|nic| {
            deferred
                .iter()
                .any(|decision| nic.has(&decision.subject.device))
        });
        nics
    }
}

pub fn plan(snapshot: &Snapshot, config: &Config, options: Options, lane: Lane) -> Plan {
    let selection = Selection::make(snapshot, config, options);
    let layouts = match lane {
        Lane::Kernel => Layouts::of(snapshot, config, &selection.managed, &selection.slots),
        Lane::Tools => Layouts::default(),
    };
    let mut this_boot = snapshot.memory.of_boot(&snapshot.boot_id);
    if lane == Lane::Kernel && this_boot.arp_danger.is_none() {
        this_boot.arp_danger = unnumbered::host_wide_arp_danger(snapshot, &selection);
    }
    let input = Input {
        snapshot,
        config,
        selection: &selection,
        layouts: &layouts,
        this_boot: &this_boot,
    };
    let settings: Vec<_> = settings::ALL
        .iter()
        .filter(|setting| setting.lane() == lane)
        .collect();

    let mut decisions = Vec::new();
    if lane == Lane::Kernel {
        decisions.clone_from(&selection.decisions);
    }
    for setting in &settings {
        let mut of_host = setting.plan_host(input);
        of_host.retain(|decision| config.base.manages(decision.subject.setting));
        decisions.extend(of_host);
    }
    // A VLAN and its parent share their ports, whose settings are decided once.
    let mut decided = BTreeSet::new();
    for nic in &selection.managed {
        let mut of_nic: Vec<_> = settings
            .iter()
            .flat_map(|setting| setting.plan_nic(input, nic))
            .collect();
        of_nic.retain(|decision| {
            nic.settings.manages(decision.subject.setting) && decided.insert(decision.subject.key())
        });
        if !deferral::may_disrupt(snapshot, config, options) {
            deferral::wait_for_jobs(snapshot, nic, &mut of_nic);
        }
        decisions.extend(of_nic);
    }

    let mut memory = Memory {
        boot_id: snapshot.boot_id.clone(),
        this_boot: Some(this_boot.clone()),
        slots: selection.slots.clone(),
        ..snapshot.memory.clone()
    };
    selection.management.remember(&mut memory);
    memory.link_addresses = selection.link_addresses().unwrap_or(memory.link_addresses);
    for setting in &settings {
        setting.remember(input, &mut memory);
    }
    let has_new_routing = layouts.of_nic.values().any(|layout| layout.is_new);
    Plan {
        selection,
        decisions,
        memory,
        has_new_routing,
    }
}

/// The configuration keys that reproduce one NIC's live state.
pub fn capture(
    snapshot: &Snapshot,
    config: &Config,
    nic: &Nic,
) -> Vec<(String, serde_json::Value)> {
    let mut keys = Captured::default();
    for setting in settings::ALL {
        setting.capture(snapshot, config, nic, &mut keys);
    }
    keys.0
}
