//! Finds what an `uninstall` has to remove or rescue. It changes nothing, and does not depend
//! on the journal or on a valid configuration.

use super::host;
use crate::agent::change;
use crate::agent::config::Config;
use crate::agent::engine;
use crate::agent::pauses;
use crate::host::distro::Format;
use crate::installer::lifecycle::host_state::RemovalState;
use crate::installer::lifecycle::journal::UnitState;
use crate::installer::lifecycle::request::{Data, Removal, Settings};
use crate::installer::lifecycle::vendor;
use crate::installer::package::manager::{Installed, PackageManager};
use crate::sys::{Root, archive, files, systemd, systemd::Unit};
use crate::types::{Error, Result, paths};
use std::path::{Path, PathBuf};

pub fn state(manager: &dyn PackageManager, removal: Removal) -> Result<RemovalState> {
    let listed = manager.installed();
    let mut state = RemovalState {
        is_listed: !matches!(listed, Ok(None)),
        package: listed.ok().flatten(),
        leftovers: leftovers(removal.data),
        paused_ports: pauses::load(&Root::live())
            .into_iter()
            .flatten()
            .map(|pause| pause.target)
            .collect(),
        ..RemovalState::default()
    };
    state.read_only = host::read_only_paths(state.package.as_ref());
    state.unowned_files = unowned_files(state.package.as_ref());
    let mut owns_legacy_unit = false;
    if let Some(package) = &state.package {
        state.hold = manager.hold(package);
        if package.ours && manager.format() == Format::Rpm {
            state.program_files = package.plain_files();
        }
        owns_legacy_unit = vendor::unit_of(package)? == Some(paths::LEGACY_UNIT);
    } else if files::is_present(paths::FILES_BEFORE_REMOVAL) {
        // rpm has forgotten the package, but could not delete these.
        state.program_files = archive::members(paths::FILES_BEFORE_REMOVAL.as_ref())?;
    }
    if runs_or_is_enabled(paths::UNIT) {
        state.units.push(with_state(paths::UNIT));
    }
    if owns_legacy_unit || is_orphan(paths::LEGACY_UNIT) {
        state.units.push(with_state(paths::LEGACY_UNIT));
    }
    if owns_legacy_unit && let Some(hook) = vendor::retirable_hook() {
        state.unowned_files.push(hook.into());
    }
    if removal.settings == Settings::Restore && systemd::is_chroot() {
        return Err(Error::failed(
            "this is a chroot, so --restore would change the builder's NICs",
        )
        .hint("leave out --restore"));
    }
    if removal.settings == Settings::Restore {
        for item in engine::planned_restore(&config_or_defaults()?)? {
            let setting = format!("{} to {}", item.label(), item.wanted);
            state.restorable.push(setting);
        }
    }
    Ok(state)
}

pub fn config_or_defaults() -> Result<Config> {
    change::InForce::read(&Root::live())
        .map(|in_force| in_force.config)
        .or_else(|_| Config::parse("", None))
}

fn with_state(name: &'static str) -> (&'static str, UnitState) {
    let unit = Unit::query(name).unwrap_or_default();
    (
        name,
        UnitState {
            enabled: unit.is_enabled(),
            active: !unit.is_stopped(),
        },
    )
}

fn runs_or_is_enabled(name: &str) -> bool {
    Unit::query(name).is_ok_and(|unit| !unit.is_stopped())
        || !systemd::enabling_links(name).is_empty()
}

/// A unit with no file left is nobody's, so it is what an earlier removal left behind.
pub fn is_orphan(name: &str) -> bool {
    Unit::query(name).is_ok_and(|unit| unit.file.is_none()) && runs_or_is_enabled(name)
}

/// The files in the vendor's folder that are neither the package's nor our checker link.
pub fn unowned_files(package: Option<&Installed>) -> Vec<PathBuf> {
    let mut found = files::tree(paths::SYSOP_DIR);
    found.retain(|path| !package.is_some_and(|package| package.owns(path)));
    found.retain(|path| {
        !path
            .read_link()
            .is_ok_and(|target| target == Path::new(paths::BINARY))
    });
    found
}

/// The files outside our folders that say we wrote them, such as those of `doctor --fix`.
pub fn marked_files() -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in paths::MARKED_FILES {
        let text = Root::live().text(path).unwrap_or_default();
        if text.contains(paths::WRITTEN_BY_US) {
            found.push(path.into());
        }
    }
    found.retain(|path: &PathBuf| is_on_this_system(path));
    found
}

/// A chroot may have its builder's /run.
fn is_on_this_system(path: &Path) -> bool {
    !path.starts_with("/run") || !systemd::is_chroot()
}

/// A metrics file that outlived the agent would say for ever that the host is healthy.
fn metrics_files() -> Vec<PathBuf> {
    let configured = config_or_defaults()
        .ok()
        .and_then(|config| config.file.service.prometheus_textfile);
    let mut found = Vec::from_iter(configured);
    found.extend(
        std::fs::read_link(paths::METRICS_LINK)
            .ok()
            .filter(|path| !found.contains(path)),
    );
    found.retain(|path| {
        Root::live()
            .text(path)
            .is_some_and(|text| text.contains("rdma_agent_healthy"))
    });
    found
}

/// Files of ours that no package owns. The removal script deletes the same, if it gets to run.
pub fn leftovers(data: Data) -> Vec<PathBuf> {
    let mut found: Vec<PathBuf> = vec![paths::SYSOP_DIR.into(), paths::RUN_DIR.into()];
    found.extend(marked_files());
    found.extend(metrics_files());
    found.extend(files::entries(paths::PROGRAM_DIR));
    match data {
        Data::Keep => found.extend([
            paths::JOURNAL.into(),
            paths::CHANNEL.into(),
            paths::CACHE_DIR.into(),
            paths::SHELTER.into(),
            paths::METRICS_LINK.into(),
            paths::SPARE_BINARIES[0].into(),
        ]),
        Data::Purge => {
            found.push(paths::CONFIG_DIR.into());
            found.push(paths::CONGESTION_LOG.into());
            found.push(files::rotated(paths::CONGESTION_LOG));
            found.extend(files::entries(paths::STATE_DIR));
        }
    }
    found.retain(|path| {
        path != Path::new(paths::RESCUE_DIR) && files::is_present(path) && is_on_this_system(path)
    });
    found
}
