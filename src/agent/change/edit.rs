//! Decides which configuration the service runs, when it starts or reloads.
//!
//! An edited file goes through the same gate as `config apply`, for the kernel's lane, since a
//! vendor's tool may hang. This module writes settings and the record, and never config.toml.

use super::generations::{Generations, OldFile, Pending, Phase, Rejected};
use super::trial::Trial;
use super::{going_back, guard, record};
use crate::agent::config::Config;
use crate::agent::engine::checkpoint::Checkpoint;
use crate::agent::engine::memory::Memory;
use crate::agent::engine::options::{Lane, Options};
use crate::host;
use crate::sys::Root;
use crate::types::{Error, Progress, Result, Sha256, Span, paths};

/// The guard holds the lock for a moment at a time. A command that holds it for longer has the
/// service reload once it has made up its mind.
pub const LOCK_WAIT: Span = Span::seconds(1);

pub struct Choice {
    pub config: Config,
    /// Why the file is not the one in force.
    pub refusal: Option<String>,
    /// It came into force at boot, and `after_boot` has yet to judge it.
    pub is_unproven: bool,
}

impl Choice {
    pub fn of(config: Config) -> Self {
        Self {
            config,
            refusal: None,
            is_unproven: false,
        }
    }

    fn despite(refusal: String, config: Config) -> Self {
        Self {
            refusal: Some(refusal),
            ..Self::of(config)
        }
    }
}

fn load(progress: &dyn Progress) -> Generations {
    Generations::load(&Root::live()).unwrap_or_else(|error| {
        progress.warn(&format!("{error}; the list of generations starts afresh"));
        Generations::default()
    })
}

/// Stays with `config` while a command is at work, and says so if the file has some other content
/// than the `expected` ones.
fn stay_with(config: Config, all: &Generations, expected: &[Sha256]) -> Choice {
    let digest = match Config::load(&Root::live(), None) {
        Ok(file) => file.digest(),
        Err(error) => return Choice::despite(error.message, config),
    };
    if digest == config.digest() || expected.contains(&digest) {
        return Choice::of(config);
    }
    let refusal = match &all.rejected {
        Some(rejected) if rejected.digest == digest => rejected.reason.clone(),
        _ => format!(
            "the edit of {} has not been read, because another change was under way",
            paths::CONFIG
        ),
    };
    Choice::despite(refusal, config)
}

fn follow(all: &Generations, boot_id: &str) -> Option<Result<Choice>> {
    let pending = all.pending.as_ref()?;
    if pending.old_file == OldFile::LeftAlone && pending.phase == Phase::Trying {
        return None;
    }
    let expected = [pending.new.digest];
    let config = record::config_of(pending.in_force(boot_id));
    Some(config.map(|config| stay_with(config, all, &expected)))
}

/// `running` is `None` while the service starts.
pub fn choose(running: Option<&Config>, progress: &dyn Progress) -> Result<Choice> {
    let root = Root::live();
    let boot_id = host::boot_id(&root);
    if let Some(choice) = follow(&load(progress), &boot_id) {
        // No guard outlives a boot, and a second one does no harm.
        if running.is_none()
            && let Err(error) = guard::start()
        {
            progress.warn(&error.message);
        }
        return choice;
    }
    let lock = record::lock(LOCK_WAIT, progress);
    let mut all = load(progress);
    if let Some(choice) = follow(&all, &boot_id) {
        return choice;
    }
    let mut in_force = record::last_good(&root).or(running.cloned());
    if lock.is_err() {
        return match in_force {
            Some(in_force) => Ok(stay_with(in_force, &all, &[])),
            None => Config::load(&root, None).map(Choice::of),
        };
    }
    let stored = all.clone();
    if let Some(interrupted) = all.pending.take() {
        // last-good.toml is written before the record, so it may be the edit already.
        in_force = record::config_of(&interrupted.old).ok().or(in_force);
        if interrupted.boot_id == boot_id {
            warn_of(
                &going_back::restore_live_values(&interrupted, progress),
                progress,
            );
        }
    }
    let mut choice = match (Config::load(&root, None), in_force) {
        (Err(error), None) => return Err(error),
        (Err(error), Some(in_force)) => Choice::despite(error.message, in_force),
        (Ok(file), Some(old)) if old.digest() != file.digest() => {
            consider_edit(&mut all, old, file, running.is_some(), progress)
        }
        (Ok(file), _) => {
            record::catch_up(&mut all, &file);
            all.rejected = None;
            Choice::of(file)
        }
    };
    let is_kept = record::last_good(&root).is_some_and(|kept| kept.text == choice.config.text);
    if all != stored || choice.refusal.is_some() || !is_kept {
        save(&all, &choice, progress);
    }
    choice.is_unproven = all.unproven.is_some();
    Ok(choice)
}

