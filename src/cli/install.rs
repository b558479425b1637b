//! Parses `install`, `upgrade` and `rollback`, and hands them to the lifecycle.

use super::context::{Context, Reply};
use super::outcome;
use super::source::{FormatArg, SourceArgs};
use crate::agent::config::Config;
use crate::installer::lifecycle::{
    self, Choices, Command, CommandOptions, CommandResult, InstallRequest, RollbackRequest, Yanked,
};
use crate::installer::repo::channel::ChannelName;
use crate::installer::repo::source::Flags;
use crate::installer::repo::{Location, signed_config};
use crate::sys::Root;
use crate::types::{Error, Exit, Result, Sha256, Span, VersionRequest};

const SETTLE: &str = "3s";

#[derive(clap::Args)]
pub struct HostArgs {
    /// How long to wait for dpkg, rpm or another rdma-agent to finish
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    wait: Span,
    #[command(flatten)]
    format: FormatArg,
}

impl HostArgs {
    pub fn options(&self, context: &Context, settle: Span) -> Result<CommandOptions<'static>> {
        context.refuse_sysroot()?;
        Ok(CommandOptions {
            format: self.format.package_format,
            dry_run: context.shared.dry_run,
            wait: self.wait,
            settle,
            progress: context.progress,
        })
    }
}

#[derive(clap::Args)]
pub struct UpgradeArgs {
    /// An exact version, a requirement such as "~2.0" or ">=2, <3", or "latest" [default: what the host's channel gives it, else latest]
    version: Option<VersionRequest>,
    /// Take the version that this channel of the repository gives the host, now and at each later `upgrade`
    #[arg(long, value_name = "NAME", conflicts_with_all = ["version", "package"])]
    channel: Option<ChannelName>,
    /// Enable a timer that upgrades the host whenever its channel says so
    #[arg(long, conflicts_with_all = ["version", "package", "bundle"])]
    follow: bool,
    /// For that timer
    #[arg(long, hide = true, conflicts_with_all = ["version", "package", "accept_changes"])]
    unattended: bool,
    /// Configure the host with a recipe; `rdma-agent recipes` lists them
    #[arg(long, value_name = "NAME")]
    recipe: Option<String>,
    /// Exit 5 unless the service is active and the check passes
    #[arg(long)]
    require_healthy: bool,
    /// Allow a version below the installed one
    #[arg(long)]
    allow_downgrade: bool,
    /// When replacing the vendor's agent on a host where it has set nothing, take the settings from its
    /// scripts
    #[arg(long)]
    import_scripts: bool,
    /// Replace the vendor's agent even if it may run a programmable congestion algorithm, which this
    /// agent cannot load again after a reboot
    #[arg(long)]
    accept_programmable_cc: bool,
    /// How long the new version's service must stay up, or else it is rolled back
    #[arg(long, value_name = "DURATION", default_value = SETTLE)]
    settle: Span,
    /// How long to watch a version that replaces another, after this command has returned; the host goes
    /// back by itself if the service keeps crashing or hangs. 0 for no trial
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    trial: Span,
    /// Go on although the new version would change a NIC's settings
    #[arg(long)]
    accept_changes: bool,
    #[command(flatten)]
    host: HostArgs,
    #[command(flatten)]
    source: SourceArgs,
    /// One unsigned deb or rpm, by path or URL
    #[arg(long, value_name = "FILE|URL", requires = "sha256")]
    #[arg(conflicts_with_all = ["repo", "repo_file", "bundle", "anchor"])]
    package: Option<Location>,
    /// The hash that the --package file must have
    #[arg(long, value_name = "HEX", requires = "package")]
    sha256: Option<Sha256>,
}

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  rdma-agent install --recipe lossless
  rdma-agent install 2.2.0 --repo https://mirror.example/rdma --trust 1.root.json

