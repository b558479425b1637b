//! Waits for events, signals and timers, and decides when the next pass of each lane is due.

use super::configuration::{self, Configuration};
use super::gateway_watch::GatewayWatch;
use super::metrics::InstallerMetrics;
use super::pod::{self, FileWatch};
use super::reporter::Reporter;
use super::tool_lane::ToolLane;
use super::turn::{self, RunsIn};
use crate::agent::engine::back_off::RepairLimiter;
use crate::agent::engine::options::{Lane, Options};
use crate::agent::engine::plan::TableRange;
use crate::agent::engine::report::congestion_log;
use crate::agent::engine::{execute, pass};
use crate::sys::netlink::events::{Event, Events};
use crate::sys::netlink::route::{MAIN_TABLE, Route};
use crate::sys::signals::{SignalOrder, Signals};
use crate::sys::{files, systemd};
use crate::types::{Context, Progress, Result, paths, text};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};

/// A driver that is still settling can undo a write, and a GID follows its address late.
const SECOND_LOOK: Duration = Duration::from_secs(2);
/// A hanging tool must not hold up the boot.
const LONGEST_START: Duration = Duration::from_secs(20);
/// A trial ends only on a fresh sign of life.
const WATCHDOG_PERIOD: Duration = Duration::from_secs(2);
/// The rest between passes is this multiple of a pass's length, so that a flood of events cannot
/// take a whole core.
const REST_FACTOR: u32 = 3;
const ROUTE_DELAY: Duration = Duration::from_millis(250);
const LONGEST_REST: Duration = Duration::from_millis(20);

struct Service<'a> {
    configuration: Configuration<'a>,
    reporter: Reporter<'a>,
    limiter: RepairLimiter,
    gateway_watch: GatewayWatch,
    progress: &'a dyn Progress,
    next_pass: Instant,
    rested_at: Instant,
    next_tool_pass: Instant,
    wants_second_look: bool,
}

pub fn run(
    runs_in: RunsIn,
    config_file: Option<&Path>,
    installer_metrics: InstallerMetrics,
    progress: &'static dyn Progress,
) -> Result<()> {
    let mut signals = Signals::catch()?;
    let Some(_turn) = turn::wait(runs_in, &mut signals, progress)? else {
        return Ok(());
    };
    crate::agent::restarts::note_start(progress);
    let mut file_watch = (runs_in == RunsIn::Pod).then(|| FileWatch::start(config_file));
    // This comes before the first pass, so that no change falls between the two.
    let events = Events::subscribe().cannot("listen to the kernel")?;
    let configuration = Configuration::start(config_file, progress)?;
    let started = Instant::now();
    let version = env!("CARGO_PKG_VERSION");
    let algorithm = text::name_of(configuration.current.base.congestion.algorithm);
    congestion_log::line(
        &format!("rdma-agent {version} started; congestion control: {algorithm}"),
        progress,
    );
    let mut tools = ToolLane::start(progress)?;
    let mut service = Service {
        configuration,
        reporter: Reporter::new(runs_in, installer_metrics, progress),
        limiter: RepairLimiter::default(),
        gateway_watch: GatewayWatch::new(),
        progress,
        next_pass: started,
        rested_at: started,
        next_tool_pass: started,
        wants_second_look: true,
    };
    let mut is_ready = false;
    loop {
        service.do_what_is_due(&mut tools);
        let has_settled =
            service.reporter.has_tools() && !service.configuration.is_judging_an_edit();
        if !is_ready && (has_settled || started.elapsed() >= LONGEST_START) {
            is_ready = true;
            systemd::notify("READY=1");
        }
        systemd::notify("WATCHDOG=1");
        let mut sleep = service.time_to_sleep();
        if runs_in == RunsIn::Pod {
            sleep = sleep.min(pod::POLL);
        }
        events.wait(&[signals.as_fd(), tools.as_fd()], sleep);
        events.drain(|event| service.notice(&event));
        match signals.take() {
            Some(SignalOrder::Stop) => {
                return files::remove(paths::RESTARTS).and(files::remove(paths::STATUS));
            }
            Some(SignalOrder::Reload) => service.update(Configuration::take_signal),
            None => {}
        }
        if let Some(file_watch) = &mut file_watch {
            pod::require_host_folders()?;
            if file_watch.has_changed() {
                service.update(Configuration::notice_edit);
            }
        }
    }
}