/// A full disk must not keep the service from its work.
pub fn save(all: &Generations, choice: &Choice, progress: &dyn Progress) {
    let saved = record::keep_as_last_good(&choice.config.text);
    if let Err(error) = saved.and(all.save()) {
        progress.warn(&error.message);
    }
}

fn warn_of(failures: &[String], progress: &dyn Progress) {
    for failure in failures {
        progress.warn(&format!("cannot restore {failure}"));
    }
}

fn consider_edit(
    all: &mut Generations,
    old_config: Config,
    file: Config,
    is_reload: bool,
    progress: &dyn Progress,
) -> Choice {
    let root = Root::live();
    let old = record::catch_up(all, &old_config);
    // A reload asks for another try. A restart must leave the network as it is.
    if let Some(rejected) = &all.rejected
        && rejected.digest == file.digest()
        && !is_reload
    {
        return Choice::despite(rejected.reason.clone(), old_config);
    }
    let mut pending = Pending {
        phase: Phase::Trying,
        boot_id: host::boot_id(&root),
        new: record::next_generation(all, &file),
        old,
        old_file: OldFile::LeftAlone,
        checkpoints: Vec::new(),
    };
    let last_boot = Memory::load(&root).boot_id;
    let is_at_boot = !is_reload && last_boot != pending.boot_id;
    if is_at_boot {
        match Checkpoint::take(&file, &[Lane::Kernel]) {
            Ok(checkpoint) => pending.checkpoints.push(checkpoint),
            Err(error) => progress.warn(&format!(
                "{error}; a revert will not bring back what the old configuration left unmanaged"
            )),
        }
    } else if let Err(error) = try_out(all, &mut pending, &old_config, &file, progress) {
        return reject(all, pending, old_config, &error, progress);
    }
    record::tell_kept(&pending, progress);
    pending.new.checkpoint = pending.checkpoints.pop();
    all.commit(pending.new);
    // On a new machine, the generation before came with the image and has never worked here.
    if is_at_boot && !last_boot.is_empty() {
        all.unproven = all.current;
    }
    Choice::of(file)
}

/// Takes back an edit that failed the gate. The record is not saved.
pub fn reject(
    all: &mut Generations,
    pending: Pending,
    old_config: Config,
    error: &Error,
    progress: &dyn Progress,
) -> Choice {
    warn_of(
        &going_back::restore_live_values(&pending, progress),
        progress,
    );
    record::tell_reverted(&pending, &error.message, progress);
    let reason = format!("{} was tried and taken back: {error}", paths::CONFIG);
    all.commit(pending.old);
    all.rejected = Some(Rejected {
        digest: pending.new.digest,
        reason: reason.clone(),
    });
    Choice::despite(reason, old_config)
}

pub fn trial<'a>(new: &'a Config, progress: &'a dyn Progress) -> Trial<'a> {
    Trial {
        new,
        lanes: &[Lane::Kernel],
        options: Options::of_service(),
        progress,
    }
}

fn try_out(
    all: &mut Generations,
    pending: &mut Pending,
    old: &Config,
    new: &Config,
    progress: &dyn Progress,
) -> Result<()> {
    let trial = trial(new, progress);
    let before = trial.look_before(old)?;
    pending.checkpoints = vec![Checkpoint::take(new, trial.lanes)?];
    all.pending = Some(pending.clone());
    all.save()?;
    trial.run(&before)?;
    Ok(())
}
