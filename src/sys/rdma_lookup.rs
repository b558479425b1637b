//! Sends one service lookup (SIDR) through the kernel's RDMA connection manager, by the interface in
//! rdma_user_cm.h. A peer's kernel refuses a lookup that nobody serves, so nothing need run there.
//!
//! It must never send a connection request, which names a queue pair and can end a live connection.

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::net::IpAddr;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

/// It is there only while `rdma_ucm` is loaded. Opening the device without it would ask for a module.
pub const MANAGER: &str = "/sys/class/misc/rdma_cm";
const DEVICE: &str = "/dev/infiniband/rdma_cm";

const CREATE_ID: u32 = 0;
const RESOLVE_IP: u32 = 3;
const RESOLVE_ROUTE: u32 = 4;
const CONNECT: u32 = 6;
const GET_EVENT: u32 = 12;
const SET_OPTION: u32 = 14;

const ADDRESS_RESOLVED: u32 = 0;
const ROUTE_RESOLVED: u32 = 2;
const UNREACHABLE: u32 = 7;
const ESTABLISHED: u32 = 9;

/// With these two, `CONNECT` sends a lookup.
const PORT_SPACE_UDP: u16 = 0x0111;
const UNRELIABLE_DATAGRAM: u8 = 4;
const UNASSIGNED_PORT: u16 = 4;
const RESOLVE_MILLISECONDS: u32 = 1000;

/// Closing the file destroys the id, and cancels a lookup that is still out.
struct Lookup(File);

fn pointer_to(buffer: &mut [u8]) -> [u8; 8] {
    (buffer.as_mut_ptr().expose_provenance() as u64).to_ne_bytes()
}

/// Padded to the length of an IPv6 socket address.
fn socket_address(address: IpAddr, port: u16) -> Vec<u8> {
    let (family, rest) = match address {
        IpAddr::V4(address) => (nix::libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (
            nix::libc::AF_INET6,
            [&[0; 4], &address.octets()[..]].concat(),
        ),
    };
    let mut bytes = [
        &(family as u16).to_ne_bytes()[..],
        &port.to_be_bytes(),
        &rest,
    ]
    .concat();
    bytes.resize(28, 0);
    bytes
}

impl Lookup {
    fn command(&mut self, number: u32, reply_length: usize, fields: &[&[u8]]) -> io::Result<()> {
        let body = fields.concat();
        let lengths = [body.len(), reply_length].map(|length| (length as u16).to_ne_bytes());
        self.0
            .write_all(&[&number.to_ne_bytes()[..], &lengths.concat(), &body].concat())
    }

    /// The next event and its status.
    fn event(&mut self, patience: Duration) -> io::Result<Option<(u32, i32)>> {
        let deadline = Instant::now() + patience;
        loop {
            let left = PollTimeout::try_from(deadline.saturating_duration_since(Instant::now()))
                .unwrap_or(PollTimeout::ZERO);
            match poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], left) {
                Ok(0) => return Ok(None),
                Err(nix::errno::Errno::EINTR) => {}
                ready => break ready.map(drop)?,
            }
        }
        let mut reply = [0; 336];
        self.command(GET_EVENT, reply.len(), &[&pointer_to(&mut reply)])?;
        let words = reply.as_chunks::<4>().0;
        Ok(Some((
            u32::from_ne_bytes(words[3]),
            i32::from_ne_bytes(words[4]),
        )))
    }

    fn expect(&mut self, wanted: u32) -> io::Result<()> {
        match self.event(Duration::from_millis((2 * RESOLVE_MILLISECONDS).into()))? {
            Some((event, _)) if event == wanted => Ok(()),
            Some((_, status)) if status < 0 => Err(io::Error::from_raw_os_error(-status)),
            _ => Err(ErrorKind::TimedOut.into()),
        }
    }
}

/// Whether the target's kernel has answered in time. Without a traffic class, the port's default is used.
pub fn is_answered(
    source: IpAddr,
    target: IpAddr,
    traffic_class: Option<u8>,
    patience: Duration,
) -> io::Result<bool> {
    std::fs::metadata(MANAGER)?;
    let mut lookup = Lookup(
        File::options()
            .read(true)
            .write(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(DEVICE)?,
    );
    let (mut id, timeout) = ([0; 4], RESOLVE_MILLISECONDS.to_ne_bytes());
    // An id whose tag is 0 gets no events.
    let tag = 1u64.to_ne_bytes();
    lookup.command(
        CREATE_ID,
        id.len(),
        &[
            &tag,
            &pointer_to(&mut id),
            &PORT_SPACE_UDP.to_ne_bytes(),
            &[UNRELIABLE_DATAGRAM],
            &[0; 5],
        ],
    )?;
    if let Some(class) = traffic_class {
        let mut value = [class];
        lookup.command(
            SET_OPTION,
            0,
            &[&pointer_to(&mut value), &id, &[0; 8], &1u32.to_ne_bytes()],
        )?;
    }
    lookup.command(
        RESOLVE_IP,
        0,
        &[
            &socket_address(source, 0),
            &socket_address(target, UNASSIGNED_PORT),
            &id,
            &timeout,
        ],
    )?;
    lookup.expect(ADDRESS_RESOLVED)?;
    lookup.command(RESOLVE_ROUTE, 0, &[&id, &timeout])?;
    lookup.expect(ROUTE_RESOLVED)?;
    // The parameters are empty, but for the last byte, which marks them valid.
    lookup.command(CONNECT, 0, &[&[0; 271], &[1], &id, &[0; 4]])?;
    let Some(event) = lookup.event(patience)? else {
        // Closing waits until the packet has left. With soft RoCE and a local firewall that may be never,
        // and a gate must still be able to take its change back.
        let _ = std::thread::Builder::new().spawn(move || drop(lookup));
        return Ok(false);
    };
    // A positive status is the peer's, and a negative one our own kernel's.
    Ok(matches!(event, (UNREACHABLE, 1..) | (ESTABLISHED, _)))
}
