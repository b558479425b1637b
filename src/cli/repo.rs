//! The publisher's commands: `repo init`, `add`, `yank`, `refresh`, `bundle` and
//! `export`.
//!
//! They change a repository's folder and its keys, and never the host that they run on.

use super::context::{Context, Reply};
use super::page::Page;
use super::repo_signing::{Repository, reply, verb};
use super::{install_line, repo_channels, repo_check, repo_keys};
use crate::agent::config::warnings;
use crate::installer::repo::bundle::Bundle;
use crate::installer::repo::export::Export;
use crate::installer::repo::publish::{Added, ConfigChange};
use crate::installer::repo::{ConfigFile, ConfigName, Expiry};
use crate::types::{Error, Result, VersionRequest, text};
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct AddArgs {
    #[command(flatten)]
    repository: Repository,
    /// A deb or an rpm named rdma-agent, ours or the vendor's; or NAME.toml, a configuration that
    /// hosts fetch with --config repo:NAME
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Publish the configuration under this name instead of its file's; repeatable
    #[arg(long, value_name = "NAME")]
    name: Vec<ConfigName>,
    /// The URL that hosts will fetch the repository from, for the printed install command
    #[arg(
        long,
        value_name = "URL",
        default_value = install_line::EXAMPLE_URL
    )]
    url: String,
}

#[derive(clap::Args)]
pub struct ExportArgs {
    /// The repository's folder
    dir: PathBuf,
    /// The folder to write to; packages of withdrawn versions are deleted from it
    #[arg(long, short, value_name = "FOLDER")]
    out: PathBuf,
    /// The root to verify from [default: the repository's own 1.root.json]
    #[arg(long, value_name = "FILE")]
    trust: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a repository and its keys
    Init {
        #[command(flatten)]
        repository: Repository,
        #[command(flatten)]
        root: repo_keys::RootArgs,
    },
    /// Sign and publish packages and configurations, and print the command that installs a new host
    Add(AddArgs),
    #[command(flatten)]
    Channels(repo_channels::Command),
    /// Withdraw a version
    Yank {
        #[command(flatten)]
        repository: Repository,
        /// An exact version
        version: VersionRequest,
    },
    /// Sign the repository again so that it does not expire; the root key is not needed
    Refresh(Repository),
    #[command(flatten)]
    Keys(repo_keys::Command),
    /// Fetch from each mirror as a new host would; exits 1 if one is broken, stale or near expiry
    Check(repo_check::Args),
    /// Write the repository as one tar.gz, for hosts with no network
    Bundle {
        /// The repository's folder
        dir: PathBuf,
        /// Take only the packages that match this [default: all]
        version: Option<VersionRequest>,
        /// The file to write
        #[arg(
            long,
            short,
            value_name = "FILE",
            default_value = "rdma-agent-bundle.tar.gz"
        )]
        out: PathBuf,
    },
    /// Verify the repository, and copy its packages out for an apt or dnf repository
    Export(ExportArgs),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        match self {
            Self::Init { repository, root } => init(context, &repository, &root),
            Self::Add(args) => add(context, &args),
            Self::Channels(command) => command.run(context),
            Self::Yank {
                repository,
                version,
            } => yank(context, &repository, &version),
            Self::Refresh(repository) => refresh(context, &repository),
            Self::Keys(command) => command.run(context),
            Self::Check(args) => args.run(context),
            Self::Bundle { dir, version, out } => bundle(context, &dir, version.as_ref(), &out),
            Self::Export(args) => export(context, &args),
        }
    }
}

fn init(context: &Context, repository: &Repository, root: &repo_keys::RootArgs) -> Result<Reply> {
    let signing = repository.publisher(context).init(&root.change()?)?;
    reply(context, &signing, (), |page| {
        let made = verb(context, "Made", "Would make");
        let dir = repository.dir.display();
        page.line(format!("{made} a repository in {dir}."));
    })
}

fn add(context: &Context, args: &AddArgs) -> Result<Reply> {
    let (config_paths, packages): (Vec<PathBuf>, Vec<PathBuf>) = args
        .files
        .iter()
        .cloned()
        .partition(|path| ConfigFile::is_named_like_one(path));
    let configs = read_configs(&config_paths, &args.name)?;
    for file in &configs {
        for warning in warnings::of(&file.config) {
            context.progress.warn(&format!("{}: {warning}", file.name));
        }
    }
    let publisher = args.repository.publisher(context);
    let added = publisher.add(&packages, &configs)?;
    let first_boot: Vec<_> = added
        .binaries
        .iter()
        .map(|binary| install_line::line(&args.url, binary, &added.signing))
        .collect();
    let details = json!({
        "added": added.names,
        "configs": added.configs,
        "binaries": added.binaries,
        "first_boot": first_boot,
    });
    reply(context, &added.signing, details, |page| {
        draw_added(context, page, &added);
        for (binary, line) in added.binaries.iter().zip(&first_boot) {
            page.list(&format!("First boot on {}", binary.architecture), [line]);
        }
        if let Some(edit) = install_line::needed_edit(&args.url)
            && !first_boot.is_empty()
        {
            page.line(edit);
        }
        page.lines((!first_boot.is_empty()).then_some("For user data that follows a channel and outlives this version, use `repo first-boot`."));
    })
}

