//! The host's PCI functions and their links, read from sysfs.

use super::driver::Driver;
use crate::sys::Root;
use crate::types::PciAddress;
use std::path::{Path, PathBuf};

/// The folder that has a link to every PCI function.
pub const BUS: &str = "/sys/bus/pci/devices";

pub const MELLANOX: u32 = 0x15b3;

const NETWORK_CLASS: u32 = 0x02;

/// InfiniBand has a subclass among the network controllers, and another among the serial buses.
const INFINIBAND_SUBCLASSES: [u32; 2] = [0x0207, 0x0c06];

#[derive(Debug, Clone, PartialEq)]
pub struct PciDevice {
    pub address: PciAddress,
    /// Its folder in sysfs, without links.
    pub dir: PathBuf,
    pub vendor: u32,
    pub device: u32,
    /// Three bytes: the class, the subclass and the programming interface.
    pub class: u32,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct PciLink {
    /// Gigatransfers a second.
    pub speed: Option<f32>,
    pub width: Option<u32>,
}

/// Reads a speed like `16.0 GT/s PCIe`. A virtual function says `Unknown`, which gives `None`.
pub fn parse_speed(text: &str) -> Option<f32> {
    let number = text.split_whitespace().next()?.parse().ok();
    number.filter(|speed| (2.5..=1024.0).contains(speed))
}

/// Reads a number of lanes. A virtual function says 0, 63 or 255, which gives `None`.
pub fn parse_width(text: &str) -> Option<u32> {
    let number = text.trim().parse().ok();
    number.filter(|width| (1..=32).contains(width))
}

/// `prefix` picks the pair of sysfs files: `current` or `max`.
fn read_link(root: &Root, dir: &Path, prefix: &str) -> PciLink {
    let speed = root.text(dir.join(format!("{prefix}_link_speed")));
    let width = root.text(dir.join(format!("{prefix}_link_width")));
    PciLink {
        speed: parse_speed(&speed.unwrap_or_default()),
        width: parse_width(&width.unwrap_or_default()),
    }
}

impl PciDevice {
    /// Every function, in the order of their addresses.
    pub fn all(root: &Root) -> Vec<Self> {
        Self::matching(root, |_| true)
    }

    /// One vendor's functions. Of each other function it reads just one file, since a GPU server
    /// has hundreds.
    pub fn made_by(root: &Root, vendor: u32) -> Vec<Self> {
        Self::matching(root, |dir| root.hex(dir.join("vendor")) == Some(vendor))
    }

    fn matching(root: &Root, is_wanted: impl Fn(&Path) -> bool) -> Vec<Self> {
        let bus = Path::new(BUS);
        let mut devices = Vec::new();
        for name in root.list(bus) {
            let dir = bus.join(name);
            if is_wanted(&dir)
                && let Some(device) = Self::owning(root, dir)
            {
                devices.push(device);
            }
        }
        devices.sort_by_key(|device| device.address);
        devices
    }

    /// The function that a sysfs path is, or lies under.
    pub fn owning(root: &Root, path: impl AsRef<Path>) -> Option<Self> {
        let resolved = root.resolve(path).ok()?;
        resolved.ancestors().find_map(|dir| Self::at(root, dir))
    }

    /// Returns `None` if the folder's name is not a PCI address.
    fn at(root: &Root, dir: &Path) -> Option<Self> {
        let address = dir.file_name()?.to_str()?.parse().ok()?;
        let read_id = |file| root.hex(dir.join(file)).unwrap_or(0);
        Some(Self {
            address,
            dir: dir.into(),
            vendor: read_id("vendor"),
            device: read_id("device"),
            class: read_id("class"),
        })
    }

    pub fn current_link(&self, root: &Root) -> PciLink {
        read_link(root, &self.dir, "current")
    }

    /// The most that both the device and the port that it is plugged into can do.
    pub fn best_link(&self, root: &Root) -> PciLink {
        let mut best = read_link(root, &self.dir, "max");
        let port = read_link(root, self.dir.parent().unwrap_or(&self.dir), "max");
        if let (Some(own), Some(port)) = (best.speed, port.speed) {
            best.speed = Some(own.min(port));
        }
        if let (Some(own), Some(port)) = (best.width, port.width) {
            best.width = Some(own.min(port));
        }
        best
    }

    pub fn numa_node(&self, root: &Root) -> Option<u32> {
        root.number(self.dir.join("numa_node"))
    }

    /// The driver that its ids call for, loaded or not.
    pub fn known_driver(&self) -> Option<&'static Driver> {
        let driver = Driver::of_ids(self.vendor, self.device)?;
        // A vendor's bridges and management functions have no such driver.
        if driver.devices.is_empty() && self.class >> 16 != NETWORK_CLASS {
            return None;
        }
        Some(driver)
    }

    pub fn is_virtual_function(&self, root: &Root) -> bool {
        // A guest has no `physfn` link.
        let driver = self.known_driver();
        driver.is_some_and(|driver| driver.virtual_functions.contains(&self.device))
            || root.link_name(self.dir.join("physfn")).is_some()
    }

    /// Whether it is an RDMA adapter. This works while its driver is not loaded, too.
    pub fn is_rdma_adapter(&self) -> bool {
        self.has_infiniband_class() || self.known_driver().is_some_and(|driver| driver.always_rdma)
    }

    pub fn has_infiniband_class(&self) -> bool {
        INFINIBAND_SUBCLASSES.contains(&(self.class >> 8))
    }
}
