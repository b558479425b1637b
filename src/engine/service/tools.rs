//! The thread for settings that need a vendor's tool, which may hang while routes need repair.

use super::OPTIONS;
use crate::config::Config;
use crate::engine::{Report, fights::Fights, pass, settings::Lane};
use crate::types::{Context, Progress, Result};
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

pub struct ToolLane {
    requests: Sender<Arc<Config>>,
    reports: Receiver<Report>,
    /// Readable when a report is waiting.
    bell: UnixStream,
}

impl ToolLane {
    pub fn start(progress: &'static dyn Progress) -> Result<Self> {
        let ((requests, inbox), (outbox, reports)) = (channel::<Arc<Config>>(), channel());
        let work = move |mut ringer: UnixStream| {
            let mut fights = Fights::default();
            while let Ok(first) = inbox.recv() {
                let config = inbox.try_iter().last().unwrap_or(first);
                match pass::run(&config, Lane::Tools, OPTIONS, &mut fights, progress) {
                    Ok(report) => drop((outbox.send(report), ringer.write_all(b"."))),
                    Err(error) => progress.warn(&error.message),
                }
            }
        };
        let start = || -> std::io::Result<_> {
            let (bell, ringer) = UnixStream::pair()?;
            bell.set_nonblocking(true)?;
            std::thread::Builder::new().spawn(move || work(ringer))?;
            Ok(bell)
        };
        Ok(Self {
            requests,
            reports,
            bell: start().cannot("start a thread")?,
        })
    }

    pub fn request(&self, config: Arc<Config>) {
        let _ = self.requests.send(config);
    }

    pub fn finished(&mut self) -> Option<Report> {
        self.bell.read_exact(&mut [0]).ok()?;
        self.reports.try_recv().ok()
    }
}

impl AsFd for ToolLane {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }
}
