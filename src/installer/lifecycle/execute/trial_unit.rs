//! Starts and ends the unit that watches a trial. The caller holds the lifecycle's lock.

use super::unit;
use crate::host::distro::Format;
use crate::installer::lifecycle::journal::Release;
use crate::installer::lifecycle::resolve::cache;
use crate::installer::lifecycle::trial::Trial;
use crate::installer::package;
use crate::sys::systemd::{Unit, systemctl};
use crate::sys::{Root, files, own_copy};
use crate::types::{Context, Result, Span, Version, paths};
use std::path::Path;

fn launch(program: &Path, format: Format) -> Result<()> {
    let text = format!(
        "[Unit]
Description=Take a new rdma-agent back if it keeps crashing or hangs
StartLimitIntervalSec=0
IgnoreOnIsolate=yes

[Service]
Type=notify
ExecStart={} watch-trial --package-format {}
TimeoutStartSec=30
Restart=on-failure
RestartSec=5
",
        program.display(),
        format.name()
    );
    // Where /etc takes no more writes, going back would fail too. A watcher until the next boot is the best there is.
    unit::write_own(paths::TRIAL_UNIT, &text, Some("multi-user.target"))
        .or_else(|_| files::write(paths::TRIAL_UNIT_UNTIL_BOOT, files::PUBLIC, &text))?;
    unit::reload()?;
    systemctl(&["restart", paths::TRIAL_UNIT]).map(drop)
}

/// Returns whether this process is the watcher, which must not stop itself halfway.
fn stop_unless_own() -> Result<bool> {
    if Unit::query(paths::TRIAL_UNIT)?.main_pid == std::process::id() {
        return Ok(true);
    }
    unit::stop(paths::TRIAL_UNIT).map(|()| false)
}

/// The watcher is the program of the `old` release, which has proved itself. Before 2.2.0 that cannot watch.
pub fn start(version: &Version, length: Span, old: &Release, format: Format) -> Result<()> {
    let is_own = stop_unless_own()?;
    Trial::new(version.clone(), length, crate::host::boot_id(&Root::live())).save()?;
    if is_own {
        return Ok(());
    }
    let keep = |program: Vec<u8>| {
        own_copy::keep(&program, &paths::WATCHERS.map(Into::into), |copy| {
            launch(copy, format)
        })
    };
    let old_program = || package::binary_of(cache::package_of(old, format)?.path(), format);
    if old.ours && !old.version.is_before(2, 2) && old_program().and_then(keep).is_ok() {
        return Ok(());
    }
    keep(own_copy::this_program()?)
        .map(drop)
        .cannot("start the trial's watcher")
}

pub fn end() -> Result<()> {
    if !files::is_present(paths::TRIAL) && !unit::has_own(paths::TRIAL_UNIT) {
        return Ok(());
    }
    stop_unless_own()?;
    files::remove(paths::UNSAVED_TRIAL)?;
    files::remove(paths::TRIAL)?;
    files::remove(paths::TRIAL_UNIT_UNTIL_BOOT)?;
    unit::remove_own(paths::TRIAL_UNIT)?;
    for copy in paths::WATCHERS {
        own_copy::remove(copy.as_ref());
    }
    unit::reload()
}