fn read_configs(paths: &[PathBuf], names: &[ConfigName]) -> Result<Vec<ConfigFile>> {
    if names.is_empty() {
        return paths.iter().map(|path| ConfigFile::read(path)).collect();
    }
    let [path] = paths else {
        return Err(Error::usage("--name needs exactly one .toml file")
            .hint("run `repo add` once for each configuration"));
    };
    let under_name = |name: &ConfigName| ConfigFile::read_as(path, name.clone());
    names.iter().map(under_name).collect()
}

fn draw_added(context: &Context, page: &mut Page, added: &Added) {
    let add = verb(context, "Added", "Would add");
    let replace = verb(context, "Replaced", "Would replace");
    if !added.names.is_empty() {
        page.line(format!("{add} {}.", added.names.join(", ")));
    } else if added.configs.is_empty() {
        page.line(format!("{add} nothing new."));
    }
    for config in &added.configs {
        let action = match config.change {
            ConfigChange::Added => add,
            ConfigChange::Replaced => replace,
            ConfigChange::Unchanged => "No change to",
        };
        let reference = text::shell_word(&format!("repo:{}", config.name));
        page.line(format!(
            "{action} the configuration that hosts take with --config {reference}"
        ));
    }
}

fn yank(context: &Context, repository: &Repository, version: &VersionRequest) -> Result<Reply> {
    let yanked = repository.publisher(context).yank(version)?;
    let details = json!({ "yanked": yanked.names, "channels": yanked.channels });
    reply(context, &yanked.signing, details, |page| {
        let withdrew = verb(context, "Withdrew", "Would withdraw");
        page.line(format!("{withdrew} {version}."));
        page.list(
            "Channels that go back",
            yanked.channels.iter().map(repo_channels::describe),
        );
        page.line("A first-boot line that names this version no longer works. User data from `repo first-boot` does.");
    })
}

fn refresh(context: &Context, repository: &Repository) -> Result<Reply> {
    let signing = repository.publisher(context).refresh()?;
    reply(context, &signing, (), |page| {
        let renewed = verb(context, "Renewed", "Would renew");
        page.line(format!("{renewed} the metadata."));
    })
}

fn bundle(
    context: &Context,
    dir: &Path,
    version: Option<&VersionRequest>,
    out: &Path,
) -> Result<Reply> {
    let bundle = Bundle::of(dir, version)?;
    if !context.shared.dry_run {
        bundle.write(out)?;
    }
    Expiry::warn_of(&bundle.expiries, context.progress);
    let content = json!({
        "changed": !context.shared.dry_run,
        "path": out,
        "files": bundle.files,
        "expiries": bundle.expiries,
    });
    context.reply(&content, |page| {
        let wrote = verb(context, "Wrote", "Would write");
        let first_expiry = bundle.expiries.iter().map(|expiry| expiry.expires).min();
        page.line(format!(
            "{wrote} {}, which hosts accept until {}.",
            out.display(),
            first_expiry.unwrap_or_default()
        ));
        page.list("It holds", &bundle.files);
    })
}

fn export(context: &Context, args: &ExportArgs) -> Result<Reply> {
    let export = Export {
        dir: &args.dir,
        trust: args.trust.as_deref(),
        out: &args.out,
        dry_run: context.shared.dry_run,
        progress: context.progress,
    };
    let exported = export.run()?;
    let is_up_to_date = exported.written.is_empty() && exported.removed.is_empty();
    let content = json!({
        "changed": !export.dry_run && !is_up_to_date,
        "path": args.out,
        "files": exported.files,
        "written": exported.written,
        "removed": exported.removed,
    });
    context.reply(&content, |page| {
        let holds = verb(context, "holds", "would hold");
        let packages = text::count(exported.files.len(), "verified package");
        page.line(format!("{} {holds} {packages}.", args.out.display()));
        page.list(verb(context, "Wrote", "Would write"), &exported.written);
        let removed = verb(context, "Removed as withdrawn", "Would remove as withdrawn");
        page.list(removed, &exported.removed);
    })
}
