//! Turns what a command asks for into a proposal: `config apply`, `confirm` and `revert`, and the lifecycle's changes.

use super::gate::{self, Gate};
use super::generations::{
    Checkpoint, FileContent, Generation, Generations, NOTHING, Origin, Pending, Phase,
};
use super::machine::{ASKED_FOR, Event, REVERTED, pending_error};
use super::runner::{Changed, Proposal, Runner, undecided_by};
use super::{file, record, undo};
use crate::agent::config::Config;
use crate::agent::engine::options::Options;
use crate::agent::engine::overwritten::plan_undo;
use crate::agent::engine::pass;
use crate::agent::engine::report::{Action, Item, Published};
use crate::agent::engine::undo::Undo;
use crate::agent::engine::undo_log;
use crate::agent::history::{self, Kind};
use crate::agent::packets::Peer;
use crate::host;
use crate::sys::{Root, files, systemd};
use crate::types::{Error, Progress, Result, Span, paths, text};

const LONGEST_CONFIRMATION: Span = Span::seconds(7 * 24 * 3600);

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub origin: Origin,
    /// False for a dry run.
    pub may_write: bool,
    pub disrupt: bool,
    pub confirm_within: Option<Span>,
    /// The peers that `--verify` has named.
    pub verify: Option<&'a [Peer]>,
    /// For the configuration's lock.
    pub wait: Span,
    pub progress: &'a dyn Progress,
}

impl<'a> Terms<'a> {
    pub fn of(origin: Origin, wait: Span, progress: &'a dyn Progress) -> Self {
        Self {
            origin,
            may_write: true,
            disrupt: false,
            confirm_within: None,
            verify: None,
            wait,
            progress,
        }
    }

    /// Also returns a change that was over, and has been taken back just now.
    fn open(self) -> Result<(Runner<'a>, Option<Pending>)> {
        if !self.may_write {
            return Ok((Runner::open(None, self.progress)?, None));
        }
        Published::refuse_if_a_pod_runs("edit the pod's ConfigMap instead")?;
        let mut runner = Runner::open(Some(self.wait), self.progress)?;
        let over = runner.tick()?;
        Ok((runner, over))
    }
}

/// For a first install: the next configuration is judged against a host that has none.
pub fn leave_generation() -> Result<()> {
    let all = record::recover(&Root::live());
    if let (Some(current), None) = (all.current, &all.pending) {
        undo_log::replace(&undo::closed(&all, undo_log::load(), current))?;
    }
    files::remove(paths::LAST_GOOD_CONFIG)
}

/// For a change of package, which the watchdog's revert would run into.
pub fn refuse_while_pending(wait: Span, progress: &dyn Progress) -> Result<()> {
    if systemd::is_chroot() || record::recover(&Root::live()).pending.is_none() {
        return Ok(());
    }
    let mut runner = Runner::open(Some(wait), progress)?;
    if let Err(error) = runner.tick() {
        progress.warn(&error.message);
    }
    runner
        .all
        .pending
        .as_ref()
        .map_or(Ok(()), |pending| Err(pending_error(pending)))
}

fn refuse_if_jobs_are_in_the_way(items: &[Item], hint: &str) -> Result<()> {
    let deferred = items
        .iter()
        .filter(|item| item.action == Some(Action::Deferred));
    let labels = text::join(deferred.map(Item::label), ", ");
    if labels.is_empty() {
        return Ok(());
    }
    Err(Error::temporary(format!(
        "nothing was changed, because jobs are in the way of {labels}"
    ))
    .hint(format!("run it again when they have ended, or {hint}")))
}

fn check_confirmation(within: Span) -> Result<()> {
    if within.0.is_zero() {
        return Err(Error::usage("--confirm-within 0 leaves no time to confirm")
            .hint("give a time such as 2m, or leave it out to keep the change at once"));
    }
    if within.0 > LONGEST_CONFIRMATION.0 {
        return Err(
            Error::usage(format!("--confirm-within {within} is longer than a week"))
                .hint("give a time such as 2m; a capital M means months"),
        );
    }
    Ok(())
}

pub fn change_of(
    origin: Origin,
    phase: Phase,
    [old, new]: [Generation; 2],
    old_file: FileContent,
) -> Pending {
    Pending {
        phase,
        origin,
        confirm_within: None,
        boot_id: host::boot_id(&Root::live()),
        new,
        old,
        old_file,
        checkpoints: Vec::new(),
    }
}

