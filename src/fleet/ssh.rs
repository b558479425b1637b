//! Runs a script on other hosts through the system's OpenSSH. It writes only a temporary file.

use crate::sys::files;
use crate::sys::process::{self, Output, Program};
use crate::types::{Context, Error, Exit, Result, Span};
use nix::unistd::getuid;
use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;

const MAX_OUTPUT: u64 = 1 << 20;
const MAX_CONFIG: u64 = 16 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// This many take about 20 s.
const MOST_TRIES: u32 = 12;

pub struct SshOptions {
    pub ssh_config: Option<PathBuf>,
    pub user: Option<String>,
    pub sudo: bool,
    pub fanout: usize,
    pub timeout: Span,
}

pub struct Ssh<'a> {
    options: &'a SshOptions,
    /// The ssh that reaches a jump host inherits `-F` and no `-o`, so our options go in a file.
    config: NamedTempFile,
}

/// ssh takes it from the user database, and not from HOME. A static binary cannot load that
/// database's modules, such as LDAP's, so another program is asked.
fn home_folder() -> Option<String> {
    let getent = Program::new("getent").args(["passwd", &getuid().to_string()]);
    getent
        .output()
        .ok()?
        .stdout
        .split(':')
        .nth(5)
        .map(Into::into)
}

/// The first value of an option counts, so ours stand before the user's.
fn config_text(options: &SshOptions) -> Result<Vec<u8>> {
    let seconds = options.timeout.0.as_secs().max(1);
    // Batch mode turns every prompt into a failure, also the one about an unknown host key.
    let mut text = format!("BatchMode yes\nConnectTimeout {seconds}\n");
    // It is copied, since `Include` refuses a file that is another user's, and `-F` does not.
    if let Some(file) = &options.ssh_config {
        let own = files::read(file, MAX_CONFIG).map_err(|error| error.with_exit(Exit::Usage))?;
        return Ok([text.into_bytes(), own].concat());
    }
    let home = home_folder().unwrap_or("~".into());
    text += &format!("Include \"{home}/.ssh/config\"\n");
    Ok((text + "Include /etc/ssh/ssh_config\n").into())
}

impl<'a> Ssh<'a> {
    /// Refuses what would make every connection fail in the same way.
    pub fn new(options: &'a SshOptions) -> Result<Self> {
        if process::find("ssh").is_none() {
            return Err(Error::failed("ssh is not installed").hint("install OpenSSH's client"));
        }
        let text = config_text(options)?;
        let mut config = NamedTempFile::new().cannot("make a temporary file")?;
        config.write_all(&text).cannot("write a temporary file")?;
        Ok(Self { options, config })
    }

    fn run_once(&self, host: &str, script: &str, argument: &str) -> Result<Output> {
        let mut ssh = Program::new("ssh").args(["-F".as_ref(), self.config.path().as_os_str()]);
        if let Some(user) = &self.options.user {
            ssh = ssh.args(["-l", user]);
        }
        let sudo = if self.options.sudo { "sudo -n " } else { "" };
        ssh.args(["-o", "ClearAllForwardings=yes"])
            .args(["-o", "RemoteCommand=none"])
            // The host gets no terminal, no X11 display and no access to our keys.
            .args(["-T", "-x", "-a"])
            .args(["--", host, &format!("{sudo}sh -s {argument}")])
            .input(script)
            .max_output(MAX_OUTPUT)
            .timeout(self.options.timeout.0)
            .output()
    }

    /// `argument` must be one plain word. The error is the cause, without the host's name.
    pub fn run(&self, host: &str, script: &str, argument: &str) -> Result<Output, String> {
        let started = Instant::now();
        let (mut tries, mut pause) = (1, FIRST_PAUSE);
        loop {
            let output = self
                .run_once(host, script, argument)
                .map_err(|error| error.message.replace("cannot run ssh: ", ""))?;
            let has_time = started.elapsed() + pause < self.options.timeout.0;
            if !was_turned_away(&output) || !has_time || tries == MOST_TRIES {
                return Ok(output);
            }
            std::thread::sleep(pause.mul_f64(0.5 + fastrand::f64()));
            (tries, pause) = (tries + 1, (pause * 2).min(LONGEST_PAUSE));
        }
    }
}

