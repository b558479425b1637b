//! Takes the pairing from a vendor's XML file, once it has been checked against the live devices.
//!
//! Only places and link speeds are taken from it. This module reads that one file.

use super::dialect;
use super::model::{BRIDGE_CLASS, Device, Function, ID_NAMES, Locality, Topology};
use crate::host::pci;
use crate::sys::files;
use crate::types::{Error, Exit, Result, text};
use roxmltree::{Document, Node};
use std::collections::BTreeSet;
use std::path::Path;

const MAX_FILE: u64 = 1 << 20;

/// A `pci` element with no other inside it.
struct Entry {
    function: Function,
    numa_node: Option<u32>,
    switches: Vec<Function>,
    nets: Vec<String>,
}

pub fn read(path: &Path) -> Result<String> {
    files::read_text(path, MAX_FILE).map_err(|error| error.with_exit(Exit::Usage))
}

pub fn apply(topology: &mut Topology, xml: &str) -> Result<()> {
    let misfit = |cause| Error::usage(cause).hint("use the vendor's file for this machine type");
    let document = dialect::parse(xml.trim_start()).map_err(misfit)?;
    let entries = entries(&document).map_err(misfit)?;
    check_fit(topology, &entries).map_err(misfit)?;
    place_devices(topology, &entries);
    Ok(())
}

fn is_pci(node: &Node) -> bool {
    node.has_tag_name("pci")
}

fn function(element: Node) -> Result<Function, String> {
    let hex =
        |name| u32::from_str_radix(element.attribute(name)?.trim_start_matches("0x"), 16).ok();
    Ok(Function {
        address: element
            .attribute("busid")
            .unwrap_or_default()
            .trim()
            .parse()?,
        class: hex("class").unwrap_or_default(),
        ids: ID_NAMES.map(hex),
        link_speed: element.attribute("link_speed").and_then(pci::parse_speed),
        link_width: element.attribute("link_width").and_then(pci::parse_width),
    })
}

fn entry(element: Node) -> Result<Entry, String> {
    let mut switches = Vec::new();
    for switch in element.ancestors().skip(1).filter(is_pci) {
        switches.push(Function {
            class: BRIDGE_CLASS,
            ..function(switch)?
        });
    }
    switches.reverse();
    let numa_node = element
        .ancestors()
        .find_map(|node| node.attribute("numaid")?.trim().parse().ok());
    let nets = element
        .descendants()
        .filter(|node| node.has_tag_name("net"))
        .filter_map(|net| net.attribute("name"))
        .map(String::from)
        .collect();
    Ok(Entry {
        function: function(element)?,
        numa_node,
        switches,
        nets,
    })
}

fn entries(document: &Document) -> Result<Vec<Entry>, String> {
    let mut seen = BTreeSet::new();
    let mut entries = Vec::new();
    for element in document.descendants().filter(is_pci) {
        let address = function(element)?.address;
        if !seen.insert(address) {
            return Err(format!("it lists {address} twice"));
        }
        if !element.children().any(|child| is_pci(&child)) {
            entries.push(entry(element)?);
        }
    }
    Ok(entries)
}

/// Refuses a template whose GPUs or NUMA nodes are those of another machine type.
fn check_fit(topology: &Topology, entries: &[Entry]) -> Result<(), String> {
    let gpus: BTreeSet<_> = topology
        .accelerators()
        .map(|gpu| gpu.function.address)
        .collect();
    let listed_gpus: Vec<_> = entries
        .iter()
        .filter(|entry| entry.function.class >> 16 == 0x03)
        .map(|entry| entry.function.address)
        .collect();
    if let Some(address) = listed_gpus.iter().find(|address| !gpus.contains(address)) {
        return Err(format!(
            "it lists a GPU at {address}, where this host has none ({} there, {} here)",
            text::count(listed_gpus.len(), "GPU"),
            gpus.len()
        ));
    }
    for gpu in gpus {
        if entries.iter().all(|entry| entry.function.address != gpu) {
            return Err(format!("it does not list this host's GPU at {gpu}"));
        }
    }
    for node in entries.iter().filter_map(|entry| entry.numa_node) {
        if !topology.numa_nodes.is_empty() && !topology.numa_nodes.contains_key(&node) {
            return Err(format!(
                "it names NUMA node {node}, which this host does not have"
            ));
        }
    }
    Ok(())
}

/// NCCL files every function of a NIC under the first, and a name outlives a change of slot.
fn entry_for<'a>(device: &Device, entries: &'a [Entry]) -> Option<&'a Entry> {
    let at = |address| {
        entries
            .iter()
            .find(|entry| entry.function.address == address)
    };
    let has_its_name =
        |entry: &&Entry| device.nets.iter().any(|net| entry.nets.contains(&net.name));
    at(device.function.address)
        .or_else(|| at(device.function.address.card()))
        .or_else(|| entries.iter().find(has_its_name))
}

/// How many of the device's switches, from the top, the template has where sysfs has them.
fn switches_in_place(device: &Device, entries: &[Entry]) -> usize {
    let mut most = 0;
    for entry in entries {
        if entry.numa_node.is_none() || entry.numa_node == device.numa_node {
            let pairs = entry.switches.iter().zip(&device.switches);
            let same = pairs.take_while(|(theirs, real)| theirs.address == real.address);
            most = most.max(same.count());
        }
    }
    most
}

fn place_devices(topology: &mut Topology, entries: &[Entry]) {
    let template_switches: BTreeSet<_> = entries
        .iter()
        .flat_map(|entry| &entry.switches)
        .map(|switch| switch.address)
        .collect();
    let mut unused: BTreeSet<_> = entries.iter().map(|entry| entry.function.address).collect();
    let mut unlisted = Vec::new();
    for device in &mut topology.devices {
        let Some(entry) = entry_for(device, entries) else {
            // A real switch that the template has moved cannot also stand where sysfs has it.
            let kept = switches_in_place(device, entries);
            let mut lower = device.switches.split_off(kept);
            lower.retain(|switch| !template_switches.contains(&switch.address));
            device.switches.extend(lower);
            unlisted.push(device.label.clone());
            continue;
        };
        unused.remove(&entry.function.address);
        device.switches = entry.switches.clone();
        device.numa_node = entry.numa_node.or(device.numa_node);
        device.function.link_speed = entry.function.link_speed.or(device.function.link_speed);
        device.function.link_width = entry.function.link_width.or(device.function.link_width);
    }
    if !unlisted.is_empty() {
        let labels = unlisted.join(", ");
        topology.notes.push(format!(
            "Not in the template, so its locality is unknown: {labels}."
        ));
    }
    if !unused.is_empty() {
        let addresses = text::join(unused, ", ");
        topology.notes.push(format!(
            "In the template, but no GPU or RDMA NIC here: {addresses}."
        ));
    }
    topology.locality = Locality::Template;
}
