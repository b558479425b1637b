//! Follows the record of the configuration in force, and keeps its deadline.
//!
//! The service judges no change itself, since a gate may wait for links and tools while routes need
//! repair. It starts this program again for that, one helper at a time.

use crate::agent::change::generations::Pending;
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
    pending: Option<Pending>,
    is_unproven: bool,
    /// A revert waits for a NIC that a pod or a guest holds.
    owes_values: bool,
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
            pending: None,
            is_unproven: false,
            owes_values: false,
            has_edit: false,
            helper: None,
            next_helper: Instant::now(),
            progress,
        };
        if named.is_none() {
            // A full disk must not keep the service from its work.
            let warn = |error: &crate::types::Error| progress.warn(&error.message);
            configuration.has_edit = change::start_service(progress)
                .inspect_err(warn)
                .unwrap_or(false);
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
        if error.is_some() && error != self.error {
            self.progress
                .warn(&in_force.difference().unwrap_or_default());
        }
        self.faults = in_force.items(&root);
        self.faults
            .retain(|item| in_force.is_nothing() && item.status == Status::Fail);
        self.owes_values = !in_force.record.owed.is_empty();
        self.is_unproven = in_force.record.unproven.is_some();
        (self.current, self.error, self.pending) =
            (Arc::new(in_force.config), error, in_force.record.pending);
        Ok(())
    }

    pub fn read_again(&mut self) {
        if let Err(error) = self.read() {
            self.progress.warn(&format!(
                "{error}; the last good configuration stays in force"
            ));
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
        self.has_edit
            || self
                .helper
                .as_ref()
                .is_some_and(|(job, _)| *job == "reload")
    }

    pub fn needs_polling(&self) -> bool {
        self.has_edit
            || self.helper.is_some()
            || self.pending.is_some()
            || self.is_unproven
            || self.owes_values
    }

    /// Starts the helper that is due. `last_pass` tells whether writes still wait for jobs.
    pub fn tend(&mut self, last_pass: &Report) {
        let is_over = self
            .pending
            .as_ref()
            .is_some_and(|pending| pending.why_over(&change::clock(&Root::live())).is_some());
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
        let has_deferred = last_pass
            .items
            .iter()
            .any(|item| item.action == Some(Action::Deferred));
        let is_rested = Instant::now() >= self.next_helper;
        let job = if std::mem::take(&mut self.has_edit) {
            "reload"
        } else if is_rested && is_over && is_idle() {
            "guard"
        } else if is_rested && self.is_unproven && self.pending.is_none() && !has_deferred {
            "judge"
        } else if is_rested && self.owes_values && self.pending.is_none() && is_idle() {
            "guard"
        } else {
            return;
        };
        self.next_helper = Instant::now() + PAUSE_BETWEEN_HELPERS;
        match crate::sys::process::start_helper(&["config", job]) {
            Ok(child) => self.helper = Some((job, child)),
            Err(error) => self.progress.warn(&error.message),
        }
    }
}
