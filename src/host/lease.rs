//! Reads the router that DHCP offered for an interface from the clients' lease files.

use crate::sys::Root;
use crate::sys::netlink::link::Link;
use std::net::IpAddr;

/// These name each file after the interface's index.
const KEYED_FOLDERS: [&str; 2] = ["/run/systemd/netif/leases", "/run/NetworkManager/devices"];
/// NetworkManager keeps dhclient's leases here, and before 1.30 the only copy of its own client's.
const NETWORK_MANAGER: &str = "/var/lib/NetworkManager";
const LEASE_FOLDERS: [&str; 3] = ["/var/lib/dhcp", "/var/lib/dhclient", NETWORK_MANAGER];

/// The router of the link's lease, even where the client installed no route to it. Where a file
/// may hold many leases, `address` picks one.
pub fn router(root: &Root, link: &Link, address: IpAddr) -> Option<IpAddr> {
    for folder in KEYED_FOLDERS {
        if let Some(text) = root.text(format!("{folder}/{}", link.index))
            && let Some(router) = text.lines().find_map(from_keyed_line)
        {
            return Some(router);
        }
    }
    for folder in LEASE_FOLDERS {
        for name in root
            .list(folder)
            .iter()
            .filter(|name| name.contains(".lease"))
        {
            if let Some(text) = root.text(format!("{folder}/{name}"))
                && let Some(router) = from_dhclient(&text, &link.name, address)
                    .or_else(|| from_internal_client(name, &text, &link.name, address))
            {
                return Some(router);
            }
        }
    }
    None
}

pub fn from_keyed_line(line: &str) -> Option<IpAddr> {
    let ("ROUTER" | "routers" | "dhcp4.routers", routers) = line.split_once('=')? else {
        return None;
    };
    routers.split_whitespace().next()?.parse().ok()
}

/// The file is `internal-UUID-NETDEV.lease`, and outlives its lease.
fn from_internal_client(file: &str, lease: &str, netdev: &str, address: IpAddr) -> Option<IpAddr> {
    let is_ours = file.ends_with(&format!("-{netdev}.lease"))
        && lease
            .lines()
            .any(|line| line == format!("ADDRESS={address}"));
    lease.lines().find_map(from_keyed_line).filter(|_| is_ours)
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
