//! Asks the package manager, systemd and the checker about the installed package. It changes
//! nothing.

use crate::installer::lifecycle::health::{Check, Health};
use crate::installer::lifecycle::host_state::Present;
use crate::installer::lifecycle::journal::Journal;
use crate::installer::lifecycle::vendor;
use crate::installer::package::manager::{Installed, PackageManager};
use crate::sys::{self, Root, files, process::Program, systemd, systemd::Unit};
use crate::types::{Result, paths, text};
use std::time::Duration;

pub const CHECKER_DEADLINE: Duration = Duration::from_secs(60);

/// The installed package and how it is doing.
pub fn present(manager: &dyn PackageManager) -> Result<Option<Present>> {
    // Where the checker is, a package is likely, so all three are asked at the same time.
    let ask_early = || {
        if !files::is_present(paths::CHECKER) {
            return None;
        }
        Some(ask())
    };
    let (answers, installed) = sys::side_by_side(ask_early, || manager.installed());
    let Some(package) = installed? else {
        return Ok(None);
    };
    Ok(Some(Present {
        health: health_from(&package, answers.unwrap_or_else(ask))?,
        flaw: flaw(&package).or_else(|| changed_program(manager, &package)),
        hold: manager.hold(&package),
        package,
    }))
}

pub fn health(package: &Installed) -> Result<Health> {
    health_from(package, ask())
}

/// What is wrong with the installed package, if anything.
pub fn flaw(package: &Installed) -> Option<String> {
    if let Some(state) = &package.unfinished {
        return Some(format!("the package is {state}"));
    }
    match package.missing_files().as_slice() {
        [] => None,
        [only] => Some(format!("{} is missing", only.display())),
        [first, others @ ..] => Some(format!(
            "{} and {} are missing",
            first.display(),
            text::count(others.len(), "other file")
        )),
    }
}

fn changed_program(manager: &dyn PackageManager, package: &Installed) -> Option<String> {
    let is_known = Journal::load(&Root::live()).is_ok_and(|journal| journal.knows_the_program());
    (package.ours && !is_known && manager.has_changed_program())
        .then(|| format!("{} has been changed", paths::BINARY))
}

fn ask() -> (Result<Unit>, Option<Check>) {
    // In an image, the checker would judge the builder's network.
    sys::side_by_side(
        || Unit::query(paths::UNIT),
        || systemd::is_running().then(run_checker),
    )
}

fn health_from(
    package: &Installed,
    (our_unit, check): (Result<Unit>, Option<Check>),
) -> Result<Health> {
    let our_unit = our_unit?;
    let unit = vendor::unit_of(package)?;
    let service = match unit {
        Some(paths::UNIT) => our_unit,
        Some(other) => Unit::query(other)?,
        None => Unit::default(),
    };
    if package.is_legacy() {
        let check = check.filter(|_| files::is_present(paths::CHECKER));
        return Ok(Health::of_one_shot(unit, service, check));
    }
    Ok(Health::new(unit, service, check))
}

fn run_checker() -> Check {
    let failure = |summary| Check {
        passed: false,
        exit: None,
        summary,
    };
    if !files::is_present(paths::CHECKER) {
        return failure(format!("{} is missing", paths::CHECKER));
    }
    let checker = Program::new(paths::CHECKER).timeout(CHECKER_DEADLINE);
    let output = match checker.output() {
        Ok(output) => output,
        Err(error) => return failure(error.message),
    };
    let summary = match output.stdout.lines().rfind(|line| !line.trim().is_empty()) {
        Some(last_line) => last_line.trim().chars().take(300).collect(),
        None => output.complaint(),
    };
    Check {
        passed: output.succeeded(),
        exit: output.code,
        summary,
    }
}
