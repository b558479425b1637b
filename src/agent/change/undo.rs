//! Says which lines of the undo log belong to which generation. This module is pure.

use super::generations::{Checkpoint, Generations};
use crate::agent::engine::overwritten::{Key, Overwritten};

/// Release 2.1.0 wrote no generation on a line, but noted the log's length at each change.
fn with_owners(all: &Generations, mut log: Vec<Overwritten>) -> Vec<Overwritten> {
    let kept = all.kept.iter().filter_map(|kept| {
        Some((
            kept.checkpoint.as_ref()?.originals_stored?,
            Some(kept.number),
        ))
    });
    let pending = all.pending.iter().flat_map(|pending| &pending.checkpoints);
    let starts =
        Vec::from_iter(kept.chain(pending.filter_map(|one| Some((one.originals_stored?, None)))));
    for (index, line) in log
        .iter_mut()
        .filter(|line| line.undo.is_some())
        .enumerate()
    {
        if line.boot_id.is_empty() && line.generation.is_none() {
            let start = starts.iter().rfind(|(length, _)| *length <= index);
            line.generation = start.map_or(Some(0), |(_, owner)| *owner);
        }
    }
    log
}

fn lines_of(checkpoint: &Checkpoint) -> impl Iterator<Item = Overwritten> {
    checkpoint.values.iter().map(|value| Overwritten {
        boot_id: checkpoint.boot_id.clone(),
        ..value.clone()
    })
}

/// What these generations have overwritten, in the order of writing. `None` stands for the open lines.
pub fn written_by(
    all: &Generations,
    log: Vec<Overwritten>,
    owners: &[Option<u32>],
) -> Vec<Overwritten> {
    let log = with_owners(all, log);
    let mut lines = Vec::new();
    for kept in all
        .kept
        .iter()
        .filter(|kept| owners.contains(&Some(kept.number)))
    {
        lines.extend(kept.checkpoint.iter().flat_map(lines_of));
        lines.extend(
            log.iter()
                .filter(|line| line.generation == Some(kept.number))
                .cloned(),
        );
    }
    if owners.contains(&None) {
        lines.extend(
            all.pending
                .iter()
                .flat_map(|pending| pending.checkpoints.iter().rev())
                .flat_map(lines_of),
        );
        lines.extend(log.into_iter().filter(|line| line.generation.is_none()));
    }
    lines
}

/// Gives the open lines to `generation`, and drops what neither a revert nor a removal can need.
pub fn closed(all: &Generations, log: Vec<Overwritten>, generation: u32) -> Vec<Overwritten> {
    let mut needed: Vec<Overwritten> = Vec::new();
    for mut line in with_owners(all, log)
        .into_iter()
        .filter(|line| !line.writes().is_empty())
    {
        let owner = *line.generation.get_or_insert(generation);
        let is_original = line.undo.is_some()
            && !needed
                .iter()
                .any(|older| older.undo.is_some() && older.key() == line.key());
        if is_original || all.find(owner).is_some() {
            needed.push(line);
        }
    }
    needed
}

/// After a revert to `target`, which has undone those keys and now answers for the rest.
pub fn merged(
    mut log: Vec<Overwritten>,
    left: &[u32],
    undone: &[Key],
    target: u32,
) -> Vec<Overwritten> {
    let is_left = |line: &Overwritten| line.generation.is_some_and(|owner| left.contains(&owner));
    log.retain(|line| !is_left(line) || !undone.contains(&line.key()));
    for line in log.iter_mut().filter(|line| is_left(line)) {
        line.generation = Some(target);
    }
    log
}

/// After these owners' writes were taken back. An open line stays without its writes, as its value is right again.
pub fn taken_back(
    all: &Generations,
    log: Vec<Overwritten>,
    owners: &[Option<u32>],
    failed: &[Key],
) -> Vec<Overwritten> {
    let mut log = with_owners(all, log);
    let is_undone =
        |line: &Overwritten| owners.contains(&line.generation) && !failed.contains(&line.key());
    log.retain(|line| !is_undone(line) || (line.generation.is_none() && !line.is_routing()));
    for line in log.iter_mut().filter(|line| is_undone(line)) {
        *line = line.with_writes(Vec::new());
    }
    log
}
