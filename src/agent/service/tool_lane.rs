//! Runs the tools lane on a thread of its own, since a vendor's tool may hang while routes need
//! repair.

use crate::agent::change::{self, Stamp};
use crate::agent::config::Config;
use crate::agent::engine::back_off::RepairLimiter;
use crate::agent::engine::options::{Lane, Options};
use crate::agent::engine::report::Report;
use crate::agent::engine::{execute, pass};
use crate::types::{Context, Progress, Result, text};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

/// A configuration, and the stamp of the record that it came from.
type Request = (Arc<Config>, Option<Stamp>);

pub struct ToolLane {
    requests: Sender<Request>,
    reports: Receiver<(Arc<Config>, Report)>,
    /// It is readable while a report is waiting, so that the event loop can poll it.
    wake_up: UnixStream,
}

struct Worker {
    requests: Receiver<Request>,
    reports: Sender<(Arc<Config>, Report)>,
    wake_up: UnixStream,
}

impl Worker {
    fn work(mut self, progress: &dyn Progress) {
        let mut limiter = RepairLimiter::default();
        while let Ok(first) = self.requests.recv() {
            // Of the requests that piled up during a slow pass, only the newest counts.
            let (config, stamp) = self.requests.try_iter().last().unwrap_or(first);
            let lock = execute::lock(Lane::Tools, progress);
            // Whoever held the lock has changed the configuration, and a new request follows.
            if stamp.is_some_and(|stamp| stamp != change::stamp()) {
                let _ = self.wake_up.write_all(b".");
                continue;
            }
            let started = text::now();
            match lock.and_then(|_lock| {
                pass::run(
                    &config,
                    Lane::Tools,
                    Options::of_service(),
                    &mut limiter,
                    progress,
                )
            }) {
                Ok(pass::Pass { mut report, .. }) => {
                    for item in &mut report.items {
                        item.read_at = Some(started);
                    }
                    // These fail only once the service is ending.
                    let _ = self.reports.send((config, report));
                    let _ = self.wake_up.write_all(b".");
                }
                Err(error) => progress.warn(&error.message),
            }
        }
    }
}

impl ToolLane {
    pub fn start(progress: &'static dyn Progress) -> Result<Self> {
        Self::spawn(progress).cannot("start a thread")
    }

    fn spawn(progress: &'static dyn Progress) -> io::Result<Self> {
        let (requests, workers_requests) = channel();
        let (workers_reports, reports) = channel();
        let (wake_up, workers_wake_up) = UnixStream::pair()?;
        wake_up.set_nonblocking(true)?;
        let worker = Worker {
            requests: workers_requests,
            reports: workers_reports,
            wake_up: workers_wake_up,
        };
        std::thread::Builder::new().spawn(move || worker.work(progress))?;
        Ok(Self {
            requests,
            reports,
            wake_up,
        })
    }

    pub fn request(&self, config: Arc<Config>, stamp: Option<Stamp>) {
        let _ = self.requests.send((config, stamp));
    }

    /// A report, and the configuration that it was made under.
    pub fn finished(&mut self) -> Option<(Arc<Config>, Report)> {
        self.wake_up.read_exact(&mut [0]).ok()?;
        self.reports.try_recv().ok()
    }
}

impl AsFd for ToolLane {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wake_up.as_fd()
    }
}
