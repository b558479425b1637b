//! NUMA nodes and their CPUs.

use crate::sys::Root;

const NODES: &str = "/sys/devices/system/node";

pub fn nodes(root: &Root) -> Vec<u32> {
    root.list(NODES)
        .iter()
        .filter_map(|name| name.strip_prefix("node")?.parse().ok())
        .collect()
}

/// Such as `0-55,112-167`; `None` for a node with no CPU.
pub fn cpu_list(root: &Root, node: u32) -> Option<String> {
    let is_list = |list: &String| {
        !list.is_empty()
            && list
                .chars()
                .all(|letter| letter.is_ascii_digit() || ",-".contains(letter))
    };
    root.text(format!("{NODES}/node{node}/cpulist"))
        .filter(is_list)
}

pub fn cpu_mask(root: &Root, node: u32) -> Option<String> {
    root.text(format!("{NODES}/node{node}/cpumap"))
        .filter(|mask| {
            mask.chars()
                .all(|letter| letter.is_ascii_hexdigit() || letter == ',')
        })
}
