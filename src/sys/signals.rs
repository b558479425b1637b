use crate::types::{Context, Result};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, atomic::AtomicBool};

/// Lets the work go on when the terminal or the SSH connection goes away.
pub fn survive_hangup() -> Result<()> {
    // A handler, unlike a mask or SIG_IGN, is not handed down to dpkg's scripts.
    signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::new(AtomicBool::new(false)))
        .map(drop)
        .cannot("catch SIGHUP")
}

pub enum Request {
    Reload,
    Stop,
}

/// SIGHUP, SIGTERM and SIGINT as something to poll. Create it before any thread.
pub struct Signals(SignalFd);

impl Signals {
    pub fn catch() -> Result<Self> {
        let set = SigSet::from_iter([Signal::SIGHUP, Signal::SIGTERM, Signal::SIGINT]);
        set.thread_block()
            .and_then(|()| SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC))
            .map(Self)
            .cannot("catch signals")
    }

    pub fn next(&self) -> Option<Request> {
        let signal = self.0.read_signal().ok()??;
        Some(if signal.ssi_signo == Signal::SIGHUP as u32 { Request::Reload } else { Request::Stop })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
