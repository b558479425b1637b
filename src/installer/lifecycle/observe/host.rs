//! Reads the `HostState`. It changes nothing, and starts no process but those that
//! `observe::package` needs, because a repeated `install` must stay quick.

use super::package;
use crate::agent::change::InForce;
use crate::agent::config::Config;
use crate::agent::engine::Published;
use crate::host::{accelerator::Accelerator, pci::PciDevice, rdma::RdmaDevice};
use crate::installer::lifecycle::host_state::{ConfigFile, HostState};
use crate::installer::lifecycle::session::Session;
use crate::installer::lifecycle::unit_state::StartPolicy;
use crate::installer::package::manager::{Installed, PACKAGE_FOLDERS};
use crate::sys::{Root, files, systemd};
use crate::types::{Result, paths, text};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub fn state(session: &Session) -> Result<HostState> {
    let present = package::present(session.manager)?;
    let service = present.as_ref().map(|present| &present.health.service);
    let is_first = present.as_ref().is_none_or(|present| !present.package.ours);
    let is_failing = present.iter().any(|it| it.health.failed_check().is_some());
    let manages_nothing = || InForce::read(&Root::live()).is_ok_and(|found| found.is_nothing());
    let was_rejected = !is_first && is_failing && manages_nothing();
    Ok(HostState {
        own_config: is_first.then(own_config).flatten(),
        rejected_config: was_rejected.then(own_config).flatten(),
        now: text::now(),
        runs_replaced_binary: service.is_some_and(|service| service.runs_replaced_binary()),
        read_only: read_only_paths(present.as_ref().map(|present| &present.package)),
        present,
        journal: session.journal.clone(),
        config_file: config_file(),
        config_link: std::fs::read_link(paths::CONFIG).ok(),
        running_config: Published::of_running_service().map(|service| service.config_digest),
        start_policy: StartPolicy::Allowed,
    })
}

pub fn read_only_paths(package: Option<&Installed>) -> Vec<PathBuf> {
    let mut folders = BTreeSet::from(PACKAGE_FOLDERS.map(Path::new));
    if let Some(package) = package {
        // dpkg also lists folders, such as /usr, whose own parents it does not write to.
        let plain_files = package.files.iter().filter(|file| file.path.is_file());
        folders.extend(plain_files.filter_map(|file| file.path.parent()));
    }
    folders.retain(|folder| files::is_read_only(folder));
    let mut found: Vec<PathBuf> = folders.into_iter().map(Into::into).collect();
    // A package manager would stop at such a file halfway, or leave it and call the work done.
    let replaced = package
        .iter()
        .flat_map(|package| &package.files)
        .filter(|file| !file.is_config && !file.path.is_dir());
    found.extend(
        replaced
            .map(|file| file.path.clone())
            .filter(|path| files::is_pinned(path)),
    );
    found
}

fn own_config() -> Option<Config> {
    if !files::is_present(paths::CONFIG) {
        // The defaults write routes and ARP values too, wherever there is a rail.
        let has_rails = systemd::is_running() && !RdmaDevice::all(&Root::live()).is_empty();
        return Config::parse("", None).ok().filter(|_| has_rails);
    }
    // What a pod has put in force is not this host's file.
    let in_force = InForce::read(&Root::live())
        .ok()
        .filter(|in_force| !in_force.is_nothing() && Published::of_running_pod().is_none());
    let config = in_force
        .map(|in_force| in_force.config)
        .or_else(|| Config::load(&Root::live(), None).ok());
    config.filter(|config| config.origin.is_some())
}

pub fn config_file() -> ConfigFile {
    match Root::live().bytes(paths::CONFIG) {
        Ok(bytes) => ConfigFile::Holds(bytes),
        Err(_) if files::is_present(paths::CONFIG) => ConfigFile::Unreadable,
        Err(_) => ConfigFile::Absent,
    }
}

pub fn start_policy(unit: &str) -> StartPolicy {
    if !systemd::is_running() {
        StartPolicy::NoSystemd
    } else if systemd::start_is_forbidden(unit) {
        StartPolicy::Forbidden
    } else {
        StartPolicy::Allowed
    }
}

/// An image's builder says nothing about the hosts that will boot it.
pub fn has_use_for_an_agent() -> bool {
    let root = Root::live();
    let is_of_use =
        |device: &PciDevice| device.is_rdma_adapter() || Accelerator::of(&root, device).is_some();
    !systemd::is_running()
        || !RdmaDevice::all(&root).is_empty()
        || PciDevice::all(&root).iter().any(is_of_use)
}
