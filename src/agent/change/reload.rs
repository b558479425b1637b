//! The ways in that nobody types: an edited file at a reload or a boot, the late judgement, and the watchdog.

use super::command::{Terms, change_of, propose};
use super::gate::{self, Gate};
use super::generations::{FileContent, NOTHING, Origin, Phase};
use super::machine::Event;
use super::runner::{Proposal, Runner};
use super::{file, record, undo};
use crate::agent::config::Config;
use crate::agent::engine::memory::Memory;
use crate::agent::engine::options::Options;
use crate::agent::engine::overwritten::plan_undo;
use crate::agent::engine::report::Published;
use crate::agent::engine::undo::Undo;
use crate::agent::engine::undo_log;
use crate::sys::{Root, lock, signals, watchdog};
use crate::types::{Progress, Result, Span, paths, text};
use std::time::{Duration, Instant};

/// The watchdog holds the lock for a moment at a time.
const SHORT_WAIT: Span = Span::seconds(1);
const RELOAD_WAIT: Span = Span::seconds(30);
const LONG_WAIT: Span = Span::seconds(24 * 3600);
const POLL: Duration = Duration::from_millis(250);
/// An edit that was first read at boot is judged after this long, even if a rail is still missing.
const LONGEST_BOOT: Duration = Duration::from_secs(180);

/// Returns the file if it is an edit to be tried. One of comments, mode or link makes no generation.
fn edit(runner: &mut Runner, is_asked_for: bool) -> Result<Option<Config>> {
    let (Ok(file), None) = (Config::load(&Root::live(), None), &runner.all.pending) else {
        return Ok(None);
    };
    let all = &mut runner.all;
    if let Some(mut current) = all
        .current()
        .filter(|current| current.says_the_same(&file))
        .cloned()
    {
        current.text = file.text;
        file::describe(&mut current);
        all.commit(current);
        return record::save_if_changed(all).map(|()| None);
    }
    // A reload asks for another try. A restart must leave the network as it is.
    let stays_out = all.rejected.as_ref().is_some_and(|rejected| {
        rejected.digest == file.digest() && (rejected.is_final || !is_asked_for)
    });
    if stays_out {
        return record::save_if_changed(all).map(|()| None);
    }
    Ok(Some(file))
}

/// Runs in the service before its first pass. Returns whether an edit is left for `reload` to try.
pub fn start_service(progress: &dyn Progress) -> Result<bool> {
    let mut runner = Runner::open(Some(SHORT_WAIT), progress)?;
    let Some(file) = edit(&mut runner, false)? else {
        return Ok(false);
    };
    let root = Root::live();
    let last_boot = Memory::load(&root).boot_id;
    if last_boot.is_empty() {
        // On a new machine, the generation before came with the image and has never worked here.
        runner.all.current = None;
    }
    if last_boot == crate::host::boot_id(&root) && runner.all.current.is_some() {
        return Ok(true);
    }
    keep_unproven(&mut runner, &file).map(|()| false)
}

/// For `apply` where no service runs: the edit that it writes is judged once the service starts.
pub fn note_edit(progress: &dyn Progress) -> Result<()> {
    if Published::of_running_service().is_some() || record::recover(&Root::live()).current.is_none()
    {
        return Ok(());
    }
    let mut runner = Runner::open(Some(RELOAD_WAIT), progress)?;
    edit(&mut runner, false)?.map_or(Ok(()), |file| keep_unproven(&mut runner, &file))
}

fn keep_unproven(runner: &mut Runner, file: &Config) -> Result<()> {
    let mut new = runner.all.next_generation(file, text::now());
    file::describe(&mut new);
    // The defaults on a new host have nothing to be judged against.
    if runner.all.current.is_none() && file.origin.is_none() {
        runner.all.commit(new);
        return record::save(&runner.all);
    }
    let old = runner.all.or_nothing(runner.all.current, file, new.time)?;
    runner.run(
        Event::Propose(
            change_of(
                Origin::Boot,
                Phase::Trying,
                [old, new],
                FileContent::LeftAlone,
            )
            .into(),
        ),
        None,
    )
}

