//! Takes the pairing from the configuration, as one invented switch for each group.

use super::model::{BRIDGE_CLASS, Device, Function, Locality, Topology};
use crate::agent::config::glob;
use crate::agent::config::schema::Group;
use crate::types::{Error, PciAddress, Result};
use std::collections::BTreeSet;

pub fn apply(topology: &mut Topology, groups: &[Group]) -> Result<()> {
    let mut placed = BTreeSet::new();
    for (position, group) in groups.iter().enumerate() {
        check_fit(topology, group)?;
        note_absent_nics(topology, group);
        let members: Vec<_> = topology
            .devices
            .iter_mut()
            .filter(|device| is_member(device, group))
            .collect();
        let links = || members.iter().map(|member| &member.function);
        let switch = Function {
            address: invented_address(position),
            class: BRIDGE_CLASS,
            ids: [None; 4],
            link_speed: links()
                .filter_map(|link| link.link_speed)
                .max_by(f32::total_cmp),
            link_width: links().filter_map(|link| link.link_width).max(),
        };
        let numa_node = group
            .numa_node
            .or_else(|| members.iter().find_map(|member| member.numa_node));
        for member in members {
            if !placed.insert(member.function.address) {
                return Err(misfit(&format!("has {} in two groups", member.label)));
            }
            member.switches = vec![switch.clone()];
            member.numa_node = numa_node;
        }
    }
    let left_out: Vec<_> = topology
        .accelerators()
        .filter(|gpu| !placed.contains(&gpu.function.address))
        .map(|gpu| gpu.label.clone())
        .collect();
    if !left_out.is_empty() {
        let labels = left_out.join(", ");
        topology
            .notes
            .push(format!("In no group of the configuration: {labels}."));
    }
    topology.locality = Locality::Configuration;
    Ok(())
}

fn misfit(cause: &str) -> Error {
    Error::usage(format!("[[topology.groups]] {cause}"))
        .hint("`rdma-agent detect` lists the GPUs and NICs")
}

fn check_fit(topology: &Topology, group: &Group) -> Result<()> {
    for gpu in &group.gpus {
        if topology
            .accelerators()
            .all(|found| found.function.address != *gpu)
        {
            return Err(misfit(&format!(
                "names {gpu}, which is not a GPU of this host"
            )));
        }
    }
    if let Some(node) = group.numa_node
        && !topology.numa_nodes.is_empty()
        && !topology.numa_nodes.contains_key(&node)
    {
        return Err(misfit(&format!(
            "names NUMA node {node}, which this host does not have"
        )));
    }
    Ok(())
}

/// A NIC may be unplugged for a while, so its absence is no error.
fn note_absent_nics(topology: &mut Topology, group: &Group) {
    for name in &group.nics {
        if !topology.nics().any(|nic| glob::matches(name, &names(nic))) {
            let note = format!("The configuration names the NIC {name}, which is not there.");
            topology.notes.push(note);
        }
    }
}

fn is_member(device: &Device, group: &Group) -> bool {
    match device.accelerator {
        Some(_) => group.gpus.contains(&device.function.address),
        None => glob::any_matches(&group.nics, &names(device)),
    }
}

fn names(nic: &Device) -> Vec<String> {
    let mut names = vec![nic.function.address.to_string()];
    for net in &nic.nets {
        names.push(net.name.clone());
        names.extend(net.netdev.clone());
    }
    names
}

/// The address lies in the domain that cloud vendors use for theirs, which no real device has.
fn invented_address(position: usize) -> PciAddress {
    PciAddress {
        domain: 0xffff,
        bus: 0xff - (position / 31 % 256) as u8,
        device: (position % 31 + 1) as u8,
        function: 0,
    }
}
