//! Going back on request. It needs no network and no valid metadata: the package was verified when it came.

use super::session::{Options, Session};
use super::{Outcome, backup, cache, health, service, transaction, vendor};
use crate::repo::Trust;
use crate::state::journal::{Action, Transaction};
use crate::sys::{Root, files};
use crate::types::{Error, Result, paths, text};

fn nothing_to_return_to(why: &str) -> Error {
    Error::failed(format!("there is no version to go back to: {why}"))
        .hint("use `rdma-agent install VERSION --allow-downgrade`")
}

pub fn rollback(allow_yanked: bool, options: Options) -> Result<Outcome> {
    let mut session = Session::open(options)?;
    let turn = session
        .may_write()
        .then(|| session.wait_for_turn())
        .transpose()?;
    let present = health::observe(session.manager)?;
    let (installed, journal) = (
        present.as_ref().map(|(installed, _)| installed),
        &session.journal,
    );
    let interrupted = journal
        .pending
        .clone()
        .filter(|pending| pending.from.is_some() && !transaction::is_overtaken(pending, installed));
    let going_back = Some("it was asked for".to_owned());

    let transaction = match (interrupted, &present) {
        (Some(pending), _) => Transaction {
            action: Action::Rollback,
            going_back,
            ..pending
        },
        (None, None) => return Err(nothing_to_return_to("nothing is installed")),
        (None, Some((installed, health))) => {
            let version = installed.version();
            let current = journal.release_of(version).ok_or_else(|| {
                nothing_to_return_to(&format!("{version} was not installed by this program"))
            })?;
            if journal.rolled_back {
                let notes = vec![format!("The host has gone back to {version} already.")];
                return Ok(Outcome {
                    health: Some(health.clone()),
                    notes,
                    ..Outcome::new(Action::None, Some(version), Some(version))
                });
            }
            session.respect_hold(installed)?;
            let unit = service::wanted_state(&health.service, vendor::is_legacy(installed));
            let from = journal.previous.clone();
            Transaction {
                action: Action::Rollback,
                started: text::now(),
                to: current.clone(),
                from,
                unit,
                config: None,
                going_back,
            }
        }
    };
    let snapshot = transaction
        .from
        .as_ref()
        .ok_or_else(|| nothing_to_return_to("this is the first that was installed"))?;
    let old = &snapshot.release.version;
    if !allow_yanked
        && Trust::load(&Root::live())
            .ok()
            .flatten()
            .is_some_and(|trust| trust.yanked.contains(old))
    {
        return Err(
            Error::failed(format!("{old} was withdrawn by its publisher"))
                .hint("add --allow-yanked to go back to it anyway"),
        );
    }
    let package =
        cache::package_of(&snapshot.release, session.manager.format()).map_err(|error| {
            error.hint(format!(
                "fetch it again with `rdma-agent install {old} --allow-downgrade`"
            ))
        })?;

    let mut outcome = Outcome::new(Action::Rollback, Some(&transaction.to.version), Some(old));
    outcome.source = Some(snapshot.release.source.clone());
    outcome.steps = vec![
        format!(
            "restore the configuration and state from {}",
            snapshot.backup.display()
        ),
        format!("install {} from the cache", package.identity.file_name()),
    ];
    let Some(turn) = turn else { return Ok(outcome) };
    files::open(&snapshot.backup)?;
    files::require_space(paths::BINARY, package.installed_size)?;
    let is_resumed = session
        .journal
        .pending
        .as_ref()
        .is_some_and(|pending| pending.going_back.is_some());
    let displaced = if is_resumed {
        None
    } else {
        backup::set_config_aside()?
    };
    let mut finished = transaction::run(&mut session, &turn, transaction)?;
    if displaced.is_some() && displaced != Root::live().bytes(paths::CONFIG).ok() {
        finished.notes.push(format!(
            "The configuration that was in force is kept as {}.",
            paths::DISPLACED_CONFIG
        ));
    }
    Ok(Outcome {
        changed: true,
        health: Some(finished.health),
        notes: finished.notes,
        ..outcome
    })
}