/// Every gated change starts here. `new` is a new generation, or a kept one to return to.
pub fn propose(
    runner: &mut Runner,
    mut new: Generation,
    step: String,
    terms: Terms,
) -> Result<Changed> {
    if let Some(pending) = &runner.all.pending {
        return Err(pending_error(pending));
    }
    let config = new.config()?;
    let mut old = runner
        .all
        .or_nothing(runner.all.current, &config, text::now())?;
    file::describe(&mut old);
    new.is_private = old.is_private;
    let (mut new_file, mut old_file) = (file::of(&new), file::read()?);
    if file::holds(&new.text) && new.link.is_none() {
        file::describe(&mut new);
        new_file = FileContent::LeftAlone;
    }
    if terms.origin == Origin::Reload {
        (new_file, old_file) = (FileContent::LeftAlone, FileContent::LeftAlone);
    }
    let disrupt = terms.disrupt || config.file.service.allow_disruption;
    let mut options = Options {
        disrupt,
        unattended: terms.origin == Origin::Reload,
        may_create_folders: terms.may_write,
        ..Options::default()
    };
    let undo = undecided_by(&new, &runner.all)?;
    let mut items = pass::preview(&Root::live(), &config, options)?.items;
    items.retain(|item| item.action.is_some());
    let undoer = Undo::new(&config)?;
    items.extend(
        plan_undo(undo.clone())
            .iter()
            .filter_map(|line| undoer.planned(line, disrupt)),
    );
    let mut planned = Changed {
        generation: new.number,
        items,
        ..Changed::default()
    };
    if new.number == old.number && file::holds(&new.text) && planned.items.is_empty() {
        return Ok(planned);
    }
    planned.steps.push(step);
    if !terms.may_write {
        return Ok(planned);
    }
    let hint = match terms.origin {
        Origin::Command => Some("add --disrupt".into()),
        Origin::Rollback => Some(format!(
            "run `rdma-agent config revert {} --disrupt` first",
            new.number
        )),
        _ => None,
    };
    if let Some(hint) = hint {
        refuse_if_jobs_are_in_the_way(&planned.items, &hint)?;
        // No job was in the way just now, and one that starts meanwhile must not get half a change.
        options.disrupt = true;
    }
    if new_file != FileContent::LeftAlone {
        file::require_writable()?;
    }
    if terms.verify.is_some_and(<[Peer]>::is_empty)
        && gate::pings(&config, &config, terms.verify)?
            .paths
            .is_empty()
    {
        return Err(
            Error::usage("nothing was changed, because no rail has a gateway to ping")
                .hint("name peers on the rails, as in --verify=10.1.0.9,10.2.0.9"),
        );
    }
    let old_config = (old.number != NOTHING).then(|| old.config()).transpose()?;
    let mut before = gate::baseline(old_config.as_ref(), &config, terms.verify)?;
    before.pings = before.pings.run();
    let proposal = Proposal {
        config,
        file: new_file,
        undo,
        options: Options {
            is_gated: true,
            ..options
        },
        gate: Gate {
            before,
            peers: terms.verify,
        },
    };
    if old.number != NOTHING {
        runner.all.commit(old.clone());
    }
    let change = Pending {
        confirm_within: terms.confirm_within,
        ..change_of(terms.origin, Phase::Trying, [old, new], old_file)
    };
    runner.run(Event::Propose(change.into()), Some(&proposal))?;
    Ok(Changed {
        steps: planned.steps,
        ..std::mem::take(&mut runner.changed)
    })
}

pub fn apply(config: &Config, terms: Terms) -> Result<Changed> {
    terms.confirm_within.map(check_confirmation).transpose()?;
    let (mut runner, _) = terms.open()?;
    let new = match runner
        .all
        .current()
        .filter(|current| current.text == config.text && current.digest == config.digest())
    {
        Some(current) => current.clone(),
        None => runner.all.next_generation(config, text::now()),
    };
    let step = format!(
        "write {} from {}, as generation {}",
        paths::CONFIG,
        new.source,
        new.number
    );
    propose(&mut runner, new, step, terms)
}

pub fn confirm(terms: Terms) -> Result<Changed> {
    let (mut runner, _) = terms.open()?;
    // Success here would tell a script that a change is kept which may have been reverted.
    let Some(generation) = runner
        .all
        .pending
        .as_ref()
        .map(|pending| pending.new.number)
    else {
        let message = "no configuration waits to be confirmed";
        let last = history::read(&Root::live())
            .into_iter()
            .rfind(|entry| entry.kind == Kind::Configuration);
        return Err(match last.filter(|last| last.outcome == REVERTED) {
            Some(revert) => Error::failed(format!(
                "{message}: {} was reverted at {}",
                revert.from, revert.time
            ))
            .hint("`rdma-agent history` says why; to try again, run `config apply` again"),
            None => Error::failed(message).hint("`rdma-agent history` shows the latest changes"),
        });
    };
    if terms.may_write {
        runner.run(Event::Confirm, None)?;
        // Its time may have run out a moment ago.
        if runner.changed.generation != generation {
            drop(runner);
            return confirm(terms);
        }
    }
    Ok(Changed {
        generation,
        steps: vec![format!("keep generation {generation}")],
        ..Changed::default()
    })
}

