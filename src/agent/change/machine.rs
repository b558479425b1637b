//! Decides every change of the configuration. This module is pure; docs/architecture.md has its table.

use super::generations::{Clock, FileContent, Generations, Origin, Pending, Phase, Rejected};
use crate::types::{Error, Result, Sha256, paths};

pub const REVERTED: &str = "reverted";
pub const ASKED_FOR: &str = "`config revert` asked for it";

/// Whoever sends an event holds the configuration's lock.
#[derive(Debug, Clone)]
pub enum Event {
    /// Its phase is `Trying`, or `GoingBack` to take back without a gate what has been committed.
    Propose(Box<Pending>),
    /// The gate has found nothing worse. `is_whole` is false while writes wait for jobs.
    Passed {
        is_whole: bool,
    },
    /// Something got worse, an effect failed, or the operator has given the change up.
    Failed(String),
    Confirm,
    /// Nobody is at work on the change: its owner has died, time has passed, or the host has booted.
    Tick,
    /// `file` is the digest of what config.toml holds now. `failures` is empty if all is back.
    WentBack {
        file: Option<Sha256>,
        failures: String,
    },
}

/// One that fails drops those after it, and is answered with `Event::Failed`. None on the way back can fail.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    StartWatchdog,
    /// Takes the lanes' locks, and marks in the undo log that this generation is left.
    MarkLog(u32),
    /// The next state holds once this has worked.
    Save,
    SaveAtLeastUntilBoot,
    WriteFile,
    /// Writes the NICs, and has the service follow.
    Apply,
    /// Answered with `Event::Passed` or `Event::Failed`.
    Judge,
    /// Restores the file and the values. Answered with `Event::WentBack`.
    GoBack(Box<Pending>),
    /// In the history: from which generation to which, the outcome, and a note.
    Record([u32; 2], &'static str, String),
    TellService,
}

pub fn next(state: &Generations, event: Event, now: &Clock) -> Result<(Generations, Vec<Effect>)> {
    let mut all = state.clone();
    let effects = match (all.pending.clone(), event) {
        (None, Event::Propose(change)) => propose(&mut all, *change, now),
        (None, Event::Passed { is_whole }) => {
            all.unproven.take_if(|_| is_whole);
            vec![Effect::Save]
        }
        (None, Event::Failed(reason)) => return Err(Error::failed(reason)),
        (None, Event::Confirm) => return Err(Error::failed("nothing waits to be confirmed")),
        (None, Event::Tick | Event::WentBack { .. }) => Vec::new(),
        (Some(change), Event::Passed { is_whole }) if change.phase == Phase::Trying => {
            pass(&mut all, change, is_whole, now)
        }
        (Some(change), Event::Failed(reason)) => go_back(&mut all, change, reason),
        (Some(change), event @ (Event::Tick | Event::Confirm)) => match change.why_over(now) {
            Some(reason) => go_back(&mut all, change, reason),
            None if matches!(event, Event::Confirm) => keep(&mut all, change, true, now),
            None => Vec::new(),
        },
        (Some(change), Event::WentBack { file, failures }) => {
            finish(&mut all, change, file, &failures, now)?
        }
        (Some(change), Event::Propose(_) | Event::Passed { .. }) => return Err(change.refusal()),
    };
    Ok((all, effects))
}

fn propose(all: &mut Generations, change: Pending, now: &Clock) -> Vec<Effect> {
    use Effect::{Apply, Judge, MarkLog, Save, StartWatchdog, WriteFile};
    if let Phase::GoingBack { reason } = change.phase.clone() {
        return go_back(all, change, reason);
    }
    let mark = MarkLog(change.old.number);
    // The first pass of a boot is the one moment when no job is in the way, and nothing works yet that could get worse.
    if change.origin == Origin::Boot {
        // The defaults on a new host have nothing to be judged against.
        let is_proven = all.current.is_none() && change.new.text.is_empty();
        return [vec![mark], keep(all, change, is_proven, now)].concat();
    }
    all.pending = Some(change);
    vec![StartWatchdog, mark, Save, WriteFile, Apply, Judge]
}

fn pass(all: &mut Generations, mut change: Pending, is_whole: bool, now: &Clock) -> Vec<Effect> {
    let Some(within) = change.confirm_within.map(|span| span.0) else {
        return keep(all, change, is_whole, now);
    };
    change.phase = Phase::Unconfirmed {
        until: now.time.saturating_add(within).unwrap_or(now.time),
        // The uptime is rounded down, and the operator must get the whole time.
        until_uptime_seconds: now.uptime_seconds.saturating_add(within.as_secs() + 1),
    };
    all.pending = Some(change);
    vec![Effect::Save, Effect::TellService]
}

fn keep(all: &mut Generations, change: Pending, is_proven: bool, now: &Clock) -> Vec<Effect> {
    let (numbers, new) = ([change.old.number, change.new.number], change.new);
    let mut effects = vec![Effect::Save];
    if new.number < change.old.number && change.origin == Origin::Command {
        all.reverted_at = Some(now.time);
        effects.push(Effect::Record(numbers, REVERTED, ASKED_FOR.into()));
    } else {
        effects.push(Effect::Record(numbers, "done", new.source.clone()));
    }
    effects.extend((change.origin != Origin::Boot).then_some(Effect::TellService));
    all.rejected.take_if(|file| file.digest == new.digest);
    all.commit(new);
    if !is_proven {
        all.unproven = all.unproven.or(all.current);
    }
    effects
}

fn go_back(all: &mut Generations, mut change: Pending, reason: String) -> Vec<Effect> {
    change.phase = Phase::GoingBack { reason };
    all.pending = Some(change.clone());
    vec![Effect::SaveAtLeastUntilBoot, Effect::GoBack(change.into())]
}

fn finish(
    all: &mut Generations,
    change: Pending,
    file: Option<Sha256>,
    failures: &str,
    now: &Clock,
) -> Result<Vec<Effect>> {
    use Effect::{Record, SaveAtLeastUntilBoot, TellService};
    let Phase::GoingBack { reason } = &change.phase else {
        return Err(change.refusal());
    };
    let is_an_edit = change.old_file == FileContent::LeftAlone;
    if file == Some(change.new.digest) && change.new.digest != change.old.digest {
        let what = match change.new.text.as_str() {
            "" => "the default configuration",
            _ => paths::CONFIG,
        };
        all.rejected = Some(Rejected {
            digest: change.new.digest,
            reason: format!("{what} was tried and taken back: {reason}"),
            is_final: !is_an_edit,
        });
    }
    if change.origin == Origin::Command && !is_an_edit {
        all.reverted_at = Some(now.time);
    }
    let numbers = [change.new.number, change.old.number];
    let incomplete = format!("{reason}; the return is incomplete: {failures}");
    let record = match failures {
        "" => Record(numbers, REVERTED, reason.clone()),
        _ => Record(numbers, "failed", incomplete),
    };
    all.commit(change.old);
    Ok(vec![SaveAtLeastUntilBoot, record, TellService])
}
