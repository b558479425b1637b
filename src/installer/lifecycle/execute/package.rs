//! Gets one package onto the host whole, through dpkg or rpm, whatever the scripts of the
//! package before it do.

use crate::installer::lifecycle::observe;
use crate::installer::lifecycle::step::{Fingerprint, OnFailure, OnIncomplete, Placement};
use crate::installer::package::VerifiedPackage;
use crate::installer::package::manager::{Installed, PackageLock, PackageManager, Purge};
use crate::sys::files;
use crate::types::{Error, Progress, Result, paths};

pub fn changed_meanwhile() -> Error {
    Error::temporary("another program has changed the package meanwhile")
        .hint("run the command again")
}

pub fn require_same(manager: &dyn PackageManager, observed: &Fingerprint) -> Result<()> {
    match manager.installed()? {
        Some(now) if now.identity == observed.identity && now.unfinished == observed.unfinished => {
            Ok(())
        }
        _ => Err(changed_meanwhile()),
    }
}

pub fn keep_spare_binary() -> Result<()> {
    if files::is_present(paths::BINARY) {
        files::copy("/proc/self/exe", paths::SPARE_BINARY, files::EXECUTABLE)?;
    }
    Ok(())
}

pub fn spare_binary_note() -> Option<String> {
    if !files::is_present(paths::SPARE_BINARY) || files::is_present(paths::BINARY) {
        return None;
    }
    Some(format!(
        "The vendor's package has no {}, so a copy is kept at {}.",
        paths::BINARY,
        paths::SPARE_BINARY
    ))
}

fn require_whole(manager: &dyn PackageManager, package: &VerifiedPackage) -> Result<Installed> {
    let version = &package.identity.version;
    let failure = |cause: String| Error::failed(format!("after installing {version}, {cause}"));
    let Some(installed) = manager.installed()? else {
        return Err(failure("the package is not listed".into()));
    };
    if installed.version() != version {
        return Err(failure(format!("{} is listed", installed.version())));
    }
    if let Some(flaw) = observe::package::flaw(&installed) {
        return Err(failure(flaw));
    }
    Ok(installed)
}

pub fn install(
    manager: &dyn PackageManager,
    lock: &PackageLock,
    package: &VerifiedPackage,
    placement: &Placement,
    progress: &dyn Progress,
) -> Result<Installed> {
    let unit = placement.unit;
    let unit_state = format!(
        "{} {}",
        if unit.enabled { "enabled" } else { "disabled" },
        if unit.active { "active" } else { "stopped" }
    );
    let variables = [("RDMA_AGENT_UNIT_STATE", unit_state.as_str())];

    progress.step(&format!("installing {}", package.identity.file_name()));
    let (error, remove_first) = match manager.install(lock, package, &variables) {
        Err(error) if placement.on_failure == OnFailure::Stop => return Err(error),
        Err(error) => (error, true),
        Ok(()) => match require_whole(manager, package) {
            Ok(installed) => return Ok(installed),
            Err(error) => (
                error,
                placement.on_incomplete == OnIncomplete::RemoveAndRetry,
            ),
        },
    };
    progress.step(&format!("{error}; installing it afresh"));
    if remove_first {
        manager.remove(lock, Purge::No, &[])?;
    }
    manager.install(lock, package, &variables)?;
    require_whole(manager, package)
}
