//! Gateways that the host already knows for an interface.

use crate::sys::Root;
use crate::sys::netlink::{link::Link, route};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::ControlFlow;

/// Keeps a pass fast on a host that holds a routing daemon's whole table.
const MAX_ROUTES: usize = 500;

/// The routers that DHCP offered along with `address`, even where the client installed no route.
pub fn from_leases(root: &Root, link: &Link, address: IpAddr) -> Option<IpAddr> {
    let systemd_style = [
        format!("/run/systemd/netif/leases/{}", link.index),
        format!("/run/NetworkManager/devices/{}", link.index),
    ];
    let from_key = |text: String| {
        text.lines().find_map(|line| {
            let (key, value) = line.split_once('=')?;
            matches!(key, "ROUTER" | "routers" | "dhcp4.routers")
                .then(|| value.split_whitespace().next()?.parse().ok())?
        })
    };
    systemd_style
        .iter()
        .filter_map(|path| root.text(path))
        .find_map(from_key)
        .or_else(|| {
            ["/var/lib/dhcp", "/var/lib/dhclient"]
                .iter()
                .flat_map(|dir| {
                    root.list(dir)
                        .into_iter()
                        .filter(|name| name.contains(".lease"))
                        .map(move |name| format!("{dir}/{name}"))
                })
                .find_map(|path| from_dhclient(&root.text(path)?, &link.name, address))
        })
}

/// The last lease in the file is the newest.
fn from_dhclient(leases: &str, netdev: &str, address: IpAddr) -> Option<IpAddr> {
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

/// Each interface's gateway for its widest destination in one table.
pub fn from_table(of_family: IpAddr, table: u32) -> BTreeMap<u32, IpAddr> {
    let (mut best, mut seen) = (BTreeMap::<u32, (u8, IpAddr)>::new(), 0);
    let _ = route::scan(of_family, table, |route| {
        seen += 1;
        if let Some(gateway) = route.gateway {
            let candidate = (route.destination.prefix_len(), gateway);
            best.entry(route.interface)
                .and_modify(|known| *known = candidate.min(*known))
                .or_insert(candidate);
        }
        if seen < MAX_ROUTES {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    });
    best.into_iter()
        .map(|(index, (_, gateway))| (index, gateway))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn takes_the_newest_lease_of_this_address_only() {
        let lease = |netdev, address, router| {
            format!(
                "lease {{\n interface \"{netdev}\";\n fixed-address {address};\n option routers {router},10.9.9.9;\n}}\n"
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
