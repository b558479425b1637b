//! Renders NCCL's topology file as text.
//!
//! It lists NICs by address only: NCCL finds a `net` by its name and then ignores its place, and a pod's
//! devices may have other names. From 2.22 NCCL takes two ranks' copies of an element for different ones
//! unless all their attributes agree, so the file has every attribute that NCCL would add. It has no
//! `gpu`, `nvlink` or `host_hash`, so that NCCL still detects those.

use super::dialect;
use super::model::{BRIDGE_CLASS, Device, Function, ID_NAMES, Locality, Topology};
use super::tree::{Branch, Node};
use crate::host::cpu::Processor;
use crate::types::{Error, Result, paths};

const NIC_CLASS: u32 = 0x020000;

/// The spellings that every NCCL release knows. Any other silently counts as 8 GT/s.
const SPEEDS: [(f32, &str); 6] = [
    (64.0, "64.0 GT/s PCIe"),
    (32.0, "32 GT/s"),
    (16.0, "16 GT/s"),
    (8.0, "8 GT/s"),
    (5.0, "5 GT/s"),
    (2.5, "2.5 GT/s"),
];

type Attributes = Vec<(&'static str, String)>;

/// Whether the file could only make NCCL choose worse. Before 2.27 NCCL gives a `cpu` from a file no
/// `host_hash`, and so takes the hosts of one NVLink domain for one. Only Grace hosts join such domains.
fn is_better_empty(topology: &Topology) -> bool {
    match topology.locality {
        Locality::Template | Locality::Configuration => false,
        Locality::Unknown => true,
        Locality::Sysfs
            if topology
                .devices
                .iter()
                .all(|device| device.switches.is_empty()) =>
        {
            true
        }
        Locality::Sysfs => !matches!(
            topology.processor,
            Some(Processor::X86 { .. } | Processor::Ppc64)
        ),
    }
}

pub fn render(topology: &Topology) -> Result<String> {
    let nodes = topology.tree(|device| device.accelerator.is_none() || device.is_nvidia_gpu());
    let mut cpus = Vec::new();
    for node in nodes.iter().filter(|_| !is_better_empty(topology)) {
        let mut attributes = vec![("numaid", node.numa_node.map_or(-1, i64::from).to_string())];
        attributes.extend(cpu_details(topology, node).unwrap_or_default());
        cpus.extend(element("cpu", &attributes, pci_elements(&node.branches)));
    }
    let system = element("system", &vec![("version", "1".into())], cpus).join("\n");
    let text = format!(
        "<!-- {}. Edits are overwritten. -->\n{system}\n",
        paths::WRITTEN_BY_US
    );
    if let Some(fault) = dialect::fault(&text) {
        let message = format!("this host's topology does not fit into a file for NCCL: {fault}");
        return Err(Error::failed(message).hint(
            "NCCL detects the topology itself when there is no file; \
             add \"topology\" to `unmanaged`",
        ));
    }
    Ok(text)
}

/// All that NCCL would add to a `cpu` element. Where that cannot be written, NCCL completes it.
fn cpu_details(topology: &Topology, node: &Node) -> Option<Attributes> {
    let mut attributes = Vec::new();
    if let Some(number) = node.numa_node
        && let Some(mask) = topology
            .numa_nodes
            .get(&number)
            .and_then(|cpus| cpus.mask.as_ref())
    {
        attributes.push(("affinity", affinity(mask)?.into()));
    }
    match &topology.processor {
        Some(Processor::Arm64) => attributes.push(("arch", "arm64".into())),
        Some(Processor::Ppc64) => attributes.push(("arch", "ppc64".into())),
        Some(Processor::X86 {
            vendor,
            family,
            model,
        }) if is_plain(&vendor.replace(' ', "_")) => {
            attributes.extend([
                ("arch", "x86_64".into()),
                ("vendor", vendor.clone()),
                ("familyid", family_id(*family).to_string()),
                ("modelid", model.to_string()),
            ]);
        }
        _ => return None,
    }
    Some(attributes)
}

/// The kernel pads a mask to the number of CPUs that could ever be plugged in. Those leading
/// words are dropped where the mask would not fit with them.
fn affinity(mut mask: &str) -> Option<&str> {
    while mask.len() > dialect::MAX_VALUE {
        let (word, rest) = mask.split_once(',')?;
        if word.chars().any(|digit| digit != '0') {
            return None;
        }
        mask = rest;
    }
    Some(mask)
}

/// Linux adds CPUID's extended family to the base of 15. NCCL multiplies it by 16 first.
fn family_id(family: u32) -> u64 {
    u64::from(family.min(15)) + 16 * u64::from(family.saturating_sub(15))
}

/// NCCL reads no entities, so a value that would need one cannot be written.
fn is_plain(value: &str) -> bool {
    (1..=dialect::MAX_VALUE).contains(&value.len())
        && value
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "_-.,:".contains(letter))
}

