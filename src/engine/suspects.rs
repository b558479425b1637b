//! Who else may be changing our settings.

use crate::host;
use crate::sys::Root;
use std::collections::BTreeSet;

/// As the kernel cuts their names, and what to do about each.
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
        "systemd-networkd (set ManageForeignRoutes=no and ManageForeignRoutingPolicyRules=no in networkd.conf)",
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

/// The end of a sentence that names the rivals that run; empty if none does.
pub fn running(root: &Root) -> String {
    let names: BTreeSet<_> = host::processes(root).map(|(_, name)| name).collect();
    let found: Vec<_> = RIVALS
        .iter()
        .filter(|(name, _)| names.contains(*name))
        .map(|(_, advice)| *advice)
        .collect();
    if found.is_empty() {
        String::new()
    } else {
        format!("; suspects: {}", found.join(", "))
    }
}

/// A network configuration file that names the interface, and sets MTUs of which none is ours.
pub fn file_with_other_mtu(root: &Root, netdev: &str, wanted: u32) -> Option<String> {
    let disagrees = |text: String| {
        let lines = text
            .lines()
            .filter(|line| !line.trim_start().starts_with('#'));
        let words: Vec<_> = lines
            .flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c)))
            .filter(|word| !word.is_empty())
            .collect();
        let is_key = |word: &str| word.eq_ignore_ascii_case("mtu") || word == "MTUBytes";
        let mtus: Vec<u32> = words
            .windows(2)
            .filter(|pair| is_key(pair[0]))
            .filter_map(|pair| pair[1].parse().ok())
            .collect();
        words.contains(&netdev) && !mtus.is_empty() && !mtus.contains(&wanted)
    };
    let mut files = NETWORK_CONFIG_DIRS.iter().flat_map(|dir| {
        root.list(dir)
            .into_iter()
            .map(move |name| format!("{dir}/{name}"))
    });
    files.find(|file| root.text(file).is_some_and(disagrees))
}
