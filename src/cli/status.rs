//! `status`.

use super::context::{Context, Reply};
use super::page::{Cell, row};
use super::{outcome, source::FormatArg};
use crate::lifecycle;
use crate::types::{Result, Status, paths};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: FormatArg,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let status = lifecycle::status(&context.root()?, self.format.package_format)?;
        let reply = context.reply(&status, |page| {
            let (verdict, tone) = match &status.health {
                None => ("", Status::Unknown),
                Some(_) if status.healthy => (": healthy", Status::Pass),
                Some(_) => (": not healthy", Status::Fail),
            };
            let maker = if status.ours == Some(false) {
                " (the vendor's)"
            } else {
                ""
            };
            let version = status
                .version
                .as_ref()
                .map_or("is not installed".into(), ToString::to_string);
            page.spans([
                Cell::from(format!("{} {version}{maker}", paths::PACKAGE)).bold(),
                Cell::from(verdict).toned(tone),
            ]);
            let mut rows: Vec<_> = status
                .source
                .iter()
                .map(|source| row!["Source", source])
                .collect();
            rows.extend(
                status
                    .repositories
                    .iter()
                    .map(|mirror| row!["Repository", mirror]),
            );
            rows.extend(status.health.iter().flat_map(outcome::health_rows));
            rows.extend(
                status
                    .held
                    .then(|| row!["Hold", "the package manager keeps this version"]),
            );
            rows.extend(
                status
                    .rollback_to
                    .iter()
                    .map(|version| row!["Rollback", format!("goes to {version}")]),
            );
            rows.extend(
                status
                    .pending
                    .iter()
                    .map(|pending| row!["Pending", Cell::from(pending).toned(Status::Warn)]),
            );
            rows.extend(
                status
                    .problems
                    .iter()
                    .map(|problem| row!["Problem", Cell::from(problem).toned(Status::Warn)]),
            );
            page.table(&[], rows);
        })?;
        Ok(reply.exiting(status.exit()))
    }
}
