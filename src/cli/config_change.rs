//! Parses `config apply`, `confirm`, `revert` and `generations`, and prints their answers.

use super::context::{Context, Reply};
use super::install::HostArgs;
use super::page::{Cell, row};
use super::source::SourceArgs;
use super::{outcome, report};
use crate::agent::change::{self, Request};
use crate::agent::packets::Peer;
use crate::host;
use crate::installer::lifecycle::configure::{self, Configured};
use crate::types::{Result, SHORT_DIGEST, Span, text};
use serde_json::json;
use std::path::PathBuf;

/// No service is started, so none has to settle.
const NO_SETTLING: Span = Span::seconds(0);

#[derive(clap::Args)]
pub struct ApplyArgs {
    /// A file, or repo:NAME from the signed repository
    file: PathBuf,
    /// Revert unless `config confirm` follows within this time
    #[arg(long, value_name = "DURATION")]
    confirm_within: Option<Span>,
    /// Ping these peers, besides the gateways, before and after the change, and revert if a path gets worse
    #[arg(long, value_name = "PEERS", require_equals = true)]
    #[arg(num_args = 0..=1, default_missing_value = "")]
    verify: Option<String>,
    /// Also make changes that interrupt jobs which are using a NIC
    #[arg(long)]
    disrupt: bool,
    #[command(flatten)]
    host: HostArgs,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(clap::Args)]
pub struct RevertArgs {
    /// A number from `config generations` [default: the one before the current one]
    generation: Option<u32>,
    /// Also make changes that interrupt jobs which are using a NIC
    #[arg(long)]
    disrupt: bool,
    #[command(flatten)]
    host: HostArgs,
}

fn reply(context: &Context, configured: &Configured) -> Result<Reply> {
    let (result, number) = (&configured.outcome, configured.generation);
    let lack_of_root = context.lack_of_root().filter(|_| result.is_plan());
    context.reply_despite(lack_of_root, configured, |page| {
        let headline = if result.is_plan() {
            format!("Would {}.", result.steps.join(", and "))
        } else if result.changed {
            format!("Generation {number} is in force.")
        } else {
            format!("Nothing to do: generation {number} is in force.")
        };
        page.line(Cell::from(headline).bold());
        report::draw_changes(page, &result.items);
        if let Some(health) = &result.health {
            page.gap();
            page.table(&[], outcome::health_rows(health));
        }
        if let Some(time) = configured.confirm_by {
            let seconds = time.duration_since(text::now()).as_secs();
            let left = Span::seconds(seconds.try_into().unwrap_or_default());
            page.gap();
            page.line(format!(
                "It reverts in {left}, at {time}, unless you run `rdma-agent config confirm` first."
            ));
        }
        page.lines(&result.notes);
    })
}

pub fn apply(context: &Context, args: ApplyArgs) -> Result<Reply> {
    let options = args.host.options(context, NO_SETTLING)?;
    let peers = args.verify.map(|peers| Peer::resolve_all(&[peers]));
    let (peers, source) = (peers.transpose()?, args.source.into_flags()?);
    let request = Request {
        verify: peers.as_deref(),
        disrupt: args.disrupt,
        confirm_within: args.confirm_within,
        ..configure::request(options)?
    };
    let configured = configure::apply(&args.file, &source, request, options)?;
    reply(context, &configured)
}

pub fn confirm(context: &Context, host: &HostArgs) -> Result<Reply> {
    let request = configure::request(host.options(context, NO_SETTLING)?)?;
    reply(context, &configure::confirm(request)?)
}

pub fn revert(context: &Context, args: &RevertArgs) -> Result<Reply> {
    let options = args.host.options(context, NO_SETTLING)?;
    let request = Request {
        disrupt: args.disrupt,
        ..configure::request(options)?
    };
    let configured = configure::revert(args.generation, request, options)?;
    reply(context, &configured)
}

pub fn generations(context: &Context) -> Result<Reply> {
    let root = context.root()?;
    let all = change::generations(&root)?;
    let in_force = all.in_force(&host::boot_id(&root));
    let current = in_force.map(|generation| generation.number);
    let mut listed = all.kept.clone();
    listed.retain(|generation| generation.number != change::generations::NOTHING);
    if let Some(pending) = &all.pending
        && all.find(pending.new.number).is_none()
    {
        listed.push(pending.new.clone());
    }
    let mut entries = Vec::new();
    let mut rows = Vec::new();
    for generation in &listed {
        let is_current = Some(generation.number) == current;
        entries.push(json!({
            "number": generation.number,
            "digest": generation.digest,
            "time": generation.time,
            "source": generation.source,
            "current": is_current,
        }));
        rows.push(row![
            format!(
                "{} {}",
                if is_current { "*" } else { " " },
                generation.number
            ),
            generation.time,
            format!("{:.SHORT_DIGEST$}", generation.digest),
            &generation.source
        ]);
    }
    let pending = all.pending.map(|pending| pending.describe());
    let content = json!({ "generations": entries, "pending": pending });
    context.reply(&content, |page| {
        page.table(&["  NUMBER", "TIME", "DIGEST", "SOURCE"], rows);
        if listed.is_empty() {
            page.line("No configuration has been in force yet.");
        }
        page.lines(pending.as_ref().map(|text| format!("Pending: {text}.")));
    })
}
