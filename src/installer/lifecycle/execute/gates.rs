//! Watches the service and the checker after a change. It changes nothing.

use super::unit;
use crate::agent::change;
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

fn lost_by_pings(before: &RestorePoint) -> Option<String> {
    if before
        .pings_before
        .paths
        .iter()
        .all(|path| path.is_silent())
    {
        return None;
    }
    let pings =
        observe::faults::own_view(None).and_then(|config| change::pings(&config, &config, None));
    pings.map_or_else(
        |error| Some(error.message),
        |pings| gate::what_pings_lost(before, pings.run()),
    )
}

pub fn require_nothing_worse(
    package: &Installed,
    before: &RestorePoint,
    patience: Span,
) -> Result<Health> {
    let deadline = Instant::now() + patience.0;
    loop {
        let health = observe::package::health(package)?;
        let by_checker = health.failed_check().and_then(|check| {
            gate::what_got_worse(before, &observe::faults::complaint(package), &check.summary)
        });
        let Some(reason) = by_checker.or_else(|| lost_by_pings(before)) else {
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
