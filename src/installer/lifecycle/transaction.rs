//! Runs a plan as a transaction: prepare, write the journal, go forward, run the gates, and
//! then commit or revert. Every step can be repeated, so an interrupted transaction is finished
//! by running it again from the top. It acts only through `execute` and `endings`.

use super::execute::{Executor, Finished};
use super::host_state::require_writable;
use super::journal::{Operation, Transaction};
use super::plan::{self, Plan};
use super::session::Session;
use super::step::Step;
use super::{endings, observe};
use crate::agent::change;
use crate::installer::package::manager::PackageLock;
use crate::types::{Error, Result, paths};

/// `lock` is needed by a plan that changes the package.
pub fn run(session: &mut Session, lock: Option<&PackageLock>, plan: &Plan) -> Result<Finished> {
    change::refuse_while_pending(session.options.wait, session.progress)?;
    let mut executor = Executor::new(session, lock);
    let Some(mut transaction) = plan.transaction.clone() else {
        // A rerun of the command finishes such a plan.
        return go_forward(&mut executor, plan)
            .map_err(|error| endings::with_state(session, error));
    };
    super::execute::require_restartable(paths::UNIT)?;
    executor.take_over(&transaction);
    executor.run(&plan.prepare)?;
    transaction.from = executor.restore_point.clone();
    endings::begin(session, &transaction)?;
    finish(session, &mut executor, plan, transaction)
        .map_err(|error| endings::with_state(session, error))
}

/// Finishes what an earlier command left pending, and returns it if that worked. A failure is
/// only a warning, since the command at hand may be the cure.
pub fn resume(session: &mut Session) -> Result<Option<(Transaction, Finished)>> {
    let Some(pending) = session.journal.pending.clone() else {
        return Ok(None);
    };
    let lock = session.lock_packages()?;
    let installed = session.manager.installed().ok().flatten();
    if pending.is_overtaken_by(
        installed
            .as_ref()
            .and_then(|found| found.finished_version()),
    ) {
        endings::close(session)?;
        return Ok(None);
    }
    require_writable(&observe::host::read_only_paths(installed.as_ref()))?;
    let message = format!("finishing {}, which was interrupted", pending.describe());
    session.progress.step(&message);

    let plan = plan::plan_for(pending.clone(), session.options.settle);
    let mut executor = Executor::new(session, Some(&lock));
    executor.take_over(&pending);
    match finish(session, &mut executor, &plan, pending.clone()) {
        Ok(finished) => Ok(Some((pending, finished))),
        Err(error) => {
            session.progress.warn(&error.to_string());
            Ok(None)
        }
    }
}

fn go_forward(executor: &mut Executor, plan: &Plan) -> Result<Finished> {
    executor.run(&plan.forward)?;
    executor.run_gates(&plan.gates)?;
    executor.finish()
}

fn finish(
    session: &mut Session,
    executor: &mut Executor,
    plan: &Plan,
    mut transaction: Transaction,
) -> Result<Finished> {
    if let Some(reason) = &transaction.going_back {
        let cause = Error::failed(reason);
        return revert(session, executor, plan, &transaction, &cause);
    }
    let error = match go_forward(executor, plan) {
        Ok(finished) => {
            endings::commit(session, &transaction, None)?;
            return Ok(finished);
        }
        Err(error) => error,
    };
    if transaction.from.is_none() {
        return Err(fail_without_previous_version(
            session,
            executor,
            plan,
            &transaction,
            error,
        ));
    }
    transaction.going_back = Some(error.to_string());
    transaction.blames_release = executor.blames_release;
    // On a full disk, going back matters more than having recorded it.
    session
        .progress
        .warn_of(endings::begin(session, &transaction));
    revert(session, executor, plan, &transaction, &error)
}

fn revert(
    session: &mut Session,
    executor: &mut Executor,
    plan: &Plan,
    transaction: &Transaction,
    cause: &Error,
) -> Result<Finished> {
    let error = match executor.run(&plan.revert).and_then(|()| executor.finish()) {
        Ok(finished) => return endings::reverted(session, transaction, cause, finished),
        Err(error) => error,
    };
    let is_of_a_working_release = transaction.action == Operation::Rollback
        && session.journal.current.as_ref() == Some(&transaction.to);
    if is_of_a_working_release && executor.is_whole(&transaction.to) {
        // The scripts of a package that failed to go in may have stopped it.
        let unit = if transaction.to.version.is_legacy() {
            paths::LEGACY_UNIT
        } else {
            paths::UNIT
        };
        let steps = [
            Step::ReturnShelteredFiles,
            Step::ReturnUnit(unit.into(), transaction.unit),
        ];
        executor.run(&steps.map(Step::best_effort))?;
        // The rollback has put the old configuration in force first.
        if let Some(config) = super::step::NewConfig::of(transaction) {
            executor.run(&[Step::Configure(config, transaction.unit).best_effort()])?;
        }
        return Err(endings::rollback_refused(session, transaction, error));
    }
    if let Err(second) = executor.run(&plan.last_resort) {
        session.progress.warn(&second.to_string());
        if is_of_a_working_release && come_forward_again(session, executor, transaction).is_ok() {
            return Err(endings::rollback_refused(session, transaction, error));
        }
    }
    Err(endings::revert_failed(session, transaction, cause, &error))
}

/// The old release does not start, so the one that a `rollback` has left goes back in, with its configuration.
fn come_forward_again(
    session: &Session,
    executor: &mut Executor,
    rollback: &Transaction,
) -> Result<()> {
    let is_from_ours = rollback
        .from
        .as_ref()
        .is_some_and(|point| point.release.ours);
    let again = Transaction {
        action: if is_from_ours || !rollback.to.ours {
            Operation::Upgrade
        } else {
            Operation::Migrate
        },
        going_back: None,
        ..rollback.clone()
    };
    executor.run(&plan::plan_for(again, session.options.settle).forward)
}

/// Ends a first installation or a repair that has failed.
fn fail_without_previous_version(
    session: &mut Session,
    executor: &mut Executor,
    plan: &Plan,
    transaction: &Transaction,
    error: Error,
) -> Error {
    // A package that is in place stays, so that a person can see why its service is down.
    if executor.has_placed_package() {
        if !executor.has_tried_to_start()
            && let Err(second) = executor.run(&plan.last_resort)
        {
            session.progress.warn(&second.to_string());
        }
        return match endings::commit(session, transaction, Some(&error)) {
            Ok(()) => error,
            Err(unrecorded) => unrecorded,
        };
    }
    if !plan.revert.is_empty()
        && executor.run(&plan.revert).is_ok()
        && endings::close(session).is_ok()
    {
        return endings::taken_off(session, transaction, error);
    }
    endings::left_pending(session, transaction, error)
}