/// Returns once the edit has been judged, and the service says so. A rejection is no failure of the reload.
pub fn reload(progress: &dyn Progress) -> Result<()> {
    let service = Published::of_running_service();
    if service
        .as_ref()
        .is_some_and(|service| service.in_pod && service.pid != std::os::unix::process::parent_id())
    {
        return Ok(());
    }
    let mut runner = Runner::open(Some(RELOAD_WAIT), progress)?;
    let mut try_edit = || {
        runner.tick()?;
        let Some(file) = edit(&mut runner, true)? else {
            return Ok(());
        };
        let new = runner.all.next_generation(&file, text::now());
        let changed = propose(
            &mut runner,
            new,
            String::new(),
            Terms::of(Origin::Reload, RELOAD_WAIT, progress),
        )?;
        for item in &changed.items {
            progress.step(&item.was.as_ref().map_or(item.complaint(), |was| {
                format!("{}: {was} -> {}", item.label(), item.found)
            }));
        }
        changed.notes.iter().for_each(|note| progress.step(note));
        Ok::<(), crate::types::Error>(())
    };
    if !service.is_some_and(|service| service.has_own_file)
        && let Err(error) = try_edit()
    {
        progress.warn(&format!("{}: {error}", paths::CONFIG));
    }
    Published::switch_service(None)
}

/// Judges a generation that came into force without a gate, by how the one before would do on the host
/// as it is now. So a host that was moved to other switches keeps its new file.
pub fn judge(progress: &dyn Progress) -> Result<()> {
    let started = Instant::now();
    loop {
        let mut runner = Runner::open(Some(LONG_WAIT), progress)?;
        let all = &runner.all;
        let Some(new) = all
            .current()
            .filter(|_| all.pending.is_none() && all.unproven.is_some())
            .cloned()
        else {
            return Ok(());
        };
        let config = new.config()?;
        let old = all.or_nothing(all.last_proven(), &config, text::now())?;
        let old_config = (old.number != NOTHING).then(|| old.config()).transpose()?;
        let mut before = gate::baseline(old_config.as_ref(), &config, None)?;
        if before.is_still_starting() && started.elapsed() < LONGEST_BOOT {
            drop(runner);
            std::thread::sleep(POLL.max(started.elapsed() / 10));
            continue;
        }
        // The pings of before have the size that the rails had.
        let owners = Vec::from_iter(all.left_for(&old).into_iter().map(Some).chain([None]));
        let (undoer, lines) = (
            Undo::new(&config)?,
            undo::written_by(all, undo_log::load(), &owners),
        );
        for (nic, mtu) in plan_undo(lines)
            .iter()
            .filter_map(|line| undoer.old_mtu(line))
        {
            before.pings.limit_size(&nic, mtu);
        }
        before.pings = before.pings.run();
        let proposal = Proposal {
            config,
            file: FileContent::LeftAlone,
            undo: Vec::new(),
            options: Options {
                is_gated: true,
                ..Options::of_service()
            },
            gate: Gate {
                before,
                peers: None,
            },
        };
        let event = runner.judge(&proposal).unwrap_or_else(|error| {
            progress.warn(&format!("going back to generation {}: {error}", old.number));
            let phase = Phase::GoingBack {
                reason: error.message,
            };
            Event::Propose(
                change_of(Origin::Boot, phase, [old, new], FileContent::LeftAlone).into(),
            )
        });
        return runner.run(event, None);
    }
}

/// Takes a change back when its command dies or its time is up, and ends once nothing is pending.
/// With `reason`, it does not wait for the deadline.
pub fn guard(reason: Option<String>, progress: &dyn Progress) -> Result<()> {
    signals::survive_hangup()?;
    let _running = watchdog::announce();
    loop {
        // A command that is stopped halfway would keep its change, unjudged, for ever.
        lock::urge_holder(paths::CONFIG_LOCK);
        let mut runner = Runner::open(Some(LONG_WAIT), progress)?;
        runner.tick()?;
        let Some(pending) = runner.all.pending.clone() else {
            return Ok(());
        };
        if let Some(reason) = reason {
            return runner.run(Event::Failed(reason), None);
        }
        let stamp = record::stamp();
        drop(runner);
        while record::stamp() == stamp && pending.why_over(&record::clock(&Root::live())).is_none()
        {
            std::thread::sleep(POLL);
        }
    }
}