With no source given or remembered, this very binary is installed, offline.")]
pub struct InstallArgs {
    /// Do nothing on a host with no accelerator and no RDMA device
    #[arg(long)]
    if_needed: bool,
    #[command(flatten)]
    change: UpgradeArgs,
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// Go back even to a version that its publisher has withdrawn
    #[arg(long)]
    allow_yanked: bool,
    /// Go back only if this version is installed, and otherwise do nothing
    #[arg(long, value_name = "VERSION")]
    from: Option<VersionRequest>,
    #[command(flatten)]
    host: HostArgs,
}

#[derive(PartialEq)]
enum Scope {
    AnyHost,
    HostsThatNeedIt,
}

fn unhealthy(outcome: &CommandResult) -> Option<Error> {
    let health = outcome
        .health
        .as_ref()
        .filter(|health| !health.healthy && !outcome.is_plan())?;
    let cause = match (health.failed_check(), health.weakness) {
        _ if !health.service.is_active() => format!("the service is {}", health.service.describe()),
        (Some(check), _) => format!("the check fails: {}", check.summary),
        (None, weakness) => weakness.unwrap_or_default().into(),
    };
    Some(
        Error::new(
            Exit::NeedsPerson,
            format!("the host is not healthy: {cause}"),
        )
        .hint("`rdma-agent doctor` looks for the cause"),
    )
}

impl UpgradeArgs {
    fn converge(self, context: &Context, command: Command, scope: Scope) -> Result<Reply> {
        let options = self.host.options(context, self.settle)?;
        let config_argument = context.shared.config.as_deref();
        let signed_config = config_argument.and_then(signed_config::name_in);
        let config = match (&self.recipe, &context.shared.config) {
            (Some(_), Some(_)) => {
                return Err(Error::usage("--recipe and --config exclude each other")
                    .hint("put `recipe = \"NAME\"` in the file"));
            }
            (Some(recipe), None) => Some(Config::of_recipe(recipe)?),
            (None, Some(_)) if signed_config.is_some() => None,
            (None, Some(_)) => Some(context.config(&Root::live())?),
            (None, None) => None,
        };
        let request = InstallRequest {
            choices: Choices {
                command,
                config,
                allow_downgrade: self.allow_downgrade,
                import_scripts: self.import_scripts,
                accept_programmable_cc: self.accept_programmable_cc,
                accept_changes: self.accept_changes,
                trial: Some(self.trial).filter(|length| !length.0.is_zero()),
            },
            version: self.version,
            source: Flags {
                package: self.package.zip(self.sha256),
                ..self.source.into_flags()?
            },
            signed_config: signed_config.map(Into::into),
            channel: self.channel,
            follow: self.follow,
            is_unattended: self.unattended,
            if_needed: scope == Scope::HostsThatNeedIt,
            manuals: context.manuals,
        };
        let outcome = lifecycle::install(request, options)?;
        outcome::reply(
            context,
            &outcome,
            outcome
                .refusal
                .clone()
                .or(unhealthy(&outcome).filter(|_| self.require_healthy)),
        )
    }

    pub fn run(self, context: &Context) -> Result<Reply> {
        self.converge(context, Command::Upgrade, Scope::AnyHost)
    }
}

impl InstallArgs {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let scope = if self.if_needed {
            Scope::HostsThatNeedIt
        } else {
            Scope::AnyHost
        };
        self.change.converge(context, Command::Install, scope)
    }
}

impl RollbackArgs {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let options = self
            .host
            .options(context, SETTLE.parse().map_err(Error::failed)?)?;
        let yanked = if self.allow_yanked {
            Yanked::Allow
        } else {
            Yanked::Refuse
        };
        let request = RollbackRequest {
            yanked,
            from: self.from,
            failure: None,
        };
        outcome::reply(context, &lifecycle::rollback(&request, options)?, None)
    }
}

pub fn watch_trial(context: &Context, host: &HostArgs) -> Result<Reply> {
    let options = host.options(context, SETTLE.parse().map_err(Error::failed)?)?;
    context.run_helper(|_| lifecycle::watch(options))
}
