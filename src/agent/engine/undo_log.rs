//! Records what each write overwrites, in originals.jsonl. The log serves a revert, a rollback and
//! `uninstall --restore`. Whoever appends holds a lane's lock, and whoever replaces it holds both.

use super::execute::Attempt;
use super::options::{Lane, Options};
use super::overwritten::Overwritten;
use super::plan::{Decision, Plan, Verdict};
use crate::agent::clone::claim_state;
use crate::host::machine;
use crate::sys::{Root, files, state_file};
use crate::types::{Error, Result, paths};

/// The oldest comes first.
pub fn load() -> Vec<Overwritten> {
    if machine::state_is_of_another(&Root::live()) {
        return Vec::new();
    }
    state_file::records(&Root::live(), paths::ORIGINALS)
}

/// `load` gives no lines for a log that cannot be read, so this comes before anything that would lose them.
pub fn require_readable() -> Result<()> {
    match Root::live().bytes(paths::ORIGINALS) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            let message = format!("cannot read {}: {error}", paths::ORIGINALS);
            Err(Error::failed(message).hint("repair it, or delete it to give up the old values"))
        }
        _ => Ok(()),
    }
}

pub fn replace(lines: &[Overwritten]) -> Result<()> {
    require_readable()?;
    if files::is_present(paths::STATE_DIR) {
        claim_state()?;
    }
    state_file::replace_records(paths::ORIGINALS, lines)
}

pub fn append(lines: &[Overwritten]) -> Result<()> {
    if lines.is_empty() {
        return Ok(());
    }
    claim_state().and_then(|()| state_file::append_for_good(paths::ORIGINALS, lines))
}

/// Stores the values that the plan overwrites. Returns the changes that may go ahead, and the failures of the others.
pub fn record(plan: &Plan, lane: Lane, options: Options) -> (Vec<&Decision>, Vec<Attempt>) {
    let (log, mut new) = (load(), Vec::new());
    let since_mark = || log.iter().rev().take_while(|old| old.left.is_none());
    for decision in &plan.decisions {
        let is_right = options.notes_right_values()
            && decision.verdict == Verdict::Correct
            && !decision.subject.setting.is_routing();
        if decision.due_change().is_none() && !is_right {
            continue;
        }
        let line = Overwritten::of(decision, lane, &plan.memory.boot_id);
        // A repair adds nothing, so the log does not grow with drift.
        let is_first = !since_mark().any(|old| old.nic == line.nic && old.setting == line.setting);
        if is_first || (options.is_gated && !is_right) {
            new.push(line);
        }
    }
    let Err(error) = append(&new) else {
        return (plan.due().collect(), Vec::new());
    };
    // On a full disk a repair goes on, unless it would lose the value from before the agent.
    new.retain(|line| {
        options.is_gated || (line.undo.is_some() && log.iter().all(|old| old.key() != line.key()))
    });
    let (refused, allowed): (Vec<_>, Vec<_>) = plan.due().partition(|decision| {
        let key = Overwritten::key_of(&decision.subject);
        new.iter().any(|line| line.key() == key)
    });
    let why = "not written, because its present value could not be kept for `uninstall --restore`";
    let refused = Attempt::refused(&refused, &format!("{why}: {error}"));
    (allowed, refused)
}
