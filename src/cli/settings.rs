//! `plan`, `apply` and `run`.

use super::context::{Context, Reply};
use super::report::{Judged, draw};
use crate::agent::change;
use crate::agent::engine::{self, Action, Options, Report};
use crate::agent::service::{self, RunsIn};
use crate::diagnose::port;
use crate::installer::lifecycle;
use crate::sys::Root;
use crate::types::{Error, Result, Status, text};

#[derive(clap::Args)]
pub struct Args {
    /// Also make changes that interrupt jobs which are using a NIC
    #[arg(long)]
    disrupt: bool,
}

fn count(report: &Report, action: Action) -> usize {
    report
        .items
        .iter()
        .filter(|item| item.action == Some(action))
        .count()
}

impl Args {
    fn options(&self) -> Options {
        Options {
            disrupt: self.disrupt,
            ..Options::default()
        }
    }

    fn show_plan(&self, context: &Context, lack_of_root: Option<Error>) -> Result<Reply> {
        let root = context.root()?;
        let report = engine::preview(&root, &context.config(&root)?, self.options())?;
        let changes = count(&report, Action::Change);
        let failure = lack_of_root.filter(|_| report.status() > Status::Warn);
        context.reply_despite(failure, &Judged::from(&report), |page| {
            draw(page, context, &report, true);
            page.line(match changes {
                0 => format!("Nothing to change; {}", report.brief()),
                _ => format!("{} to make.", text::count(changes, "change")),
            });
        })
    }

    pub fn plan(self, context: &Context) -> Result<Reply> {
        self.show_plan(context, None)
    }

    pub fn apply(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        if !context.may_write() {
            return self.show_plan(context, context.lack_of_root());
        }
        if context.shared.config.is_none() {
            change::note_edit(context.progress)?;
        }
        let report = engine::apply(
            &context.config(&Root::live())?,
            self.options(),
            context.progress,
        )?;
        let reply = context.reply(&Judged::from(&report), |page| {
            draw(page, context, &report, false);
            page.line(format!(
                "{} made; {}",
                text::count(count(&report, Action::Changed), "change"),
                report.brief()
            ));
        })?;
        Ok(reply.exiting(report.exit_after_writing()))
    }
}

#[derive(clap::Args)]
pub struct RunArgs {
    /// Run as a Kubernetes pod: follow edits of the configuration file, and wait while the
    /// packaged service manages the host
    #[arg(long)]
    pod: bool,
}

impl RunArgs {
    pub fn serve(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        if !context.may_write() {
            return context
                .lack_of_root()
                .map_or_else(|| Args { disrupt: false }.plan(context), Err);
        }
        let runs_in = if self.pod { RunsIn::Pod } else { RunsIn::Host };
        let file = context.shared.config.as_deref();
        if !self.pod
            && let Err(error) = port::start_timers_again()
        {
            context.progress.warn(&error.message);
        }
        service::run(runs_in, file, lifecycle::metrics, context.progress)?;
        context.reply(&(), |_| ())
    }
}
