//! Read-only checks of what makes RDMA slow or fail, their remedies, and help with logs and tickets.

pub mod bundle;
mod checks;
pub mod explain;
pub mod fix;
mod secrets;

use crate::config::Config;
use crate::host::{pci::PciDevice, rdma::RdmaDevice};
use crate::sys::Root;
use crate::topology::Topology;
use crate::types::{Finding, Result, Span, Status, text};

/// What several checks need, read once.
pub struct Patient<'a> {
    root: &'a Root,
    config: Result<Config>,
    pci: Vec<PciDevice>,
    rdma: Vec<RdmaDevice>,
    topology: Topology,
    /// How long to watch the error counters, if the user has asked for that.
    counter_window: Option<Span>,
}

impl<'a> Patient<'a> {
    /// A bad configuration is a finding, not a reason to stop.
    pub fn observe(root: &'a Root, config: Result<Config>, counter_window: Option<Span>) -> Self {
        let configured = config
            .as_ref()
            .ok()
            .and_then(|config| Topology::of(root, &config.file.topology).ok());
        let topology = configured.unwrap_or_else(|| Topology::from_sysfs(root));
        Self {
            root,
            config,
            pci: PciDevice::all(root),
            rdma: RdmaDevice::all(root),
            topology,
            counter_window,
        }
    }

    fn has_rdma(&self) -> bool {
        !self.rdma.is_empty() || self.pci.iter().any(PciDevice::is_rdma_adapter)
    }

    fn waived(&self, mut finding: Finding) -> Finding {
        let last_day = self
            .config
            .as_ref()
            .ok()
            .and_then(|config| config.file.doctor.waive.get(finding.id));
        match last_day.filter(|_| finding.status > Status::Pass) {
            Some(day) if text::now().to_zoned(jiff::tz::TimeZone::UTC).date() <= *day => {
                finding.evidence.insert(0, format!("waived until {day}"));
                (finding.status, finding.decisive) = (Status::NotApplicable, 1);
            }
            Some(day) => finding.see(finding.status, format!("its waiver ended on {day}")),
            None => (),
        }
        finding
    }

    pub fn examine(&self) -> Vec<Finding> {
        checks::ALL
            .iter()
            .map(|check| self.waived(check(self)))
            .collect()
    }
}
