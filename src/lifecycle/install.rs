//! `install` and `upgrade`: decide what the host needs, plan it, and hand it to a transaction.

use super::candidate::{Candidate, THIS_BINARY};
use super::session::{Options, Session};
use super::{
    Health, Outcome, backup, cache, health, migrate, placement, service, source, transaction,
    vendor,
};
use crate::config::Config;
use crate::engine::Published;
use crate::host::{accelerator::Accelerator, pci::PciDevice, rdma::RdmaDevice};
use crate::package::manager::Installed;
use crate::package::{Manuals, VerifiedPackage};
use crate::state::journal::{Action, Transaction, UnitState};
use crate::sys::{Root, files};
use crate::types::{Context, Error, Result, Span, Version, VersionRequest, paths, text};
use std::path::Path;

/// For the package database, the journal and the logs.
const SPARE_ROOM: u64 = 4 << 20;

pub struct Request {
    /// `upgrade` needs an installed version; `install` does not.
    pub is_upgrade: bool,
    pub version: Option<VersionRequest>,
    pub source: source::Flags,
    pub config: Option<Config>,
    pub if_needed: bool,
    pub allow_downgrade: bool,
    pub import_scripts: bool,
    pub accept_programmable_cc: bool,
    pub manuals: fn() -> Result<Manuals>,
}

impl Request {
    pub(super) fn is_exact(&self) -> bool {
        self.version.as_ref().is_some_and(VersionRequest::is_exact)
    }

    pub(super) fn admits(&self, version: &Version) -> bool {
        self.version
            .as_ref()
            .is_none_or(|wanted| wanted.matches(version))
    }
}

fn has_use_for_an_agent() -> bool {
    let root = Root::live();
    !RdmaDevice::all(&root).is_empty()
        || PciDevice::all(&root)
            .iter()
            .any(|device| device.is_rdma_adapter() || Accelerator::of(&root, device).is_some())
}

fn refuse_config_for_vendor(request: &Request, ours: bool, version: &Version) -> Result<()> {
    if request.config.is_some() && !ours {
        return Err(Error::usage(format!(
            "{version} is the vendor's package, which reads no configuration of ours"
        ))
        .hint("leave out --config and --recipe, or install 2.0.0 or later"));
    }
    Ok(())
}

/// The version is right already. At most the configuration or the service needs a hand.
fn tend(
    session: &Session,
    request: &Request,
    installed: &Installed,
    health: Health,
) -> Result<Outcome> {
    refuse_config_for_vendor(request, installed.ours, installed.version())?;
    let mut outcome = Outcome::new(
        Action::None,
        Some(installed.version()),
        Some(installed.version()),
    );
    let mut wanted = service::wanted_state(&health.service, false);
    wanted.active |= wanted.enabled && !request.is_upgrade;
    let new_config = request
        .config
        .as_ref()
        .filter(|config| !backup::is_current_config(&config.text));
    let runs_another = |config: &Config| {
        Published::of_running_service()
            .is_some_and(|service| service.config_digest != config.digest())
    };
    let is_stale =
        request.config.as_ref().is_some_and(runs_another) || health.service.runs_replaced_binary();
    let is_due = new_config.is_some() || is_stale || !health.service.is_active();
    let rests = health
        .unit
        .filter(|_| is_due)
        .and_then(|unit| service::reason_to_rest(unit, &health.service, wanted));
    let restart = health.unit.filter(|_| is_due && rests.is_none());
    outcome.notes.extend(rests);

    if let Some(unit) = restart {
        outcome.action = Action::Start;
        outcome.steps.push(format!(
            "{} {unit}",
            if health.service.is_active() {
                "restart"
            } else {
                "start"
            }
        ));
    }
    if let Some(config) = new_config {
        outcome.action = Action::Reconfigure;
        outcome
            .steps
            .insert(0, config_step(config.origin.as_deref()));
    }
    outcome.changed = session.may_write() && !outcome.steps.is_empty();
    if outcome.changed {
        new_config
            .map(|config| backup::write_config(&config.text))
            .transpose()?;
        restart
            .map(|unit| service::bring_up(unit, wanted, true, Span::seconds(0)))
            .transpose()?;
    }
    outcome.health = Some(if outcome.changed {
        Health::of(installed)?
    } else {
        health
    });
    Ok(outcome)
}

