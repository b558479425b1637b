//! Reads a NIC's standard FEC statistics, as laid out in the kernel's `linux/ethtool_netlink.h`.

use super::request::{Request, attribute, encode_attribute};
use netlink_packet_core::NLA_F_NESTED;
use netlink_sys::protocols::NETLINK_GENERIC;
use nix::libc;
use std::sync::LazyLock;

const GENERIC_HEADER: usize = 4;
const GET_FEC: u8 = 29;
const ATTR_HEADER: u16 = 1;
const HEADER_NAME: u16 = 2;
const HEADER_FLAGS: u16 = 3;
const FLAG_STATISTICS: u32 = 4;
const ATTR_STATISTICS: u16 = 5;
const UNCORRECTABLE_BLOCKS: u16 = 3;

/// The family is built into the kernel, so its number holds until the next boot.
static FAMILY: LazyLock<Option<u16>> = LazyLock::new(ethtool_family);

/// The attributes of the reply.
fn ask(family: u16, command: u8, attributes: Vec<u8>) -> Option<Vec<u8>> {
    let request = Request::new(family, 0, [vec![command, 1, 0, 0], attributes].concat());
    let read = |reply: &[u8]| reply.get(GENERIC_HEADER..).map(Vec::from);
    request.on(NETLINK_GENERIC).collect(read).ok()?.pop()
}

fn ethtool_family() -> Option<u16> {
    let name = encode_attribute(libc::CTRL_ATTR_FAMILY_NAME as u16, "ethtool\0");
    let reply = ask(
        libc::GENL_ID_CTRL as u16,
        libc::CTRL_CMD_GETFAMILY as u8,
        name,
    )?;
    let id = attribute(&reply, libc::CTRL_ATTR_FAMILY_ID as u16)?;
    id.first_chunk().copied().map(u16::from_ne_bytes)
}

/// Returns `None` where the kernel or the driver does not count them.
pub fn uncorrectable_blocks(netdev: &str) -> Option<u64> {
    let header = [
        encode_attribute(HEADER_NAME, format!("{netdev}\0")),
        encode_attribute(HEADER_FLAGS, FLAG_STATISTICS.to_ne_bytes()),
    ];
    let header = encode_attribute(ATTR_HEADER | NLA_F_NESTED, header.concat());
    let reply = ask((*FAMILY)?, GET_FEC, header)?;
    let counts = attribute(attribute(&reply, ATTR_STATISTICS)?, UNCORRECTABLE_BLOCKS)?;
    // The total comes first, and then a count for each lane.
    counts.first_chunk().copied().map(u64::from_ne_bytes)
}
