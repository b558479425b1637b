use super::{Finding, Patient, Status};
use crate::host::{self, pci::PciDevice};
use crate::types::PciAddress;

const FIRST_EXTENDED_CAPABILITY: usize = 0x100;
const ACS: u32 = 0x000d;
const CONTROL_OFFSET: usize = 6;
/// Request redirect, completion redirect and egress control.
pub const REDIRECTS: u16 = 0x2c;

/// Where a bridge's ACS control word is, and its value.
pub struct Control {
    pub offset: usize,
    pub value: u16,
}

fn control_in(space: &[u8]) -> Option<Control> {
    let mut offset = FIRST_EXTENDED_CAPABILITY;
    // Bounded, since a broken list can loop.
    for _ in 0..space.len() / 4 {
        let header = u32::from_le_bytes(*space.get(offset..)?.first_chunk()?);
        if header & 0xffff == ACS {
            offset += CONTROL_OFFSET;
            return Some(Control {
                offset,
                value: u16::from_le_bytes(*space.get(offset..)?.first_chunk()?),
            });
        }
        offset = Some((header >> 20 & 0xffc) as usize)
            .filter(|next| *next >= FIRST_EXTENDED_CAPABILITY)?;
    }
    None
}

/// `Err` if the capabilities cannot be read, as without root.
pub fn control_of(patient: &Patient, bridge: &PciDevice) -> Result<Option<Control>, ()> {
    let space = patient
        .root
        .bytes(bridge.dir.join("config"))
        .ok()
        .filter(|space| space.len() >= FIRST_EXTENDED_CAPABILITY);
    space.map(|space| control_in(&space)).ok_or(())
}

/// The bridges that traffic between a GPU and its nearest NICs passes: those above one of them and not the other.
pub fn bridges<'a>(patient: &'a Patient) -> Vec<&'a PciDevice> {
    let dir_of = |address: PciAddress| {
        patient
            .pci
            .iter()
            .find(|pci| pci.address == address)
            .map(|pci| &pci.dir)
    };
    let topology = &patient.topology;
    let pairs = topology.accelerators().flat_map(|gpu| {
        topology
            .nearest_nics(gpu)
            .into_iter()
            .map(move |nic| [gpu, nic])
    });
    let ends: Vec<_> = pairs
        .filter_map(|[gpu, nic]| dir_of(gpu.function.address).zip(dir_of(nic.function.address)))
        .collect();
    let is_between = |bridge: &&PciDevice| {
        ends.iter().any(|(gpu, nic)| {
            ![*gpu, *nic].contains(&&bridge.dir)
                && gpu.starts_with(&bridge.dir) != nic.starts_with(&bridge.dir)
        })
    };
    patient.pci.iter().filter(is_between).collect()
}

pub fn check(patient: &Patient) -> Finding {
    let mut finding = Finding::new(
        "acs",
        "ACS sends traffic between a GPU and its NIC through the CPU, which slows or hangs GPUDirect RDMA.",
    );
    let mut remedy = String::from(
        "`rdma-agent doctor --fix acs` clears it, which weakens the isolation between devices.",
    );
    if host::is_virtual_machine(patient.root, &patient.pci) {
        remedy += " In a VM, ask the provider first: its host needs ACS, and ATS on the NIC makes up for it.";
    }
    for bridge in bridges(patient) {
        match control_of(patient, bridge) {
            Err(()) => finding.see(
                Status::Unknown,
                "the bridges' capabilities cannot be read; that takes root on the host",
            ),
            Ok(Some(Control { value, .. })) if value & REDIRECTS != 0 => {
                finding.fault(
                    Status::Warn,
                    format!(
                        "bridge {} redirects (ACS control {value:#06x})",
                        bridge.address
                    ),
                    &remedy,
                );
            }
            Ok(_) => finding.see(
                Status::Pass,
                "no bridge between a GPU and its NIC redirects",
            ),
        }
    }
    finding.or_else(
        Status::NotApplicable,
        "no bridge lies between a GPU and a NIC",
    )
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn any_capability_list_ends(space in proptest::collection::vec(proptest::sample::select(vec![0u8, 0x0d, 0x10, 0x40, 0xff]), 0..600)) {
            proptest::prop_assert!(super::control_in(&space).is_none_or(|control| control.offset + 2 <= space.len()));
        }
    }
}
