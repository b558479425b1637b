//! `config apply`, `confirm` and `revert`. They write config.toml, the record and the settings.

use super::gate::Before;
use super::generations::{Generation, Generations, OldFile, Pending, Phase};
use super::going_back::{add_later_writes, go_back, go_back_if_over, switch_service, way_back};
use super::packet_gate::PacketGate;
use super::trial::Trial;
use super::{file, guard, record};
use crate::agent::config::Config;
use crate::agent::engine::checkpoint::Checkpoint;
use crate::agent::engine::options::{Lane, Options};
use crate::agent::engine::pass;
use crate::agent::engine::report::{Action, Item, Published};
use crate::agent::packets::Peer;
use crate::host;
use crate::sys::{Root, lock::Lock, systemd};
use crate::types::{Error, Exit, Progress, Result, Span, Status, paths, text};

const LONGEST_CONFIRMATION: Span = Span::seconds(7 * 24 * 3600);
const ASKED_FOR: &str = "`config revert` asked for it";

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    /// False for a dry run.
    pub may_write: bool,
    pub disrupt: bool,
    pub confirm_within: Option<Span>,
    /// Also gate the change by pings, to the gateways and to these peers.
    pub verify: Option<&'a [Peer]>,
    /// For the configuration's lock.
    pub wait: Span,
    pub progress: &'a dyn Progress,
}

/// What a command did, or would do.
#[derive(Default)]
pub struct Changed {
    /// The generation that is in force afterwards.
    pub generation: u32,
    /// Empty if there is nothing to do.
    pub steps: Vec<String>,
    pub items: Vec<Item>,
    pub confirm_by: Option<jiff::Timestamp>,
}

struct Opened {
    _lock: Option<Lock>,
    all: Generations,
    /// The generation that came back just now, because a pending change was over.
    went_back_to: Option<u32>,
}

fn open(terms: Terms) -> Result<Opened> {
    let (mut lock, mut went_back_to) = (None, None);
    if terms.may_write {
        Published::refuse_if_a_pod_runs("edit the pod's ConfigMap instead")?;
        lock = Some(record::lock(terms.wait, terms.progress)?);
        went_back_to = go_back_if_over(&mut Generations::load(&Root::live())?, terms.progress)?;
    }
    Ok(Opened {
        _lock: lock,
        all: record::generations(&Root::live())?,
        went_back_to,
    })
}

fn pending_error(pending: &Pending) -> Error {
    Error::temporary(pending.describe()).hint(format!(
        "run `rdma-agent config confirm` to keep it, or `rdma-agent config revert {}` \
         to undo it",
        pending.old.number
    ))
}

/// For a change of package, which the guard's revert would run into. A damaged record blocks
/// nothing.
pub fn refuse_while_pending(wait: Span, progress: &dyn Progress) -> Result<()> {
    let is_a_commands = |pending: &Pending| pending.old_file != OldFile::LeftAlone;
    let load = || Generations::load(&Root::live()).unwrap_or_default();
    if systemd::is_chroot() || !load().pending.as_ref().is_some_and(is_a_commands) {
        return Ok(());
    }
    let _lock = record::lock(wait, progress)?;
    let mut all = load();
    if let Err(error) = go_back_if_over(&mut all, progress) {
        progress.warn(&error.message);
        return Ok(());
    }
    match &all.pending {
        Some(pending) => Err(pending_error(pending)),
        None => Ok(()),
    }
}

/// Where the service has never run, the file stands for what is in force.
fn in_force() -> Result<Config> {
    let root = Root::live();
    match record::last_good(&root) {
        Some(config) => Ok(config),
        None => Config::load(&root, None).or_else(|_| Config::parse("", None)),
    }
}

fn planned_changes(config: &Config, options: Options) -> Result<Vec<Item>> {
    let mut items = pass::preview(&Root::live(), config, options)?.items;
    items.retain(|item| item.action.is_some());
    Ok(items)
}

fn refuse_if_jobs_are_in_the_way(items: &[Item]) -> Result<()> {
    let deferred = items.iter();
    let deferred = deferred.filter(|item| item.action == Some(Action::Deferred));
    let labels = text::join(deferred.map(Item::label), ", ");
    if labels.is_empty() {
        return Ok(());
    }
    Err(Error::temporary(format!(
        "nothing was changed, because jobs are in the way of {labels}"
    ))
    .hint("run it again when they have ended, or add --disrupt"))
}

/// The planned items as they stand after the writes. The gate lets a write fail where the setting
/// was failing already, and such an item must not be called changed.
fn as_made(mut planned: Vec<Item>, after: &[Item]) -> Vec<Item> {
    for item in &mut planned {
        let failed = after
            .iter()
            .find(|tried| tried.is_same_setting(item) && tried.action == Some(Action::Failed));
        if let Some(failed) = failed {
            *item = failed.clone();
            continue;
        }
        item.was = Some(std::mem::replace(&mut item.found, item.wanted.clone()));
        item.status = Status::Pass;
        item.action = Some(Action::Changed);
    }
    planned
}