fn revert_target(all: &Generations, wanted: Option<u32>) -> Result<Generation> {
    // After a rejected edit, the step back is to the file of the generation in force.
    let is_edited = |current: &&Generation| {
        !Config::load(&Root::live(), None).is_ok_and(|file| current.says_the_same(&file))
    };
    let back = all
        .current()
        .filter(is_edited)
        .map(|current| current.number)
        .or(all.current().and_then(|current| current.parent));
    let message = match wanted
        .or(back)
        .filter(|number| *number != NOTHING)
        .map(|number| (number, all.find(number)))
    {
        Some((_, Some(found))) => return Ok(found.clone()),
        Some((number, None)) => format!("generation {number} is not kept"),
        None => "there is no earlier generation".into(),
    };
    Err(Error::failed(message).hint("`rdma-agent config generations` lists them"))
}

fn step_back(generation: u32) -> String {
    format!("go back to generation {generation}")
}

pub fn revert(wanted: Option<u32>, terms: Terms) -> Result<Changed> {
    let (mut runner, over) = terms.open()?;
    let is_meant = |change: &Pending| wanted.is_none_or(|number| number == change.old.number);
    let mut undone =
        over.filter(|change| change.old_file != FileContent::LeftAlone && is_meant(change));
    if let Some(pending) = runner.all.pending.clone().filter(is_meant) {
        // An unconfirmed change has no gate and waits for no job, since its watchdog would not either.
        if terms.may_write {
            runner.run(Event::Failed(ASKED_FOR.into()), None)?;
        } else {
            runner.changed.items = runner.planned_way_back(&pending)?;
        }
        undone = Some(pending);
    }
    if let Some(Pending { old, .. }) = undone {
        return Ok(Changed {
            generation: old.number,
            steps: vec![step_back(old.number)],
            ..runner.changed
        });
    }
    let target = revert_target(&runner.all, wanted)?;
    let step = step_back(target.number);
    propose(&mut runner, target, step, terms)
}

/// For `rollback`: puts the configuration of this text back in force, through the gate.
pub fn return_to(text: &str, number: Option<u32>, terms: Terms) -> Result<Changed> {
    let (mut runner, _) = terms.open()?;
    let target = match runner.all.with_text(text, number) {
        Some(kept) => kept.clone(),
        None => runner
            .all
            .next_generation(&Config::parse(text, Some(paths::CONFIG))?, text::now()),
    };
    // Nothing is the matter with a configuration that stays, and the host may be in no state to be looked at.
    if target.number == NOTHING
        || runner
            .all
            .current()
            .is_none_or(|current| current.digest == target.digest)
    {
        return Ok(Changed::default());
    }
    let step = step_back(target.number);
    propose(&mut runner, target, step, terms)
}

/// For a change of package that is being taken back: undoes all since the configuration of this text, or
/// all that the agent did, with no gate. `checkpoint` is from a change that release 2.1.0 began.
pub fn take_back(
    text: Option<&str>,
    number: Option<u32>,
    checkpoint: Option<Checkpoint>,
    reason: &str,
    terms: Terms,
) -> Result<()> {
    let mut runner = Runner::open(Some(terms.wait), terms.progress)?;
    runner.tick()?;
    let Some(current) = runner.all.current().cloned() else {
        return Ok(());
    };
    let old = match text.map(|text| runner.all.with_text(text, number)) {
        Some(None) => return Ok(()),
        found => runner.all.or_nothing(
            found.flatten().map(|kept| kept.number),
            &current.config()?,
            text::now(),
        )?,
    };
    if old.digest == current.digest && checkpoint.is_none() {
        return Ok(());
    }
    let old_file = if old.number == NOTHING {
        FileContent::Absent
    } else {
        file::of(&old)
    };
    let change = change_of(
        Origin::Package,
        Phase::GoingBack {
            reason: reason.into(),
        },
        [old, current],
        old_file,
    );
    runner.run(
        Event::Propose(
            Pending {
                checkpoints: checkpoint.into_iter().collect(),
                ..change
            }
            .into(),
        ),
        None,
    )
}
