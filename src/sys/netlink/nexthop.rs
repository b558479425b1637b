//! Reads nexthop objects, as laid out in the kernel's `linux/nexthop.h`.

use super::request::{Request, attribute, attributes, encode_attribute, ip_address, number};
use std::io;
use std::net::IpAddr;

pub(super) const NEW: u16 = 104;
pub(super) const GET: u16 = 106;
pub(super) const HEADER: usize = 8;
const ATTR_ID: u16 = 1;
const ATTR_GROUP: u16 = 2;
const ATTR_INTERFACE: u16 = 5;
const ATTR_GATEWAY: u16 = 6;
const GROUP_ENTRY: usize = 8;

pub struct Nexthop {
    pub id: u32,
    /// A group has members, and no interface or gateway.
    pub members: Vec<u32>,
    pub interface: Option<u32>,
    gateway: Option<IpAddr>,
}

pub fn parse(payload: &[u8]) -> Option<Nexthop> {
    let attributes = payload.get(HEADER..)?;
    let group = attribute(attributes, ATTR_GROUP).unwrap_or_default();
    Some(Nexthop {
        id: number(attribute(attributes, ATTR_ID)?)?,
        members: group.chunks(GROUP_ENTRY).filter_map(number).collect(),
        interface: attribute(attributes, ATTR_INTERFACE).and_then(number),
        gateway: attribute(attributes, ATTR_GATEWAY).and_then(ip_address),
    })
}

/// The interface and gateway of the object, or of each member if it is a group.
pub(super) fn hops(id: u32) -> io::Result<Vec<(u32, Option<IpAddr>)>> {
    let payload = [vec![0; HEADER], encode_attribute(ATTR_ID, id.to_ne_bytes())].concat();
    let mut found = Vec::new();
    for object in Request::new(GET, 0, payload).collect(parse)? {
        if let Some(interface) = object.interface {
            found.push((interface, object.gateway));
        }
        // Groups do not nest, so this recursion is one level deep.
        for member in object.members {
            found.extend(hops(member)?);
        }
    }
    Ok(found)
}

/// Turns an object as the kernel reports it into one that it accepts.
pub(super) fn request(reported: &[u8]) -> Vec<u8> {
    const FLAG_ONLINK: u32 = 4;
    const ATTR_REPORTED_FLAGS: u16 = 14;
    let Some((header, rest)) = reported.split_at_checked(HEADER) else {
        return Vec::new();
    };
    // The scope, and every flag but `onlink`, are the kernel's to set.
    let flags = number(&header[4..]).unwrap_or(0) & FLAG_ONLINK;
    let mut request = [[header[0], 0, header[2], 0], flags.to_ne_bytes()].concat();
    for (name, value) in attributes(rest).filter(|(name, _)| *name != ATTR_REPORTED_FLAGS) {
        request.extend(encode_attribute(name, value));
    }
    request
}
