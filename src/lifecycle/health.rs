//! A host is healthy when the unit is active and the checker path exits 0, whoever made the package.

use super::vendor;
use crate::package::manager::{Installed, PackageManager};
use crate::sys::{self, files, process::Program, systemd::Unit};
use crate::types::{Result, paths};
use serde::Serialize;
use std::time::Duration;

const CHECKER_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Serialize)]
pub struct Check {
    pub passed: bool,
    pub exit: Option<i32>,
    /// The last line that the checker printed.
    pub summary: String,
}

impl Check {
    pub fn run() -> Self {
        let failure = |summary| Self {
            passed: false,
            exit: None,
            summary,
        };
        if !files::is_present(paths::CHECKER) {
            return failure(format!("{} is missing", paths::CHECKER));
        }
        match Program::new(paths::CHECKER)
            .timeout(CHECKER_DEADLINE)
            .output()
        {
            Err(error) => failure(error.message),
            Ok(output) => {
                let last_line = output.stdout.lines().rfind(|line| !line.trim().is_empty());
                let summary = last_line.map_or_else(
                    || output.complaint(),
                    |line| line.trim().chars().take(300).collect(),
                );
                Self {
                    passed: output.succeeded(),
                    exit: output.code,
                    summary,
                }
            }
        }
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Health {
    pub healthy: bool,
    /// `None` for a 1.0.x package that owns no unit.
    pub unit: Option<&'static str>,
    pub service: Unit,
    /// `None` for a 1.0.x package without a checker.
    pub check: Option<Check>,
}

fn ask() -> (Result<Unit>, Check) {
    sys::side_by_side(|| Unit::query(paths::UNIT), Check::run)
}

impl Health {
    fn new(installed: &Installed, (own_unit, check): (Result<Unit>, Check)) -> Result<Self> {
        let own_unit = own_unit?;
        let (unit, service) = match vendor::unit_of(installed)? {
            Some(paths::UNIT) => (Some(paths::UNIT), own_unit),
            other => (
                other,
                other.map(Unit::query).transpose()?.unwrap_or_default(),
            ),
        };
        let check = Some(check)
            .filter(|_| !vendor::is_legacy(installed) || files::is_present(paths::CHECKER));
        Ok(Self {
            healthy: service.is_active() && check.as_ref().is_none_or(|check| check.passed),
            unit,
            service,
            check,
        })
    }

    pub fn of(installed: &Installed) -> Result<Self> {
        Self::new(installed, ask())
    }

    pub fn check_passed(&self) -> bool {
        self.check.as_ref().is_some_and(|check| check.passed)
    }

    pub fn failed_check(&self) -> Option<&Check> {
        self.check.as_ref().filter(|check| !check.passed)
    }
}

/// The installed package and how it is doing.
pub fn observe(manager: &dyn PackageManager) -> Result<Option<(Installed, Health)>> {
    // With the checker there a package is likely, so the questions need not wait for the answer to that.
    let ask_early = || files::is_present(paths::CHECKER).then(ask);
    let (answers, installed) = sys::side_by_side(ask_early, || manager.installed());
    let Some(installed) = installed? else {
        return Ok(None);
    };
    let health = Health::new(&installed, answers.unwrap_or_else(ask))?;
    Ok(Some((installed, health)))
}
