//! PCI functions, from sysfs.

use crate::sys::Root;
use crate::types::PciAddress;
use std::path::{Path, PathBuf};

pub const MELLANOX: u32 = 0x15b3;

#[derive(Debug, Clone, PartialEq)]
pub struct PciDevice {
    pub address: PciAddress,
    /// Its folder, without links.
    pub dir: PathBuf,
    pub vendor: u32,
    pub device: u32,
    pub class: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PciLink {
    /// Gigatransfers a second.
    pub speed: Option<f32>,
    pub width: Option<u32>,
}

/// From `16.0 GT/s PCIe`. A virtual function says `Unknown`.
pub fn parse_speed(text: &str) -> Option<f32> {
    text.split_whitespace()
        .next()?
        .parse()
        .ok()
        .filter(|speed| (2.5..=1024.0).contains(speed))
}

/// A virtual function says 0, 63 or 255.
pub fn parse_width(text: &str) -> Option<u32> {
    text.trim()
        .parse()
        .ok()
        .filter(|width| (1..=32).contains(width))
}

fn link_in(root: &Root, dir: &Path, which: &str) -> PciLink {
    let read = |what: &str| {
        root.text(dir.join(format!("{which}_link_{what}")))
            .unwrap_or_default()
    };
    PciLink {
        speed: parse_speed(&read("speed")),
        width: parse_width(&read("width")),
    }
}

impl PciDevice {
    pub fn current_link(&self, root: &Root) -> PciLink {
        link_in(root, &self.dir, "current")
    }

    /// The most that both the device and its port can do.
    pub fn best_link(&self, root: &Root) -> PciLink {
        let (own, port) = (
            link_in(root, &self.dir, "max"),
            link_in(root, self.dir.parent().unwrap_or(&self.dir), "max"),
        );
        PciLink {
            speed: own
                .speed
                .map(|speed| speed.min(port.speed.unwrap_or(speed))),
            width: own
                .width
                .map(|width| width.min(port.width.unwrap_or(width))),
        }
    }

    pub fn all(root: &Root) -> Vec<Self> {
        Self::chosen(root, |_| true)
    }

    /// Reads one file of the other functions, since a GPU server has hundreds.
    pub fn made_by(root: &Root, vendor: u32) -> Vec<Self> {
        Self::chosen(root, |dir| root.hex(dir.join("vendor")) == Some(vendor))
    }

    fn chosen(root: &Root, is_wanted: impl Fn(&PathBuf) -> bool) -> Vec<Self> {
        let bus = Path::new("/sys/bus/pci/devices");
        let dirs = root.list(bus).into_iter().map(|name| bus.join(name));
        let mut devices: Vec<_> = dirs
            .filter(is_wanted)
            .filter_map(|dir| Self::owning(root, dir))
            .collect();
        devices.sort_by_key(|device| device.address);
        devices
    }

    /// The function that a sysfs path is, or lies under.
    pub fn owning(root: &Root, path: impl AsRef<Path>) -> Option<Self> {
        let resolved = root.resolve(path).ok()?;
        let (dir, address) = resolved
            .ancestors()
            .find_map(|dir| Some((dir, dir.file_name()?.to_str()?.parse().ok()?)))?;
        let id = |file| root.hex(dir.join(file)).unwrap_or(0);
        Some(Self {
            address,
            dir: dir.into(),
            vendor: id("vendor"),
            device: id("device"),
            class: id("class"),
        })
    }

    pub fn numa_node(&self, root: &Root) -> Option<u32> {
        root.number(self.dir.join("numa_node"))
    }

    /// A guest has no `physfn` link, so Mellanox's are also known by their ids.
    pub fn is_virtual_function(&self, root: &Root) -> bool {
        let known = self.vendor == MELLANOX
            && matches!(
                self.device,
                0x1014 | 0x1016 | 0x1018 | 0x101a | 0x101c | 0x101e
            );
        known || root.link_name(self.dir.join("physfn")).is_some()
    }

    /// An RDMA adapter, even while its driver is not loaded.
    pub fn is_rdma_adapter(&self) -> bool {
        let network = self.class >> 16 == 0x02;
        matches!(self.class >> 8, 0x0207 | 0x0c06)
            || (network && self.vendor == MELLANOX)
            || (self.vendor, self.device) == (0x1ded, 0x107f)
    }
}
