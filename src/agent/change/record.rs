//! Reads and writes generations.json and last-good.toml. Whoever writes holds the configuration's lock.

use super::generations::{Clock, Generations, Rejected};
use crate::agent::config::Config;
use crate::host;
use crate::sys::{Root, files, state_file};
use crate::types::paths::{CONFIG, GENERATIONS, LAST_GOOD_CONFIG, UNSAVED_GENERATIONS};
use crate::types::{Result, text};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

/// Differs whenever the record has been written since.
pub type Stamp = [Option<(u64, i64, i64)>; 3];

pub fn stamp() -> Stamp {
    [GENERATIONS, UNSAVED_GENERATIONS, LAST_GOOD_CONFIG].map(|path| {
        let found = std::fs::metadata(path).ok()?;
        Some((found.ino(), found.ctime(), found.ctime_nsec()))
    })
}

pub fn clock(root: &Root) -> Clock {
    Clock {
        time: text::now(),
        boot_id: host::boot_id(root),
        uptime_seconds: host::uptime_seconds(root).unwrap_or(u64::MAX),
    }
}

fn catch_up(root: &Root, all: &mut Generations, parse: fn(&str, Option<&str>) -> Result<Config>) {
    match root.bytes(LAST_GOOD_CONFIG).map(String::from_utf8) {
        Err(error) if error.kind() == ErrorKind::NotFound => all.current = None,
        Ok(Ok(text)) => {
            if let Ok(last_good) = parse(&text, (!text.is_empty()).then_some(CONFIG)) {
                all.catch_up(&last_good, text::now());
            }
        }
        _ => {}
    }
}

pub fn load(root: &Root) -> Result<Generations> {
    if let Ok(Some(unsaved)) = state_file::load(root, UNSAVED_GENERATIONS) {
        return Ok(unsaved);
    }
    let mut all: Generations = state_file::load(root, GENERATIONS)?.unwrap_or_default();
    if all.pending.is_none() {
        // Only an older release keeps a last good file that the record lacks.
        catch_up(root, &mut all, Config::parse_as_of_2_1);
    }
    Ok(all)
}

/// Goes on from the last good configuration if the record cannot be read. Another file may then be
/// a change that was never confirmed, so it stays out of force.
pub fn recover(root: &Root) -> Generations {
    load(root).unwrap_or_else(|error| {
        let mut all = Generations::default();
        catch_up(root, &mut all, Config::parse);
        let differs = |file: &Config| all.current().is_some_and(|kept| !kept.says_the_same(file));
        let file = Config::load(root, None).ok().filter(differs);
        all.rejected = file.map(|file| Rejected {
            digest: file.digest(),
            reason: format!("{CONFIG} may be a change that was not confirmed: {error}"),
            is_final: false,
        });
        all
    })
}

fn save_as(path: &str, all: &Generations) -> Result<()> {
    let is_private = all.known().any(|generation| generation.is_private);
    state_file::save_with_mode(path, files::mode(is_private), all)
}

fn save_last_good(all: &Generations) -> Result<()> {
    let Some(current) = all.current().filter(|_| all.pending.is_none()) else {
        return Ok(());
    };
    let mode = files::mode(current.is_private);
    let has_mode = std::fs::metadata(LAST_GOOD_CONFIG).is_ok_and(|old| old.mode() & 0o777 == mode);
    if has_mode && files::holds(LAST_GOOD_CONFIG, current.text.as_bytes()) {
        return Ok(());
    }
    files::write(LAST_GOOD_CONFIG, mode, &current.text)
}

pub fn save(all: &Generations) -> Result<()> {
    // A power cut between the two must leave a change pending or unmade, and never make it proven.
    if all.unproven.is_none() {
        save_last_good(all)?;
    }
    state_file::set_aside_if_damaged::<Generations>(GENERATIONS)?;
    save_as(GENERATIONS, all)?;
    save_last_good(all)?;
    // With this copy, a change reverts whatever becomes of the one on the disk.
    if all.pending.is_some() && save_until_boot(all).is_ok() {
        return Ok(());
    }
    files::remove(UNSAVED_GENERATIONS)
}

/// For going back, which a full disk must not stop. The disk still says that the change is pending,
/// so a reboot takes it back too.
pub fn save_until_boot(all: &Generations) -> Result<()> {
    save_as(UNSAVED_GENERATIONS, all)
}

pub fn save_if_changed(all: &Generations) -> Result<()> {
    let stored = state_file::load(&Root::live(), GENERATIONS);
    if stored.is_ok_and(|stored| stored.as_ref() == Some(all)) {
        return save_last_good(all);
    }
    save(all)
}
