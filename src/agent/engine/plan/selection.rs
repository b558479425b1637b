//! Decides which NICs are managed, and says why the others are not. This module is pure.

use super::decision::{Decision, Expectation, UNMATCHED};
use super::management::{Certainty, Management};
use super::nic::{Nic, Port};
use super::routing::slots::TableRange;
use crate::agent::config::Config;
use crate::agent::config::setting::SettingId;
use crate::agent::config::{glob, schema::NicSettings};
use crate::agent::engine::device::{Device, Target};
use crate::agent::engine::options::Options;
use crate::agent::engine::snapshot::Snapshot;
use crate::types::PciAddress;
use std::collections::BTreeMap;

const INFINIBAND: &str = "an InfiniBand port has no RoCE settings";
const NVSWITCH: &str = "it manages the NVSwitches and reaches no other host";
const IN_A_POD: &str = "it has no interface in this network namespace; a pod may hold it";

#[derive(Debug, Default)]
pub struct Selection {
    pub managed: Vec<Nic>,
    pub others: Vec<Nic>,
    /// The number of selected ports that are InfiniBand or in a pod, and so have nothing to set.
    pub unmanageable_rails: usize,
    /// The names of the NICs that are managed without the recipe, by the reason.
    pub without_recipe: BTreeMap<&'static str, Vec<String>>,
    pub management: Management,
    /// Each NIC's place in our range of routing tables, by `Target::id`.
    pub slots: BTreeMap<String, u32>,
    pub decisions: Vec<Decision>,
}

/// Without `include`, the NICs are the ports and bonds that have an RDMA device, or had one.
fn is_picked(snapshot: &Snapshot, config: &Config, nic: &Nic) -> bool {
    let is_port_or_bond =
        nic.link.lower.is_none() && (nic.link.is_kind("bond") || nic.has_port(nic.link.index));
    let had_rdma = snapshot
        .memory
        .rails
        .get(&nic.target.id)
        .is_some_and(|seen| seen.had_rdma);
    let is_candidate = config.file.nics.include.is_some()
        || (is_port_or_bond && (had_rdma || !nic.target.rdma.is_empty()));
    is_candidate && config.file.nics.picks(&nic.names)
}

fn manages_nvswitches(snapshot: &Snapshot, pci: Option<PciAddress>) -> bool {
    pci.is_some_and(|pci| snapshot.nvswitch_functions.contains(&pci))
}

impl Selection {
    pub fn make(snapshot: &Snapshot, config: &Config, options: Options) -> Self {
        let nics = Nic::all(snapshot);
        let management = Management::find(snapshot, config, options, &nics);
        let mut selection = Self {
            management,
            ..Self::default()
        };
        for mut nic in nics {
            if !is_picked(snapshot, config, &nic) {
                selection.others.push(nic);
            } else if manages_nvswitches(snapshot, nic.target.pci) {
                let expected = Expectation::of_nic(&nic.target, SettingId::Selection, "managed");
                selection.decisions.push(expected.not_applicable(NVSWITCH));
                selection.others.push(nic);
            } else if let Some(decision) = selection.reason_to_leave(snapshot, config, &nic) {
                if nic.link.infiniband && !selection.management.carries(&nic) {
                    selection.unmanageable_rails += 1;
                }
                selection.decisions.push(decision);
                selection.others.push(nic);
            } else {
                nic.settings = config.for_nic(&nic.names);
                selection.managed.push(nic);
            }
        }
        for port in snapshot
            .detached_ports
            .iter()
            .filter(|port| config.file.nics.picks(&port.names()))
        {
            let expected = Expectation::new(
                Device::Detached(port.device.clone()),
                SettingId::Selection,
                "managed",
            );
            if manages_nvswitches(snapshot, port.pci) {
                selection.decisions.push(expected.not_applicable(NVSWITCH));
                continue;
            }
            let why = if port.is_infiniband {
                INFINIBAND
            } else {
                port.transport.why_no_roce().unwrap_or(IN_A_POD)
            };
            selection.decisions.push(expected.not_applicable(why));
            selection.unmanageable_rails += 1;
        }
        selection
            .decisions
            .extend(selection.management_trouble(config));
        selection.narrow_recipe(snapshot, config);
        selection.add_vlans(snapshot, config);
        selection.slots = TableRange::of(config).assign(snapshot, &selection.managed);
        selection
    }

