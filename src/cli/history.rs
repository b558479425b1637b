//! Parses `history`, and prints the entries that were asked for. It changes nothing.

use super::context::{Context, Reply};
use super::page::{Cell, row};
use crate::state::history;
use crate::types::{Result, Span, text};
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// Show only what happened within this time, such as 24h
    #[arg(long, value_name = "DURATION")]
    since: Option<Span>,
    /// Show only this NIC
    #[arg(long, value_name = "NAME")]
    nic: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let mut entries = history::read(&context.root()?);
        let earliest = self
            .since
            .and_then(|since| text::now().checked_sub(since.0).ok());
        entries.retain(|entry| {
            earliest.is_none_or(|earliest| entry.time >= earliest)
                && (self.nic.is_none() || entry.nic == self.nic)
        });
        context.reply(&json!({ "entries": entries }), |page| {
            let rows = entries.iter().map(|entry| {
                let note = entry
                    .note
                    .as_ref()
                    .map(|note| format!(" ({note})"))
                    .unwrap_or_default();
                row![
                    entry.time,
                    Cell::or_dash(entry.nic.as_ref()),
                    &entry.what,
                    &entry.outcome,
                    format!("{} -> {}{note}", entry.from, entry.to)
                ]
            });
            page.table(&["TIME", "NIC", "WHAT", "OUTCOME", "CHANGE"], rows);
            if entries.is_empty() {
                page.line("Nothing is recorded.");
            }
        })
    }
}
