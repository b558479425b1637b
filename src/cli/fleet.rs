//! `fleet audit`, `probe` and `report`.

use super::context::{Context, Reply};
use super::fleet_output::OutputArgs;
use super::input;
use crate::fleet::{PROBE, collected::Collection, hostlist, hosts_file, ssh};
use crate::lifecycle::source::Flags;
use crate::types::{Context as _, Error, Result, Span, Version};
use serde_json::json;
use std::collections::HashSet;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

/// The first of the vendor's versions that cleans up after itself.
const FALLBACK_TARGET: &str = "1.1.11";

#[derive(clap::Args)]
#[command(next_help_heading = "Hosts")]
pub struct HostArgs {
    /// Names and ranges, such as 'gpu[0001-1000],login1'; repeatable; - reads stdin
    #[arg(short = 'w', long = "hosts", value_name = "HOSTS")]
    lists: Vec<String>,
    /// A file with one host on each line, or a CSV from a console or spreadsheet
    #[arg(long, value_name = "FILE")]
    hosts_file: Vec<PathBuf>,
    /// The CSV's column of hosts, by title or number [default: Hostname, Private IP or the like]
    #[arg(long, value_name = "TITLE")]
    column: Option<String>,
    /// The version that hosts should have [default: the remembered repository's newest, else 1.1.11]
    #[arg(long, value_name = "VERSION")]
    target: Option<Version>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct SshArgs {
    /// Use this instead of ~/.ssh/config
    #[arg(long, short = 'F', value_name = "FILE")]
    ssh_config: Option<PathBuf>,
    /// Log in as this user
    #[arg(long, short = 'l', value_name = "NAME")]
    user: Option<String>,
    /// Run the probe with `sudo -n`
    #[arg(long)]
    sudo: bool,
    /// How many hosts to ask at once
    #[arg(long, short, default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=256))]
    fanout: u16,
    /// The time that each host has
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    timeout: Span,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Ask hosts over ssh which need an upgrade, which are broken and which differ; changes nothing
    #[command(
        after_help = "Exits 0 if every host is current or not-needed, 3 if any is unknown, and otherwise 1."
    )]
    Audit {
        #[command(flatten)]
        hosts: HostArgs,
        #[command(flatten)]
        ssh: SshArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Print the read-only shell probe, for clush, pdsh, Ansible or srun to run
    Probe,
    /// Build the audit from the probe's collected output; named hosts that did not reply are unknown
    Report {
        /// [default: stdin]
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        hosts: HostArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
}

impl HostArgs {
    fn names(&self, may_read_stdin: bool) -> Result<Vec<String>> {
        let is_piped = may_read_stdin
            && self.lists.is_empty()
            && self.hosts_file.is_empty()
            && !std::io::stdin().is_terminal();
        let stdin =
            (is_piped || self.lists.iter().any(|list| list == "-")).then_some(Path::new("-"));
        let mut names = Vec::new();
        self.lists
            .iter()
            .filter(|list| *list != "-")
            .try_for_each(|list| hostlist::expand_into(&mut names, list))?;
        for file in self.hosts_file.iter().map(PathBuf::as_path).chain(stdin) {
            names.extend(hosts_file::parse(
                &input::name(file),
                &input::text(file, hosts_file::MAX_FILE)?,
                self.column.as_deref(),
            )?);
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.to_ascii_lowercase()));
        if names.len() > hostlist::MAX_HOSTS {
            Err(hostlist::too_many())
        } else {
            Ok(names)
        }
    }

    fn target(&self, context: &Context) -> Result<Version> {
        let flags = Flags::none();
        let newest = || {
            let offers = flags
                .open(false, context.progress)
                .map_err(|error| error.hint("or pass --target VERSION"))?
                .catalog
                .offers;
            Ok(offers
                .into_iter()
                .rev()
                .map(|offer| offer.identity.version)
                .find(|version| version.number().pre.is_empty()))
        };
        let known = match &self.target {
            None if flags.names_a_repository(flags.remembered()?.as_ref()) => newest(),
            given => Ok(given.clone()),
        };
        known?.map_or_else(|| FALLBACK_TARGET.parse().map_err(Error::failed), Ok)
    }
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        match self {
            Self::Probe => {
                context.reply(&json!({ "probe": PROBE }), |page| page.lines(PROBE.lines()))
            }
            Self::Audit { hosts, ssh, output } => {
                let (names, earlier) = (hosts.names(true)?, output.earlier()?);
                if names.is_empty() {
                    return Err(Error::usage("no host was named")
                        .hint("pass -w 'gpu[001-100]' or --hosts-file FILE"));
                } else if context.shared.dry_run {
                    return context
                        .reply(&json!({ "would_ask": names }), |page| page.lines(&names));
                }
                let SshArgs {
                    ssh_config,
                    user,
                    sudo,
                    fanout,
                    timeout,
                } = ssh;
                let (options, target) = (
                    ssh::Options {
                        ssh_config,
                        user,
                        sudo,
                        fanout: fanout.into(),
                        timeout,
                    },
                    hosts.target(context)?,
                );
                output.deliver(
                    context,
                    ssh::ask(&names, target.clone(), &options, context.progress)?,
                    target,
                    earlier,
                )
            }
            Self::Report {
                files,
                hosts,
                output,
            } => {
                let (expected, earlier, target) = (
                    hosts.names(false)?,
                    output.earlier()?,
                    hosts.target(context)?,
                );
                let mut collection = Collection::new(target.clone());
                for file in if files.is_empty() {
                    vec!["-".into()]
                } else {
                    files
                } {
                    collection
                        .read(input::open(&file)?)
                        .cannot(format_args!("read {}", input::name(&file)))?;
                }
                output.deliver(context, collection.into_hosts(&expected)?, target, earlier)
            }
        }
    }
}