    /// A NIC that the file names keeps the recipe, and so do all if no other rail would be left.
    fn narrow_recipe(&mut self, snapshot: &Snapshot, config: &Config) {
        let reason = |nic: &Nic| {
            let mut named = config
                .file
                .nic
                .keys()
                .chain(&config.file.nics.exclude_from_jobs);
            let why = nic
                .ports
                .iter()
                .find_map(|port| snapshot.no_rails.get(&port.target.pci?))?;
            (!named.any(|pattern| glob::matches(pattern, &nic.names))).then_some(*why)
        };
        let has_rails =
            self.unmanageable_rails > 0 || self.managed.iter().any(|nic| reason(nic).is_none());
        for nic in &mut self.managed {
            if let Some(why) = reason(nic)
                .filter(|_| has_rails || nic.ports.iter().any(|port| port.is_virtual_function))
            {
                nic.settings = config.for_nic_without_recipe(&nic.names);
                self.without_recipe
                    .entry(why)
                    .or_default()
                    .push(nic.link.name.clone());
            }
        }
    }

    /// Where a rail has its addresses on VLANs or a bridge, those get its routing. The only VLAN also gets its MTU.
    fn add_vlans(&mut self, snapshot: &Snapshot, config: &Config) {
        let has_address = |nic: &Nic| !snapshot.network.addresses_of(nic.link.index).is_empty();
        let mut added = Vec::new();
        for parent in self.managed.iter().filter(|nic| !has_address(nic)) {
            let is_its_vlan = |nic: &mut Nic| {
                ((nic.link.is_kind("vlan") && nic.link.lower == Some(parent.link.index))
                    || (nic.link.is_kind("bridge") && parent.link.master == Some(nic.link.index)))
                    && has_address(nic)
                    && !glob::any_matches(&config.file.nics.exclude, &nic.names)
            };
            let vlans = Vec::from_iter(self.others.extract_if(.., is_its_vlan));
            let takes_mtu = vlans.len() == 1 && !config.leaves_vlan_mtu;
            for mut vlan in vlans {
                let own = config.for_nic(&[&parent.names[..], &vlan.names].concat());
                vlan.settings = NicSettings {
                    routing: own.routing,
                    arp: own.arp,
                    unmanaged: own.unmanaged,
                    ..NicSettings::default()
                };
                if takes_mtu && vlan.link.is_kind("vlan") {
                    vlan.settings.link = parent.settings.link.clone();
                }
                vlan.stands_for_parent = true;
                added.push(vlan);
            }
        }
        self.managed.extend(added);
    }

    fn reason_to_leave(&self, snapshot: &Snapshot, config: &Config, nic: &Nic) -> Option<Decision> {
        let wanted = &config.file.nics;
        let expected = Expectation::of_nic(&nic.target, SettingId::Selection, "managed");
        if self.management.carries(nic) && !wanted.allow_management {
            if self.management.certainty == Certainty::InDoubt {
                return Some(expected.unknown(format!(
                    "left alone, because the management path is one of {}; name it in [nics] management",
                    self.management.netdevs.join(", ")
                )));
            }
            let why = "it is on the management path; only allow_management = true selects it";
            return Some(expected.not_applicable(why));
        }
        if wanted.include.is_some() {
            return None;
        }
        if nic.link.infiniband {
            return Some(expected.not_applicable(INFINIBAND));
        }
        if self.management.is_known() || wanted.allow_management {
            return None;
        }
        // Once another interface has a default route, one that has its address and none is a rail.
        if !self.management.ids.is_empty()
            && !snapshot.network.addresses_of(nic.link.index).is_empty()
        {
            return None;
        }
        Some(expected.unknown(
            "left alone until a default route shows the management path; or name the \
             management interface in [nics] management",
        ))
    }

