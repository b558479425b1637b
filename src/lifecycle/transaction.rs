//! A change of version. Its intent is in the journal before anything changes, and each step can be
//! repeated, so an interrupted one is finished by running it again from the top.

use super::placement::{Placement, place};
use super::session::Session;
use super::{Health, backup, cache, service, vendor};
use crate::config::Config;
use crate::engine;
use crate::package::manager::{Installed, Turn};
use crate::state::history::{self, Entry, Kind};
use crate::state::journal::{Action, Snapshot, Transaction};
use crate::sys::{Root, files};
use crate::types::{Context, Error, Exit, Result, Span, paths, text};
use std::time::{Duration, Instant};

pub struct Finished {
    pub health: Health,
    pub notes: Vec<String>,
}

pub fn spare_binary_note() -> Option<String> {
    (files::is_present(paths::SPARE_BINARY) && !files::is_present(paths::BINARY)).then(|| {
        format!(
            "The vendor's package has no {}, so a copy is kept at {}.",
            paths::BINARY,
            paths::SPARE_BINARY
        )
    })
}

fn record(session: &Session, transaction: &Transaction, outcome: &str, note: Option<&str>) {
    let mut versions = [
        transaction.from.as_ref().map(|from| &from.release),
        Some(&transaction.to),
    ];
    if transaction.action == Action::Rollback {
        versions.reverse();
    }
    let [from, to] = versions
        .map(|release| release.map_or("none".into(), |release| release.version.to_string()));
    let entry = Entry::new(
        Kind::Transaction,
        &text::name_of(transaction.action),
        from,
        to,
        outcome,
    );
    history::record(
        &[Entry {
            note: note.map(Into::into),
            ..entry
        }],
        session.progress,
    );
}

fn close(session: &mut Session) -> Result<()> {
    session.journal.pending = None;
    // The host has changed by now, so this is not a refusal.
    session
        .journal
        .save()
        .cannot("record the outcome")
        .map_err(|error| error.with_exit(Exit::NeedsPerson))?;
    cache::prune(&session.journal, None).or_else(|error| {
        session.progress.warn(&error.message);
        Ok(())
    })
}

/// A vendor's agent gives no sign of having finished its first pass, so a failing check gets some time.
fn health_within(installed: &Installed, patience: Duration) -> Result<Health> {
    let deadline = Instant::now() + patience;
    loop {
        let health = Health::of(installed)?;
        if health.failed_check().is_none() || Instant::now() >= deadline {
            return Ok(health);
        }
        std::thread::sleep(Duration::from_millis(500));
    }
}

fn switch(
    session: &Session,
    turn: &Turn,
    transaction: &Transaction,
) -> Result<(Installed, Option<&'static str>)> {
    let package = cache::package_of(&transaction.to, session.manager.format())?;
    transaction
        .config
        .as_deref()
        .map(backup::write_config)
        .transpose()?;
    if let (true, Ok(config)) = (package.ours, Config::load(&Root::live(), None)) {
        engine::management::remember(&config)?;
    }
    let old_unit = transaction
        .from
        .as_ref()
        .and_then(|from| from.unit.as_deref());
    let replaces_another = transaction.from.is_some();
    let placement = Placement {
        package: &package,
        unit: transaction.unit,
        old_unit,
        replaces_another,
        insist: false,
    };
    let (installed, unit) = place(session, turn, &placement)?;
    transaction
        .from
        .as_ref()
        .map(backup::restore_bystanders)
        .transpose()?;
    if old_unit == Some(paths::LEGACY_UNIT) && unit != old_unit {
        vendor::retirable_hook().map(files::remove).transpose()?;
    }
    Ok((installed, unit))
}

