//! The `doctor` command, with `--fix` and `--explain`. Only `--fix` changes the host.

use super::context::{Context, Reply};
use super::{explain, findings};
use crate::diagnose::doctor::fix::{self, FixStep, Remedy};
use crate::diagnose::doctor::{self, HostFacts};
use crate::sys::Root;
use crate::types::{Error, Exit, Result, Span};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// Fix this finding, now and after reboots; repeatable
    #[arg(
        long,
        value_name = "ID",
        value_delimiter = ',',
        conflicts_with = "explain"
    )]
    #[arg(num_args = 0..=1, default_missing_value = "all")]
    fix: Vec<Remedy>,
    /// Explain a job's logs and name the host at fault; takes files, folders, gzip, and - for stdin
    #[arg(long, value_name = "FILE", num_args = 1..)]
    explain: Vec<PathBuf>,
    /// Watch the error counters for this long, and show their rates
    #[arg(long, value_name = "DURATION")]
    counters: Option<Span>,
}

fn plan_remedies(context: &Context, remedies: &[Remedy]) -> Result<Vec<FixStep>> {
    let root = Root::live();
    let facts = HostFacts::observe(&root, context.config(&root), None);
    fix::plan(&facts, remedies)
}

/// Tries every step, and returns what went wrong. If all seem to work, a second plan must be empty.
fn perform(context: &Context, remedies: &[Remedy], steps: &[FixStep]) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    for step in steps {
        if let Err(error) = step.perform() {
            problems.push(error.message);
        }
    }
    if problems.is_empty() {
        for step in plan_remedies(context, remedies)? {
            problems.push(format!("tried to {step}, but it had no effect"));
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
            failure = Some(error.hint("run `rdma-agent doctor` to see what is still wrong"));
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

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        if !self.fix.is_empty() {
            return apply_remedies(context, &self.fix);
        }
        let root = context.root()?;
        let facts = HostFacts::observe(&root, context.config(&root), self.counters);
        if !self.explain.is_empty() {
            return explain::run(context, &self.explain, &facts);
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
