//! The ways in that somebody types: `config apply`, `confirm` and `revert`, and the lifecycle's changes.

use super::generations::{Checkpoint, FileContent, Generation, Generations};
use super::generations::{NOTHING, Origin, Pending, Phase};
use super::machine::{ASKED_FOR, Event, REVERTED};
use super::runner::{Changed, Request, Runner};
use super::{file, propose::propose, record, way_back};
use crate::agent::config::Config;
use crate::agent::engine::{Published, Undo, plan_undo};
use crate::agent::history::{self, Entry, Kind};
use crate::host::boot_id;
use crate::sys::{Root, systemd};
use crate::types::{Error, Progress, Result, Span, paths, text};

const LONGEST_CONFIRMATION: Span = Span::seconds(7 * 24 * 3600);

/// Also returns a change that was over, and has been taken back just now.
fn open(request: Request) -> Result<(Runner, Option<Pending>)> {
    if !request.may_write {
        return Ok((Runner::open(request)?, None));
    }
    Published::refuse_if_a_pod_runs("edit the pod's ConfigMap instead")?;
    let mut runner = Runner::open(request)?;
    runner.tick().map(|over| (runner, over))
}

/// For a change of package, which the watchdog's revert would run into.
pub fn refuse_while_pending(wait: Span, progress: &dyn Progress) -> Result<()> {
    if systemd::is_chroot() || record::recover(&Root::live()).pending.is_none() {
        return Ok(());
    }
    let mut runner = Runner::open(Request::of(Origin::Package, wait, progress))?;
    progress.warn_of(runner.tick().map(drop));
    runner.all.require_settled()
}

pub fn apply(config: &Config, request: Request) -> Result<Changed> {
    if request.confirm_within.is_some_and(|time| time.0.is_zero()) {
        return Err(Error::usage("--confirm-within 0 leaves no time to confirm")
            .hint("give a time such as 2m, or leave it out to keep the change at once"));
    }
    let is_too_long = |time: &Span| time.0 > LONGEST_CONFIRMATION.0;
    if let Some(time) = request.confirm_within.filter(is_too_long) {
        let error = Error::usage(format!("--confirm-within {time} is longer than a week"));
        return Err(error.hint("give a time such as 2m; a capital M means months"));
    }
    let (mut runner, _) = open(request)?;
    let new = runner.all.next_generation(config, text::now());
    let is_same = |current: &&Generation| current.text == new.text && current.digest == new.digest;
    let new = runner.all.current().filter(is_same).cloned().unwrap_or(new);
    propose(&mut runner, new)
}

/// It fails if nothing is pending, or a script would take a change for kept that may have been reverted.
pub fn confirm(request: Request) -> Result<Changed> {
    let (mut runner, _) = open(request)?;
    // Its time may run out at this very moment.
    if let Some(number) = runner.all.pending.as_ref().map(|change| change.new.number)
        && (!request.may_write || runner.run(Event::Confirm, None)?.generation == number)
    {
        let step = format!("keep generation {number}");
        return Ok(Changed::planned(number, Some(step), Vec::new()));
    }
    let message = "no configuration waits to be confirmed";
    let mut entries = history::read(&Root::live()).into_iter();
    let last = entries.rfind(|entry| entry.kind == Kind::Configuration);
    let Some(Entry { from, time, .. }) = last.filter(|last| last.outcome == REVERTED) else {
        return Err(Error::failed(message).hint("`rdma-agent history` shows the latest changes"));
    };
    let error = Error::failed(format!("{message}: {from} was reverted at {time}"));
    Err(error.hint("`rdma-agent history` says why; to try again, run `config apply` again"))
}

fn revert_target(all: &Generations, wanted: Option<u32>) -> Result<Generation> {
    let back = all.current().and_then(|current| match file::load() {
        Ok(file) if current.says_the_same(&file) => current.parent,
        // After a rejected edit, the step back is to the file of the generation in force.
        _ => Some(current.number),
    });
    let hint = "`rdma-agent config generations` lists them";
    let Some(number) = wanted.or(back).filter(|number| *number != NOTHING) else {
        return Err(Error::failed("there is no earlier generation").hint(hint));
    };
    let missing = Error::failed(format!("generation {number} is not kept")).hint(hint);
    all.find(number).cloned().ok_or(missing)
}

pub fn revert(wanted: Option<u32>, request: Request) -> Result<Changed> {
    let (mut runner, over) = open(request)?;
    let over = over.filter(|change| change.old_file != FileContent::LeftAlone);
    let is_meant = |change: &Pending| wanted.is_none_or(|number| number == change.old.number);
    let Some(Pending { old, .. }) = runner.all.pending.clone().or(over).filter(is_meant) else {
        let target = revert_target(&runner.all, wanted)?;
        return propose(&mut runner, target);
    };
    // An unconfirmed change has no gate and waits for no job, since its watchdog would not either.
    let mut items = Vec::new();
    if !request.may_write {
        let lines = way_back::written_since(&runner.all, old.number);
        items = Undo::new(&old.config()?)?.planned(plan_undo(lines), true);
    } else if runner.all.pending.is_some() {
        items = runner.run(Event::Failed(ASKED_FOR.into()), None)?.items;
    }
    let step = format!("go back to generation {}", old.number);
    Ok(Changed::planned(old.number, Some(step), items))
}

/// For `rollback`: puts the configuration of this text back in force, through the gate.
pub fn return_to(text: &str, number: Option<u32>, request: Request) -> Result<Changed> {
    let (mut runner, _) = open(request)?;
    let all = &runner.all;
    let target = match all.with_text(text, number) {
        Some(kept) => kept.clone(),
        None => all.next_generation(&Config::parse(text, Some(paths::CONFIG))?, text::now()),
    };
    // Nothing is the matter with a configuration that stays, and the host may be in no state to be looked at.
    if target.number == NOTHING || all.current().is_none_or(|now| now.digest == target.digest) {
        return Ok(Changed::default());
    }
    propose(&mut runner, target)
}

/// For a change of package that is being taken back: undoes all since the configuration of this text, or
/// all that the agent did, with no gate. `checkpoint` is from a change that release 2.1.0 began.
pub fn take_back(
    text: Option<&str>,
    number: Option<u32>,
    checkpoint: Option<Checkpoint>,
    reason: String,
    request: Request,
) -> Result<()> {
    let mut runner = Runner::open(request)?;
    runner.tick()?;
    let all = &runner.all;
    let kept = text.and_then(|text| all.with_text(text, number));
    let Some(current) = all.current().filter(|_| kept.is_some() || text.is_none()) else {
        return Ok(());
    };
    let old = all.or_nothing(kept.map(|kept| kept.number), current)?;
    if old.digest == current.digest && checkpoint.is_none() {
        return Ok(());
    }
    let mut change = Pending::new(request.origin, old, current.clone(), boot_id(&Root::live()));
    change.phase = Phase::GoingBack { reason };
    change.checkpoints.extend(checkpoint);
    change.old_file = match change.old.number {
        NOTHING => FileContent::Absent,
        _ => file::of(&change.old),
    };
    runner.run(Event::Propose(change.into()), None).map(drop)
}
