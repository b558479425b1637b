//! Records how a transaction begins and ends, and words its failures. It writes the journal and
//! the history, starts or ends the trial, and deletes the packages, backups and spare binaries that are not needed.

use super::execute::{Finished, trial_unit};
use super::journal::{self, FailedVersion, Journal, Operation, Transaction, Unproven};
use super::observe;
use super::resolve::cache;
use super::session::Session;
use super::trial::Trial;
use crate::agent::history::{self, Entry, Kind};
use crate::installer::package::manager::PACKAGE_FOLDERS;
use crate::sys::{Root, files, own_copy};
use crate::types::{Context, Error, Exit, Progress, Result, paths, text};
use std::path::{Path, PathBuf};

const FAILURES_KEPT: usize = 20;
const RERUN: &str = "remove the cause and run the same command again";

#[derive(Clone, Copy)]
pub enum Ending {
    Done,
    RolledBack,
    Failed,
}

/// Adds a line to the history. `versions` holds the one before and the one after.
pub fn record(
    action: Operation,
    versions: [String; 2],
    ending: Ending,
    note: Option<&str>,
    progress: &dyn Progress,
) {
    let outcome = match ending {
        Ending::Done => "done",
        Ending::RolledBack => "rolled back",
        Ending::Failed => "failed",
    };
    let [from, to] = versions;
    let mut entry = Entry::new(Kind::Transaction, &text::name_of(action), from, to, outcome);
    entry.note = note.map(Into::into);
    history::record(&[entry], progress);
}

fn previous_version(transaction: &Transaction) -> String {
    match &transaction.from {
        Some(point) => point.release.version.to_string(),
        None => "none".into(),
    }
}

fn record_ending(session: &Session, transaction: &Transaction, ending: Ending, note: Option<&str>) {
    let mut versions = [
        previous_version(transaction),
        transaction.to.version.to_string(),
    ];
    if transaction.action == Operation::Rollback {
        versions.reverse();
    }
    record(transaction.action, versions, ending, note, session.progress);
}

/// Stores the transaction, so that a later command can finish it.
pub fn begin(session: &mut Session, transaction: &Transaction) -> Result<()> {
    session.journal.pending = Some(transaction.clone());
    session.journal.save()
}

/// Stores that nothing is pending.
pub fn close(session: &mut Session) -> Result<()> {
    session.journal.pending = None;
    // Package managers and their scripts leave much unsynced, and the journal must not call a
    // change finished that a power cut could still take away.
    let saving = files::sync_file_systems(&PACKAGE_FOLDERS).and_then(|()| session.journal.save());
    if let Err(error) = saving.cannot("record the outcome") {
        // The host has changed, so this is not a refusal.
        return Err(error.with_exit(Exit::NeedsPerson));
    }
    session
        .progress
        .warn_of(cache::prune(&session.journal, None));
    Ok(())
}

/// The change stays. `failure` is that of a service with no earlier version to go back to.
pub fn commit(
    session: &mut Session,
    transaction: &Transaction,
    failure: Option<&Error>,
) -> Result<()> {
    let (journal, new) = (&mut session.journal, &transaction.to);
    let is_repair = transaction.action == Operation::Repair;
    if !is_repair
        || journal
            .current
            .as_ref()
            .is_none_or(|old| old.sha256 != new.sha256)
    {
        journal.current = Some(new.clone());
    }
    journal.program_stamp = journal::program_stamp();
    if !is_repair {
        journal.previous = transaction.from.clone();
        (journal.rolled_back, journal.rolled_back_at) = (false, None);
        journal
            .failed
            .retain(|failed| failed.version != new.version);
        journal.left_by_hand.take_if(|left| *left == new.version);
    }
    close(session)?;
    if !is_repair && transaction.trial.is_none() {
        end_trial(session);
    }
    match failure {
        Some(error) => record_ending(
            session,
            transaction,
            Ending::Failed,
            Some(&error.to_string()),
        ),
        None => record_ending(session, transaction, Ending::Done, None),
    }
    if transaction.to.ours {
        remove_spare_binary();
    }
    Ok(())
}

fn end_trial(session: &Session) {
    session.progress.warn_of(trial_unit::end());
}

fn note_return(journal: &mut Journal, transaction: &Transaction) {
    let (version, time) = (transaction.to.version.clone(), text::now());
    journal.program_stamp = journal::program_stamp();
    journal.rolled_back_at = Some(time);
    if transaction.blames_release {
        journal.failed.retain(|failed| failed.version != version);
        journal
            .failed
            .drain(..journal.failed.len().saturating_sub(FAILURES_KEPT));
        journal.failed.push(FailedVersion {
            version,
            reason: transaction.going_back.clone().unwrap_or_default(),
            time,
        });
    } else if transaction.action == Operation::Rollback {
        journal.left_by_hand = Some(version);
    }
}

fn remove_spare_binary() {
    for path in paths::SPARE_BINARIES {
        own_copy::remove(path.as_ref());
    }
}

/// Adds what is installed now, and whether it runs.
pub fn with_state(session: &Session, mut error: Error) -> Error {
    error.state = match observe::package::present(session.manager) {
        Ok(Some(present)) => Some(present.describe()),
        Ok(None) => Some(format!("{} is not installed", paths::PACKAGE)),
        Err(_) => None,
    };
    error
}

