//! Watches a release on trial, and takes the host back through the ordinary rollback.
//!
//! It runs as its own unit, from a copy of the program, and ends once that release is no longer installed.

use super::execute::trial_unit;
use super::journal::{self, Journal};
use super::request::{RollbackRequest, Yanked};
use super::rollback::rollback;
use super::session::{CommandOptions, manager_of_host};
use super::trial::{ServiceState, Trial};
use crate::sys::lock::{self, Lock};
use crate::sys::systemd::{self, Unit};
use crate::sys::{Root, files};
use crate::types::{Exit, Result, VersionRequest, paths};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(500);
const POLL_WHILE_STOPPED: Duration = Duration::from_secs(2);
const SAVE_INTERVAL: Duration = Duration::from_secs(10);
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

fn state_of(unit: &Unit) -> ServiceState {
    // A stop in the middle of a reload also leaves the unit failed.
    if unit.active_state == "failed" && !unit.has_job && unit.has_exited_badly {
        return ServiceState::Failed;
    }
    // A change of configuration may keep the service waiting for its locks.
    if unit.main_pid == 0 || lock::holder(paths::CONFIG_LOCK).is_some() {
        return ServiceState::Stopped;
    }
    ServiceState::Running {
        silent_for: unit.silent_for(),
    }
}

/// Whether the release is installed, or a return from it has yet to be finished.
fn is_due(trial: &Trial, options: CommandOptions) -> Result<bool> {
    let pending = Journal::load(&Root::live())?.pending;
    Ok(pending.is_some_and(|pending| {
        pending.to.version == trial.version
            || pending
                .from
                .is_some_and(|old| old.release.version == trial.version)
    }) || manager_of_host(options.format)?
        .installed()?
        .is_some_and(|package| *package.version() == trial.version))
}

/// Returns false if another command is at work, which may start a trial of its own.
fn end() -> Result<bool> {
    let Some(_lock) = Lock::try_take(paths::LIFECYCLE_LOCK.as_ref())?
        .map(|lock| lock.leaving_no_file(paths::LIFECYCLE_LOCK))
    else {
        return Ok(false);
    };
    trial_unit::end().map(|()| true)
}

/// The old release ran here, so it is better than this one even if it has been withdrawn.
fn go_back(mut trial: Trial, options: CommandOptions) -> Result<()> {
    let request = RollbackRequest {
        yanked: Yanked::Allow,
        from: Some(VersionRequest::Package(trial.version.clone())),
        failure: trial.failure.clone(),
    };
    let mut pause = FIRST_PAUSE;
    while let Err(error) = rollback(&request, options) {
        options.progress.warn(&error.to_string());
        if !files::is_present(paths::TRIAL) {
            return Ok(());
        }
        trial.obstacle = Some(error.to_string());
        let _ = trial.save();
        // The old release or its configuration is worse still, and each try disturbs the host.
        if error.exit == Exit::RolledBack {
            return Ok(());
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    // The release that is back may not have finished its own trial.
    if Trial::load(&Root::live()).is_some_and(|next| next.version != trial.version) {
        return watch(options);
    }
    end().map(drop)
}

pub fn watch(options: CommandOptions) -> Result<()> {
    systemd::notify("READY=1");
    let (boot_id, mut trial) = (
        crate::host::boot_id(&Root::live()),
        Trial::load(&Root::live()),
    );
    if let Some(trial) = trial.as_mut().filter(|trial| trial.boot_id != boot_id) {
        (trial.boot_id, trial.counted_restarts) = (boot_id, 0);
    }
    let (mut looked, mut saved, mut known_program) = (Instant::now(), Instant::now(), None);
    loop {
        std::thread::sleep(POLL);
        // A frozen host has not tested the service meanwhile.
        let elapsed = std::mem::replace(&mut looked, Instant::now())
            .elapsed()
            .min(SAVE_INTERVAL);
        if lock::holder(paths::LIFECYCLE_LOCK).is_some() {
            continue;
        }
        let program = Some(journal::program_stamp());
        // dpkg replaces the program before it lists the new version, so the stamp alone can miss a change.
        let is_save_due = saved.elapsed() >= SAVE_INTERVAL;
        if (program != known_program || is_save_due)
            && let Some(watched) = &trial
            && !is_due(watched, options)?
        {
            trial = None;
        }
        known_program = program;
        let Some(watched) = &mut trial else {
            if end()? {
                return Ok(());
            }
            continue;
        };
        let (unit, crashes) = (Unit::query(paths::UNIT)?, watched.crashes);
        if unit.is_stopped() {
            std::thread::sleep(POLL_WHILE_STOPPED);
            looked = Instant::now();
        }
        if watched.judge(state_of(&unit), unit.restarts, elapsed) && end()? {
            options
                .progress
                .step(&format!("{} has passed its trial", watched.version));
            return Ok(());
        }
        if watched.failure.is_some() || watched.crashes != crashes || is_save_due {
            // A full disk must not stop the watch.
            let _ = watched.save();
            saved = Instant::now();
        }
        if let Some(failure) = &watched.failure {
            options
                .progress
                .warn(&format!("{}: {failure}; going back", watched.version));
            return go_back(watched.clone(), options);
        }
    }
}
