//! Stops and restarts a host's RDMA traffic, with its modules loaded and its file systems mounted.

mod fabric;
mod infiniband;
mod roce;
mod timer;

use crate::config::Config;
use crate::state::history::{self, Entry, Kind};
use crate::state::pauses::{self, Pause, Place, Sender};
use crate::sys::{Root, lock::Lock, signals};
use crate::types::{Error, Exit, Progress, Result, Span, paths, text};

/// How long each tolerates silence with its default timeout and retries.
const PATIENCE: [(&str, f64); 2] = [("Ceph", 7.5), ("NCCL", 30.0)];

pub struct Request {
    pub target: String,
    /// With a switch as the target, which of its ports.
    pub switch_port: Option<u8>,
    pub sender: Sender,
    pub duration: Option<Span>,
}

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
        " and ",
    );
    (!names.is_empty()).then(|| {
        format!(
            "this pause can outlast the default retries of {names}, which then fail with status 12"
        )
    })
}

/// The ports that `pause` would take down, or the reason to refuse.
pub fn plan(config: &Config, request: &Request) -> Result<Vec<Pause>> {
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
    roce::plan(config, &request.target)?
        .map_or_else(|| infiniband::plan(request), |pause| Ok(vec![pause]))
}

pub fn pause(config: &Config, request: &Request, progress: &dyn Progress) -> Result<Vec<Pause>> {
    let _lock = lock(progress)?;
    let mut new = plan(config, request)?;
    let until = request
        .duration
        .map(|duration| jiff::Timestamp::now().checked_add(duration.0))
        .transpose();
    let until = until.map_err(|_| {
        Error::usage("--for is too long").hint("leave it out for a pause with no end")
    })?;
    new.iter_mut().for_each(|pause| pause.until = until);
    let earlier = pauses::load(&Root::live())?;
    // The record and the timer come first, so that no kill can leave a port down and forgotten.
    pauses::save(&[&earlier[..], &new].concat())?;
    if until.is_some() {
        timer::start(&new, progress).or_else(|error| pauses::save(&earlier).and(Err(error)))?;
    }
    for pause in &new {
        match &pause.place {
            Place::Roce { netdev, .. } => roce::take_down(netdev),
            Place::Infiniband { port, sender } => infiniband::disable(port, sender),
        }
        .map_err(|error| {
            error
                .with_exit(Exit::NeedsPerson)
                .hint("the port may be down all the same; it is recorded, and `rdma-agent port resume` brings it back")
        })?;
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
    let (mut left, mut resumed, mut failures) =
        (pauses::load(&Root::live())?, Vec::new(), Vec::new());
    for pause in recorded(&Root::live(), names)? {
        let outcome = match &pause.place {
            Place::Roce { netdev, routes, .. } => roce::bring_up(netdev, routes, progress),
            Place::Infiniband { port, sender } => infiniband::enable(port, sender),
        };
        if let Err(error) = outcome {
            failures.push(format!("{}: {error}", pause.target));
            continue;
        }
        left.retain(|other| other.id != pause.id);
        pauses::save(&left).unwrap_or_else(|error| failures.push(error.message));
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

/// Sleeps until the time that these were paused for is up.
pub fn wait_until_due(names: &[String]) -> Result<()> {
    let due = recorded(&Root::live(), names)?
        .iter()
        .filter_map(|pause| pause.until)
        .max();
    let left = due.and_then(|due| due.duration_since(jiff::Timestamp::now()).try_into().ok());
    left.into_iter().for_each(std::thread::sleep);
    Ok(())
}

fn new_pause(target: &str, aliases: Vec<String>, place: Place) -> Pause {
    Pause {
        id: format!("p{:08x}", fastrand::u32(..)),
        target: target.into(),
        aliases,
        place,
        since: text::now(),
        until: None,
    }
}
