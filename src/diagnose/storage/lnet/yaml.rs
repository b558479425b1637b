//! Reads the networks out of /etc/lnet.conf and of what `lnetctl` prints, and writes corrections
//! in the same form.

use super::networks::Net;
use super::options::Values;
use crate::types::yaml::{self, Node};

const TUNABLES: [&str; 4] = [
    "credits",
    "peer_buffer_credits",
    "peer_credits",
    "peer_timeout",
];
const DRIVER_TUNABLES: [&str; 9] = [
    "concurrent_sends",
    "conns_per_peer",
    "fmr_cache",
    "fmr_flush_trigger",
    "fmr_pool_size",
    "map_on_demand",
    "ntx",
    HIGH_WATER,
    "tos",
];
const HIGH_WATER: &str = "peer_credits_hiw";
const HIGH_WATER_IN_YAML: &str = "peercredits_hiw";
const MAX_INTERFACES: usize = 1000;
/// The sections that have nothing to check.
const OTHER_SECTIONS: [&str; 5] = ["peer:", "route:", "routing:", "global:", "udsp:"];

/// What LNet calls a network interface, or NI.
pub struct Interface {
    pub net: Net,
    /// Under the names of ko2iblnd's parameters, whose values they replace.
    pub tunables: Values,
    /// Only what `lnetctl` prints has one.
    pub status: Option<String>,
    /// Whether it is there only on the hosts that a rule of `ip2nets` matches.
    pub is_conditional: bool,
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim_end()
}

fn opens_networks(line: &str) -> bool {
    let line = without_comment(line);
    ["net:", "ip2nets:"].contains(&line.trim_start()) || line.starts_with("net: [")
}

pub fn is_yaml(text: &str) -> bool {
    let mut lines = text.lines();
    lines.any(|line| opens_networks(line) || OTHER_SECTIONS.contains(&without_comment(line)))
}

/// Empties all other lines, since `lnetctl export` also lists every peer of a large cluster.
fn network_sections(text: &str) -> String {
    let mut kept = String::new();
    let mut section_indent = None;
    for line in text.lines() {
        let content = without_comment(line).trim_start();
        let indent = line.len() - line.trim_start().len();
        let is_inside = |own| indent > own || (indent == own && content.starts_with('-'));
        if !content.is_empty() && !section_indent.is_some_and(is_inside) {
            section_indent = Some(indent).filter(|_| opens_networks(line));
        }
        if section_indent.is_some() && !content.is_empty() {
            kept += line;
        }
        kept.push('\n');
    }
    kept
}

/// Releases differ in which of the two headings they print the driver's tunables under.
fn add_tunables(node: &Node, values: &mut Values) {
    let headings = ["tunables", "lnd tunables"].map(|name| node.get(name));
    for (key, value) in headings
        .into_iter()
        .flatten()
        .flat_map(|node| &node.children)
    {
        let name = if key == HIGH_WATER_IN_YAML {
            HIGH_WATER
        } else {
            key
        };
        let is_known =
            key != HIGH_WATER && (TUNABLES.contains(&name) || DRIVER_TUNABLES.contains(&name));
        // These leave the module's value in force, and `lnetctl` prints the flag unasked.
        let is_default = ["", "0", "-1"].contains(&&*value.text)
            || (name, &*value.text) == ("map_on_demand", "1");
        if is_known && !is_default {
            values.insert(name.into(), value.text.clone());
        }
    }
}

fn interface(name: &str, entry: &Node, own: &Node) -> Interface {
    let mut tunables = Values::new();
    let mut interfaces = Vec::new();
    add_tunables(entry, &mut tunables);
    add_tunables(own, &mut tunables);
    if let Some(listed) = own.get("interfaces") {
        // Up to Lustre 2.9, the driver's tunables stood among the interfaces.
        add_tunables(listed, &mut tunables);
        for (_, item) in listed
            .children
            .iter()
            .filter(|(_, item)| !item.text.is_empty())
        {
            interfaces.push(item.text.split('[').next().unwrap_or_default().into());
        }
    }
    Interface {
        net: Net {
            name: name.into(),
            interfaces,
        },
        tunables,
        status: own.get("status").map(|status| status.text.clone()),
        is_conditional: entry.get("net-spec").is_some(),
    }
}

/// All but the loopback. The error is a cause, without the file's name.
pub fn interfaces(text: &str) -> Result<Vec<Interface>, String> {
    let documents = yaml::parse(&network_sections(text))?;
    let sections = documents.children.iter().flat_map(|(_, own)| &own.children);
    let too_many = || format!("it has more than {MAX_INTERFACES} interfaces");
    let mut found = Vec::new();
    for (_, entry) in sections.flat_map(|(_, section)| &section.children) {
        let name = ["net type", "net", "net-spec"]
            .iter()
            .find_map(|key| entry.get(key));
        let name = &name
            .ok_or("an entry under `net:` has no `- net type:`")?
            .text;
        if name == "lo" {
            continue;
        }
        if found.len() + entry.items_of("local NI(s)").count() > MAX_INTERFACES {
            return Err(too_many());
        }
        if entry.get("local NI(s)").is_none() {
            found.push(interface(name, entry, entry));
        }
        for own in entry.items_of("local NI(s)") {
            found.push(interface(name, entry, own));
        }
    }
    let count = |own: &Interface| own.net.interfaces.len().max(1);
    if found.iter().map(count).sum::<usize>() > MAX_INTERFACES {
        return Err(too_many());
    }
    Ok(found)
}

/// One entry under `net:`.
pub fn entry_lines(net: &Net, tunables: &Values) -> Vec<String> {
    let mut lines = vec![
        format!("    - net type: {}", net.name),
        "      local NI(s):".into(),
        "        - interfaces:".into(),
    ];
    for (number, name) in net.interfaces.iter().enumerate() {
        lines.push(format!("              {number}: {name}"));
    }
    for (heading, names) in [
        ("tunables", &TUNABLES[..]),
        ("lnd tunables", &DRIVER_TUNABLES),
    ] {
        if names.iter().any(|name| tunables.contains_key(*name)) {
            lines.push(format!("          {heading}:"));
        }
        for (name, value) in tunables
            .iter()
            .filter(|(name, _)| names.contains(&name.as_str()))
        {
            let key = if name == HIGH_WATER {
                HIGH_WATER_IN_YAML
            } else {
                name
            };
            lines.push(format!("              {key}: {value}"));
        }
    }
    lines
}
