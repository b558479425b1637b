//! Stops and restarts a host's RDMA traffic, with its modules loaded and its file systems mounted.
//!
//! It switches an interface or a switch port, and keeps the record in pauses.json.

pub mod fabric;
mod infiniband;
mod request;
mod roce;
mod timer;

pub use request::PauseRequest;
pub use timer::start_timers_again;

use crate::agent::config::Config;
use crate::agent::history::{self, Entry, Kind};
use crate::agent::pauses::{self, Pause, PausedPort};
use crate::sys::{Root, lock::Lock, signals};
use crate::types::{Error, Exit, Progress, Result, Span, paths, text};

/// How long each tolerates silence with its default timeout and retries.
const PATIENCE: [(&str, f64); 4] = [
    ("NCCL up to 2.13", 0.47),
    ("NCCL 2.14 to 2.22", 7.5),
    ("Ceph", 7.5),
    ("NCCL from 2.23", 30.0),
];

const RETRY_SECONDS: [u64; 7] = [2, 5, 15, 30, 60, 120, 600];

fn lock(progress: &dyn Progress) -> Result<Lock> {
    signals::survive_hangup()?;
    Lock::transient(paths::PAUSE_LOCK, Span::seconds(120), progress)
}

fn is_named(pause: &Pause, name: &str) -> bool {
    [&pause.id, &pause.target]
        .into_iter()
        .chain(&pause.aliases)
        .any(|known| fabric::is_same_name(known, name))
}

fn record(pause: &Pause, from: &str, to: &str, progress: &dyn Progress) {
    history::record(
        &[Entry {
            nic: Some(pause.target.clone()),
            ..Entry::new(Kind::Setting, "port", from.into(), to.into(), "changed")
        }],
        progress,
    );
}

pub fn warning(duration: Option<Span>) -> Option<String> {
    let outlasted = PATIENCE
        .iter()
        .filter(|(_, seconds)| duration.is_none_or(|duration| duration.0.as_secs_f64() > *seconds));
    let names = text::join(
        outlasted.map(|(name, seconds)| format!("{name} (about {seconds} s)")),
        ", ",
    );
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "this pause can outlast the default retries of {names}, which then fail with status 12"
    ))
}

/// The ports that `pause` would take down, or the reason to refuse.
pub fn plan(config: &Config, request: &PauseRequest) -> Result<Vec<Pause>> {
    if let Some(known) = pauses::load(&Root::live())?
        .iter()
        .find(|pause| request.switch_port.is_none() && is_named(pause, &request.target))
    {
        return Err(Error::failed(format!(
            "{} has been paused since {}",
            known.target, known.since
        ))
        .hint("`rdma-agent port resume` ends that"));
    }
    match roce::plan(config, &request.target)? {
        Some(pause) => Ok(vec![pause]),
        None => infiniband::plan(request),
    }
}

pub fn pause(
    config: &Config,
    request: &PauseRequest,
    progress: &dyn Progress,
) -> Result<Vec<Pause>> {
    let _lock = lock(progress)?;
    let mut new = plan(config, request)?;
    if let Some(duration) = request.duration {
        let Ok(until) = jiff::Timestamp::now().checked_add(duration.0) else {
            return Err(Error::usage("--for is too long")
                .hint("leave out --for to pause until you run `rdma-agent port resume`"));
        };
        for pause in &mut new {
            pause.until = Some(until);
        }
    }
    let earlier = pauses::load(&Root::live())?;
    // The record and the timer come first, so that no kill can leave a port down and forgotten.
    pauses::save(&[&earlier[..], &new].concat())?;
    if request.duration.is_some()
        && let Err(error) = timer::start(&new, progress)
    {
        pauses::save(&earlier)?;
        return Err(error);
    }
    for pause in &new {
        let result = match &pause.place {
            PausedPort::Roce { netdev, .. } => roce::take_down(netdev),
            PausedPort::Infiniband { port, sender } => infiniband::disable(port, sender),
        };
        if let Err(error) = result {
            return Err(error.with_exit(Exit::NeedsPerson).hint(
                "the port may be down all the same; it is recorded, and `rdma-agent port resume` \
                 brings it back",
            ));
        }
        record(pause, "up", "paused", progress);
    }
    Ok(new)
}

/// With no names, all of them.
pub fn recorded(root: &Root, names: &[String]) -> Result<Vec<Pause>> {
    Ok(pauses::load(root)?
        .into_iter()
        .filter(|pause| names.is_empty() || names.iter().any(|name| is_named(pause, name)))
        .collect())
}

/// Goes on past a port that fails, whose record stays.
pub fn resume(names: &[String], progress: &dyn Progress) -> Result<Vec<Pause>> {
    let _lock = lock(progress)?;
    let mut left = pauses::load(&Root::live())?;
    let mut resumed = Vec::new();
    let mut failures = Vec::new();
    for pause in recorded(&Root::live(), names)? {
        let outcome = match &pause.place {
            PausedPort::Roce {
                netdev,
                routes,
                saved,
                ..
            } => roce::bring_up(netdev, routes, saved, progress),
            PausedPort::Infiniband { port, sender } => infiniband::enable(port, sender),
        };
        if let Err(error) = outcome {
            failures.push(format!("{}: {error}", pause.target));
            continue;
        }
        left.retain(|other| other.id != pause.id);
        if let Err(error) = pauses::save(&left) {
            failures.push(error.message);
        }
        record(&pause, "paused", "up", progress);
        resumed.push(pause);
    }
    match failures[..] {
        [] => Ok(resumed),
        _ => Err(Error::new(
            Exit::NeedsPerson,
            format!("cannot resume {}", failures.join("; ")),
        )
        .hint("`rdma-agent port list` shows what is still paused")),
    }
}

/// Resumes these once the time that they were paused for is up. Soon after a boot, our own link may be down.
pub fn resume_when_due(names: &[String], progress: &dyn Progress) -> Result<Vec<Pause>> {
    let due = recorded(&Root::live(), names)?
        .iter()
        .filter_map(|pause| pause.until)
        .max();
    let left = due.and_then(|due| due.duration_since(jiff::Timestamp::now()).try_into().ok());
    std::thread::sleep(left.unwrap_or_default());
    for seconds in RETRY_SECONDS {
        match resume(names, progress) {
            Ok(resumed) => return Ok(resumed),
            Err(error) => progress.warn(&error.message),
        }
        std::thread::sleep(Span::seconds(seconds).0);
    }
    resume(names, progress)
}
