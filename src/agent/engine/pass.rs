//! One pass: observe, plan, execute and verify, in that order.
//!
//! Besides the settings, a pass writes engine.json, the undo log and the history.

use super::access::{links, neighbours, suspects};
use super::back_off::RepairLimiter;
use super::execute::Attempt;
use super::memory::Memory;
use super::options::{Lane, Options};
use super::plan::{self, Decision, Plan, Verdict};
use super::report::{Published, Report, WatchedGateway, congestion_log, history};
use super::safety_net::SafetyNet;
use super::snapshot::Snapshot;
use super::verify::{self, Outcome};
use super::{execute, observe, undo_log};
use crate::agent::config::Config;
use crate::sys::Root;
use crate::sys::netlink::neighbour::Neighbour;
use crate::types::{Error, Progress, Result};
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
    if plan.has_new_routing
        && plan
            .due()
            .any(|decision| decision.subject.setting.is_routing())
    {
        observe::connections(&plan.selection.managed, &mut snapshot)?;
        plan = plan::plan(&snapshot, config, options, lane);
    }
    let waiting = plan.nics_with_deferred_changes();
    if !waiting.is_empty() {
        observe::jobs(root, &waiting, &mut snapshot);
        plan = plan::plan(&snapshot, config, options, lane);
    }
    Ok((snapshot, plan))
}

/// What a pass found and did.
#[derive(Default)]
pub struct Pass {
    pub report: Report,
    pub outcomes: Vec<Outcome>,
}

/// Reports what `apply` would do, and writes nothing.
pub fn preview(root: &Root, config: &Config, options: Options) -> Result<Report> {
    Ok(look(root, config, options)?.report)
}

pub fn look(root: &Root, config: &Config, options: Options) -> Result<Pass> {
    let (_, mut kernel) = prepare(root, config, options, Lane::Kernel)?;
    let (_, tools) = prepare(root, config, options, Lane::Tools)?;
    kernel.decisions.extend(tools.decisions);
    let outcomes: Vec<_> = kernel.decisions.into_iter().map(Outcome::from).collect();
    Ok(Pass {
        report: Report::of(&kernel.selection, &outcomes),
        outcomes,
    })
}

/// Makes one pass over both lanes, for a person.
pub fn apply(config: &Config, options: Options, progress: &dyn Progress) -> Result<Report> {
    if let Some(service) = Published::of_running_service()
        && service.config_digest != config.digest()
    {
        Published::refuse_if_a_pod_runs("edit the pod's ConfigMap instead")?;
        if let Some(refusal) = service.config_error {
            let message = format!("the service keeps the last good configuration: {refusal}");
            return Err(Error::failed(message)
                .hint("correct the file and reload, or run `rdma-agent config revert`"));
        }
        let message =
            "the service is running with a different configuration, and would undo this one";
        let hint = "`rdma-agent config apply FILE` puts it in force";
        return Err(Error::failed(message).hint(hint));
    }
    let mut limiter = RepairLimiter::default();
    let mut pass = |lane| -> Result<Report> {
        let _lock = execute::lock(lane, progress)?;
        Ok(run(config, lane, options, &mut limiter, progress)?.report)
    };
    let (kernel, tools) = (pass(Lane::Kernel)?, pass(Lane::Tools)?);
    congestion_log::record(
        tools.items.iter().filter(|item| item.action.is_some()),
        progress,
    );
    Ok(kernel.with(tools.items))
}

