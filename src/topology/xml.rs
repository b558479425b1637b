//! NCCL's topology file. It holds no `gpu`, `nvlink` or `host_hash`, so that NCCL still detects those.

use super::{Branch, Device, Function, Topology, dialect};
use crate::types::{Error, Result, paths};

/// The spellings that every NCCL release knows. Any other silently counts as 8 GT/s.
const SPEEDS: [(f32, &str); 6] = [
    (64.0, "64.0 GT/s PCIe"),
    (32.0, "32 GT/s"),
    (16.0, "16 GT/s"),
    (8.0, "8 GT/s"),
    (5.0, "5 GT/s"),
    (2.5, "2.5 GT/s"),
];

/// NCCL reads no entities, so a value that would need one is left out.
fn is_plain(value: &str) -> bool {
    (1..=dialect::MAX_VALUE).contains(&value.len())
        && value
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "_-.,:".contains(letter))
}

fn attributes(function: &Function) -> String {
    let mut text = format!("busid=\"{}\"", function.address);
    text.extend((function.class != 0).then(|| format!(" class=\"{:#08x}\"", function.class)));
    let ids = ["vendor", "device", "subsystem_vendor", "subsystem_device"]
        .into_iter()
        .zip(function.ids.into_iter().flatten());
    text.extend(ids.map(|(name, id)| format!(" {name}=\"{id:#06x}\"")));
    let speed = function
        .link_speed
        .and_then(|speed| SPEEDS.iter().find(|(known, _)| *known <= speed));
    text.extend(speed.map(|(_, spelling)| format!(" link_speed=\"{spelling}\"")));
    text.extend(
        function
            .link_width
            .map(|width| format!(" link_width=\"{width}\"")),
    );
    text
}

fn element(name: &str, attributes: &str, children: Vec<String>) -> Vec<String> {
    let opening = [name, attributes].join(" ");
    if children.is_empty() {
        return vec![format!("<{}/>", opening.trim_end())];
    }
    let inner = children.into_iter().map(|line| format!("  {line}"));
    [format!("<{}>", opening.trim_end())]
        .into_iter()
        .chain(inner)
        .chain([format!("</{name}>")])
        .collect()
}

fn is_same_nic(one: &Device, other: &Device) -> bool {
    let slot = |device: &Device| {
        (
            device.function.address.domain,
            device.function.address.bus,
            device.function.address.device,
        )
    };
    one.accelerator.is_none() && other.accelerator.is_none() && slot(one) == slot(other)
}

fn elements(branches: &[Branch]) -> Vec<String> {
    let devices: Vec<_> = branches
        .iter()
        .filter_map(|branch| {
            if let Branch::Device(device) = branch {
                Some(*device)
            } else {
                None
            }
        })
        .collect();
    let of_branch = |branch: &Branch| match branch {
        Branch::Switch(switch, below) => element("pci", &attributes(switch), elements(below)),
        Branch::Device(device) => {
            // The functions of one card share its link, so they go under the first, as in NCCL's own dumps.
            let card: Vec<_> = devices
                .iter()
                .filter(|other| is_same_nic(device, other))
                .collect();
            if card
                .first()
                .is_some_and(|first| first.function.address != device.function.address)
            {
                return Vec::new();
            }
            let names = card
                .iter()
                .flat_map(|function| &function.nets)
                .map(|net| &net.name)
                .filter(|name| is_plain(name));
            let nets: Vec<_> = names
                .flat_map(|name| element("net", &format!("name=\"{name}\""), Vec::new()))
                .collect();
            element(
                "pci",
                &attributes(&device.function),
                if nets.is_empty() {
                    nets
                } else {
                    element("nic", "", nets)
                },
            )
        }
    };
    branches.iter().flat_map(of_branch).collect()
}

pub fn render(topology: &Topology) -> Result<String> {
    let cpu = |node: super::Node| {
        let mask = node
            .numa_node
            .and_then(|node| topology.numa_nodes.get(&node)?.mask.as_ref())
            .filter(|mask| is_plain(mask));
        let affinity = mask
            .map(|mask| format!(" affinity=\"{mask}\""))
            .unwrap_or_default();
        element(
            "cpu",
            &format!(
                "numaid=\"{}\"{affinity}",
                node.numa_node.map_or(-1, i64::from)
            ),
            elements(&node.branches),
        )
    };
    let cpus = topology
        .tree(|device| device.accelerator.is_none() || device.is_nvidia_gpu())
        .into_iter()
        .flat_map(cpu)
        .collect();
    let xml = format!(
        "<!-- {}. Edits are overwritten. -->\n{}\n",
        paths::WRITTEN_BY_US,
        element("system", "version=\"1\"", cpus).join("\n")
    );
    dialect::fault(&xml).map_or(Ok(xml), |fault| {
        Err(Error::failed(format!("this host's topology does not fit into a file for NCCL: {fault}"))
            .hint("NCCL detects the topology itself when there is no file; add \"topology\" to `unmanaged`"))
    })
}

#[cfg(test)]
mod tests {
    use super::super::{Cpus, Locality, Net};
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
                ids: Some([0x1000, 0xc030, 0, 1]),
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
        let link =
            r#"( link_speed="((2\.5|5|8|16|32) GT/s|64\.0 GT/s PCIe)")? link_width="\d+"/?>"#;
        let others = r#"<system version="1"/?>|<cpu numaid="(-1|\d+)"( affinity="[0-9a-f,]{1,253}")?>|<nic>|<net name="[^"<>&\s]{1,253}"/>"#;
        let line_rule = regex_lite::Regex::new(&format!(
            "^ *({pci}{link}|{others}|</(system|cpu|pci|nic)>)$"
        ))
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
                [
                    "/system",
                    "system/cpu",
                    "cpu/pci",
                    "pci/pci",
                    "pci/nic",
                    "nic/net"
                ]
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
            let (count, numa_nodes) = (places.len(), [(0, Cpus { list: None, mask: Some(mask) })].into());
            let devices = places.into_iter().enumerate().map(|(position, place)| device(position, place)).collect();
            match render(&Topology { locality: Locality::Sysfs, numa_nodes, devices, notes: Vec::new() }) {
                Ok(xml) => assert_nccl_reads(&xml),
                Err(_) => prop_assert!(count > 24),
            }
        }
    }
}
