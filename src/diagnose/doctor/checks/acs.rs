//! Checks whether a PCI bridge between a GPU and its NIC redirects their traffic to the CPU.
//! It reads the bridges' configuration space, of which only root sees the part that holds ACS.

use crate::diagnose::doctor::HostFacts;
use crate::host::pci::MELLANOX;
use crate::host::{self, pci::PciDevice};
use crate::types::{Finding, Status};
use std::path::Path;

const WHY: &str = "ACS sends traffic between a GPU and its NIC through the CPU, \
                   which slows or hangs GPUDirect RDMA.";

pub const DATA_DIRECT: &str = "this host has Data Direct, which needs some ACS bits set; rdma-core's `rdma_topo check` judges them";
const DATA_DIRECT_DEVICE: u32 = 0x2100;
const FIRST_EXTENDED_CAPABILITY: usize = 0x100;
const ACS_CAPABILITY: u32 = 0x000d;
const CONTROL_OFFSET: usize = 6;
/// The control bits for request redirect, completion redirect and egress control.
const REDIRECTS: u16 = 0x2c;

/// Where a bridge's ACS control word is in its configuration space, and its value.
pub struct Control {
    pub offset: usize,
    pub value: u16,
}

pub enum AcsState {
    /// The bridge's capabilities cannot be read, as without root.
    Unreadable,
    Redirects(Control),
    /// The bridge has no ACS, or its ACS lets traffic take the direct way.
    Direct,
}

fn bytes_at<const N: usize>(space: &[u8], offset: usize) -> Option<[u8; N]> {
    space.get(offset..)?.first_chunk().copied()
}

/// Walks the list of extended capabilities. Each header holds an id and the next one's offset.
fn control_in(space: &[u8]) -> Option<Control> {
    let mut offset = FIRST_EXTENDED_CAPABILITY;
    // The walk is bounded, since a broken list can loop.
    for _ in 0..space.len() / 4 {
        let header = u32::from_le_bytes(bytes_at(space, offset)?);
        if header & 0xffff == ACS_CAPABILITY {
            let offset = offset + CONTROL_OFFSET;
            let value = u16::from_le_bytes(bytes_at(space, offset)?);
            return Some(Control { offset, value });
        }
        offset = ((header >> 20) & 0xffc) as usize;
        if offset < FIRST_EXTENDED_CAPABILITY {
            break;
        }
    }
    None
}

pub fn state_of(facts: &HostFacts, bridge: &PciDevice) -> AcsState {
    let space = facts
        .root
        .bytes(bridge.dir.join("config"))
        .unwrap_or_default();
    if space.len() < FIRST_EXTENDED_CAPABILITY {
        return AcsState::Unreadable;
    }
    match control_in(&space) {
        Some(control) if control.value & REDIRECTS != 0 => AcsState::Redirects(control),
        _ => AcsState::Direct,
    }
}

/// Traffic between two devices passes each bridge that is above one of them and not the other.
fn is_between(bridge: &Path, gpu: &Path, nic: &Path) -> bool {
    bridge != gpu && bridge != nic && gpu.starts_with(bridge) != nic.starts_with(bridge)
}

/// The bridges that lie between any GPU and one of its nearest NICs.
pub fn bridges<'a>(facts: &'a HostFacts) -> Vec<&'a PciDevice> {
    let mut pairs = Vec::new();
    for gpu in facts.topology.accelerators() {
        for nic in facts.topology.nearest_nics(gpu) {
            if let Some(gpu) = facts.pci_at(gpu.function.address)
                && let Some(nic) = facts.pci_at(nic.function.address)
                // Traffic that passes the CPU anyway has nothing to gain.
                && facts.pci.iter().any(|bridge| gpu.dir.starts_with(&bridge.dir) && nic.dir.starts_with(&bridge.dir))
            {
                pairs.push((&gpu.dir, &nic.dir));
            }
        }
    }
    let mut bridges = Vec::new();
    for device in &facts.pci {
        if pairs
            .iter()
            .any(|(gpu, nic)| is_between(&device.dir, gpu, nic))
        {
            bridges.push(device);
        }
    }
    bridges
}

pub fn has_data_direct(facts: &HostFacts) -> bool {
    facts
        .pci
        .iter()
        .any(|device| (device.vendor, device.device) == (MELLANOX, DATA_DIRECT_DEVICE))
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("acs", WHY);
    if has_data_direct(facts) {
        return finding.or_else(Status::NotApplicable, DATA_DIRECT);
    }
    let mut remedy = String::from(
        "`rdma-agent doctor --fix acs` clears it, which weakens the isolation between devices.",
    );
    if host::is_virtual_machine(facts.root, &facts.pci) {
        remedy += " In a VM, ask the provider first: \
                   its host needs ACS, and ATS on the NIC makes up for it.";
    }
    for bridge in bridges(facts) {
        match state_of(facts, bridge) {
            AcsState::Unreadable => finding.see(
                Status::Unknown,
                "the bridges' capabilities cannot be read; that takes root on the host",
            ),
            AcsState::Redirects(Control { value, .. }) => {
                let address = bridge.address;
                let evidence = format!("bridge {address} redirects (ACS control {value:#06x})");
                finding.fault(Status::Warn, evidence, &remedy);
            }
            AcsState::Direct => {
                finding.see(
                    Status::Pass,
                    "no bridge between a GPU and its NIC redirects",
                );
            }
        }
    }
    finding.or_else(
        Status::NotApplicable,
        "no bridge lies between a GPU and a NIC",
    )
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, sample::select};

    proptest::proptest! {
        #[test]
        fn any_list_ends(space in vec(select(vec![0u8, 0x0d, 0x10, 0x40, 0xff]), 0..600)) {
            if let Some(control) = super::control_in(&space) {
                proptest::prop_assert!(control.offset + 2 <= space.len());
            }
        }
    }
}
