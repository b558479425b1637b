//! The result of a whole pass, and its one-line summary. This module is pure.

use super::item::{Action, Item};
use crate::agent::config::setting::SettingId;
use crate::agent::config::values::Algorithm;
use crate::agent::engine::device::Device;
use crate::agent::engine::memory::Answer;
use crate::agent::engine::plan::{Nic, Selection, Verdict};
use crate::agent::engine::verify::Outcome;
use crate::host::rdma::rdma_mtu;
use crate::types::{Exit, PciAddress, Status, text};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::net::IpAddr;

/// Schedulers cut a drain reason that is longer.
const LONGEST_COMPLAINT: usize = 160;
const NICS_NAMED: usize = 8;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ManagedNic {
    pub name: String,
    pub pci_address: Option<PciAddress>,
    pub rdma_devices: Vec<String>,
    pub mtu: u32,
    pub rdma_mtu: Option<u32>,
    #[serde(skip)]
    pub index: u32,
    /// The interfaces that have a cable: a bond's members, or the NIC itself.
    #[serde(skip)]
    pub ports: Vec<String>,
}

impl From<&Nic> for ManagedNic {
    fn from(nic: &Nic) -> Self {
        Self {
            name: nic.link.name.clone(),
            pci_address: nic.target.pci,
            rdma_devices: nic
                .target
                .rdma
                .iter()
                .map(|port| port.device.clone())
                .collect(),
            mtu: nic.link.mtu,
            rdma_mtu: rdma_mtu(nic.link.mtu).filter(|_| nic.is_roce()),
            index: nic.link.index,
            ports: nic.port_names(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub nics: Vec<ManagedNic>,
    /// The interfaces of the management path. It is empty while that is unknown.
    pub management: Vec<String>,
    pub items: Vec<Item>,
    pub notes: Vec<String>,
    /// The gateways that the service keeps asking between passes.
    #[serde(skip)]
    pub(in crate::agent) gateways: Vec<WatchedGateway>,
}

#[derive(Debug, Clone, PartialEq)]
pub(in crate::agent) struct WatchedGateway {
    pub interface: u32,
    pub address: IpAddr,
    /// As the pass judged it. `None` if it has never answered.
    pub answer: Option<Answer>,
}

/// Names the groups of settings that no NIC has a value for.
fn unmanaged_note(nics: &[Nic]) -> Option<String> {
    let mut groups = Vec::new();
    if nics
        .iter()
        .all(|nic| nic.settings.qos.effective_dcbx().is_none())
    {
        groups.push("QoS");
    }
    if nics.iter().all(|nic| nic.settings.link.mtu.is_none()) {
        groups.push("MTU");
    }
    if nics
        .iter()
        .all(|nic| nic.settings.congestion.algorithm == Algorithm::Unmanaged)
    {
        groups.push("congestion control");
    }
    if nics.is_empty() || groups.is_empty() {
        return None;
    }
    Some(format!(
        "Unmanaged until a recipe or the configuration sets them, as they must match the \
         switches: {}.",
        groups.join(", ")
    ))
}

impl Report {
    pub(in crate::agent) fn of(selection: &Selection, outcomes: &[Outcome]) -> Self {
        let mut notes = Vec::from_iter(unmanaged_note(&selection.managed));
        for (why, nics) in &selection.without_recipe {
            notes.push(format!(
                "The recipe leaves out {}: {why}. [nics] include overrides that.",
                text::join_first(nics, NICS_NAMED, ", ")
            ));
        }
        // Runbooks expect the host-wide value, so its absence is said even without -v.
        for Outcome { decision, .. } in outcomes {
            let is_host_wide_arp = decision.subject.device == Device::Host
                && decision.subject.setting == SettingId::ArpIgnore;
            if is_host_wide_arp && decision.verdict == Verdict::NotApplicable {
                notes.extend(decision.note.iter().map(|note| format!("{note}.")));
            }
        }
        Self {
            nics: selection.managed.iter().map(ManagedNic::from).collect(),
            management: selection.management.netdevs.clone(),
            items: outcomes.iter().map(Item::from).collect(),
            notes,
            gateways: Vec::new(),
        }
    }

    pub fn with(mut self, more: Vec<Item>) -> Self {
        self.items.extend(more);
        self
    }

    pub fn status(&self) -> Status {
        Status::worst(self.items.iter().map(|item| item.status))
    }

    /// Names the NICs that take none of the QoS that was asked for, in one sentence for each reason.
    /// Their items are shown only with -v, so a plan would otherwise seem to include the QoS.
    pub fn skipped_qos(&self) -> Vec<String> {
        let mut items_by_nic: BTreeMap<&str, Vec<&Item>> = BTreeMap::new();
        for item in &self.items {
            if let Some(nic) = &item.nic
                && item.setting.starts_with("qos.")
            {
                items_by_nic.entry(nic).or_default().push(item);
            }
        }
        let mut nics_by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (nic, items) in items_by_nic {
            let is_skipped = items
                .iter()
                .all(|item| item.status == Status::NotApplicable);
            if is_skipped && let Some(why) = items.iter().find_map(|item| item.note.as_ref()) {
                nics_by_reason.entry(why).or_default().push(nic);
            }
        }
        let mut sentences = Vec::new();
        for (why, nics) in nics_by_reason {
            let nics = text::join_first(&nics, NICS_NAMED, ", ");
            sentences.push(format!("QoS is left out on {nics}: {why}."));
        }
        sentences
    }

    /// Like the exit code of `status`, but temporary when all that is wrong waits for jobs to end.
    pub fn exit_after_writing(&self) -> Exit {
        let mut failed = self.items.iter().filter(|item| item.status == Status::Fail);
        if self.status() == Status::Fail && failed.all(|item| item.action == Some(Action::Deferred))
        {
            return Exit::Temporary;
        }
        self.status().exit()
    }

    /// One line, short enough for a scheduler's drain reason.
    pub fn brief(&self) -> String {
        let status = self.status();
        let mut worst: Vec<_> = self
            .items
            .iter()
            .filter(|item| item.status == status)
            .collect();
        // A dead link is the cause of a count that falls short, and of what cannot be set on it.
        worst.sort_by_key(|item| (item.action.is_some(), item.nic.is_none()));
        let (true, [first, others @ ..]) = (status > Status::Pass, &worst[..]) else {
            return format!("ok: {}", self.what_is_right());
        };
        let advice = first.advice();
        let complaint = console::truncate_str(&advice, LONGEST_COMPLAINT, "...");
        let line = format!("{}: {complaint}", text::name_of(status));
        if others.is_empty() {
            return line;
        }
        format!("{line} (and {} more)", others.len())
    }

    fn what_is_right(&self) -> String {
        let judged = self
            .items
            .iter()
            .filter(|item| item.status != Status::NotApplicable);
        let settings = text::count(judged.count(), "setting");
        if !self.nics.is_empty() {
            return format!(
                "{settings} right on {}",
                text::count(self.nics.len(), "NIC")
            );
        }
        if self
            .items
            .iter()
            .any(|item| item.setting.starts_with("npu."))
        {
            return format!("{settings} right on the NPUs");
        }
        "no NIC to manage".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(nic: &str, setting: &str, status: Status, note: &str) -> Item {
        Item {
            status,
            note: Some(note.into()),
            ..Item::to_change(Some(nic.into()), setting, "", "")
        }
    }

    #[test]
    fn names_only_the_nics_that_take_no_qos_at_all() {
        let report = Report::default().with(vec![
            item("eth1", "link.mtu", Status::Pass, "RDMA MTU 4096"),
            item("eth1", "qos.pfc", Status::NotApplicable, "no DCB"),
            item("eth1", "qos.tos", Status::NotApplicable, "no RoCE"),
            item("eth2", "qos.pfc", Status::NotApplicable, "no DCB"),
            item(
                "eth3",
                "qos.cable_length",
                Status::NotApplicable,
                "not mlx5",
            ),
            item("eth3", "qos.pfc", Status::Pass, ""),
            item("eth4", "link.mtu", Status::NotApplicable, "InfiniBand"),
        ]);
        assert_eq!(
            report.skipped_qos(),
            ["QoS is left out on eth1, eth2: no DCB."]
        );
    }
}
