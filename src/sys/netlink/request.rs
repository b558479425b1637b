//! Sends one netlink request and reads its replies, and encodes and decodes their attributes.

use netlink_packet_core::{
    DefaultNla, Emitable, NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE,
    NLMSG_ERROR, NetlinkBuffer, NlasIterator,
};
use netlink_sys::{Socket, protocols::NETLINK_ROUTE};
use nix::libc;
use std::cell::Cell;
use std::io;
use std::net::IpAddr;
use std::ops::ControlFlow;

const HEADER: usize = 16;
pub(super) const RECEIVE_BUFFER: usize = 32 << 10;

thread_local! {
    /// A routing socket with nothing left to read. Opening one costs more than most requests do.
    static SPARE_SOCKET: Cell<Option<Socket>> = const { Cell::new(None) };
}

/// A socket serves again only if its reply was read to the end, so that no reply is ever taken for
/// another request's.
pub(super) struct Request {
    protocol: isize,
    kind: u16,
    flags: u16,
    payload: Vec<u8>,
}

impl Request {
    pub(super) fn new(kind: u16, flags: u16, payload: Vec<u8>) -> Self {
        Self {
            protocol: NETLINK_ROUTE,
            kind,
            flags: flags | NLM_F_ACK,
            payload,
        }
    }

    pub(super) fn dump(kind: u16, payload: Vec<u8>) -> Self {
        Self {
            protocol: NETLINK_ROUTE,
            kind,
            flags: NLM_F_DUMP,
            payload,
        }
    }

    pub(super) fn send(&self) -> io::Result<()> {
        self.each(|_| ControlFlow::Continue(())).map(drop)
    }

    /// Deleting what is gone, and adding what is there, are no errors.
    pub(super) fn send_unless_done(&self) -> io::Result<()> {
        match self.send() {
            Err(error)
                if matches!(
                    error.raw_os_error(),
                    Some(libc::ESRCH | libc::ENOENT | libc::EEXIST)
                ) =>
            {
                Ok(())
            }
            other => other,
        }
    }

    /// Sends it to another part of the kernel than routing.
    pub(super) fn on(self, protocol: isize) -> Self {
        Self { protocol, ..self }
    }

    /// Starts again if the kernel's list changes while it is read.
    pub(super) fn collect<T>(&self, parse: impl Fn(&[u8]) -> Option<T>) -> io::Result<Vec<T>> {
        for _ in 0..8 {
            let mut items = Vec::new();
            let consistent = self.each(|payload| {
                items.extend(parse(payload));
                ControlFlow::Continue(())
            })?;
            if consistent {
                return Ok(items);
            }
        }
        Err(io::Error::other(
            "the kernel's list kept changing while it was read",
        ))
    }

    fn socket(&self) -> io::Result<Socket> {
        if self.protocol == NETLINK_ROUTE
            && let Some(spare) = SPARE_SOCKET.take()
        {
            return Ok(spare);
        }
        let socket = Socket::new(self.protocol)?;
        // From Linux 4.20 this makes the kernel filter dumps. Callers filter too.
        let _ = socket.set_netlink_get_strict_chk(true);
        Ok(socket)
    }

    /// Hands each reply's payload to `visit`. False if the kernel's list changed meanwhile.
    pub(super) fn each(&self, mut visit: impl FnMut(&[u8]) -> ControlFlow<()>) -> io::Result<bool> {
        let socket = self.socket()?;
        let mut packet = [&[0; HEADER][..], &self.payload].concat();
        let length = packet.len() as u32;
        let mut header = NetlinkBuffer::new(&mut packet);
        header.set_length(length);
        header.set_message_type(self.kind);
        header.set_flags(self.flags | NLM_F_REQUEST);
        socket.send(&packet, 0)?;
        let (mut received, mut consistent) = (Vec::with_capacity(RECEIVE_BUFFER), true);
        loop {
            received.clear();
            match socket.recv(&mut received, 0) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other?,
            };
            for (kind, flags, payload) in messages(&received) {
                consistent &= flags & NLM_F_DUMP_INTR == 0;
                if matches!(kind, NLMSG_ERROR | NLMSG_DONE) {
                    if self.protocol == NETLINK_ROUTE {
                        SPARE_SOCKET.set(Some(socket));
                    }
                    return match number(payload).map_or(0, u32::cast_signed) {
                        code if code < 0 => Err(io::Error::from_raw_os_error(-code)),
                        _ => Ok(consistent),
                    };
                }
                if visit(payload).is_break() {
                    return Ok(consistent);
                }
            }
        }
    }
}

/// The type, flags and payload of each message in a datagram.
pub(super) fn messages(mut bytes: &[u8]) -> impl Iterator<Item = (u16, u16, &[u8])> {
    std::iter::from_fn(move || {
        let header = NetlinkBuffer::new_checked(bytes).ok()?;
        let length = header.length() as usize;
        let payload = bytes.get(HEADER..length)?;
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((header.message_type(), header.flags(), payload))
    })
}

pub(super) fn attributes(bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    NlasIterator::new(bytes)
        .map_while(Result::ok)
        .filter_map(|attribute| {
            let (kind, length) = (attribute.kind(), usize::from(attribute.length()));
            Some((kind, attribute.into_inner().get(4..length)?))
        })
}

pub(super) fn attribute(bytes: &[u8], wanted: u16) -> Option<&[u8]> {
    attributes(bytes).find_map(|(kind, value)| (kind == wanted).then_some(value))
}

pub(super) fn number(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_ne_bytes)
}

pub(super) fn string(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').into()
}

pub(super) fn encode(message: &impl Emitable) -> Vec<u8> {
    let mut bytes = vec![0; message.buffer_len()];
    message.emit(&mut bytes);
    bytes
}

pub(super) fn encode_attribute(kind: u16, value: impl Into<Vec<u8>>) -> Vec<u8> {
    encode(&DefaultNla::new(kind, value.into()))
}

pub(super) fn ip_address(bytes: &[u8]) -> Option<IpAddr> {
    match <[u8; 4]>::try_from(bytes) {
        Ok(octets) => Some(octets.into()),
        Err(_) => Some(<[u8; 16]>::try_from(bytes).ok()?.into()),
    }
}

pub(super) fn ip_bytes(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}
