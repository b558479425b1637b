//! Tells other commands which NICs the host has, and which of them are managed.
//!
//! It reads the network. Only `remember_management` writes, to engine.json.

use super::observe;
use super::options::Options;
use super::plan::{Management, Nic, Selection};
use crate::config::Config;
use crate::host::network::Network;
use crate::sys::Root;
use crate::types::Result;

pub struct Survey {
    pub network: Network,
    selection: Selection,
}

impl Survey {
    pub fn take(root: &Root, config: &Config) -> Result<Self> {
        let snapshot = observe::outline(root)?;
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
