//! The result of a pass, and the copy of it that the service publishes.

use super::{Action, Item, Survey};
use crate::config::values::Algorithm;
use crate::host::rdma::rdma_mtu;
use crate::state;
use crate::sys::Root;
use crate::types::{Exit, PciAddress, Sha256, Status, paths, text};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ManagedNic {
    pub name: String,
    pub pci_address: Option<PciAddress>,
    pub rdma_devices: Vec<String>,
    pub mtu: u32,
    pub rdma_mtu: Option<u32>,
    #[serde(skip)]
    pub index: u32,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub nics: Vec<ManagedNic>,
    /// The interfaces of the management path; empty while it is unknown.
    pub management: Vec<String>,
    pub items: Vec<Item>,
    pub notes: Vec<String>,
}

impl Report {
    pub(super) fn of(survey: &Survey, items: Vec<Item>) -> Self {
        let nics = survey.nics();
        let is_unset = |test: fn(&crate::config::schema::NicSettings) -> bool| {
            !nics.is_empty() && nics.iter().all(|nic| test(&nic.settings))
        };
        let waiting = [
            (
                "QoS",
                is_unset(|settings| settings.qos.effective_dcbx().is_none()),
            ),
            ("MTU", is_unset(|settings| settings.link.mtu.is_none())),
            (
                "congestion control",
                is_unset(|settings| settings.congestion.algorithm == Algorithm::Unmanaged),
            ),
        ];
        let waiting: Vec<_> = waiting
            .into_iter()
            .filter_map(|(name, is_unset)| is_unset.then_some(name))
            .collect();
        let note = format!(
            "Unmanaged until a recipe or the configuration sets them, as they must match the switches: {}.",
            waiting.join(", ")
        );
        let describe = |nic: &super::Nic| ManagedNic {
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
        };
        Self {
            nics: nics.iter().map(describe).collect(),
            management: survey.management().netdevs.clone(),
            items,
            notes: (!waiting.is_empty()).then_some(note).into_iter().collect(),
        }
    }

    pub(super) fn with(mut self, more: Vec<Item>) -> Self {
        self.items.extend(more);
        self
    }

    pub fn status(&self) -> Status {
        Status::worst(self.items.iter().map(|item| item.status))
    }

    /// As `status`, but temporary when all that is wrong waits for jobs to end.
    pub fn exit_after_writing(&self) -> Exit {
        let mut failed = self.items.iter().filter(|item| item.status == Status::Fail);
        match self.status() {
            Status::Fail if failed.all(|item| item.action == Some(Action::Deferred)) => {
                Exit::Temporary
            }
            status => status.exit(),
        }
    }

    /// One line, short enough for a scheduler's drain reason.
    pub fn brief(&self) -> String {
        let status = self.status();
        let mut worst = self.items.iter().filter(|item| item.status == status);
        let judged = self
            .items
            .iter()
            .filter(|item| item.status != Status::NotApplicable)
            .count();
        match (status, worst.next()) {
            (Status::Pass, _)
                if self.nics.is_empty()
                    && self
                        .items
                        .iter()
                        .any(|item| item.setting.starts_with("npu.")) =>
            {
                format!("ok: {} right on the NPUs", text::count(judged, "setting"))
            }
            (Status::Pass, _) if self.nics.is_empty() => "ok: no NIC to manage".into(),
            (Status::Pass, _) | (_, None) => {
                format!(
                    "ok: {} right on {}",
                    text::count(judged, "setting"),
                    text::count(self.nics.len(), "NIC")
                )
            }
            (_, Some(first)) => {
                let more = Some(worst.count())
                    .filter(|more| *more > 0)
                    .map(|more| format!(" (and {more} more)"))
                    .unwrap_or_default();
                format!(
                    "{}: {}{more}",
                    text::name_of(status),
                    first.complaint().chars().take(160).collect::<String>()
                )
            }
        }
    }
}

/// The service's world-readable status file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Published {
    pub time: jiff::Timestamp,
    pub pid: u32,
    pub config_digest: Sha256,
    /// Why the configuration file was refused, while the last good one is in force.
    pub config_error: Option<String>,
    pub report: Report,
}

impl Published {
    pub fn load(root: &Root) -> Option<Self> {
        state::load(root, paths::STATUS).ok().flatten()
    }

    /// A killed service leaves its file behind.
    pub fn of_running_service() -> Option<Self> {
        let root = Root::live();
        Self::load(&root).filter(|published| root.exists(format!("/proc/{}", published.pid)))
    }
}
