//! Catches signals with handlers, since a mask or SIG_IGN would be handed down to the programs
//! that we start.

use crate::types::{Context, Result};
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::{backend::SignalDelivery, exfiltrator::SignalOnly};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, atomic::AtomicBool};

/// Lets the work go on when the terminal or the SSH connection goes away.
pub fn survive_hangup() -> Result<()> {
    signal_hook::flag::register(SIGHUP, Arc::new(AtomicBool::new(false)))
        .map(drop)
        .cannot("catch SIGHUP")
}

/// Sends SIGHUP. A process that has ended meanwhile needs none.
pub fn ask_to_reload(pid: u32) -> Result<()> {
    match kill(Pid::from_raw(pid.cast_signed()), Signal::SIGHUP) {
        Err(Errno::ESRCH) => Ok(()),
        other => other.cannot("signal the service"),
    }
}

/// In rising order of urgency.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum SignalOrder {
    Reload,
    Stop,
}

/// SIGHUP, SIGTERM and SIGINT as something to poll.
pub struct Signals(SignalDelivery<UnixStream, SignalOnly>);

impl Signals {
    pub fn catch() -> Result<Self> {
        UnixStream::pair()
            .and_then(|(read, write)| {
                SignalDelivery::with_pipe(read, write, SignalOnly, [SIGHUP, SIGTERM, SIGINT])
            })
            .map(Self)
            .cannot("catch signals")
    }

    /// The most urgent request since the last call.
    pub fn take(&mut self) -> Option<SignalOrder> {
        self.0
            .pending()
            .map(|signal| {
                if signal == SIGHUP {
                    SignalOrder::Reload
                } else {
                    SignalOrder::Stop
                }
            })
            .max()
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.get_read().as_fd()
    }
}
