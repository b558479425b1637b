//! Prints a lifecycle command's plan or result.

use super::context::{Context, Reply};
use super::page::{Cell, Page, row};
use crate::installer::lifecycle::journal::Operation;
use crate::installer::lifecycle::{CommandResult, Health, Migration};
use crate::types::{Error, Result, Status, paths};

pub fn health_rows(health: &Health) -> Vec<Vec<Cell>> {
    let tone = |is_well| if is_well { Status::Pass } else { Status::Fail };
    let file_state = match health.service.file_state.as_str() {
        "" => "with no unit file",
        state => state,
    };
    let service = match health.unit {
        Some(unit) => format!("{unit} is {}, {file_state}", health.service.describe()),
        None => "the package has no unit of its own".into(),
    };
    let service = Cell::from(service).toned(tone(health.service.is_active()));
    let mut rows = vec![row!["Service", service]];
    if let Some(check) = &health.check {
        let summary = match check.exit {
            Some(code) if !check.passed => format!("{} (exit {code})", check.summary),
            _ => check.summary.clone(),
        };
        rows.push(row!["Check", Cell::from(summary).toned(tone(check.passed))]);
    }
    rows
}

fn headline(outcome: &CommandResult) -> String {
    let [from, to] = [&outcome.from, &outcome.version].map(|version| {
        version
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default()
    });
    let name = paths::PACKAGE;
    let (planned, done, object) = match outcome.action {
        Operation::Skip => {
            return "Skipped: this host has no accelerator and no RDMA device.".into();
        }
        Operation::None if to.is_empty() => {
            return format!("Nothing to do: {name} is not installed.");
        }
        Operation::None => return format!("Nothing to do: {name} {to} is installed."),
        Operation::Install => ("install", "Installed", format!("{name} {to}")),
        Operation::Upgrade => ("upgrade", "Upgraded", format!("{name} from {from} to {to}")),
        Operation::Downgrade => (
            "downgrade",
            "Downgraded",
            format!("{name} from {from} to {to}"),
        ),
        Operation::Migrate => (
            "migrate",
            "Migrated",
            format!("from the vendor's {from} to {name} {to}"),
        ),
        Operation::Rollback => ("roll back", "Rolled back", format!("from {from} to {to}")),
        Operation::Repair => ("repair", "Repaired", format!("{name} {to}")),
        Operation::Reconfigure => ("reconfigure", "Reconfigured", format!("{name} {to}")),
        Operation::Start => ("start", "Started", format!("{name} {to}")),
        Operation::Uninstall if from.is_empty() => {
            ("remove", "Removed", format!("what {name} had left behind"))
        }
        Operation::Uninstall => ("remove", "Removed", format!("{name} {from}")),
    };
    if outcome.changed {
        format!("{done} {object}.")
    } else {
        format!("Would {planned} {object}:")
    }
}

fn draw_migration(page: &mut Page, migration: &Migration, outcome: &CommandResult) {
    let (carried, retired) = if outcome.is_plan() {
        ("To carry over", "To retire")
    } else {
        ("Carried over", "Retired")
    };
    page.list(carried, &migration.carried_over);
    page.list("Differences from the live host", &migration.differences);
    if let Some(proposed) = &migration.proposed
        && migration.carried_over.is_empty()
    {
        page.list("Proposed from the old scripts", proposed.lines());
    }
    page.list(
        "Not understood in the old scripts",
        &migration.not_understood,
    );
    page.list(retired, &migration.retired);
    page.list("Left alone", &migration.left_alone);
    draw_notes(page, &migration.notes);
}

fn draw_notes(page: &mut Page, notes: &[String]) {
    for note in notes {
        page.gap();
        page.line(note);
    }
}

fn draw(page: &mut Page, outcome: &CommandResult) {
    page.line(Cell::from(headline(outcome)).bold());
    if outcome.is_plan() {
        for (index, step) in outcome.steps.iter().enumerate() {
            page.line(format!("  {}. {step}", index + 1));
        }
        if !outcome.items.is_empty() {
            page.heading("The service would then make these changes");
            super::report::draw_changes(page, &outcome.items);
        }
    } else {
        let mut rows = outcome.health.as_ref().map(health_rows).unwrap_or_default();
        if let Some(backup) = &outcome.backup
            && (outcome.migration.is_some() || outcome.action == Operation::Uninstall)
        {
            rows.push(row!["Backup", backup.display()]);
        }
        page.table(&[], rows);
    }
    if let Some(migration) = &outcome.migration {
        draw_migration(page, migration, outcome);
    }
    draw_notes(page, &outcome.notes);
}

pub fn reply(context: &Context, outcome: &CommandResult, failure: Option<Error>) -> Result<Reply> {
    let lack_of_root = context.lack_of_root().filter(|_| outcome.is_plan());
    context.reply_despite(lack_of_root.or(failure), outcome, |page| {
        draw(page, outcome)
    })
}
