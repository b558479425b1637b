//! Tells the world what the passes found, through the status file, systemd, the logs and Prometheus.

use super::configuration::Configuration;
use super::metrics::{InstallerMetrics, Metrics};
use super::turn::RunsIn;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::report::{Action, Item, Published, Report, congestion_log, history};
use crate::agent::flaps::{self, Flaps};
use crate::sys::state_file;
use crate::sys::{Root, files, systemd};
use crate::types::{Progress, Result, Status, paths, text};
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

/// Reading counters costs firmware commands, so a burst of passes does not repeat it.
const METRICS_PAUSE: Duration = Duration::from_secs(1);

pub struct Reporter<'a> {
    pub kernel: Report,
    runs_in: RunsIn,
    tools: Option<Vec<Item>>,
    flaps: Vec<Flaps>,
    /// When the record of those had last changed, as it was read.
    flaps_changed: Option<SystemTime>,
    metrics: Metrics,
    metrics_due: Instant,
    /// When the folder of the state had last changed, as the metrics were written.
    state_changed: Option<SystemTime>,
    progress: &'a dyn Progress,
    last_complaint: Option<String>,
}

/// The items that say something else than in the pass before, each with what it said then.
fn changed_items<'a>(items: &'a [Item], earlier: &'a [Item]) -> Vec<(&'a Item, Option<&'a Item>)> {
    let mut changed = Vec::new();
    for (position, item) in items.iter().enumerate() {
        // Passes list items in the same order, so the search nearly always ends at once.
        let mut candidates = earlier.get(position).into_iter().chain(earlier);
        let old = candidates.find(|old| old.is_same_setting(item));
        let is_as_before =
            old.is_some_and(|old| old.status == item.status && old.found == item.found);
        if item.was.is_some() || !is_as_before {
            changed.push((item, old));
        }
    }
    changed
}

/// Deletes the metrics file that the configuration has left, which would say the same for ever.
fn follow_metrics_file(wanted: Option<&Path>) -> Result<()> {
    let known = std::fs::read_link(paths::METRICS_LINK).ok();
    if known.as_deref() == wanted {
        return Ok(());
    }
    if let Some(old) = known
        && Root::live()
            .text(&old)
            .is_some_and(|text| text.contains("rdma_agent_healthy"))
    {
        files::remove(old)?;
    }
    match wanted {
        Some(path) => files::replace_with_link(paths::METRICS_LINK.as_ref(), path),
        None => files::remove(paths::METRICS_LINK),
    }
}

fn changed(path: &str) -> Option<SystemTime> {
    std::fs::metadata(path)
        .and_then(|found| found.modified())
        .ok()
}

impl<'a> Reporter<'a> {
    pub fn new(
        runs_in: RunsIn,
        installer_metrics: InstallerMetrics,
        progress: &'a dyn Progress,
    ) -> Self {
        Self {
            kernel: Report::default(),
            runs_in,
            tools: None,
            flaps: Vec::new(),
            flaps_changed: None,
            metrics: Metrics::new(installer_metrics),
            metrics_due: Instant::now(),
            state_changed: None,
            progress,
            last_complaint: None,
        }
    }

    pub fn has_tools(&self) -> bool {
        self.tools.is_some()
    }

    /// What the tools read under another configuration says nothing about this one.
    pub fn forget_tools(&mut self) {
        if let Some(items) = &mut self.tools {
            items.clear();
        }
    }

    pub fn take_kernel(&mut self, report: Report, configuration: &Configuration) {
        for (item, old) in changed_items(&report.items, &self.kernel.items) {
            self.log(item, old);
        }
        if report.notes != self.kernel.notes {
            for note in &report.notes {
                self.progress.step(note);
            }
        }
        self.metrics.count(&report);
        self.kernel = report;
        self.count_flaps();
        self.publish(configuration);
    }

    fn count_flaps(&mut self) {
        // On a full disk, the counters still tell of the flaps since the last record.
        self.flaps = flaps::record(&self.kernel.cabled_links(), self.progress)
            .unwrap_or_else(|_| flaps::recent(&Root::live()));
        self.flaps_changed = changed(paths::FLAPS);
    }

