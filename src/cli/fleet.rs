//! The `fleet audit`, `verify`, `probe` and `report` commands. They change no host.
//! Only the first two contact hosts, and a known repository is asked for its newest and its withdrawn versions.

use super::context::{Context, Reply};
use super::fleet_output::OutputArgs;
use super::source::SourceArgs;
use super::{fleet_verify, input};
use crate::fleet::saved::{MAX_SAVED_AUDIT, SavedAudit};
use crate::fleet::{
    PROBE, REPLY_MARK, Target, audit::Audit, collected::Collection, hostlist, hosts_file, ssh,
};
use crate::sys::decode;
use crate::types::{Context as _, Error, Result, Span};
use serde_json::json;
use std::collections::HashSet;
use std::io::{BufRead, BufReader, Cursor, IsTerminal, Read};
use std::path::{Path, PathBuf};

/// The first of the vendor's versions that cleans up after itself.
const FALLBACK_TARGET: &str = "1.1.11";

#[derive(clap::Args)]
#[command(next_help_heading = "Hosts")]
pub struct HostArgs {
    /// Names and ranges, such as 'gpu[0001-1000],login1'; repeatable; - reads stdin
    #[arg(short = 'w', long = "hosts", value_name = "HOSTS")]
    lists: Vec<String>,
    /// A list of hosts, a CSV, an Ansible inventory, an MPI host file, or the output of sinfo or
    /// `kubectl get nodes`
    #[arg(long, value_name = "FILE")]
    hosts_file: Vec<PathBuf>,
    /// The table's column of hosts, by title or number [default: Hostname, Private IP or the like]
    #[arg(long, value_name = "TITLE")]
    column: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Hosts")]
pub struct TargetArgs {
    /// The version that hosts should have; with =VERSION, a newer one is `ahead`
    /// [default: the remembered repository's newest, else 1.1.11]
    #[arg(long, value_name = "VERSION")]
    target: Option<Target>,
    #[command(flatten)]
    source: SourceArgs,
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
    /// Use `sudo -n` on each host
    #[arg(long)]
    sudo: bool,
    /// How many hosts to ask at once
    #[arg(long, short, default_value_t = 64)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    fanout: u16,
    /// How long to wait for each host's answer
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    timeout: Span,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Ask hosts over ssh which need an upgrade, which are broken and which differ;
    /// changes nothing
    #[command(after_help = "Exits 0 if every host is current or not-needed, \
                      3 if any is unknown, and otherwise 1.")]
    Audit {
        #[command(flatten)]
        hosts: HostArgs,
        #[command(flatten)]
        target: TargetArgs,
        #[command(flatten)]
        ssh: SshArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
    /// Have hosts ping each other on every rail, and name the ports at fault; changes nothing
    #[command(
        after_help = "Exits 0 if every rail works, 1 if a port or the fabric is at fault, \
                      and otherwise 3 if a host or a port could not be tried."
    )]
    Verify {
        /// Also write a self-contained web page that shows hosts by rails
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
        #[command(flatten)]
        hosts: HostArgs,
        #[command(flatten)]
        ssh: SshArgs,
    },
    /// Turn a saved audit into waves, with a canary for each kind of host; contacts no host
    Plan(super::fleet_plan::Args),
    /// Print the audit's read-only shell script, to run on hosts with clush, pdsh, Ansible or srun
    Probe,
    /// Make the audit report from the collected output of the `fleet probe` script, or from a saved audit
    Report {
        /// Files with the collected output; a host named with -w that is not in them is unknown
        /// [default: stdin]
        #[arg(value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        hosts: HostArgs,
        #[command(flatten)]
        target: TargetArgs,
        #[command(flatten)]
        output: OutputArgs,
    },
}

impl HostArgs {
    /// With no host named, a pipe on stdin is taken to hold the names.
    fn or_from_pipe(mut self) -> Self {
        if self.lists.is_empty() && self.hosts_file.is_empty() && !std::io::stdin().is_terminal() {
            self.lists.push(input::STDIN.into());
        }
        self
    }

    /// Every host that was named, each once, in the order given.
    fn names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for list in &self.lists {
            if list != input::STDIN {
                hostlist::expand_into(&mut names, list)?;
            }
        }
        let mut files = self.hosts_file.clone();
        if self.lists.iter().any(|list| list == input::STDIN) {
            files.push(input::STDIN.into());
        }
        for file in &files {
            let text = input::text(file, hosts_file::MAX_FILE)?;
            names.extend(hosts_file::parse(
                &input::name(file),
                &text,
                self.column.as_deref(),
            )?);
        }
        let mut seen = HashSet::new();
        names.retain(|name| seen.insert(name.to_ascii_lowercase()));
        if names.len() > hostlist::MAX_HOSTS {
            return Err(hostlist::too_many());
        }
        Ok(names)
    }

    fn into_names_to_ask(self) -> Result<Vec<String>> {
        let names = self.or_from_pipe().names()?;
        if names.is_empty() {
            let error = Error::usage("no host was named");
            return Err(error.hint("pass -w 'gpu[001-100]' or --hosts-file FILE"));
        }
        Ok(names)
    }
}

