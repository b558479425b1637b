//! What the engine must know again after a restart or a reboot, which it keeps in engine.json.

use crate::agent::clone::claim_state;
use crate::host::machine;
use crate::host::network::Network;
use crate::sys::Root;
use crate::sys::ethtool::Pause;
use crate::sys::netlink::{link::Link, route::Route, rule::Rule};
use crate::sys::state_file;
use crate::types::{Result, paths};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

/// NICs are named by `Target::id` throughout.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub machine_id: String,
    /// The link addresses of the management path and the rails, by name. A clone may keep the machine id.
    pub link_addresses: BTreeMap<String, String>,
    /// The last boot in which a pass ran.
    pub boot_id: String,
    /// The ports of the management path.
    pub management: Vec<String>,
    /// The evidence disagreed, so `management` holds every port that may be on the path.
    pub management_is_in_doubt: bool,
    /// Each NIC's place within our range of tables and priorities.
    pub slots: BTreeMap<String, u32>,
    /// The configured MTU that each NIC last had, which tells drift from a new value.
    pub mtu: BTreeMap<String, u32>,
    /// Each port's global pause as it was before PFC turned it off.
    pub pause_before_pfc: BTreeMap<String, Pause>,
    /// The rails that have been seen working.
    pub rails: BTreeMap<String, SeenRail>,
    /// Each NIC's gateways that have ever answered, and how each did the last time.
    pub gateways: BTreeMap<String, BTreeMap<IpAddr, Answer>>,
    /// The rails whose addresses were seen in use over another network.
    pub rdma_only: BTreeSet<String>,
    /// The InfiniBand and EFA ports that have been active, each with all that a pattern can match.
    pub active_ports: BTreeMap<String, Vec<String>>,
    /// `None` in a file that release 2.0.0 wrote.
    pub this_boot: Option<BootMemory>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SeenRail {
    /// What it was called, so that it can be named and matched once it is gone.
    pub names: Vec<String>,
    pub had_ipv4: bool,
    pub had_ipv6: bool,
    pub had_rdma: bool,
    pub is_virtual_function: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Answering,
    Silent,
}

/// What is true only until the next boot, since the kernel forgets it then.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BootMemory {
    pub tables: Vec<TableRecord>,
    /// The host-wide ARP values that we found before we raised them, by file name.
    pub arp_before_us: BTreeMap<String, u32>,
    /// Why the host-wide ARP values are unsafe. Guests come and go, so this stays once it is set.
    pub arp_danger: Option<String>,
}

/// What we have put where, so that it can be removed after the configuration has changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableRecord {
    pub nic: String,
    pub table: u32,
    pub priority: u32,
    /// Of an adopted table, only `added_routes` are ours.
    pub is_adopted: bool,
    pub added_routes: Vec<Route>,
    /// Our rules that their table and priority alone do not show to be ours.
    pub added_rules: Vec<Rule>,
    /// The subnets and gateways as they were last seen in force, which tells a repair from a change.
    pub in_force: String,
}

impl TableRecord {
    pub fn owns_rule(&self, rule: &Rule) -> bool {
        self.is_usual(rule) || self.added_rules.contains(rule)
    }

    /// Whether the rule has the priority of this place in our range, and its table or the look of one that gives way.
    pub fn is_usual(&self, rule: &Rule) -> bool {
        !self.is_adopted
            && !rule.selective
            && (rule.table == self.table
                || (rule.skipped_length().is_some()
                    && rule.source.prefix_len() == rule.source.max_prefix_len()))
            && rule.priority == self.priority
    }

    pub fn owns_route(&self, route: &Route) -> bool {
        !self.is_adopted
            || self
                .added_routes
                .iter()
                .any(|added| added.is_same_path(route))
    }
}

impl Memory {
    /// Starts afresh if the file is damaged, or came in an image from another machine.
    pub fn load(root: &Root) -> Self {
        let machine_id = machine::id(root);
        let unsaved = state_file::load::<Self>(root, paths::UNSAVED_MEMORY)
            .ok()
            .flatten();
        match unsaved.map_or_else(|| state_file::load(root, paths::MEMORY), |it| Ok(Some(it))) {
            Ok(Some(memory)) if memory.machine_id == machine_id => memory,
            _ => Self {
                machine_id,
                ..Self::default()
            },
        }
    }

    /// Forgets all of a machine of which this one has no port.
    pub fn unless_of_other_hardware(self, network: &Network) -> Self {
        let is_known = |link: &Link| {
            self.link_addresses
                .values()
                .any(|address| *address == link.address)
        };
        // Early in a boot the ports may have yet to appear, and then there is nothing to compare.
        let has_ports = self
            .link_addresses
            .keys()
            .any(|name| network.named(name).is_some());
        if !has_ports || network.links.iter().any(is_known) {
            return self;
        }
        Self {
            machine_id: self.machine_id,
            ..Self::default()
        }
    }

    /// On a full disk it lasts until the next boot, or each pass would take our new rules for another tool's.
    pub fn save(&self) -> Result<()> {
        claim_state()?;
        state_file::set_aside_if_damaged::<Self>(paths::MEMORY)?;
        state_file::save_with_stand_in(paths::MEMORY, paths::UNSAVED_MEMORY, self)
    }

    /// What is remembered of the boot that has this id.
    pub fn of_boot(&self, boot_id: &str) -> BootMemory {
        if self.boot_id != boot_id {
            return BootMemory::default();
        }
        self.this_boot.clone().unwrap_or_default()
    }

    /// Returns `None` if that gateway has never answered on that NIC.
    pub fn answer_of(&self, nic: &str, gateway: IpAddr) -> Option<Answer> {
        self.gateways.get(nic)?.get(&gateway).copied()
    }
}

#[test]
fn every_released_format_opens_whole() {
    state_file::assert_opens_whole_as::<Memory>("engine.json", |stored| {
        // These tables were left alone until the next boot, and are now brought up to date at once.
        stored
            .get_mut("this_boot")
            .and_then(|boot| boot.as_object_mut()?.remove("inherited_tables"));
    });
}
