//! Watches the service and the checker after a change. It changes nothing.

use super::unit;
use crate::agent::engine::Published;
use crate::installer::lifecycle::health::Health;
use crate::installer::lifecycle::journal::RestorePoint;
use crate::installer::lifecycle::{gate, observe};
use crate::installer::package::manager::Installed;
use crate::sys::systemd::Unit;
use crate::types::{Error, Result, Span, paths};
use std::time::{Duration, Instant};

const SERVICE_POLL: Duration = Duration::from_millis(100);
const CHECK_POLL: Duration = Duration::from_millis(500);

pub fn watch_service(name: &str, started: &Unit, time: Span) -> Result<()> {
    let end = Instant::now() + time.0;
    while Instant::now() < end {
        std::thread::sleep(SERVICE_POLL);
        let unit = Unit::query(name)?;
        if !unit.is_active() || unit.main_pid != started.main_pid {
            return Err(unit::is_down(name, "started and then ended"));
        }
    }
    Ok(())
}

pub fn require_config_in_force() -> Result<()> {
    match Published::of_running_service().and_then(|service| service.config_error) {
        Some(refusal) => Err(Error::failed(refusal)),
        None => Ok(()),
    }
}

/// The health once the check passes, or when the time is up.
pub fn wait_for_check(package: &Installed, patience: Span) -> Result<Health> {
    let deadline = Instant::now() + patience.0;
    loop {
        let health = observe::package::health(package)?;
        if health.failed_check().is_none() || Instant::now() >= deadline {
            return Ok(health);
        }
        std::thread::sleep(CHECK_POLL);
    }
}

pub fn require_nothing_worse(
    package: &Installed,
    before: &RestorePoint,
    patience: Span,
) -> Result<Health> {
    let deadline = Instant::now() + patience.0;
    loop {
        let health = observe::package::health(package)?;
        let Some(check) = health.failed_check() else {
            return Ok(health);
        };
        let complaint = observe::faults::complaint(package);
        let Some(reason) = gate::what_got_worse(before, &complaint, &check.summary) else {
            return Ok(health);
        };
        if Instant::now() >= deadline {
            return Err(Error::failed(reason).hint(format!(
                "`journalctl -u {}` shows what that version said",
                paths::UNIT
            )));
        }
        std::thread::sleep(CHECK_POLL);
    }
}
