//! Sends and receives Ethernet frames of one type on one interface. It takes root.

use super::socket::{set_option, wait_for_packet};
use nix::libc;
use nix::sys::socket::{LinkAddr, bind, recvfrom};
use socket2::{Domain, Protocol, Socket, Type};
use std::io;
use std::os::fd::AsRawFd;
use std::time::Instant;

pub type Mac = [u8; 6];

const HEADER_BYTES: usize = 14;
const LARGEST_FRAME: usize = 16 << 10;

pub struct FrameSocket {
    socket: Socket,
    link: LinkAddr,
    ethertype: u16,
}

fn link_address(netdev: &str) -> io::Result<LinkAddr> {
    let mut own = nix::ifaddrs::getifaddrs()?.filter(|entry| entry.interface_name == netdev);
    own.find_map(|entry| entry.address?.as_link_addr().copied())
        .ok_or_else(|| io::Error::other("it has no Ethernet address"))
}

impl FrameSocket {
    pub fn open(netdev: &str, ethertype: u16) -> io::Result<Self> {
        let protocol = Protocol::from(i32::from(ethertype.to_be()));
        let socket = Socket::new(Domain::PACKET, Type::RAW, Some(protocol))?;
        let link = link_address(netdev)?;
        bind(socket.as_raw_fd(), &link)?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            link,
            ethertype,
        })
    }

    pub fn mac(&self) -> Mac {
        self.link.addr().unwrap_or_default()
    }

    /// Has the NIC pass frames for this multicast address, until the socket is closed.
    pub fn join(&self, group: Mac) -> io::Result<()> {
        let mut request = libc::packet_mreq {
            mr_ifindex: self.link.ifindex() as i32,
            mr_type: libc::PACKET_MR_MULTICAST as u16,
            mr_alen: group.len() as u16,
            mr_address: [0; 8],
        };
        request.mr_address[..group.len()].copy_from_slice(&group);
        set_option(
            &self.socket,
            libc::SOL_PACKET,
            libc::PACKET_ADD_MEMBERSHIP,
            &request,
        )
    }

    pub fn broadcast(&self, payload: &[u8]) -> io::Result<()> {
        let ethertype = self.ethertype.to_be_bytes();
        let frame = [&[0xff; 6][..], &self.mac(), &ethertype, payload].concat();
        self.socket.send(&frame).map(drop)
    }

    /// The payload of the next frame, if one comes by the deadline.
    pub fn receive(&self, deadline: Instant) -> Option<Vec<u8>> {
        let mut frame = vec![0; LARGEST_FRAME];
        while wait_for_packet(&self.socket, deadline) {
            // Until it was bound, the socket took frames from every interface.
            if let Ok((length, Some(from))) =
                recvfrom::<LinkAddr>(self.socket.as_raw_fd(), &mut frame)
                && from.ifindex() == self.link.ifindex()
                && let Some(payload) = frame.get(HEADER_BYTES..length)
            {
                return Some(payload.to_vec());
            }
        }
        None
    }
}
