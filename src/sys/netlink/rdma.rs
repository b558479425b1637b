//! Reads the RDMA subsystem's resource tracking, as laid out in the kernel's `rdma/rdma_netlink.h`.

use super::request::{Request, attribute, attributes, encode_attribute, number, string};
use netlink_sys::protocols::NETLINK_RDMA;
use nix::errno::Errno;
use std::io;

const CLIENT_NLDEV: u16 = 5 << 10;
const GET_DEVICES: u16 = CLIENT_NLDEV + 1;
const GET_PORTS: u16 = CLIENT_NLDEV + 5;
const GET_QUEUE_PAIRS: u16 = CLIENT_NLDEV + 10;
const ATTR_DEVICE_INDEX: u16 = 1;
const ATTR_DEVICE_NAME: u16 = 2;
const ATTR_PORT: u16 = 3;
const ATTR_INTERFACE_NAME: u16 = 51;
const ATTR_QUEUE_PAIRS: u16 = 19;
const ATTR_TYPE: u16 = 26;
const ATTR_KERNEL_OWNER: u16 = 29;
const TYPE_RELIABLE: u8 = 2;

fn dump(kind: u16, payload: Vec<u8>) -> Request {
    Request::dump(kind, payload).on(NETLINK_RDMA)
}

fn index_of(device: &str) -> io::Result<u32> {
    let indexes = dump(GET_DEVICES, Vec::new()).collect(|reply| {
        (string(attribute(reply, ATTR_DEVICE_NAME)?) == device)
            .then(|| number(attribute(reply, ATTR_DEVICE_INDEX)?))?
    })?;
    indexes
        .first()
        .copied()
        .ok_or_else(|| io::Error::other(format!("the kernel lists no RDMA device {device}")))
}

/// The ports that have an interface, each with its name.
pub fn interfaces(device: &str) -> io::Result<Vec<(u32, String)>> {
    dump(
        GET_PORTS,
        encode_attribute(ATTR_DEVICE_INDEX, index_of(device)?.to_ne_bytes()),
    )
    .collect(|reply| {
        Some((
            number(attribute(reply, ATTR_PORT)?)?,
            string(attribute(reply, ATTR_INTERFACE_NAME)?),
        ))
    })
}

/// Counts the queue pairs that carry somebody's work: all that programs own, and the
/// kernel's reliable ones (Lustre, NVMe). Its management queue pairs are not among them.
pub fn busy_queue_pairs(device: &str) -> io::Result<usize> {
    let index = match index_of(device) {
        // A kernel without the RDMA core has no queue pairs.
        Err(error) if error.raw_os_error() == Some(Errno::EPROTONOSUPPORT as i32) => return Ok(0),
        other => other?,
    };
    let is_busy = |pair: &[u8]| {
        attribute(pair, ATTR_KERNEL_OWNER).is_none()
            || attribute(pair, ATTR_TYPE) == Some(&[TYPE_RELIABLE])
    };
    let counts = dump(
        GET_QUEUE_PAIRS,
        encode_attribute(ATTR_DEVICE_INDEX, index.to_ne_bytes()),
    )
    .collect(|reply| {
        Some(
            attributes(attribute(reply, ATTR_QUEUE_PAIRS)?)
                .filter(|(_, pair)| is_busy(pair))
                .count(),
        )
    })?;
    Ok(counts.iter().sum())
}
