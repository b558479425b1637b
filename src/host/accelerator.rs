//! GPUs and NPUs.

use super::pci::PciDevice;
use crate::sys::Root;
use crate::types::PciAddress;
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Gpu,
    Npu,
}

/// With its PCI id. Intel's is that of Gaudi.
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
    /// What the driver calls it, else its PCI ids.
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

    /// By vendor as well as class, since BMC and virtio displays share the GPUs' class.
    pub fn of(root: &Root, device: &PciDevice) -> Option<Self> {
        let vendors = [Vendor::Nvidia, Vendor::Amd, Vendor::Huawei, Vendor::Intel];
        let vendor = vendors
            .into_iter()
            .find(|vendor| *vendor as u32 == device.vendor)?;
        let kind = match (vendor, device.class >> 8) {
            (Vendor::Nvidia, 0x0300..=0x03ff) | (Vendor::Amd, 0x0302 | 0x0380 | 0x1200) => {
                Kind::Gpu
            }
            (Vendor::Huawei | Vendor::Intel, 0x1200) => Kind::Npu,
            _ => return None,
        };
        let named = root
            .text(format!(
                "/proc/driver/nvidia/gpus/{}/information",
                device.address
            ))
            .and_then(|text| {
                Some(
                    text.lines()
                        .find_map(|line| line.strip_prefix("Model:"))?
                        .trim()
                        .to_owned(),
                )
            });
        let model = named.unwrap_or_else(|| format!("{:04x}:{:04x}", device.vendor, device.device));
        Some(Self {
            kind,
            vendor,
            model,
            pci_address: device.address,
            numa_node: device.numa_node(root),
        })
    }
}