impl TargetArgs {
    /// `saved` is the target of an audit that is rendered again.
    fn target(self, context: &Context, saved: Option<Target>) -> Result<Target> {
        let (given, mut flags) = (self.target.or(saved), self.source.into_flags()?);
        let remembered = flags.remembered().unwrap_or_default();
        let mut withdrawn = remembered
            .as_ref()
            .map(|trust| trust.yanked.clone())
            .unwrap_or_default();
        let mut newest = None;
        if flags.names_a_repository(remembered.as_ref()) {
            flags.retry_for = Span::seconds(0);
            match flags.open(false, context.progress) {
                Ok(repository) => {
                    let mut versions = repository
                        .catalog
                        .offers
                        .into_iter()
                        .map(|offer| offer.identity.version);
                    newest = versions.rfind(|version| version.number().pre.is_empty());
                    withdrawn = repository.catalog.yanked;
                }
                Err(error) if given.is_none() => return Err(error.hint("or pass --target VERSION")),
                Err(error) => context
                    .progress
                    .warn(&format!("cannot ask which versions are withdrawn: {error}")),
            }
        }
        if given.is_none() && newest.is_none() {
            context.progress.warn(&format!(
                "no repository names a newest version, so hosts are compared against {FALLBACK_TARGET}; choose another with --target VERSION"
            ));
        }
        let default = || {
            newest
                .map_or(FALLBACK_TARGET.into(), |version| version.to_string())
                .parse()
                .map_err(Error::failed)
        };
        Ok(Target {
            withdrawn,
            ..given.map_or_else(default, Ok)?
        })
    }
}

impl SshArgs {
    fn into_options(self) -> ssh::SshOptions {
        ssh::SshOptions {
            ssh_config: self.ssh_config,
            user: self.user,
            sudo: self.sudo,
            fanout: self.fanout.into(),
            timeout: self.timeout,
        }
    }
}

fn list_hosts(context: &Context, names: &[String]) -> Result<Reply> {
    context.reply(&json!({ "would_ask": names }), |page| page.lines(names))
}

fn verify(context: &Context, hosts: HostArgs, ssh: SshArgs, html: Option<&Path>) -> Result<Reply> {
    let names = hosts.into_names_to_ask()?;
    if context.shared.dry_run {
        return list_hosts(context, &names);
    }
    let proof = crate::fleet::verify::verify(&names, &ssh.into_options(), context.progress)?;
    fleet_verify::deliver(context, &proof, html)
}

fn audit(
    context: &Context,
    hosts: HostArgs,
    target: TargetArgs,
    ssh: SshArgs,
    output: &OutputArgs,
) -> Result<Reply> {
    let names = hosts.into_names_to_ask()?;
    let comparisons = output.comparisons()?;
    if context.shared.dry_run {
        return list_hosts(context, &names);
    }
    let target = target.target(context, None)?;
    let asked = crate::fleet::ask(
        &names,
        target.clone(),
        &ssh.into_options(),
        context.progress,
    )?;
    let audit = Audit::of(asked, target, comparisons.earlier.as_ref());
    output.deliver(context, audit, &comparisons)
}

fn report(
    context: &Context,
    mut files: Vec<PathBuf>,
    hosts: &HostArgs,
    target: TargetArgs,
    output: &OutputArgs,
) -> Result<Reply> {
    let expected = hosts.names()?;
    let comparisons = output.comparisons()?;
    if files.is_empty() {
        files.push(input::STDIN.into());
    }
    let mut first = BufReader::new(decode::reader(input::open(&files[0])?));
    let mut start = String::new();
    // A collector may print JSON too, but a saved audit holds no reply.
    if files.len() == 1
        && first
            .fill_buf()
            .is_ok_and(|bytes| bytes.trim_ascii_start().starts_with(b"{"))
    {
        let name = input::name(&files[0]);
        (&mut first)
            .take(MAX_SAVED_AUDIT)
            .read_to_string(&mut start)
            .cannot(format_args!("read {name}"))?;
        if !start.contains(REPLY_MARK) {
            let mut saved = SavedAudit::parse(&name, &start)?;
            let target = target.target(context, Some(saved.target()))?;
            saved.judge_by(&target);
            let audit = Audit {
                time: saved.time,
                ..Audit::of(saved.hosts, target, comparisons.earlier.as_ref())
            };
            return output.deliver(context, audit, &comparisons);
        }
    }
    let target = target.target(context, None)?;
    let mut collection = Collection::new(target.clone());
    let mut first: Option<Box<dyn Read>> = Some(Box::new(Cursor::new(start).chain(first)));
    for file in &files {
        collection
            .read(first.take().map_or_else(|| input::open(file), Ok)?)
            .cannot(format_args!("read {}", input::name(file)))?;
    }
    let collected = collection.into_hosts(&expected)?;
    let audit = Audit::of(collected, target, comparisons.earlier.as_ref());
    output.deliver(context, audit, &comparisons)
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        match self {
            Self::Plan(args) => args.run(context),
            Self::Probe => context.reply(&json!({ "probe": *PROBE }), |page| {
                page.lines(PROBE.lines())
            }),
            Self::Audit {
                hosts,
                target,
                ssh,
                output,
            } => audit(context, hosts, target, ssh, &output),
            Self::Verify { html, hosts, ssh } => verify(context, hosts, ssh, html.as_deref()),
            Self::Report {
                files,
                hosts,
                target,
                output,
            } => report(context, files, &hosts, target, &output),
        }
    }
}
