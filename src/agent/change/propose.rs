//! Turns a generation into a proposal: what it would write, what is in its way, and its gate.

use super::gate::Gate;
use super::generations::{FileContent, Generation, NOTHING, Origin, Pending};
use super::machine::Event;
use super::runner::{Changed, Proposal, Runner};
use super::{file, way_back};
use crate::agent::engine::{Action, Item, Options, Undo, pass, plan_undo};
use crate::host::boot_id;
use crate::sys::Root;
use crate::types::{Error, Result, paths, text};

fn refuse_if_jobs_are_in_the_way(items: &[Item], origin: Origin, number: u32) -> Result<()> {
    let is_deferred = |item: &&Item| item.action == Some(Action::Deferred);
    let labels = text::join(items.iter().filter(is_deferred).map(Item::label), ", ");
    if labels.is_empty() {
        return Ok(());
    }
    let way = match origin {
        Origin::Rollback => format!("run `rdma-agent config revert {number} --disrupt` first"),
        _ => "add --disrupt".into(),
    };
    let message = format!("nothing was changed, because jobs are in the way of {labels}");
    Err(Error::temporary(message).hint(format!("run it again when they have ended, or {way}")))
}

/// Every gated change starts here. `new` is a new generation, or a kept one to return to.
pub fn propose(runner: &mut Runner, mut new: Generation) -> Result<Changed> {
    let (all, request, root) = (&mut runner.all, runner.request, Root::live());
    all.require_settled()?;
    let (config, mut old) = (new.config()?, all.or_nothing(all.current, &new)?);
    let mut options = Options {
        disrupt: request.disrupt || config.file.service.allow_disruption,
        unattended: request.origin == Origin::Reload,
        may_create_folders: request.may_write,
        is_gated: true,
        ..Options::default()
    };
    let preview = pass::look(&root, &config, options)?;
    let (mut items, mut undo) = (preview.report.items, Vec::new());
    items.retain(|item| item.action.is_some());
    let (number, source) = (new.number, &new.source);
    let mut step = format!(
        "write {} from {source}, as generation {number}",
        paths::CONFIG
    );
    if number != old.number && all.find(number).is_some() {
        undo = way_back::undecided(way_back::written_since(all, number), &preview.outcomes);
        items.extend(Undo::new(&config)?.planned(plan_undo(undo.clone()), options.disrupt));
        step = format!("go back to generation {number}");
    }
    let has_work = number != old.number || !file::holds(&new.text) || !items.is_empty();
    if !has_work || !request.may_write {
        return Ok(Changed::planned(number, has_work.then_some(step), items));
    }
    if matches!(request.origin, Origin::Command | Origin::Rollback) {
        refuse_if_jobs_are_in_the_way(&items, request.origin, number)?;
        // No job was in the way just now, and one that starts meanwhile must not get half a change.
        options.disrupt = true;
    }

    file::describe(&mut old);
    new.is_private = old.is_private;
    let mut file = FileContent::LeftAlone;
    if request.origin == Origin::Reload || (file::holds(&new.text) && new.link.is_none()) {
        file::describe(&mut new);
    } else {
        file::require_writable()?;
        file = file::of(&new);
    }
    let mut gate = Gate::between(&old, config, request.verify)?;
    if request.verify == Some(&[]) && gate.plan_pings(&gate.config)?.paths.is_empty() {
        let error = Error::usage("nothing was changed, because no rail has a gateway to ping");
        return Err(error.hint("name peers on the rails, as in --verify=10.1.0.9,10.2.0.9"));
    }
    gate.before.pings = gate.before.pings.run();
    if old.number != NOTHING {
        all.commit(old.clone());
    }
    let mut change = Pending::new(request.origin, old, new, boot_id(&root));
    change.confirm_within = request.confirm_within;
    if request.origin != Origin::Reload {
        change.old_file = file::read()?;
    }
    let proposal = Proposal {
        gate,
        options,
        file,
        undo,
    };
    let mut changed = runner.run(Event::Propose(change.into()), Some(&proposal))?;
    changed.step = Some(step);
    Ok(changed)
}
