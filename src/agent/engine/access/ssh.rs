//! Finds the open connections, and those that people are logged in by. This module reads /proc and sshd_config.
//!
//! Each is given as the packet that this host sends back to its client.

use crate::sys::Root;
use crate::sys::netlink::route::Query;
use crate::types::{Context, Result};
use std::net::IpAddr;

const DEFAULT_PORT: u16 = 22;
const ESTABLISHED: &str = "01";
const MOST_ANCESTORS: usize = 16;

/// The connection that this command came by. sudo drops SSH_CONNECTION, so the processes that
/// started this one are asked too.
pub fn own_session(root: &Root) -> Option<Query> {
    let mut process = "self".to_owned();
    for _ in 0..MOST_ANCESTORS {
        let environment = root
            .text(format!("/proc/{process}/environ"))
            .unwrap_or_default();
        if let Some(value) = environment
            .split('\0')
            .find_map(|entry| entry.strip_prefix("SSH_CONNECTION="))
        {
            return parse_ssh_connection(value);
        }
        let status = root.text(format!("/proc/{process}/status"))?;
        process = status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))?
            .trim()
            .into();
    }
    None
}

/// Every connection to this host's sshd.
pub fn all_sessions(root: &Root) -> Result<Vec<Query>> {
    let ports = sshd_ports(root);
    let connections = open_connections()?
        .into_iter()
        .filter(|(port, _)| ports.contains(port));
    Ok(own_session(root)
        .into_iter()
        .chain(connections.map(|(_, query)| query))
        .collect())
}

/// Every TCP connection and connected UDP socket, with its own port.
pub fn open_connections() -> Result<Vec<(u16, Query)>> {
    let mut connections = Vec::new();
    for file in ["tcp", "tcp6", "udp", "udp6"].map(|name| format!("/proc/net/{name}")) {
        // A kernel without IPv6 lacks some.
        let sockets = match std::fs::read_to_string(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            sockets => sockets.cannot(format_args!("read {file}"))?,
        };
        connections.extend(sockets.lines().filter_map(parse_socket));
    }
    Ok(connections)
}

fn sshd_ports(root: &Root) -> Vec<u16> {
    let mut files = root.drop_ins("/etc/ssh/sshd_config.d");
    files.push("/etc/ssh/sshd_config".into());
    let mut ports = vec![DEFAULT_PORT];
    for text in files.iter().filter_map(|file| root.text(file)) {
        for line in text.lines() {
            let mut words = line.split([' ', '\t', '=']).filter(|word| !word.is_empty());
            if words
                .next()
                .is_some_and(|key| key.eq_ignore_ascii_case("port"))
            {
                ports.extend(words.next().and_then(|port| port.parse::<u16>().ok()));
            }
        }
    }
    ports
}

/// The value is the client's address and port, and then the server's.
pub fn parse_ssh_connection(value: &str) -> Option<Query> {
    let [client, _, server, _] = value.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Query::between(server.parse().ok()?, client.parse().ok()?))
}

pub fn parse_socket(line: &str) -> Option<(u16, Query)> {
    let [_, local, remote, ESTABLISHED, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (local, port) = parse_endpoint(local)?;
    Some((port, Query::between(local, parse_endpoint(remote)?.0)))
}

/// The kernel prints an address as 32-bit words in the machine's byte order.
fn parse_endpoint(text: &str) -> Option<(IpAddr, u16)> {
    let (words, port) = text.split_once(':')?;
    let mut octets = Vec::new();
    for word in hex::decode(words).ok()?.chunks(4) {
        octets.extend(u32::from_be_bytes(word.try_into().ok()?).to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&octets[..]) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(octets).ok()?).to_canonical(),
    };
    Some((address, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_established_connections_count() {
        let reply = Some(Query::between([10, 0, 0, 2].into(), [192, 0, 2, 10].into()));
        assert_eq!(parse_ssh_connection("192.0.2.10 5555 10.0.0.2 22"), reply);
        let on_22 = reply.map(|query| (22, query));
        assert_eq!(parse_socket("0: 0200000A:0016 0A0200C0:15B3 01 0:0"), on_22);
        let mapped = "0000000000000000FFFF0000";
        assert_eq!(
            parse_socket(&format!(
                "0: {mapped}0200000A:0016 {mapped}0A0200C0:15B3 01 0:0"
            )),
            on_22
        );
        assert_eq!(parse_socket("0: 0200000A:0016 00000000:0000 0A 0:0"), None);
    }
}