fn unconfirmed(within: Span) -> Result<Phase> {
    if within.0.is_zero() {
        return Err(Error::usage("--confirm-within 0 leaves no time to confirm")
            .hint("give a time such as 2m, or leave it out to keep the change at once"));
    }
    let until = text::now().checked_add(within.0).ok();
    let Some(until) = until.filter(|_| within.0 <= LONGEST_CONFIRMATION.0) else {
        return Err(
            Error::usage(format!("--confirm-within {within} is longer than a week"))
                .hint("give a time such as 2m; a capital M means months"),
        );
    };
    let uptime = host::uptime_seconds(&Root::live()).unwrap_or(0);
    Ok(Phase::Unconfirmed {
        until,
        // The uptime is rounded down, and the operator must get the whole time.
        until_uptime_seconds: uptime.saturating_add(within.0.as_secs()).saturating_add(1),
    })
}

/// Stores the change before anything is written, with a guard that outlives this command.
fn begin(all: &mut Generations, pending: &Pending) -> Result<()> {
    file::require_writable()?;
    guard::start()?;
    all.pending = Some(pending.clone());
    all.save()
}

/// Puts the new configuration into force, and returns the items of its last pass.
fn try_out(trial: &Trial, before: &Before, packet_gate: Option<PacketGate>) -> Result<Vec<Item>> {
    switch_service(trial.new.digest())?;
    let after = trial.run(before)?;
    if let Some(gate) = packet_gate {
        gate.judge(trial.new)?;
    }
    Ok(after)
}

pub fn apply(new: &Config, terms: Terms) -> Result<Changed> {
    let progress = terms.progress;
    let Opened { _lock, mut all, .. } = open(terms)?;
    if let Some(pending) = &all.pending {
        return Err(pending_error(pending));
    }
    if let Some(within) = terms.confirm_within {
        unconfirmed(within)?;
    }
    let old_config = in_force()?;
    let old = record::catch_up(&mut all, &old_config);
    let old_file = file::read()?;
    let options = Options {
        disrupt: terms.disrupt,
        may_create_folders: terms.may_write,
        ..Options::default()
    };
    let mut changed = Changed {
        generation: old.number,
        items: planned_changes(new, options)?,
        ..Changed::default()
    };
    let is_same = old.text == new.text && file::holds(&new.text);
    if is_same && changed.items.is_empty() {
        return Ok(changed);
    }
    let mut generation = old.clone();
    if !is_same {
        generation = record::next_generation(&all, new);
    }
    changed.generation = generation.number;
    changed.steps.push(format!(
        "write {} from {}, as generation {}",
        paths::CONFIG,
        generation.source,
        generation.number
    ));
    if !terms.may_write {
        return Ok(changed);
    }
    refuse_if_jobs_are_in_the_way(&changed.items)?;

    let trial = Trial {
        new,
        lanes: &Lane::BOTH,
        // No job was in the way just now, and one that starts meanwhile must not get half a change.
        options: Options {
            disrupt: true,
            ..options
        },
        progress,
    };
    let before = trial.look_before(&old_config)?;
    let mut packet_gate = None;
    if let Some(peers) = terms.verify {
        packet_gate = Some(PacketGate::look_before(&old_config, new, peers)?);
    }
    let checkpoint = Checkpoint::take(new, trial.lanes)?;
    generation.checkpoint = Some(checkpoint.clone());
    let mut pending = Pending {
        phase: Phase::Trying,
        boot_id: host::boot_id(&Root::live()),
        new: generation,
        old,
        old_file,
        checkpoints: vec![checkpoint],
    };
    begin(&mut all, &pending)?;

    if let Err(error) = file::replace(&new.text, &all, progress) {
        go_back(&mut all, pending, &error.message, progress)?;
        return Err(error.hint("nothing was changed; remove the cause and run the command again"));
    }
    let after = match try_out(&trial, &before, packet_gate) {
        Ok(after) => after,
        Err(error) => {
            let number = pending.old.number;
            go_back(&mut all, pending, &error.message, progress)?;
            let message = format!("{error}; went back to generation {number}");
            return Err(Error::new(Exit::RolledBack, message)
                .hint("correct the configuration; --dry-run shows what it changes"));
        }
    };
    changed.items = as_made(changed.items, &after);
    let Some(within) = terms.confirm_within else {
        keep(&mut all, pending, progress)?;
        return Ok(changed);
    };
    pending.phase = unconfirmed(within)?;
    if let Phase::Unconfirmed { until, .. } = pending.phase {
        changed.confirm_by = Some(until);
    }
    all.pending = Some(pending);
    all.save().map_err(reverts_now)?;
    Ok(changed)
}

