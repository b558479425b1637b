//! The `fleet plan` command. It contacts no host, and writes only the files that are named.

use super::context::{Context, Reply};
use super::fleet_output::write_file;
use super::input;
use super::page::{Cell, Detail, Page, row};
use crate::fleet::inventory::{HEADER, inventory};
use crate::fleet::plan::{self, Goal, Limits, Plan, WaveSize};
use crate::fleet::saved::{MAX_SAVED_AUDIT, SavedAudit};
use crate::fleet::{HostVerdict, Target, hostlist};
use crate::sys::{Root, files};
use crate::types::{Error, Result, Sha256, Version, text};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// What `fleet audit --json` has printed; - reads stdin
    audit: PathBuf,
    /// The version to roll out; with =VERSION, newer hosts go down to it. For a configuration,
    /// give --config FILE instead [default: the audit's target]
    #[arg(long, value_name = "VERSION")]
    target: Option<Target>,
    /// The most hosts in a wave after the first, as a number or a share
    #[arg(long, value_name = "SIZE", default_value = "25%")]
    max_wave: WaveSize,
    /// The most hosts in the first wave [default: 32, or up to 5% if it takes that to have every value]
    #[arg(long, value_name = "SIZE")]
    max_canaries: Option<WaveSize>,
    /// Also write an inventory for the Ansible playbooks
    #[arg(long, value_name = "FILE")]
    inventory: Option<PathBuf>,
    /// Also write wave-1, wave-2 and so on into this folder, for `clush --hostfile`
    #[arg(long, value_name = "DIR")]
    lists: Option<PathBuf>,
}

#[derive(Serialize)]
struct PlanDocument<'a> {
    audit_time: jiff::Timestamp,
    target: Option<&'a Version>,
    config: Option<Sha256>,
    #[serde(flatten)]
    plan: &'a Plan<'a>,
}

fn write_lists(context: &Context, folder: &Path, plan: &Plan) -> Result<()> {
    let path = |number: usize| folder.join(format!("wave-{number}"));
    for (number, wave) in (1..).zip(&plan.waves) {
        write_file(context, &path(number), wave.hosts.join("\n") + "\n")?;
    }
    // A longer plan's last waves would pass for ours.
    let mut stale = (plan.waves.len() + 1..)
        .map(path)
        .take_while(|path| path.is_file() && !context.shared.dry_run);
    stale.try_for_each(files::remove)
}

fn draw(page: &mut Page, plan: &Plan, detail: Detail) {
    let limits = super::fleet_summary::Limits::of(detail);
    let hosts = plan.waves.iter().map(|wave| wave.hosts.len()).sum();
    let (kinds, waves) = (
        text::count(plan.kinds, "kind"),
        text::count(plan.waves.len(), "wave"),
    );
    page.line(
        Cell::from(format!(
            "{} of {kinds} will change, in {waves}.",
            text::count(hosts, "host")
        ))
        .bold(),
    );
    page.gap();
    let canaries = plan.canaries.iter().map(|canary| {
        let doubt = if canary.healthy {
            ""
        } else {
            " (none of them is healthy)"
        };
        row![
            canary.host,
            canary.count,
            canary.stands_for.describe() + doubt
        ]
    });
    page.table(&["CANARY", "STANDS FOR", "KIND"], canaries);
    if plan.canaries.len() < plan.kinds {
        let (kinds, values) = (plan.kinds - plan.canaries.len(), plan.values_without_canary);
        page.line(format!(
            "No canary stands for {} and {}; --max-canaries allows more.",
            text::count(kinds, "combination"),
            text::count(values, "value")
        ));
    }
    page.gap();
    let waves = (1..)
        .zip(&plan.waves)
        .map(|(number, wave)| row![number, wave.hosts.len(), limits.shorten(&wave.folded)]);
    page.table(&["WAVE", "SIZE", "HOSTS"], waves);
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for left in &plan.left_out {
        by_reason.entry(&left.reason).or_default().push(left.host);
    }
    page.list(
        "Left out",
        by_reason
            .into_iter()
            .map(|(reason, hosts)| format!("{}: {reason}", limits.shorten(&hostlist::fold(hosts)))),
    );
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let audit = SavedAudit::parse(
            &input::name(&self.audit),
            &input::text(&self.audit, MAX_SAVED_AUDIT)?,
        )?;
        let goal = match (self.target, &context.shared.config) {
            (Some(_), Some(_)) => {
                return Err(Error::usage("--target and --config exclude each other")
                    .hint("roll out one, and then the other"));
            }
            (None, Some(_)) => Goal::Config(context.config(&Root::live())?.digest()),
            (None, None) if audit.target().version.is_before(2, 0) => {
                return Err(
                    Error::usage("the audit names no version of ours to roll out")
                        .hint("give --target VERSION"),
                );
            }
            (target, None) => Goal::Version(target.unwrap_or(audit.target())),
        };
        let (mut target, mut config) = (None, None);
        match &goal {
            Goal::Config(digest) => config = Some(*digest),
            Goal::Version(wanted) => {
                let withdrawn = audit
                    .hosts
                    .iter()
                    .filter(|host| host.verdict == HostVerdict::Withdrawn);
                if withdrawn
                    .filter_map(|host| host.version.as_ref())
                    .any(|version| wanted.compare(version).is_eq())
                {
                    return Err(Error::failed(format!(
                        "the audit shows that {} has been withdrawn",
                        wanted.version
                    ))
                    .hint("give another --target"));
                }
                target = Some(&wanted.version);
            }
        }
        let plan = plan::plan(
            &audit.hosts,
            &goal,
            Limits {
                wave: self.max_wave,
                canaries: self.max_canaries,
            },
        );
        if let Some(path) = &self.inventory {
            if files::is_present(path)
                && !files::read_text(path, MAX_SAVED_AUDIT)?.starts_with(HEADER)
            {
                return Err(Error::failed(format!(
                    "{} exists, and is no earlier plan",
                    path.display()
                ))
                .hint("--inventory names a file to write; give it a new name"));
            }
            write_file(context, path, inventory(&plan, &goal))?;
        }
        if let Some(folder) = &self.lists {
            write_lists(context, folder, &plan)?;
        }
        context.reply(
            &PlanDocument {
                audit_time: audit.time,
                target,
                config,
                plan: &plan,
            },
            |page| draw(page, &plan, context.shared.detail()),
        )
    }
}
