//! Reads NCCL's topology file, and derives the one that the PCI tree calls for.

use crate::agent::config::schema;
use crate::agent::engine::snapshot::{DerivedTopology, Reading};
use crate::agent::topology::{Locality, Topology, xml};
use crate::sys::Root;
use crate::types::paths;
use std::io::ErrorKind;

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
        Locality::Unknown => DerivedTopology::Unpaired(rendered),
        Locality::Sysfs | Locality::Configuration => DerivedTopology::Paired(rendered),
    }
}
