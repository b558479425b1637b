//! The flags that every command shares, and the one way that a command answers.

use super::page::Page;
use super::terminal::{self, Terminal};
use crate::config::Config;
use crate::sys::{self, Root};
use crate::types::{Context as _, Error, Exit, Progress, Result};
use serde::Serialize;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

const SCHEMA: u32 = 1;

#[derive(clap::Args)]
#[command(next_help_heading = "Shared options")]
pub struct Shared {
    /// Print one JSON document, errors included
    #[arg(long, global = true, display_order = 900)]
    pub json: bool,
    /// Show the plan and change nothing
    #[arg(long, global = true, display_order = 900)]
    pub dry_run: bool,
    /// Use this configuration; `install` and `upgrade` copy it to /etc/rdma-agent
    #[arg(long, global = true, value_name = "FILE", display_order = 900)]
    pub config: Option<PathBuf>,
    /// Inspect a captured tree instead of this host (read-only commands)
    #[arg(long, global = true, value_name = "DIR", display_order = 900)]
    pub sysroot: Option<PathBuf>,
    /// Print no progress and no warnings
    #[arg(short, long, global = true, display_order = 900)]
    pub quiet: bool,
    /// Print more detail
    #[arg(short, long, global = true, display_order = 900)]
    pub verbose: bool,
}

pub struct Context {
    pub shared: Shared,
    pub progress: &'static dyn Progress,
}

#[derive(Serialize)]
struct Document<'a, T> {
    schema: u32,
    #[serde(flatten)]
    content: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
}

fn document(content: impl Serialize, error: Option<&Error>) -> Result<String> {
    serde_json::to_string_pretty(&Document {
        schema: SCHEMA,
        content,
        error,
    })
    .map(|text| text + "\n")
    .cannot("encode the answer")
}

impl Context {
    pub fn new(shared: Shared) -> Self {
        Self {
            progress: Box::leak(Box::new(Terminal::new(shared.quiet, shared.verbose))),
            shared,
        }
    }

    /// The host to read.
    pub fn root(&self) -> Result<Root> {
        self.shared
            .sysroot
            .as_deref()
            .map_or_else(|| Ok(Root::live()), Root::captured)
    }

    pub fn config(&self, root: &Root) -> Result<Config> {
        Config::load(root, self.shared.config.as_deref())
    }

    /// For a command that writes, or that asks programs and servers.
    pub fn refuse_sysroot(&self) -> Result<()> {
        match self.shared.sysroot {
            None => Ok(()),
            Some(_) => Err(
                Error::usage("--sysroot works only with commands that just read files")
                    .hint("leave it out; --dry-run shows a plan"),
            ),
        }
    }

    pub fn may_write(&self) -> bool {
        !self.shared.dry_run && sys::is_root()
    }

    /// What to add to a plan that was meant to be carried out.
    pub fn lack_of_root(&self) -> Option<Error> {
        (!self.shared.dry_run && !sys::is_root()).then(|| {
            Error::failed("nothing was changed, because that takes root")
                .hint("run the same command with sudo")
        })
    }

    /// `content` with --json, and otherwise what `draw` makes of it.
    pub fn reply(&self, content: &impl Serialize, draw: impl FnOnce(&mut Page)) -> Result<Reply> {
        self.reply_despite(None, content, draw)
    }

    /// An answer that comes with a failure.
    pub fn reply_despite(
        &self,
        error: Option<Error>,
        content: &impl Serialize,
        draw: impl FnOnce(&mut Page),
    ) -> Result<Reply> {
        let exit = error.as_ref().map_or(Exit::Done, |error| error.exit);
        if self.shared.json {
            return Ok(Reply {
                text: document(content, error.as_ref())?,
                error: None,
                exit,
            });
        }
        let mut page = Page::default();
        draw(&mut page);
        Ok(Reply {
            text: page.into_text(),
            error,
            exit,
        })
    }
}

pub struct Reply {
    text: String,
    error: Option<Error>,
    exit: Exit,
}

impl Reply {
    pub fn of_error(error: Error, as_json: bool) -> Self {
        let text = as_json.then(|| document((), Some(&error)).ok()).flatten();
        Self {
            exit: error.exit,
            error: text.is_none().then_some(error),
            text: text.unwrap_or_default(),
        }
    }

    /// An error's own exit code stands.
    pub fn exiting(self, exit: Exit) -> Self {
        Self {
            exit: if self.exit == Exit::Done {
                exit
            } else {
                self.exit
            },
            ..self
        }
    }

    pub fn deliver(self) -> Exit {
        let mut out = std::io::stdout().lock();
        let written = out
            .write_all(self.text.as_bytes())
            .and_then(|()| out.flush());
        self.error.iter().for_each(terminal::print_error);
        match written {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                terminal::print_error(&Error::failed(format!("cannot write the output: {error}")));
                self.exiting(Exit::Failed).exit
            }
            _ => self.exit,
        }
    }
}
