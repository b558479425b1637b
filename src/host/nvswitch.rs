//! Finds the adapter through which an HGX B200 or B300 board manages its NVSwitches.
//!
//! Its functions look like InfiniBand adapters with active ports, and reach no other host. NVIDIA
//! marks them in their Vital Product Data (VPD), which only root can read.

use super::accelerator::Vendor;
use super::pci::{MELLANOX, PciDevice};
use super::rdma::RdmaDevice;
use crate::sys::Root;
use crate::types::PciAddress;
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

pub const PURPOSE: &str = "manages the NVSwitches and reaches no other host";

const MARK: &[u8] = b"SMDL=SW_MNG";
/// The PCI ids of the B200's and the B300's chips.
const HGX_GPUS: [RangeInclusive<u32>; 2] = [0x2900..=0x29ff, 0x3180..=0x31ff];
/// An InfiniBand adapter with cables has one function or two.
const BRIDGE_FUNCTIONS: usize = 4;

#[derive(Default)]
pub struct Bridge {
    /// There are none on most hosts.
    pub functions: Vec<PciAddress>,
    /// Set if the answer is not certain, and says why.
    pub doubt: Option<&'static str>,
}

/// Returns `None` if the VPD cannot be read.
fn read_mark(root: &Root, function: &PciDevice) -> Option<bool> {
    let data = root.bytes(function.dir.join("vpd")).ok()?;
    Some(data.windows(MARK.len()).any(|window| window == MARK))
}

/// The firmware hands over VPD four bytes at a time, so the service asks each function once.
fn is_marked(root: &Root, function: &PciDevice) -> Option<bool> {
    static KNOWN: Mutex<Vec<(PciAddress, bool)>> = Mutex::new(Vec::new());
    if !root.is_live() {
        return read_mark(root, function);
    }
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, answer)) = known.iter().find(|(own, _)| *own == function.address) {
        return Some(*answer);
    }
    let answer = read_mark(root, function)?;
    known.push((function.address, answer));
    Some(answer)
}

fn is_infiniband(root: &Root, function: &PciDevice) -> bool {
    let devices = function.dir.join("infiniband");
    let has_infiniband_port = |name: &String| {
        let link_layer = root.text(devices.join(name).join("ports/1/link_layer"));
        link_layer.as_deref() == Some("InfiniBand")
    };
    function.has_infiniband_class() || root.list(&devices).iter().any(has_infiniband_port)
}

fn has_hgx_gpu(root: &Root) -> bool {
    let is_hgx = |gpu: &PciDevice| HGX_GPUS.iter().any(|ids| ids.contains(&gpu.device));
    PciDevice::made_by(root, Vendor::Nvidia as u32)
        .iter()
        .any(is_hgx)
}

fn is_same_device(one: &PciDevice, other: &PciDevice) -> bool {
    one.address.card() == other.address.card()
}

impl Bridge {
    pub fn find(root: &Root) -> Self {
        let mut functions = PciDevice::made_by(root, MELLANOX);
        functions.retain(|own| is_infiniband(root, own) && !own.is_virtual_function(root));
        let mut bridge = Self::default();
        let mut unreadable = Vec::new();
        for device in functions.chunk_by(is_same_device) {
            // On some boards, only some of the device's functions carry the mark.
            let marks: Vec<_> = device.iter().map(|own| is_marked(root, own)).collect();
            if marks.contains(&Some(true)) {
                bridge.add(device);
            } else if marks.contains(&None) {
                unreadable.push(device);
            }
        }
        if !bridge.functions.is_empty() || unreadable.is_empty() || !has_hgx_gpu(root) {
            return bridge;
        }
        unreadable.retain(|device| device.len() == BRIDGE_FUNCTIONS);
        if let [device] = unreadable[..] {
            bridge.add(device);
            bridge.doubt = Some(
                "The adapter that manages the NVSwitches was recognised by its four functions, \
                 since its VPD cannot be read. Run as root to be sure.",
            );
        } else {
            bridge.doubt = Some(
                "One of the InfiniBand adapters may be the one that manages the NVSwitches. \
                 Its VPD would tell, and cannot be read. Run as root, or name it in [nics] exclude.",
            );
        }
        bridge
    }

    fn add(&mut self, device: &[PciDevice]) {
        let addresses = device.iter().map(|function| function.address);
        self.functions.extend(addresses);
    }

    pub fn has(&self, device: &RdmaDevice) -> bool {
        let pci = device.pci.as_ref();
        pci.is_some_and(|pci| self.functions.contains(&pci.address))
    }
}
