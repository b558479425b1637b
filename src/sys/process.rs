//! Runs other programs, with a deadline, a limit on their output, and no terminal.

use super::files;
use crate::types::{Context, Error, Result, Span};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::{fs::FileExt, fs::PermissionsExt, process::CommandExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use wait_timeout::ChildExt;

const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_OUTPUT: u64 = 32 << 20;

/// How often the size of a running program's output is checked.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// How much of a failed program's output goes into an error.
const COMPLAINT_LINES: usize = 8;
const COMPLAINT_CHARACTERS: usize = 1000;

/// The caller's absolute PATH entries, then the system's, since cloud-init may give none.
fn search_path() -> OsString {
    let mut path = std::env::var_os("PATH").unwrap_or_default();
    path.push(format!(":{SYSTEM_PATH}"));
    let absolute = std::env::split_paths(&path).filter(|dir| dir.is_absolute());
    std::env::join_paths(absolute).unwrap_or(SYSTEM_PATH.into())
}

/// Where a program is installed. An absolute path is only checked.
pub fn find(program: impl AsRef<Path>) -> Option<PathBuf> {
    std::env::split_paths(&search_path())
        .map(|dir| dir.join(&program))
        .find(|path| is_executable(path))
}

fn is_executable(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[derive(Debug)]
pub struct Output {
    /// The exit status, or `None` if a signal ended the program.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    /// The last few lines that the program said, or else how it ended.
    pub fn last_lines(&self) -> Vec<String> {
        let said = if self.stderr.trim().is_empty() {
            &self.stdout
        } else {
            &self.stderr
        };
        let lines: Vec<_> = said
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .collect();
        if lines.is_empty() {
            return vec![match self.code {
                Some(code) => format!("exit status {code}"),
                None => "killed by a signal".into(),
            }];
        }
        let last = &lines[lines.len().saturating_sub(COMPLAINT_LINES)..];
        last.iter()
            .map(|line| format!("{line:.COMPLAINT_CHARACTERS$}"))
            .collect()
    }

    /// The same on one line.
    pub fn complaint(&self) -> String {
        format!("{:.COMPLAINT_CHARACTERS$}", self.last_lines().join("; "))
    }
}

/// A program that is about to be run. If it is not installed, running it says so.
pub struct Program {
    name: String,
    path: Option<PathBuf>,
    args: Vec<OsString>,
    env: Vec<(String, String)>,
    timeout: Duration,
    grace: Duration,
    input: String,
    max_output: u64,
}

impl Program {
    pub fn new(name: impl AsRef<Path>) -> Self {
        Self {
            name: name.as_ref().display().to_string(),
            path: find(&name),
            args: Vec::new(),
            env: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            grace: Duration::ZERO,
            input: String::new(),
            max_output: MAX_OUTPUT,
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        for arg in args {
            self.args.push(arg.as_ref().into());
        }
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// The program is killed if it takes longer.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// At the timeout the program gets SIGTERM, and this long to end before it is killed.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// What the program reads on its standard input.
    pub fn input(self, input: &str) -> Self {
        Self {
            input: input.into(),
            ..self
        }
    }

    /// The program is killed if it prints more bytes.
    pub fn max_output(self, max_output: u64) -> Self {
        Self { max_output, ..self }
    }

    /// Starts the program, and does not wait for it.
    pub fn detach(self) -> Result<Child> {
        self.command()?
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .cannot(format_args!("start {}", self.name))
    }

    /// Runs the program to its end. A bad exit status is not an error here.
    pub fn output(self) -> Result<Output> {
        self.run_and_capture(self.command()?)
            .cannot(format_args!("run {}", self.name))
    }

    /// Runs the program, and returns its standard output if it succeeds.
    pub fn run(self) -> Result<String> {
        let name = self.name.clone();
        let output = self.output()?;
        if !output.succeeded() {
            let complaint = output.complaint();
            return Err(Error::failed(format!("{name} failed: {complaint}")));
        }
        Ok(output.stdout)
    }

    fn command(&self) -> Result<Command> {
        let Some(path) = &self.path else {
            return Err(Error::failed(format!("{} is not installed", self.name)));
        };
        let mut command = Command::new(path);
        command.args(&self.args).envs(self.env.iter().cloned());
        // In a process group of its own, it does not get the signals that are meant for us.
        command.process_group(0);
        Ok(command)
    }

    fn run_and_capture(&self, mut command: Command) -> io::Result<Output> {
        // A pipe would break when we are killed. Files in memory let dpkg finish its work.
        let stdin = memory_file()?;
        let stdout = memory_file()?;
        let stderr = memory_file()?;
        stdin.write_all_at(self.input.as_bytes(), 0)?;
        let mut child = command
            .env("PATH", search_path())
            .env("LC_ALL", "C")
            .env_remove("NOTIFY_SOCKET")
            .stdin(stdin)
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()?;

        let started = Instant::now();
        loop {
            let time_left = self.timeout.saturating_sub(started.elapsed());
            if let Some(status) = child.wait_timeout(time_left.min(WATCH_INTERVAL))? {
                // The first part of an answer must not pass for the whole.
                if stdout.metadata()?.len() + stderr.metadata()?.len() > self.max_output {
                    return Err(io::Error::other("its output is longer than the limit"));
                }
                return Ok(Output {
                    code: status.code(),
                    stdout: read_back(stdout)?,
                    stderr: read_back(stderr)?,
                });
            }
            if stdout.metadata()?.len() + stderr.metadata()?.len() > self.max_output {
                kill_group(child)?;
                return Err(io::Error::other("its output does not end"));
            }
            if started.elapsed() >= self.timeout {
                let _ = killpg(group_of(&child), Signal::SIGTERM);
                if self.grace.is_zero() || child.wait_timeout(self.grace)?.is_none() {
                    kill_group(child)?;
                }
                let message = format!("no answer within {}", Span(self.timeout));
                return Err(io::Error::new(io::ErrorKind::TimedOut, message));
            }
        }
    }
}

/// Runs a shell command that the operator has named. It keeps the terminal and has no deadline,
/// since it may ask for a PIN. Returns its standard output.
pub fn run_for_operator(command: &str, input: &[u8], max_output: u64) -> io::Result<Vec<u8>> {
    let stdin = memory_file()?;
    stdin.write_all_at(input, 0)?;
    let mut child = Command::new("/bin/sh")
        .args(["-c", command])
        .stdin(stdin)
        .stdout(Stdio::piped())
        .spawn()?;
    let output = child
        .stdout
        .take()
        .map(|pipe| files::read_limited(pipe, max_output));
    match (output, child.wait()?) {
        (Some(Ok(_)) | None, status) if !status.success() => {
            Err(io::Error::other(format!("it ended with {status}")))
        }
        (output, _) => output.unwrap_or(Ok(Vec::new())),
    }
}

fn group_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

fn kill_group(mut child: Child) -> io::Result<()> {
    let _ = killpg(group_of(&child), Signal::SIGKILL);
    // A tool that is stuck in the kernel outlives even SIGKILL, so another thread waits for it.
    std::thread::Builder::new().spawn(move || child.wait())?;
    Ok(())
}

/// Starts this program again, with our own output and process group, so that it logs and ends with the service.
pub fn start_helper(arguments: &[&str]) -> Result<Child> {
    Command::new("/proc/self/exe")
        .arg0(crate::types::paths::PACKAGE)
        .args(arguments)
        .env_remove("NOTIFY_SOCKET")
        .spawn()
        .cannot("start a helper")
}

fn memory_file() -> io::Result<File> {
    Ok(memfd_create("output", MFdFlags::MFD_CLOEXEC)?.into())
}

fn read_back(mut file: File) -> io::Result<String> {
    file.rewind()?;
    let bytes = files::read_limited(file.take(MAX_OUTPUT), MAX_OUTPUT)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