/// NCCL takes an empty speed and a width of 0 as unknown, and fails where either is absent.
fn pci_attributes(function: &Function, usual_class: u32) -> Attributes {
    let class = if function.class == 0 {
        usual_class
    } else {
        function.class
    };
    let mut attributes = vec![
        ("busid", function.address.to_string()),
        ("class", format!("{class:#08x}")),
    ];
    for (name, id) in ID_NAMES.into_iter().zip(function.ids) {
        if let Some(id) = id {
            attributes.push((name, format!("{id:#06x}")));
        }
    }
    let speed = function.link_speed.unwrap_or(0.0);
    let spelling = SPEEDS.iter().find(|(known, _)| *known <= speed);
    attributes.push(("link_speed", spelling.map_or("", |(_, text)| text).into()));
    attributes.push(("link_width", function.link_width.unwrap_or(0).to_string()));
    attributes
}

/// The lines of one element.
fn element(name: &str, attributes: &Attributes, children: Vec<String>) -> Vec<String> {
    let mut opening = name.to_owned();
    for (key, value) in attributes {
        opening.push_str(&format!(" {key}=\"{value}\""));
    }
    if children.is_empty() {
        return vec![format!("<{opening}/>")];
    }
    let mut lines = vec![format!("<{opening}>")];
    lines.extend(children.iter().map(|line| format!("  {line}")));
    lines.push(format!("</{name}>"));
    lines
}

fn pci_elements(branches: &[Branch]) -> Vec<String> {
    let mut lines = Vec::new();
    for branch in branches {
        match branch {
            Branch::Switch(switch, below) => {
                let attributes = pci_attributes(switch, BRIDGE_CLASS);
                lines.extend(element("pci", &attributes, pci_elements(below)));
            }
            Branch::Device(device) => lines.extend(device_element(device, branches)),
        }
    }
    lines
}

/// The functions of one card share its link, so only the first is listed, as in NCCL's own dumps.
fn device_element(device: &Device, siblings: &[Branch]) -> Vec<String> {
    let mut card = Vec::new();
    for sibling in siblings {
        if let Branch::Device(other) = sibling
            && is_same_nic(device, other)
        {
            card.push(other);
        }
    }
    if card
        .first()
        .is_some_and(|first| first.function.address != device.function.address)
    {
        return Vec::new();
    }
    element(
        "pci",
        &pci_attributes(&device.function, NIC_CLASS),
        Vec::new(),
    )
}

fn is_same_nic(one: &Device, other: &Device) -> bool {
    let slot = |device: &Device| device.function.address.card();
    one.accelerator.is_none() && other.accelerator.is_none() && slot(one) == slot(other)
}

#[cfg(test)]
mod tests {
    use super::super::model::{Cpus, Net};
    use super::*;
    use crate::host::accelerator::{Accelerator, Kind, Vendor};
    use crate::types::PciAddress;
    use proptest::prelude::*;

    type Place = (bool, Option<u32>, Vec<u8>, Option<f32>, Vec<String>);

    fn device(position: usize, (is_gpu, numa_node, path, link_speed, names): Place) -> Device {
        let function = |domain, bus, class| {
            let address = PciAddress {
                domain,
                bus,
                device: 0,
                function: 0,
            };
            Function {
                address,
                class,
                ids: [0x1000, 0xc030, 0, 1].map(Some),
                link_speed,
                link_width: Some(16),
            }
        };
        let switch_domain = |depth| {
            path[..depth]
                .iter()
                .fold(numa_node.map_or(1, |node| node + 2), |domain, step| {
                    domain * 4 + u32::from(*step) + 1
                })
        };
        let switches = (0..path.len())
            .map(|depth| function(switch_domain(depth), path[depth], 0x060400))
            .collect();
        let function = function(0, position as u8, if is_gpu { 0x030200 } else { 0x020700 });
        let gpu = Accelerator {
            kind: Kind::Gpu,
            vendor: Vendor::Nvidia,
            model: "<\">".into(),
            pci_address: function.address,
            numa_node,
        };
        let nets = names
            .into_iter()
            .filter(|_| !is_gpu)
            .map(|name| Net {
                name,
                netdev: None,
                gigabits: None,
                is_infiniband: true,
            })
            .collect();
        Device {
            label: String::new(),
            function,
            numa_node,
            switches,
            accelerator: is_gpu.then_some(gpu),
            nets,
        }
    }

