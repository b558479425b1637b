//! Keeps a mark in the undo log wherever a generation was left. The lines after its mark lead back
//! to that generation. This module is pure.

use super::generations::{Generation, Generations, NOTHING};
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
    // A first configuration also follows those of an earlier install.
    for kept in all.kept.iter().filter(|_| generation == NOTHING) {
        if log.iter().all(|line| line.left != Some(kept.number)) {
            log.push(Overwritten::mark(kept.number));
        }
    }
    log.push(Overwritten::mark(generation));
    log
}

/// The lines from before `target` was left, and those since.
pub fn split(all: &Generations, mut log: Log, target: u32) -> (Log, Log) {
    let mark = log.iter().rposition(|line| line.left == Some(target));
    let mut start = mark.unwrap_or(log.len());
    // Release 2.1.0 made no marks. Its checkpoints hold a change's lines, and say where they belong.
    let is_later = |kept: &&Generation| !all.descends(target, kept.number);
    let later = all.lineage(all.current).take_while(is_later);
    let pending = all.pending.iter().flat_map(|change| &change.checkpoints);
    for checkpoint in pending.chain(later.flat_map(|kept| &kept.checkpoint)) {
        let ends = (1..=log.len()).filter(|end| log[end - 1].undo.is_some());
        let count = checkpoint.originals_stored.unwrap_or(usize::MAX);
        let place = ends.take(count).last().unwrap_or(0);
        let lines = checkpoint.values.iter().map(|value| Overwritten {
            boot_id: checkpoint.boot_id.clone(),
            ..value.with_writes(value.writes())
        });
        log.splice(place..place, lines);
        start = start.min(place);
    }
    let since = log.split_off(start);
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
