//! Judges the host now, and adds what only the service knows or can read. It changes no setting.

use super::change;
use super::change::generations::{Generation, Generations, Rejected};
use super::config::Config;
use super::engine::options::{Lane, Options};
use super::engine::pass;
use super::engine::report::{Action, Item, Published, Report};
use crate::host;
use crate::sys::Root;
use crate::types::{Result, Span, Status, paths, text};

const REJECTED: &str = "rejected";

/// The configuration to judge a host by while a pod manages it. The host's own file is not that
/// pod's, and a typing mistake in the ConfigMap must not make every pod unready.
pub fn config_of_pod(root: &Root) -> Option<Config> {
    if !root.is_live() {
        return None;
    }
    Published::of_running_pod()?;
    // `check` needs a rejected file, which says which NICs the host should have.
    if let Some(rejected) = Generations::load(root).unwrap_or_default().rejected
        && let Ok(file) = Config::load(root, None)
        && file.digest() == rejected.digest
    {
        return Some(file);
    }
    change::last_good(root)
}

pub fn check(root: &Root, config: &Config, options: Options) -> Result<Report> {
    let generations = Generations::load(root).unwrap_or_default();
    let rejected = generations.rejected.as_ref();
    let rejected = rejected.filter(|rejected| rejected.digest == config.digest());
    // `config apply` may be giving a rejected file another try, and then that file is in force.
    let in_force = generations.in_force(&host::boot_id(root));
    let mut report = match (rejected, in_force) {
        (Some(rejected), Some(in_force)) if in_force.digest != rejected.digest => {
            check_after_rejection(root, config, options, rejected, in_force)?
        }
        _ => check_against(root, config, options)?,
    };
    if let Some(pending) = &generations.pending {
        report.items.push(warning("pending", pending.describe()));
    }
    Ok(report)
}

/// Judges the host by the generation that is in force, so that a bad file drains no working node.
fn check_after_rejection(
    root: &Root,
    config: &Config,
    options: Options,
    rejected: &Rejected,
    in_force: &Generation,
) -> Result<Report> {
    let mut report = check_against(root, &Config::parse(&in_force.text, None)?, options)?;
    let why = format!(
        "{}; generation {} stays in force",
        rejected.reason, in_force.number
    );
    let rejection = warning(REJECTED, why);
    report
        .items
        .retain(|item| !item.is_same_setting(&rejection) || item.found != REJECTED);
    report.items.push(rejection);
    // The file still says which NICs this host should have.
    for item in pass::preview_lanes(root, config, Options::default(), &[Lane::Kernel])?.items {
        if item.setting.starts_with("nics.") && item.status == Status::Fail {
            report.items.retain(|other| !other.is_same_setting(&item));
            report.items.push(item);
        }
    }
    Ok(report)
}

fn check_against(root: &Root, config: &Config, options: Options) -> Result<Report> {
    let mut report = pass::preview(root, config, options)?;
    let service = if root.is_live() {
        Published::of_running_service()
    } else {
        Published::load(root)
    };
    let Some(service) = service else {
        return Ok(report);
    };
    if service.config_digest != config.digest() {
        report.items.push(other_configuration(&service));
        return Ok(report);
    }
    add_repair_troubles(&mut report, &service.report.items);
    if service.in_pod
        && let Some(error) = &service.config_error
    {
        let why = format!("{error}; the last good configuration stays in force");
        report.items.push(warning(REJECTED, why));
    }

    let now = text::now();
    let age_of = |time| Span::seconds(now.duration_since(time).as_secs().max(0).cast_unsigned());
    // A service that has stopped reading a setting vouches for nothing.
    let oldest_usable = config.file.service.interval.0 * 3 + Span::seconds(60).0;
    let mut usable = service.report.items;
    usable.retain(|item| {
        !root.is_live() || age_of(item.read_at.unwrap_or(service.time)).0 <= oldest_usable
    });
    let borrowed = borrow_readings(&mut report, &usable);
    if let Some(oldest) = borrowed
        .iter()
        .map(|time| time.unwrap_or(service.time))
        .min()
    {
        let when = if root.is_live() {
            format!("are up to {} old", age_of(oldest))
        } else {
            format!("were made from {oldest} on")
        };
        let settings = text::count(borrowed.len(), "setting");
        report.notes.push(format!(
            "The service's status file answered for {settings}; its readings {when}."
        ));
    }
    Ok(report)
}

fn warning(found: &str, note: String) -> Item {
    Item {
        status: Status::Warn,
        action: None,
        note: Some(note),
        ..Item::to_change(None, "service.configuration", found, "this one")
    }
}

fn other_configuration(service: &Published) -> Item {
    if service.in_pod {
        let note = "a Kubernetes pod manages this host, with the configuration of its ConfigMap";
        return warning("another", note.into());
    }
    let note = format!(
        "the service runs another configuration; `systemctl reload {}` makes it read {}",
        paths::UNIT,
        paths::CONFIG
    );
    warning("another", note)
}

fn counterpart<'a>(service: &'a [Item], item: &Item) -> Option<&'a Item> {
    service.iter().find(|theirs| theirs.is_same_setting(item))
}

/// Only the service knows that a setting is fought over, or that its repair keeps failing.
fn add_repair_troubles(report: &mut Report, service: &[Item]) {
    for item in &mut report.items {
        let Some(theirs) = counterpart(service, item) else {
            continue;
        };
        let is_fought_over = item.status == Status::Pass
            && theirs.status == Status::Warn
            && theirs.found == item.found
            && theirs.is_contested();
        let is_stuck = item.status == Status::Fail
            && matches!(theirs.action, Some(Action::BackedOff | Action::Failed));
        if is_fought_over || is_stuck {
            item.status = theirs.status;
            item.note.clone_from(&theirs.note);
        }
        if is_stuck {
            item.action = theirs.action;
        }
    }
}

/// Answers what this command cannot read with the service's items, and returns when each was read.
fn borrow_readings(report: &mut Report, service: &[Item]) -> Vec<Option<jiff::Timestamp>> {
    // Without root, one item stands for all of the NPUs' ports.
    let is_npu = |item: &Item| item.setting.starts_with("npu.");
    if report
        .items
        .iter()
        .any(|item| is_npu(item) && item.needs_root)
        && service.iter().any(is_npu)
    {
        report.items.retain(|item| !is_npu(item));
        for theirs in service.iter().filter(|item| is_npu(item)) {
            report.items.push(Item {
                needs_root: true,
                ..theirs.clone()
            });
        }
    }
    let mut borrowed = Vec::new();
    for item in report.items.iter_mut().filter(|item| item.needs_root) {
        let Some(theirs) = counterpart(service, item) else {
            continue;
        };
        borrowed.push(theirs.read_at);
        *item = Item {
            was: None,
            action: theirs.action.filter(|action| *action != Action::Changed),
            ..theirs.clone()
        };
    }
    borrowed
}
