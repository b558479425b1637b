//! The names of the settings, as reports show them and as `unmanaged` takes them.
//!
//! This module is plain data.

use super::values::{Switch, unknown_name};
use crate::types::{serde_as_text, text};
use std::{fmt, str::FromStr};

/// What kind of thing a setting is. The gate and the undo go by this.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Nature {
    /// Which NICs the host has. It is only observed, and `unmanaged` cannot name it.
    Inventory,
    /// Whether a NIC is up. It is only observed.
    Link,
    Gateway,
    Value,
    /// Writing it can bounce a link that jobs use, or shrink its packets.
    DisturbingValue,
}

/// Declares each setting with its name, its nature, and whether `unmanaged` takes that name or only its group.
macro_rules! settings {
    ($($id:ident $(($part:ty))? = $name:literal, $nature:ident, $by:ident;)*) => {
        /// One thing that a pass decides about.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub enum SettingId { $($id $(($part))?,)* }

        const SETTINGS: &[(&str, Nature, UnmanagedBy)] = &[$(($name, Nature::$nature, UnmanagedBy::$by),)*];

        impl SettingId {
            /// A setting that comes in several adds a last part to this.
            fn name(self) -> &'static str {
                match self { $(Self::$id { .. } => $name,)* }
            }

            pub fn nature(self) -> Nature {
                match self { $(Self::$id { .. } => Nature::$nature,)* }
            }
        }
    };
}

#[derive(PartialEq)]
enum UnmanagedBy {
    Name,
    Group,
    Nothing,
}

settings! {
    Selection = "nics.selection", Inventory, Nothing;
    NicCount = "nics.count", Inventory, Nothing;
    Management = "nics.management", Inventory, Nothing;
    Include = "nics.include", Inventory, Nothing;
    NicSections = "nics.sections", Inventory, Nothing;
    Presence = "nics.presence", Inventory, Nothing;
    Driver = "nics.driver", Inventory, Nothing;
    LinkState = "link.state", Link, Name;
    LinkAddress = "link.address", Link, Name;
    RdmaDevice = "link.rdma", Link, Name;
    Mtu = "link.mtu", DisturbingValue, Name;
    Gid = "link.gid", Link, Name;
    Dcbx = "qos.dcbx", DisturbingValue, Name;
    Trust = "qos.trust", DisturbingValue, Name;
    Pfc = "qos.pfc", DisturbingValue, Name;
    Lossless = "qos.lossless", Value, Name;
    CableLength = "qos.cable_length", Value, Name;
    Ets = "qos.ets", DisturbingValue, Name;
    Tos = "qos.tos", Value, Name;
    RoceMode = "qos.roce_mode", Value, Name;
    TrafficClass = "qos.traffic_class", Value, Name;
    Rules = "routing.rules", Value, Group;
    Routes = "routing.routes", Value, Group;
    RoutingLeftovers = "routing.leftovers", Value, Group;
    Gateway = "routing.gateway", Gateway, Name;
    Gateway6 = "routing.gateway6", Gateway, Name;
    ArpIgnore = "arp.ignore", Value, Name;
    ArpAnnounce = "arp.announce", Value, Name;
    RpFilter = "arp.rp_filter", Value, Name;
    AcceptLocal = "arp.accept_local", Value, Name;
    ArpFilter = "arp.filter", Value, Name;
    Algorithm = "congestion.algorithm", Value, Name;
    AlgorithmParameter(u16) = "congestion.parameters", Value, Name;
    DcqcnPriorities = "congestion.priorities", Value, Name;
    Dcqcn(&'static str) = "congestion.dcqcn", Value, Name;
    RoceAccl(Switch) = "roce_accl", Value, Group;
    Peermem = "gpudirect.peermem", Value, Group;
    TopologyFile = "topology.file", Value, Group;
    NpuPorts = "npu.ports", Value, Group;
    NpuLink = "npu.link", Link, Group;
    NpuAddress = "npu.address", Value, Group;
    NpuGateway = "npu.gateway", Value, Group;
    NpuMtu = "npu.mtu", Value, Group;
    NpuPfc = "npu.pfc", Value, Group;
    NpuDscp = "npu.dscp", Value, Group;
}

impl Nature {
    /// Of a setting whose name was stored.
    pub fn of_stored(name: &str) -> Self {
        let found = SETTINGS.iter().find(|(known, ..)| *known == name);
        found.map_or(Self::Value, |(_, nature, _)| *nature)
    }
}

impl SettingId {
    pub fn of_gateway(address: std::net::IpAddr) -> Self {
        if address.is_ipv4() {
            Self::Gateway
        } else {
            Self::Gateway6
        }
    }

    pub fn is_qos(self) -> bool {
        SettingName("qos").covers(self)
    }

    pub fn is_arp(self) -> bool {
        SettingName("arp").covers(self)
    }

    pub fn is_routing(self) -> bool {
        SettingName("routing").covers(self)
    }
}

impl fmt::Display for SettingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::AlgorithmParameter(index) => write!(f, ".{index}"),
            Self::Dcqcn(parameter) => write!(f, ".{parameter}"),
            Self::RoceAccl(switch) => write!(f, ".{}", text::name_of(switch)),
            _ => Ok(()),
        }
    }
}

/// What `unmanaged` can name: a setting, or a group such as `qos`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SettingName(&'static str);

impl SettingName {
    /// Each group comes before its members.
    fn known() -> Vec<&'static str> {
        let mut known = Vec::new();
        for (name, _, by) in SETTINGS
            .iter()
            .filter(|(.., by)| *by != UnmanagedBy::Nothing)
        {
            let group = name.split_once('.').map_or(*name, |(group, _)| group);
            if !known.contains(&group) {
                known.push(group);
            }
            if *by == UnmanagedBy::Name {
                known.push(name);
            }
        }
        known
    }

    pub fn groups() -> Vec<Self> {
        let groups = Self::known().into_iter().filter(|name| !name.contains('.'));
        groups.map(Self).collect()
    }

    pub fn covers(self, setting: SettingId) -> bool {
        setting
            .name()
            .strip_prefix(self.0)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// The narrowest name that covers `setting`.
    pub fn covering(setting: SettingId) -> Option<Self> {
        Self::known()
            .into_iter()
            .map(Self)
            .rfind(|name| name.covers(setting))
    }
}

impl FromStr for SettingName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Self::known().into_iter().find(|name| *name == text) {
            Some(name) => Ok(Self(name)),
            None => Err(unknown_name("setting", text, Self::known().into_iter())),
        }
    }
}

impl fmt::Display for SettingName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

serde_as_text!(SettingName);
