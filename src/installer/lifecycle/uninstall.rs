//! The `uninstall` command. It runs its plan without the journal, so that damaged state cannot
//! block it, and reports all that failed at the end.

use super::endings::{self, Ending};
use super::execute::Executor;
use super::journal::Operation;
use super::outcome::CommandResult;
use super::request::{Data, Removal, ResumePorts, Settings};
use super::session::{CommandOptions, Session};
use super::{observe, plan};
use crate::agent::change;
use crate::agent::engine::Published;
use crate::sys::files;
use crate::types::{Error, Exit, Result, paths, text};

pub fn uninstall(
    removal: Removal,
    resume_ports: ResumePorts,
    options: CommandOptions,
) -> Result<CommandResult> {
    if removal.settings == Settings::Restore || removal.data == Data::Purge {
        Published::refuse_if_a_pod_runs(
            "--restore and --purge would undo its work; leave them out, or delete the pod first",
        )?;
    }
    let session = Session::without_journal(options)?;
    let lock = session.lock_packages_unless_dry()?;
    let state = observe::removal::state(session.manager, removal)?;
    let plan = plan::uninstall::plan(&state, removal)?;
    let mut outcome = CommandResult::planned(&plan);
    let Some(lock) = lock else {
        return Ok(outcome);
    };

    change::refuse_while_pending(options.wait, options.progress)?;
    let mut executor = Executor::new(&session, Some(&lock));
    executor.resume_ports = Some(resume_ports);
    executor.run(&plan.prepare)?;
    if let Err(error) = executor.run(&plan.forward) {
        // Only the restore and the package manager end a removal, so the package is still there.
        executor.failures.push(error);
        if let Err(error) = executor.run(&plan.revert) {
            executor.failures.push(error);
        }
    }
    let mut failures = executor.failures;
    if !state.program_files.iter().any(files::is_present) {
        failures.extend(files::remove(paths::FILES_BEFORE_REMOVAL).err());
    }
    if let Some(version) = &plan.from
        && removal.data == Data::Keep
        && files::is_present(paths::STATE_DIR)
    {
        let ending = if failures.is_empty() {
            Ending::Done
        } else {
            Ending::Failed
        };
        let versions = [version.to_string(), "none".into()];
        endings::record(
            Operation::Uninstall,
            versions,
            ending,
            None,
            session.progress,
        );
    }
    if !failures.is_empty() {
        let causes = text::join(failures.iter().map(|failure| &failure.message), "; ");
        let mut error = Error::new(
            Exit::NeedsPerson,
            format!("the removal is incomplete: {causes}"),
        );
        for failure in &failures {
            error = error.with_output(&failure.output);
        }
        let mut hint = "remove the cause and run the same command again".to_owned();
        if removal.settings == Settings::Restore {
            hint += ", or leave out --restore to leave the NICs as they are";
        }
        return Err(endings::with_state(&session, error.hint(hint)));
    }

    outcome.changed = !outcome.steps.is_empty();
    if plan.from.is_some() && files::is_present(paths::CONFIG) {
        outcome.notes.push(format!(
            "{} and the history are kept. `uninstall --purge` deletes them.",
            paths::CONFIG
        ));
    }
    outcome.backup = executor.rescue;
    if outcome.backup.is_none() && files::is_present(paths::RESCUE_DIR) {
        outcome.notes.push(format!(
            "{} holds files that no package owned. It is yours to delete.",
            paths::RESCUE_DIR
        ));
    }
    Ok(outcome)
}
