//! Puts a unit into the state that the operator had it in, and watches it come up.

use crate::state::journal::UnitState;
use crate::sys::files;
use crate::sys::systemd::{self, Unit, systemctl};
use crate::types::{Error, Exit, Result, Span};
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub const RUNNING: UnitState = UnitState {
    enabled: true,
    active: true,
};
const START_DEADLINE: Span = Span::seconds(120);
const POLL: Duration = Duration::from_millis(25);

/// A failed service counts as wanted: nobody chose that. `is_one_shot` is a unit that may rest when done.
pub fn wanted_state(unit: &Unit, is_one_shot: bool) -> UnitState {
    match unit {
        _ if unit.is_masked() => UnitState {
            enabled: false,
            active: false,
        },
        _ if unit.file_state.is_empty() => RUNNING,
        _ => UnitState {
            enabled: unit.is_enabled(),
            active: !unit.is_stopped() || (is_one_shot && unit.is_enabled()),
        },
    }
}

/// Why the unit is not to be started, if there is a reason.
pub fn reason_to_rest(name: &str, unit: &Unit, wanted: UnitState) -> Option<String> {
    let reason = match () {
        () if unit.is_masked() => "it is masked",
        () if !systemd::is_running() && wanted.enabled => {
            "systemd is not running; it is enabled and starts at the next boot"
        }
        () if !wanted.active && !wanted.enabled => "it was disabled",
        () if !wanted.active || !systemd::is_running() => "it was stopped",
        () if systemd::start_is_forbidden(name) => "policy-rc.d forbids it",
        () => return None,
    };
    Some(format!("{name} was not started: {reason}."))
}

/// Waits until the unit has no job and is not on its way up.
pub fn wait_until_settled(name: &str, patience: Span) -> Result<Option<Unit>> {
    let deadline = Instant::now() + patience.0;
    loop {
        let unit = Unit::query(name)?;
        if unit.sub_state.starts_with("auto-restart")
            || !(unit.has_job || unit.active_state == "activating")
        {
            return Ok(Some(unit));
        }
        if Instant::now() >= deadline {
            return Ok(None);
        }
        std::thread::sleep(POLL);
    }
}

fn down(name: &str, how: &str) -> Error {
    Error::new(Exit::NeedsPerson, format!("{name} {how}"))
        .hint(format!("`journalctl -u {name}` shows why"))
}

fn restart(name: &str) -> Result<Unit> {
    // A vendor's unit may have a start limit. Nothing to reset is an error too, and harmless.
    let _ = systemctl(&["reset-failed", name]);
    systemctl(&["restart", "--no-block", name])
        .map_err(|error| down(name, &format!("did not start: {error}")))?;
    match wait_until_settled(name, START_DEADLINE)? {
        Some(unit) if unit.is_active() => Ok(unit),
        Some(unit) => Err(down(
            name,
            &format!("did not start: it is {}", unit.describe()),
        )),
        None => Err(down(
            name,
            &format!("did not start within {START_DEADLINE}"),
        )),
    }
}

fn watch(name: &str, started: &Unit, time: Span) -> Result<()> {
    let end = Instant::now() + time.0;
    while Instant::now() < end {
        std::thread::sleep(POLL * 4);
        let unit = Unit::query(name)?;
        if !unit.is_active() || unit.main_pid != started.main_pid {
            return Err(down(name, "started and then ended"));
        }
    }
    Ok(())
}

/// Returns why it was not started, if it was not.
pub fn bring_up(
    name: &str,
    wanted: UnitState,
    force_restart: bool,
    settle: Span,
) -> Result<Option<String>> {
    let mut unit = Unit::query(name)?;
    if !unit.is_masked() && unit.is_enabled() != wanted.enabled {
        systemctl(&[if wanted.enabled { "enable" } else { "disable" }, name])?;
    }
    if let Some(reason) = reason_to_rest(name, &unit, wanted) {
        // A vendor's script starts its unit without asking.
        if !wanted.active && !unit.is_masked() && !unit.is_stopped() {
            systemctl(&["stop", name])?;
        }
        return Ok(Some(reason));
    }
    if force_restart || !unit.is_active() || unit.runs_replaced_binary() {
        unit = restart(name)?;
    }
    watch(name, &unit, settle).map(|()| None)
}

pub fn reload_units() -> Result<()> {
    if systemd::is_running() {
        systemctl(&["daemon-reload"]).map(drop)
    } else {
        Ok(())
    }
}

/// Also for a unit whose file is gone.
pub fn stop(name: &str) -> Result<()> {
    if systemd::is_running() && !Unit::query(name)?.is_stopped() {
        let stopped = systemctl(&["stop", name]);
        let _ = systemctl(&["reset-failed", name]);
        if !Unit::query(name)?.is_stopped() {
            stopped?;
        }
    }
    Ok(())
}

/// The links that enable a unit.
pub fn links(name: &str) -> Vec<PathBuf> {
    let folders = files::entries("/etc/systemd/system").into_iter();
    let wants = folders.filter(|folder| {
        folder
            .extension()
            .is_some_and(|kind| kind == "wants" || kind == "requires")
    });
    wants
        .map(|folder| folder.join(name))
        .filter(|link| link.is_symlink())
        .collect()
}

/// `systemctl disable` cannot do this once the unit's file is gone.
pub fn disable(name: &str) -> Result<()> {
    links(name).into_iter().try_for_each(files::remove)
}