fn config_step(origin: Option<&str>) -> String {
    let kept = files::is_present(paths::CONFIG)
        .then(|| format!(", keeping the present one as {}", paths::DISPLACED_CONFIG));
    format!(
        "write {} from {}{}",
        paths::CONFIG,
        origin.unwrap_or("the defaults"),
        kept.unwrap_or_default()
    )
}

fn is_same_release(installed: &Installed, version: &Version, ours: Option<bool>) -> bool {
    installed.version() == version && ours.is_none_or(|ours| ours == installed.ours)
}

fn action_for(installed: Option<&Installed>, package: &VerifiedPackage) -> Action {
    let version = &package.identity.version;
    match installed {
        None => Action::Install,
        Some(old) if is_same_release(old, version, Some(package.ours)) => Action::Repair,
        // dpkg lists no files for a first unpacking that was cut short.
        Some(old) if old.files.is_empty() && old.unfinished.is_some() => Action::Install,
        Some(old)
            if !old.ours && (package.ours || (vendor::is_legacy(old) && !version.is_legacy())) =>
        {
            Action::Migrate
        }
        Some(old) if old.version() > version => Action::Downgrade,
        Some(_) => Action::Upgrade,
    }
}

fn allow_change(
    session: &Session,
    request: &Request,
    installed: &Installed,
    candidate: &Candidate,
) -> Result<()> {
    if *installed.version() > candidate.version && !request.allow_downgrade {
        return Err(Error::failed(format!(
            "{} is older than the installed {}",
            candidate.version,
            installed.version()
        ))
        .hint(
            "add --allow-downgrade, or use `rdma-agent rollback` to return to the version before",
        ));
    }
    // A repair counts too, since dpkg drops the hold of a package that it installs.
    session.respect_hold(installed)
}

fn unit_state(session: &Session, present: Option<&(Installed, Health)>) -> UnitState {
    match (&session.journal.pending, present) {
        (Some(pending), _) => pending.unit,
        (None, Some((installed, health)))
            if installed.unfinished.is_none() || health.service.is_masked() =>
        {
            service::wanted_state(&health.service, vendor::is_legacy(installed))
        }
        _ => service::RUNNING,
    }
}

fn change(
    session: &mut Session,
    request: &Request,
    package: &VerifiedPackage,
    source: String,
    present: Option<(Installed, Health)>,
) -> Result<Outcome> {
    let version = &package.identity.version;
    refuse_config_for_vendor(request, package.ours, version)?;
    let action = action_for(present.as_ref().map(|(installed, _)| installed), package);
    let present = present.filter(|_| action != Action::Install);
    let mut outcome = Outcome::new(
        action,
        present.as_ref().map(|(installed, _)| installed.version()),
        Some(version),
    );
    let replaced = present.as_ref().filter(|_| action != Action::Repair);
    let mut config = request.config.clone();
    if let Some((installed, health)) = replaced.filter(|_| action == Action::Migrate) {
        let (migration, carried) =
            migrate::plan(session, request, installed, health, package.ours)?;
        (outcome.migration, config) = (Some(migration), config.or(carried));
    } else if config.is_none() && source == THIS_BINARY {
        // Another release may read what this one cannot, but this one is known not to start on it.
        Config::load(&Root::live(), None)?;
    }
    let unit = unit_state(session, present.as_ref());

    let steps = &mut outcome.steps;
    steps.extend(replaced.map(|(old, _)| {
        format!(
            "keep {} and its configuration in {}",
            old.version(),
            paths::STATE_DIR
        )
    }));
    steps.extend(
        config
            .iter()
            .filter(|config| !backup::is_current_config(&config.text))
            .map(|config| config_step(config.origin.as_deref())),
    );
    let flaw = present
        .as_ref()
        .and_then(|(installed, _)| placement::flaw(installed))
        .filter(|_| action == Action::Repair);
    steps.push(format!(
        "install {} from {source}{}",
        package.identity.file_name(),
        flaw.map(|flaw| format!(" again: {flaw}"))
            .unwrap_or_default()
    ));
    steps.push(format!(
        "leave the service {} and {}",
        if unit.enabled { "enabled" } else { "disabled" },
        if unit.active { "running" } else { "stopped" }
    ));
    steps.extend(replaced.map(|(old, _)| {
        format!(
            "go back to {} if the service or the check fails",
            old.version()
        )
    }));
    outcome.source = Some(source.clone());
    if !session.may_write() {
        return Ok(outcome);
    }

    let turn = session.wait_for_turn()?;
    let fingerprint =
        |installed: &Installed| (installed.identity.clone(), installed.unfinished.clone());
    if action != Action::Install
        && session.manager.installed()?.as_ref().map(fingerprint)
            != present.as_ref().map(|(old, _)| fingerprint(old))
    {
        return Err(
            Error::temporary("another program has changed the package meanwhile")
                .hint("run the command again"),
        );
    }
    let require_room = || {
        files::require_space(paths::BINARY, package.installed_size + SPARE_ROOM)
            .and(files::require_space(paths::STATE_DIR, SPARE_ROOM))
    };
    require_room()?;
    // After a return that failed, the version to go back to is still the one from before.
    let inherited = session
        .journal
        .pending
        .as_ref()
        .and_then(|pending| pending.from.clone())
        .filter(|from| from.release.version != *version);
    let from = inherited
        .map(Ok)
        .or_else(|| replaced.map(|(installed, health)| backup::take(session, installed, health)))
        .transpose()?;
    require_room()?;
    outcome
        .migration
        .as_ref()
        .map(migrate::write_proposal)
        .transpose()?;
    outcome.backup = from.as_ref().map(|from| from.backup.clone());
    let (to, config) = (
        cache::release_of(package, source),
        config.map(|config| config.text),
    );
    let finished = transaction::run(
        session,
        &turn,
        Transaction {
            action,
            started: text::now(),
            to,
            from,
            unit,
            config,
            going_back: None,
        },
    )?;
    Ok(Outcome {
        changed: true,
        health: Some(finished.health),
        notes: finished.notes,
        ..outcome
    })
}

