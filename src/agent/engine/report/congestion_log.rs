//! Writes the congestion-control log, at the path that runbooks for the vendor's agent read.

use super::item::{Action, Item};
use crate::sys::files;
use crate::types::{Progress, paths, text};

const LIMIT: u64 = 1 << 20;

pub fn line(message: &str, progress: &dyn Progress) {
    let line = format!("{} {}\n", text::now(), text::printable(message));
    progress.warn_of(files::append_bounded(paths::CONGESTION_LOG, &line, LIMIT));
}

pub fn record<'a>(items: impl Iterator<Item = &'a Item>, progress: &dyn Progress) {
    for item in items {
        if !item.setting.starts_with("congestion") && !item.setting.starts_with("roce_accl") {
            continue;
        }
        let status = text::name_of(item.status);
        let mut message = match (item.action, &item.was) {
            (Some(Action::Changed), Some(was)) => format!("changed from {was} to {}", item.found),
            _ if item.found.is_empty() => status,
            _ => format!("{status}, found {}, wanted {}", item.found, item.wanted),
        };
        if let Some(note) = &item.note {
            message.push_str(&format!(" ({note})"));
        }
        line(&format!("{}: {message}", item.label()), progress);
    }
}