fn prove(
    session: &Session,
    transaction: &Transaction,
    installed: &Installed,
    unit: Option<&str>,
) -> Result<Finished> {
    let settle = if transaction.from.is_some() {
        session.options.settle
    } else {
        Span::seconds(0)
    };
    // Our own scripts have restarted the service. Nobody knows whether a vendor's have.
    let rests = unit
        .map(|unit| service::bring_up(unit, transaction.unit, !installed.ours, settle))
        .transpose()?
        .flatten();
    let must_pass = rests.is_none()
        && transaction
            .from
            .as_ref()
            .is_some_and(|from| from.check_passed);
    let health = health_within(
        installed,
        if must_pass {
            settle.0 * 3
        } else {
            Duration::ZERO
        },
    )?;
    match health.failed_check().filter(|_| must_pass) {
        Some(check) => Err(Error::failed(format!(
            "the check passed before and now fails: {}",
            check.summary
        ))),
        None => Ok(Finished {
            health,
            notes: rests.into_iter().chain(spare_binary_note()).collect(),
        }),
    }
}

fn put_back(
    session: &Session,
    turn: &Turn,
    transaction: &Transaction,
    snapshot: &Snapshot,
) -> Result<Finished> {
    let package = cache::package_of(&snapshot.release, session.manager.format())?;
    session
        .progress
        .step(&format!("going back to {}", snapshot.release.version));
    // Stopped first, so that it cannot write over the state that is being restored.
    service::stop(paths::UNIT)?;
    backup::restore_state(snapshot)?;
    let old_unit = Some(paths::UNIT);
    let placement = Placement {
        package: &package,
        unit: transaction.unit,
        old_unit,
        replaces_another: true,
        insist: true,
    };
    let (installed, unit) = place(session, turn, &placement)?;
    backup::restore_files(snapshot)?;
    if !installed.ours {
        service::reload_units()?;
    }
    let rests = unit
        .map(|unit| service::bring_up(unit, transaction.unit, !installed.ours, Span::seconds(0)))
        .transpose()?
        .flatten();
    let patience = if snapshot.check_passed && rests.is_none() {
        session.options.settle.0 * 3
    } else {
        Duration::ZERO
    };
    Ok(Finished {
        health: health_within(&installed, patience)?,
        notes: rests.into_iter().chain(spare_binary_note()).collect(),
    })
}

fn go_back(
    session: &mut Session,
    turn: &Turn,
    transaction: &Transaction,
    snapshot: &Snapshot,
    reason: &str,
) -> Result<Finished> {
    let (new, old) = (&transaction.to.version, &snapshot.release.version);
    let is_requested = transaction.action == Action::Rollback;
    let failure = if is_requested {
        String::new()
    } else {
        format!("{new} failed: {reason}; ")
    };
    let finished = put_back(session, turn, transaction, snapshot).map_err(|error| {
        record(
            session,
            transaction,
            "failed",
            Some(&format!("{failure}{error}")),
        );
        Error::new(
            Exit::NeedsPerson,
            format!("{failure}going back to {old} failed: {error}"),
        )
        .hint(format!(
            "remove the cause and run `rdma-agent rollback`; the old files are in {}",
            snapshot.backup.display()
        ))
    })?;
    session.journal.current = Some(snapshot.release.clone());
    session.journal.rolled_back = is_requested || session.journal.previous.is_none();
    session.journal.previous.take_if(|_| is_requested);
    close(session)?;
    record(
        session,
        transaction,
        if is_requested { "done" } else { "rolled back" },
        Some(reason).filter(|_| !is_requested),
    );
    if is_requested {
        return Ok(finished);
    }
    let state = finished
        .health
        .failed_check()
        .map_or(finished.health.service.describe(), |check| {
            format!("its check fails: {}", check.summary)
        });
    let notes: String = finished
        .notes
        .iter()
        .map(|note| format!(" {note}"))
        .collect();
    Err(Error::new(
        Exit::RolledBack,
        format!("{failure}went back to {old}, {state}"),
    )
    .hint(format!(
        "`journalctl -u {}` shows what {new} said.{notes}",
        paths::UNIT
    )))
}

