//! `config apply`, `confirm` and `revert`, as lifecycle commands. This module takes the
//! lifecycle's lock and fetches the configuration; `agent::change` makes the change.

use super::journal::Operation;
use super::observe;
use super::outcome::CommandResult;
use super::session::{CommandOptions, Session};
use crate::agent::change::generations::Origin;
use crate::agent::change::{self, Changed, Request};
use crate::agent::config::Config;
use crate::installer::repo::signed_config::{self, Remember};
use crate::installer::repo::source::Flags;
use crate::sys::{self, Root, signals};
use crate::types::{Error, Result, Version};
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
pub struct Configured {
    #[serde(flatten)]
    pub outcome: CommandResult,
    pub generation: u32,
    pub confirm_by: Option<jiff::Timestamp>,
}

pub fn request(options: CommandOptions) -> Result<Request> {
    signals::survive_hangup()?;
    let mut request = Request::of(Origin::Command, options.wait, options.progress);
    request.may_write = !options.dry_run && sys::is_root();
    Ok(request)
}

fn report(changed: Changed, request: Request) -> Configured {
    let mut outcome = CommandResult::default();
    if let Some(step) = changed.step {
        (outcome.action, outcome.changed) = (Operation::Reconfigure, request.may_write);
        outcome.steps.push(step);
    }
    (outcome.items, outcome.notes) = (changed.items, changed.notes);
    Configured {
        outcome,
        generation: changed.generation,
        confirm_by: changed.confirm_by,
    }
}

/// Returns the installed version, unless something about the package forbids a change.
fn require_settled_package(session: &Session) -> Result<Option<Version>> {
    if let Some(pending) = &session.journal.pending {
        let error = Error::failed(format!("{} has not finished", pending.describe()));
        return Err(error.hint("run that command again first"));
    }
    match session.manager.installed()? {
        Some(package) if !package.ours => Err(Error::failed(format!(
            "{} is the vendor's package, which reads no configuration of ours",
            package.version()
        ))
        .hint("`rdma-agent install --config FILE` migrates the host")),
        package => Ok(package.map(|package| package.version().clone())),
    }
}

/// `file` may be `repo:NAME`.
pub fn apply(
    file: &Path,
    source: &Flags,
    request: Request,
    options: CommandOptions,
) -> Result<Configured> {
    let (session, progress) = (Session::open(options)?, options.progress);
    let version = require_settled_package(&session)?;
    let config = match signed_config::name_in(file) {
        None => Config::load(&Root::live(), Some(file))?,
        Some(name) => {
            let remember = if session.may_write() {
                Remember::Repository
            } else {
                Remember::Nothing
            };
            signed_config::fetch(source, name, remember, progress)?
        }
    };
    for warning in crate::agent::config::warnings::of(&config) {
        progress.warn(&warning.to_string());
    }
    let mut configured = report(change::apply(&config, request)?, request);
    let outcome = &mut configured.outcome;
    (outcome.source, outcome.from, outcome.version) = (config.origin, version.clone(), version);
    if outcome.version.is_none() {
        let note = "No service keeps these settings until `rdma-agent install` has run.";
        outcome.notes.push(note.into());
    } else if outcome.changed
        && let Ok(Some(present)) = observe::package::present(session.manager)
    {
        outcome.health = Some(present.health);
    }
    Ok(configured)
}

/// It does not wait for the lifecycle's lock, since the time to confirm is short.
pub fn confirm(request: Request) -> Result<Configured> {
    let mut changed = change::confirm(request)?;
    let note = "It is confirmed, and will not revert.";
    changed.notes.extend(request.may_write.then(|| note.into()));
    Ok(report(changed, request))
}

pub fn revert(to: Option<u32>, request: Request, options: CommandOptions) -> Result<Configured> {
    let session = Session::open(options)?;
    require_settled_package(&session)?;
    Ok(report(change::revert(to, request)?, request))
}
