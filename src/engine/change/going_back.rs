//! Takes a pending change back: the file, the service's configuration and the live values. Every
//! step is safe to repeat. The caller holds the configuration's lock.

use super::record;
use crate::engine::checkpoint::Checkpoint;
use crate::engine::options::Options;
use crate::engine::pass;
use crate::engine::report::{Action, Published};
use crate::state::generations::{Generations, OldFile, Pending, Phase};
use crate::sys::{Root, files, signals};
use crate::types::{Error, Exit, Progress, Result, Sha256, paths, text};
use std::time::{Duration, Instant};

const SERVICE_PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(10);

/// Has the service, if one runs, read the record again, and waits until it has this configuration.
pub fn switch_service(digest: Sha256) -> Result<()> {
    let deadline = Instant::now() + SERVICE_PATIENCE;
    let mut told = None;
    while let Some(service) = Published::of_running_service() {
        if told != Some(service.pid) {
            signals::ask_to_reload(service.pid)?;
            told = Some(service.pid);
        }
        if service.config_digest == digest {
            break;
        }
        if Instant::now() >= deadline {
            return Err(Error::failed("the service did not take the configuration")
                .hint(format!("`journalctl -u {}` shows why", paths::UNIT)));
        }
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// Goes on past errors, and returns them.
pub fn restore_live_values(pending: &Pending, progress: &dyn Progress) -> Vec<String> {
    let mut failures = Vec::new();
    for stored in &pending.checkpoints {
        match Checkpoint::from_stored(stored).and_then(|checkpoint| checkpoint.restore(progress)) {
            Ok(failed) => failures.extend(failed),
            Err(error) => failures.push(error.message),
        }
    }
    failures
}

fn restore_file(old_file: &OldFile) -> Result<()> {
    match old_file {
        OldFile::Text(text) => files::write(paths::CONFIG, files::PUBLIC, text),
        OldFile::Absent => files::remove(paths::CONFIG),
        OldFile::LeftAlone => Ok(()),
    }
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
    pending.phase = Phase::GoingBack {
        reason: reason.into(),
    };
    all.pending = Some(pending.clone());
    // On a full disk, going back matters more than having recorded it.
    let mut problems = Vec::from_iter(all.save().err());
    let file_error = restore_file(&pending.old_file).err();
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
            all.rejected = rejected.filter(|_| !is_file_of(&pending));
            let saved = record::keep_as_last_good(&pending.old.text).and_then(|()| all.save());
            problems.extend(saved.err());
        }
    }
    failures.extend(problems.into_iter().map(|error| error.message));
    if failures.is_empty() {
        record::tell_history(&pending.new, &pending.old, "reverted", reason, progress);
        return Ok(());
    }
    let message = format!(
        "{reason}; the return to generation {} is incomplete: {}",
        pending.old.number,
        text::join(&failures, "; ")
    );
    record::tell_history(&pending.new, &pending.old, "failed", &message, progress);
    Err(Error::new(Exit::NeedsPerson, message)
        .hint("`rdma-agent history` shows what each setting was before"))
}

/// Whether the file that came back is the old generation's, and not an edit that was rejected.
fn is_file_of(pending: &Pending) -> bool {
    pending.old_file == OldFile::Text(pending.old.text.clone())
}

/// Takes back a pending change that nobody is working on any more, if its time is up.
pub fn go_back_if_over(all: &mut Generations, progress: &dyn Progress) -> Result<()> {
    let root = Root::live();
    let uptime = crate::host::uptime_seconds(&root).unwrap_or(u64::MAX);
    if let Some(pending) = all.pending.clone()
        && let Some(reason) = pending.why_over(&crate::host::boot_id(&root), uptime)
    {
        let number = pending.old.number;
        progress.step(&format!("going back to generation {number}: {reason}"));
        go_back(all, pending, &reason, progress)?;
    }
    Ok(())
}
