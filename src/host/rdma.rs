//! The host's RDMA devices, their ports, and the network interface of each port, read from sysfs.

use super::pci::PciDevice;
use crate::sys::Root;
use crate::sys::netlink;
use serde::Serialize;
use std::path::{Path, PathBuf};

pub const CLASS: &str = "/sys/class/infiniband";

/// The room that a RoCE packet's headers take in an Ethernet frame.
pub const ROCE_HEADER_BYTES: u32 = 96;

const MOST_REAL_PORTS: usize = 4;

#[derive(Debug, Clone, Serialize)]
pub struct RdmaDevice {
    pub name: String,
    #[serde(rename = "pci_address", serialize_with = "address_only")]
    pub pci: Option<PciDevice>,
    pub firmware: Option<String>,
    pub ports: Vec<RdmaPort>,
}

fn address_only<S: serde::Serializer>(
    device: &Option<PciDevice>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let address = device.as_ref().map(|device| device.address);
    address.serialize(serializer)
}

#[derive(Debug, Clone, Serialize)]
pub struct RdmaPort {
    pub port: u32,
    /// `Ethernet` or `InfiniBand`.
    pub link_layer: Option<String>,
    /// `ACTIVE`, `DOWN` and so on.
    pub state: Option<String>,
    /// As the kernel writes it, such as `400 Gb/sec (4X NDR)`.
    pub rate: Option<String>,
    /// `None` while the interface is in another network namespace, such as a pod's.
    pub netdev: Option<String>,
    #[serde(skip)]
    pub transport: Transport,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Transport {
    /// InfiniBand's, which over Ethernet is RoCE.
    #[default]
    Verbs,
    /// RDMA over TCP. Its link layer reads `Ethernet` too.
    Iwarp,
    /// A protocol of the vendor's own, as on Amazon's EFA.
    Proprietary,
    /// The uplink of an adapter in switchdev mode, whose RoCE traffic belongs to its virtual
    /// functions.
    SwitchUplink,
}

impl Transport {
    /// Why the port takes no RoCE settings and carries no job, if that is so.
    pub fn why_no_roce(self) -> Option<&'static str> {
        match self {
            Self::Verbs => None,
            Self::Iwarp => Some("it is iWARP, not RoCE"),
            Self::Proprietary => Some("it is EFA or the like, not RoCE"),
            Self::SwitchUplink => Some("in switchdev mode, RoCE runs on its virtual functions"),
        }
    }
}

/// Whether a `phys_port_name` is a representor's, such as `pf0vf1` or `c1pf0`. An uplink's is `p0`.
pub fn is_representor(port_name: &str) -> bool {
    let after_controller = match port_name.strip_prefix('c') {
        Some(rest) => rest.trim_start_matches(|letter: char| letter.is_ascii_digit()),
        None => port_name,
    };
    after_controller.starts_with("pf")
}

/// Names a port and its interface, which is all that a pass needs. It is cheaper than `RdmaPort`,
/// whose state and rate each cost a firmware command.
#[derive(Debug, Clone, PartialEq)]
pub struct PortRef {
    pub device: String,
    pub port: u32,
    pub netdev: Option<String>,
    pub transport: Transport,
}

/// A multi-plane adapter has a second device, with a port for each plane, that only the fabric's tools can open.
fn devices_for_jobs(root: &Root) -> Vec<String> {
    let is_for_tools = |device: &String| {
        let verbs = format!("{CLASS}/{device}/device/infiniband_verbs");
        let entries = root.list(&verbs);
        !entries.is_empty()
            && entries.iter().all(|entry| {
                root.text(format!("{verbs}/{entry}/ibdev"))
                    .is_some_and(|owner| owner != *device)
            })
    };
    let mut devices = root.list(CLASS);
    devices.retain(|device| {
        !(root.exists(format!("{CLASS}/{device}/ports/2")) && is_for_tools(device))
    });
    devices
}

/// The ports that carry data, on a device that has many and no interface on the first.
fn data_ports(root: &Root, device: &str, ports: &[u32]) -> Vec<(u32, String)> {
    let dir = Path::new(CLASS).join(device);
    let mut found = if root.is_live() {
        netlink::rdma::interfaces(device).unwrap_or_default()
    } else {
        Vec::new()
    };
    if found.is_empty() {
        found.extend(
            ports
                .iter()
                .filter_map(|port| Some((*port, netdev_in_gid_table(root, &dir, *port)?))),
        );
    }
    found.retain(|(_, name)| {
        !root
            .text(format!("/sys/class/net/{name}/phys_port_name"))
            .is_some_and(|name| is_representor(&name))
    });
    if found.iter().any(|(port, _)| *port == 1) {
        Vec::new()
    } else {
        found
    }
}

impl PortRef {
    pub fn all(root: &Root) -> Vec<Self> {
        devices_for_jobs(root)
            .iter()
            .flat_map(|device| Self::of_device(root, device))
            .collect()
    }

