//! Decides which NICs are managed, and says why the others are not. This module is pure.

use super::decision::{Decision, Expectation};
use super::management::Management;
use super::nic::Nic;
use super::slots::TableRange;
use crate::config::Config;
use crate::config::setting::SettingId;
use crate::engine::device::{Device, Target};
use crate::engine::options::Options;
use crate::engine::snapshot::Snapshot;
use crate::types::text;
use std::collections::BTreeMap;

const INFINIBAND: &str = "an InfiniBand port has no RoCE settings";

#[derive(Debug, Default)]
pub struct Selection {
    pub managed: Vec<Nic>,
    pub others: Vec<Nic>,
    pub management: Management,
    /// Each NIC's place in our range of routing tables, by `Target::id`.
    pub slots: BTreeMap<String, u32>,
    pub decisions: Vec<Decision>,
}

/// Without `include`, the NICs are the ports and bonds that have an RDMA device.
fn is_picked(config: &Config, nic: &Nic) -> bool {
    let is_port_or_bond = nic.link.lower.is_none()
        && (nic.link.is_kind("bond") || nic.ports.iter().any(|port| port.link == nic.link));
    let is_candidate =
        config.file.nics.include.is_some() || (is_port_or_bond && !nic.target.rdma.is_empty());
    is_candidate && config.file.nics.picks(&nic.names)
}

impl Selection {
    pub fn make(snapshot: &Snapshot, config: &Config, options: Options) -> Self {
        let nics = Nic::all(snapshot);
        let management = Management::find(snapshot, config, options, &nics);
        let mut selection = Self {
            management,
            ..Self::default()
        };
        let mut present = 0;
        for mut nic in nics {
            if !is_picked(config, &nic) {
                selection.others.push(nic);
            } else if let Some(decision) = selection.reason_to_leave(snapshot, config, &nic) {
                present += usize::from(nic.link.infiniband && !selection.management.carries(&nic));
                selection.decisions.push(decision);
                selection.others.push(nic);
            } else {
                present += 1;
                nic.settings = config.for_nic(&nic.names);
                selection.managed.push(nic);
            }
        }
        for port in &snapshot.detached_ports {
            let mut names = vec![port.device.clone()];
            names.extend(port.pci.map(|pci| pci.to_string()));
            if config.file.nics.picks(&names) {
                present += 1;
                let in_a_pod = "it has no interface in this network namespace; a pod may hold it";
                let expected = Expectation::new(
                    Device::Detached(port.device.clone()),
                    SettingId::Selection,
                    "managed",
                );
                selection
                    .decisions
                    .push(expected.not_applicable(if port.is_infiniband {
                        INFINIBAND
                    } else {
                        in_a_pod
                    }));
            }
        }
        if let Some(wanted) = config.file.nics.expect.map(|count| count.get() as usize) {
            let expected = Expectation::of_host(SettingId::NicCount, text::count(wanted, "NIC"));
            selection.decisions.push(if present >= wanted {
                expected.correct(present)
            } else {
                expected.unfixable(present)
            });
        }
        if let Some(rival) = &selection.management.rival {
            let path = selection.management.netdevs.join(", ");
            let why = format!(
                "the default route now leaves through {rival}, and {path} is still protected; \
                 if the move is meant, set [nics] management"
            );
            selection
                .decisions
                .push(Expectation::of_host(SettingId::Management, path).warn(rival, why));
        }
        selection.slots = TableRange::of(config).assign(snapshot, &selection.managed);
        selection
    }

    fn reason_to_leave(&self, snapshot: &Snapshot, config: &Config, nic: &Nic) -> Option<Decision> {
        let wanted = &config.file.nics;
        let expected = Expectation::of_nic(&nic.target, SettingId::Selection, "managed");
        if self.management.carries(nic) && !wanted.allow_management {
            let why = "it is on the management path; only allow_management = true selects it";
            return Some(expected.not_applicable(why));
        }
        if wanted.include.is_some() {
            return None;
        }
        if nic.link.infiniband {
            return Some(expected.not_applicable(INFINIBAND));
        }
        // An interface that has its address and no default route is past being the management path.
        let has_address = !snapshot.network.addresses_of(nic.link.index).is_empty();
        let may_be_management =
            !self.management.is_certain && (self.management.ids.is_empty() || !has_address);
        if !may_be_management || wanted.allow_management {
            return None;
        }
        let why = "left alone until a default route shows the management path; or name the NICs in [nics] include";
        Some(if snapshot.network.routing.is_some() {
            expected.warn("", why)
        } else {
            expected.unknown(why)
        })
    }

    pub fn all_nics(&self) -> impl Iterator<Item = &Nic> {
        self.managed.iter().chain(&self.others)
    }

    /// Finds a NIC or a port, managed or not.
    pub fn target_with_id(&self, id: &str) -> Option<&Target> {
        let ports = self
            .all_nics()
            .flat_map(|nic| &nic.ports)
            .map(|port| &port.target);
        self.all_nics()
            .map(|nic| &nic.target)
            .chain(ports)
            .find(|target| target.id == id)
    }
}