/// How to run this program. What is installed after a failure may be unable to, or gone.
pub fn program_to_type() -> String {
    let own = std::env::current_exe().into_iter();
    let copies = [paths::SPARE_BINARIES, paths::STOPGAP_BINARIES].concat();
    let mut candidates = own.chain(copies.into_iter().map(PathBuf::from));
    match candidates.find(|path| path != Path::new(paths::BINARY) && own_copy::runs(path).is_ok()) {
        Some(path) if own_copy::runs(paths::BINARY.as_ref()).is_err() => {
            text::shell_word(&path.to_string_lossy())
        }
        _ => paths::PACKAGE.into(),
    }
}

/// The error of a revert. It begins with why the change failed, unless the operator asked to go back.
fn revert_error(transaction: &Transaction, cause: &Error, exit: Exit, ending: &str) -> Error {
    if transaction.action == Operation::Rollback {
        return Error::new(exit, ending);
    }
    let message = format!(
        "{} failed: {}; {ending}",
        transaction.to.version, cause.message
    );
    Error::new(exit, message).with_output(&cause.output)
}

/// The revert has worked. That is a success only if the operator asked for it.
pub fn reverted(
    session: &mut Session,
    transaction: &Transaction,
    cause: &Error,
    finished: Finished,
) -> Result<Finished> {
    let journal = &mut session.journal;
    journal.current = transaction.from.as_ref().map(|point| point.release.clone());
    let unproven = transaction
        .from
        .as_ref()
        .and_then(|point| point.unproven.as_deref());
    if transaction.action == Operation::Rollback {
        journal.previous = unproven.map(|unproven| unproven.before.clone());
    }
    journal.rolled_back = transaction.action == Operation::Rollback || journal.previous.is_none();
    note_return(journal, transaction);
    if journal.current.as_ref().is_some_and(|release| release.ours) {
        remove_spare_binary();
    }
    let mut failures = finished.failures.clone();
    failures.extend(close(session).err());
    if Trial::of(&Root::live(), &transaction.to.version).is_some() {
        match session.journal.current.as_ref().zip(unproven) {
            Some((release, Unproven { trial, before })) => {
                failures.extend(
                    trial_unit::start(
                        &release.version,
                        *trial,
                        &before.release,
                        session.manager.format(),
                    )
                    .err(),
                );
            }
            None => end_trial(session),
        }
    }
    let went_back = format!("went back to {}", previous_version(transaction));
    if !failures.is_empty() {
        let ending = format!(
            "{went_back}, but not wholly: {}",
            text::join(&failures, "; ")
        );
        let error = revert_error(transaction, cause, Exit::NeedsPerson, &ending);
        record_ending(
            session,
            transaction,
            Ending::Failed,
            Some(&error.to_string()),
        );
        return Err(error.hint(format!(
            "remove the cause; `{} history` shows what each setting was before",
            program_to_type()
        )));
    }
    if transaction.action == Operation::Rollback {
        let reason = transaction
            .going_back
            .as_deref()
            .filter(|_| transaction.blames_release);
        record_ending(session, transaction, Ending::Done, reason);
        return Ok(finished);
    }
    record_ending(
        session,
        transaction,
        Ending::RolledBack,
        transaction.going_back.as_deref(),
    );
    let mut hint = vec![cause.hint.clone().unwrap_or(RERUN.into())];
    hint.extend(finished.notes);
    Err(revert_error(transaction, cause, Exit::RolledBack, &went_back).hint(hint.join(". ")))
}

/// A `rollback` has failed before it touched the installed package, so that one stays.
pub fn rollback_refused(
    session: &mut Session,
    transaction: &Transaction,
    mut error: Error,
) -> Error {
    error.message = format!(
        "cannot go back to {}: {}",
        previous_version(transaction),
        error.message
    );
    match close(session) {
        Ok(()) => taken_off(session, transaction, error),
        Err(_) => left_pending(session, transaction, error),
    }
}

/// The revert has failed, and stays pending.
pub fn revert_failed(
    session: &Session,
    transaction: &Transaction,
    cause: &Error,
    failure: &Error,
) -> Error {
    let ending = format!(
        "going back to {} failed: {}",
        previous_version(transaction),
        failure.message
    );
    let error =
        revert_error(transaction, cause, Exit::NeedsPerson, &ending).with_output(&failure.output);
    record_ending(
        session,
        transaction,
        Ending::Failed,
        Some(&error.to_string()),
    );
    let mut hint = format!("remove the cause and run `{} rollback`", program_to_type());
    if let Some(point) = transaction
        .from
        .as_ref()
        .filter(|point| files::is_present(&point.backup))
    {
        hint += &format!("; the old files are in {}", point.backup.display());
    }
    error.hint(hint)
}

/// A change has failed, and has left nothing of itself on the host.
pub fn taken_off(session: &Session, transaction: &Transaction, error: Error) -> Error {
    record_ending(
        session,
        transaction,
        Ending::RolledBack,
        Some(&error.to_string()),
    );
    error.with_exit(Exit::RolledBack).hint(RERUN)
}

/// A change has failed, and could not be taken back.
pub fn left_pending(session: &Session, transaction: &Transaction, error: Error) -> Error {
    record_ending(
        session,
        transaction,
        Ending::Failed,
        Some(&error.to_string()),
    );
    error.with_exit(Exit::NeedsPerson).hint(RERUN)
}
