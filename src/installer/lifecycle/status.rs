//! The `status` command: what is installed, and how it is doing. It changes nothing.

use super::following::Following;
use super::health::Health;
use super::journal::{FailedVersion, Journal, Release, Transaction};
use super::resolve::cache;
use super::session::manager_of_host;
use super::trial::Trial;
use super::{observe, rollback};
use crate::agent::change;
use crate::agent::engine::Published;
use crate::agent::flaps::{self, Flaps};
use crate::agent::restarts;
use crate::host::{self, distro::Format};
use crate::installer::package::manager::PackageManager;
use crate::installer::repo::Trust;
use crate::sys::{self, Root, lock};
use crate::types::{Exit, Result, Sha256, Version, paths};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct InstallStatus {
    pub installed: bool,
    pub version: Option<Version>,
    /// False for a vendor's package.
    pub ours: Option<bool>,
    pub held: bool,
    /// Where the installed package came from.
    pub source: Option<String>,
    /// Where upgrades come from.
    pub repositories: Vec<String>,
    pub rollback_to: Option<Version>,
    pub healthy: bool,
    pub health: Option<Health>,
    /// A change of version that has not finished.
    pub pending: Option<String>,
    /// The generation of the configuration that is in force.
    pub generation: Option<u32>,
    pub config_digest: Option<Sha256>,
    /// A change of configuration that has not finished, or waits to be confirmed.
    pub config_pending: Option<String>,
    /// How often the service has started again by itself, lately.
    pub restarts: usize,
    pub flaps: Vec<Flaps>,
    pub trial: Option<Trial>,
    pub failed_versions: Vec<FailedVersion>,
    /// When the last change of version was taken back, if it was.
    pub rolled_back_at: Option<jiff::Timestamp>,
    pub withdrawn: bool,
    pub channel: Option<Following>,
    /// The version of the root that the host trusts.
    pub root_version: Option<u64>,
    pub signed: Option<bool>,
    pub package_sha256: Option<Sha256>,
    pub installed_at: Option<jiff::Timestamp>,
    pub problems: Vec<String>,
    #[serde(skip)]
    is_captured: bool,
}

impl InstallStatus {
    pub fn exit(&self) -> Exit {
        match (self.is_captured, self.healthy) {
            (true, _) => Exit::Unknown,
            (false, true) => Exit::Done,
            (false, false) => Exit::Failed,
        }
    }
}

fn describe_pending(root: &Root, pending: &Transaction) -> String {
    if root.is_live()
        && let Some(holder) = lock::holder(paths::LIFECYCLE_LOCK)
    {
        return format!("{holder} is busy with {}", pending.describe());
    }
    format!(
        "{}, begun at {}, was interrupted and has not finished; run the same command again",
        pending.describe(),
        pending.started
    )
}

fn add_configuration(root: &Root, status: &mut InstallStatus) {
    let all = change::generations(root).unwrap_or_else(|error| {
        // The record is as private as the configuration.
        status
            .problems
            .extend((sys::is_root() || !change::is_private()).then_some(error.message));
        Default::default()
    });
    let in_force = all.in_force(&host::boot_id(root));
    status.config_pending = all.pending.as_ref().map(|pending| pending.describe());
    status.generation = in_force.map(|generation| generation.number);
    status.config_digest = in_force.map(|generation| generation.digest);
    if root.is_live() && Published::of_running_pod().is_some() {
        status.problems.push(
            "a Kubernetes pod manages this host, so the packaged service does not; `rdma-agent \
             uninstall` removes the package"
                .into(),
        );
    } else if let Ok(in_force) = change::InForce::read(root) {
        let notes = in_force
            .items(root)
            .into_iter()
            .filter_map(|item| item.note);
        status
            .problems
            .extend(notes.filter(|note| Some(note) != status.config_pending.as_ref()));
    }
}

fn is_refused_as_unsigned(manager: &dyn PackageManager, release: &Release) -> bool {
    // Only rpm has such a policy, and verifying the kept package takes time.
    manager.format() == Format::Rpm
        && cache::package_of(release, Format::Rpm)
            .is_ok_and(|package| manager.refuses_as_unsigned(&package))
}

