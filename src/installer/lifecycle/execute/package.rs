//! Gets one package onto the host whole, through dpkg or rpm, whatever the scripts of the
//! package before it do.

use crate::installer::lifecycle::observe;
use crate::installer::lifecycle::step::{Fingerprint, OnIncomplete, Placement};
use crate::installer::package::manager::{Installed, PackageLock, PackageManager, Purge};
use crate::installer::package::{self, ProgramFile, VerifiedPackage};
use crate::sys::{decode, files, own_copy};
use crate::types::{Error, Progress, Result, paths};
use std::path::Path;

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
        own_copy::keep(
            &own_copy::this_program()?,
            &paths::SPARE_BINARIES.map(Into::into),
            own_copy::runs,
        )?;
    }
    Ok(())
}

pub fn spare_binary_note() -> Option<String> {
    if files::is_present(paths::BINARY) {
        return None;
    }
    let places = paths::SPARE_BINARIES.map(std::path::PathBuf::from);
    let first = places.iter().find(|path| files::is_present(path))?;
    let mut spare = first.clone();
    if own_copy::runs(first).is_err() {
        spare = own_copy::keep(&own_copy::this_program().ok()?, &places, own_copy::runs).ok()?;
    }
    Some(format!(
        "The vendor's package has no {}, so a copy is kept at {}.",
        paths::BINARY,
        spare.display()
    ))
}

/// The package's program files that the host does not have as they are there.
fn changed_program_files(package: &VerifiedPackage) -> Result<Vec<ProgramFile>> {
    let mut found = Vec::from(package::program_files(package)?);
    found.retain(|(path, _, bytes)| !files::holds(path, bytes));
    Ok(found)
}

pub fn put_program_back(package: &VerifiedPackage) -> Result<()> {
    for (path, mode, bytes) in changed_program_files(package)? {
        if files::write(path, mode, bytes).is_err() {
            return start_stopgap(package);
        }
    }
    if !Path::new(paths::CHECKER).is_symlink() {
        files::create_dir(Path::new(paths::CHECKER).parent().unwrap_or(Path::new("/")))?;
        files::replace_with_link(paths::CHECKER.as_ref(), paths::BINARY.as_ref())?;
    }
    Ok(())
}

/// Lets systemd run the package's program from a copy, until the next boot or change of package.
fn start_stopgap(package: &VerifiedPackage) -> Result<()> {
    let [(_, _, program), (_, _, unit)] = package::program_files(package)?;
    let copy = own_copy::keep(
        &program,
        &paths::STOPGAP_BINARIES.map(Into::into),
        own_copy::runs,
    )?;
    let unit = decode::text(&unit).replace(paths::BINARY, &copy.to_string_lossy());
    files::write(paths::STOPGAP_UNIT, files::PUBLIC, unit)
}

/// Returns whether there was one.
pub fn end_stopgap() -> Result<bool> {
    let Some(copy) = paths::STOPGAP_BINARIES
        .into_iter()
        .find(|copy| files::is_present(copy))
    else {
        return Ok(false);
    };
    files::remove(paths::STOPGAP_UNIT)?;
    files::remove(copy).map(|()| true)
}

/// The installed package, if it is this one and whole. An rpm that fails halfway may have replaced
/// files, and still list the old version. A vendor's files come back from the backup anyway.
pub fn whole_in_place(
    manager: &dyn PackageManager,
    package: &VerifiedPackage,
) -> Option<Installed> {
    let installed = require_whole(manager, package).ok()?;
    let is_same = installed.ours == package.ours
        && (!package.ours
            || changed_program_files(package).is_ok_and(|changed| changed.is_empty()));
    is_same.then_some(installed)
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
    manager.install(lock, package, &variables)?;
    let error = match require_whole(manager, package) {
        Ok(installed) => return Ok(installed),
        Err(error) => error,
    };
    progress.step(&format!("{error}; installing it afresh"));
    // The package manager has just shown that it takes this package, so it can bring it back.
    if placement.on_incomplete == OnIncomplete::RemoveAndRetry {
        manager.remove(lock, Purge::No, &[])?;
    }
    manager.install(lock, package, &variables)?;
    require_whole(manager, package)
}
