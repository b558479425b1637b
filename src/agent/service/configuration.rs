//! Follows the record of the configuration in force, and keeps its deadline.
//!
//! The service judges no change itself, since a gate may wait for links and tools while routes need
//! repair. It starts this program again for that, one helper at a time.

use crate::agent::change::generations::Generations;
use crate::agent::change::{self, FileState, InForce, Stamp};
use crate::agent::config::Config;
use crate::agent::engine::report::{Action, Item, Report};
use crate::sys::{Root, lock};
use crate::types::{Progress, Result, Status, paths};
use std::path::Path;
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub const POLL: Duration = Duration::from_millis(250);
const PAUSE_BETWEEN_HELPERS: Duration = Duration::from_secs(2);

pub struct Configuration<'a> {
    pub current: Arc<Config>,
    /// Why the file is not the one in force.
    pub error: Option<String>,
    /// What makes `check` fail, apart from the settings.
    pub faults: Vec<Item>,
    pub reloads: u64,
    /// Of the record as it was read. A file that `--config` names is not the host's, so it has no record and no gate.
    pub stamp: Option<Stamp>,
    pub named: Option<&'a Path>,
    record: Generations,
    has_edit: bool,
    helper: Option<(&'static str, Child)>,
    next_helper: Instant,
    progress: &'a dyn Progress,
}

impl<'a> Configuration<'a> {
    pub fn start(named: Option<&'a Path>, progress: &'a dyn Progress) -> Result<Self> {
        let mut configuration = Self {
            current: Arc::new(Config::parse("", None)?),
            error: None,
            faults: Vec::new(),
            reloads: 0,
            stamp: None,
            named,
            record: Generations::default(),
            has_edit: false,
            helper: None,
            next_helper: Instant::now(),
            progress,
        };
        if named.is_none() {
            // A full disk must not keep the service from its work.
            let started = change::start_service(progress);
            progress.warn_of(started.map(|has_edit| configuration.has_edit = has_edit));
        }
        configuration.read()?;
        Ok(configuration)
    }

    fn read(&mut self) -> Result<()> {
        let root = Root::live();
        if self.named.is_some() {
            (self.current, self.error) = (Arc::new(Config::load(&root, self.named)?), None);
            return Ok(());
        }
        self.stamp = Some(change::stamp());
        let in_force = InForce::for_service(&root)?;
        let error = match &in_force.file {
            FileState::Refused(why) => Some(why.clone()),
            _ => None,
        };
        let is_news = error.is_some() && error != self.error;
        if let Some(difference) = in_force.difference().filter(|_| is_news) {
            self.progress.warn(&difference);
        }
        let mut faults = in_force.items(&root);
        faults.retain(|item| in_force.is_nothing() && item.status == Status::Fail);
        (self.faults, self.error) = (faults, error);
        (self.current, self.record) = (Arc::new(in_force.config), in_force.record);
        // The texts of twenty generations are of no use here.
        self.record.kept = Vec::new();
        Ok(())
    }

    pub fn read_again(&mut self) {
        if let Err(error) = self.read() {
            let warning = format!("{error}; the last good configuration stays in force");
            self.progress.warn(&warning);
            self.error = Some(error.message);
        }
    }

    pub fn is_outdated(&self) -> bool {
        self.stamp.is_some_and(|stamp| stamp != change::stamp())
    }

    /// The holder of the configuration's lock signals only to have the record read.
    pub fn take_signal(&mut self) {
        self.reloads += 1;
        if lock::holder(paths::CONFIG_LOCK).is_none() {
            self.notice_edit();
        }
        self.read_again();
    }

    pub fn notice_edit(&mut self) {
        self.has_edit = self.named.is_none();
        if self.named.is_some() {
            self.read_again();
        }
    }

    pub fn is_judging_an_edit(&self) -> bool {
        self.has_edit || matches!(self.helper, Some(("reload", _)))
    }

    pub fn needs_polling(&self) -> bool {
        let all = &self.record;
        let is_open = all.pending.is_some() || all.unproven.is_some() || !all.owed.is_empty();
        is_open || self.has_edit || self.helper.is_some()
    }

    /// Starts the helper that is due. `last_pass` tells whether writes still wait for jobs.
    pub fn tend(&mut self, last_pass: &Report) {
        let (all, clock) = (&self.record, || change::clock(&Root::live()));
        let is_over = all.pending.iter().any(|it| it.why_over(&clock()).is_some());
        let is_idle = || lock::holder(paths::CONFIG_LOCK).is_none();
        if let Some((job, child)) = &mut self.helper {
            // A judge that waits for the rails gives way. It starts again if it is still needed.
            if *job == "judge" && (self.has_edit || is_over) && is_idle() {
                let _ = child.kill();
            }
            if matches!(child.try_wait(), Ok(None)) {
                return;
            }
            self.helper = None;
        }
        let waits = |item: &Item| item.action == Some(Action::Deferred);
        let job = match all.pending {
            _ if std::mem::take(&mut self.has_edit) => "reload",
            _ if Instant::now() < self.next_helper => return,
            Some(_) if is_over && is_idle() => "guard",
            None if all.unproven.is_some() && !last_pass.items.iter().any(waits) => "judge",
            None if !all.owed.is_empty() && is_idle() => "guard",
            _ => return,
        };
        self.next_helper = Instant::now() + PAUSE_BETWEEN_HELPERS;
        match crate::sys::process::start_helper(&["config", job]) {
            Ok(child) => self.helper = Some((job, child)),
            Err(error) => self.progress.warn(&error.message),
        }
    }
}
