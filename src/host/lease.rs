//! Reads the router that DHCP offered for an interface from the clients' lease files. It asks
//! NetworkManager where that keeps the router in no file.

use crate::sys::Root;
use crate::sys::netlink::link::Link;
use crate::sys::process::Program;
use crate::types::{Context, Result};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

/// These name each file after the interface's index.
const KEYED_FOLDERS: [&str; 2] = ["/run/systemd/netif/leases", "/run/NetworkManager/devices"];
/// NetworkManager keeps the leases of dhclient and of its own client here.
const NETWORK_MANAGER: &str = "/var/lib/NetworkManager";
const NMCLI_PATIENCE: Duration = Duration::from_secs(5);
const LEASE_FOLDERS: [&str; 3] = ["/var/lib/dhcp", "/var/lib/dhclient", NETWORK_MANAGER];

/// The router of the link's lease, even where the client installed no route to it. Where a file
/// may hold many leases, `address` picks one. The error says why it cannot be known.
pub fn router(root: &Root, link: &Link, address: IpAddr) -> Result<Option<IpAddr>> {
    for folder in KEYED_FOLDERS {
        if let Some(text) = root.text(format!("{folder}/{}", link.index))
            && let Some(router) = text.lines().find_map(from_keyed_line)
        {
            return Ok(Some(router));
        }
    }
    let mut internal_lease = None;
    for folder in LEASE_FOLDERS {
        for name in root
            .list(folder)
            .iter()
            .filter(|name| name.contains(".lease"))
        {
            let text = root.text(format!("{folder}/{name}")).unwrap_or_default();
            if let Some(router) = from_dhclient(&text, &link.name, address) {
                return Ok(Some(router));
            }
            if is_of_internal_client(name, &text, &link.name, address) {
                internal_lease = Some(format!("{folder}/{name}"));
            }
        }
    }
    // From 1.40 on, the device's file has all of the lease's options.
    let device = root
        .text(format!("{}/{}", KEYED_FOLDERS[1], link.index))
        .unwrap_or_default();
    match internal_lease {
        Some(lease)
            if root.is_live() && device.contains("managed=true") && !device.contains("[dhcp4]") =>
        {
            ask_network_manager(link, lease)
        }
        _ => Ok(None),
    }
}

/// A pass may follow every event, so an answer stands until the lease is written again.
fn ask_network_manager(link: &Link, lease: String) -> Result<Option<IpAddr>> {
    type Known = BTreeMap<String, (Option<SystemTime>, Option<IpAddr>)>;
    static KNOWN: Mutex<Known> = Mutex::new(BTreeMap::new());
    let written = std::fs::metadata(&lease)
        .and_then(|file| file.modified())
        .ok();
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, router)) = known.get(&lease).filter(|(then, _)| *then == written) {
        return Ok(*router);
    }
    let question = Program::new("nmcli").args(["-g", "DHCP4.OPTION", "device", "show", &link.name]);
    let options = question
        .timeout(NMCLI_PATIENCE)
        .run()
        .cannot("ask NetworkManager for the lease's router")?;
    let router = from_nmcli(&options);
    // It has no options yet while it is still bringing the device up.
    if !options.trim().is_empty() {
        known.insert(lease, (written, router));
    }
    Ok(router)
}

/// Reads options such as `expiry = 1798156800 | routers = 10.1.0.254`.
pub fn from_nmcli(options: &str) -> Option<IpAddr> {
    options
        .split(['|', '\n'])
        .find_map(|option| from_keyed_line(&option.trim().replacen(" = ", "=", 1)))
}

pub fn from_keyed_line(line: &str) -> Option<IpAddr> {
    let ("ROUTER" | "routers" | "dhcp4.routers", routers) = line.split_once('=')? else {
        return None;
    };
    routers.split_whitespace().next()?.parse().ok()
}

/// The file is `internal-UUID-NETDEV.lease`, and outlives its lease.
fn is_of_internal_client(file: &str, lease: &str, netdev: &str, address: IpAddr) -> bool {
    file.ends_with(&format!("-{netdev}.lease"))
        && lease
            .lines()
            .any(|line| line == format!("ADDRESS={address}"))
}

/// The last lease in the file is the newest.
pub fn from_dhclient(leases: &str, netdev: &str, address: IpAddr) -> Option<IpAddr> {
    let is_ours = |lease: &&str| {
        lease.contains(&format!("interface \"{netdev}\";"))
            && lease.contains(&format!("fixed-address {address};"))
    };
    let routers = leases
        .rsplit("lease {")
        .find(is_ours)?
        .split_once("option routers ")?
        .1;
    routers.split([',', ';']).next()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn finds_the_router_among_what_nmcli_prints() {
        let options =
            "requested_routers = 1 | routers = 10.1.0.254 10.9.9.9 | subnet_mask = 255.255.255.0\n";
        assert_eq!(super::from_nmcli(options), Some([10, 1, 0, 254].into()));
        assert_eq!(super::from_nmcli("requested_routers = 1\n"), None);
    }

    #[test]
    fn takes_the_newest_lease_of_this_address_only() {
        let lease = |netdev, address, router| {
            format!(
                "lease {{\n interface \"{netdev}\";\n \
                 fixed-address {address};\n option routers {router},10.9.9.9;\n}}\n"
            )
        };
        let file = [
            lease("eth1", "10.1.0.2", "10.1.0.1"),
            lease("eth1", "10.1.0.2", "10.1.0.254"),
            lease("eth2", "10.2.0.2", "10.2.0.1"),
        ]
        .concat();
        let router = |address: &str| {
            super::from_dhclient(&file, "eth1", address.parse().unwrap())
                .map(|router| router.to_string())
        };
        assert_eq!(router("10.1.0.2").as_deref(), Some("10.1.0.254"));
        assert_eq!(router("10.1.0.3"), None);
    }
}