/// By default, sshd starts to drop new connections when ten have not logged in yet, and a jump
/// host gets one for every host. It drops them before its banner, so nothing has run.
fn was_turned_away(output: &Output) -> bool {
    // The first ssh that complains is the one that was dropped. The other only sees its proxy end.
    let is_dropped = |line: &str| {
        (line.contains("Connection closed by") || line.contains("Connection reset by"))
            && line.contains(" port ")
            && !line.contains(THROUGH_A_PROXY)
    };
    // Before 8.3, ssh says only this, with no address.
    let lines = || output.stderr.lines();
    let is_dropped_by_old_ssh = lines().all(|line| {
        line.contains("_exchange_identification: ")
            || line.starts_with("Warning: ")
            || line.trim().is_empty()
    }) && lines()
        .any(|line| line.contains("Connection closed by") || line.contains("Connection reset by"));
    output.code == Some(255)
        && output.stdout.is_empty()
        && (lines().any(is_dropped) || is_dropped_by_old_ssh)
}

#[test]
fn a_dropped_connection_is_retried_in_the_words_of_each_openssh() {
    let closed = "kex_exchange_identification: Connection closed by remote host\r\n";
    for (stderr, is_retried) in [
        (closed.repeat(2), true),
        (closed.replace("kex_", "ssh_"), true),
        (
            "ssh_exchange_identification: read: Connection reset by peer\r\n".into(),
            true,
        ),
        (
            format!("{closed}Connection closed by 10.0.0.1 port 22\r\n"),
            true,
        ),
        (
            format!("channel 0: open failed: connect failed: Connection refused\r\n{closed}"),
            false,
        ),
        (format!("Host key verification failed.\r\n{closed}"), false),
        (String::new(), false),
    ] {
        let output = Output {
            code: Some(255),
            stdout: String::new(),
            stderr,
        };
        assert_eq!(was_turned_away(&output), is_retried, "{}", output.stderr);
    }
}

/// How ssh names its peer when another program carries the connection.
const THROUGH_A_PROXY: &str = "UNKNOWN port 65535";

const CAUSES: [(&str, &str); 12] = [
    (
        "REMOTE HOST IDENTIFICATION HAS CHANGED",
        "its host key has changed",
    ),
    ("Host key verification failed", "its host key is not known"),
    ("Permission denied (", "it refused the login"),
    ("Connection refused", "it refused the connection"),
    ("Could not resolve hostname", "its name does not resolve"),
    ("Name or service not known", "its name does not resolve"),
    ("timed out", "the connection timed out"),
    ("No route to host", "there is no route to it"),
    ("Network is unreachable", "there is no route to it"),
    ("Connection closed by", "it closed the connection"),
    ("a password is required", "sudo wants a password"),
    ("sudo: command not found", "it has no sudo"),
];

/// The cause in what ssh or sudo said. It leaves out the host's name and address, so that hosts
/// with one cause are listed together.
pub(super) fn cause_of_failure(said: &str) -> Option<String> {
    let (words, cause) = CAUSES.iter().find(|(words, _)| said.contains(words))?;
    // A jump host that was reached says `open failed` about the host behind it.
    let is_the_jump_hosts = said.contains(THROUGH_A_PROXY)
        && !said.contains("open failed")
        && !said
            .lines()
            .any(|line| line.contains(words) && line.contains(THROUGH_A_PROXY))
        && !said.contains("during banner exchange");
    if is_the_jump_hosts {
        return Some(format!("its jump host failed: {cause}"));
    }
    Some((*cause).into())
}

/// Why a script's answer is not in this output.
pub(super) fn why_no_reply(output: &Output) -> String {
    cause_of_failure(&output.stderr).unwrap_or(format!("no reply: {}", output.complaint()))
}
