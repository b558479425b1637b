//! Tells other commands which NICs the host has, and which of them are managed.
//!
//! It reads the network. Only `remember_management` writes, to engine.json.

use super::observe;
use super::options::Options;
use super::plan::{Management, Nic, Selection};
use crate::agent::config::Config;
use crate::host::network::Network;
use crate::host::rdma::{PortRef, RdmaDevice, RdmaPort};
use crate::sys::Root;
use crate::types::Result;

pub struct Survey {
    pub network: Network,
    selection: Selection,
}

impl Survey {
    pub fn take(root: &Root, config: &Config) -> Result<Self> {
        let snapshot = observe::outline_for(root, config)?;
        Ok(Self {
            selection: Selection::make(&snapshot, config, Options::default()),
            network: snapshot.network,
        })
    }

    pub fn all_nics(&self) -> impl Iterator<Item = &Nic> {
        self.selection.all_nics()
    }

    pub fn is_managed(&self, nic: &Nic) -> bool {
        self.selection
            .managed
            .iter()
            .any(|managed| managed.link == nic.link)
    }

    pub fn management(&self) -> &Management {
        &self.selection.management
    }

    /// The interface or bond that an RDMA port belongs to, unless only a VLAN on that is managed.
    fn nic_on(&self, device: &RdmaDevice, port: &RdmaPort) -> Option<&Nic> {
        let is_this_port = |own: &PortRef| own.device == device.name && own.port == port.port;
        self.all_nics()
            .filter(|nic| nic.target.rdma.iter().any(is_this_port))
            .filter(|nic| nic.link.lower.is_none() || self.is_managed(nic))
            .min_by_key(|nic| (!self.is_managed(nic), nic.link.lower.is_some()))
    }
}

/// What the configuration says of one RDMA port.
pub struct PortUse<'a> {
    pub nic: Option<&'a Nic>,
    /// All that a pattern can match.
    pub names: Vec<String>,
    /// Whether `[nics] include` and `exclude` let it through.
    pub is_picked: bool,
    pub tos: Option<u8>,
}

impl<'a> PortUse<'a> {
    /// Without a survey, the port has only the names that its device shows.
    pub fn of(
        survey: Option<&'a Survey>,
        config: &Config,
        device: &RdmaDevice,
        port: &RdmaPort,
    ) -> Self {
        let nic = survey.and_then(|survey| survey.nic_on(device, port));
        let mut names = nic.map(|nic| nic.names.clone()).unwrap_or_default();
        names.extend(port.netdev.clone());
        names.extend(device.pci.iter().map(|pci| pci.address.to_string()));
        names.push(device.name.clone());
        // A VLAN is picked and configured by its own name only.
        let deciding = match nic {
            Some(vlan) if vlan.link.lower.is_some() => &vlan.names,
            _ => &names,
        };
        let managed = nic.filter(|nic| survey.is_some_and(|survey| survey.is_managed(nic)));
        Self {
            nic,
            is_picked: managed.is_some() || config.file.nics.picks(deciding),
            tos: managed.map_or_else(
                || config.for_nic(deciding).qos.tos(),
                |nic| nic.settings.qos.tos(),
            ),
            names,
        }
    }
}

/// Stores the management path while a person or cloud-init is at work, which is when the default
/// route can be believed.
pub fn remember_management(config: &Config) -> Result<()> {
    let snapshot = observe::outline(&Root::live())?;
    let selection = Selection::make(&snapshot, config, Options::default());
    let mut memory = snapshot.memory.clone();
    selection.management.remember(&mut memory);
    if memory == snapshot.memory {
        return Ok(());
    }
    memory.save()
}
