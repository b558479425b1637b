//! Where GPUs and NICs sit on the PCI tree, as NCCL sees it.

pub mod dialect;
mod discover;
mod distance;
mod groups;
pub mod svg;
pub mod template;
mod tree;
pub mod xml;

pub use distance::Distance;
pub use tree::{Branch, Node};

use crate::config::schema;
use crate::host::accelerator::{Accelerator, Kind, Vendor};
use crate::sys::Root;
use crate::types::{Context, Error, PciAddress, Result};
use serde::Serialize;
use std::collections::BTreeMap;

/// One `pci` element.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Function {
    pub address: PciAddress,
    #[serde(skip)]
    pub class: u32,
    /// Vendor, device, subsystem vendor and subsystem device.
    #[serde(skip)]
    pub ids: Option<[u32; 4]>,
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

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Locality {
    Sysfs,
    Template,
    Configuration,
    /// A flat tree, which does not show which NIC belongs to which GPU.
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
        let netdevs = self.nets.iter().filter_map(|net| net.netdev.clone());
        let rate = self
            .nets
            .iter()
            .filter_map(|net| net.gigabits)
            .max()
            .map(|rate| format!("{rate} Gb/s"));
        self.accelerator.as_ref().map_or_else(
            || netdevs.chain(rate).collect::<Vec<_>>().join(" "),
            |found| found.model.clone(),
        )
    }
}

impl Function {
    /// Such as "Gen5 x16".
    pub fn link(&self) -> String {
        let generation = self.link_speed.and_then(|speed| {
            [2.5, 5.0, 8.0, 16.0, 32.0, 64.0]
                .iter()
                .rposition(|known| *known <= speed)
        });
        let parts = generation
            .map(|index| format!("Gen{}", index + 1))
            .into_iter()
            .chain(self.link_width.map(|width| format!("x{width}")));
        parts.collect::<Vec<_>>().join(" ")
    }
}

impl Topology {
    pub fn from_sysfs(root: &Root) -> Self {
        discover::from_sysfs(root)
    }

    /// From sysfs, with the pairing of the configuration or its template laid over it.
    pub fn of(root: &Root, wanted: &schema::Topology) -> Result<Self> {
        let mut topology = discover::from_sysfs(root);
        match (&wanted.template, &wanted.groups[..]) {
            (Some(_), [_, ..]) => {
                return Err(Error::usage("[topology] has both a template and groups")
                    .hint("keep one of them"));
            }
            (Some(path), []) => {
                let file = root
                    .locate(path)
                    .ok()
                    .filter(|file| file.exists())
                    .unwrap_or_else(|| path.clone());
                template::apply(&mut topology, &template::read(&file)?)
                    .cannot(format_args!("use {} as the template", path.display()))?;
            }
            (None, [_, ..]) => groups::apply(&mut topology, &wanted.groups)?,
            (None, []) => (),
        }
        if topology.locality == Locality::Unknown
            && topology.accelerators().next().is_some()
            && topology.nics().next().is_some()
        {
            let advice = "set [topology] template or [[topology.groups]]";
            topology.notes.push(format!("Locality is unknown: the PCI tree is flat, so it does not show which NIC belongs to which GPU; {advice}."));
        }
        Ok(topology)
    }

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
