//! Listens to the kernel's announcements of network and device changes.

use super::link;
use super::request::{RECEIVE_BUFFER, messages, number};
use super::route::{self, Route};
use netlink_sys::protocols::{NETLINK_KOBJECT_UEVENT, NETLINK_ROUTE};
use netlink_sys::{Socket, SocketAddr};
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

const GROUPS: [u32; 9] = [
    libc::RTNLGRP_LINK,
    libc::RTNLGRP_IPV4_IFADDR,
    libc::RTNLGRP_IPV6_IFADDR,
    libc::RTNLGRP_IPV4_ROUTE,
    libc::RTNLGRP_IPV6_ROUTE,
    libc::RTNLGRP_IPV4_RULE,
    libc::RTNLGRP_IPV6_RULE,
    libc::RTNLGRP_DCB,
    libc::RTNLGRP_IPV4_NETCONF,
];
const SUBSYSTEMS: [&[u8]; 3] = [
    b"SUBSYSTEM=infiniband",
    b"SUBSYSTEM=pci",
    b"SUBSYSTEM=module",
];
/// Bounds one drain, so that a flood cannot hold up repairs.
const MAX_DATAGRAMS: usize = 2000;

pub enum Event {
    Route(Route),
    /// The interface went down or lost an address, for which the kernel drops its routes.
    RoutesDropped(u32),
    /// Another link, address, rule, DCB or sysctl change.
    Network,
    /// A PCI device, RDMA device or module came or went.
    Device,
    /// The kernel dropped announcements, so anything may have changed.
    Lost,
}

pub struct Events {
    network: Socket,
    devices: Socket,
}

impl Events {
    pub fn subscribe() -> io::Result<Self> {
        let mut network = Socket::new(NETLINK_ROUTE)?;
        network.bind_auto()?;
        GROUPS
            .iter()
            .try_for_each(|group| network.add_membership(*group))?;
        let mut devices = Socket::new(NETLINK_KOBJECT_UEVENT)?;
        devices.bind(&SocketAddr::new(0, 1))?;
        Ok(Self { network, devices })
    }

    /// Sleeps until there is an event, one of `others` is readable, or `timeout` has passed.
    pub fn wait(&self, others: &[BorrowedFd], timeout: Duration) {
        let own = [self.network.as_fd(), self.devices.as_fd()];
        let mut fds: Vec<_> = own
            .iter()
            .chain(others)
            .map(|fd| PollFd::new(*fd, PollFlags::POLLIN))
            .collect();
        // Rounded up, or the last fraction of a millisecond would spin.
        let _ = poll(
            &mut fds,
            PollTimeout::try_from(timeout + Duration::from_micros(999)).unwrap_or(PollTimeout::MAX),
        );
    }

    pub fn drain(&self, mut visit: impl FnMut(Event)) {
        let network_lost = drain(&self.network, |datagram| {
            for (kind, _, payload) in messages(datagram) {
                for event in network_events(kind, payload) {
                    visit(event);
                }
            }
        });
        let devices_lost = drain(&self.devices, |datagram| {
            if datagram
                .split(|byte| *byte == 0)
                .any(|field| SUBSYSTEMS.contains(&field))
            {
                visit(Event::Device);
            }
        });
        if network_lost || devices_lost {
            visit(Event::Lost);
        }
    }
}

fn network_events(kind: u16, payload: &[u8]) -> Vec<Event> {
    let interface = payload.get(4..).and_then(number).unwrap_or(0);
    match kind {
        libc::RTM_NEWROUTE | libc::RTM_DELROUTE => route::parse(payload)
            .into_iter()
            .flatten()
            .map(Event::Route)
            .collect(),
        libc::RTM_NEWLINK if link::parse(payload).is_some_and(|link| !link.up || !link.carrier) => {
            vec![Event::RoutesDropped(interface)]
        }
        libc::RTM_DELADDR => vec![Event::RoutesDropped(interface)],
        _ => vec![Event::Network],
    }
}

/// True if the socket overflowed.
fn drain(socket: &Socket, mut visit: impl FnMut(&[u8])) -> bool {
    let (mut datagram, mut lost) = (Vec::with_capacity(RECEIVE_BUFFER), false);
    for _ in 0..MAX_DATAGRAMS {
        datagram.clear();
        match socket.recv(&mut datagram, libc::MSG_DONTWAIT) {
            Ok(_) => visit(&datagram),
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => lost = true,
            Err(_) => break,
        }
    }
    lost
}
