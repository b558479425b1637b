//! What the ICMP and the Ethernet sockets share: options that no crate sets, and waiting.

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use socket2::Socket;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Instant;

#[expect(unsafe_code, reason = "no maintained crate sets these options")]
pub(super) fn set_option<T>(socket: &Socket, level: i32, name: i32, value: &T) -> io::Result<()> {
    let (pointer, length) = (std::ptr::from_ref(value).cast(), size_of::<T>() as u32);
    // SAFETY: the kernel only reads `length` bytes of `value`, which outlives the call.
    if unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, pointer, length) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// Returns false once the deadline has passed, even if packets keep coming.
pub(super) fn wait_for_packet(socket: &Socket, deadline: Instant) -> bool {
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        let timeout = PollTimeout::try_from(left.as_millis() + 1).unwrap_or(PollTimeout::MAX);
        if poll(
            &mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)],
            timeout,
        ) == Ok(1)
        {
            return true;
        }
    }
    false
}