/// Makes one pass over one lane, whose lock the caller holds.
pub fn run(
    config: &Config,
    lane: Lane,
    options: Options,
    limiter: &mut RepairLimiter,
    progress: &dyn Progress,
) -> Result<Pass> {
    let root = Root::live();
    let limits = &config.file.service;
    let suspects = || suspects::running(&root);

    let options = Options {
        may_create_folders: true,
        ..options
    };

    // Gateways are asked once the routes are in place.
    let (ask_gateways, options) = (
        options.ask_gateways,
        Options {
            ask_gateways: false,
            ..options
        },
    );
    let (mut snapshot, mut plan) = prepare(&root, config, options, lane)?;
    for held in limiter.hold_back(&mut plan.decisions, limits, Instant::now(), &suspects) {
        history::record_back_off(&held, progress);
    }
    let mut remembered = remember(lane, &plan.memory, &snapshot);

    let mut outcomes;
    if plan.due().next().is_none() && !ask_gateways {
        if options.notes_right_values() {
            undo_log::record(&plan, lane, options);
        }
        outcomes = std::mem::take(&mut plan.decisions)
            .into_iter()
            .map(Outcome::from)
            .collect();
    } else {
        let planned = plan.decisions.clone();
        let mut attempts = Vec::new();
        let bounced = plan.bounced_interfaces();
        if !bounced.is_empty() {
            // A bounce can cost a NIC its addresses and routes, so the rest is planned again.
            plan.decisions
                .retain(|decision| decision.subject.setting.is_qos());
            attempts = write(config, lane, options, &snapshot, &plan, limiter);
            links::wait_until_back(&root, &snapshot.network, &bounced);
            // The memory now names this boot, so a new plan would no longer count as its first.
            let options = Options {
                disrupt: plan::may_disrupt(&snapshot, config, options),
                ..options
            };
            (snapshot, plan) = prepare(&root, config, options, lane)?;
            plan.decisions.retain(|decision| {
                !decision.subject.setting.is_qos() && !is_backed_off(&planned, decision)
            });
            remembered = remembered.and(remember(lane, &plan.memory, &snapshot));
        }
        attempts.extend(write(config, lane, options, &snapshot, &plan, limiter));
        tell_moved_neighbours(&snapshot);
        // A person is told at once whether the gateways of new routes answer.
        let ask_gateways = ask_gateways || (plan.has_new_routing && !options.unattended);
        (snapshot, plan) = prepare(
            &root,
            config,
            Options {
                ask_gateways,
                ..options
            },
            lane,
        )?;
        remembered = remembered.and(remember(lane, &plan.memory, &snapshot));
        outcomes = verify::verify(&planned, attempts, std::mem::take(&mut plan.decisions));
        history::record_writes(&outcomes, progress);
    }
    limiter.review(&mut outcomes, limits, &suspects);
    let mut report = Report::of(&plan.selection, &outcomes);
    report.gateways = watch_gateways(&snapshot, &plan);
    if let Err(error) = remembered {
        let note = format!(
            "What this pass learnt of the host will be forgotten at the next boot: {error}."
        );
        report.notes.push(note);
    }
    Ok(Pass { report, outcomes })
}

/// A peer on a rail's subnet may have another NIC's link address for that rail. A request from the rail corrects that.
fn tell_moved_neighbours(before: &Snapshot) {
    for (&rail, state) in &before.interfaces {
        let is_on_link = |peer| {
            before
                .network
                .addresses_of(rail)
                .iter()
                .any(|own| own.contains(peer))
        };
        for (peer, _) in state
            .connections
            .iter()
            .filter(|(peer, hop)| hop.interface != rail && is_on_link(peer))
        {
            neighbours::ask((rail, *peer), Neighbour::Unasked);
        }
    }
}

fn is_backed_off(planned: &[Decision], decision: &Decision) -> bool {
    planned
        .iter()
        .any(|held| held.verdict == Verdict::BackedOff && held.subject.is_same(&decision.subject))
}

/// Makes the changes that are due, and takes them all back if they change how the host is reached.
fn write(
    config: &Config,
    lane: Lane,
    options: Options,
    snapshot: &Snapshot,
    plan: &Plan,
    limiter: &mut RepairLimiter,
) -> Vec<Attempt> {
    let limits = &config.file.service;
    let safety_net = match lane {
        Lane::Kernel => SafetyNet::before(&Root::live(), snapshot, plan),
        Lane::Tools => Ok(SafetyNet::default()),
    };
    let safety_net = match safety_net {
        Ok(safety_net) => safety_net,
        Err(error) => {
            return Attempt::refused(
                &Vec::from_iter(plan.due()),
                &format!("not written: {error}"),
            );
        }
    };
    let (due, refused) = undo_log::record(plan, lane, options);
    let mut attempts = execute::execute(&due, limits.tool_timeout);
    if let Some(harm) = safety_net.harm(&snapshot.network) {
        execute::undo(&mut attempts, &harm, limits.tool_timeout);
        // Each try cuts the connection for a moment, so the next one waits for a whole window.
        for decision in due
            .iter()
            .filter(|decision| decision.subject.setting.is_routing())
        {
            limiter.exhaust(decision, limits, Instant::now());
        }
    }
    attempts.extend(refused);
    attempts
}

/// Lists the gateways, and has the kernel ask those that have never answered. A later pass finds
/// the answer.
fn watch_gateways(snapshot: &Snapshot, plan: &Plan) -> Vec<WatchedGateway> {
    let mut gateways = Vec::new();
    for nic in &plan.selection.managed {
        let interface = nic.link.index;
        for (&address, reading) in &snapshot.interface(interface).gateways {
            let answer = plan.memory.answer_of(&nic.target.id, address);
            if let (None, Some(state)) = (answer, reading.value()) {
                neighbours::ask((interface, address), *state);
            }
            gateways.push(WatchedGateway {
                interface,
                address,
                answer,
            });
        }
    }
    gateways
}

/// Only the kernel lane stores the memory, so that the two lanes never write over each other.
fn remember(lane: Lane, memory: &Memory, snapshot: &Snapshot) -> Result<()> {
    if lane != Lane::Kernel || *memory == snapshot.memory {
        return Ok(());
    }
    memory.save()
}
