//! Child processes, with a deadline and without a terminal.

use super::files;
use crate::types::{Context, Error, Result, Span};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::{fs::FileExt, fs::PermissionsExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use wait_timeout::ChildExt;

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const MAX_OUTPUT: u64 = 32 << 20;
const FLOOD_WATCH: Duration = Duration::from_millis(100);

/// The caller's absolute PATH entries, then the system's, since cloud-init may give none.
fn search_path() -> OsString {
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.push(format!(":{SYSTEM_PATH}"));
    std::env::join_paths(std::env::split_paths(&path).filter(|dir| dir.is_absolute()))
        .unwrap_or(SYSTEM_PATH.into())
}

pub fn find(program: impl AsRef<Path>) -> Option<PathBuf> {
    let runnable = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(&search_path())
        .map(|dir| dir.join(&program))
        .find(runnable)
}

#[derive(Debug)]
pub struct Output {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// The last few lines that the program said, on one line.
    pub fn complaint(&self) -> String {
        let text = if self.stderr.trim().is_empty() {
            &self.stdout
        } else {
            &self.stderr
        };
        let lines: Vec<_> = text
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        match (lines[lines.len().saturating_sub(6)..].join("; "), self.code) {
            (said, _) if !said.is_empty() => said.chars().take(1000).collect(),
            (_, Some(code)) => format!("exit status {code}"),
            (_, None) => "killed by a signal".into(),
        }
    }
}

pub struct Program {
    name: String,
    command: Option<Command>,
    timeout: Duration,
    input: &'static str,
    max_output: u64,
}

impl Program {
    pub fn new(name: impl AsRef<Path>) -> Self {
        let command = find(&name).map(Command::new);
        Self {
            name: name.as_ref().display().to_string(),
            command,
            timeout: Duration::from_secs(120),
            input: "",
            max_output: MAX_OUTPUT,
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.as_mut().map(|command| command.args(args));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command
            .as_mut()
            .map(|command| command.env(name, value));
        self
    }

    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub fn input(self, input: &'static str) -> Self {
        Self { input, ..self }
    }

    /// A program that prints more is killed.
    pub fn max_output(self, max_output: u64) -> Self {
        Self { max_output, ..self }
    }

    /// Starts it in a process group of its own, and does not wait.
    pub fn detach(self) -> Result<()> {
        let mut command = self
            .command
            .ok_or_else(|| Error::failed(format!("{} is not installed", self.name)))?;
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0);
        command
            .spawn()
            .map(drop)
            .cannot(format_args!("start {}", self.name))
    }

    /// Runs to the end, whatever its exit status.
    pub fn output(self) -> Result<Output> {
        let Self {
            name,
            command,
            timeout,
            input,
            max_output,
        } = self;
        let mut command =
            command.ok_or_else(|| Error::failed(format!("{name} is not installed")))?;
        let mut attempt = || {
            // Memory files and its own process group let dpkg finish after we are killed or hung up on.
            let capture = || memfd_create("output", MFdFlags::MFD_CLOEXEC).map(File::from);
            let (stdin, stdout, stderr) = (capture()?, capture()?, capture()?);
            stdin.write_all_at(input.as_bytes(), 0)?;
            command
                .env("PATH", search_path())
                .env("LC_ALL", "C")
                .env_remove("NOTIFY_SOCKET");
            command
                .stdin(stdin)
                .stdout(stdout.try_clone()?)
                .stderr(stderr.try_clone()?);
            let mut child = command.process_group(0).spawn()?;
            let started = Instant::now();
            let failure = loop {
                if let Some(status) = child
                    .wait_timeout(timeout.saturating_sub(started.elapsed()).min(FLOOD_WATCH))?
                {
                    return Ok(Output {
                        code: status.code(),
                        stdout: captured(stdout)?,
                        stderr: captured(stderr)?,
                    });
                } else if stdout.metadata()?.len() + stderr.metadata()?.len() > max_output {
                    break io::Error::other("its output does not end");
                } else if started.elapsed() >= timeout {
                    break io::Error::new(
                        io::ErrorKind::TimedOut,
                        format!("no answer within {}", Span(timeout)),
                    );
                }
            };
            let _ = killpg(
                nix::unistd::Pid::from_raw(child.id().cast_signed()),
                Signal::SIGKILL,
            );
            // A tool stuck in the kernel outlives even SIGKILL.
            std::thread::Builder::new().spawn(move || child.wait())?;
            Err(failure)
        };
        attempt().cannot(format_args!("run {name}"))
    }

    /// Its standard output, if it succeeds.
    pub fn run(self) -> Result<String> {
        let name = self.name.clone();
        let output = self.output()?;
        if output.succeeded() {
            Ok(output.stdout)
        } else {
            Err(Error::failed(format!(
                "{name} failed: {}",
                output.complaint()
            )))
        }
    }
}

fn captured(mut file: File) -> io::Result<String> {
    file.rewind()?;
    Ok(
        String::from_utf8_lossy(&files::read_limited(file.take(MAX_OUTPUT), MAX_OUTPUT)?)
            .into_owned(),
    )
}
