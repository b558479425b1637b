//! The `rollback` command. It needs no network and no valid metadata, because the old package
//! was verified when it came.

use super::host_state::ConfigFile;
use super::outcome::CommandResult;
use super::request::{RollbackRequest, Yanked};
use super::resolve::cache;
use super::session::{CommandOptions, Session};
use super::step::Step;
use super::{observe, plan, transaction};
use crate::agent::change::InForce;
use crate::installer::repo::Trust;
use crate::sys::Root;
use crate::types::{Error, Result, Version, paths};

pub(super) fn refused_versions(yanked: Yanked) -> Vec<Version> {
    match (yanked, Trust::load(&Root::live())) {
        (Yanked::Refuse, Ok(Some(trust))) => trust.yanked,
        _ => Vec::new(),
    }
}

/// A package that was made again from its installed files has lost its signature.
pub(super) fn unsigned_copy(version: &Version) -> Error {
    Error::failed(format!(
        "this host takes only signed packages, and the kept copy of {version} is not signed"
    ))
    .hint(format!("go back with `dnf downgrade rdma-agent-{version}`"))
}

pub fn rollback(request: &RollbackRequest, options: CommandOptions) -> Result<CommandResult> {
    let mut session = Session::open(options)?;
    let lock = session.lock_packages_unless_dry()?;
    let mut state = observe::host::state(&session)?;
    // Only a failed trial goes back a second time in a row.
    state.journal.rolled_back &= request.failure.is_none() || state.journal.previous.is_none();
    let other = request
        .from
        .as_ref()
        .filter(|from| !plan::rollback::has(&state, from));
    let chosen = match other {
        Some(_) => None,
        None => plan::rollback::choose(&state, &refused_versions(request.yanked))?,
    };
    let Some(mut chosen) = chosen else {
        if let (Some(from), None) = (&request.from, other) {
            return Err(Error::failed(format!(
                "the host came to {from} by a rollback, and keeps no version before it"
            ))
            .hint("use `rdma-agent install VERSION --allow-downgrade`"));
        }
        let mut outcome = CommandResult::planned(&plan::rollback::plan_nothing(&state, other));
        outcome.health = state.present.map(|present| present.health);
        return Ok(outcome);
    };
    if request.failure.is_some() {
        chosen.transaction.going_back.clone_from(&request.failure);
        chosen.transaction.blames_release = true;
    }
    let old = &chosen.restore_point.release;
    let package = cache::package_of(old, session.manager.format()).map_err(|error| {
        error.hint(format!(
            "fetch it again with `rdma-agent install {} --allow-downgrade`, or give its file with --package",
            old.version
        ))
    })?;
    if session.manager.refuses_as_unsigned(&package) {
        return Err(unsigned_copy(&old.version));
    }
    // For the way forward again, should the old release not start.
    if chosen.transaction.to.ours && state.journal.pending.is_none() {
        let in_force = InForce::for_service(&Root::live())
            .ok()
            .filter(|found| !found.is_nothing());
        chosen.transaction.recipe = in_force
            .as_ref()
            .and_then(|found| found.config.recipe_values());
        chosen.transaction.config = in_force
            .map(|found| found.config.text)
            .filter(|text| !text.is_empty());
    }
    let (file_name, size) = (package.identity.file_name(), package.installed_size);
    let plan = plan::rollback::plan(&state, chosen, &file_name, size, options.settle);
    let Some(lock) = lock else {
        return Ok(CommandResult::planned(&plan));
    };

    let mut outcome =
        CommandResult::done(&plan, transaction::run(&mut session, Some(&lock), &plan)?);
    let was_set_aside = plan.prepare.contains(&Step::SetConfigAside)
        && matches!(state.config_file, ConfigFile::Holds(_));
    if was_set_aside && state.config_file != observe::host::config_file() {
        outcome.notes.push(format!(
            "The config.toml that it replaced is kept as {}.",
            paths::DISPLACED_CONFIG
        ));
    }
    Ok(outcome)
}
