//! The forms in which an audit is delivered.

use super::context::{Context, Reply};
use super::page::{Cell, Page, row};
use crate::fleet::audit::{Audit, Earlier};
use crate::fleet::{Host, Verdict, export};
use crate::sys::files;
use crate::types::{Error, Result, Version, text};
use std::path::{Path, PathBuf};

/// Without -v, so that the summary of a large fleet still fits on a screen.
const MAX_ROWS: usize = 12;
const MAX_NAMES: usize = 70;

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

fn draw(page: &mut Page, audit: &Audit, verbose: bool) {
    let (max_rows, max_names) = if verbose {
        (usize::MAX, usize::MAX)
    } else {
        (MAX_ROWS, MAX_NAMES)
    };
    // Cut at a comma, since half a number would name another host.
    let names = |folded: &str| {
        let cut = folded
            .match_indices(',')
            .find(|(position, _)| *position >= max_names);
        cut.map_or(folded.into(), |(position, _)| {
            format!("{},...", &folded[..position])
        })
    };
    let more = |total: usize| {
        total
            .checked_sub(max_rows)
            .filter(|rest| *rest > 0)
            .map(|rest| format!("  and {rest} more; -v shows all"))
    };
    page.line(
        Cell::from(format!(
            "{} against version {}",
            text::count(audit.hosts.len(), "host"),
            audit.target
        ))
        .bold(),
    );
    for (verdict, count) in &audit.counts {
        let groups: Vec<_> = audit
            .groups
            .iter()
            .filter(|group| group.verdict == *verdict)
            .collect();
        page.gap();
        page.line(
            Cell::from(format!("{verdict}: {count}"))
                .toned(verdict.status())
                .bold(),
        );
        for group in groups.iter().take(max_rows) {
            let about = text::join(
                group
                    .version
                    .iter()
                    .map(ToString::to_string)
                    .chain(group.cause.clone()),
                ", ",
            );
            page.lines(
                (!about.is_empty())
                    .then(|| format!("  {about} ({})", text::count(group.count, "host"))),
            );
            page.line(Cell::from(format!("    {}", names(&group.folded))).dim());
        }
        page.lines(more(groups.len()));
    }
    if !audit.outliers.is_empty() {
        page.heading("Odd ones out");
        let rows = audit.outliers.iter().take(max_rows).map(|odd| {
            let usual = odd.usual.as_ref().map_or("no majority".into(), |usual| {
                format!("{} have {usual}", odd.usual_count)
            });
            row![
                format!("  {}", odd.fact),
                &odd.value,
                Cell::from(usual).dim(),
                names(&odd.folded)
            ]
        });
        page.table(&[], rows);
        page.lines(more(audit.outliers.len()));
    }
    if let Some(changes) = &audit.changes {
        page.heading(if changes.is_empty() {
            "No verdict or version has changed"
        } else {
            "Changes"
        });
        let standing = |known: &Option<String>| known.clone().unwrap_or("not audited".into());
        page.table(
            &[],
            changes.iter().map(|change| {
                row![
                    format!("  {} -> {}", standing(&change.from), standing(&change.to)),
                    names(&change.folded)
                ]
            }),
        );
    }
}

impl OutputArgs {
    fn prints_csv(&self) -> bool {
        self.csv.as_deref() == Some(Path::new("-"))
    }

    /// Read before the hosts are asked, so that a slip costs no audit.
    pub fn earlier(&self) -> Result<Option<Earlier>> {
        if self.prints_csv() && !self.list.is_empty() {
            return Err(
                Error::usage("--list and --csv would both print").hint("give --csv a file name")
            );
        }
        self.diff.as_deref().map(Earlier::read).transpose()
    }

    fn save(&self, context: &Context, audit: &Audit) -> Result<()> {
        let write = |path: &PathBuf, content: String| {
            context.progress.step(&format!(
                "{} {}",
                if context.shared.dry_run {
                    "would write"
                } else {
                    "writing"
                },
                path.display()
            ));
            if context.shared.dry_run {
                Ok(())
            } else {
                files::write(path, files::PUBLIC, content)
            }
        };
        self.csv
            .iter()
            .filter(|_| !self.prints_csv())
            .try_for_each(|path| write(path, export::csv(audit)?))?;
        self.html
            .iter()
            .try_for_each(|path| write(path, export::html(audit)?))
    }

    pub fn deliver(
        &self,
        context: &Context,
        hosts: Vec<Host>,
        target: Version,
        earlier: Option<Earlier>,
    ) -> Result<Reply> {
        let audit = Audit::of(hosts, target, earlier.as_ref());
        let csv = self.prints_csv().then(|| export::csv(&audit)).transpose()?;
        // A file that cannot be written must not cost the audit.
        let reply =
            context.reply_despite(
                self.save(context, &audit).err(),
                &audit,
                |page| match &csv {
                    Some(csv) => page.lines(csv.lines()),
                    None if self.list.is_empty() => draw(page, &audit, context.shared.verbose),
                    None => page.lines(
                        audit
                            .hosts
                            .iter()
                            .filter(|host| self.list.contains(&host.verdict))
                            .map(|host| &host.host),
                    ),
                },
            )?;
        Ok(reply.exiting(audit.exit()))
    }
}
