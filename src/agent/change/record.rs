//! Reads and writes generations.json and last-good.toml. Whoever writes holds the configuration's lock.

use super::generations::{Clock, Generations, Rejected};
use crate::agent::config::Config;
use crate::host;
use crate::sys::{Root, files, lock::Lock, state_file};
use crate::types::{Progress, Result, Span, paths, text};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

/// Differs whenever the record has been written since.
pub type Stamp = [Option<(u64, i64, i64)>; 3];

pub fn stamp() -> Stamp {
    [
        paths::GENERATIONS,
        paths::UNSAVED_GENERATIONS,
        paths::LAST_GOOD_CONFIG,
    ]
    .map(|path| {
        std::fs::metadata(path)
            .ok()
            .map(|found| (found.ino(), found.ctime(), found.ctime_nsec()))
    })
}

pub fn lock(wait: Span, progress: &dyn Progress) -> Result<Lock> {
    Lock::transient(paths::CONFIG_LOCK, wait, progress)
}

pub fn clock(root: &Root) -> Clock {
    Clock {
        now: text::now(),
        boot_id: host::boot_id(root),
        uptime_seconds: host::uptime_seconds(root).unwrap_or(u64::MAX),
    }
}

fn caught_up(
    root: &Root,
    mut all: Generations,
    parse: fn(&str, Option<&str>) -> Result<Config>,
) -> Generations {
    if all.pending.is_some() {
        return all;
    }
    let text = root.bytes(paths::LAST_GOOD_CONFIG).map(String::from_utf8);
    match text {
        Err(error) if error.kind() == ErrorKind::NotFound => all.current = None,
        Ok(Ok(text)) => {
            if let Ok(last_good) = parse(&text, (!text.is_empty()).then_some(paths::CONFIG)) {
                all.catch_up(&last_good, text::now());
            }
        }
        _ => {}
    }
    all
}

pub fn load(root: &Root) -> Result<Generations> {
    if let Ok(Some(unsaved)) = state_file::load(root, paths::UNSAVED_GENERATIONS) {
        return Ok(unsaved);
    }
    Ok(caught_up(
        root,
        state_file::load(root, paths::GENERATIONS)?.unwrap_or_default(),
        // Only an older release keeps a last good file that the record lacks.
        Config::parse_as_of_2_1,
    ))
}

/// Goes on from the last good configuration if the record cannot be read. Another file may then be
/// a change that was never confirmed, so it stays out of force.
pub fn recover(root: &Root) -> Generations {
    load(root).unwrap_or_else(|error| {
        let mut all = caught_up(root, Generations::default(), Config::parse);
        if let (Some(current), Ok(file)) = (all.current(), Config::load(root, None))
            && !current.says_the_same(&file)
        {
            let reason = format!(
                "{} may be a change that was not confirmed: {error}",
                paths::CONFIG
            );
            all.rejected = Some(Rejected {
                digest: file.digest(),
                reason,
                is_final: false,
            });
        }
        all
    })
}

fn mode_of(all: &Generations) -> u32 {
    let mut generations = all
        .kept
        .iter()
        .chain(all.pending.iter().map(|pending| &pending.new));
    if generations.any(|generation| generation.is_private) {
        files::PRIVATE
    } else {
        files::PUBLIC
    }
}

fn save_last_good(all: &Generations) -> Result<()> {
    let Some(current) = all.current().filter(|_| all.pending.is_none()) else {
        return Ok(());
    };
    let mode = if current.is_private {
        files::PRIVATE
    } else {
        files::PUBLIC
    };
    let has_mode =
        std::fs::metadata(paths::LAST_GOOD_CONFIG).is_ok_and(|found| found.mode() & 0o777 == mode);
    if has_mode && files::holds(paths::LAST_GOOD_CONFIG, current.text.as_bytes()) {
        return Ok(());
    }
    files::write(paths::LAST_GOOD_CONFIG, mode, &current.text)
}

pub fn save(all: &Generations) -> Result<()> {
    // A power cut between the two must leave a change pending or unmade, and never make it proven.
    if all.unproven.is_none() {
        save_last_good(all)?;
    }
    state_file::set_aside_if_damaged::<Generations>(paths::GENERATIONS)?;
    state_file::save_with_mode(paths::GENERATIONS, mode_of(all), all)?;
    save_last_good(all)?;
    // With this copy, a change reverts whatever becomes of the one on the disk.
    if all.pending.is_some() && save_until_boot(all).is_ok() {
        return Ok(());
    }
    files::remove(paths::UNSAVED_GENERATIONS)
}

/// For going back, which a full disk must not stop. The disk still says that the change is pending,
/// so a reboot takes it back too.
pub fn save_until_boot(all: &Generations) -> Result<()> {
    state_file::save_with_mode(paths::UNSAVED_GENERATIONS, mode_of(all), all)
}

pub fn save_if_changed(all: &Generations) -> Result<()> {
    let stored = state_file::load(&Root::live(), paths::GENERATIONS);
    if stored.is_ok_and(|stored| stored.as_ref() == Some(all)) {
        return save_last_good(all);
    }
    save(all)
}
