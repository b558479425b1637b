//! Turns the flaps of a report's rails into items. This module is pure.

use super::{Item, Report};
use crate::agent::config::{Config, setting::SettingId};
use crate::agent::flaps::{self, Flaps};
use crate::types::Status;

impl Report {
    /// The rails' Ethernet ports, and the InfiniBand ports, which have a state and are not managed.
    pub fn cabled_links(&self) -> Vec<String> {
        let state = SettingId::LinkState.to_string();
        let with_state = self
            .items
            .iter()
            .filter(|item| item.setting == state)
            .filter_map(|item| item.nic.as_ref());
        let fabric_ports = with_state.filter(|name| self.nics.iter().all(|nic| nic.name != **name));
        let names = self
            .nics
            .iter()
            .flat_map(|nic| &nic.ports)
            .chain(fabric_ports);
        std::collections::BTreeSet::from_iter(names.cloned())
            .into_iter()
            .collect()
    }

    pub fn with_flaps(self, all: &[Flaps], config: &Config) -> Self {
        let (links, most) = (
            self.cabled_links(),
            config.file.health.max_flaps.map(|most| most.get() as usize),
        );
        let item = |flaps: &Flaps| {
            let count = flaps.times.len();
            let is_failure = most.is_some_and(|most| count >= most);
            (is_failure || count >= flaps::WARNING).then(|| Item {
                status: if is_failure {
                    Status::Fail
                } else {
                    Status::Warn
                },
                action: None,
                note: Some(format!(
                    "{}; check its cable, then run `rdma-agent port clear-flaps {}`",
                    flaps.describe(),
                    flaps.nic
                )),
                ..Item::to_change(
                    Some(flaps.nic.clone()),
                    flaps::SETTING,
                    &count.to_string(),
                    &format!(
                        "under {}",
                        most.filter(|_| is_failure).unwrap_or(flaps::WARNING)
                    ),
                )
            })
        };
        self.with(
            all.iter()
                .filter(|flaps| links.contains(&flaps.nic))
                .filter_map(item)
                .collect(),
        )
    }
}
