//! Parses `status`, and prints what the lifecycle finds.

use super::context::{Context, Reply};
use super::page::{Cell, row};
use super::{outcome, source::FormatArg};
use crate::installer::lifecycle;
use crate::types::{Result, SHORT_DIGEST, Status, paths};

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
            let mut rows = Vec::new();
            if let Some(source) = &status.source {
                rows.push(row!["Source", source]);
            }
            for mirror in &status.repositories {
                rows.push(row!["Repository", mirror]);
            }
            rows.extend(
                status
                    .channel
                    .iter()
                    .map(|channel| row!["Channel", channel.describe()]),
            );
            if let Some(health) = &status.health {
                rows.extend(outcome::health_rows(health));
            }
            if let (Some(number), Some(digest)) = (status.generation, status.config_digest) {
                rows.push(row![
                    "Config",
                    format!("generation {number}, {digest:.SHORT_DIGEST$}")
                ]);
            }
            rows.extend(
                status
                    .flaps
                    .iter()
                    .map(|flaps| row!["Flaps", format!("{} {}", flaps.nic, flaps.describe())]),
            );
            if status.restarts > 0 {
                rows.push(row!["Restarts", status.restarts]);
            }
            rows.extend(
                status
                    .trial
                    .iter()
                    .map(|trial| row!["Trial", trial.describe()]),
            );
            rows.extend(
                status
                    .rolled_back_at
                    .map(|time| row!["Last change", format!("taken back at {time}")]),
            );
            for failed in &status.failed_versions {
                rows.push(row![
                    "Failed",
                    format!("{}: {}", failed.version, failed.reason)
                ]);
            }
            rows.extend(
                status
                    .root_version
                    .map(|version| row!["Root", format!("version {version}")]),
            );
            if status.held {
                rows.push(row![
                    "Hold",
                    "a hold or version lock in the package manager blocks upgrades"
                ]);
            }
            if let Some(version) = &status.rollback_to {
                rows.push(row!["Rollback", format!("goes to {version}")]);
            } else if status.installed && status.source.is_none() && status.pending.is_none() {
                let why = "none, because apt, dnf or another tool installed this version";
                rows.push(row!["Rollback", why]);
            }
            for pending in status.pending.iter().chain(&status.config_pending) {
                rows.push(row!["Pending", Cell::from(pending).toned(Status::Warn)]);
            }
            for problem in &status.problems {
                rows.push(row!["Problem", Cell::from(problem).toned(Status::Warn)]);
            }
            page.table(&[], rows);
        })?;
        Ok(reply.exiting(status.exit()))
    }
}
