//! The flags that every command shares, and the one way in which a command answers.
//! A command returns a `Reply`, and only `Reply::deliver` writes to stdout.

use super::page::{Detail, Page};
use super::terminal::{self, Terminal, Verbosity};
use crate::agent::change::InForce;
use crate::agent::config::Config;
use crate::installer::package::Manuals;
use crate::installer::repo::signed_config;
use crate::sys::{self, Root};
use crate::types::{Context as _, Error, Exit, Progress, Result};
use serde::Serialize;
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

/// The version of the JSON documents, which rises only if a key changes its meaning.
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
    /// Use this configuration file. `install` and `upgrade` copy it to /etc/rdma-agent, and also accept
    /// repo:NAME for a configuration from the signed repository
    #[arg(long, global = true, value_name = "FILE", display_order = 900)]
    pub config: Option<PathBuf>,
    /// Read an unpacked support bundle, or another copy of a host's files, instead of this host
    /// (read-only commands)
    #[arg(long, global = true, value_name = "DIR", display_order = 900)]
    pub sysroot: Option<PathBuf>,
    /// Print no progress and no warnings
    #[arg(short, long, global = true, display_order = 900)]
    pub quiet: bool,
    /// Print more detail
    #[arg(short, long, global = true, display_order = 900)]
    pub verbose: bool,
}

impl Shared {
    fn verbosity(&self) -> Verbosity {
        if self.quiet {
            Verbosity::Quiet
        } else if self.verbose {
            Verbosity::Verbose
        } else {
            Verbosity::Normal
        }
    }

    pub fn detail(&self) -> Detail {
        if self.verbose {
            Detail::Full
        } else {
            Detail::Brief
        }
    }
}

/// What every command is given.
pub struct Context {
    pub shared: Shared,
    pub progress: &'static dyn Progress,
    /// Renders the man page and the completions, which need the whole command line.
    pub manuals: fn() -> Result<Manuals>,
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
    let document = Document {
        schema: SCHEMA,
        content,
        error,
    };
    let text = serde_json::to_string_pretty(&document).cannot("encode the answer")?;
    Ok(text + "\n")
}

impl Context {
    pub fn new(shared: Shared, manuals: fn() -> Result<Manuals>) -> Self {
        let terminal = Terminal::new(shared.verbosity());
        Self {
            shared,
            // The service's threads use it until the program ends.
            progress: Box::leak(Box::new(terminal)),
            manuals,
        }
    }

    /// The host to read.
    pub fn root(&self) -> Result<Root> {
        match &self.shared.sysroot {
            Some(dir) => Root::captured(dir),
            None => Ok(Root::live()),
        }
    }

    /// The file that `--config` names, or else the configuration that is in force.
    pub fn config(&self, root: &Root) -> Result<Config> {
        let file = self.shared.config.as_deref();
        if file.and_then(signed_config::name_in).is_some() {
            return Err(
                Error::usage("this command takes --config FILE, not repo:NAME")
                    .hint("`config apply repo:NAME --dry-run` shows what it would change"),
            );
        }
        if file.is_some() {
            return Config::load(root, file);
        }
        let in_force = InForce::read(root)?;
        if let Some(difference) = in_force.difference() {
            self.progress.warn(&difference);
        }
        Ok(in_force.config)
    }

    /// For a command that writes, or that asks programs and servers.
    pub fn refuse_sysroot(&self) -> Result<()> {
        if self.shared.sysroot.is_some() {
            let error = Error::usage("--sysroot works only with commands that just read files");
            return Err(error.hint(
                "leave out --sysroot; to see what would change on this host, use --dry-run",
            ));
        }
        Ok(())
    }

    pub fn may_write(&self) -> bool {
        !self.shared.dry_run && sys::is_root()
    }

    /// The error that goes with a plan that was meant to be carried out, but lacks root.
    pub fn lack_of_root(&self) -> Option<Error> {
        if self.shared.dry_run || sys::is_root() {
            return None;
        }
        let error = Error::failed("nothing was changed, because that takes root");
        Some(error.hint("run the same command with sudo"))
    }

    /// Runs a job that the service, systemd or the package asks for.
    pub fn run_helper(&self, job: impl FnOnce(&dyn Progress) -> Result<()>) -> Result<Reply> {
        self.refuse_sysroot()?;
        if self.may_write() {
            job(self.progress)?;
        }
        self.reply_despite(self.lack_of_root(), &(), |_| ())
    }

    /// Answers with `content` under --json, and otherwise with the page that `draw` fills.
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

/// A command's whole answer.
pub struct Reply {
    /// This goes to stdout.
    text: String,
    /// This goes to stderr. With --json, an error is part of the text instead.
    error: Option<Error>,
    exit: Exit,
}

impl Reply {
    pub fn of_error(error: Error) -> Self {
        Self {
            text: String::new(),
            exit: error.exit,
            error: Some(error),
        }
    }

    pub fn of_error_as_json(error: Error) -> Self {
        let Ok(text) = document((), Some(&error)) else {
            return Self::of_error(error);
        };
        Self {
            text,
            error: None,
            exit: error.exit,
        }
    }

    /// Sets the exit code, unless an error has already set one.
    pub fn exiting(mut self, exit: Exit) -> Self {
        if self.exit == Exit::Done {
            self.exit = exit;
        }
        self
    }

    fn print_text(&self) -> io::Result<()> {
        let mut out = io::stdout().lock();
        out.write_all(self.text.as_bytes())?;
        out.flush()
    }

    pub fn deliver(self) -> Exit {
        let printed = self.print_text();
        if let Some(error) = &self.error {
            terminal::print_error(error);
        }
        // A closed pipe is the reader's choice, but a full disk loses the answer.
        if let Err(error) = printed
            && error.kind() != ErrorKind::BrokenPipe
        {
            terminal::print_error(&Error::failed(format!("cannot write the output: {error}")));
            return self.exiting(Exit::Failed).exit;
        }
        self.exit
    }
}
