//! Decides every change of the configuration. This module is pure; docs/architecture.md has its table.

use super::generations::{Clock, FileContent, Generations, Origin, Pending, Phase, Rejected};
use crate::agent::history::{Entry, Kind};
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
    /// `file` is the digest of what config.toml holds now.
    WentBack {
        file: Option<Sha256>,
        failures: Vec<String>,
    },
}

/// One that fails drops those after it, and is answered with `Event::Failed`. None on the way back can fail.
#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    StartWatchdog,
    /// Takes the lanes' locks, and gives the undo log's open lines to this generation.
    CloseLog(u32),
    /// The next state holds once this has worked.
    Save,
    SaveAtLeastUntilBoot,
    WriteFile,
    Apply,
    SwitchService,
    /// Answered with `Event::Passed` or `Event::Failed`.
    Judge,
    /// Drops the lines that a revert has undone, and gives its target the others of these generations.
    MergeLog(Vec<u32>),
    /// Restores the file and the values. Answered with `Event::WentBack`.
    GoBack,
    Record(Entry),
    TellService,
}

pub fn pending_error(pending: &Pending) -> Error {
    Error::temporary(pending.describe()).hint(format!(
        "run `rdma-agent config confirm` to keep it, or `rdma-agent config revert {}` to undo it",
        pending.old.number
    ))
}

pub fn next(
    state: &Generations,
    event: Event,
    clock: &Clock,
) -> Result<(Generations, Vec<Effect>)> {
    let mut all = state.clone();
    let effects = match (all.pending.clone(), event) {
        (None, Event::Propose(change)) => propose(&mut all, *change, clock),
        (None, Event::Passed { is_whole }) => {
            all.unproven.take_if(|_| is_whole);
            vec![Effect::Save]
        }
        (None, Event::Failed(reason)) => return Err(Error::failed(reason)),
        (None, Event::Confirm) => {
            return Err(Error::failed("no configuration waits to be confirmed"));
        }
        (None, Event::Tick | Event::WentBack { .. }) => Vec::new(),
        (Some(change), Event::Passed { is_whole }) if change.phase == Phase::Trying => {
            pass(&mut all, change, is_whole, clock)
        }
        (Some(change), Event::Failed(reason)) => go_back(&mut all, change, reason),
        (Some(change), event @ (Event::Tick | Event::Confirm)) => match change.why_over(clock) {
            Some(reason) => go_back(&mut all, change, reason),
            None if matches!(event, Event::Confirm) => keep(&mut all, change, true, clock),
            None => Vec::new(),
        },
        (Some(change), Event::WentBack { file, failures }) => match change.phase.clone() {
            Phase::GoingBack { reason } => {
                finish(&mut all, change, &reason, file, &failures, clock)
            }
            _ => return Err(pending_error(&change)),
        },
        (Some(change), Event::Propose(_) | Event::Passed { .. }) => {
            return Err(pending_error(&change));
        }
    };
    Ok((all, effects))
}

fn propose(all: &mut Generations, change: Pending, clock: &Clock) -> Vec<Effect> {
    if let Phase::GoingBack { reason } = change.phase.clone() {
        return go_back(all, change, reason);
    }
    let close_log = Effect::CloseLog(change.old.number);
    // The first pass of a boot is the one moment when no job is in the way, and nothing works yet that could get worse.
    if change.origin == Origin::Boot {
        return [vec![close_log], keep(all, change, false, clock)].concat();
    }
    all.pending = Some(change);
    vec![
        Effect::StartWatchdog,
        close_log,
        Effect::Save,
        Effect::WriteFile,
        Effect::Apply,
        Effect::SwitchService,
        Effect::Judge,
    ]
}

fn pass(all: &mut Generations, mut change: Pending, is_whole: bool, clock: &Clock) -> Vec<Effect> {
    let Some(within) = change.confirm_within else {
        return keep(all, change, is_whole, clock);
    };
    change.phase = Phase::Unconfirmed {
        until: clock.now.saturating_add(within.0).unwrap_or(clock.now),
        // The uptime is rounded down, and the operator must get the whole time.
        until_uptime_seconds: clock
            .uptime_seconds
            .saturating_add(within.0.as_secs())
            .saturating_add(1),
    };
    all.pending = Some(change);
    vec![Effect::Save, Effect::TellService]
}

fn entry(numbers: [u32; 2], outcome: &str, note: &str, clock: &Clock) -> Effect {
    let [from, to] = numbers.map(|number| format!("generation {number}"));
    let (what, note) = ("config".into(), Some(note.into()));
    Effect::Record(Entry {
        time: clock.now,
        kind: Kind::Configuration,
        nic: None,
        what,
        from,
        to,
        outcome: outcome.into(),
        note,
        by: None,
    })
}

fn keep(all: &mut Generations, change: Pending, is_proven: bool, clock: &Clock) -> Vec<Effect> {
    let numbers = [change.old.number, change.new.number];
    let left = all.left_for(&change.new);
    let mut effects = vec![Effect::Save];
    if !left.is_empty() && change.origin == Origin::Command {
        all.reverted_at = Some(clock.now);
        effects.push(entry(numbers, REVERTED, ASKED_FOR, clock));
    } else {
        effects.push(entry(numbers, "done", &change.new.source, clock));
    }
    effects.extend((!left.is_empty()).then_some(Effect::MergeLog(left)));
    effects.extend((change.origin != Origin::Boot).then_some(Effect::TellService));
    all.rejected
        .take_if(|rejected| rejected.digest == change.new.digest);
    all.commit(change.new);
    if !is_proven {
        all.unproven = all.unproven.or(all.current);
    }
    effects
}

fn go_back(all: &mut Generations, mut change: Pending, reason: String) -> Vec<Effect> {
    change.phase = Phase::GoingBack { reason };
    all.pending = Some(change);
    vec![Effect::SaveAtLeastUntilBoot, Effect::GoBack]
}

fn finish(
    all: &mut Generations,
    change: Pending,
    reason: &str,
    file: Option<Sha256>,
    failures: &[String],
    clock: &Clock,
) -> Vec<Effect> {
    let is_an_edit = change.old_file == FileContent::LeftAlone;
    if file == Some(change.new.digest) && change.new.digest != change.old.digest {
        let reason = format!("{} was tried and taken back: {reason}", paths::CONFIG);
        all.rejected = Some(Rejected {
            digest: change.new.digest,
            reason,
            is_final: !is_an_edit,
        });
    }
    if change.origin == Origin::Command && !is_an_edit {
        all.reverted_at = Some(clock.now);
    }
    let numbers = [change.new.number, change.old.number];
    let record = match failures {
        [] => entry(numbers, REVERTED, reason, clock),
        _ => entry(
            numbers,
            "failed",
            &format!(
                "{reason}; the return is incomplete: {}",
                failures.join("; ")
            ),
            clock,
        ),
    };
    all.commit(change.old);
    vec![Effect::SaveAtLeastUntilBoot, record, Effect::TellService]
}
