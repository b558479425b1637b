//! The service: a pass on every relevant event, and a slow periodic one for what has no event.

mod configuration;
mod publisher;
mod tools;

use super::fights::Fights;
use super::settings::{Lane, routing::slots::Range};
use super::{Options, congestion_log, pass};
use crate::sys::lock::{self, Lock};
use crate::sys::netlink::events::{Event, Events};
use crate::sys::netlink::route::{MAIN_TABLE, Route};
use crate::sys::signals::{Request, Signals};
use crate::sys::{files, systemd};
use crate::types::{Context, Error, Progress, Result, paths};
use configuration::Configuration;
use publisher::Publisher;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};
use tools::ToolLane;

const OPTIONS: Options = Options {
    disrupt: false,
    unattended: true,
    in_a_hurry: false,
};
/// A driver that is still settling can undo a write, and a GID follows its address late.
const SECOND_LOOK: Duration = Duration::from_secs(2);
/// A hanging tool must not hold up the boot.
const LONGEST_START: Duration = Duration::from_secs(20);
const WATCHDOG_PERIOD: Duration = Duration::from_secs(10);
/// Rest between passes, as a multiple of a pass's length, so that a flood of events cannot take a whole core.
const REST_FACTOR: u32 = 3;

struct Service<'a> {
    configuration: Configuration<'a>,
    publisher: Publisher<'a>,
    fights: Fights,
    progress: &'a dyn Progress,
    next_pass: Instant,
    rested_at: Instant,
    next_tool_pass: Instant,
    wants_second_look: bool,
}

pub fn run(config_file: Option<&Path>, progress: &'static dyn Progress) -> Result<()> {
    let mut signals = Signals::catch()?;
    let _lock = Lock::try_take(Path::new(paths::SERVICE_LOCK))?.ok_or_else(|| {
        Error::failed(format!(
            "the service is already running as {}",
            lock::holder(paths::SERVICE_LOCK).unwrap_or_default()
        ))
        .hint(format!("`systemctl status {}` shows it", paths::UNIT))
    })?;
    // Before the first pass, so that no change falls between them.
    let events = Events::subscribe().cannot("listen to the kernel")?;
    let (configuration, started) = (Configuration::start(config_file, progress)?, Instant::now());
    let algorithm = crate::types::text::name_of(configuration.current.base.congestion.algorithm);
    congestion_log::line(
        &format!(
            "rdma-agent {} started; congestion control: {algorithm}",
            env!("CARGO_PKG_VERSION")
        ),
        progress,
    );
    let mut tools = ToolLane::start(progress)?;
    let mut service = Service {
        configuration,
        publisher: Publisher::new(progress),
        fights: Fights::default(),
        progress,
        next_pass: started,
        rested_at: started,
        next_tool_pass: started,
        wants_second_look: true,
    };
    let mut is_ready = false;
    loop {
        if Instant::now() >= service.next_pass {
            service.pass();
        }
        if Instant::now() >= service.next_tool_pass {
            tools.request(service.configuration.current.clone());
            service.next_tool_pass =
                Instant::now() + service.configuration.current.file.service.interval.0;
        }
        if let Some(report) = tools.finished() {
            service.publisher.take_tools(report, &service.configuration);
        }
        if !is_ready && (service.publisher.has_tools() || started.elapsed() >= LONGEST_START) {
            is_ready = true;
            systemd::notify("READY=1");
        }
        systemd::notify("WATCHDOG=1");
        let due = service
            .next_pass
            .min(service.next_tool_pass)
            .saturating_duration_since(Instant::now());
        events.wait(&[signals.as_fd(), tools.as_fd()], due.min(WATCHDOG_PERIOD));
        events.drain(|event| service.notice(&event));
        match signals.take() {
            Some(Request::Stop) => return files::remove(paths::STATUS),
            Some(Request::Reload) => {
                service.configuration.reload();
                (service.fights, service.next_pass, service.next_tool_pass) =
                    (Fights::default(), Instant::now(), Instant::now());
            }
            None => {}
        }
    }
}

impl Service<'_> {
    fn pass(&mut self) {
        let (started, config) = (Instant::now(), self.configuration.current.clone());
        let limits = &config.file.service;
        match pass::run(
            &config,
            Lane::Kernel,
            OPTIONS,
            &mut self.fights,
            self.progress,
        ) {
            Ok(report) => {
                if report.nics != self.publisher.kernel.nics {
                    self.next_tool_pass = started;
                }
                self.publisher.take_kernel(report, &self.configuration);
            }
            Err(error) => {
                self.progress.warn(&error.message);
                self.wants_second_look = true;
            }
        }
        let pause = if std::mem::take(&mut self.wants_second_look) {
            SECOND_LOOK
        } else {
            Duration::MAX
        };
        self.next_pass = Instant::now()
            + pause
                .min(limits.interval.0)
                .min(self.fights.next_chance(limits).unwrap_or(Duration::MAX));
        self.rested_at =
            Instant::now() + (started.elapsed() * REST_FACTOR).min(Duration::from_millis(20));
    }

    fn notice(&mut self, event: &Event) {
        match event {
            Event::Route(route) if !self.concerns(route) => return,
            Event::Device | Event::Lost => {
                self.next_tool_pass = self.next_tool_pass.min(Instant::now() + SECOND_LOOK)
            }
            Event::Route(_) | Event::Network => {}
        }
        self.next_pass = self.next_pass.min(self.rested_at);
        self.wants_second_look = true;
    }

    /// Other tools' routes are ignored, unless they could name the management path or a gateway.
    fn concerns(&self, route: &Route) -> bool {
        let is_on_managed_nic = self
            .publisher
            .kernel
            .nics
            .iter()
            .any(|nic| nic.index == route.interface);
        let config = &self.configuration.current;
        let is_adopted = config.file.nic.values().any(|nic| {
            nic.routing
                .table
                .is_some_and(|table| table.get() == route.table)
        });
        Range::of(config).slot_of(route.table).is_some()
            || is_adopted
            || (route.table == MAIN_TABLE
                && (route.destination.prefix_len() == 0
                    || (is_on_managed_nic && route.gateway.is_some())))
    }
}
