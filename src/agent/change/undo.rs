//! Keeps a mark in the undo log wherever a generation was left. The lines after its mark lead back
//! to that generation. This module is pure.

use super::generations::{Checkpoint, Generation, Generations};
use crate::agent::engine::{Overwritten, originals};

type Log = Vec<Overwritten>;

fn mark_of(log: &Log, generation: u32) -> Option<usize> {
    log.iter().rposition(|line| line.left == Some(generation))
}

/// Ends the log with this mark, in place of its generation's earlier one. Of the lines that no revert
/// can reach, only the values from before the agent stay.
pub fn marked(all: &Generations, mut log: Log, mark: Overwritten) -> Log {
    let starts_of = |kept: &Generation| {
        let marks = [kept.number, kept.parent_or_nothing()].map(|left| mark_of(&log, left));
        // A checkpoint counts the lines from the first.
        marks
            .into_iter()
            .flatten()
            .chain(kept.checkpoint.as_ref().map(|_| 0))
    };
    let start = all.kept.iter().flat_map(starts_of).min();
    let mut recent = log.split_off(start.unwrap_or(log.len()));
    recent.retain(|line| line.left != mark.left && !line.is_blank());
    let oldest = originals(log).into_iter().rev();
    oldest.chain(recent).chain([mark]).collect()
}

/// Release 2.1.0 made no marks. Its checkpoints, the newest first, hold the lines of the changes since
/// `left`. Returns those behind a mark, and their place in the log.
fn lines_of(checkpoints: &[Checkpoint], left: u32, log: &Log) -> Option<(usize, Log)> {
    let count = checkpoints.last()?.originals_stored.unwrap_or(usize::MAX);
    let ends = (1..=log.len()).filter(|end| log[end - 1].undo.is_some());
    let mut lines = vec![Overwritten::mark(left)];
    for Checkpoint {
        boot_id, values, ..
    } in checkpoints.iter().rev()
    {
        for mut line in values.iter().cloned() {
            line.boot_id.clone_from(boot_id);
            lines.push(line);
        }
    }
    Some((ends.take(count).last().unwrap_or(0), lines))
}

/// The mark of `target`, and the lines after it.
pub fn since(all: &Generations, mut log: Log, target: u32) -> Log {
    let kept = all
        .kept
        .iter()
        .map(|kept| (kept.checkpoint.as_slice(), kept.parent_or_nothing()));
    let pending = all
        .pending
        .iter()
        .map(|change| (&change.checkpoints[..], change.old.number));
    let older = kept
        .chain(pending)
        .filter_map(|(checkpoints, left)| lines_of(checkpoints, left, &log));
    let mut older = Vec::from_iter(older);
    older.sort_by_key(|(place, _)| *place);
    for (place, lines) in older.into_iter().rev() {
        log.splice(place..place, lines);
    }
    // One that was taken back or removed has no mark. Its own pass writes what it added to its parent.
    let parents = all.lineage(Some(target)).map(Generation::parent_or_nothing);
    let start = [target]
        .into_iter()
        .chain(parents)
        .find_map(|left| mark_of(&log, left));
    log.split_off(start.unwrap_or(log.len()))
}

/// After the lines since `target` were undone, all but the `failed` ones.
pub fn forgotten(mut log: Log, target: u32, failed: &[Overwritten]) -> Log {
    let mut since = log.split_off(mark_of(&log, target).map_or(log.len(), |mark| mark + 1));
    since.retain(|line| failed.iter().any(|other| other.key() == line.key()));
    [log, since].concat()
}
