//! Finds the host's GPUs and NPUs. It reads sysfs, and the NVIDIA driver's files in /proc.

use super::pci::PciDevice;
use crate::sys::Root;
use crate::types::PciAddress;
use serde::Serialize;

// PCI classes, each with its subclass.
const FIRST_DISPLAY: u32 = 0x0300;
const DISPLAY_3D: u32 = 0x0302;
const DISPLAY_OTHER: u32 = 0x0380;
const LAST_DISPLAY: u32 = 0x03ff;
const PROCESSING_ACCELERATOR: u32 = 0x1200;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Gpu,
    Npu,
}

/// Each value is the vendor's PCI id. Intel's is the one that its Gaudi cards have.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    Nvidia = 0x10de,
    Amd = 0x1002,
    Huawei = 0x19e5,
    Intel = 0x1da3,
}

#[derive(Debug, Clone, Serialize)]
pub struct Accelerator {
    pub kind: Kind,
    pub vendor: Vendor,
    /// What the driver calls it, or else its PCI ids.
    pub model: String,
    pub pci_address: PciAddress,
    pub numa_node: Option<u32>,
}

impl Accelerator {
    pub fn all(root: &Root) -> Vec<Self> {
        PciDevice::all(root)
            .iter()
            .filter_map(|device| Self::of(root, device))
            .collect()
    }

    pub fn made_by(root: &Root, vendor: Vendor) -> Vec<Self> {
        PciDevice::made_by(root, vendor as u32)
            .iter()
            .filter_map(|device| Self::of(root, device))
            .collect()
    }

    /// Returns `None` if the device is no accelerator.
    pub fn of(root: &Root, device: &PciDevice) -> Option<Self> {
        // The vendor matters as well as the class, since BMC and virtio displays share the latter.
        let vendor = [Vendor::Nvidia, Vendor::Amd, Vendor::Huawei, Vendor::Intel]
            .into_iter()
            .find(|vendor| *vendor as u32 == device.vendor)?;
        let kind = match (vendor, device.class >> 8) {
            (Vendor::Nvidia, FIRST_DISPLAY..=LAST_DISPLAY) => Kind::Gpu,
            (Vendor::Amd, DISPLAY_3D | DISPLAY_OTHER | PROCESSING_ACCELERATOR) => Kind::Gpu,
            (Vendor::Huawei | Vendor::Intel, PROCESSING_ACCELERATOR) => Kind::Npu,
            _ => return None,
        };
        let model = nvidia_model(root, device.address)
            .unwrap_or_else(|| format!("{:04x}:{:04x}", device.vendor, device.device));
        Some(Self {
            kind,
            vendor,
            model,
            pci_address: device.address,
            numa_node: device.numa_node(root),
        })
    }
}

fn nvidia_model(root: &Root, address: PciAddress) -> Option<String> {
    let text = root.text(format!("/proc/driver/nvidia/gpus/{address}/information"))?;
    let model = text.lines().find_map(|line| line.strip_prefix("Model:"))?;
    Some(model.trim().to_owned())
}
