//! Reads what the kernel knows of a neighbour's link address, and has it ask again by ARP or NDP.

use super::request::{Request, attribute, encode_attribute, ip_address, ip_bytes, number};
use super::route::Family;
use netlink_packet_core::NLM_F_CREATE;
use nix::libc;
use std::io;
use std::net::IpAddr;

pub(super) const HEADER: usize = 12;
const ATTR_EXTENDED_FLAGS: u16 = 15;
const FLAG_LEARNED_ELSEWHERE: u8 = 0x10;
/// The kernel counts broadcast requests from 4, so this means that one has gone unanswered.
const PROBES_UNANSWERED: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Neighbour {
    /// The kernel has not asked for it lately.
    Unasked,
    /// The first request is on its way.
    Resolving,
    Reachable,
    /// It answered some time ago.
    Stale,
    Silent,
    /// A person or a program keeps the entry, or the link has no ARP. The kernel never asks.
    Static,
}

/// The interface, the address and the state of one entry.
pub fn parse(payload: &[u8]) -> Option<(u32, IpAddr, Neighbour)> {
    let (header, attributes) = payload.split_at_checked(HEADER)?;
    let count = |name| attribute(attributes, name).and_then(number).unwrap_or(0);
    let is_kept_by_others =
        header[10] & FLAG_LEARNED_ELSEWHERE != 0 || count(ATTR_EXTENDED_FLAGS) != 0;
    let state = match u16::from_ne_bytes([header[8], header[9]]) {
        _ if is_kept_by_others => Neighbour::Static,
        libc::NUD_PERMANENT | libc::NUD_NOARP => Neighbour::Static,
        libc::NUD_REACHABLE => Neighbour::Reachable,
        libc::NUD_STALE | libc::NUD_DELAY | libc::NUD_PROBE => Neighbour::Stale,
        libc::NUD_INCOMPLETE if count(libc::NDA_PROBES) < PROBES_UNANSWERED => Neighbour::Resolving,
        libc::NUD_INCOMPLETE | libc::NUD_FAILED => Neighbour::Silent,
        _ => Neighbour::Unasked,
    };
    let address = ip_address(attribute(attributes, libc::NDA_DST)?)?;
    Some((number(&header[4..])?, address, state))
}

fn message(interface: u32, address: IpAddr, state: u16, flags: u8) -> Vec<u8> {
    let mut bytes = vec![Family::of(address).code().into(), 0, 0, 0];
    bytes.extend(interface.to_ne_bytes());
    bytes.extend(state.to_ne_bytes());
    bytes.extend([flags, 0]);
    bytes.extend(encode_attribute(libc::NDA_DST, ip_bytes(address)));
    bytes
}

pub fn get(interface: u32, address: IpAddr) -> io::Result<Neighbour> {
    let one = Request::new(libc::RTM_GETNEIGH, 0, message(interface, address, 0, 0));
    let entries = match one.collect(parse) {
        Err(error) if error.raw_os_error() == Some(libc::ENOENT) => Vec::new(),
        // Before Linux 5.0 there is only the whole list.
        Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
            Request::dump(libc::RTM_GETNEIGH, vec![0; HEADER]).collect(parse)?
        }
        other => other?,
    };
    let entry = entries
        .into_iter()
        .find(|entry| (entry.0, entry.1) == (interface, address));
    Ok(entry.map_or(Neighbour::Unasked, |(_, _, state)| state))
}

/// Has the kernel ask for the link address now, given the state that `get` found. A known address
/// stays in use meanwhile.
pub fn ask(interface: u32, address: IpAddr, state: Neighbour) -> io::Result<()> {
    let (flags, payload) = match state {
        Neighbour::Static | Neighbour::Resolving => return Ok(()),
        Neighbour::Reachable | Neighbour::Stale => {
            (0, message(interface, address, libc::NUD_PROBE, 0))
        }
        Neighbour::Unasked | Neighbour::Silent => {
            (NLM_F_CREATE, message(interface, address, 0, libc::NTF_USE))
        }
    };
    Request::new(libc::RTM_NEWNEIGH, flags, payload).send()
}

/// The other ends of overlay networks, each with its tunnel's index.
pub fn tunnel_ends() -> io::Result<Vec<(u32, IpAddr)>> {
    let mut header = vec![0; HEADER];
    header[0] = libc::AF_BRIDGE as u8;
    let entries = Request::dump(libc::RTM_GETNEIGH, header).collect(parse)?;
    Ok(entries
        .into_iter()
        .map(|(tunnel, end, _)| (tunnel, end))
        .collect())
}
