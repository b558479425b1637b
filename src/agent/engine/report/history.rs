//! Records a pass's writes in the history, and tells the person at work about them.

use super::item::Item;
use crate::agent::engine::plan::Decision;
use crate::agent::engine::verify::Outcome;
use crate::agent::history::{self, Entry, Kind};
use crate::types::{Progress, Status};

fn entry(before: &Decision, to: &str, outcome: &str, note: Option<String>) -> Entry {
    let setting = before.subject.setting.to_string();
    Entry {
        nic: before.subject.device.name(),
        note,
        by: None,
        ..Entry::new(
            Kind::Setting,
            &setting,
            before.found.clone(),
            to.into(),
            outcome,
        )
    }
}

pub fn record_writes(outcomes: &[Outcome], progress: &dyn Progress) {
    let mut entries = Vec::new();
    for outcome in outcomes {
        let Some(written) = &outcome.written else {
            continue;
        };
        let before = &written.before;
        if let Some(why) = &written.failure {
            progress.warn(&format!("{}: {why}", before.subject));
            entries.push(entry(before, &before.wanted, "failed", Some(why.clone())));
        } else {
            let now = &outcome.decision.found;
            progress.detail(&format!("{}: {} -> {now}", before.subject, before.found));
            entries.push(entry(before, now, "changed", before.note.clone()));
        }
    }
    history::record(&entries, progress);
}

pub fn record_back_off(held: &Decision, progress: &dyn Progress) {
    progress.warn(&format!(
        "{}: {}",
        held.subject,
        held.note.as_deref().unwrap_or_default()
    ));
    history::record(
        &[entry(held, &held.wanted, "backed-off", held.note.clone())],
        progress,
    );
}

pub fn record_gid_move(old: &Item, new: &Item, progress: &dyn Progress) {
    let note = "running jobs that use the old index need a restart";
    progress.warn(&format!(
        "{} moved from {} to {}; {note}",
        new.label(),
        old.found,
        new.found
    ));
    let entry = Entry {
        nic: new.nic.clone(),
        note: Some(note.into()),
        ..Entry::new(
            Kind::Setting,
            &new.setting,
            old.found.clone(),
            new.found.clone(),
            "moved",
        )
    };
    history::record(&[entry], progress);
}

pub fn record_link(old: &Item, new: &Item, progress: &dyn Progress) {
    let outcome = if new.status == Status::Pass {
        "returned"
    } else {
        "lost"
    };
    let entry = Entry::new(
        Kind::Setting,
        &new.setting,
        old.found.clone(),
        new.found.clone(),
        outcome,
    );
    history::record(
        &[Entry {
            nic: new.nic.clone(),
            ..entry
        }],
        progress,
    );
}
