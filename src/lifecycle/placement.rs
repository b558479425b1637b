//! Gets one package onto the host whole, whatever the scripts of the package before it do.

use super::session::Session;
use super::{service, vendor};
use crate::package::VerifiedPackage;
use crate::package::manager::{Installed, Turn};
use crate::state::journal::UnitState;
use crate::sys::files;
use crate::types::{Error, Result, paths, text};

/// What is wrong with the installed package, if anything.
pub fn flaw(installed: &Installed) -> Option<String> {
    let missing = installed.missing_files();
    match (&installed.unfinished, missing.len()) {
        (Some(state), _) => Some(format!("the package is {state}")),
        (None, 0) => None,
        (None, 1) => Some(format!("{} is missing", missing[0].display())),
        (None, more) => Some(format!(
            "{} and {} are missing",
            missing[0].display(),
            text::count(more - 1, "other file")
        )),
    }
}

fn verified(session: &Session, package: &VerifiedPackage) -> Result<Installed> {
    let version = &package.identity.version;
    let failure = |cause: String| Error::failed(format!("after installing {version}, {cause}"));
    let installed = session
        .manager
        .installed()?
        .ok_or_else(|| failure("the package is not listed".into()))?;
    let other_version =
        (installed.version() != version).then(|| format!("{} is listed", installed.version()));
    other_version
        .or_else(|| flaw(&installed))
        .map_or(Ok(installed), |cause| Err(failure(cause)))
}

pub struct Placement<'a> {
    pub package: &'a VerifiedPackage,
    pub unit: UnitState,
    /// The unit of the package that is leaving.
    pub old_unit: Option<&'a str>,
    /// False for a first installation or a repair.
    pub replaces_another: bool,
    /// Remove what is there if it cannot be replaced: going back has nothing else to try.
    pub insist: bool,
}

/// Returns the installed package and its unit.
pub fn place(
    session: &Session,
    turn: &Turn,
    placement: &Placement,
) -> Result<(Installed, Option<&'static str>)> {
    let Placement {
        package,
        unit,
        old_unit,
        replaces_another,
        insist,
    } = *placement;
    let manager = session.manager;
    let replaces_ours = !replaces_another
        || manager
            .installed()
            .is_ok_and(|old| old.is_none_or(|old| old.ours));
    if !package.ours && files::is_present(paths::BINARY) {
        files::copy("/proc/self/exe", paths::SPARE_BINARY, files::EXECUTABLE)?;
    }
    let state = format!(
        "{} {}",
        if unit.enabled { "enabled" } else { "disabled" },
        if unit.active { "active" } else { "stopped" }
    );
    let install = || manager.install(turn, package, &[("RDMA_AGENT_UNIT_STATE", &state)]);

    session
        .progress
        .step(&format!("installing {}", package.identity.file_name()));
    let first_try = match install() {
        Err(error) if !insist => return Err(error),
        tried => tried.and_then(|()| verified(session, package)),
    };
    let installed = first_try.or_else(|error| {
        session
            .progress
            .step(&format!("{error}; installing it afresh"));
        // A vendor's removal script runs after the new files are there, on a reinstall too.
        if insist || !(replaces_ours && package.ours) {
            manager.remove(turn, false, &[])?;
        }
        install().and_then(|()| verified(session, package))
    })?;

    if !installed.ours {
        service::reload_units()?;
    }
    let new_unit = vendor::unit_of(&installed)?;
    // Only now that its file is gone, so that no ExecStop of it can undo the network.
    if let Some(old_unit) = old_unit.filter(|old| Some(*old) != new_unit) {
        service::disable(old_unit)?;
        service::stop(old_unit)?;
    }
    Ok((installed, new_unit))
}
