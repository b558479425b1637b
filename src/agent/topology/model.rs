//! The GPUs and NICs of a host and their places, as plain data.

use crate::host::accelerator::{Accelerator, Kind, Vendor};
use crate::host::cpu::Processor;
use crate::types::PciAddress;
use serde::Serialize;
use std::collections::BTreeMap;

pub const BRIDGE_CLASS: u32 = 0x060400;
/// The names of a function's ids, which are the same in sysfs and in NCCL's file.
pub const ID_NAMES: [&str; 4] = ["vendor", "device", "subsystem_vendor", "subsystem_device"];

/// One `pci` element.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Function {
    pub address: PciAddress,
    #[serde(skip)]
    pub class: u32,
    /// In the order of `ID_NAMES`.
    #[serde(skip)]
    pub ids: [Option<u32>; 4],
    /// Gigatransfers a second.
    pub link_speed: Option<f32>,
    pub link_width: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Net {
    /// The RDMA device.
    pub name: String,
    pub netdev: Option<String>,
    pub gigabits: Option<u32>,
    #[serde(skip)]
    pub is_infiniband: bool,
}

#[derive(Debug, Clone, Serialize)]
pub struct Device {
    /// `GPU0`, `NPU3`, or a NIC's RDMA devices.
    pub label: String,
    #[serde(flatten)]
    pub function: Function,
    pub numa_node: Option<u32>,
    /// From the CPU down.
    pub switches: Vec<Function>,
    /// `None` for a NIC.
    pub accelerator: Option<Accelerator>,
    pub nets: Vec<Net>,
}

/// What says which NIC belongs to which GPU.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Locality {
    Sysfs,
    Template,
    Configuration,
    /// A flat tree, which does not show it.
    Unknown,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Cpus {
    /// As `taskset -c` takes it.
    pub list: Option<String>,
    #[serde(skip)]
    pub mask: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Topology {
    pub locality: Locality,
    #[serde(skip)]
    pub processor: Option<Processor>,
    pub numa_nodes: BTreeMap<u32, Cpus>,
    pub devices: Vec<Device>,
    pub notes: Vec<String>,
}

impl Device {
    pub fn is_nvidia_gpu(&self) -> bool {
        self.accelerator
            .as_ref()
            .is_some_and(|found| found.kind == Kind::Gpu && found.vendor == Vendor::Nvidia)
    }

    /// The model, or a NIC's interfaces and rate.
    pub fn description(&self) -> String {
        if let Some(accelerator) = &self.accelerator {
            return accelerator.model.clone();
        }
        let mut words: Vec<_> = self
            .nets
            .iter()
            .filter_map(|net| net.netdev.clone())
            .collect();
        if let Some(rate) = self.nets.iter().filter_map(|net| net.gigabits).max() {
            words.push(format!("{rate} Gb/s"));
        }
        words.join(" ")
    }
}

impl Function {
    /// Such as "Gen5 x16".
    pub fn link(&self) -> String {
        const GENERATIONS: [f32; 6] = [2.5, 5.0, 8.0, 16.0, 32.0, 64.0];
        let mut words = Vec::new();
        if let Some(speed) = self.link_speed
            && let Some(index) = GENERATIONS.iter().rposition(|known| *known <= speed)
        {
            words.push(format!("Gen{}", index + 1));
        }
        if let Some(width) = self.link_width {
            words.push(format!("x{width}"));
        }
        words.join(" ")
    }
}

impl Topology {
    pub fn accelerators(&self) -> impl Iterator<Item = &Device> {
        self.devices
            .iter()
            .filter(|device| device.accelerator.is_some())
    }

    pub fn nics(&self) -> impl Iterator<Item = &Device> {
        self.devices
            .iter()
            .filter(|device| device.accelerator.is_none())
    }
}