    /// The rules once more, as a grammar that shares nothing with `dialect`.
    fn assert_nccl_reads(xml: &str) {
        let pci = r#"<pci busid="[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]" class="0x[0-9a-f]{6}"( (subsystem_)?(vendor|device)="0x[0-9a-f]{4}"){4}"#;
        let link = r#" link_speed="((2\.5|5|8|16|32) GT/s|64\.0 GT/s PCIe)?" link_width="\d+"/?>"#;
        let details = r#"( affinity="[0-9a-f,]{1,253}")? arch="x86_64" vendor="AuthenticAMD""#;
        let cpu = format!(r#"<cpu numaid="(-1|\d+)"({details} familyid="175" modelid="17")?>"#);
        let others = format!(r#"<system version="1"/?>|{cpu}"#);
        let line_rule =
            regex_lite::Regex::new(&format!("^ *({pci}{link}|{others}|</(system|cpu|pci)>)$"))
                .unwrap();
        let (comment, body) = xml.split_once('\n').unwrap();
        assert!(comment.starts_with("<!-- ") && comment.ends_with("-->"));
        let (mut open, mut elements) = (vec![("", 0)], 0);
        for line in body.lines() {
            assert!(line_rule.is_match(line), "{line}");
            let name = line
                .trim_start_matches([' ', '<', '/'])
                .split([' ', '>'])
                .next()
                .unwrap();
            if line.contains("</") {
                assert_eq!(open.pop().unwrap().0, name);
                continue;
            }
            let (parent, children) = open.last_mut().unwrap();
            assert!(
                ["/system", "system/cpu", "cpu/pci", "pci/pci"]
                    .contains(&format!("{parent}/{name}").as_str())
            );
            (*children, elements) = (*children + 1, elements + 1);
            assert!(*children <= 32 && elements <= 256);
            open.extend((!line.ends_with("/>")).then_some((name, 0)));
        }
        assert_eq!(open.len(), 1);
    }

    proptest! {
        #[test]
        fn every_file_obeys_the_parser(
            places in prop::collection::vec(
                (any::<bool>(), prop::option::of(0..2u32), prop::collection::vec(0..3u8, 0..3), prop::option::of(0.0..200f32),
                 prop::collection::vec("mlx5_[0-9]{1,2}|[a\"<&\t ]{1,4}|a{250,260}", 0..3)),
                0..70,
            ),
            mask in "([0-9a-f]{8},){0,32}[0-9a-f]{8}",
        ) {
            let count = places.len();
            match render(&host(places, &mask)) {
                Ok(rendered) => assert_nccl_reads(&rendered),
                Err(_) => prop_assert!(count > 24),
            }
        }
    }

    fn host(places: Vec<Place>, mask: &str) -> Topology {
        let cpus = Cpus {
            list: None,
            mask: Some(mask.into()),
        };
        let genoa = Processor::X86 {
            vendor: "AuthenticAMD".into(),
            family: 25,
            model: 17,
        };
        Topology {
            locality: Locality::Sysfs,
            processor: Some(genoa),
            numa_nodes: [(0, cpus)].into(),
            devices: places
                .into_iter()
                .enumerate()
                .map(|(at, place)| device(at, place))
                .collect(),
            notes: Vec::new(),
        }
    }

    fn one_nic(mask: &str) -> Topology {
        host(
            vec![(false, Some(0), vec![0], None, vec!["mlx5_0".into()])],
            mask,
        )
    }

    #[test]
    fn families_are_counted_as_nccl_counts_them() {
        assert_eq!([6, 15, 23, 25, 26].map(family_id), [6, 15, 143, 175, 191]);
    }

    #[test]
    fn where_nvlink_may_span_hosts_or_the_tree_is_flat_the_file_says_nothing_unasked() {
        let render_with = |processor, locality| {
            render(&Topology {
                processor,
                locality,
                ..one_nic("ff")
            })
            .unwrap()
        };
        for text in [
            render_with(Some(Processor::Arm64), Locality::Sysfs),
            render_with(None, Locality::Sysfs),
            render_with(one_nic("ff").processor, Locality::Unknown),
        ] {
            assert!(text.ends_with("-->\n<system version=\"1\"/>\n"), "{text}");
        }
        assert!(
            render_with(Some(Processor::Arm64), Locality::Template)
                .contains(r#"<cpu numaid="0" affinity="ff" arch="arm64">"#)
        );
    }

    #[test]
    fn a_padded_mask_is_shortened_and_one_that_is_too_long_is_left_to_nccl() {
        assert!(
            render(&one_nic(&format!("{}0000ffff", "00000000,".repeat(255))))
                .unwrap()
                .contains("0000ffff\"")
        );
        let text = render(&one_nic(&["ffffffff"; 29].join(","))).unwrap();
        assert!(
            text.contains(r#"<cpu numaid="0">"#)
                && text.contains("0x020700")
                && !text.contains("mlx5_0")
        );
    }
}
