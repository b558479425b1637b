//! The command line. Each file parses one command's arguments, calls the layers below, and answers.
//! No other module prints.

mod alike;
mod check;
mod config;
mod config_change;
mod context;
mod detect;
mod doctor;
mod env;
mod explain;
mod findings;
mod fleet;
mod fleet_output;
mod fleet_plan;
mod fleet_summary;
mod fleet_verify;
mod history;
mod input;
mod install;
mod install_line;
mod manuals;
mod outcome;
mod package;
mod page;
mod port;
mod recipes;
mod repo;
mod repo_channels;
mod repo_check;
mod repo_keys;
mod repo_signing;
mod report;
mod settings;
mod source;
mod status;
mod storage;
mod support_bundle;
mod terminal;
mod topo;
mod unfollow;
mod uninstall;
mod verify;
mod versions;

use crate::sys::credentials;
use crate::types::{Error, Exit, Result, paths};
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, Parser, Subcommand};
use context::{Context, Reply, Shared};
use nix::sys::stat::{Mode, umask};
use std::ffi::OsString;
use std::path::Path;

const EXIT_CODES: &str = "\
Exit codes:
  0  done, or nothing to do                4   failed and rolled back
  1  a check failed, or work was refused   5   failed, needs a person
  2  bad usage or configuration            6   signature or checksum refused
  3  could not tell                        75  temporary, retry later";

/// Installs and runs the agent that keeps a GPU server's RDMA settings right
#[derive(Parser)]
#[command(name = "rdma-agent", version, after_help = EXIT_CODES)]
#[command(max_term_width = 110, arg_required_else_help = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Subcommand)]
enum Command {
    /// Install the agent as a native package, or bring it to the given version
    Install(install::InstallArgs),
    /// Upgrade the agent, and roll back automatically if the new version fails
    Upgrade(install::UpgradeArgs),
    /// Go back to the previous version of the package, with the configuration it had
    Rollback(install::RollbackArgs),
    /// Stop the timer that follows a channel
    Unfollow(unfollow::Args),
    /// Watch a release that is on trial
    #[command(hide = true)]
    WatchTrial(install::HostArgs),
    /// Stop the service and remove the package
    Uninstall(uninstall::Args),
    /// Show the installed version, its source, the service and its health
    Status(status::Args),
    /// List the versions that a repository offers
    Versions(versions::Args),
    /// Show the distribution, cloud, accelerators and RDMA devices
    Detect(detect::Args),
    /// Show what `apply` would change
    Plan(settings::Args),
    /// Set the NICs to match the configuration once, without installing anything
    Apply(settings::Args),
    /// Check that the rails are up and their settings match the configuration; changes nothing
    Check(check::Args),
    /// Send packets from each rail (RDMA NIC), to test cables, routes, MTU, DSCP and RDMA itself
    Verify(verify::Args),
    /// Keep the settings right until stopped (this is the service)
    Run(settings::RunArgs),
    /// Show past installs, configuration changes and repaired settings
    History(history::Args),
    /// Show, check, apply, revert, capture or import a configuration
    #[command(subcommand)]
    Config(config::Command),
    /// List the ready-made sets of NIC settings, and what each needs from the switches
    Recipes(recipes::Args),
    /// Show which NIC is near which GPU, or print NCCL's topology file
    Topo(topo::Args),
    /// Print the NCCL and UCX variables that match this host
    Env(env::Args),
    /// Look for what makes RDMA slow or fail, explain a job's log, or apply a remedy
    Doctor(doctor::Args),
    /// Write this host's state into one tar.gz, without secrets
    SupportBundle(support_bundle::Args),
    /// Pause and resume a host's RDMA traffic for failure tests, or clear a link's flaps
    #[command(subcommand)]
    Port(port::Command),
    /// Check Lustre's or Ceph's RDMA settings
    #[command(subcommand)]
    Storage(storage::Command),
    /// Audit many hosts, plan a rollout, or test the rails between them
    #[command(subcommand)]
    Fleet(fleet::Command),
    /// Package this binary as a deb, an rpm or a container image
    Package(package::Args),
    /// Publish a signed repository
    #[command(subcommand)]
    Repo(repo::Command),
}

impl Command {
    fn run(self, context: &Context) -> Result<Reply> {
        match self {
            Self::Install(args) => args.run(context),
            Self::Upgrade(args) => args.run(context),
            Self::Rollback(args) => args.run(context),
            Self::WatchTrial(args) => install::watch_trial(context, &args),
            Self::Unfollow(args) => args.run(context),
            Self::Uninstall(args) => args.run(context),
            Self::Status(args) => args.run(context),
            Self::Versions(args) => args.run(context),
            Self::Detect(args) => args.run(context),
            Self::Plan(args) => args.plan(context),
            Self::Apply(args) => args.apply(context),
            Self::Check(args) => args.run(context),
            Self::Verify(args) => args.run(context),
            Self::Run(args) => args.serve(context),
            Self::History(args) => args.run(context),
            Self::Config(command) => command.run(context),
            Self::Recipes(args) => args.run(context),
            Self::Topo(args) => args.run(context),
            Self::Env(args) => args.run(context),
            Self::Doctor(args) => args.run(context),
            Self::SupportBundle(args) => args.run(context),
            Self::Port(command) => command.run(context),
            Self::Storage(command) => command.run(context),
            Self::Fleet(command) => command.run(context),
            Self::Package(args) => args.run(context),
            Self::Repo(command) => command.run(context),
        }
    }
}

