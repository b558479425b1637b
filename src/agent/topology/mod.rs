//! Where GPUs and NICs sit on the PCI tree, as NCCL sees it.
//!
//! This module reads sysfs and a vendor's template, and writes nothing.

pub mod dialect;
mod discover;
mod distance;
mod groups;
mod model;
pub mod svg;
pub mod template;
mod tree;
pub mod xml;

pub use distance::Distance;
pub use model::{Locality, Topology};
pub use tree::Branch;

use super::config::schema;
use crate::sys::Root;
use crate::types::{Context, Error, Result, paths};
use std::path::Path;

impl Topology {
    pub fn from_sysfs(root: &Root) -> Self {
        discover::from_sysfs(root)
    }

    /// Reads sysfs, and lays the pairing of the configuration or its template over it.
    pub fn of(root: &Root, wanted: &schema::Topology) -> Result<Self> {
        if wanted.template.is_some() && !wanted.groups.is_empty() {
            return Err(
                Error::usage("[topology] has both a template and groups").hint("keep one of them")
            );
        }
        let mut topology = discover::from_sysfs(root);
        if let Some(path) = &wanted.template {
            apply_template(root, &mut topology, path)?;
        }
        if !wanted.groups.is_empty() {
            groups::apply(&mut topology, &wanted.groups)?;
        }
        if topology.locality == Locality::Unknown && root.exists(paths::VENDOR_TOPOLOGY) {
            // A clone may be another kind of machine, which is no mistake of the operator's.
            let mut paired = topology.clone();
            if apply_template(root, &mut paired, paths::VENDOR_TOPOLOGY.as_ref()).is_ok() {
                return Ok(paired);
            }
        }
        if topology.locality == Locality::Unknown
            && topology.accelerators().next().is_some()
            && topology.nics().next().is_some()
        {
            topology.notes.push(
                "Locality is unknown: the PCI tree is flat, so it does not show which NIC belongs \
                 to which GPU; set [topology] template or [[topology.groups]]."
                    .into(),
            );
        }
        Ok(topology)
    }
}

/// The template is looked for in the inspected host first, and then on this machine.
fn apply_template(root: &Root, topology: &mut Topology, path: &Path) -> Result<()> {
    let file = match root.locate(path) {
        Ok(file) if file.exists() => file,
        _ => path.to_owned(),
    };
    template::apply(topology, &template::read(&file)?)
        .cannot(format_args!("use {} as the template", path.display()))?;
    discover::identify_real_switches(root, topology);
    Ok(())
}
