//! The `check` command, which is also what the checker path runs. It changes no setting.

use super::context::{Context, Reply};
use super::page::Cell;
use super::report::{self, Judged};
use crate::agent::check;
use crate::agent::engine;
use crate::types::{Exit, Result, Span};
use std::time::{Duration, Instant};

#[derive(clap::Args)]
pub struct Args {
    /// Print only one line, for use as a scheduler's drain reason
    #[arg(long)]
    brief: bool,
    /// Keep checking until the host passes, for at most this long (10m if no value is given)
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "10m")]
    wait: Option<Span>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let root = context.root()?;
        let start = Instant::now();
        let options = engine::Options {
            ask_gateways: true,
            ..engine::Options::default()
        };
        let patience = self
            .wait
            .filter(|_| root.is_live())
            .map_or(Duration::ZERO, |wait| wait.0);
        let mut announced = String::new();
        // A named file is read once, since it may be a pipe. The host's own may change meanwhile.
        let mut named = None;
        if context.shared.config.is_some() {
            named = Some(context.config(&root)?);
        }
        let report = loop {
            let report = check::check(&root, named.as_ref(), options)?;
            if report.status().exit() == Exit::Done || start.elapsed() >= patience {
                break report;
            }
            if announced != report.brief() {
                announced = report.brief();
                context.progress.step(&format!("waiting; {announced}"));
            }
            std::thread::sleep(Duration::from_millis(250));
        };
        let reply = context.reply(&Judged::from(&report), |page| {
            if !self.brief {
                report::draw(page, context, &report, false);
            }
            // Installers and audits quote the last line.
            page.line(Cell::from(report.brief()).toned(report.status()));
        })?;
        Ok(reply.exiting(report.status().exit()))
    }
}
