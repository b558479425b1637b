//! Reads the RDMA subsystem's resource tracking, as laid out in the kernel's `rdma/rdma_netlink.h`.

use super::request::{Request, attribute, attributes, encode_attribute, number, string};
use netlink_sys::protocols::NETLINK_RDMA;
use nix::errno::Errno;
use std::io;

const CLIENT_NLDEV: u16 = 5 << 10;
const GET_DEVICES: u16 = CLIENT_NLDEV + 1;
const GET_QUEUE_PAIRS: u16 = CLIENT_NLDEV + 10;
const ATTR_DEVICE_INDEX: u16 = 1;
const ATTR_DEVICE_NAME: u16 = 2;
const ATTR_QUEUE_PAIRS: u16 = 19;
const ATTR_TYPE: u16 = 26;
const ATTR_KERNEL_OWNER: u16 = 29;
const TYPE_RELIABLE: u8 = 2;

fn dump(kind: u16, payload: Vec<u8>) -> Request {
    Request::dump(kind, payload).on(NETLINK_RDMA)
}

/// Counts the queue pairs that carry somebody's work: all that programs own, and the
/// kernel's reliable ones (Lustre, NVMe). Its management queue pairs are not among them.
pub fn busy_queue_pairs(device: &str) -> io::Result<usize> {
    let indexes = dump(GET_DEVICES, Vec::new()).collect(|reply| {
        if string(attribute(reply, ATTR_DEVICE_NAME)?) != device {
            return None;
        }
        number(attribute(reply, ATTR_DEVICE_INDEX)?)
    });
    let indexes = match indexes {
        // A kernel without the RDMA core has no queue pairs.
        Err(error) if error.raw_os_error() == Some(Errno::EPROTONOSUPPORT as i32) => return Ok(0),
        other => other?,
    };
    let index = indexes
        .first()
        .ok_or_else(|| io::Error::other(format!("the kernel lists no RDMA device {device}")))?;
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
