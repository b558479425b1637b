//! Records how a transaction begins and ends, and words its failures. It writes the journal and
//! the history, and deletes the packages and backups that the journal does not need.

use super::execute::Finished;
use super::journal::{Operation, Transaction};
use super::resolve::cache;
use super::session::Session;
use crate::agent::history::{self, Entry, Kind};
use crate::installer::package::manager::PACKAGE_FOLDERS;
use crate::sys::files;
use crate::types::{Context, Error, Exit, Progress, Result, paths, text};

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
    if let Err(error) = cache::prune(&session.journal, None) {
        session.progress.warn(&error.message);
    }
    Ok(())
}

/// The change stays. `failure` is that of a service with no earlier version to go back to.
pub fn commit(
    session: &mut Session,
    transaction: &Transaction,
    failure: Option<&Error>,
) -> Result<()> {
    session.journal.current = Some(transaction.to.clone());
    if transaction.action != Operation::Repair {
        session.journal.previous = transaction.from.clone();
        session.journal.rolled_back = false;
    }
    close(session)?;
    match failure {
        Some(error) => record_ending(session, transaction, Ending::Failed, Some(&error.message)),
        None => record_ending(session, transaction, Ending::Done, None),
    }
    if transaction.to.ours {
        files::remove(paths::SPARE_BINARY)?;
    }
    Ok(())
}

/// How a message about a revert begins. It is empty if the operator asked to go back.
fn failure_prefix(transaction: &Transaction) -> String {
    match &transaction.going_back {
        Some(reason) if transaction.action != Operation::Rollback => {
            format!("{} failed: {reason}; ", transaction.to.version)
        }
        _ => String::new(),
    }
}

/// The revert has worked. That is a success only if the operator asked for it.
pub fn reverted(
    session: &mut Session,
    transaction: &Transaction,
    finished: Finished,
) -> Result<Finished> {
    let journal = &mut session.journal;
    journal.current = transaction.from.as_ref().map(|point| point.release.clone());
    if transaction.action == Operation::Rollback {
        journal.previous = None;
    }
    journal.rolled_back = journal.previous.is_none();
    close(session)?;
    if !finished.failures.is_empty() {
        let message = format!(
            "{}went back to {}, but not wholly: {}",
            failure_prefix(transaction),
            previous_version(transaction),
            text::join(&finished.failures, "; ")
        );
        record_ending(session, transaction, Ending::Failed, Some(&message));
        return Err(Error::new(Exit::NeedsPerson, message)
            .hint("`rdma-agent history` shows what each setting was before"));
    }
    if transaction.action == Operation::Rollback {
        record_ending(session, transaction, Ending::Done, None);
        return Ok(finished);
    }
    record_ending(
        session,
        transaction,
        Ending::RolledBack,
        transaction.going_back.as_deref(),
    );

    let state = match finished.health.failed_check() {
        Some(check) => format!("its check fails: {}", check.summary),
        None => finished.health.service.describe(),
    };
    let message = format!(
        "{}went back to {}, {state}",
        failure_prefix(transaction),
        previous_version(transaction)
    );
    let mut hint = vec![format!(
        "`journalctl -u {}` shows what {} said.",
        paths::UNIT,
        transaction.to.version
    )];
    hint.extend(finished.notes);
    Err(Error::new(Exit::RolledBack, message).hint(hint.join(" ")))
}

/// The revert has failed, and stays pending.
pub fn revert_failed(session: &Session, transaction: &Transaction, error: &Error) -> Error {
    let prefix = failure_prefix(transaction);
    record_ending(
        session,
        transaction,
        Ending::Failed,
        Some(&format!("{prefix}{error}")),
    );
    let old = previous_version(transaction);
    let mut hint = "remove the cause and run `rdma-agent rollback`".to_owned();
    if let Some(point) = &transaction.from {
        hint += &format!("; the old files are in {}", point.backup.display());
    }
    let message = format!("{prefix}going back to {old} failed: {error}");
    Error::new(Exit::NeedsPerson, message).hint(hint)
}

/// A first installation has failed, and was taken off the host again.
pub fn taken_off(session: &Session, transaction: &Transaction, error: Error) -> Error {
    record_ending(
        session,
        transaction,
        Ending::RolledBack,
        Some(&error.message),
    );
    error.with_exit(Exit::RolledBack).hint(RERUN)
}

/// A change has failed, and could not be taken back.
pub fn left_pending(session: &Session, transaction: &Transaction, error: Error) -> Error {
    record_ending(session, transaction, Ending::Failed, Some(&error.message));
    error.with_exit(Exit::NeedsPerson).hint(RERUN)
}
