//! Enables, starts and stops units, through `systemctl` and the links in /etc/systemd/system.

use crate::installer::lifecycle::journal::UnitState;
use crate::installer::lifecycle::step::Restart;
use crate::installer::lifecycle::{observe, unit_state};
use crate::sys::files;
use crate::sys::systemd::{self, Unit, systemctl};
use crate::types::{Error, Exit, Result, Span, paths};
use std::path::Path;

const OWN_UNITS: &str = "/etc/systemd/system";
const START_DEADLINE: Span = Span::seconds(120);

pub enum Started {
    Running(String, Unit),
    /// Holds a sentence that says why not.
    No(String),
}

pub fn is_down(name: &str, how: &str) -> Error {
    Error::new(Exit::NeedsPerson, format!("{name} {how}"))
        .hint(format!("`journalctl -u {name}` shows why"))
}

fn restart_and_wait(name: &str) -> Result<Unit> {
    // A vendor's unit may have a start limit. Nothing to reset is an error too, and harmless.
    let _ = systemctl(&["reset-failed", name]);
    if let Err(error) = systemctl(&["restart", "--no-block", name]) {
        return Err(is_down(name, &format!("did not start: {error}")));
    }
    let how = match Unit::once_settled(name, START_DEADLINE)? {
        Some(unit) if unit.is_active() => return Ok(unit),
        Some(unit) => format!("did not start: it is {}", unit.describe()),
        None => format!("did not start within {START_DEADLINE}"),
    };
    Err(is_down(name, &how))
}

pub fn ensure_state(
    name: &str,
    wanted: UnitState,
    restart: Restart,
    was_running: bool,
) -> Result<Started> {
    let mut unit = Unit::query(name)?;
    let mut linked = Ok(());
    if !unit.is_masked() && unit.is_enabled() != wanted.enabled {
        // A link that cannot be made must not keep the service down, so this fails last.
        linked = systemctl(&[if wanted.enabled { "enable" } else { "disable" }, name]).map(drop);
    }
    let policy = if was_running {
        unit_state::StartPolicy::Allowed
    } else {
        observe::host::start_policy(name)
    };
    if let Some(reason) = unit_state::why_not_started(name, &unit, wanted, policy) {
        // A vendor's script starts its unit without asking.
        if !wanted.active && !unit.is_masked() && !unit.is_stopped() {
            systemctl(&["stop", name])?;
        }
        return linked.map(|()| Started::No(reason));
    }
    if restart == Restart::Always || !unit.is_active() || unit.runs_replaced_binary() {
        unit = restart_and_wait(name)?;
    }
    linked.map(|()| Started::Running(name.into(), unit))
}

/// A change of package may have to stop the service, and could then not start it again.
pub fn require_restartable(name: &str) -> Result<()> {
    let unit = Unit::query(name)?;
    let why = match (unit.is_masked(), unit.refuses_start) {
        _ if !unit.is_active() => return Ok(()),
        (true, _) => "is masked",
        (_, true) => "has RefuseManualStart=yes",
        _ => return Ok(()),
    };
    Err(Error::failed(format!(
        "{name} runs but {why}, so it could not be started again; nothing was changed"
    ))
    .hint("lift that, or stop the service, and run the same command again"))
}

pub fn reload() -> Result<()> {
    if systemd::is_running() {
        systemctl(&["daemon-reload"])?;
    }
    Ok(())
}

/// Works also for a unit whose file is gone.
pub fn stop(name: &str) -> Result<()> {
    if !systemd::is_running() || Unit::query(name)?.is_stopped() {
        return Ok(());
    }
    let stopping = systemctl(&["stop", name]);
    let _ = systemctl(&["reset-failed", name]);
    if !Unit::query(name)?.is_stopped() {
        stopping?;
    }
    Ok(())
}

/// Removes the links itself, as `systemctl disable` cannot once the unit's file is gone.
pub fn disable(name: &str) -> Result<()> {
    for link in systemd::enabling_links(name) {
        files::remove(link)?;
    }
    Ok(())
}

pub fn retire(name: &str) -> Result<()> {
    disable(name)?;
    stop(name)
}

/// Writes a unit that no package owns, so that it outlives a change of package. `wanted_by` enables it.
pub fn write_own(name: &str, text: &str, wanted_by: Option<&str>) -> Result<()> {
    let file = Path::new(OWN_UNITS).join(name);
    let install = wanted_by.map_or(String::new(), |target| {
        format!("\n[Install]\nWantedBy={target}\n")
    });
    files::write(
        &file,
        files::PUBLIC,
        format!("# {}.\n{text}{install}", paths::WRITTEN_BY_US),
    )?;
    let Some(target) = wanted_by else {
        return Ok(());
    };
    let folder = Path::new(OWN_UNITS).join(format!("{target}.wants"));
    files::create_dir(&folder)?;
    files::replace_with_link(&folder.join(name), &file)
}

pub fn has_own(name: &str) -> bool {
    files::is_present(Path::new(OWN_UNITS).join(name))
}

pub fn remove_own(name: &str) -> Result<()> {
    disable(name)?;
    files::remove(Path::new(OWN_UNITS).join(name))
}
