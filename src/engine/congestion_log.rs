//! The congestion-control log, at the path that runbooks for the vendor's agent read.

use super::{Action, Item};
use crate::sys::files;
use crate::types::{Progress, paths, text};

const LIMIT: u64 = 1 << 20;

pub fn line(message: &str, progress: &dyn Progress) {
    if let Err(error) = files::append_bounded(
        paths::CONGESTION_LOG,
        &format!("{} {}\n", text::now(), text::printable(message)),
        LIMIT,
    ) {
        progress.warn(&error.message);
    }
}

pub fn record<'a>(items: impl Iterator<Item = &'a Item>, progress: &dyn Progress) {
    for item in items.filter(|item| {
        item.setting.starts_with("congestion") || item.setting.starts_with("roce_accl")
    }) {
        let decision = match (item.action, &item.was) {
            (Some(Action::Changed), Some(was)) => format!("changed from {was} to {}", item.found),
            _ if item.found.is_empty() => text::name_of(item.status),
            _ => format!(
                "{}, found {}, wanted {}",
                text::name_of(item.status),
                item.found,
                item.wanted
            ),
        };
        let note = item
            .note
            .as_ref()
            .map(|note| format!(" ({note})"))
            .unwrap_or_default();
        line(&format!("{}: {decision}{note}", item.label()), progress);
    }
}
