//! Names what a setting belongs to. This module is plain data.

use crate::agent::config::setting::SettingId;
use crate::host::rdma::PortRef;
use crate::types::PciAddress;
use std::fmt;

/// All that a write needs to know about its interface.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Target {
    /// The PCI address where there is one, since that outlives a rename, or else the name.
    pub id: String,
    pub netdev: String,
    pub index: u32,
    pub pci: Option<PciAddress>,
    pub rdma: Vec<PortRef>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Device {
    Host,
    Nic(Target),
    Npu(u32),
    /// An RDMA device or an adapter that has no interface here, by the name that people know.
    Detached(String),
}

impl Device {
    /// The name in reports. The host has none.
    pub fn name(&self) -> Option<String> {
        match self {
            Self::Host => None,
            Self::Nic(target) => Some(target.netdev.clone()),
            Self::Npu(number) => Some(format!("npu{number}")),
            Self::Detached(name) => Some(name.clone()),
        }
    }

    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Nic(target) => Some(target),
            _ => None,
        }
    }

    /// What tells this device from all others, across renames too.
    pub fn id(&self) -> String {
        match self {
            Self::Nic(target) => target.id.clone(),
            other => other.name().unwrap_or_default(),
        }
    }
}

/// One setting of one device.
#[derive(Debug, Clone, PartialEq)]
pub struct Subject {
    pub device: Device,
    pub setting: SettingId,
}

impl Subject {
    pub fn key(&self) -> (String, SettingId) {
        (self.device.id(), self.setting)
    }

    /// Whether the two name the same thing, though they come from different snapshots.
    pub fn is_same(&self, other: &Self) -> bool {
        self.setting == other.setting && self.device.id() == other.device.id()
    }
}

/// Such as "eth1 link.mtu".
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.device.name() {
            Some(name) => write!(f, "{name} {}", self.setting),
            None => self.setting.fmt(f),
        }
    }
}
