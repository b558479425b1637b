//! Parses `history`, and prints the entries that were asked for. It changes nothing.

use super::alike;
use super::context::{Context, Reply};
use super::page::{Cell, row};
use crate::agent::history;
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

/// The rows for the entries of one moment.
fn rows_of(entries: &[history::Entry]) -> Vec<Vec<Cell>> {
    let lines = alike::join(entries, |entry| {
        let change = (
            &entry.what,
            &entry.outcome,
            &entry.from,
            &entry.to,
            &entry.note,
        );
        (entry.nic.as_deref().unwrap_or("-"), change)
    });
    let mut rows = Vec::new();
    for (nics, entry) in lines {
        let mut change = format!("{} -> {}", entry.from, entry.to);
        if let Some(note) = &entry.note {
            change += &format!(" ({note})");
        }
        if let Some(actor) = &entry.by {
            change += &format!(", by {actor}");
        }
        rows.push(row![entry.time, nics, &entry.what, &entry.outcome, change]);
    }
    rows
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
            let rows = entries.chunk_by(|a, b| a.time == b.time).flat_map(rows_of);
            page.table(&["TIME", "NIC", "WHAT", "OUTCOME", "CHANGE"], rows);
            if entries.is_empty() {
                page.line("Nothing is recorded.");
            }
        })
    }
}