    fn of_device(root: &Root, device: &str) -> Vec<Self> {
        let dir = Path::new(CLASS).join(device);
        let mut ports: Vec<u32> = root
            .list(dir.join("ports"))
            .iter()
            .filter_map(|port| port.parse().ok())
            .collect();
        let interfaces = root.list(dir.join("device/net"));
        let mut transport = match root.text(dir.join("node_type")).as_deref() {
            Some("4: RNIC") => Transport::Iwarp,
            Some("5: usNIC" | "6: usNIC UDP" | "7: unspecified") => Transport::Proprietary,
            _ => Transport::Verbs,
        };
        let planes = if ports.len() > MOST_REAL_PORTS {
            data_ports(root, device, &ports)
        } else {
            Vec::new()
        };
        if !planes.is_empty() {
            return planes
                .into_iter()
                .map(|(port, netdev)| Self {
                    device: device.into(),
                    port,
                    netdev: Some(netdev),
                    transport,
                })
                .collect();
        }
        if is_in_switchdev_mode(root, &dir, &interfaces, ports.len()) {
            // The other ports stand for the virtual functions' places on the adapter's switch.
            ports.retain(|port| *port == 1);
            transport = Transport::SwitchUplink;
        }
        let mut found = Vec::new();
        for &port in &ports {
            let netdev = match &interfaces[..] {
                [only] if ports.len() == 1 => Some(only.clone()),
                // The interface is in another namespace. The GID table has its name there, which
                // may mean another interface here.
                [] if root.exists(dir.join("device/net")) => None,
                _ => netdev_by_port_number(root, &dir, &interfaces, port)
                    .or_else(|| netdev_of_soft_device(root, &dir))
                    .or_else(|| netdev_in_gid_table(root, &dir, port)),
            };
            found.push(Self {
                device: device.into(),
                port,
                netdev,
                transport,
            });
        }
        found
    }

    /// The kernel writes a state with its number, as in `4: ACTIVE`.
    pub fn state(&self, root: &Root) -> Option<String> {
        root.text(self.dir().join("state"))?
            .rsplit(' ')
            .next()
            .map(Into::into)
    }

    pub fn dir(&self) -> PathBuf {
        format!("{CLASS}/{}/ports/{}", self.device, self.port).into()
    }
}

/// Such a device has a port for each virtual function that it could have.
fn is_in_switchdev_mode(
    root: &Root,
    device_dir: &Path,
    interfaces: &[String],
    ports: usize,
) -> bool {
    if ports < 2 {
        return false;
    }
    let port_name = |name| root.text(device_dir.join(format!("device/net/{name}/phys_port_name")));
    let mut port_names = interfaces.iter().filter_map(port_name);
    // An adapter with two real ports has names such as `p0` too.
    port_names.any(|name| is_representor(&name) || ports > MOST_REAL_PORTS)
}

/// Picks among the interfaces of one PCI function.
fn netdev_by_port_number(
    root: &Root,
    device_dir: &Path,
    interfaces: &[String],
    port: u32,
) -> Option<String> {
    for name in interfaces {
        let dir = device_dir.join("device/net").join(name);
        // In switchdev mode, each virtual function has a representor with the same port number.
        let port_name = root.text(dir.join("phys_port_name"));
        let is_representor = port_name.is_some_and(|name| is_representor(&name));
        // Interfaces count ports from 0, and RDMA devices from 1.
        if root.number(dir.join("dev_port")) == port.checked_sub(1) && !is_representor {
            return Some(name.clone());
        }
    }
    None
}

/// Soft RoCE has no PCI function, and names the interface that it runs on.
fn netdev_of_soft_device(root: &Root, device_dir: &Path) -> Option<String> {
    root.text(device_dir.join("parent"))
}

fn netdev_in_gid_table(root: &Root, device_dir: &Path, port: u32) -> Option<String> {
    let dir = device_dir.join(format!("ports/{port}/gid_attrs/ndevs"));
    root.list(&dir)
        .iter()
        .filter_map(|slot| root.text(dir.join(slot)))
        .find(|name| !name.is_empty())
}

impl RdmaPort {
    fn read(root: &Root, port: PortRef) -> Self {
        let dir = port.dir();
        Self {
            port: port.port,
            link_layer: root.text(dir.join("link_layer")),
            state: port.state(root),
            rate: root.text(dir.join("rate")),
            netdev: port.netdev,
            transport: port.transport,
        }
    }

    pub fn gigabits(&self) -> Option<u32> {
        self.rate.as_ref()?.split([' ', '.']).next()?.parse().ok()
    }

    pub fn is_infiniband(&self) -> bool {
        self.link_layer.as_deref() == Some("InfiniBand")
    }

    pub fn is_active(&self) -> bool {
        self.state.as_deref() == Some("ACTIVE")
    }
}

impl RdmaDevice {
    pub fn all(root: &Root) -> Vec<Self> {
        let names = devices_for_jobs(root).into_iter();
        names.map(|name| Self::read(root, name)).collect()
    }

    fn read(root: &Root, name: String) -> Self {
        let dir = Path::new(CLASS).join(&name);
        let pci = PciDevice::owning(root, dir.join("device"));
        let firmware = root.text(dir.join("fw_ver"));
        let ports = PortRef::of_device(root, &name).into_iter();
        Self {
            pci: pci.or_else(|| PciDevice::owning(root, &dir)),
            firmware: firmware.filter(|version| !version.is_empty()),
            ports: ports.map(|port| RdmaPort::read(root, port)).collect(),
            name,
        }
    }
}

/// The largest RDMA MTU that fits into an Ethernet MTU.
pub fn rdma_mtu(ethernet_mtu: u32) -> Option<u32> {
    [4096, 2048, 1024, 512, 256]
        .into_iter()
        .find(|size| size + ROCE_HEADER_BYTES <= ethernet_mtu)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uplink_is_no_representor() {
        let names = ["pf0vf1", "c1pf0vf12", "pf1sf3", "c1pf0", "p0", "p1s2"];
        let expected = [true, true, true, true, false, false];
        assert_eq!(names.map(is_representor), expected);
    }

    #[test]
    fn rdma_mtu_steps() {
        assert_eq!(rdma_mtu(351), None);
        assert_eq!(rdma_mtu(1500), Some(1024));
        assert_eq!(rdma_mtu(2143), Some(1024));
        assert_eq!(rdma_mtu(2144), Some(2048));
        assert_eq!(rdma_mtu(4191), Some(2048));
        assert_eq!(rdma_mtu(4192), Some(4096));
        assert_eq!(rdma_mtu(9000), Some(4096));
    }
}
