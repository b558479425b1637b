//! RDMA devices and their ports, from sysfs.

use super::pci::PciDevice;
use crate::sys::Root;
use serde::Serialize;
use std::path::{Path, PathBuf};

pub const CLASS: &str = "/sys/class/infiniband";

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
    device
        .as_ref()
        .map(|device| device.address)
        .serialize(serializer)
}

#[derive(Debug, Clone, Serialize)]
pub struct RdmaPort {
    pub port: u32,
    /// `Ethernet` or `InfiniBand`.
    pub link_layer: Option<String>,
    /// `ACTIVE`, `DOWN` and so on.
    pub state: Option<String>,
    pub rate: Option<String>,
    /// `None` while the interface is in another network namespace, such as a pod's.
    pub netdev: Option<String>,
}

/// A port's place and netdev: all that a pass needs. State and rate each cost a firmware command.
#[derive(Debug, Clone, PartialEq)]
pub struct PortRef {
    pub device: String,
    pub port: u32,
    pub netdev: Option<String>,
}

impl PortRef {
    pub fn all(root: &Root) -> Vec<Self> {
        root.list(CLASS)
            .iter()
            .flat_map(|device| Self::of_device(root, device))
            .collect()
    }

    fn of_device(root: &Root, device: &str) -> Vec<Self> {
        let dir = Path::new(CLASS).join(device);
        let ports: Vec<u32> = root
            .list(dir.join("ports"))
            .iter()
            .filter_map(|port| port.parse().ok())
            .collect();
        let own = root.list(dir.join("device/net"));
        let netdev = |port: u32| match &own[..] {
            [only] if ports.len() == 1 => Some(only.clone()),
            // A name in the GID table may be one from inside a pod, and mean another interface here.
            [] if root.exists(dir.join("device/net")) => None,
            _ => own
                .iter()
                .find(|name| {
                    let attribute = |file: &str| dir.join("device/net").join(name).join(file);
                    let is_representor = root
                        .text(attribute("phys_port_name"))
                        .is_some_and(|name| name.starts_with("pf"));
                    root.number(attribute("dev_port")) == port.checked_sub(1) && !is_representor
                })
                .cloned()
                .or_else(|| root.text(dir.join("parent")))
                .or_else(|| {
                    let ndevs = dir.join(format!("ports/{port}/gid_attrs/ndevs"));
                    root.list(&ndevs).iter().find_map(|slot| {
                        root.text(ndevs.join(slot)).filter(|name| !name.is_empty())
                    })
                }),
        };
        ports
            .iter()
            .map(|&port| Self {
                device: device.into(),
                port,
                netdev: netdev(port),
            })
            .collect()
    }

    pub fn dir(&self) -> PathBuf {
        format!("{CLASS}/{}/ports/{}", self.device, self.port).into()
    }
}

impl RdmaPort {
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
        let describe = |port: PortRef| {
            let read = |file| root.text(port.dir().join(file));
            let state =
                read("state").map(|state| state.rsplit(' ').next().unwrap_or_default().to_owned());
            RdmaPort {
                port: port.port,
                link_layer: read("link_layer"),
                state,
                rate: read("rate"),
                netdev: port.netdev,
            }
        };
        root.list(CLASS)
            .into_iter()
            .map(|name| Self {
                pci: PciDevice::owning(root, format!("{CLASS}/{name}/device"))
                    .or_else(|| PciDevice::owning(root, format!("{CLASS}/{name}"))),
                firmware: root
                    .text(format!("{CLASS}/{name}/fw_ver"))
                    .filter(|version| !version.is_empty()),
                ports: PortRef::of_device(root, &name)
                    .into_iter()
                    .map(describe)
                    .collect(),
                name,
            })
            .collect()
    }
}

/// The RDMA MTU that an Ethernet MTU leaves room for, after 96 bytes of headers.
pub fn rdma_mtu(ethernet_mtu: u32) -> Option<u32> {
    [4096, 2048, 1024, 512, 256]
        .into_iter()
        .find(|size| size + 96 <= ethernet_mtu)
}

#[cfg(test)]
mod tests {
    #[test]
    fn rdma_mtu_steps() {
        let steps = [351, 1500, 2143, 2144, 4191, 4192, 9000].map(super::rdma_mtu);
        assert_eq!(
            steps,
            [
                None,
                Some(1024),
                Some(1024),
                Some(2048),
                Some(2048),
                Some(4096),
                Some(4096)
            ]
        );
    }
}