fn reverts_now(error: Error) -> Error {
    let error = error.with_exit(Exit::RolledBack);
    error.hint("the change could not be recorded, so it is being taken back")
}

fn keep(all: &mut Generations, pending: Pending, progress: &dyn Progress) -> Result<()> {
    record::commit(all, pending.new.clone()).map_err(reverts_now)?;
    record::tell_kept(&pending, progress);
    Ok(())
}

fn nothing_to_confirm() -> Error {
    let message = "no configuration waits to be confirmed";
    let Some(revert) = record::last_change_if_reverted() else {
        return Error::failed(message).hint("`rdma-agent history` shows the latest changes");
    };
    Error::failed(format!(
        "{message}: {} was reverted at {}",
        revert.from, revert.time
    ))
    .hint("`rdma-agent history` says why; to try again, run `config apply` again")
}

pub fn confirm(terms: Terms) -> Result<Changed> {
    let Opened { _lock, mut all, .. } = open(terms)?;
    // Success here would tell a script that a change is kept which may have been reverted.
    let Some(pending) = all.pending.clone() else {
        return Err(nothing_to_confirm());
    };
    let generation = pending.new.number;
    if terms.may_write {
        keep(&mut all, pending, terms.progress)?;
    }
    Ok(Changed {
        generation,
        steps: vec![format!("keep generation {generation}")],
        ..Changed::default()
    })
}

fn revert_target(all: &Generations, wanted: Option<u32>) -> Result<Generation> {
    let number = wanted.or(all.current().and_then(|current| current.parent));
    if let Some(found) = number.and_then(|number| all.find(number)) {
        return Ok(found.clone());
    }
    let message = match number {
        Some(number) => format!("generation {number} is not kept"),
        None => "there is no earlier generation".into(),
    };
    Err(Error::failed(message).hint("`rdma-agent config generations` lists them"))
}

pub fn revert(wanted: Option<u32>, terms: Terms) -> Result<Changed> {
    let Opened {
        _lock,
        mut all,
        went_back_to,
    } = open(terms)?;
    // That was the step back which the operator meant.
    if let Some(generation) = went_back_to.filter(|_| wanted.is_none()) {
        return Ok(Changed {
            generation,
            steps: vec![format!("go back to generation {generation}")],
            ..Changed::default()
        });
    }
    let pending = match all.pending.clone() {
        Some(mut pending) if wanted.is_none_or(|number| number == pending.old.number) => {
            add_later_writes(&mut pending, &Lane::BOTH)?;
            pending
        }
        Some(pending) => return Err(pending_error(&pending)),
        None => {
            let current = record::catch_up(&mut all, &in_force()?);
            // After a rejected edit, the step back is to the file of the generation in force.
            let is_edited = !Config::load(&Root::live(), None)
                .is_ok_and(|file| file.digest() == current.digest);
            let target = match wanted {
                None if is_edited => current.clone(),
                _ => revert_target(&all, wanted)?,
            };
            if target.number == current.number && !is_edited {
                return Ok(Changed {
                    generation: current.number,
                    ..Changed::default()
                });
            }
            way_back(&all, current, target, ASKED_FOR, &Lane::BOTH)?
        }
    };
    let config = record::config_of(&pending.old)?;
    let was_pending = all.pending.is_some();
    let options = Options {
        // An unconfirmed change waits for no job, since its guard would not either.
        disrupt: terms.disrupt || was_pending || config.file.service.allow_disruption,
        may_create_folders: terms.may_write,
        ..Options::default()
    };
    let generation = pending.old.number;
    let mut items = planned_changes(&config, options)?;
    for checkpoint in &pending.checkpoints {
        checkpoint.add_changes(&mut items, options)?;
    }
    if terms.may_write {
        refuse_if_jobs_are_in_the_way(&items)?;
        if !was_pending {
            begin(&mut all, &pending)?;
        }
        go_back(&mut all, pending, ASKED_FOR, terms.progress)?;
        items = as_made(items, &[]);
    }
    Ok(Changed {
        generation,
        steps: vec![format!("go back to generation {generation}")],
        items,
        confirm_by: None,
    })
}

#[test]
fn a_write_that_failed_is_not_called_changed() {
    let planned = vec![
        Item::to_change(None, "link.mtu", "1500", "4200"),
        Item::to_change(None, "qos.pfc", "off", "3"),
    ];
    let refused = Item {
        action: Some(Action::Failed),
        ..planned[1].clone()
    };
    let made = as_made(planned, std::slice::from_ref(&refused));
    assert_eq!((made[0].status, &*made[0].found), (Status::Pass, "4200"));
    assert_eq!(made[1], refused);
}
