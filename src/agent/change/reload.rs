//! The ways in that nobody types: an edited file at a reload or a boot, the late judgement, and the watchdog.

use super::generations::{FileContent, Generation, Origin, Pending, Phase, Rejected};
use super::runner::{Proposal, Request, Runner};
use super::{file, gate::Gate, machine::Event, propose::propose, record, way_back};
use crate::agent::engine::{Options, Published, Undo, memory::Memory, plan_undo};
use crate::host::boot_id;
use crate::sys::{Root, lock, signals, watchdog};
use crate::types::{Error, Progress, Result, Span, paths, text};
use std::time::{Duration, Instant};

/// The watchdog holds the lock for a moment at a time.
const SHORT_WAIT: Span = Span::seconds(1);
const RELOAD_WAIT: Span = Span::seconds(30);
const LONG_WAIT: Span = Span::seconds(24 * 3600);
const POLL: Duration = Duration::from_millis(250);
/// An edit that was first read at boot is judged after this long, even if a rail is still missing.
const LONGEST_BOOT: Duration = Duration::from_secs(180);

/// Returns the file if it is an edit to be tried. One of comments, mode or link makes no generation.
fn edit(runner: &mut Runner) -> Result<Option<Generation>> {
    let all = &mut runner.all;
    let (Ok(file), None) = (file::load(), &all.pending) else {
        return Ok(None);
    };
    // A reload asks for another try. A restart must leave the network as it is.
    let is_asked_for = runner.request.origin == Origin::Reload;
    let bars = |old: &Rejected| old.digest == file.digest() && (old.is_final || !is_asked_for);
    if let Some(mut current) = all
        .current()
        .filter(|now| now.says_the_same(&file))
        .cloned()
    {
        current.text = file.text;
        file::describe(&mut current);
        all.commit(current);
    } else if !all.rejected.as_ref().is_some_and(bars) {
        return Ok(Some(all.next_generation(&file, text::now())));
    }
    record::save_if_changed(all).map(|()| None)
}

/// Runs in the service before its first pass. Returns whether an edit is left for `reload` to try.
pub fn start_service(progress: &dyn Progress) -> Result<bool> {
    let mut runner = Runner::open(Request::of(Origin::Boot, SHORT_WAIT, progress))?;
    let Some(mut new) = edit(&mut runner)? else {
        return Ok(false);
    };
    let last_boot = Memory::load(&Root::live()).boot_id;
    if last_boot.is_empty() {
        // On a new machine, the generation before came with the image and has never worked here.
        (runner.all.current, new.parent) = (None, None);
    }
    if last_boot == boot_id(&Root::live()) && runner.all.current.is_some() {
        return Ok(true);
    }
    keep_unproven(&mut runner, new).map(|()| false)
}

/// For `apply` where no service runs: the edit that it writes is judged once the service starts.
pub fn note_edit(progress: &dyn Progress) -> Result<()> {
    let has_service = Published::of_running_service().is_some();
    if has_service || record::recover(&Root::live()).current.is_none() {
        return Ok(());
    }
    let mut runner = Runner::open(Request::of(Origin::Boot, RELOAD_WAIT, progress))?;
    edit(&mut runner)?.map_or(Ok(()), |new| keep_unproven(&mut runner, new))
}

fn keep_unproven(runner: &mut Runner, mut new: Generation) -> Result<()> {
    file::describe(&mut new);
    let old = runner.all.or_nothing(runner.all.current, &new)?;
    let change = Pending::new(Origin::Boot, old, new, boot_id(&Root::live()));
    runner.run(Event::Propose(change.into()), None).map(drop)
}

fn try_edit(runner: &mut Runner) -> Result<()> {
    runner.tick()?;
    let Some(new) = edit(runner)? else {
        return Ok(());
    };
    let changed = propose(runner, new)?;
    let items = changed.items.iter().map(|item| match &item.was {
        Some(was) => format!("{}: {was} -> {}", item.label(), item.found),
        None => item.complaint(),
    });
    let verdict = format!(
        "reloaded the configuration, as generation {}",
        changed.generation
    );
    for line in items.chain(changed.notes).chain([verdict]) {
        runner.request.progress.step(&line);
    }
    Ok(())
}

