//! Judges the host now, and adds what only the service knows or can read. It changes no setting.

use super::change::InForce;
use super::config::Config;
use super::engine::options::Options;
use super::engine::pass;
use super::engine::report::{Action, Item, Published, Report};
use crate::sys::{self, Root};
use crate::types::{Result, Span, Status, paths, text};

/// Without root, a private configuration cannot be read, so the service answers.
const OLDEST_ANSWER: i64 = 3600;

/// Judges the host by the configuration that is in force, unless another is named.
pub fn check(root: &Root, named: Option<&Config>, options: Options) -> Result<Report> {
    if let Some(config) = named {
        return check_against(root, config, options);
    }
    let in_force = match (InForce::read(root), Published::of_running_service()) {
        (Ok(in_force), _) => in_force,
        (Err(error), Some(mut service))
            if root.is_live()
                && !sys::is_root()
                && text::now().duration_since(service.time).as_secs() < OLDEST_ANSWER =>
        {
            service.report.notes.push(format!(
                "This is the service's pass of {}: {error}.",
                service.time
            ));
            return Ok(service.report);
        }
        (Err(error), _) => return Err(error),
    };
    let mut items = in_force.items(root);
    items.extend(super::restarts::item(root));
    items.extend(unfinished_first_boot(root));
    Ok(check_against(root, &in_force.config, options)?.with(items))
}

/// An image's agent may be healthy, and yet not be the one that the user data asks for.
fn unfinished_first_boot(root: &Root) -> Option<Item> {
    // The installer that it runs must be able to judge the host.
    let is_its_own_check = std::env::var_os("RDMA_AGENT_FIRST_BOOT").is_some();
    (root.is_live() && !is_its_own_check && sys::files::is_present(paths::FIRST_BOOT)).then(|| Item {
        status: Status::Fail,
        action: None,
        note: Some(format!("the first boot has not finished; `journalctl -u {}` says why, and deleting {} gives it up", paths::FIRST_BOOT_UNIT, paths::FIRST_BOOT)),
        ..Item::to_change(None, "service.first_boot", "unfinished", "finished")
    })
}

fn check_against(root: &Root, config: &Config, options: Options) -> Result<Report> {
    let mut report =
        pass::preview(root, config, options)?.with_flaps(&super::flaps::recent(root), config);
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

fn other_configuration(service: &Published) -> Item {
    let note = if service.in_pod {
        "a Kubernetes pod manages this host, with the configuration of its ConfigMap"
    } else {
        "the service runs another configuration"
    };
    Item {
        status: Status::Warn,
        action: None,
        note: Some(note.into()),
        ..Item::to_change(None, "service.configuration", "another", "this one")
    }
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
            && theirs.contested;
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
