//! How the installed agent is doing, whoever made its package. This module holds data only;
//! `observe::package` asks systemd and the checker.

use crate::sys::systemd::Unit;
use serde::Serialize;

/// One run of the checker path.
#[derive(Debug, Clone, Serialize)]
pub struct Check {
    pub passed: bool,
    pub exit: Option<i32>,
    /// The last line that the checker printed.
    pub summary: String,
}

#[derive(Debug, Clone, Serialize)]
pub struct Health {
    /// The unit is active, the checker exits 0, and the settings persist.
    pub healthy: bool,
    /// `None` for a 1.0.x package that owns no unit.
    pub unit: Option<&'static str>,
    pub service: Unit,
    /// `None` in an image, and for a 1.0.x package without a checker.
    pub check: Option<Check>,
    /// Why a host that works is not healthy all the same.
    #[serde(skip)]
    pub weakness: Option<&'static str>,
}

impl Health {
    pub(super) fn new(unit: Option<&'static str>, service: Unit, check: Option<Check>) -> Self {
        Self {
            healthy: service.is_active() && check.as_ref().is_none_or(|check| check.passed),
            unit,
            service,
            check,
            weakness: None,
        }
    }

    /// The vendor's 1.0.x sets the NICs up once, and nothing keeps them so.
    pub(super) fn of_one_shot(
        unit: Option<&'static str>,
        service: Unit,
        check: Option<Check>,
    ) -> Self {
        Self {
            healthy: false,
            weakness: Some("this version's settings do not survive a reboot"),
            ..Self::new(unit, service, check)
        }
    }

    pub fn check_passed(&self) -> bool {
        self.check.as_ref().is_some_and(|check| check.passed)
    }

    pub fn failed_check(&self) -> Option<&Check> {
        self.check.as_ref().filter(|check| !check.passed)
    }
}
