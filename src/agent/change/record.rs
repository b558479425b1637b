//! Keeps generations.json, last-good.toml and the history in step. Whatever writes here needs the
//! configuration's lock.

use super::generations::{Generation, Generations, Pending};
use crate::agent::config::Config;
use crate::agent::history::{self, Entry, Kind};
use crate::sys::{Root, files, lock::Lock};
use crate::types::{Progress, Result, Span, paths, text};
use std::path::Path;

const REVERTED: &str = "reverted";

pub fn lock(wait: Span, progress: &dyn Progress) -> Result<Lock> {
    Lock::transient(paths::CONFIG_LOCK, wait, progress)
}

pub fn config_of(generation: &Generation) -> Result<Config> {
    let origin = format!("generation {}", generation.number);
    Config::parse(&generation.text, Some(&origin))
}

pub fn last_good(root: &Root) -> Option<Config> {
    Config::load(root, Some(&root.locate(paths::LAST_GOOD_CONFIG).ok()?)).ok()
}

/// A service whose file is broken goes on with the last good one.
pub fn file_or_last_good(root: &Root) -> Result<Config> {
    Config::load(root, None).or_else(|error| last_good(root).ok_or(error))
}

pub fn next_generation(all: &Generations, config: &Config) -> Generation {
    Generation {
        number: all.next_number(),
        digest: config.digest(),
        time: text::now(),
        source: config.origin.clone().unwrap_or("the defaults".into()),
        text: config.text.clone(),
        parent: all.current,
        checkpoint: None,
    }
}

/// Returns the generation of `in_force`. It is added if the record lacks it, as after release
/// 2.0.0 or a rollback of the package. Nothing is saved.
pub fn catch_up(all: &mut Generations, in_force: &Config) -> Generation {
    let mut kept = all.kept.iter_mut();
    if let Some(current) = kept.find(|kept| Some(kept.number) == all.current)
        && current.digest == in_force.digest()
    {
        // An edit of the comments makes no generation, and must still come back with this one.
        current.text.clone_from(&in_force.text);
        return current.clone();
    }
    let mut found = next_generation(all, in_force);
    if found.source == paths::LAST_GOOD_CONFIG {
        found.source = paths::CONFIG.into();
    }
    all.commit(found.clone());
    found
}

/// The record, with what is in force as its current generation.
pub fn generations(root: &Root) -> Result<Generations> {
    let mut all = Generations::load(root)?;
    if all.pending.is_none()
        && let Some(in_force) = last_good(root)
    {
        catch_up(&mut all, &in_force);
    }
    Ok(all)
}

pub fn keep_as_last_good(text: &str) -> Result<()> {
    let path = Path::new(paths::LAST_GOOD_CONFIG);
    if std::fs::read_to_string(path).is_ok_and(|stored| stored == text) {
        return Ok(());
    }
    files::write(path, files::PUBLIC, text)
}

/// The record comes last, so that a power cut in between leaves the change pending.
pub fn commit(all: &mut Generations, generation: Generation) -> Result<()> {
    keep_as_last_good(&generation.text)?;
    all.commit(generation);
    all.save()
}

pub fn last_change_if_reverted() -> Option<Entry> {
    let mut entries = history::read(&Root::live()).into_iter();
    let last = entries.rfind(|entry| entry.kind == Kind::Configuration)?;
    if last.outcome != REVERTED {
        return None;
    }
    Some(last)
}

pub fn tell_kept(change: &Pending, progress: &dyn Progress) {
    tell_history(
        &change.old,
        &change.new,
        "done",
        &change.new.source,
        progress,
    );
}

pub fn tell_reverted(change: &Pending, reason: &str, progress: &dyn Progress) {
    tell_history(&change.new, &change.old, REVERTED, reason, progress);
}

pub fn tell_failed_revert(change: &Pending, reason: &str, progress: &dyn Progress) {
    tell_history(&change.new, &change.old, "failed", reason, progress);
}

fn tell_history(
    from: &Generation,
    to: &Generation,
    outcome: &str,
    note: &str,
    progress: &dyn Progress,
) {
    let [from, to] = [from, to].map(|generation| format!("generation {}", generation.number));
    let entry = Entry {
        note: Some(note.into()),
        ..Entry::new(Kind::Configuration, "config", from, to, outcome)
    };
    history::record(&[entry], progress);
}
