//! Hosts and releases for the planners' tests. Versions below 2 are the vendor's.

use crate::agent::config::Config;
use crate::host::distro::Format;
use crate::installer::lifecycle::health::{Check, Health};
use crate::installer::lifecycle::host_state::{HostState, Present};
use crate::installer::lifecycle::journal::{Operation, Release, RestorePoint, Transaction};
use crate::installer::lifecycle::request::Choices;
use crate::installer::lifecycle::unit_state::RUNNING;
use crate::installer::package::manager::{Installed, OwnedFile};
use crate::installer::package::{Architecture, Identity};
use crate::sys::systemd::Unit;
use crate::types::{Sha256, Span, paths};

pub const SETTLE: Span = Span::seconds(3);

pub fn release(version: &str) -> Release {
    Release {
        version: format!("{version}-1").parse().unwrap(),
        ours: version.starts_with('2'),
        sha256: Sha256::of(version),
        source: "a mirror".into(),
        signed: None,
        installed_at: None,
    }
}

/// A whole package whose service runs and whose check passes.
pub fn present(version: &str) -> Present {
    let release = release(version);
    let package = Installed {
        identity: Identity {
            version: release.version,
            format: Format::Deb,
            architecture: Architecture::of_this_program(),
        },
        ours: release.ours,
        unfinished: None,
        marked_held: false,
        files: vec![OwnedFile {
            path: paths::CHECKER.into(),
            is_config: false,
        }],
    };
    let service = Unit {
        active_state: "active".into(),
        file_state: "enabled".into(),
        ..Unit::default()
    };
    let check = Check {
        passed: true,
        exit: Some(0),
        summary: "ok".into(),
    };
    let health = if package.is_legacy() {
        Health::of_one_shot(Some(paths::LEGACY_UNIT), service, None)
    } else {
        Health::new(Some(paths::UNIT), service, Some(check))
    };
    Present {
        package,
        health,
        flaw: None,
        hold: None,
    }
}

pub fn host_with(version: &str) -> HostState {
    let mut state = HostState {
        present: Some(present(version)),
        ..HostState::default()
    };
    state.journal.current = Some(release(version));
    state
}

pub fn set_unit(state: &mut HostState, active_state: &str, file_state: &str) {
    let service = &mut state.present.as_mut().unwrap().health.service;
    service.active_state = active_state.into();
    service.file_state = file_state.into();
}

pub fn restore_point(version: &str) -> RestorePoint {
    let health = present(version).health;
    RestorePoint {
        unproven: None,
        release: release(version),
        unit: health.unit.map(Into::into),
        backup: "/backup.tar.gz".into(),
        unowned: Vec::new(),
        check_passed: health.check_passed(),
        faults_before: Some(Vec::new()),
        pings_before: Default::default(),
        generation: None,
    }
}

pub fn transaction(from: Option<&str>, to: &str) -> Transaction {
    Transaction {
        action: Operation::Upgrade,
        started: jiff::Timestamp::UNIX_EPOCH,
        to: release(to),
        from: from.map(restore_point),
        unit: RUNNING,
        config: None,
        checkpoint: None,
        going_back: None,
        blames_release: false,
        recipe: None,
        trial: None,
    }
}

pub fn with_recipe() -> Choices {
    Choices {
        config: Some(Config::of_recipe("lossy").unwrap()),
        ..Choices::default()
    }
}
