//! The commands that read and draft configurations: `config show`, `check`, `capture` and
//! `import`. They change no setting, and write only the new file of `--out`. The commands that
//! change the host's configuration are in `config_change`.

use super::context::{Context, Reply};
use super::install::HostArgs;
use super::page::{Cell, row};
use super::{config_change, input};
use crate::agent::change;
use crate::agent::config::{self, Config, warnings};
use crate::agent::engine::capture;
use crate::installer::repo::signed_config::{self, Remember};
use crate::installer::repo::source::Flags;
use crate::script_import::{Import, Script};
use crate::sys::{self, Root, files};
use crate::types::{Error, Result, Status, paths, text};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Destination {
    /// Write a new file instead of printing
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the effective values and where each comes from
    Show,
    /// Find mistakes in a configuration file, and values that are wrong together
    Check {
        /// A file, or repo:NAME from the remembered repository [default: the host's own]
        file: Option<PathBuf>,
    },
    /// Apply a new configuration, and revert it automatically if anything gets worse
    Apply(Box<config_change::ApplyArgs>),
    /// Keep a change made with `config apply --confirm-within`, so that it does not revert
    Confirm(HostArgs),
    /// Go back to an earlier configuration, and restore the NIC settings that it had
    Revert(config_change::RevertArgs),
    /// List the last twenty configurations, with their generation numbers
    Generations,
    /// Revert a pending change once its command has died or its time is up
    #[command(hide = true)]
    Guard {
        /// Revert it now, for this reason
        #[arg(long)]
        because: Option<String>,
    },
    /// Try an edit of the file, for `systemctl reload`
    #[command(hide = true)]
    Reload,
    /// Judge a configuration that came into force without a gate
    #[command(hide = true)]
    Judge,
    /// Print the configuration that reproduces this host's live settings
    Capture(Destination),
    /// Turn the settings in shell scripts into a configuration, without running the scripts
    Import {
        /// Scripts that call mlnx_qos, cma_roce_tos, dcb, ip link or sysctl, or write to sysfs
        #[arg(required = true, value_name = "SCRIPT")]
        scripts: Vec<PathBuf>,
        #[command(flatten)]
        destination: Destination,
    },
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        match self {
            Self::Show => show(context),
            Self::Check { file } => check(context, file),
            Self::Apply(args) => config_change::apply(context, *args),
            Self::Confirm(host) => config_change::confirm(context, &host),
            Self::Revert(args) => config_change::revert(context, &args),
            Self::Generations => config_change::generations(context),
            Self::Guard { because } => {
                context.run_helper(|progress| change::guard(because, progress))
            }
            Self::Reload => context.run_helper(change::reload),
            Self::Judge => context.run_helper(change::judge),
            Self::Capture(destination) => capture(context, &destination),
            Self::Import {
                scripts,
                destination,
            } => import(context, &scripts, &destination),
        }
    }
}

fn show(context: &Context) -> Result<Reply> {
    let config = context.config(&context.root()?)?;
    let values = config.effective();
    let content = json!({ "file": config.origin, "values": values });
    context.reply(&content, |page| {
        let mut rows = Vec::new();
        let mut unset = Vec::new();
        for entry in &values {
            if entry.value.is_null() {
                unset.push(entry.key.as_str());
                continue;
            }
            let origin = Cell::from(format!("# {}", entry.origin)).dim();
            rows.push(row![format!("{} = {}", entry.key, entry.value), origin]);
        }
        page.table(&[], rows);
        if !unset.is_empty() {
            page.line(format!("# Not set: {}", unset.join(", ")));
        }
    })
}

fn check(context: &Context, file: Option<PathBuf>) -> Result<Reply> {
    let file = file.as_deref().or(context.shared.config.as_deref());
    let config = match file.and_then(signed_config::name_in) {
        Some(name) => {
            context.refuse_sysroot()?;
            signed_config::fetch(&Flags::none(), name, Remember::Nothing, context.progress)?
        }
        None => Config::load(&context.root()?, file)?,
    };
    let warnings = warnings::of(&config);
    let content = json!({
        "file": config.origin,
        "valid": true,
        "digest": config.digest(),
        "warnings": warnings,
    });
    context.reply(&content, |page| {
        for warning in &warnings {
            let label = Cell::from("warning: ").toned(Status::Warn);
            page.spans([label, Cell::from(warning)]);
        }
        let count = text::count(warnings.len(), "warning");
        page.line(match &config.origin {
            Some(file) if warnings.is_empty() => format!("{file} is valid."),
            Some(file) => format!("{file} is valid, with {count}."),
            None => format!("There is no {}, so the defaults apply.", paths::CONFIG),
        });
    })
}

fn capture(context: &Context, destination: &Destination) -> Result<Reply> {
    context.refuse_sysroot()?;
    let captured = capture::capture(&context.config(&Root::live())?)?;
    if !sys::is_root() {
        let warning = "without root, congestion control and the RoCE traffic class may be left out";
        context.progress.warn(warning);
    }
    let content = json!({ "config": captured.text, "unmanaged": captured.unmanaged });
    destination.deliver(context, &captured.text, &content)
}

fn import(context: &Context, scripts: &[PathBuf], destination: &Destination) -> Result<Reply> {
    let mut texts = Vec::new();
    for path in scripts {
        texts.push(Script {
            name: path.to_string_lossy().into(),
            text: input::text(path, config::MAX_FILE)?,
        });
    }
    let import = Import::of(&texts);
    for line in &import.not_understood {
        context.progress.warn(&format!("not understood: {line}"));
    }
    let names = text::join(scripts.iter().map(|script| script.display()), ", ");
    if import.draft.is_empty() {
        return Err(Error::failed(format!(
            "no setting with a literal value was found in {names}"
        ))
        .hint("on a host where it has run, `rdma-agent config capture` reads the result"));
    }
    let heading = text::printable(&format!("Read from {names}."));
    let toml = import.draft.to_toml(&heading)?;
    Config::parse(&toml, Some("the imported configuration"))?;
    let content = json!({ "config": toml, "not_understood": import.not_understood });
    destination.deliver(context, &toml, &content)
}

impl Destination {
    /// Prints the configuration, or writes it to a file that must not exist yet.
    fn deliver(&self, context: &Context, toml: &str, content: &serde_json::Value) -> Result<Reply> {
        let out = match &self.out {
            Some(out) if !context.shared.dry_run => out,
            _ => return context.reply(content, |page| page.lines(toml.lines())),
        };
        if files::is_present(out) {
            return Err(Error::failed(format!("{} exists already", out.display()))
                .hint("give --out a new name"));
        }
        files::write(out, files::PUBLIC, toml)?;
        context.reply(content, |page| {
            page.line(format!("Wrote {}.", out.display()));
        })
    }
}
