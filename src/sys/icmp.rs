//! Sends ICMP echo requests from one address, out of one interface, to one host.

use super::socket::{set_option, wait_for_packet};
use nix::libc;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg};
use socket2::{Domain, Protocol, Socket, Type};
use std::io::{self, IoSliceMut};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::Instant;

/// The ICMP header, and then our token.
const ECHO_BYTES: usize = 16;
/// Only a packet's start is read: the longest IPv4 header, and ours.
const READ_BYTES: usize = 60 + ECHO_BYTES;

pub struct Pinger {
    socket: Socket,
    is_ipv6: bool,
    /// A raw IPv4 socket receives each packet with its IP header.
    gets_ip_header: bool,
    /// Tells our replies from those to any other program.
    token: [u8; 8],
}

pub struct EchoReply {
    pub sequence: u16,
    pub traffic_class: Option<u8>,
}

/// The Internet checksum of RFC 1071. The zeros that pad a packet do not change it.
fn checksum(bytes: &[u8; ECHO_BYTES]) -> u16 {
    let (words, _) = bytes.as_chunks::<2>();
    let mut sum: u32 = words
        .iter()
        .map(|word| u32::from(u16::from_be_bytes(*word)))
        .sum();
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    !(sum as u16)
}

impl Pinger {
    /// Its packets may not be fragmented, and ignore what the kernel has learned of the path's MTU.
    pub fn open(netdev: &str, from: IpAddr, to: IpAddr, traffic_class: u8) -> io::Result<Self> {
        let is_ipv6 = to.is_ipv6();
        // Others than root get a ping socket, where net.ipv4.ping_group_range allows it.
        let kind = if super::is_root() {
            Type::RAW
        } else {
            Type::DGRAM
        };
        let (socket, level, options);
        if is_ipv6 {
            socket = Socket::new(Domain::IPV6, kind, Some(Protocol::ICMPV6))?;
            level = libc::IPPROTO_IPV6;
            options = vec![
                (libc::IPV6_TCLASS, i32::from(traffic_class)),
                (libc::IPV6_RECVTCLASS, 1),
                (libc::IPV6_MTU_DISCOVER, libc::IPV6_PMTUDISC_PROBE),
                (libc::IPV6_DONTFRAG, 1),
            ];
        } else {
            socket = Socket::new(Domain::IPV4, kind, Some(Protocol::ICMPV4))?;
            level = libc::IPPROTO_IP;
            options = vec![
                (libc::IP_TOS, i32::from(traffic_class)),
                (libc::IP_RECVTOS, 1),
                (libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_PROBE),
            ];
        }
        for (name, value) in options {
            set_option(&socket, level, name, &value)?;
        }
        socket.set_nonblocking(true)?;
        // A busy host may not read for a while, and a full buffer would look like loss.
        socket.set_recv_buffer_size(1 << 20)?;
        socket.bind_device(Some(netdev.as_bytes()))?;
        socket.bind(&SocketAddr::new(from, 0).into())?;
        socket.connect(&SocketAddr::new(to, 0).into())?;
        Ok(Self {
            socket,
            is_ipv6,
            gets_ip_header: !is_ipv6 && kind == Type::RAW,
            token: fastrand::u64(..).to_ne_bytes(),
        })
    }

    /// `size` counts the IP header, as an MTU does. A packet that the kernel refuses is simply lost.
    pub fn send(&self, sequence: u16, size: u32) {
        let (request, ip_header) = if self.is_ipv6 { (128, 40) } else { (8, 20) };
        let mut echo = [0; ECHO_BYTES];
        echo[0] = request;
        echo[4..6].copy_from_slice(&self.token[..2]);
        echo[6..8].copy_from_slice(&sequence.to_be_bytes());
        echo[8..].copy_from_slice(&self.token);
        let sum = checksum(&echo);
        echo[2..4].copy_from_slice(&sum.to_be_bytes());
        let mut packet = echo.to_vec();
        packet.resize((size as usize).saturating_sub(ip_header).max(ECHO_BYTES), 0);
        // An error about an earlier packet would otherwise fail this one.
        let _ = self.socket.take_error();
        let _ = self.socket.send(&packet);
    }

    fn sequence_of(&self, packet: &[u8]) -> Option<u16> {
        let mut start = 0;
        if self.gets_ip_header {
            start = usize::from(packet.first()? & 0x0f) * 4;
        }
        let echo = packet.get(start..start + ECHO_BYTES)?;
        let reply = if self.is_ipv6 { 129 } else { 0 };
        if echo[0] != reply || echo[8..] != self.token {
            return None;
        }
        Some(u16::from_be_bytes([echo[6], echo[7]]))
    }

    fn read(&self) -> Option<EchoReply> {
        let mut packet = [0; READ_BYTES];
        let mut control = nix::cmsg_space!(libc::c_int);
        let mut buffers = [IoSliceMut::new(&mut packet)];
        let (socket, flags) = (self.socket.as_raw_fd(), MsgFlags::empty());
        let message = recvmsg::<()>(socket, &mut buffers, Some(&mut control), flags).ok()?;
        let traffic_class = message.cmsgs().ok()?.find_map(|extra| match extra {
            ControlMessageOwned::Ipv4Tos(byte) => Some(byte),
            ControlMessageOwned::Ipv6TClass(number) => u8::try_from(number).ok(),
            _ => None,
        });
        let length = message.bytes;
        Some(EchoReply {
            sequence: self.sequence_of(packet.get(..length)?)?,
            traffic_class,
        })
    }

    /// The next reply to one of our requests, if it comes by the deadline.
    pub fn receive(&self, deadline: Instant) -> Option<EchoReply> {
        while wait_for_packet(&self.socket, deadline) {
            if let Some(reply) = self.read() {
                return Some(reply);
            }
        }
        None
    }
}
