//! The `repo check` command. It uses the network, and changes nothing.

use super::context::{Context, Reply};
use super::page::Cell;
use super::source::{AccessArgs, RegionArgs};
use crate::installer::download::retry::Retry;
use crate::installer::repo::{Anchor, Location, check};
use crate::types::{Error, Exit, Result, Sha256, Span, Status, text};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The mirrors. Name the repository's own folder too, and a mirror that is behind it is stale
    #[arg(required = true, value_name = "URL")]
    mirrors: Vec<Location>,
    /// The root that hosts trust, such as metadata/1.root.json
    #[arg(long, value_name = "FILE", required_unless_present = "trust_sha256")]
    trust: Option<PathBuf>,
    /// Instead of --trust: the SHA-256 of that file
    #[arg(long, value_name = "HEX", conflicts_with = "trust")]
    trust_sha256: Option<Sha256>,
    /// Fail if the metadata expires sooner than this
    #[arg(long, value_name = "DURATION", default_value = "14d")]
    valid_for: Span,
    #[command(flatten)]
    region: RegionArgs,
    #[command(flatten)]
    access: AccessArgs,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let anchor = match (self.trust_sha256, &self.trust) {
            (Some(hash), _) => Anchor::Hash(hash),
            (None, path) => Anchor::read(path.as_ref().ok_or(Error::usage("--trust is missing"))?)?,
        };
        let urls = Location::resolve(
            &self.mirrors,
            &self.region.into(),
            Retry::new(Span::seconds(0), context.progress),
        )?;
        let mirrors = check::check(&urls, &anchor, self.access.for_this_host(), self.valid_for)?;
        let reply = context.reply(&json!({ "mirrors": mirrors }), |page| {
            for mirror in &mirrors {
                let (verdict, tone) = if mirror.ok {
                    ("ok", Status::Pass)
                } else {
                    ("not ok", Status::Fail)
                };
                page.line(Cell::from(format!("{}: {verdict}", mirror.url)).toned(tone));
                page.lines(
                    mirror
                        .faults
                        .iter()
                        .map(|fault| format!("  {}: {}", text::name_of(fault.kind), fault.cause)),
                );
            }
        })?;
        Ok(reply.exiting(if mirrors.iter().all(|mirror| mirror.ok) {
            Exit::Done
        } else {
            Exit::Failed
        }))
    }
}
