//! The facts about a host that several checks need. They are read once, and only through `Root`.

use crate::agent::config::Config;
use crate::agent::topology::Topology;
use crate::host::pci::PciDevice;
use crate::host::rdma::{self, RdmaDevice};
use crate::sys::Root;
use crate::types::{PciAddress, Result, Span};

pub const NO_RDMA: &str = "this host has no RDMA device";
pub const NO_GPU: &str = "this host has no NVIDIA GPU";

pub struct HostFacts<'a> {
    /// For what only one check reads.
    pub root: &'a Root,
    /// A bad configuration is a finding, not a reason to stop.
    pub config: Result<Config>,
    pub pci: Vec<PciDevice>,
    pub rdma: Vec<RdmaDevice>,
    pub topology: Topology,
    /// How long to watch the error counters, if the user has asked for that.
    pub counter_window: Option<Span>,
}

/// The topology as the configuration describes it or, failing that, as sysfs shows it.
fn topology_of(root: &Root, config: &Result<Config>) -> Topology {
    if let Ok(config) = config
        && let Ok(topology) = Topology::of(root, &config.file.topology)
    {
        return topology;
    }
    Topology::from_sysfs(root)
}

impl<'a> HostFacts<'a> {
    pub fn observe(root: &'a Root, config: Result<Config>, counter_window: Option<Span>) -> Self {
        Self {
            root,
            topology: topology_of(root, &config),
            config,
            pci: PciDevice::all(root),
            rdma: RdmaDevice::all(root),
            counter_window,
        }
    }

    /// An adapter counts even while its driver is not loaded. Tuning matters only where this holds.
    pub fn has_rdma(&self) -> bool {
        !self.rdma.is_empty() || self.pci.iter().any(PciDevice::is_rdma_adapter)
    }

    pub fn pci_at(&self, address: PciAddress) -> Option<&PciDevice> {
        self.pci.iter().find(|device| device.address == address)
    }

    pub fn nvidia_gpu_count(&self) -> usize {
        let devices = self.topology.devices.iter();
        devices.filter(|device| device.is_nvidia_gpu()).count()
    }

    /// The vendor's name for the adapter's exact model.
    pub fn board_id(&self, device: &RdmaDevice) -> Option<String> {
        self.root
            .text(format!("{}/{}/board_id", rdma::CLASS, device.name))
    }
}
