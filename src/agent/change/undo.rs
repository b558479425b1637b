//! Keeps a mark in the undo log wherever a generation was left. The lines after its mark lead back
//! to that generation. This module is pure.

use super::generations::{Generation, Generations};
use crate::agent::engine::Overwritten;
use std::collections::HashSet;

type Log = Vec<Overwritten>;

/// Marks that `generation` is left now, and drops what neither a revert nor a removal can need.
pub fn marked(all: &Generations, mut log: Log, generation: u32) -> Log {
    let needs =
        |left| move |kept: &Generation| left == kept.number || left == kept.parent_or_nothing();
    let (mut originals, mut is_in_reach) = (HashSet::new(), false);
    log.retain(|line| match line.left {
        Some(left) => {
            is_in_reach |= all.kept.iter().any(needs(left));
            is_in_reach && left != generation
        }
        None if line.undo.is_some() => originals.insert(line.key()) || is_in_reach,
        None => is_in_reach && !line.revert.is_empty(),
    });
    log.push(Overwritten::mark(generation));
    log
}

/// Release 2.1.0 made no marks. Its checkpoints hold a change's lines, and say where they belong.
/// Returns the place of the oldest.
fn insert_checkpoints(all: &Generations, log: &mut Log, target: u32) -> Option<usize> {
    let is_later = |kept: &&Generation| !all.descends(target, kept.number);
    let later = all.lineage(all.current).take_while(is_later);
    let pending = all.pending.iter().flat_map(|change| &change.checkpoints);
    let checkpoints = pending.chain(later.flat_map(|kept| &kept.checkpoint));
    let places = checkpoints.map(|checkpoint| {
        let ends = (1..=log.len()).filter(|end| log[end - 1].undo.is_some());
        let count = checkpoint.originals_stored.unwrap_or(usize::MAX);
        let place = ends.take(count).last().unwrap_or(0);
        let lines = checkpoint.values.iter().map(|value| Overwritten {
            boot_id: checkpoint.boot_id.clone(),
            ..value.with_writes(value.writes())
        });
        log.splice(place..place, lines);
        place
    });
    places.min()
}

/// The lines from before `target` was left, and those since.
pub fn split(all: &Generations, mut log: Log, target: u32) -> (Log, Log) {
    let checkpoint = insert_checkpoints(all, &mut log, target);
    let mark_of = |number| log.iter().rposition(|line| line.left == Some(number));
    // One that was taken back or removed has no mark. Its own pass writes what it added to its parent.
    let of_parent = || {
        let mut lineage = all.lineage(Some(target));
        lineage.find_map(|kept| mark_of(kept.parent_or_nothing()))
    };
    let start = checkpoint.into_iter().chain(mark_of(target)).min();
    let since = log.split_off(start.or_else(of_parent).unwrap_or(log.len()));
    (log, since)
}

/// The lines that a revert adds, since what it puts back are writes too, which it may have to take back.
pub fn reversed(lines: &[Overwritten]) -> Log {
    let written = lines.iter().rev().filter(|line| !line.redo.is_empty());
    written.map(Overwritten::reversed).collect()
}

/// A line that was undone stays without its writes, so that no later drift is taken for its value.
pub fn forgotten((mut log, since): (Log, Log), is_undone: impl Fn(&Overwritten) -> bool) -> Log {
    for line in since {
        if !is_undone(&line) {
            log.push(line);
        } else if !line.is_routing() {
            log.push(line.with_writes(Vec::new()));
        }
    }
    log
}