/// With nothing to go back to, a package that would not install is taken off again.
fn give_up(session: &mut Session, turn: &Turn, transaction: &Transaction, error: Error) -> Error {
    let undone = transaction.action == Action::Install
        && session.manager.remove(turn, false, &[]).is_ok()
        && close(session).is_ok();
    record(
        session,
        transaction,
        if undone { "rolled back" } else { "failed" },
        Some(&error.message),
    );
    let exit = if undone {
        Exit::RolledBack
    } else {
        Exit::NeedsPerson
    };
    error
        .with_exit(exit)
        .hint("remove the cause and run the same command again")
}

fn commit(session: &mut Session, transaction: &Transaction, failure: Option<&Error>) -> Result<()> {
    session.journal.current = Some(transaction.to.clone());
    if transaction.action != Action::Repair {
        (session.journal.previous, session.journal.rolled_back) = (transaction.from.clone(), false);
    }
    close(session)?;
    record(
        session,
        transaction,
        if failure.is_some() { "failed" } else { "done" },
        failure.map(|error| error.message.as_str()),
    );
    if transaction.to.ours {
        files::remove(paths::SPARE_BINARY)
    } else {
        Ok(())
    }
}

fn finish(session: &mut Session, turn: &Turn, transaction: &Transaction) -> Result<Finished> {
    if let (Some(snapshot), Some(reason)) = (&transaction.from, &transaction.going_back) {
        return go_back(session, turn, transaction, snapshot, reason);
    }
    let proof = match switch(session, turn, transaction) {
        Ok((installed, unit)) => prove(session, transaction, &installed, unit),
        Err(error) if transaction.from.is_none() => {
            return Err(give_up(session, turn, transaction, error));
        }
        Err(error) => Err(error),
    };
    match (proof, &transaction.from) {
        (Err(error), Some(snapshot)) => {
            session.journal.pending = Some(Transaction {
                going_back: Some(error.message.clone()),
                ..transaction.clone()
            });
            // On a full disk, going back matters more than having said so.
            session
                .journal
                .save()
                .unwrap_or_else(|error| session.progress.warn(&error.message));
            go_back(session, turn, transaction, snapshot, &error.message)
        }
        (proof, _) => commit(session, transaction, proof.as_ref().err()).and(proof),
    }
}

pub fn run(session: &mut Session, turn: &Turn, transaction: Transaction) -> Result<Finished> {
    session.journal.pending = Some(transaction.clone());
    session.journal.save()?;
    finish(session, turn, &transaction)
}

pub fn describe(transaction: &Transaction) -> String {
    match (&transaction.from, &transaction.going_back) {
        (Some(from), Some(_)) => format!("the return to {}", from.release.version),
        _ => format!(
            "the {} of {}",
            if transaction.action == Action::Repair {
                "repair"
            } else {
                "installation"
            },
            transaction.to.version
        ),
    }
}

/// Whether someone has installed a third version by hand since, which ends our claim on the host.
pub fn is_overtaken(transaction: &Transaction, installed: Option<&Installed>) -> bool {
    let known = [
        Some(&transaction.to),
        transaction.from.as_ref().map(|from| &from.release),
    ];
    installed.is_some_and(|installed| {
        installed.unfinished.is_none()
            && known
                .iter()
                .flatten()
                .all(|release| release.version != *installed.version())
    })
}

/// Finishes what an earlier command left, and returns it if that worked. A failure is only a warning,
/// since the command at hand may be the cure.
pub fn resume(session: &mut Session) -> Result<Option<(Transaction, Finished)>> {
    let Some(pending) = session
        .journal
        .pending
        .clone()
        .filter(|_| session.may_write())
    else {
        return Ok(None);
    };
    let turn = session.wait_for_turn()?;
    if is_overtaken(
        &pending,
        session.manager.installed().ok().flatten().as_ref(),
    ) {
        return close(session).map(|()| None);
    }
    session.progress.step(&format!(
        "finishing {}, which was interrupted",
        describe(&pending)
    ));
    let finished =
        finish(session, &turn, &pending).inspect_err(|error| session.progress.warn(&error.message));
    Ok(finished.ok().map(|finished| (pending, finished)))
}
