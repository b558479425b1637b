//! Chooses the lines of the undo log that a revert, or a change that is taken back, puts back.

use super::generations::{Generation, Generations, Pending};
use super::undo;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::plan::{Change, Detail, Verdict};
use crate::agent::engine::{Key, Options, Outcome, Overwritten, pass, plan_undo, undo_log};
use crate::sys::Root;
use crate::types::Result;

/// That generation's mark, and what was written since.
pub fn written_since(all: &Generations, target: u32) -> Vec<Overwritten> {
    undo::since(all, undo_log::load(), target)
}

/// Of those lines, the ones that a pass with these outcomes would leave as they are.
pub fn undecided(mut lines: Vec<Overwritten>, outcomes: &[Outcome]) -> Vec<Overwritten> {
    let mut routed_nics = vec![String::new()];
    for Outcome { decision, .. } in outcomes {
        let (key, setting) = (
            Overwritten::key_of(&decision.subject),
            decision.subject.setting,
        );
        // An ARP default accepts several values too.
        let accepts_others = decision.detail == Some(Detail::AcceptsOthers) || setting.is_arp();
        if setting == SettingId::Rules {
            routed_nics.push(key.0);
        } else if decision.verdict != Verdict::NotApplicable && !accepts_others {
            lines.retain(|line| line.key() != key || line.is_routing());
        }
    }
    // One line can clear the tables of several NICs, so routing goes back as a whole or is left to the pass.
    let had_tables = lines.iter().take(1).flat_map(|mark| &mark.tables);
    let got_tables = lines.iter().filter(|line| line.is_routing());
    let mut nics = had_tables
        .map(|table| &table.nic)
        .chain(got_tables.map(|line| &line.nic));
    if nics.all(|nic| routed_nics.contains(nic)) {
        lines.retain(|line| !line.is_routing());
    }
    lines
}

/// What the generations that a revert to `target` leaves would write now, the newest first.
/// Only a configuration that manages a value can read it.
fn changes_by_later(all: &Generations, target: u32) -> Result<Vec<(Key, Change)>> {
    let is_later = |kept: &&Generation| !all.descends(target, kept.number);
    let mut changes = Vec::new();
    for kept in all.lineage(all.current).take_while(is_later) {
        let outcomes = pass::look(&Root::live(), &kept.config()?, Options::default())?.outcomes;
        for Outcome { decision, .. } in outcomes {
            let key = Overwritten::key_of(&decision.subject);
            let change = decision
                .change()
                .filter(|_| !decision.subject.setting.is_routing());
            changes.extend(change.map(|change| (key, change.clone())));
        }
    }
    Ok(changes)
}

/// Logs the lines that a revert is about to put back, since it may have to take that back in turn.
pub fn log_reversals(all: &Generations, lines: &[Overwritten]) -> Result<()> {
    let mut undone = plan_undo(lines.to_vec());
    let Some(change) = all.pending.as_ref().filter(|_| !undone.is_empty()) else {
        return Ok(());
    };
    // A person or a boot may have changed a value since it was last managed.
    let changes = changes_by_later(all, change.new.number)?;
    for line in &mut undone {
        if let Some((_, change)) = changes.iter().find(|(key, _)| *key == line.key()) {
            line.redo.clone_from(&change.undo);
        }
    }
    undo_log::append(&Vec::from_iter(undone.iter().map(Overwritten::reversal)))
}

/// The lines that take a change back.
pub fn of_change(all: &Generations, change: &Pending) -> Vec<Overwritten> {
    let mut lines = written_since(all, change.old.number);
    // Release 2.1.0 did not store its writes, so its generations plan those again that a revert has undone.
    let lacks_writes = |line: &Overwritten| line.is_reversal && line.writes().is_empty();
    if lines.iter().any(lacks_writes) {
        let changes = changes_by_later(all, change.new.number).unwrap_or_default();
        for line in lines.iter_mut().filter(|line| lacks_writes(line)) {
            let found = changes.iter().find(|(key, _)| *key == line.key());
            line.revert = found.map_or(Vec::new(), |(_, change)| change.writes.clone());
        }
    }
    lines
}
