//! The host's NUMA nodes and their CPUs, read from sysfs.
//!
//! The values go into XML and shell lines, so anything but the kernel's own spelling is dropped.

use crate::sys::Root;

const NODES: &str = "/sys/devices/system/node";

pub fn nodes(root: &Root) -> Vec<u32> {
    root.list(NODES)
        .iter()
        .filter_map(|name| name.strip_prefix("node")?.parse().ok())
        .collect()
}

/// The node's CPUs as ranges, such as `0-55,112-167`. A node with no CPU gives `None`.
pub fn cpu_list(root: &Root, node: u32) -> Option<String> {
    let list = root.text(format!("{NODES}/node{node}/cpulist"))?;
    let is_allowed = |letter: char| letter.is_ascii_digit() || letter == ',' || letter == '-';
    if list.is_empty() || !list.chars().all(is_allowed) {
        return None;
    }
    Some(list)
}

/// The node's CPUs as a hexadecimal mask, such as `0000ffff,ffffffff`.
pub fn cpu_mask(root: &Root, node: u32) -> Option<String> {
    let mask = root.text(format!("{NODES}/node{node}/cpumap"))?;
    let is_allowed = |letter: char| letter.is_ascii_hexdigit() || letter == ',';
    if !mask.chars().all(is_allowed) {
        return None;
    }
    Some(mask)
}
