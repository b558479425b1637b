//! The management path: the interface that people reach the host by, which we never touch unasked.

use super::Nic;
use super::memory::Memory;
use crate::config::{Config, glob};
use crate::host::network::Network;
use crate::sys::Root;
use crate::types::Result;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Management {
    /// The ports that carry it, by PCI address where they have one.
    pub ids: Vec<String>,
    pub netdevs: Vec<String>,
    /// False early in a boot with nothing remembered, when the only default route may be a rail's.
    pub is_certain: bool,
    /// Another interface that has since taken over the default route.
    pub rival: Option<String>,
}

impl Management {
    pub(super) fn find(
        config: &Config,
        network: &Network,
        nics: &[Nic],
        remembered: &[String],
        is_booting: bool,
    ) -> Self {
        let defaults = network.routing.iter().flat_map(|routing| &routing.defaults);
        let mut routed =
            defaults.filter_map(|route| nics.iter().find(|nic| nic.link.index == route.interface));
        let of = |carriers: Vec<&Nic>, is_certain| {
            let ports = || carriers.iter().flat_map(|nic| &nic.ports);
            let mut netdevs: Vec<_> = carriers
                .iter()
                .map(|nic| nic.link.name.clone())
                .chain(ports().map(|port| port.link.name.clone()))
                .collect();
            netdevs.sort();
            netdevs.dedup();
            Self {
                ids: ports().map(|port| port.target.id.clone()).collect(),
                netdevs,
                is_certain,
                rival: None,
            }
        };
        let named: Vec<_> = nics
            .iter()
            .filter(|nic| glob::any_matches(&config.file.nics.management, &nic.names))
            .collect();
        let known: Vec<_> = nics
            .iter()
            .filter(|nic| {
                nic.ports
                    .iter()
                    .any(|port| remembered.contains(&port.target.id))
            })
            .collect();
        if !config.file.nics.management.is_empty() {
            let is_present = !named.is_empty();
            of(named, is_present)
        } else if !known.is_empty() {
            let mut management = of(known, true);
            // A bond's other member may not have arrived yet.
            management.ids.extend_from_slice(remembered);
            management.rival = routed
                .next()
                .filter(|nic| !is_booting && !management.carries(nic))
                .map(|nic| nic.link.name.clone());
            management
        } else if is_booting {
            of(routed.collect(), false)
        } else {
            let preferred: Vec<_> = routed.take(1).collect();
            let is_present = !preferred.is_empty();
            of(preferred, is_present)
        }
    }

    pub fn carries(&self, nic: &Nic) -> bool {
        nic.ports
            .iter()
            .any(|port| self.ids.contains(&port.target.id))
    }
}

/// Stores the management path while a person or cloud-init is at work, and so the default route can be believed.
pub fn remember(config: &Config) -> Result<()> {
    let root = Root::live();
    let survey = super::Survey::take(&root, config, super::Options::default())?;
    let stored = Memory::load(&root);
    let memory = Memory {
        management: survey.memory.management,
        ..stored.clone()
    };
    if memory == stored {
        Ok(())
    } else {
        memory.save()
    }
}
