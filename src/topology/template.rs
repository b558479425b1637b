//! The pairing in a vendor's XML, checked against the live devices. Only places and link speeds are taken from it.

use super::groups::BRIDGE_CLASS;
use super::{Function, Locality, Topology};
use crate::host::pci;
use crate::sys::files;
use crate::types::{Error, Exit, PciAddress, Result, text};
use roxmltree::{Document, Node};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const MAX_FILE: u64 = 1 << 20;
const MAX_ELEMENTS: usize = 2048;

struct Entry {
    function: Function,
    numa_node: Option<u32>,
    switches: Vec<Function>,
    nets: Vec<String>,
}

pub fn read(path: &Path) -> Result<String> {
    files::read_text(path, MAX_FILE).map_err(|error| error.with_exit(Exit::Usage))
}

pub(super) fn parse(xml: &str) -> Result<Document<'_>, String> {
    // The parser recurses, so the depth needs a bound before it runs.
    if xml.matches('<').count() > MAX_ELEMENTS {
        return Err(format!("it has more than {MAX_ELEMENTS} tags"));
    }
    let document = Document::parse(xml).map_err(|error| format!("it is not XML: {error}"))?;
    match (
        document.root_element().tag_name().name(),
        document.root_element().attribute("version"),
    ) {
        ("system", Some("1")) => Ok(document),
        ("system", Some("2")) => {
            Err("it has version 2, which is for AMD's RCCL; NCCL reads only version 1".into())
        }
        _ => Err("it does not begin with <system version=\"1\">".into()),
    }
}

fn function(element: Node) -> Result<Function, String> {
    let hex =
        |name| u32::from_str_radix(element.attribute(name)?.trim_start_matches("0x"), 16).ok();
    let ids = ["vendor", "device", "subsystem_vendor", "subsystem_device"].map(hex);
    Ok(Function {
        address: element
            .attribute("busid")
            .unwrap_or_default()
            .trim()
            .parse()?,
        class: hex("class").unwrap_or_default(),
        ids: ids
            .iter()
            .all(Option::is_some)
            .then(|| ids.map(Option::unwrap_or_default)),
        link_speed: element.attribute("link_speed").and_then(pci::parse_speed),
        link_width: element.attribute("link_width").and_then(pci::parse_width),
    })
}

fn entries(document: &Document) -> Result<Vec<Entry>, String> {
    let is_pci = |node: &Node| node.has_tag_name("pci");
    let mut seen = BTreeSet::new();
    for element in document.descendants().filter(is_pci) {
        let address = function(element)?.address;
        seen.insert(address)
            .then_some(())
            .ok_or(format!("it lists {address} twice"))?;
    }
    let entry = |element: Node| {
        let above = element.ancestors().skip(1).filter(is_pci).map(|switch| {
            function(switch).map(|found| Function {
                class: BRIDGE_CLASS,
                ..found
            })
        });
        let mut switches = above.collect::<Result<Vec<_>, _>>()?;
        switches.reverse();
        let numa_node = element
            .ancestors()
            .find_map(|node| node.attribute("numaid")?.trim().parse().ok());
        let nets = element
            .descendants()
            .filter(|node| node.has_tag_name("net"))
            .filter_map(|net| net.attribute("name").map(Into::into));
        Ok(Entry {
            function: function(element)?,
            numa_node,
            switches,
            nets: nets.collect(),
        })
    };
    document
        .descendants()
        .filter(|node| is_pci(node) && !node.children().any(|child| is_pci(&child)))
        .map(entry)
        .collect()
}

fn place(topology: &mut Topology, entries: &[Entry]) -> Result<(), String> {
    let gpus: BTreeSet<PciAddress> = topology
        .accelerators()
        .map(|gpu| gpu.function.address)
        .collect();
    let listed: BTreeMap<_, _> = entries
        .iter()
        .map(|entry| (entry.function.address, entry))
        .collect();
    let is_gpu = |entry: &&Entry| entry.function.class >> 16 == 0x03;
    if let Some(entry) = entries
        .iter()
        .filter(is_gpu)
        .find(|entry| !gpus.contains(&entry.function.address))
    {
        let (theirs, ours) = (
            text::count(entries.iter().filter(is_gpu).count(), "GPU"),
            gpus.len(),
        );
        return Err(format!(
            "it lists a GPU at {}, where this host has none ({theirs} there, {ours} here)",
            entry.function.address
        ));
    }
    if let Some(gpu) = gpus.iter().find(|gpu| !listed.contains_key(gpu)) {
        return Err(format!("it does not list this host's GPU at {gpu}"));
    }
    let is_foreign =
        |node: &u32| !topology.numa_nodes.is_empty() && !topology.numa_nodes.contains_key(node);
    if let Some(node) = entries
        .iter()
        .filter_map(|entry| entry.numa_node)
        .find(is_foreign)
    {
        return Err(format!(
            "it names NUMA node {node}, which this host does not have"
        ));
    }
    let (mut unused, mut unlisted) = (listed.clone(), Vec::new());
    for device in &mut topology.devices {
        // NCCL files every function of a NIC under the first, and a name outlives a change of slot.
        let by_address = [
            device.function.address,
            PciAddress {
                function: 0,
                ..device.function.address
            },
        ];
        let by_name = || {
            entries
                .iter()
                .find(|entry| device.nets.iter().any(|net| entry.nets.contains(&net.name)))
        };
        let Some(entry) = by_address
            .iter()
            .find_map(|address| listed.get(address).copied())
            .or_else(by_name)
        else {
            unlisted.push(device.label.clone());
            continue;
        };
        unused.remove(&entry.function.address);
        (device.switches, device.numa_node) = (entry.switches.clone(), entry.numa_node);
        device.function.link_speed = entry.function.link_speed.or(device.function.link_speed);
        device.function.link_width = entry.function.link_width.or(device.function.link_width);
    }
    // A real switch that the template has moved cannot also stand where sysfs has it.
    let moved: BTreeSet<_> = entries
        .iter()
        .flat_map(|entry| &entry.switches)
        .map(|switch| switch.address)
        .collect();
    for device in topology
        .devices
        .iter_mut()
        .filter(|device| unlisted.contains(&device.label))
    {
        device
            .switches
            .retain(|switch| !moved.contains(&switch.address));
    }
    topology.notes.extend((!unlisted.is_empty()).then(|| {
        format!(
            "Not in the template, so its locality is unknown: {}.",
            unlisted.join(", ")
        )
    }));
    topology.notes.extend((!unused.is_empty()).then(|| {
        format!(
            "In the template, but no GPU or RDMA NIC here: {}.",
            text::join(unused.keys(), ", ")
        )
    }));
    topology.locality = Locality::Template;
    Ok(())
}

pub fn apply(topology: &mut Topology, xml: &str) -> Result<()> {
    let placed = parse(xml.trim_start())
        .and_then(|document| entries(&document))
        .and_then(|entries| place(topology, &entries));
    placed.map_err(|cause| Error::usage(cause).hint("use the vendor's file for this machine type"))
}
