//! How a lifecycle command's plan or result reads.

use super::context::{Context, Reply};
use super::page::{Cell, Page, row};
use crate::lifecycle::{Health, Migration, Outcome};
use crate::state::journal::Action;
use crate::types::{Error, Result, Status, paths};

pub fn health_rows(health: &Health) -> Vec<Vec<Cell>> {
    let tone = |is_well| if is_well { Status::Pass } else { Status::Fail };
    let service = match health.unit {
        Some(unit) => format!(
            "{unit} is {}, {}",
            health.service.describe(),
            Some(&*health.service.file_state)
                .filter(|state| !state.is_empty())
                .unwrap_or("with no unit file")
        ),
        None => "the package has no unit of its own".into(),
    };
    let check = health.check.iter().map(|check| {
        let failure = check
            .exit
            .filter(|_| !check.passed)
            .map(|code| format!(" (exit {code})"))
            .unwrap_or_default();
        row![
            "Check",
            Cell::from(format!("{}{failure}", check.summary)).toned(tone(check.passed))
        ]
    });
    [row![
        "Service",
        Cell::from(service).toned(tone(health.service.is_active()))
    ]]
    .into_iter()
    .chain(check)
    .collect()
}

fn headline(outcome: &Outcome) -> String {
    let [from, to] = [&outcome.from, &outcome.version].map(|version| {
        version
            .as_ref()
            .map(ToString::to_string)
            .unwrap_or_default()
    });
    let name = paths::PACKAGE;
    let (planned, done, object) = match outcome.action {
        Action::Skip => return "Skipped: this host has no accelerator and no RDMA device.".into(),
        Action::None if to.is_empty() => return format!("Nothing to do: {name} is not installed."),
        Action::None => return format!("Nothing to do: {name} {to} is installed."),
        Action::Install => ("install", "Installed", format!("{name} {to}")),
        Action::Upgrade => ("upgrade", "Upgraded", format!("{name} from {from} to {to}")),
        Action::Downgrade => (
            "downgrade",
            "Downgraded",
            format!("{name} from {from} to {to}"),
        ),
        Action::Migrate => (
            "migrate",
            "Migrated",
            format!("from the vendor's {from} to {name} {to}"),
        ),
        Action::Rollback => ("roll back", "Rolled back", format!("from {from} to {to}")),
        Action::Repair => ("repair", "Repaired", format!("{name} {to}")),
        Action::Reconfigure => ("reconfigure", "Reconfigured", format!("{name} {to}")),
        Action::Start => ("start", "Started", format!("{name} {to}")),
        Action::Uninstall if from.is_empty() => {
            ("remove", "Removed", format!("what {name} had left behind"))
        }
        Action::Uninstall => ("remove", "Removed", format!("{name} {from}")),
    };
    if outcome.changed {
        format!("{done} {object}.")
    } else {
        format!("Would {planned} {object}:")
    }
}

fn draw_migration(page: &mut Page, migration: &Migration, is_plan: bool) {
    page.list(
        if is_plan {
            "To carry over"
        } else {
            "Carried over"
        },
        &migration.carried_over,
    );
    page.list("Differences from the live host", &migration.differences);
    page.list(
        "Proposed from the old scripts",
        migration
            .proposed
            .iter()
            .filter(|_| migration.carried_over.is_empty())
            .flat_map(|text| text.lines()),
    );
    page.list(
        "Not understood in the old scripts",
        &migration.not_understood,
    );
    page.list(
        if is_plan { "To retire" } else { "Retired" },
        &migration.retired,
    );
    page.list("Left alone", &migration.left_alone);
}

pub fn reply(context: &Context, outcome: &Outcome, failure: Option<Error>) -> Result<Reply> {
    let failure = context
        .lack_of_root()
        .filter(|_| outcome.is_plan())
        .or(failure);
    context.reply_despite(failure, outcome, |page| {
        page.line(Cell::from(headline(outcome)).bold());
        if outcome.is_plan() {
            page.lines(
                outcome
                    .steps
                    .iter()
                    .enumerate()
                    .map(|(index, step)| format!("  {}. {step}", index + 1)),
            );
        } else {
            let is_worth_telling =
                outcome.migration.is_some() || outcome.action == Action::Uninstall;
            let backup = outcome
                .backup
                .iter()
                .filter(|_| is_worth_telling)
                .map(|backup| row!["Backup", backup.display()]);
            page.table(
                &[],
                outcome.health.iter().flat_map(health_rows).chain(backup),
            );
        }
        outcome
            .migration
            .iter()
            .for_each(|migration| draw_migration(page, migration, outcome.is_plan()));
        for note in outcome
            .migration
            .iter()
            .flat_map(|migration| &migration.notes)
            .chain(&outcome.notes)
        {
            page.gap();
            page.line(note);
        }
    })
}
