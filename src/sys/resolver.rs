//! Resolves names as every other program on the host does.
//!
//! A static binary cannot load the modules that nsswitch.conf names, so `getent` is asked. That
//! also reads the host's files for each name, and at first boot DHCP may write them between two tries.

use super::process::{self, Program};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs};

/// The error is the cause alone.
pub fn addresses_of(name: &str) -> Result<Vec<IpAddr>, String> {
    // getent leaves out a family of which the host has no address, even for the loopback.
    if name.eq_ignore_ascii_case("localhost") {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    // Our container image has no other program, and so no modules either.
    if process::find("getent").is_none() {
        let found = (name, 0)
            .to_socket_addrs()
            .map_err(|error| error.to_string())?;
        return Ok(found.map(|socket| socket.ip()).collect());
    }
    let answer = Program::new("getent")
        .args(["ahosts", "--", name])
        .output()
        .map_err(|error| error.message)?;
    let mut addresses = Vec::new();
    for word in answer
        .stdout
        .lines()
        .filter_map(|line| line.split_whitespace().next())
    {
        if let Ok(address) = word.parse()
            && !addresses.contains(&address)
        {
            addresses.push(address);
        }
    }
    if addresses.is_empty() {
        return Err(format!(
            "{name} is not in /etc/hosts, and no server in /etc/resolv.conf gave an address for it"
        ));
    }
    Ok(addresses)
}
