//! Reads NCCL's topology file, and derives the one that the PCI tree calls for.

use crate::agent::config::schema;
use crate::agent::engine::snapshot::{DerivedTopology, Reading};
use crate::agent::topology::{Locality, Topology, xml};
use crate::host::nccl;
use crate::host::pci::{self, PciDevice};
use crate::host::rdma::PortRef;
use crate::sys::Root;
use crate::types::PciAddress;
use crate::types::paths;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::sync::{Mutex, PoisonError};

pub fn read_file(root: &Root) -> Reading<Option<String>> {
    match root.bytes(paths::TOPOLOGY) {
        Ok(bytes) => Reading::Value(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Reading::Value(None),
        Err(error) => Reading::Failed(format!("cannot read {}: {error}", paths::TOPOLOGY)),
    }
}

pub fn derive(root: &Root, wanted: &schema::Topology) -> DerivedTopology {
    let topology = match Topology::of(root, wanted) {
        Ok(topology) => topology,
        Err(error) => return DerivedTopology::Misfit(error.message),
    };
    let rendered = match xml::render(&topology) {
        Ok(rendered) => rendered,
        Err(error) => return DerivedTopology::TooLarge(error.message),
    };
    match topology.locality {
        Locality::Template => DerivedTopology::Paired(rendered),
        _ if topology.nics().next().is_none() => DerivedTopology::NoNic(rendered),
        // Such a file takes the place of ours.
        Locality::Unknown if nccl::other_topology_file(root).is_some() => {
            DerivedTopology::Paired(rendered)
        }
        Locality::Unknown => DerivedTopology::Unpaired(rendered),
        Locality::Sysfs | Locality::Configuration => DerivedTopology::Paired(rendered),
    }
}

/// The walk over PCI is too slow for every pass, so it is repeated only when the RDMA ports change.
pub fn no_rails(root: &Root, wanted: &schema::Topology, ports: &[PortRef]) -> NoRails {
    static LAST: Mutex<Option<(String, NoRails)>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    let key = format!("{wanted:?} {ports:?}");
    if let Some((_, found)) = last.as_ref().filter(|(known, _)| *known == key) {
        return found.clone();
    }
    let topology = Topology::of(root, wanted).unwrap_or_else(|_| Topology::from_sysfs(root));
    let mut found = NoRails::from_iter(topology.side_networks());
    for nic in topology.nics() {
        let pci = PciDevice::owning(root, format!("{}/{}", pci::BUS, nic.function.address));
        // The topology leaves out this host's own virtual functions.
        if pci.is_some_and(|pci| pci.is_virtual_function(root)) {
            found.insert(
                nic.function.address,
                "the hypervisor sets up a guest's virtual functions",
            );
        }
    }
    last.insert((key, found)).1.clone()
}

type NoRails = BTreeMap<PciAddress, &'static str>;