impl<'a> Service<'a> {
    fn do_what_is_due(&mut self, tools: &mut ToolLane) {
        self.follow();
        if self.gateway_watch.has_news(&self.reporter.kernel.gateways) {
            self.next_pass = Instant::now();
        }
        if Instant::now() >= self.next_pass {
            self.pass();
        }
        if Instant::now() >= self.next_tool_pass {
            let config = &self.configuration.current;
            tools.request(config.clone(), self.configuration.stamp);
            self.next_tool_pass = Instant::now() + config.file.service.interval.0;
        }
        if let Some((config, report)) = tools.finished()
            && config.digest() == self.configuration.current.digest()
        {
            self.reporter.take_tools(report, &self.configuration);
        }
        self.reporter.follow_state(&self.configuration);
        self.configuration.tend(&self.reporter.kernel);
    }

    fn time_to_sleep(&self) -> Duration {
        let mut next = self.next_pass.min(self.next_tool_pass);
        if !self.reporter.kernel.gateways.is_empty() {
            next = next.min(self.gateway_watch.next_look);
        }
        if self.configuration.needs_polling() {
            next = next.min(Instant::now() + configuration::POLL);
        }
        next.saturating_duration_since(Instant::now())
            .min(WATCHDOG_PERIOD)
    }

    fn follow(&mut self) {
        if self.configuration.is_outdated() {
            self.update(Configuration::read_again);
        }
    }

    fn update(&mut self, read: fn(&mut Configuration<'a>)) {
        let before = self.configuration.current.digest();
        read(&mut self.configuration);
        if self.configuration.current.digest() != before {
            self.reporter.forget_tools();
        }
        self.limiter = RepairLimiter::default();
        self.next_pass = Instant::now();
        self.next_tool_pass = Instant::now();
        self.wants_second_look = true;
    }

    fn pass(&mut self) {
        let started = Instant::now();
        let lock = execute::lock(Lane::Kernel, self.progress);
        // Whoever held the lock may have changed the configuration.
        self.follow();
        let config = self.configuration.current.clone();
        match lock.and_then(|_lock| {
            pass::run(
                &config,
                Lane::Kernel,
                Options::of_service(),
                &mut self.limiter,
                self.progress,
            )
        }) {
            Ok(pass::Pass { report, .. }) => {
                if report.nics != self.reporter.kernel.nics {
                    self.next_tool_pass = started;
                }
                self.reporter.take_kernel(report, &self.configuration);
            }
            Err(error) => {
                self.progress.warn(&error.message);
                self.wants_second_look = true;
            }
        }
        let now = Instant::now();
        let limits = &config.file.service;
        let mut pause = limits.interval.0;
        if std::mem::take(&mut self.wants_second_look) {
            pause = pause.min(SECOND_LOOK);
        }
        if let Some(next_chance) = self.limiter.next_chance(limits, now) {
            pause = pause.min(next_chance);
        }
        self.next_pass = now + pause;
        self.rested_at = now + ((now - started) * REST_FACTOR).min(LONGEST_REST);
    }

    fn notice(&mut self, event: &Event) {
        match event {
            Event::Route(route) if !self.is_urgent(route) => {
                // Our tables must make way for any new route of the host's, and a routing daemon
                // may announce thousands.
                self.next_pass = self.next_pass.min(Instant::now() + ROUTE_DELAY);
                return;
            }
            Event::RoutesDropped(interface) => self.limiter.excuse_routing(*interface),
            Event::Device | Event::Lost => {
                self.next_tool_pass = self.next_tool_pass.min(Instant::now() + SECOND_LOOK);
            }
            Event::Route(_) | Event::Network => {}
        }
        self.next_pass = self.next_pass.min(self.rested_at);
        self.wants_second_look = true;
    }

    /// Whether the route is in one of our tables, or could name the management path or a gateway.
    fn is_urgent(&self, route: &Route) -> bool {
        let config = &self.configuration.current;
        let mut adopted = config.file.nic.values().filter_map(|nic| nic.routing.table);
        if TableRange::of(config).slot_of(route.table).is_some()
            || adopted.any(|table| table.get() == route.table)
        {
            return true;
        }
        let is_on_managed_nic = self
            .reporter
            .kernel
            .nics
            .iter()
            .any(|nic| nic.index == route.interface);
        route.table == MAIN_TABLE
            && (route.destination.prefix_len() == 0
                || (is_on_managed_nic && route.gateway.is_some()))
    }
}
