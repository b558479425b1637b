//! `doctor`, with `--fix` and `--explain`.

use super::context::{Context, Reply};
use super::page::{Cell, row};
use super::{findings, input};
use crate::doctor::fix::{self, Remedy};
use crate::doctor::{Patient, explain};
use crate::sys::Root;
use crate::types::{Context as _, Error, Exit, Finding, Result, Span, Status, text};
use serde_json::json;
use std::path::{Path, PathBuf};

const MAX_PEERS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Apply a remedy, and keep it across reboots; repeatable
    #[arg(long, value_name = "ID", value_delimiter = ',', num_args = 0..=1, default_missing_value = "all", conflicts_with = "explain")]
    fix: Vec<Remedy>,
    /// Explain the errors in an NCCL, perftest or kernel log; - reads stdin
    #[arg(long, value_name = "FILE")]
    explain: Option<PathBuf>,
    /// Watch the error counters for this long, and show their rates
    #[arg(long, value_name = "DURATION")]
    counters: Option<Span>,
}

fn apply(context: &Context, remedies: &[Remedy]) -> Result<Reply> {
    context.refuse_sysroot()?;
    let root = Root::live();
    let plan = || {
        fix::plan(
            &Patient::observe(&root, context.config(&root), None),
            remedies,
        )
    };
    let steps = plan()?;
    let (described, changed): (Vec<_>, _) = (
        steps.iter().map(ToString::to_string).collect(),
        context.may_write() && !steps.is_empty(),
    );
    let mut failure = context.lack_of_root();
    if changed {
        let errors: Vec<_> = steps
            .iter()
            .filter_map(|step| step.perform().err())
            .map(|error| error.message)
            .collect();
        let left = if errors.is_empty() {
            plan()?
                .iter()
                .map(|step| format!("it had no effect to {step}"))
                .collect()
        } else {
            errors
        };
        failure = (!left.is_empty()).then(|| {
            Error::new(Exit::NeedsPerson, left.join("; "))
                .hint("`rdma-agent doctor` shows where things stand")
        });
    }
    let is_done = changed && failure.is_none();
    context.reply_despite(failure, &json!({ "changed": changed, "steps": described }), |page| {
        page.list(if is_done { "Done:" } else { "The plan:" }, &described);
        page.lines(described.is_empty().then_some("Nothing to do."));
        page.lines(is_done.then_some(
            "`rdma-agent doctor` shows what still waits for a new login or a reboot. `uninstall` removes these files.",
        ));
    })
}

fn explain_log(context: &Context, log: &Path, patient: &Patient) -> Result<Reply> {
    let explained =
        explain::explain(input::open(log)?).cannot(format_args!("read {}", input::name(log)))?;
    let is_related = |finding: &Finding| {
        explained
            .events
            .iter()
            .any(|event| event.meaning.related.contains(&finding.id))
    };
    let related: Vec<_> = patient.examine().into_iter().filter(is_related).collect();
    let content = json!({ "lines": explained.lines, "events": explained.events, "peers": explained.peers, "findings": related });
    context.reply(&content, |page| {
        page.lines(explained.events.is_empty().then(|| {
            format!(
                "No known RDMA error is in these {}.",
                text::count(explained.lines as usize, "line")
            )
        }));
        for event in &explained.events {
            page.heading(format!("{}: {}", event.kind, event.meaning.meaning));
            let seen = format!(
                "{}, first on line {}",
                text::count(event.count as usize, "time"),
                event.first_line
            );
            page.table(
                &[],
                [
                    row!["  Seen", seen],
                    row!["  Example", Cell::from(&event.example).dim()],
                    row!["  Advice", event.meaning.advice],
                ],
            );
        }
        let peers = explained
            .peers
            .iter()
            .take(MAX_PEERS_SHOWN)
            .map(|peer| format!("{:>6}  {}", peer.errors, peer.peer));
        page.list(
            &format!("Errors by peer ({} in all)", explained.peers.len()),
            peers,
        );
        if !related.is_empty() {
            page.heading("On this host");
            findings::draw(
                page,
                related
                    .iter()
                    .filter(|finding| context.shared.verbose || finding.status != Status::Pass),
                context.shared.verbose,
            );
            let passed = related
                .iter()
                .filter(|finding| finding.status == Status::Pass)
                .map(|finding| finding.id);
            let passed = text::join(passed, ", ");
            if !passed.is_empty() && findings::status_of(&related) == Status::Pass {
                page.line(format!(
                    "No fault in {passed}. Look at the peers, then at the switches."
                ));
            }
        }
    })
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        if !self.fix.is_empty() {
            return apply(context, &self.fix);
        }
        let root = context.root()?;
        let patient = Patient::observe(&root, context.config(&root), self.counters);
        if let Some(log) = &self.explain {
            return explain_log(context, log, &patient);
        }
        let found = patient.examine();
        let status = findings::status_of(&found);
        let reply = context.reply(&json!({ "status": status, "findings": found }), |page| {
            findings::draw(page, &found, context.shared.verbose);
            findings::draw_tally(page, &found);
        })?;
        Ok(reply.exiting(status.exit()))
    }
}