/// How the installed release has fared, and what its publisher has said of it since.
fn add_record(root: &Root, status: &mut InstallStatus, journal: &Journal, trust: &Trust) {
    status.root_version = Some(trust.root_version).filter(|version| *version > 0);
    status.failed_versions.clone_from(&journal.failed);
    status.rolled_back_at = journal.rolled_back_at;
    let Some(version) = &status.version else {
        return;
    };
    status.trial = Trial::of(root, version);
    status.withdrawn = trust.yanked.contains(version);
    if status.withdrawn {
        status
            .problems
            .push(format!("{version} was withdrawn by its publisher"));
    }
    if let Some(old) = status.rollback_to.take_if(|old| trust.yanked.contains(old)) {
        status.problems.push(format!(
            "`rollback` needs --allow-yanked, because {old} was withdrawn"
        ));
    }
    let by_systemd = status
        .health
        .as_ref()
        .map_or(0, |health| health.service.restarts as usize);
    status.restarts = restarts::in_last_hour(root).max(by_systemd);
    let crash_loop = restarts::complaint(root).filter(|_| status.ours == Some(true));
    status.healthy &= crash_loop.is_none()
        && status
            .trial
            .as_ref()
            .is_none_or(|trial| trial.failure.is_none());
    status.problems.extend(crash_loop);
}

pub fn status(root: &Root, format: Option<Format>) -> Result<InstallStatus> {
    let mut status = InstallStatus {
        is_captured: !root.is_live(),
        ..InstallStatus::default()
    };
    let mut journal = Journal::default();
    match Journal::load(root) {
        Ok(loaded) => journal = loaded,
        Err(error) => status.problems.push(error.message),
    }
    let mut trust = Trust::default();
    match Trust::load(root) {
        Ok(loaded) => trust = loaded.unwrap_or_default(),
        Err(error) => status.problems.push(error.message),
    }
    let exposed = [
        (paths::JOURNAL, journal.exposes_credentials),
        (paths::TRUST, trust.exposes_credentials(root)),
    ];
    for (path, _) in exposed.iter().filter(|(_, is_exposed)| *is_exposed) {
        status.problems.push(format!(
            "every user can read an address's credentials in {path}; the next `install` or \
             `upgrade` as root hides them, even if it has nothing else to do"
        ));
    }
    status.repositories = trust
        .source
        .mirrors
        .iter()
        .map(ToString::to_string)
        .collect();

    if !root.is_live() {
        if let Some(current) = &journal.current {
            status.version = Some(current.version.clone());
            status.ours = Some(current.ours);
        }
        status.problems.push(
            "a captured tree has no package manager or service to ask; the version is the \
             journal's"
                .into(),
        );
    } else if let Some(present) = observe::package::present(manager_of_host(format)?)? {
        let listed = present.package.finished_version();
        journal
            .pending
            .take_if(|pending| pending.is_overtaken_by(listed));
        status.healthy =
            present.health.healthy && present.flaw.is_none() && journal.pending.is_none();
        if let Some(flaw) = &present.flaw {
            status
                .problems
                .push(format!("{flaw}; `rdma-agent install` repairs that"));
        }
        if let Some(weakness) = present.health.weakness {
            status.problems.push(format!(
                "{weakness}; `rdma-agent install` migrates the host"
            ));
        }
        status.version = Some(present.version().clone());
        status.ours = Some(present.package.ours);
        status.held = present.hold.is_some();
        status.health = Some(present.health);
    }

    if let Some(version) = &status.version {
        status.installed = true;
        if let Some(release) = journal.release_of(version) {
            status.source = Some(release.source.clone());
            (status.signed, status.package_sha256, status.installed_at) =
                (release.signed, Some(release.sha256), release.installed_at);
            let previous = journal.previous.as_ref().filter(|_| !journal.rolled_back);
            status.rollback_to = previous.map(|point| point.release.version.clone());
        }
        if let Some(pending) = journal
            .pending
            .as_ref()
            .filter(|pending| pending.to.version == *version)
        {
            status.source = Some(pending.to.source.clone());
            status.rollback_to = pending
                .from
                .as_ref()
                .map(|point| point.release.version.clone());
        }
        if status.rollback_to.is_some()
            && root.is_live()
            && let Some(point) = &journal.previous
            && is_refused_as_unsigned(manager_of_host(format)?, &point.release)
        {
            status.rollback_to = None;
            let error = rollback::unsigned_copy(&point.release.version);
            let hint = error.hint.as_deref().unwrap_or_default();
            status.problems.push(format!("{}; {hint}", error.message));
        }
    }
    add_record(root, &mut status, &journal, &trust);
    status.channel = Following::load(root).unwrap_or_else(|error| {
        status.problems.push(error.message);
        None
    });
    status.problems.extend(
        status
            .channel
            .as_ref()
            .and_then(|channel| channel.problem(root)),
    );
    if status.ours == Some(true) {
        add_configuration(root, &mut status);
        status.flaps = flaps::recent(root);
    }
    status.pending = journal
        .pending
        .map(|pending| describe_pending(root, &pending));
    Ok(status)
}