    fn management_trouble(&self, config: &Config) -> Option<Decision> {
        if self.management.is_misnamed {
            let expected = Expectation::of_host(
                SettingId::Management,
                config.file.nics.management.join(", "),
            );
            let why = "[nics] management matches no interface; `ip link` lists them";
            return Some(expected.unfixable(UNMATCHED).with_note(why));
        }
        let rival = self.management.rival.as_ref()?;
        let path = self.management.netdevs.join(", ");
        let why = format!(
            "the default route now leaves through {rival}, and {path} is still protected; \
             if the move is meant, set [nics] management"
        );
        Some(Expectation::of_host(SettingId::Management, path).warn(rival, why))
    }

    pub fn all_nics(&self) -> impl Iterator<Item = &Nic> {
        self.managed.iter().chain(&self.others)
    }

    /// Those of the management path and the rails, or `None` until the path is here.
    pub fn link_addresses(&self) -> Option<BTreeMap<String, String>> {
        let management = self
            .others
            .iter()
            .filter(|nic| self.management.carries(nic));
        management.clone().next()?;
        let ports = management.chain(&self.managed).flat_map(|nic| &nic.ports);
        let addresses = ports.map(|port| (port.link.name.clone(), port.link.address.clone()));
        Some(
            addresses
                .filter(|(_, address)| !address.is_empty())
                .collect(),
        )
    }

    /// Finds a NIC or a port, managed or not.
    pub fn target_with_id(&self, id: &str) -> Option<&Target> {
        let mut nics = self.all_nics().map(|nic| &nic.target);
        nics.find(|target| target.id == id)
            .or_else(|| Some(&self.port_with_id(id)?.target))
    }

    pub fn port_with_id(&self, id: &str) -> Option<&Port> {
        let mut ports = self.all_nics().flat_map(|nic| &nic.ports);
        ports.find(|port| port.target.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::tests::examples::{config, decide, decisions, host};

    fn managed(snapshot: &Snapshot, config_text: &str) -> Vec<String> {
        let selection = Selection::make(snapshot, &config(config_text), Options::default());
        selection
            .managed
            .into_iter()
            .map(|nic| nic.link.name)
            .collect()
    }

    #[test]
    fn patterns_match_any_name_and_never_select_management_unasked() {
        assert_eq!(managed(&host(2), ""), ["eth1", "eth2"]);
        assert_eq!(
            managed(
                &host(3),
                "nics = { include = ['eth*'], exclude = ['mlx5_1', '02:00.0'] }"
            ),
            ["eth3"]
        );
        assert_eq!(
            managed(&host(1), "nics.allow_management = true"),
            ["eth0", "eth1"]
        );
    }

    #[test]
    fn the_adapter_that_manages_nvswitches_is_no_rail_even_if_a_pattern_matches_it() {
        let mut snapshot = host(2);
        snapshot.link_mut("eth2").infiniband = true;
        let bridge = snapshot.hardware_mut("eth2").pci;
        snapshot.nvswitch_functions.push(bridge);
        assert_eq!(managed(&snapshot, "nics.include = ['mlx5_*']"), ["eth1"]);
        let count = decide(&snapshot, "nics.expect = 2", SettingId::NicCount);
        assert_eq!((count.verdict, &*count.found), (Verdict::Unfixable, "1"));
    }

    #[test]
    fn nics_that_wait_for_the_management_path_are_not_a_pass() {
        let mut snapshot = host(1);
        snapshot.paths.default_v4.clear();
        assert_eq!(
            decisions(&snapshot, "", SettingId::Selection)[1].verdict,
            Verdict::Unknown
        );
        assert_eq!(managed(&snapshot, "nics.management = ['eth0']"), ["eth1"]);
        assert_eq!(
            decide(
                &snapshot,
                "nics.management = ['eno1']",
                SettingId::Management
            )
            .verdict,
            Verdict::Unfixable
        );
    }
}
