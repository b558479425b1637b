//! Looks for other programs and files that may be changing our settings. This module only reads.

use crate::host;
use crate::sys::Root;
use std::collections::BTreeSet;

/// Each program's name as the kernel cuts it, and what to do about it.
const RIVALS: [(&str, &str); 5] = [
    (
        "lldpad",
        "lldpad (stop it, or set its adminStatus to disabled on this NIC)",
    ),
    (
        "NetworkManager",
        "NetworkManager (mark the NIC unmanaged, and disable nm-cloud-setup)",
    ),
    (
        "systemd-network",
        "systemd-networkd (set ManageForeignRoutes=no and ManageForeignRoutingPolicyRules=no \
         in networkd.conf)",
    ),
    ("dhclient", "dhclient (drop interface-mtu from its request)"),
    ("tuned", "tuned (check its profile's sysctls)"),
];
const NETWORK_CONFIG_DIRS: [&str; 6] = [
    "/etc/netplan",
    "/etc/systemd/network",
    "/etc/NetworkManager/system-connections",
    "/etc/sysconfig/network-scripts",
    "/etc/network",
    "/etc/network/interfaces.d",
];

/// The end of a sentence that names the rivals that run. It is empty if none does.
pub fn running(root: &Root) -> String {
    let names: BTreeSet<_> = host::processes(root).map(|(_, name)| name).collect();
    let advice: Vec<_> = RIVALS
        .iter()
        .filter(|(name, _)| names.contains(*name))
        .map(|(_, advice)| *advice)
        .collect();
    if advice.is_empty() {
        return String::new();
    }
    format!("; suspects: {}", advice.join(", "))
}

/// Finds a network configuration file that names the interface, and sets MTUs of which none is ours.
pub fn file_with_other_mtu(root: &Root, netdev: &str, wanted: u32) -> Option<String> {
    for dir in NETWORK_CONFIG_DIRS {
        for name in root.list(dir) {
            let file = format!("{dir}/{name}");
            if root
                .text(&file)
                .is_some_and(|text| sets_other_mtu(&text, netdev, wanted))
            {
                return Some(file);
            }
        }
    }
    None
}

fn sets_other_mtu(text: &str, netdev: &str, wanted: u32) -> bool {
    let words: Vec<_> = text
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)))
        .filter(|word| !word.is_empty())
        .collect();
    let mtus: Vec<u32> = words
        .windows(2)
        .filter(|pair| pair[0].eq_ignore_ascii_case("mtu") || pair[0] == "MTUBytes")
        .filter_map(|pair| pair[1].parse().ok())
        .collect();
    words.contains(&netdev) && !mtus.is_empty() && !mtus.contains(&wanted)
}
