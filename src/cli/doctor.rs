//! The `doctor` command, with `--fix` and `--explain`. Only `--fix` changes the host.

use super::context::{Context, Reply};
use super::page::{Cell, Detail, Page, row};
use super::{findings, input};
use crate::doctor::explain::{self, Explanation};
use crate::doctor::fix::{self, Remedy, Step};
use crate::doctor::{self, HostFacts};
use crate::sys::Root;
use crate::types::{Context as _, Error, Exit, Finding, Result, Span, Status, text};
use serde_json::json;
use std::path::{Path, PathBuf};

const MAX_PEERS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Apply a remedy, and keep it across reboots; repeatable
    #[arg(
        long,
        value_name = "ID",
        value_delimiter = ',',
        conflicts_with = "explain"
    )]
    #[arg(num_args = 0..=1, default_missing_value = "all")]
    fix: Vec<Remedy>,
    /// Explain the errors in an NCCL, perftest or kernel log; - reads stdin
    #[arg(long, value_name = "FILE")]
    explain: Option<PathBuf>,
    /// Watch the error counters for this long, and show their rates
    #[arg(long, value_name = "DURATION")]
    counters: Option<Span>,
}

fn plan_remedies(context: &Context, remedies: &[Remedy]) -> Result<Vec<Step>> {
    let root = Root::live();
    let facts = HostFacts::observe(&root, context.config(&root), None);
    fix::plan(&facts, remedies)
}

/// Tries every step, and returns what went wrong. If all seem to work, a second plan must be empty.
fn perform(context: &Context, remedies: &[Remedy], steps: &[Step]) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    for step in steps {
        if let Err(error) = step.perform() {
            problems.push(error.message);
        }
    }
    if problems.is_empty() {
        for step in plan_remedies(context, remedies)? {
            problems.push(format!("it had no effect to {step}"));
        }
    }
    Ok(problems)
}

fn apply_remedies(context: &Context, remedies: &[Remedy]) -> Result<Reply> {
    context.refuse_sysroot()?;
    let steps = match plan_remedies(context, remedies) {
        Ok(steps) => steps,
        Err(error) if error.exit == Exit::Unknown => {
            return Err(context.lack_of_root().unwrap_or(error));
        }
        Err(error) => return Err(error),
    };
    let changed = context.may_write() && !steps.is_empty();
    let mut failure = context.lack_of_root();
    if changed {
        let problems = perform(context, remedies, &steps)?;
        if !problems.is_empty() {
            let error = Error::new(Exit::NeedsPerson, problems.join("; "));
            failure = Some(error.hint("`rdma-agent doctor` shows where things stand"));
        }
    }

    let is_done = changed && failure.is_none();
    let described: Vec<_> = steps.iter().map(ToString::to_string).collect();
    let content = json!({ "changed": changed, "steps": described });
    context.reply_despite(failure, &content, |page| {
        if described.is_empty() {
            page.line("Nothing to do.");
        } else if is_done {
            page.list("Done:", &described);
            page.line(
                "`rdma-agent doctor` shows what still waits for a new login or a reboot. \
                 `uninstall` removes these files.",
            );
        } else {
            page.list("The plan:", &described);
        }
    })
}

fn draw_explanation(page: &mut Page, explained: &Explanation) {
    if explained.events.is_empty() {
        let lines = text::count(explained.lines as usize, "line");
        page.line(format!("No known RDMA error is in these {lines}."));
    }
    for event in &explained.events {
        page.heading(format!("{}: {}", event.kind, event.meaning.meaning));
        let times = text::count(event.count as usize, "time");
        let seen = format!("{times}, first on line {}", event.first_line);
        let rows = [
            row!["  Seen", seen],
            row!["  Example", Cell::from(&event.example).dim()],
            row!["  Advice", event.meaning.advice],
        ];
        page.table(&[], rows);
    }
    let title = format!("Errors by peer ({} in all)", explained.peers.len());
    let peers = explained.peers.iter().take(MAX_PEERS_SHOWN);
    page.list(
        &title,
        peers.map(|peer| format!("{:>6}  {}", peer.errors, peer.peer)),
    );
}

/// Shows the findings on this host that could have caused a log's errors.
fn draw_related(page: &mut Page, related: &[Finding], detail: Detail) {
    if related.is_empty() {
        return;
    }
    page.heading("On this host");
    let (passed, others): (Vec<_>, Vec<_>) = related
        .iter()
        .partition(|finding| finding.status == Status::Pass);
    match detail {
        Detail::Full => findings::draw(page, related, detail),
        Detail::Brief => findings::draw(page, others, detail),
    }
    if !passed.is_empty() && findings::status_of(related) == Status::Pass {
        let ids = text::join(passed.iter().map(|finding| finding.id), ", ");
        page.line(format!(
            "No fault in {ids}. Look at the peers, then at the switches."
        ));
    }
}

fn explain_log(context: &Context, log: &Path, facts: &HostFacts) -> Result<Reply> {
    let explained =
        explain::explain(input::open(log)?).cannot(format_args!("read {}", input::name(log)))?;
    let mut related = doctor::examine(facts);
    related.retain(|finding| explained.could_be_caused_by(finding.id));
    let content = json!({
        "lines": explained.lines,
        "events": explained.events,
        "peers": explained.peers,
        "findings": related,
    });
    context.reply(&content, |page| {
        draw_explanation(page, &explained);
        draw_related(page, &related, context.shared.detail());
    })
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        if !self.fix.is_empty() {
            return apply_remedies(context, &self.fix);
        }
        let root = context.root()?;
        let facts = HostFacts::observe(&root, context.config(&root), self.counters);
        if let Some(log) = &self.explain {
            return explain_log(context, log, &facts);
        }
        let found = doctor::examine(&facts);
        let status = findings::status_of(&found);
        let reply = context.reply(&json!({ "status": status, "findings": found }), |page| {
            findings::draw(page, &found, context.shared.detail());
            findings::draw_tally(page, &found);
        })?;
        Ok(reply.exiting(status.exit()))
    }
}
