//! `versions`.

use super::context::{Context, Reply};
use super::page::{Cell, row};
use super::source::{FormatArg, SourceArgs};
use crate::lifecycle;
use crate::types::{Result, text};
use indicatif::HumanBytes;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// Also list packages for other formats and architectures
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    source: SourceArgs,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        let catalog = self
            .source
            .into_flags()?
            .open(false, context.progress)?
            .catalog;
        let manager = (!self.all)
            .then(|| lifecycle::manager_of_host(self.format.package_format))
            .transpose()?;
        let offers: Vec<_> = manager.map_or_else(
            || catalog.offers.iter().collect(),
            |manager| catalog.for_this_host(manager.format()).collect(),
        );
        let installed = manager
            .and_then(|manager| manager.installed().ok().flatten())
            .map(|installed| installed.identity.version);
        let content = json!({ "versions": offers, "installed": installed, "yanked": catalog.yanked, "expiries": catalog.expiries });
        context.reply(&content, |page| {
            let rows = offers.iter().map(|offer| {
                let identity = &offer.identity;
                let mark = if installed.as_ref() == Some(&identity.version) {
                    "installed"
                } else {
                    ""
                };
                row![
                    &identity.version,
                    identity.format.name(),
                    &identity.architecture,
                    HumanBytes(offer.size),
                    Cell::from(mark).bold()
                ]
            });
            page.table(&["VERSION", "FORMAT", "ARCHITECTURE", "SIZE"], rows);
            page.lines(
                offers.is_empty().then_some(
                    "The repository has no package for this host; --all lists the others.",
                ),
            );
            page.lines(
                (!catalog.yanked.is_empty())
                    .then(|| format!("Withdrawn: {}", text::join(&catalog.yanked, ", "))),
            );
        })
    }
}
