//! The `install` and `upgrade` commands: observe the host, resolve the package, plan, and run
//! the plan.

use super::execute::update_timer;
use super::follow;
use super::following::Following;
use super::host_state::{HostState, VendorState};
use super::journal::{Operation, Release, Transaction};
use super::outcome::CommandResult;
use super::plan::{self, install::Target};
use super::rehearsal::{self, Rehearsal};
use super::request::{Choices, Command, InstallRequest, Yanked};
use super::resolve::cache;
use super::resolve::candidate::{Candidate, THIS_BINARY};
use super::session::{CommandOptions, Session};
use super::trial::Trial;
use super::{observe, rollback, transaction};
use crate::agent::change::InForce;
use crate::agent::engine::{self, Item, Report};
use crate::installer::repo::signed_config::{self, Remember};
use crate::sys::{Root, files, systemd};
use crate::types::Error;
use crate::types::{Context, Result, Status, paths, text};
use std::path::Path;

const FAULTS_SHOWN: usize = 3;

/// Fills in the channel that the host remembers.
fn with_channel(mut request: InstallRequest) -> Result<InstallRequest> {
    if request.channel.is_none() && request.version.is_none() && request.source.package.is_none() {
        let known = Following::load(&Root::live())?;
        request.channel = known
            .filter(|known| known.follows || !request.is_unattended)
            .map(|known| known.name);
    }
    if request.channel.is_none() && (request.follow || request.is_unattended) {
        return Err(Error::usage("this host has no channel to follow")
            .hint("run `rdma-agent install --channel NAME --follow`"));
    }
    request.source.keeps_targets = request.channel.is_some();
    Ok(request)
}

pub fn install(request: InstallRequest, options: CommandOptions) -> Result<CommandResult> {
    if request.if_needed && !observe::host::has_use_for_an_agent() {
        return Ok(CommandResult {
            action: Operation::Skip,
            ..CommandResult::default()
        });
    }
    let mut session = Session::open(options)?;
    let run = if session.may_write() {
        real_run
    } else {
        dry_run
    };
    let request = &with_channel(request)?;
    let mut result = run(&mut session, request);
    match (&request.channel, &mut result) {
        (Some(name), result) if session.may_write() => follow::record(request, name, result)?,
        (Some(name), Ok(planned)) if request.follow && !update_timer::is_started() => {
            planned.steps.push(follow::start_line(name))
        }
        _ => {}
    }
    let mut outcome = result?;
    outcome.trial = outcome
        .version
        .as_ref()
        .and_then(|version| Trial::of(&Root::live(), version));
    Ok(outcome)
}

fn finishing_line(pending: &Transaction) -> String {
    format!("finish {}, which was interrupted", pending.describe())
}

fn dry_run(session: &mut Session, request: &InstallRequest) -> Result<CommandResult> {
    let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
    let mut outcome = converge(session, request, scratch.path())?;
    if let Some(pending) = &session.journal.pending {
        outcome.steps.insert(0, finishing_line(pending));
    }
    Ok(outcome)
}

fn real_run(session: &mut Session, request: &InstallRequest) -> Result<CommandResult> {
    let resumed = transaction::resume(session)?;
    let mut outcome = match converge(session, request, Path::new(paths::CACHE_DIR)) {
        Ok(outcome) => outcome,
        Err(error) => {
            files::remove_if_empty(&[paths::CACHE_DIR, paths::BACKUP_DIR, paths::STATE_DIR]);
            return Err(error);
        }
    };
    // If finishing the interrupted change was all there was to do, that is what to report.
    if let Some((pending, finished)) = resumed
        && !outcome.changed
    {
        outcome.steps.push(finishing_line(&pending));
        outcome.action = pending.action;
        outcome.changed = true;
        outcome.from = match pending.action {
            Operation::Rollback => Some(pending.to.version),
            _ => pending.from.map(|point| point.release.version),
        };
        outcome.backup = finished.backup;
        outcome.notes.extend(finished.notes);
    }
    Ok(outcome)
}

fn with_signed_config(session: &Session, request: &InstallRequest) -> Result<Choices> {
    let mut choices = request.choices.clone();
    if let Some(name) = &request.signed_config {
        // The repository itself is remembered later, once it has served a package.
        let remember = if session.may_write() {
            Remember::NewestSeen
        } else {
            Remember::Nothing
        };
        let config = signed_config::fetch(&request.source, name, remember, session.progress)?;
        choices.config = Some(config);
    }
    Ok(choices)
}

/// Without this, a plan for a file that matches no NIC would look like one for a correct host.
fn warn_of_lasting_faults(session: &Session, items: &[Item]) {
    for (status, warning) in [
        (Status::Fail, "`check` would still fail afterwards"),
        (Status::Unknown, "the plan leaves out what cannot be read"),
    ] {
        let mut faults = Vec::new();
        for item in items {
            if item.status == status && item.action.is_none() {
                faults.push(item.complaint());
            }
        }
        if !faults.is_empty() {
            let faults = text::join_first(&faults, FAULTS_SHOWN, "; ");
            session.progress.warn(&format!("{warning}: {faults}"));
        }
    }
}

