//! Judges the host now, and adds what only the service knows or can read.

use super::report::Published;
use super::{Action, Item, Options, Report};
use crate::config::Config;
use crate::sys::Root;
use crate::types::{Result, Span, Status, paths, text};

pub fn check(root: &Root, config: &Config, options: Options) -> Result<Report> {
    let mut report = super::plan(root, config, options)?;
    let service = if root.is_live() {
        Published::of_running_service()
    } else {
        Published::load(root)
    };
    let Some(service) = service else {
        return Ok(report);
    };
    if service.config_digest != config.digest() {
        let advice = format!(
            "the service runs another configuration; `systemctl reload {}` makes it read {}",
            paths::UNIT,
            paths::CONFIG
        );
        report.items.push(
            Item::host_wide("service.configuration", "this one")
                .found("another")
                .warn(advice),
        );
        return Ok(report);
    }
    let age = Span::seconds(
        text::now()
            .duration_since(service.time)
            .as_secs()
            .max(0)
            .cast_unsigned(),
    );
    // A service that has stopped passing vouches for nothing.
    let is_fresh =
        !root.is_live() || age.0 <= config.file.service.interval.0 * 3 + Span::seconds(60).0;
    let mut borrowed = 0;
    // Without root, one item stands for all of the NPUs' ports.
    let of_npus = |item: &Item| item.setting.starts_with("npu.");
    if is_fresh
        && report
            .items
            .iter()
            .any(|item| of_npus(item) && item.needs_root)
        && service.report.items.iter().any(of_npus)
    {
        report.items.retain(|item| !of_npus(item));
        report.items.extend(
            service
                .report
                .items
                .iter()
                .filter(|item| of_npus(item))
                .map(|item| Item {
                    needs_root: true,
                    ..item.clone()
                }),
        );
    }
    for item in &mut report.items {
        let Some(theirs) = service
            .report
            .items
            .iter()
            .find(|theirs| theirs.is_same_setting(item))
        else {
            continue;
        };
        let is_fought_over = item.status == Status::Pass
            && theirs.status == Status::Warn
            && theirs.found == item.found
            && theirs
                .note
                .as_ref()
                .is_some_and(|note| note.starts_with(super::fights::MARK));
        let is_stuck = item.status == Status::Fail
            && matches!(theirs.action, Some(Action::BackedOff | Action::Failed));
        if item.needs_root && is_fresh {
            borrowed += 1;
            *item = Item {
                was: None,
                action: theirs.action.filter(|action| *action != Action::Changed),
                ..theirs.clone()
            };
        } else if is_fought_over || is_stuck {
            (item.status, item.action, item.note) = (
                theirs.status,
                theirs.action.filter(|_| is_stuck),
                theirs.note.clone(),
            );
        }
    }
    if borrowed > 0 {
        let when = if root.is_live() {
            format!("{age} old")
        } else {
            format!("written at {}", service.time)
        };
        report.notes.push(format!(
            "The service's status file, {when}, answered for {}.",
            text::count(borrowed, "setting")
        ));
    }
    Ok(report)
}
