//! The names of the settings, as reports show them and as `unmanaged` takes them.
//!
//! This module is plain data.

use super::values::{Switch, unknown_name};
use crate::types::{serde_as_text, text};
use std::{fmt, str::FromStr};

/// One thing that a pass decides about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum SettingId {
    Selection,
    NicCount,
    Management,
    Include,
    NicSections,
    Presence,
    Driver,
    LinkState,
    LinkAddress,
    Mtu,
    Gid,
    Dcbx,
    Trust,
    Pfc,
    CableLength,
    Ets,
    Tos,
    RoceMode,
    TrafficClass,
    Rules,
    Routes,
    RoutingLeftovers,
    Gateway,
    Gateway6,
    ArpIgnore,
    ArpAnnounce,
    RpFilter,
    AcceptLocal,
    ArpFilter,
    Algorithm,
    AlgorithmParameter(u16),
    DcqcnPriorities,
    Dcqcn(&'static str),
    RoceAccl(Switch),
    Peermem,
    TopologyFile,
    NpuPorts,
    NpuLink,
    NpuAddress,
    NpuGateway,
    NpuMtu,
    NpuPfc,
    NpuDscp,
}

impl SettingId {
    /// A setting that comes in several adds a last part to this.
    fn name(self) -> &'static str {
        match self {
            Self::Selection => "nics.selection",
            Self::NicCount => "nics.count",
            Self::Management => "nics.management",
            Self::LinkState => "link.state",
            Self::Include => "nics.include",
            Self::NicSections => "nics.sections",
            Self::Presence => "nics.presence",
            Self::Driver => "nics.driver",
            Self::LinkAddress => "link.address",
            Self::Mtu => "link.mtu",
            Self::Gid => "link.gid",
            Self::Dcbx => "qos.dcbx",
            Self::Trust => "qos.trust",
            Self::Pfc => "qos.pfc",
            Self::CableLength => "qos.cable_length",
            Self::Ets => "qos.ets",
            Self::Tos => "qos.tos",
            Self::RoceMode => "qos.roce_mode",
            Self::TrafficClass => "qos.traffic_class",
            Self::Rules => "routing.rules",
            Self::Routes => "routing.routes",
            Self::RoutingLeftovers => "routing.leftovers",
            Self::Gateway => "routing.gateway",
            Self::Gateway6 => "routing.gateway6",
            Self::ArpIgnore => "arp.ignore",
            Self::ArpAnnounce => "arp.announce",
            Self::RpFilter => "arp.rp_filter",
            Self::AcceptLocal => "arp.accept_local",
            Self::ArpFilter => "arp.filter",
            Self::Algorithm => "congestion.algorithm",
            Self::AlgorithmParameter(_) => "congestion.parameters",
            Self::DcqcnPriorities => "congestion.priorities",
            Self::Dcqcn(_) => "congestion.dcqcn",
            Self::RoceAccl(_) => "roce_accl",
            Self::Peermem => "gpudirect.peermem",
            Self::TopologyFile => "topology.file",
            Self::NpuPorts => "npu.ports",
            Self::NpuLink => "npu.link",
            Self::NpuAddress => "npu.address",
            Self::NpuGateway => "npu.gateway",
            Self::NpuMtu => "npu.mtu",
            Self::NpuPfc => "npu.pfc",
            Self::NpuDscp => "npu.dscp",
        }
    }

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
    const KNOWN: &[&str] = &[
        "link",
        "link.state",
        "link.address",
        "link.mtu",
        "link.gid",
        "qos",
        "qos.dcbx",
        "qos.trust",
        "qos.pfc",
        "qos.cable_length",
        "qos.ets",
        "qos.tos",
        "qos.roce_mode",
        "qos.traffic_class",
        "routing",
        "routing.gateway",
        "routing.gateway6",
        "arp",
        "arp.ignore",
        "arp.announce",
        "arp.rp_filter",
        "arp.accept_local",
        "arp.filter",
        "congestion",
        "congestion.algorithm",
        "congestion.priorities",
        "congestion.dcqcn",
        "congestion.parameters",
        "roce_accl",
        "gpudirect",
        "topology",
        "npu",
    ];

    pub fn covers(self, setting: SettingId) -> bool {
        setting
            .name()
            .strip_prefix(self.0)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    /// The narrowest name that covers `setting`.
    pub fn covering(setting: SettingId) -> Option<Self> {
        Self::KNOWN
            .iter()
            .map(|name| Self(name))
            .rfind(|name| name.covers(setting))
    }
}

impl FromStr for SettingName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match Self::KNOWN.iter().find(|name| **name == text) {
            Some(name) => Ok(Self(name)),
            None => Err(unknown_name("setting", text, Self::KNOWN.iter().copied())),
        }
    }
}

impl fmt::Display for SettingName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

serde_as_text!(SettingName);
