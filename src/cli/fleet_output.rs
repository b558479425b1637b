//! Delivers an audit in the forms that were asked for. It writes only the files that are named.

use super::context::{Context, Reply};
use super::fleet_summary;
use crate::agent::config::Config;
use crate::fleet::audit::Audit;
use crate::fleet::changes::Earlier;
use crate::fleet::{HostVerdict, export};
use crate::sys::{Root, files};
use crate::types::{Error, Result, Sha256, text};
use std::io::{BufRead, BufReader};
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
    list: Vec<HostVerdict>,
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

/// What an audit is compared with. Each file is read once, since it may be a pipe.
#[derive(Default)]
pub struct Comparisons {
    pub earlier: Option<Earlier>,
    config: Option<Sha256>,
}

pub fn write_file(context: &Context, path: &Path, content: String) -> Result<()> {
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

fn holds_replies(path: &Path) -> bool {
    let is_reply =
        |line: Vec<u8>| String::from_utf8_lossy(&line).contains(crate::fleet::REPLY_MARK);
    path.is_file()
        && files::open(path).is_ok_and(|file| {
            BufReader::new(file)
                .split(b'\n')
                .map_while(std::io::Result::ok)
                .any(is_reply)
        })
}

impl OutputArgs {
    fn prints_csv(&self) -> bool {
        self.csv.as_deref() == Some(Path::new("-"))
    }

    /// Checks these flags, and reads the files to compare with. Call it before the hosts are
    /// asked, so that a slip costs no audit.
    pub fn comparisons(&self) -> Result<Comparisons> {
        if self.prints_csv() && (!self.list.is_empty() || self.differs_from.is_some()) {
            let error = Error::usage("a list of hosts and --csv would both print");
            return Err(error.hint("give --csv a file name"));
        }
        // A bare --csv takes the first input for its own file.
        if let Some(path) = self.csv.as_ref().filter(|path| holds_replies(path)) {
            let error = Error::usage(format!(
                "--csv would replace {}, which holds replies of hosts",
                path.display()
            ));
            return Err(error.hint("write --csv - to print it, or name a new file"));
        }
        let mut comparisons = Comparisons::default();
        if let Some(path) = &self.differs_from {
            comparisons.config = Some(Config::load(&Root::live(), Some(path))?.digest());
        }
        if let Some(path) = &self.diff {
            comparisons.earlier = Some(Earlier::read(path)?);
        }
        Ok(comparisons)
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

    pub fn deliver(
        &self,
        context: &Context,
        mut audit: Audit,
        comparisons: &Comparisons,
    ) -> Result<Reply> {
        if let Some(digest) = comparisons.config {
            audit.compare_config(digest);
            if let Some(count) = audit.counts.get(&HostVerdict::NotNeeded) {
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
