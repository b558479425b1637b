//! Tells the world what the passes found: the status file, systemd, the logs and Prometheus.

use super::configuration::Configuration;
use crate::engine::{Action, Item, Report, congestion_log, metrics::Metrics, report::Published};
use crate::state::{self, history};
use crate::sys::{Root, files, systemd};
use crate::types::{Progress, Status, paths, text};
use std::time::{Duration, Instant};

/// Reading counters costs firmware commands, so a burst of passes does not repeat it.
const METRICS_PAUSE: Duration = Duration::from_secs(1);

pub struct Publisher<'a> {
    pub kernel: Report,
    tools: Option<Vec<Item>>,
    metrics: Metrics,
    metrics_due: Instant,
    progress: &'a dyn Progress,
    last_complaint: Option<String>,
}

/// The items that say something else than they did in the pass before.
fn news<'a>(
    items: &'a [Item],
    earlier: &'a [Item],
) -> impl Iterator<Item = (&'a Item, Option<&'a Item>)> {
    // Passes list items in the same order, so the search nearly always ends at once.
    let with_earlier = items.iter().enumerate().map(move |(position, item)| {
        (
            item,
            earlier
                .get(position)
                .into_iter()
                .chain(earlier)
                .find(|old| old.is_same_setting(item)),
        )
    });
    with_earlier.filter(|(item, old)| {
        item.was.is_some()
            || old.is_none_or(|old| (old.status, &old.found) != (item.status, &item.found))
    })
}

impl<'a> Publisher<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self {
            kernel: Report::default(),
            tools: None,
            metrics: Metrics::default(),
            metrics_due: Instant::now(),
            progress,
            last_complaint: None,
        }
    }

    pub fn has_tools(&self) -> bool {
        self.tools.is_some()
    }

    pub fn take_kernel(&mut self, report: Report, configuration: &Configuration) {
        self.log(&report.items, &self.kernel.items);
        if report.notes != self.kernel.notes {
            report
                .notes
                .iter()
                .for_each(|note| self.progress.step(note));
        }
        self.metrics.count(&report);
        self.kernel = report;
        self.publish(configuration);
    }

    pub fn take_tools(&mut self, report: Report, configuration: &Configuration) {
        let earlier = self.tools.take().unwrap_or_default();
        self.log(&report.items, &earlier);
        congestion_log::record(
            news(&report.items, &earlier).map(|(item, _)| item),
            self.progress,
        );
        self.metrics.count(&report);
        self.tools = Some(report.items);
        self.publish(configuration);
    }

    fn log(&self, items: &[Item], earlier: &[Item]) {
        for (item, old) in news(items, earlier) {
            match (item.action, &item.was, old) {
                (_, Some(was), _) => {
                    self.progress
                        .step(&format!("{}: {was} -> {}", item.label(), item.found))
                }
                (Some(Action::Failed | Action::BackedOff), ..) => {}
                (Some(Action::Deferred), ..) => self.progress.warn(&format!(
                    "{}; {}",
                    item.complaint(),
                    item.note.as_deref().unwrap_or_default()
                )),
                _ if item.status >= Status::Warn => self.progress.warn(&item.complaint()),
                (.., Some(old)) if item.setting == "link.gid" && old.status == Status::Pass => {
                    self.log_gid_move(old, item)
                }
                _ => {}
            }
        }
    }

    fn log_gid_move(&self, old: &Item, item: &Item) {
        let note = "running jobs that use the old index need a restart";
        self.progress.warn(&format!(
            "{} moved from {} to {}; {note}",
            item.label(),
            old.found,
            item.found
        ));
        let entry = history::Entry::new(
            history::Kind::Setting,
            &item.setting,
            old.found.clone(),
            item.found.clone(),
            "moved",
        );
        history::record(
            &[history::Entry {
                nic: item.nic.clone(),
                note: Some(note.into()),
                ..entry
            }],
            self.progress,
        );
    }

    fn publish(&mut self, configuration: &Configuration) {
        let (config, report) = (
            &configuration.current,
            self.kernel
                .clone()
                .with(self.tools.clone().unwrap_or_default()),
        );
        let refused = if configuration.error.is_some() {
            "; the configuration file is refused"
        } else {
            ""
        };
        systemd::notify(&format!(
            "STATUS={}{refused}",
            text::printable(&report.brief())
        ));
        let textfile = config
            .file
            .service
            .prometheus_textfile
            .as_ref()
            .filter(|_| Instant::now() >= self.metrics_due);
        let metrics_written = textfile.map_or(Ok(()), |path| {
            self.metrics_due = Instant::now() + METRICS_PAUSE;
            files::write(
                path,
                files::PUBLIC,
                self.metrics.render(&Root::live(), &report),
            )
        });
        let published = Published {
            time: text::now(),
            pid: std::process::id(),
            config_digest: config.digest(),
            config_error: configuration.error.clone(),
            report,
        };
        let complaint = state::save(paths::STATUS, &published)
            .and(metrics_written)
            .err()
            .map(|error| error.message);
        if let Some(complaint) =
            complaint.filter(|complaint| self.last_complaint.as_ref() != Some(complaint))
        {
            self.progress.warn(&complaint);
            self.last_complaint = Some(complaint);
        }
    }
}
