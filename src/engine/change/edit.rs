//! Decides which configuration the service runs, when it starts or reloads.
//!
//! An edited file goes through the same gate as `config apply`, for the kernel's lane, since a
//! vendor's tool may hang. This module writes settings and the record, and never config.toml.

use super::trial::Trial;
use super::{going_back, guard, record};
use crate::config::Config;
use crate::engine::checkpoint::Checkpoint;
use crate::engine::memory::Memory;
use crate::engine::options::{Lane, Options};
use crate::host;
use crate::state::generations::{Generations, OldFile, Pending, Phase, Rejected};
use crate::sys::Root;
use crate::types::{Progress, Result, Span, paths};

/// The guard holds the lock for a moment at a time. A command that holds it for longer has the
/// service reload once it has made up its mind.
const LOCK_WAIT: Span = Span::seconds(1);

pub struct Choice {
    pub config: Config,
    /// Why the file is not the one in force.
    pub refusal: Option<String>,
}

impl Choice {
    fn of(config: Config) -> Self {
        Self {
            config,
            refusal: None,
        }
    }

    fn despite(refusal: String, config: Config) -> Self {
        Self {
            config,
            refusal: Some(refusal),
        }
    }
}

fn load(progress: &dyn Progress) -> Generations {
    Generations::load(&Root::live()).unwrap_or_else(|error| {
        progress.warn(&format!("{error}; the list of generations starts afresh"));
        Generations::default()
    })
}

fn follow(all: &Generations, boot_id: &str) -> Option<Result<Choice>> {
    let pending = all.pending.as_ref()?;
    if pending.old_file == OldFile::LeftAlone && pending.phase == Phase::Trying {
        return None;
    }
    Some(record::config_of(pending.in_force(boot_id)).map(Choice::of))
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
    let in_force = record::last_good(&root).or(running.cloned());
    let (file, in_force) = match (Config::load(&root, None), in_force) {
        (Ok(file), in_force) => (file, in_force),
        (Err(error), Some(in_force)) => return Ok(Choice::despite(error.message, in_force)),
        (Err(error), None) => return Err(error),
    };
    if lock.is_err() {
        return Ok(Choice::of(in_force.unwrap_or(file)));
    }
    let stored = all.clone();
    if let Some(interrupted) = all.pending.take()
        && interrupted.boot_id == boot_id
    {
        warn_of(
            &going_back::restore_live_values(&interrupted, progress),
            progress,
        );
    }
    let choice = match in_force {
        Some(old) if old.digest() != file.digest() => {
            consider_edit(&mut all, old, file, running.is_some(), progress)
        }
        _ => {
            record::catch_up(&mut all, &file);
            all.rejected = None;
            Choice::of(file)
        }
    };
    // A full disk must not keep the service from its work.
    let mut saved = record::keep_as_last_good(&choice.config.text);
    if all != stored || choice.refusal.is_some() {
        saved = saved.and(all.save());
    }
    if let Err(error) = saved {
        progress.warn(&error.message);
    }
    Ok(choice)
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
    // Before the first pass of a boot, nothing works yet that could get worse.
    let mut tried = Ok(());
    if is_reload || Memory::load(&root).boot_id == pending.boot_id {
        tried = try_out(all, &mut pending, &old_config, &file, progress);
    }
    let Err(error) = tried else {
        record::tell_history(
            &pending.old,
            &pending.new,
            "done",
            &pending.new.source,
            progress,
        );
        pending.new.checkpoint = pending.checkpoints.pop();
        all.commit(pending.new);
        return Choice::of(file);
    };
    warn_of(
        &going_back::restore_live_values(&pending, progress),
        progress,
    );
    record::tell_history(
        &pending.new,
        &pending.old,
        "reverted",
        &error.message,
        progress,
    );
    let reason = format!("{} was tried and taken back: {error}", paths::CONFIG);
    all.pending = None;
    all.rejected = Some(Rejected {
        digest: file.digest(),
        reason: reason.clone(),
    });
    Choice::despite(reason, old_config)
}

fn try_out(
    all: &mut Generations,
    pending: &mut Pending,
    old: &Config,
    new: &Config,
    progress: &dyn Progress,
) -> Result<()> {
    let trial = Trial {
        new,
        lanes: &[Lane::Kernel],
        options: Options::of_service(),
        progress,
    };
    let before = trial.look_before(old)?;
    pending.checkpoints = vec![Checkpoint::take(new, trial.lanes)?.to_stored()?];
    all.pending = Some(pending.clone());
    all.save()?;
    trial.run(&before)
}