    pub fn take_tools(&mut self, report: Report, configuration: &Configuration) {
        let earlier = self.tools.take().unwrap_or_default();
        let changed = changed_items(&report.items, &earlier);
        for (item, old) in &changed {
            self.log(item, *old);
        }
        // The next pass may be a whole interval away, and the metrics must not miss this until then.
        if !changed.is_empty() {
            self.metrics_due = Instant::now();
        }
        congestion_log::record(changed.into_iter().map(|(item, _)| item), self.progress);
        self.metrics.count(&report);
        self.tools = Some(report.items);
        self.publish(configuration);
    }

    /// A trial or a rollback ends without any event on the network.
    pub fn follow_state(&mut self, configuration: &Configuration) {
        if self.flaps_changed != changed(paths::FLAPS) && !self.flaps.is_empty() {
            self.count_flaps();
            self.publish(configuration);
        }
        let has_metrics = configuration
            .current
            .file
            .service
            .prometheus_textfile
            .is_some();
        if has_metrics
            && self.has_tools()
            && Instant::now() >= self.metrics_due
            && self.state_changed != changed(paths::STATE_DIR)
        {
            self.publish(configuration);
        }
    }

    fn log(&self, item: &Item, old: Option<&Item>) {
        if let Some(old) = old.filter(|old| {
            let floods = |flaps: &Flaps| {
                Some(&flaps.nic) == item.nic.as_ref() && flaps.times.len() >= flaps::MOST_IN_HISTORY
            };
            old.found != item.found
                && item.setting == SettingId::LinkState.to_string()
                && !self.flaps.iter().any(floods)
        }) {
            history::record_link(old, item, self.progress);
        }
        if let Some(was) = &item.was {
            return self
                .progress
                .step(&format!("{}: {was} -> {}", item.label(), item.found));
        }
        // The pass itself has told of these.
        if matches!(item.action, Some(Action::Failed | Action::BackedOff)) {
            return;
        }
        if item.action == Some(Action::Deferred) {
            let note = item.note.as_deref().unwrap_or_default();
            self.progress.warn(&format!("{}; {note}", item.complaint()));
        } else if item.status >= Status::Warn {
            self.progress.warn(&item.complaint());
        } else if let Some(old) = old
            && old.status == Status::Pass
            && item.setting == SettingId::Gid.to_string()
        {
            history::record_gid_move(old, item, self.progress);
        }
    }

    fn publish(&mut self, configuration: &Configuration) {
        let report = self
            .kernel
            .clone()
            .with(self.tools.clone().unwrap_or_default())
            .with(configuration.faults.clone())
            .with_flaps(&self.flaps, &configuration.current);
        let mut status = text::printable(&report.brief());
        if configuration.error.is_some() {
            status.push_str("; the configuration file is refused");
        }
        systemd::notify(&format!("STATUS={status}"));
        let metrics_written = self.write_metrics(configuration, &report);
        let published = Published {
            time: text::now(),
            pid: std::process::id(),
            in_pod: self.runs_in == RunsIn::Pod,
            has_own_file: configuration.named.is_some(),
            reloads: Some(configuration.reloads),
            config_digest: configuration.current.digest(),
            config_error: configuration.error.clone(),
            report,
        };
        if let Err(error) = state_file::save(paths::STATUS, &published).and(metrics_written)
            && self.last_complaint.as_ref() != Some(&error.message)
        {
            self.progress.warn(&error.message);
            self.last_complaint = Some(error.message);
        }
    }

    fn write_metrics(&mut self, configuration: &Configuration, report: &Report) -> Result<()> {
        let wanted = configuration
            .current
            .file
            .service
            .prometheus_textfile
            .as_deref();
        // The link also lets a removal of the package find the file.
        let linked = follow_metrics_file(wanted);
        let Some(path) = wanted else {
            return linked;
        };
        if Instant::now() < self.metrics_due {
            return Ok(());
        }
        self.metrics_due = Instant::now() + METRICS_PAUSE;
        self.state_changed = changed(paths::STATE_DIR);
        files::write(
            path,
            files::PUBLIC,
            self.metrics.render(
                &Root::live(),
                report,
                configuration.error.as_deref(),
                &configuration.current,
                &self.flaps,
            ),
        )
        .and(linked)
    }
}