/// Under the checker's name, the program is `rdma-agent check`.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let called_as = arguments
        .first()
        .and_then(|path| Path::new(path).file_name());
    if called_as == Path::new(paths::CHECKER).file_name() {
        arguments.splice(..1, [paths::PACKAGE.into(), "check".into()]);
    }
    arguments
}

/// The first paragraph of clap's message, on one line.
fn usage_error(error: &clap::Error) -> Error {
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines();
    let paragraph: Vec<_> = lines
        .take_while(|line| !line.is_empty())
        .map(str::trim)
        .collect();
    Error::usage(paragraph.join(" ")).hint("add --help to the command")
}

/// clap repeats the argument that it refuses, and a mistyped address may still hold a good token.
fn without_credentials(mut error: clap::Error) -> clap::Error {
    for kind in [
        ContextKind::InvalidValue,
        ContextKind::InvalidArg,
        ContextKind::InvalidSubcommand,
    ] {
        if let Some(ContextValue::String(argument)) = error.get(kind) {
            let masked = credentials::masked(argument);
            error.insert(kind, ContextValue::String(masked));
        }
    }
    error
}

/// Answers a command line that runs no command: it is wrong, or asks for help or the version.
fn answer_for_clap(error: &clap::Error, arguments: &[OsString]) -> Exit {
    let exit = match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => Exit::Done,
        _ => Exit::Usage,
    };
    if exit == Exit::Usage && arguments.iter().any(|argument| argument == "--json") {
        return Reply::of_error_as_json(usage_error(error)).deliver();
    }
    // A closed pipe is the reader's choice.
    let _ = error.print();
    exit
}

pub fn main() -> Exit {
    // What we install must be readable by all, whatever the caller's umask is.
    umask(Mode::S_IWGRP | Mode::S_IWOTH);
    let arguments = arguments();
    let Cli { command, shared } = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => return answer_for_clap(&without_credentials(error), &arguments),
    };
    let context = Context::new(shared, || manuals::render(&Cli::command()));
    let result = command.run(&context);
    context.progress.finish();
    let reply = match result {
        Ok(reply) => reply,
        Err(error) if context.shared.json => Reply::of_error_as_json(error),
        Err(error) => Reply::of_error(error),
    };
    reply.deliver()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files;

    fn pages() -> Vec<String> {
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
        let pages = files::entries(checkout.join("docs"))
            .into_iter()
            .chain([checkout.join("README.md")]);
        pages
            .map(|page| std::fs::read_to_string(page).unwrap())
            .collect()
    }

    #[test]
    fn the_command_line_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn the_man_page_has_nested_commands_and_the_shared_flags_once() {
        let page = String::from_utf8(manuals::render(&Cli::command()).unwrap().man_page).unwrap();
        assert!(page.contains(".SS \"rdma\\-agent fleet audit\""));
        assert_eq!(page.matches("\n\\fB\\-\\-json").count(), 1);
        assert!(page.contains("75  temporary"));
    }

    #[test]
    fn every_command_in_the_manual_is_accepted() {
        // After kubectl's -n, our name is a namespace and no command.
        let manual = pages().concat().replace("-n rdma-agent ", "");
        let mut commands = 0;
        for block in manual
            .split("```sh\n")
            .skip(1)
            .filter_map(|rest| rest.split("```").next())
        {
            for (before, rest) in block
                .lines()
                .filter_map(|line| line.split_once("rdma-agent "))
            {
                let rest = if before.ends_with('\'') {
                    rest.trim_end_matches('\'')
                } else {
                    rest
                };
                let words = shlex::split(rest.split(['>', ')']).next().unwrap()).unwrap();
                let refusal =
                    Cli::try_parse_from([paths::PACKAGE.into()].into_iter().chain(words)).err();
                assert!(refusal.is_none(), "{rest}: {}", refusal.unwrap());
                commands += 1;
            }
        }
        assert!(commands > 40);
    }

    #[test]
    fn the_reference_names_every_flag() {
        let reference = pages()
            .into_iter()
            .find(|page| page.starts_with("# Reference"))
            .unwrap();
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            for flag in command.get_arguments().filter_map(clap::Arg::get_long) {
                assert!(
                    ["`", " "]
                        .iter()
                        .any(|end| reference.contains(&format!("`--{flag}{end}"))),
                    "{flag}"
                );
            }
            commands.extend(
                command
                    .get_subcommands()
                    .filter(|sub| !sub.is_hide_set())
                    .cloned(),
            );
        }
    }
}
