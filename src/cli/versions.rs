//! The `versions` command, which lists what a repository offers. It uses the network, and changes
//! nothing on the host but, with `--remember`, trust.json.

use super::context::{Context, Reply};
use super::page::{Cell, Page, row};
use super::source::{FormatArg, SourceArgs};
use crate::installer::lifecycle;
use crate::installer::repo::Offer;
use crate::types::{Result, Version, text};
use indicatif::HumanBytes;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// Also list packages for other formats and architectures
    #[arg(long)]
    all: bool,
    /// Save the repository's expiry dates and withdrawn versions on this host, so that the metrics and
    /// `status` show them; needs root
    #[arg(long, conflicts_with_all = ["repo", "repo_file", "bundle", "anchor"])]
    remember: bool,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        let flags = self.source.into_flags()?;
        if self.remember
            && let Some(error) = context.lack_of_root()
        {
            return Err(error);
        }
        let catalog = if self.remember && context.may_write() {
            flags.visit(context.progress)?
        } else {
            let may_write = false;
            flags.open(may_write, context.progress)?.catalog
        };

        let mut offers: Vec<&Offer> = catalog.offers.iter().collect();
        let mut installed = None;
        // With --all, the host needs no package manager.
        if !self.all {
            let manager = lifecycle::manager_of_host(self.format.package_format)?;
            offers = catalog.for_this_host(manager.format()).collect();
            match manager.installed() {
                Ok(package) => installed = package.map(|package| package.identity.version),
                Err(error) => context.progress.warn(&error.message),
            }
        }

        let configs: Vec<_> = catalog.configs.keys().collect();
        let content = json!({
            "versions": offers,
            "configs": configs, "channels": catalog.channels,
            "installed": installed,
            "yanked": catalog.yanked,
            "expiries": catalog.expiries,
        });
        context.reply(&content, |page| {
            draw_offers(page, &offers, installed.as_ref());
            if !catalog.yanked.is_empty() {
                page.line(format!("Withdrawn: {}", text::join(&catalog.yanked, ", ")));
            }
            page.list(
                "Channels, for --channel NAME",
                catalog.channels.iter().map(super::repo_channels::describe),
            );
            page.list("Configurations, for --config repo:NAME", &configs);
        })
    }
}

fn draw_offers(page: &mut Page, offers: &[&Offer], installed: Option<&Version>) {
    if offers.is_empty() {
        page.line("The repository has no package for this host; --all lists the others.");
        return;
    }
    let mut rows = Vec::new();
    for Offer { identity, file } in offers {
        let is_installed = installed == Some(&identity.version);
        let mark = if is_installed { "installed" } else { "" };
        rows.push(row![
            &identity.version,
            identity.format.name(),
            &identity.architecture,
            HumanBytes(file.size),
            Cell::from(mark).bold()
        ]);
    }
    page.table(&["VERSION", "FORMAT", "ARCHITECTURE", "SIZE"], rows);
}