fn converge(session: &mut Session, request: &Request, dir: &Path) -> Result<Outcome> {
    let present = health::observe(session.manager)?;
    let installed = present.as_ref().map(|(installed, _)| installed);
    if request.is_upgrade && installed.is_none() && session.journal.pending.is_none() {
        return Err(
            Error::failed(format!("{} is not installed", paths::PACKAGE))
                .hint("use `rdma-agent install`"),
        );
    }
    let candidate = Candidate::find(session, request, installed, dir)?;
    if let Some((installed, health)) = &present {
        if is_same_release(installed, &candidate.version, candidate.ours)
            && placement::flaw(installed).is_none()
        {
            candidate.remember(session)?;
            return Ok(Outcome {
                source: Some(candidate.source),
                ..tend(session, request, installed, health.clone())?
            });
        }
        allow_change(session, request, installed, &candidate)?;
    }
    let package = candidate.fetch(session, request, dir)?;
    change(session, request, &package, candidate.source, present)
}

pub fn install(request: &Request, options: Options) -> Result<Outcome> {
    if request.if_needed && !has_use_for_an_agent() {
        return Ok(Outcome::new(Action::Skip, None, None));
    }
    let mut session = Session::open(options)?;
    let resumed = transaction::resume(&mut session)?;
    let scratch = (!session.may_write())
        .then(tempfile::tempdir)
        .transpose()
        .cannot("make a temporary folder")?;
    let converged = converge(
        &mut session,
        request,
        scratch
            .as_ref()
            .map_or(Path::new(paths::CACHE_DIR), |dir| dir.path()),
    );
    if session.may_write() && converged.is_err() {
        files::remove_if_empty(&[paths::CACHE_DIR, paths::BACKUP_DIR, paths::STATE_DIR]);
    }
    let mut outcome = converged?;
    if let Some(pending) = session
        .journal
        .pending
        .as_ref()
        .filter(|_| !session.may_write())
    {
        outcome.steps.insert(
            0,
            format!(
                "finish {}, which was interrupted",
                transaction::describe(pending)
            ),
        );
    }
    if let Some((pending, finished)) = resumed.filter(|_| !outcome.changed) {
        outcome.from = pending
            .from
            .as_ref()
            .map(|from| from.release.version.clone());
        outcome.steps.push(format!(
            "finish {}, which was interrupted",
            transaction::describe(&pending)
        ));
        (outcome.action, outcome.changed, outcome.notes) = (pending.action, true, finished.notes);
        outcome.backup = pending.from.map(|from| from.backup);
    }
    Ok(outcome)
}
