//! The publisher's commands `repo release`, `pause`, `resume` and `first-boot`.

use super::context::{Context, Reply};
use super::repo_signing::{Repository, reply, verb};
use super::source::{AccessArgs, RegionArgs};
use crate::agent::config::Config;
use crate::installer::repo::channel::{Channel, ChannelName};
use crate::installer::repo::first_boot::{FirstBoot, Format};
use crate::installer::repo::publish::Signing;
use crate::installer::repo::{Location, Waves, signed_config};
use crate::types::{Error, Result, VersionRequest, text};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct ChannelArgs {
    #[command(flatten)]
    repository: Repository,
    /// A name of your choice, such as stable
    channel: ChannelName,
}

#[derive(clap::Args)]
pub struct FirstBootArgs {
    /// The repository's folder
    dir: PathBuf,
    /// Where hosts fetch the repository from; repeat it for mirrors. It may hold {region}
    #[arg(long, value_name = "URL", required = true, value_parser = seen_from_a_host)]
    url: Vec<Location>,
    /// Install what this channel gives the host [default: the latest version]
    #[arg(long, value_name = "NAME")]
    channel: Option<ChannelName>,
    /// Keep following that channel
    #[arg(long, requires = "channel")]
    follow: bool,
    /// Configure the host with a recipe, instead of --config repo:NAME
    #[arg(long, value_name = "NAME")]
    recipe: Option<String>,
    /// Install nothing on a host with no accelerator and no RDMA device
    #[arg(long)]
    if_needed: bool,
    /// How to write the user data
    #[arg(long, default_value = "cloud-config", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    region: RegionArgs,
    #[command(flatten)]
    access: AccessArgs,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Point a channel at a version, at once or in waves
    Release {
        #[command(flatten)]
        channel: ChannelArgs,
        /// An exact version
        version: VersionRequest,
        /// The share of all hosts that has it, and how long after now, as in 1%,10%@4h,100%@2d
        #[arg(long, default_value = "100%")]
        waves: Waves,
    },
    /// Let no further host take a channel's latest release
    Pause(ChannelArgs),
    /// Go on with a paused release, from where its waves stood
    Resume(ChannelArgs),
    /// Print the user data that installs the agent on a new host
    FirstBoot(FirstBootArgs),
}

/// A relative path would be taken for a folder of this machine.
fn seen_from_a_host(text: &str) -> Result<Location, String> {
    if !text.contains("://") && !text.starts_with('/') {
        return Err("start it with https://, or give a path from /".into());
    }
    text.parse()
}

pub fn describe(channel: &Channel) -> String {
    let Some(latest) = channel.releases.last() else {
        return format!("{}: no release, so new hosts get nothing", channel.name);
    };
    let state = match latest.paused_at {
        Some(time) => format!("paused since {time}"),
        None if latest.has_reached_all(text::now()) => "for every host".into(),
        None => format!("in waves {} from {}", latest.waves, latest.start),
    };
    format!("{}: {}, {state}", channel.name, latest.version)
}

fn answer(context: &Context, (channel, signing): (Channel, Signing)) -> Result<Reply> {
    reply(context, &signing, json!({ "channel": channel }), |page| {
        page.line(format!(
            "{} {}.",
            verb(context, "Published", "Would publish"),
            describe(&channel)
        ));
    })
}

fn first_boot(context: &Context, args: FirstBootArgs) -> Result<Reply> {
    let flags = [("--follow", args.follow), ("--if-needed", args.if_needed)];
    let mut arguments = Vec::from_iter(
        flags
            .into_iter()
            .filter(|(_, is_set)| *is_set)
            .map(|(flag, _)| flag.to_owned()),
    );
    let mut config = None;
    match (&args.recipe, &context.shared.config) {
        (None, None) => {}
        (Some(recipe), None) => {
            arguments.push(Config::of_recipe(recipe).map(|_| format!("--recipe={recipe}"))?)
        }
        (None, Some(given)) if signed_config::name_in(given).is_some() => {
            config = signed_config::name_in(given).map(Into::into)
        }
        _ => {
            return Err(Error::usage(
                "first boot takes either --recipe NAME or --config repo:NAME",
            )
            .hint("publish a configuration with `rdma-agent repo add`"));
        }
    }
    let first_boot = FirstBoot {
        mirrors: args.url,
        channel: args.channel,
        config,
        region: args.region.into(),
        http: args.access.as_typed(),
        arguments,
    };
    let user_data = first_boot.user_data(&args.dir, args.format)?;
    context.reply(&json!({ "user_data": user_data }), |page| {
        page.lines(user_data.lines())
    })
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let change = |args: ChannelArgs, how| {
            args.repository
                .publisher(context)
                .change_channel(&args.channel, how)
        };
        match self {
            Self::Release {
                channel: args,
                version,
                waves,
            } => answer(
                context,
                args.repository
                    .publisher(context)
                    .release(&args.channel, &version, waves)?,
            ),
            Self::Pause(args) => answer(context, change(args, Channel::pause)?),
            Self::Resume(args) => answer(context, change(args, Channel::resume)?),
            Self::FirstBoot(args) => first_boot(context, args),
        }
    }
}
