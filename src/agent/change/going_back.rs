//! Takes a pending change back: the file, the service's configuration and the live values. Every
//! step is safe to repeat. The caller holds the configuration's lock.

use super::generations::{Generation, Generations, OldFile, Pending, Phase};
use super::{file, record};
use crate::agent::config::Config;
use crate::agent::engine::checkpoint::Checkpoint;
use crate::agent::engine::options::{Lane, Options};
use crate::agent::engine::pass;
use crate::agent::engine::report::{Action, Published};
use crate::sys::{Root, lock, signals};
use crate::types::{Error, Exit, Progress, Result, Sha256, paths, text};
use std::time::{Duration, Instant};

const SERVICE_PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(10);

/// Has the service, if one runs, read the record again, and waits until it has this configuration.
pub fn switch_service(digest: Sha256) -> Result<()> {
    let deadline = Instant::now() + SERVICE_PATIENCE;
    let mut told = None;
    loop {
        if let Some(service) = Published::of_running_service() {
            if told != Some(service.pid) {
                signals::ask_to_reload(service.pid)?;
                told = Some(service.pid);
            }
            if service.config_digest == digest {
                return Ok(());
            }
        } else if lock::holder(paths::SERVICE_LOCK).is_none() {
            // A service that holds its lock and has published nothing may have read the old record.
            return Ok(());
        }
        if Instant::now() >= deadline {
            return Err(Error::failed("the service did not take the configuration")
                .hint(format!("`journalctl -u {}` shows why", paths::UNIT)));
        }
        std::thread::sleep(POLL);
    }
}

/// The way from the current generation to `target`, in the form of a change that is taken back.
pub fn way_back(
    all: &Generations,
    current: Generation,
    target: Generation,
    reason: &str,
    lanes: &[Lane],
) -> Result<Pending> {
    let mut pending = Pending {
        phase: Phase::GoingBack {
            reason: reason.into(),
        },
        boot_id: crate::host::boot_id(&Root::live()),
        new: current,
        checkpoints: all.checkpoints_back_to(target.number),
        old_file: OldFile::Text(target.text.clone()),
        old: target,
    };
    add_later_writes(&mut pending, lanes)?;
    let target = record::config_of(&pending.old)?;
    pending.checkpoints = Checkpoint::unmanaged_by(&target, &pending.checkpoints, lanes)?;

    Ok(pending)
}

pub fn add_later_writes(pending: &mut Pending, lanes: &[Lane]) -> Result<()> {
    let old = record::config_of(&pending.old)?;
    let new = record::config_of(&pending.new)?;
    if let Some(later) = Checkpoint::of_later_writes(&pending.checkpoints, &old, &new, lanes)? {
        pending.checkpoints.push(later);
    }
    Ok(())
}

/// Goes on past errors, and returns them.
pub fn restore_live_values(pending: &Pending, progress: &dyn Progress) -> Vec<String> {
    let mut failures = Vec::new();
    for checkpoint in &pending.checkpoints {
        match checkpoint.restore(progress) {
            Ok(failed) => failures.extend(failed),
            Err(error) => failures.push(error.message),
        }
    }
    failures
}

fn enforce_old(pending: &Pending, progress: &dyn Progress) -> Result<Vec<String>> {
    let options = Options {
        disrupt: true,
        // Soon after a boot, the only default route may be a rail's.
        unattended: pending.boot_id != crate::host::boot_id(&Root::live()),
        ..Options::default()
    };
    let report = pass::apply(&record::config_of(&pending.old)?, options, progress)?;
    let failed = report.items.iter();
    let failed = failed.filter(|item| item.action == Some(Action::Failed));
    Ok(failed.map(|item| item.complaint()).collect())
}

/// The error means that the host is not wholly as it was.
pub fn go_back(
    all: &mut Generations,
    mut pending: Pending,
    reason: &str,
    progress: &dyn Progress,
) -> Result<()> {
    let mut problems = Vec::new();
    if matches!(pending.phase, Phase::Unconfirmed { .. }) {
        problems.extend(add_later_writes(&mut pending, &Lane::BOTH).err());
    }
    pending.phase = Phase::GoingBack {
        reason: reason.into(),
    };
    all.pending = Some(pending.clone());
    all.reverted_at = Some(text::now());
    problems.extend(all.save_at_least_until_reboot().err());
    let file_error = file::restore(&pending.old_file, all, progress).err();
    problems.extend(switch_service(pending.old.digest).err());
    let mut failures = restore_live_values(&pending, progress);
    match enforce_old(&pending, progress) {
        Ok(failed) => failures.extend(failed),
        Err(error) => problems.push(error),
    }
    // While the file is the wrong one, the change stays pending, which keeps the service off it.
    match file_error {
        Some(error) => problems.push(error),
        None => {
            let rejected = all.rejected.take();
            all.commit(pending.old.clone());
            all.rejected = rejected.filter(|rejected| {
                Config::load(&Root::live(), None).is_ok_and(|file| file.digest() == rejected.digest)
            });
            let saved = record::keep_as_last_good(&pending.old.text)
                .and_then(|()| all.save_at_least_until_reboot());
            problems.extend(saved.err());
        }
    }
    failures.extend(problems.into_iter().map(|error| error.message));
    if failures.is_empty() {
        record::tell_reverted(&pending, reason, progress);
        return Ok(());
    }
    let message = format!(
        "{reason}; the return to generation {} is incomplete: {}",
        pending.old.number,
        text::join(&failures, "; ")
    );
    record::tell_failed_revert(&pending, &message, progress);
    Err(Error::new(Exit::NeedsPerson, message)
        .hint("`rdma-agent history` shows what each setting was before"))
}

/// Takes back a pending change that nobody is working on any more, if its time is up. Returns
/// the generation that it went back to, unless the file is an edit which is still in place.
pub fn go_back_if_over(all: &mut Generations, progress: &dyn Progress) -> Result<Option<u32>> {
    let root = Root::live();
    let uptime = crate::host::uptime_seconds(&root).unwrap_or(u64::MAX);
    if let Some(pending) = all.pending.clone()
        && let Some(reason) = pending.why_over(&crate::host::boot_id(&root), uptime)
    {
        let number = pending.old.number;
        progress.step(&format!("going back to generation {number}: {reason}"));
        let is_whole = pending.old_file != OldFile::LeftAlone;
        go_back(all, pending, &reason, progress)?;
        return Ok(is_whole.then_some(number));
    }
    Ok(None)
}
