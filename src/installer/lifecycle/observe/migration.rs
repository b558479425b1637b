//! Reads what a vendor's agent has set up: the live settings, the firmware's congestion
//! algorithm, and its scripts, which are never run. It changes nothing.

use crate::agent::config::{self, Config};
use crate::agent::engine::{self, capture};
use crate::installer::lifecycle::host_state::{LiveSettings, Present, VendorState};
use crate::installer::lifecycle::journal::Release;
use crate::installer::lifecycle::request::Choices;
use crate::installer::lifecycle::session::Session;
use crate::installer::lifecycle::vendor;
use crate::installer::package::manager::Installed;
use crate::script_import::{Import, Script};
use crate::sys::{self, Root, files, systemd, systemd::Unit};
use crate::types::{Error, Result, paths};
use std::collections::BTreeSet;
use std::path::PathBuf;

pub fn state(
    session: &Session,
    choices: &Choices,
    old: &Present,
    new: &Release,
) -> Result<VendorState> {
    let mut state = VendorState::default();
    let is_legacy = old.package.is_legacy();
    if is_legacy {
        state.retirable_hook = vendor::retirable_hook().map(Into::into);
        state.left_alone = vendor::left_alone(old.health.unit);
    }
    if !new.ours {
        return Ok(state);
    }
    state.lacks_root = !sys::is_root();

    let unit = finished_unit(session, old)?;
    let given = match &choices.config {
        Some(config) => config.clone(),
        None => Config::load(&Root::live(), None)?,
    };
    state.given_origin = given.origin.clone();
    let one_shot_failed = is_legacy && unit.active_state == "failed";
    if systemd::is_running() && !one_shot_failed {
        if !is_legacy {
            (state.programmable, state.unreadable_firmware) =
                capture::programmable_algorithms(&given)?;
        }
        state.live = Some(live_settings(session, &given, &unit)?);
    }
    if is_legacy || choices.import_scripts {
        state.scripts = read_scripts(&old.package);
    }
    Ok(state)
}

/// The old unit, once it has done its work for this boot.
fn finished_unit(session: &Session, old: &Present) -> Result<Unit> {
    let Some(name) = old.health.unit.filter(|_| systemd::is_running()) else {
        return Ok(old.health.service.clone());
    };
    if old.health.service.has_job {
        let message = format!("waiting for {name} to finish its work");
        session.progress.step(&message);
    }
    match Unit::once_settled(name, session.options.wait)? {
        Some(unit) => Ok(unit),
        None => Err(Error::temporary(format!(
            "{name} is still starting, so its settings cannot be captured yet"
        ))
        .hint("run the command again later, or raise --wait")),
    }
}

fn live_settings(session: &Session, given: &Config, unit: &Unit) -> Result<LiveSettings> {
    let captured = capture::capture(given)?;
    let mut live = LiveSettings {
        config: Config::parse(&captured.text, Some("the live settings"))?,
        found_settings: captured.found_settings,
        differs_from_defaults: !captured.unmanaged.is_empty(),
        unit_is_active: unit.is_active(),
        changes: Vec::new(),
        managed_keys: Vec::new(),
    };
    if given.origin.is_none() {
        return Ok(live);
    }
    let options = engine::Options {
        may_create_folders: session.may_write(),
        ..engine::Options::default()
    };
    for item in engine::preview(&Root::live(), given, options)?.items {
        if item.action.is_some() {
            let change = format!("{}: {} becomes {}", item.label(), item.found, item.wanted);
            live.changes.push(change);
        }
    }
    for value in given.effective() {
        if !value.value.is_null() {
            live.managed_keys.push(value.key);
        }
    }
    Ok(live)
}

fn read_scripts(package: &Installed) -> Import {
    let owned = package.files.iter().map(|file| file.path.clone());
    let candidates: BTreeSet<PathBuf> = owned
        .chain(files::tree(paths::SYSOP_DIR))
        .filter(|path| path.is_file())
        .collect();
    let mut scripts = Vec::new();
    for path in candidates {
        let Ok(text) = files::read_text(&path, config::MAX_FILE) else {
            continue;
        };
        let first_line = text.lines().next().unwrap_or_default();
        let names_a_shell = first_line.starts_with("#!") && first_line.contains("sh");
        if names_a_shell || path.extension().is_some_and(|kind| kind == "sh") {
            let name = path.to_string_lossy().into();
            scripts.push(Script { name, text });
        }
    }
    Import::of(&scripts)
}
