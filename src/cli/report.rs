//! How the engine's report reads, as a page and as JSON.

use super::alike;
use super::context::Context;
use super::page::{Cell, Page, row};
use crate::agent::engine::{Action, Item, Report};
use crate::types::{Status, text};
use serde::Serialize;

#[derive(Serialize)]
pub struct Judged<'a> {
    status: Status,
    summary: String,
    #[serde(flatten)]
    report: &'a Report,
}

impl<'a> From<&'a Report> for Judged<'a> {
    fn from(report: &'a Report) -> Self {
        Self {
            status: report.status(),
            summary: report.brief(),
            report,
        }
    }
}

fn item_row(item: &Item, nics: &str, as_plan: bool) -> Vec<Cell> {
    let verdict = match item.action {
        Some(Action::Changed) => Cell::from("changed").toned(Status::Pass),
        Some(Action::Change) if as_plan => Cell::from("change").toned(Status::Warn),
        Some(action @ (Action::Deferred | Action::BackedOff)) => {
            Cell::from(text::name_of(action)).toned(Status::Warn)
        }
        _ => Cell::of_status(item.status),
    };
    // An arrow promises a write, so a fault that the agent cannot correct gets none.
    let is_planned = as_plan && item.action.is_some_and(|action| action != Action::Failed);
    let value = match (&item.was, item.status) {
        (Some(was), Status::Pass) => format!("{was} -> {}", item.found),
        (_, Status::Fail) if is_planned => format!("{} -> {}", item.found, item.wanted),
        (_, Status::Fail) => item.difference(),
        _ => item.found.clone(),
    };
    let detail = match &item.note {
        Some(note) if value.is_empty() => note.clone(),
        Some(note) => format!("{value} ({note})"),
        None => value,
    };
    row![verdict, nics, &item.setting, detail]
}

fn item_rows<'a>(items: impl IntoIterator<Item = &'a Item>, as_plan: bool) -> Vec<Vec<Cell>> {
    let lines = alike::join(items, |item| {
        let verdict = (item.status, item.action);
        let values = (&item.was, &item.found, &item.wanted, &item.note);
        (
            item.nic.as_deref().unwrap_or("host"),
            (&item.setting, verdict, values),
        )
    });
    let rows = lines.iter();
    rows.map(|(nics, item)| item_row(item, nics, as_plan))
        .collect()
}

pub fn draw_changes(page: &mut Page, items: &[Item]) {
    page.table(&[], item_rows(items, true));
}

/// What is right is shown only with -v.
pub fn draw(page: &mut Page, context: &Context, report: &Report, as_plan: bool) {
    let nics = report.nics.iter().map(|nic| {
        let devices = Some(nic.rdma_devices.join(",")).filter(|devices| !devices.is_empty());
        row![
            &nic.name,
            Cell::or_dash(devices),
            Cell::or_dash(nic.pci_address),
            nic.mtu,
            Cell::or_dash(nic.rdma_mtu)
        ]
    });
    page.table(&["NIC", "RDMA DEVICE", "PCI", "MTU", "RDMA MTU"], nics);
    if !report.management.is_empty() {
        page.line(format!("Management path: {}", report.management.join(", ")));
    }
    page.gap();
    let is_shown = |item: &&Item| {
        context.shared.verbose || item.action.is_some() || item.status > Status::Pass
    };
    page.table(
        &[],
        item_rows(report.items.iter().filter(is_shown), as_plan),
    );
    page.gap();
    page.lines(&report.notes);
    page.lines(report.skipped_qos());
}
