//! Delivers an audit in the forms that were asked for. It writes only the files that are named.

use super::context::{Context, Reply};
use super::fleet_summary;
use crate::config::Config;
use crate::fleet::audit::Audit;
use crate::fleet::changes::Earlier;
use crate::fleet::{Verdict, export};
use crate::sys::{Root, files};
use crate::types::{Error, Result, text};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Print only the names of the hosts with these verdicts, one on each line
    #[arg(
        long,
        value_name = "VERDICT",
        value_delimiter = ',',
        ignore_case = true,
        conflicts_with = "json"
    )]
    list: Vec<Verdict>,
    /// Print only the names of the hosts that do not run this configuration
    #[arg(long, value_name = "FILE", conflicts_with = "list")]
    differs_from: Option<PathBuf>,
    /// Also write a CSV file; with no name, or -, print it instead of the summary
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    csv: Option<PathBuf>,
    /// Also write a self-contained web page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Show what has changed since this audit, saved with --json
    #[arg(long, value_name = "FILE")]
    diff: Option<PathBuf>,
}

fn write_file(context: &Context, path: &Path, content: String) -> Result<()> {
    if context.shared.dry_run {
        context
            .progress
            .step(&format!("would write {}", path.display()));
        return Ok(());
    }
    context
        .progress
        .step(&format!("writing {}", path.display()));
    files::write(path, files::PUBLIC, content)
}

impl OutputArgs {
    fn prints_csv(&self) -> bool {
        self.csv.as_deref() == Some(Path::new("-"))
    }

    /// Checks these flags, and reads the audit to compare with. Call it before the hosts are
    /// asked, so that a slip costs no audit.
    pub fn earlier(&self) -> Result<Option<Earlier>> {
        if self.prints_csv() && (!self.list.is_empty() || self.differs_from.is_some()) {
            let error = Error::usage("a list of hosts and --csv would both print");
            return Err(error.hint("give --csv a file name"));
        }
        self.wanted_config()?;
        match &self.diff {
            Some(path) => Ok(Some(Earlier::read(path)?)),
            None => Ok(None),
        }
    }

    fn wanted_config(&self) -> Result<Option<Config>> {
        match &self.differs_from {
            Some(path) => Config::load(&Root::live(), Some(path)).map(Some),
            None => Ok(None),
        }
    }

    fn save(&self, context: &Context, audit: &Audit) -> Result<()> {
        if let Some(path) = &self.csv
            && !self.prints_csv()
        {
            write_file(context, path, export::csv(audit)?)?;
        }
        if let Some(path) = &self.html {
            write_file(context, path, export::html(audit)?)?;
        }
        Ok(())
    }

    pub fn deliver(&self, context: &Context, mut audit: Audit) -> Result<Reply> {
        if let Some(config) = self.wanted_config()? {
            audit.compare_config(config.digest());
            if let Some(count) = audit.counts.get(&Verdict::NotNeeded) {
                context.progress.warn(&format!(
                    "not compared: {} with no agent, no accelerator and no RDMA device",
                    text::count(*count, "host")
                ));
            }
        }
        let audit = &audit;
        let mut csv = None;
        if self.prints_csv() {
            csv = Some(export::csv(audit)?);
        }
        // A file that cannot be written must not cost the audit.
        let failure = self.save(context, audit).err();
        let reply = context.reply_despite(failure, audit, |page| {
            if let Some(csv) = &csv {
                page.lines(csv.lines());
            } else if let Some(hosts) = &audit.config_differs {
                page.lines(hosts);
            } else if self.list.is_empty() {
                fleet_summary::draw(page, audit, context.shared.detail());
            } else {
                for host in &audit.hosts {
                    if self.list.contains(&host.verdict) {
                        page.line(&host.host);
                    }
                }
            }
        })?;
        Ok(reply.exiting(audit.exit()))
    }
}
