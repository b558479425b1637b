//! `config show`, `check`, `capture` and `import`.

use super::context::{Context, Reply};
use super::page::{Cell, row};
use crate::config::{self, Config, import::Import};
use crate::engine::capture;
use crate::sys::{Root, files};
use crate::types::{Error, Result, paths, text};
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
    /// Find mistakes in a configuration file
    Check {
        /// [default: the host's own]
        file: Option<PathBuf>,
    },
    /// Print the configuration that reproduces this host's live settings
    Capture(Destination),
    /// Print the configuration that a site's shell scripts suggest, without running them
    Import {
        /// Scripts that call mlnx_qos, cma_roce_tos, ip link or sysctl, or write to sysfs
        #[arg(required = true, value_name = "SCRIPT")]
        scripts: Vec<PathBuf>,
        #[command(flatten)]
        destination: Destination,
    },
}

impl Destination {
    fn deliver(&self, context: &Context, toml: &str, content: &serde_json::Value) -> Result<Reply> {
        let Some(out) = self.out.as_ref().filter(|_| !context.shared.dry_run) else {
            return context.reply(content, |page| page.lines(toml.lines()));
        };
        if files::is_present(out) {
            return Err(Error::failed(format!("{} exists already", out.display()))
                .hint("give --out a new name"));
        }
        files::write(out, files::PUBLIC, toml)?;
        context.reply(content, |page| {
            page.line(format!("Wrote {}.", out.display()))
        })
    }
}

fn show(context: &Context) -> Result<Reply> {
    let config = context.config(&context.root()?)?;
    let values = config.effective();
    context.reply(
        &json!({ "file": config.origin, "values": values }),
        |page| {
            let is_set = |value: &&config::Effective| !value.value.is_null();
            let rows = values.iter().filter(is_set).map(|value| {
                row![
                    format!("{} = {}", value.key, value.value),
                    Cell::from(format!("# {}", value.origin)).dim()
                ]
            });
            page.table(&[], rows);
            let unset: Vec<_> = values
                .iter()
                .filter(|value| !is_set(value))
                .map(|value| value.key.as_str())
                .collect();
            page.lines((!unset.is_empty()).then(|| format!("# Not set: {}", unset.join(", "))));
        },
    )
}

fn check(context: &Context, file: Option<PathBuf>) -> Result<Reply> {
    let config = Config::load(
        &context.root()?,
        file.as_deref().or(context.shared.config.as_deref()),
    )?;
    context.reply(&json!({ "file": config.origin, "valid": true }), |page| {
        page.line(config.origin.as_ref().map_or(
            format!("There is no {}, so the defaults apply.", paths::CONFIG),
            |file| format!("{file} is valid."),
        ));
    })
}

fn import(context: &Context, scripts: &[PathBuf], destination: &Destination) -> Result<Reply> {
    let mut import = Import::default();
    for script in scripts {
        import.read(
            &script.to_string_lossy(),
            &super::input::text(script, config::MAX_FILE)?,
        );
    }
    import
        .not_understood
        .iter()
        .for_each(|line| context.progress.warn(&format!("not understood: {line}")));
    let names = text::join(scripts.iter().map(|script| script.display()), ", ");
    if import.draft().is_empty() {
        return Err(Error::failed(format!(
            "no setting with a literal value was found in {names}"
        ))
        .hint("on a host where it has run, `rdma-agent config capture` reads the result"));
    }
    let toml = import
        .draft()
        .to_toml(&text::printable(&format!("Read from {names}.")))?;
    Config::parse(&toml, Some("the imported configuration"))
        .err()
        .inspect(|error| context.progress.warn(&error.message));
    destination.deliver(
        context,
        &toml,
        &json!({ "config": toml, "not_understood": import.not_understood }),
    )
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        match self {
            Self::Show => show(context),
            Self::Check { file } => check(context, file),
            Self::Import {
                scripts,
                destination,
            } => import(context, &scripts, &destination),
            Self::Capture(destination) => {
                context.refuse_sysroot()?;
                let captured = capture::capture(&context.config(&Root::live())?)?;
                if !crate::sys::is_root() {
                    context
                        .progress
                        .warn("without root, congestion control and the RoCE traffic class may be left out");
                }
                destination.deliver(
                    context,
                    &captured.text,
                    &json!({ "config": captured.text, "unmanaged": captured.unmanaged }),
                )
            }
        }
    }
}
