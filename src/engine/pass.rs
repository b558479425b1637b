//! One pass: observe, plan, execute and verify, in that order.
//!
//! Besides the settings, a pass writes engine.json, originals.jsonl and the history.

use super::access::suspects;
use super::back_off::RepairLimiter;
use super::memory::Memory;
use super::options::{Lane, Options};
use super::plan::{self, Decision, Plan};
use super::report::{Published, Report, congestion_log, history};
use super::snapshot::Snapshot;
use super::verify::{self, Outcome};
use super::{execute, observe, originals};
use crate::config::Config;
use crate::sys::Root;
use crate::types::{Error, Progress, Result, paths};
use std::time::Instant;

/// Observes and plans one lane.
pub fn prepare(
    root: &Root,
    config: &Config,
    options: Options,
    lane: Lane,
) -> Result<(Snapshot, Plan)> {
    let mut snapshot = observe::lane(root, config, options, lane)?;
    let mut plan = plan::plan(&snapshot, config, options, lane);
    let waiting = plan.nics_with_deferred_changes();
    if !waiting.is_empty() {
        observe::jobs(root, &waiting, &mut snapshot);
        plan = plan::plan(&snapshot, config, options, lane);
    }
    Ok((snapshot, plan))
}

/// Reports what `apply` would do, and writes nothing.
pub fn plan(root: &Root, config: &Config, options: Options) -> Result<Report> {
    let (_, kernel) = prepare(root, config, options, Lane::Kernel)?;
    let (_, tools) = prepare(root, config, options, Lane::Tools)?;
    let decisions = kernel.decisions.into_iter().chain(tools.decisions);
    let outcomes: Vec<_> = decisions.map(Outcome::from).collect();
    Ok(Report::of(&kernel.selection, &outcomes))
}

/// Makes one pass over both lanes, for a person.
pub fn apply(config: &Config, options: Options, progress: &dyn Progress) -> Result<Report> {
    if let Some(service) = Published::of_running_service()
        && service.config_digest != config.digest()
    {
        let message =
            "the service is running with a different configuration, and would undo this one";
        let hint = format!(
            "put it in {} and run `systemctl reload {}`",
            paths::CONFIG,
            paths::UNIT
        );
        return Err(Error::failed(message).hint(hint));
    }
    let mut limiter = RepairLimiter::default();
    let kernel = run(config, Lane::Kernel, options, &mut limiter, progress)?;
    let tools = run(config, Lane::Tools, options, &mut limiter, progress)?;
    congestion_log::record(
        tools.items.iter().filter(|item| item.action.is_some()),
        progress,
    );
    Ok(kernel.with(tools.items))
}

/// Makes one pass over one lane.
pub fn run(
    config: &Config,
    lane: Lane,
    options: Options,
    limiter: &mut RepairLimiter,
    progress: &dyn Progress,
) -> Result<Report> {
    let _lock = execute::lock(lane, progress)?;
    let root = Root::live();
    let limits = &config.file.service;
    let suspects = || suspects::running(&root);

    let (snapshot, mut plan) = prepare(&root, config, options, lane)?;
    for held in limiter.hold_back(&mut plan.decisions, limits, Instant::now(), &suspects) {
        history::record_back_off(&held, progress);
    }
    remember(lane, &plan.memory, &snapshot, progress);

    let due: Vec<&Decision> = plan.due().collect();
    let (selection, mut outcomes) = if due.is_empty() {
        (
            plan.selection,
            plan.decisions.into_iter().map(Outcome::from).collect(),
        )
    } else {
        if let Err(error) = originals::keep(&due) {
            progress.warn(&error.message);
        }
        let attempts = execute::execute(&due, limits.tool_timeout);
        let (snapshot, after) = prepare(&root, config, options, lane)?;
        remember(lane, &after.memory, &snapshot, progress);
        let outcomes = verify::verify(&plan.decisions, attempts, after.decisions);
        history::record_writes(&outcomes, progress);
        (after.selection, outcomes)
    };
    limiter.review(&mut outcomes, limits, &suspects);
    Ok(Report::of(&selection, &outcomes))
}

/// Only the kernel lane stores the memory, so that the two lanes never write over each other.
fn remember(lane: Lane, memory: &Memory, snapshot: &Snapshot, progress: &dyn Progress) {
    if lane == Lane::Kernel
        && *memory != snapshot.memory
        && let Err(error) = memory.save()
    {
        progress.detail(&error.message);
    }
}
