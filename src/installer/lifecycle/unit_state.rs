//! Tells from a unit's state what the operator wants of it, and whether it may be started.
//! This module reads and writes nothing.

use super::journal::UnitState;
use crate::sys::systemd::Unit;

pub const RUNNING: UnitState = UnitState {
    enabled: true,
    active: true,
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum UnitKind {
    Daemon,
    /// May be inactive once its work is done, although the operator wants it to run.
    OneShot,
}

/// Whether this host lets services start.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum StartPolicy {
    #[default]
    Allowed,
    NoSystemd,
    /// The administrator's `policy-rc.d` forbids it, as in an image build.
    Forbidden,
}

/// A failed service counts as wanted, because nobody chose that state.
pub fn wanted_state(unit: &Unit, kind: UnitKind) -> UnitState {
    if unit.is_masked() {
        return UnitState {
            enabled: false,
            active: false,
        };
    }
    if unit.file_state.is_empty() {
        return RUNNING;
    }
    UnitState {
        enabled: unit.is_enabled(),
        active: !unit.is_stopped() || (kind == UnitKind::OneShot && unit.is_enabled()),
    }
}

/// A sentence that says why the unit is not to be started, or `None` if it is.
pub fn why_not_started(
    name: &str,
    unit: &Unit,
    wanted: UnitState,
    policy: StartPolicy,
) -> Option<String> {
    let reason = if unit.is_masked() {
        "it is masked"
    } else if policy == StartPolicy::NoSystemd && wanted.enabled {
        "systemd is not running; it is enabled and starts at the next boot"
    } else if !wanted.active && !wanted.enabled {
        "it was disabled"
    } else if !wanted.active || policy == StartPolicy::NoSystemd {
        "it was stopped"
    } else if policy == StartPolicy::Forbidden {
        "policy-rc.d forbids it"
    } else {
        return None;
    };
    Some(format!("{name} was not started: {reason}."))
}
