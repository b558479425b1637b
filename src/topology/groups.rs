//! The pairing that the configuration states, as one invented switch for each group.

use super::{Device, Function, Locality, Topology};
use crate::config::{glob, schema::Group};
use crate::types::{Error, PciAddress, Result};
use std::collections::BTreeSet;

pub const BRIDGE_CLASS: u32 = 0x060400;

fn names(nic: &Device) -> Vec<String> {
    let of_nets = nic
        .nets
        .iter()
        .flat_map(|net| [Some(net.name.clone()), net.netdev.clone()])
        .flatten();
    of_nets.chain([nic.function.address.to_string()]).collect()
}

/// In the domain that cloud vendors use for theirs, which no real device has.
fn invented_address(position: usize) -> PciAddress {
    PciAddress {
        domain: 0xffff,
        bus: 0xff - (position / 31 % 256) as u8,
        device: (position % 31 + 1) as u8,
        function: 0,
    }
}

pub fn apply(topology: &mut Topology, groups: &[Group]) -> Result<()> {
    let misfit = |cause: String| {
        Error::usage(format!("[[topology.groups]] {cause}"))
            .hint("`rdma-agent detect` lists the GPUs and NICs")
    };
    let mut placed = BTreeSet::new();
    for (position, group) in groups.iter().enumerate() {
        if let Some(gpu) = group.gpus.iter().find(|gpu| {
            topology
                .accelerators()
                .all(|found| found.function.address != **gpu)
        }) {
            return Err(misfit(format!(
                "names {gpu}, which is not a GPU of this host"
            )));
        }
        if let Some(node) = group.numa_node.filter(|node| {
            !topology.numa_nodes.is_empty() && !topology.numa_nodes.contains_key(node)
        }) {
            return Err(misfit(format!(
                "names NUMA node {node}, which this host does not have"
            )));
        }
        // A NIC may be unplugged for a while.
        let absent: Vec<_> = group
            .nics
            .iter()
            .filter(|name| !topology.nics().any(|nic| glob::matches(name, &names(nic))))
            .collect();
        topology.notes.extend(
            absent
                .iter()
                .map(|name| format!("The configuration names the NIC {name}, which is not there.")),
        );

        let is_member = |device: &&mut Device| match device.accelerator {
            Some(_) => group.gpus.contains(&device.function.address),
            None => glob::any_matches(&group.nics, &names(device)),
        };
        let members: Vec<_> = topology.devices.iter_mut().filter(is_member).collect();
        let switch = Function {
            address: invented_address(position),
            class: BRIDGE_CLASS,
            ids: None,
            link_speed: members
                .iter()
                .filter_map(|member| member.function.link_speed)
                .max_by(f32::total_cmp),
            link_width: members
                .iter()
                .filter_map(|member| member.function.link_width)
                .max(),
        };
        let numa_node = group
            .numa_node
            .or_else(|| members.iter().find_map(|member| member.numa_node));
        for member in members {
            if !placed.insert(member.function.address) {
                return Err(misfit(format!("has {} in two groups", member.label)));
            }
            (member.switches, member.numa_node) = (vec![switch.clone()], numa_node);
        }
    }
    let left_out: Vec<_> = topology
        .accelerators()
        .filter(|gpu| !placed.contains(&gpu.function.address))
        .map(|gpu| gpu.label.clone())
        .collect();
    topology.notes.extend(
        (!left_out.is_empty())
            .then(|| format!("In no group of the configuration: {}.", left_out.join(", "))),
    );
    topology.locality = Locality::Configuration;
    Ok(())
}
