//! Watches the service and the checker after a change. It changes nothing.

use super::unit;
use crate::agent::{change, packets::Proof};
use crate::installer::lifecycle::health::Health;
use crate::installer::lifecycle::journal::RestorePoint;
use crate::installer::lifecycle::{gate, observe};
use crate::installer::package::manager::Installed;
use crate::sys::systemd::Unit;
use crate::types::{Error, Result, Span, paths::UNIT};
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

fn require_pings_as_good(pings: &Proof) -> Result<()> {
    if pings.paths.iter().all(|path| path.is_silent()) {
        return Ok(());
    }
    let mut gate = change::Gate::blind(observe::faults::own_view(None)?, None);
    gate.before.pings.clone_from(pings);
    gate.judge_pings(Default::default()).map(drop)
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
        let by_pings = || require_pings_as_good(&before.pings_before).err();
        let Some(error) = by_checker.map(Error::failed).or_else(by_pings) else {
            return Ok(health);
        };
        if Instant::now() >= deadline {
            let hint = format!("`journalctl -u {UNIT}` shows what that version said");
            return Err(Error::failed(error.message).hint(hint));
        }
        std::thread::sleep(CHECK_POLL);
    }
}
