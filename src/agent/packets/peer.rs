//! A peer as the operator names it: a name or an address, with an optional `%NIC`.
//!
//! It asks the host's resolver for names.

use crate::sys::resolver;
use crate::types::{Error, Result};
use std::net::IpAddr;

/// Bounds the packets and the time of one run.
pub const MAX_PEERS: usize = 256;

#[derive(Debug, Clone, PartialEq)]
pub struct Peer {
    pub name: String,
    pub addresses: Vec<IpAddr>,
    /// The one rail to send from.
    pub nic: Option<String>,
}

impl Peer {
    /// Whether a packet for this address would go to exactly one other host.
    pub fn can_have(address: IpAddr) -> bool {
        let is_broadcast = matches!(address, IpAddr::V4(address) if address.is_broadcast());
        !(is_broadcast
            || address.is_multicast()
            || address.is_unspecified()
            || address.is_loopback())
    }

    fn resolve(word: &str) -> Result<Self> {
        let (name, nic) = match word.split_once('%') {
            Some((name, nic)) => (name, Some(nic.to_string())),
            None => (word, None),
        };
        let mut addresses = match name.parse::<IpAddr>() {
            Ok(address) => vec![address.to_canonical()],
            Err(_) => resolver::addresses_of(name).map_err(|why| {
                Error::usage(format!("cannot find the address of {name}: {why}"))
                    .hint("give the address of one of the peer's rails")
            })?,
        };
        addresses.retain(|address| Self::can_have(*address));
        if addresses.is_empty() {
            return Err(
                Error::usage(format!("{name} is not the address of one other host"))
                    .hint("give the address of one of the peer's rails"),
            );
        }
        Ok(Self {
            name: name.into(),
            addresses,
            nic,
        })
    }

    /// Each word may hold several peers, with commas between them.
    pub fn resolve_all(words: &[String]) -> Result<Vec<Self>> {
        let mut peers = Vec::new();
        let mut addresses = 0;
        let words = words.iter().flat_map(|word| word.split(',')).map(str::trim);
        for word in words.filter(|word| !word.is_empty()) {
            let peer = Self::resolve(word)?;
            addresses += peer.addresses.len();
            if addresses > MAX_PEERS {
                return Err(
                    Error::usage(format!("one run tries at most {MAX_PEERS} addresses"))
                        .hint("`rdma-agent fleet verify` tries a whole fleet"),
                );
            }
            peers.push(peer);
        }
        Ok(peers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peer_is_one_other_host() {
        let peers = Peer::resolve_all(&["10.1.0.9%eth1, fd00::9".into()]).unwrap();
        assert_eq!(peers[0].nic.as_deref(), Some("eth1"));
        assert_eq!(peers[1].addresses, ["fd00::9".parse::<IpAddr>().unwrap()]);
        for word in [
            "224.0.0.1",
            "255.255.255.255",
            "0.0.0.0",
            "::1",
            "ff02::1%eth1",
        ] {
            assert!(Peer::resolve_all(&[word.into()]).is_err(), "{word}");
        }
        assert!(Peer::resolve_all(&vec!["10.1.0.9".into(); MAX_PEERS + 1]).is_err());
    }
}