/// Returns once the edit has been judged, and the service says so. A rejection is no failure of the reload.
pub fn reload(progress: &dyn Progress) -> Result<()> {
    let (service, parent) = (
        Published::of_running_service(),
        std::os::unix::process::parent_id(),
    );
    if service.iter().any(|one| one.in_pod && one.pid != parent) {
        return Ok(());
    }
    let mut runner = Runner::open(Request::of(Origin::Reload, RELOAD_WAIT, progress))?;
    if !service.is_some_and(|service| service.has_own_file)
        && let Err(error) = try_edit(&mut runner)
    {
        progress.warn(&format!("{}: {error}", paths::CONFIG));
    }
    Published::switch_service(None)
}

/// Judges a generation that came into force without a gate, by how the one before would do on the host
/// as it is now. So a host that was moved to other switches keeps its new file.
pub fn judge(progress: &dyn Progress) -> Result<()> {
    let started = Instant::now();
    let (mut runner, old, new, mut gate) = loop {
        let runner = Runner::open(Request::of(Origin::Boot, LONG_WAIT, progress))?;
        let all = &runner.all;
        let (Some(new), Some(_), None) = (all.current().cloned(), all.unproven, &all.pending)
        else {
            return Ok(());
        };
        let old = all.or_nothing(all.last_proven(), &new)?;
        let gate = Gate::between(&old, new.config()?, None)?;
        if !gate.before.is_still_starting() || started.elapsed() >= LONGEST_BOOT {
            break (runner, old, new, gate);
        }
        drop(runner);
        std::thread::sleep(POLL.max(started.elapsed() / 10));
    };
    // The pings of before have the size that the rails had.
    let undo = Undo::new(&gate.config)?;
    let lines = plan_undo(way_back::written_since(&runner.all, old.number));
    for (nic, mtu) in lines.iter().filter_map(|line| undo.old_mtu(line)) {
        gate.before.pings.limit_size(&nic, mtu);
    }
    gate.before.pings = gate.before.pings.run();
    let mut options = Options::of_service();
    options.is_gated = true;
    let proposal = Proposal {
        gate,
        options,
        file: FileContent::LeftAlone,
        undo: Vec::new(),
    };
    let event = runner.judge(&proposal).unwrap_or_else(
        |Error {
             message: reason, ..
         }| {
            progress.warn(&format!(
                "going back to generation {}: {reason}",
                old.number
            ));
            let mut change = Pending::new(Origin::Boot, old, new, boot_id(&Root::live()));
            change.phase = Phase::GoingBack { reason };
            Event::Propose(change.into())
        },
    );
    runner.run(event, None).map(drop)
}

/// Takes a change back when its command dies or its time is up, and ends once nothing is pending.
/// With `reason`, it does not wait for the deadline.
pub fn guard(reason: Option<String>, progress: &dyn Progress) -> Result<()> {
    signals::survive_hangup()?;
    let _running = watchdog::announce();
    loop {
        // A command that is stopped halfway would keep its change, unjudged, for ever.
        lock::urge_holder(paths::CONFIG_LOCK);
        let mut runner = Runner::open(Request::of(Origin::Command, LONG_WAIT, progress))?;
        runner.tick()?;
        let Some(pending) = runner.all.pending.clone() else {
            return Ok(());
        };
        if let Some(reason) = reason {
            return runner.run(Event::Failed(reason), None).map(drop);
        }
        let (stamp, root) = (record::stamp(), Root::live());
        drop(runner);
        while record::stamp() == stamp && pending.why_over(&record::clock(&root)).is_none() {
            std::thread::sleep(POLL);
        }
    }
}
