//! `config apply`, `confirm` and `revert`, as lifecycle commands. This module takes the
//! lifecycle's lock and fetches the configuration; `agent::change` makes the change.

use super::journal::Operation;
use super::observe;
use super::outcome::CommandResult;
use super::session::{CommandOptions, Session};
use crate::agent::change::generations::Origin;
use crate::agent::change::{self, Changed, Terms};
use crate::agent::config::Config;
use crate::agent::packets::Peer;
use crate::installer::repo::signed_config::{self, Remember};
use crate::installer::repo::source::Flags;
use crate::sys::{self, Root, signals};
use crate::types::{Error, Result, Span, Version};
use serde::Serialize;
use std::path::Path;

pub struct ApplyRequest<'a> {
    /// A file, or `repo:NAME`.
    pub file: &'a Path,
    pub source: Flags,
    pub disrupt: bool,
    pub confirm_within: Option<Span>,
    pub verify: Option<Vec<Peer>>,
}

pub struct Revert {
    pub generation: Option<u32>,
    pub disrupt: bool,
}

#[derive(Serialize)]
pub struct Configured {
    #[serde(flatten)]
    pub outcome: CommandResult,
    pub generation: u32,
    pub confirm_by: Option<jiff::Timestamp>,
}

fn terms(options: CommandOptions) -> Result<Terms> {
    signals::survive_hangup()?;
    Ok(Terms {
        may_write: !options.dry_run && sys::is_root(),
        ..Terms::of(Origin::Command, options.wait, options.progress)
    })
}

fn report(changed: Changed, terms: Terms) -> Configured {
    let has_work = !changed.steps.is_empty();
    Configured {
        outcome: CommandResult {
            action: if has_work {
                Operation::Reconfigure
            } else {
                Operation::None
            },
            changed: has_work && terms.may_write,
            steps: changed.steps,
            items: changed.items,
            notes: changed.notes,
            ..CommandResult::default()
        },
        generation: changed.generation,
        confirm_by: changed.confirm_by,
    }
}

/// Returns the installed version, unless something about the package forbids a change.
fn require_settled_package(session: &Session) -> Result<Option<Version>> {
    if let Some(pending) = &session.journal.pending {
        return Err(
            Error::failed(format!("{} has not finished", pending.describe()))
                .hint("run that command again first"),
        );
    }
    let Some(package) = session.manager.installed()? else {
        return Ok(None);
    };
    if !package.ours {
        let version = package.version();
        return Err(Error::failed(format!(
            "{version} is the vendor's package, which reads no configuration of ours"
        ))
        .hint("`rdma-agent install --config FILE` migrates the host"));
    }
    Ok(Some(package.version().clone()))
}

fn fetch(session: &Session, request: &ApplyRequest) -> Result<Config> {
    let Some(name) = signed_config::name_in(request.file) else {
        return Config::load(&Root::live(), Some(request.file));
    };
    let remember = if session.may_write() {
        Remember::Repository
    } else {
        Remember::Nothing
    };
    signed_config::fetch(&request.source, name, remember, session.progress)
}

pub fn apply(request: &ApplyRequest, options: CommandOptions) -> Result<Configured> {
    let session = Session::open(options)?;
    let version = require_settled_package(&session)?;
    let config = fetch(&session, request)?;
    for warning in crate::agent::config::warnings::of(&config) {
        session.progress.warn(&warning.to_string());
    }
    let terms = Terms {
        disrupt: request.disrupt,
        confirm_within: request.confirm_within,
        verify: request.verify.as_deref(),
        ..terms(options)?
    };
    let mut configured = report(change::apply(&config, terms)?, terms);
    let outcome = &mut configured.outcome;
    outcome.source = config.origin;
    outcome.from.clone_from(&version);
    outcome.version = version;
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
pub fn confirm(options: CommandOptions) -> Result<Configured> {
    let terms = terms(options)?;
    let mut configured = report(change::confirm(terms)?, terms);
    if configured.outcome.changed {
        let note = "It is confirmed, and will not revert.";
        configured.outcome.notes.push(note.into());
    }
    Ok(configured)
}

pub fn revert(request: &Revert, options: CommandOptions) -> Result<Configured> {
    let session = Session::open(options)?;
    require_settled_package(&session)?;
    let terms = Terms {
        disrupt: request.disrupt,
        ..terms(options)?
    };
    Ok(report(change::revert(request.generation, terms)?, terms))
}
