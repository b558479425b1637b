//! Finds the management path: the interfaces that people reach the host by. This module is pure.

use super::nic::Nic;
use crate::config::{Config, glob};
use crate::engine::memory::Memory;
use crate::engine::options::Options;
use crate::engine::snapshot::Snapshot;

/// For this long after a boot, the only default route may be a rail's.
const DHCP_SECONDS: u64 = 120;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Management {
    /// The ports that carry it, by `Target::id`.
    pub ids: Vec<String>,
    pub netdevs: Vec<String>,
    /// False while it is not known, or is only a guess early in a boot.
    pub is_certain: bool,
    /// Another interface that has since taken over the default route.
    pub rival: Option<String>,
}

impl Management {
    pub fn find(snapshot: &Snapshot, config: &Config, options: Options, nics: &[Nic]) -> Self {
        let is_booting = options.unattended && snapshot.uptime_seconds < DHCP_SECONDS;
        let defaults = snapshot
            .network
            .routing
            .iter()
            .flat_map(|routing| &routing.defaults);
        let mut routed: Vec<_> = defaults
            .filter_map(|route| nics.iter().find(|nic| nic.link.index == route.interface))
            .collect();
        let patterns = &config.file.nics.management;
        if !patterns.is_empty() {
            return Self::of(
                nics.iter()
                    .filter(|nic| glob::any_matches(patterns, &nic.names))
                    .collect(),
            );
        }
        let remembered = &snapshot.memory.management;
        let is_remembered = |nic: &&Nic| {
            nic.ports
                .iter()
                .any(|port| remembered.contains(&port.target.id))
        };
        let mut known = Self::of(nics.iter().filter(is_remembered).collect());
        if known.is_certain {
            known.ids.extend_from_slice(remembered);
            if let Some(nic) = routed.first()
                && !is_booting
                && !known.carries(nic)
            {
                known.rival = Some(nic.link.name.clone());
            }
            return known;
        }
        if is_booting {
            return Self {
                is_certain: false,
                ..Self::of(routed)
            };
        }
        routed.truncate(1);
        Self::of(routed)
    }

    fn of(carriers: Vec<&Nic>) -> Self {
        let mut management = Self {
            is_certain: !carriers.is_empty(),
            ..Self::default()
        };
        for nic in carriers {
            management.netdevs.push(nic.link.name.clone());
            for port in &nic.ports {
                management.netdevs.push(port.link.name.clone());
                management.ids.push(port.target.id.clone());
            }
        }
        management.netdevs.sort();
        management.netdevs.dedup();
        management
    }

    pub fn carries(&self, nic: &Nic) -> bool {
        nic.ports
            .iter()
            .any(|port| self.ids.contains(&port.target.id))
    }

    /// The ids to store. A guess never replaces what is remembered.
    pub fn to_remember(&self, memory: &Memory) -> Vec<String> {
        if !self.is_certain {
            return memory.management.clone();
        }
        let mut ids = self.ids.clone();
        ids.sort();
        ids.dedup();
        ids
    }
}