fn changes_in(session: &Session, mut report: Report) -> Vec<Item> {
    warn_of_lasting_faults(session, &report.items);
    for sentence in report.skipped_qos() {
        session.progress.warn(&sentence);
    }
    report.items.retain(|item| item.action.is_some());
    report.items
}

/// What the service's next pass would write. The package's plan stands even without this.
fn network_changes(session: &Session, choices: &Choices) -> Vec<Item> {
    if !systemd::is_running() {
        return Vec::new();
    }
    let root = Root::live();
    let config = match &choices.config {
        Some(config) => Ok(config.clone()),
        None => InForce::read(&root).map(|in_force| in_force.config),
    };
    match config.and_then(|config| engine::preview(&root, &config, engine::Options::default())) {
        Ok(report) => changes_in(session, report),
        Err(error) => {
            let message = format!("cannot show the changes to the network: {error}");
            session.progress.warn(&message);
            Vec::new()
        }
    }
}

/// `dir` takes the package file.
fn converge(session: &mut Session, request: &InstallRequest, dir: &Path) -> Result<CommandResult> {
    let mut choices = with_signed_config(session, request)?;
    let state = observe::host::state(session)?;
    plan::install::require_something_to_upgrade(&state, &choices)?;
    let candidate = Candidate::find(session, request, state.present.as_ref(), dir)?;
    // A channel has decided that for itself.
    choices.allow_downgrade |= request.channel.is_some();
    let wait = candidate.wait.clone();
    let mut outcome = bring_to(candidate, session, request, &choices, state, dir)?;
    outcome.notes.extend(
        wait.as_ref()
            .map(|wait| format!("The host waits: {}.", wait.reason)),
    );
    Ok(CommandResult { wait, ..outcome })
}

fn bring_to(
    candidate: Candidate,
    session: &mut Session,
    request: &InstallRequest,
    choices: &Choices,
    mut state: HostState,
    dir: &Path,
) -> Result<CommandResult> {
    if let Some(present) = &state.present
        && candidate.is_whole_in(present)
    {
        candidate.remember(session)?;
        if let Some(unit) = present.health.unit
            && plan::same_version::start_is_due(&state, present)
        {
            state.start_policy = observe::host::start_policy(unit);
        }
        let mut plan = plan::same_version::plan(&state, present, choices)?;
        if choices.command == Command::Upgrade && !candidate.was_looked_for {
            plan.notes.push("This host knows no repository, so nothing newer was looked for. Name one with --repo.".into());
        }
        plan.notes.extend(candidate.note);
        plan.source = Some(candidate.source);
        if session.may_write() && !plan.forward.is_empty() {
            return Ok(CommandResult::done(
                &plan,
                transaction::run(session, None, &plan)?,
            ));
        }
        let mut outcome = CommandResult::planned(&plan);
        outcome.health = Some(present.health.clone());
        if outcome.is_plan() && present.package.ours {
            outcome.items = network_changes(session, choices);
        }
        return Ok(outcome);
    }

    plan::install::allow_change(&state, choices, &candidate.version)?;
    let package = candidate.fetch(session, request, dir)?;
    let yanked = rollback::refused_versions(Yanked::Refuse);
    let is_escape = state
        .present
        .as_ref()
        .is_some_and(|old| yanked.contains(old.version()) || candidate.withdrew(old.version()));
    let rehearsal = rehearsal::run(session, &state, choices, &package, is_escape)?;
    let choices = &Choices {
        config: rehearsal.config.clone().or(choices.config.clone()),
        ..choices.clone()
    };
    let target = Target {
        release: Release {
            signed: Some(candidate.is_signed()),
            ..cache::release_of(&package, candidate.source)
        },
        file_name: package.identity.file_name(),
        installed_size: package.installed_size,
    };
    change_package(session, &state, choices, &target, rehearsal)
}

fn change_package(
    session: &mut Session,
    state: &HostState,
    choices: &Choices,
    target: &Target,
    rehearsal: Rehearsal,
) -> Result<CommandResult> {
    let mut vendor = VendorState::default();
    if let Some(old) = &state.present
        && plan::install::action_for(state, &target.release) == Operation::Migrate
    {
        vendor = observe::migration::state(session, choices, old, &target.release)?;
    } else if choices.config.is_none() && target.release.source == THIS_BINARY {
        // Another release may read a file that this one cannot, but this one would not start.
        InForce::read(&Root::live())?;
    }
    let plan = plan::install::plan(state, &vendor, choices, target, session.options.settle)?;
    if !session.may_write() || rehearsal.refusal.is_some() {
        let mut outcome = CommandResult::planned(&plan);
        // A migration's report has its own list of differences.
        if let Some(items) = rehearsal.items.filter(|_| plan.migration.is_none()) {
            outcome.items = changes_in(session, Report::default().with(items));
        }
        outcome.refusal = rehearsal.refusal;
        return Ok(outcome);
    }
    let lock = session.lock_packages()?;
    let finished = transaction::run(session, Some(&lock), &plan)?;
    Ok(CommandResult::done(&plan, finished))
}
