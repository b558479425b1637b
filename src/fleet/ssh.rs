//! Runs the probe on every host through the system's OpenSSH, with one connection each.

use super::judge::Judge;
use super::reply::{PROBE, Reply};
use super::{Host, Verdict};
use crate::sys::process::{self, Output, Program};
use crate::sys::{self, files};
use crate::types::{Error, Exit, Progress, Result, Span, Version};
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

const MAX_OUTPUT: u64 = 1 << 20;

pub struct Options {
    pub ssh_config: Option<PathBuf>,
    pub user: Option<String>,
    pub sudo: bool,
    pub fanout: usize,
    pub timeout: Span,
}

fn run_probe(host: &str, nonce: &str, options: &Options) -> Result<Output> {
    let mut ssh = Program::new("ssh");
    if let Some(file) = &options.ssh_config {
        ssh = ssh.args(["-F".as_ref(), file.as_os_str()]);
    }
    if let Some(user) = &options.user {
        ssh = ssh.args(["-l", user]);
    }
    let connect_timeout = format!("ConnectTimeout={}", options.timeout.0.as_secs().max(1));
    let sudo = if options.sudo { "sudo -n " } else { "" };
    // Batch mode turns every prompt into a failure, also the one about an unknown host key.
    ssh.args(["-o", "BatchMode=yes"])
        .args(["-o", "ClearAllForwardings=yes"])
        .args(["-o", "RemoteCommand=none"])
        .args(["-o", &connect_timeout])
        // The host gets no terminal, no X11 display and no access to our keys.
        .args(["-T", "-x", "-a"])
        .args(["--", host, &format!("{sudo}sh -s {nonce}")])
        .input(PROBE)
        .max_output(MAX_OUTPUT)
        .timeout(options.timeout.0)
        .output()
}

/// The cause in what ssh or sudo said. It leaves out the host's name and address, so that hosts
/// with one cause are listed together.
pub(super) fn cause_of_failure(said: &str) -> Option<&'static str> {
    const CAUSES: [(&str, &str); 11] = [
        (
            "REMOTE HOST IDENTIFICATION HAS CHANGED",
            "its host key has changed",
        ),
        ("Host key verification failed", "its host key is not known"),
        ("Permission denied (", "it refused the login"),
        ("Connection refused", "it refused the connection"),
        ("Could not resolve hostname", "its name does not resolve"),
        ("timed out", "the connection timed out"),
        ("No route to host", "there is no route to it"),
        ("Network is unreachable", "there is no route to it"),
        ("Connection closed by", "it closed the connection"),
        ("a password is required", "sudo wants a password"),
        ("sudo: command not found", "it has no sudo"),
    ];
    CAUSES
        .iter()
        .find(|(words, _)| said.contains(words))
        .map(|(_, cause)| *cause)
}

fn judge_output(judge: &mut Judge, host: &str, nonce: &str, output: &Output) -> Host {
    for line in output.stdout.lines() {
        if let Some((_, reply)) = Reply::find(line)
            && reply.get("nonce") == Some(nonce)
        {
            return judge.judge(host, reply);
        }
    }
    match cause_of_failure(&output.stderr) {
        Some(cause) => Host::unknown(host, cause),
        None => Host::unknown(host, &format!("no reply: {}", output.complaint())),
    }
}

/// Refuses what would make every connection fail in the same way.
fn check_prerequisites(options: &Options) -> Result<()> {
    if process::find("ssh").is_none() {
        return Err(Error::failed("ssh is not installed").hint("install OpenSSH's client"));
    }
    if let Some(file) = &options.ssh_config {
        files::open(file).map_err(|error| error.with_exit(Exit::Usage))?;
    }
    Ok(())
}

/// What the threads that ask hosts share.
struct Tally {
    judge: Judge,
    done: u64,
    unknown: u64,
}

pub fn ask(
    hosts: &[String],
    target: Version,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Vec<Host>> {
    check_prerequisites(options)?;
    // The probe repeats this. A login banner cannot know it, so it cannot pass for the reply.
    let nonce = format!("{:032x}", fastrand::u128(..));
    let total = hosts.len() as u64;
    let tally = Mutex::new(Tally {
        judge: Judge::new(target),
        done: 0,
        unknown: 0,
    });
    let asked = sys::in_parallel(hosts, options.fanout, |name| {
        let output = run_probe(name, &nonce, options);
        let mut tally = tally.lock().unwrap_or_else(PoisonError::into_inner);
        let host = match output {
            Ok(output) => judge_output(&mut tally.judge, name, &nonce, &output),
            Err(error) => Host::unknown(name, error.message.trim_start_matches("cannot run ssh: ")),
        };
        tally.done += 1;
        if host.verdict == Verdict::Unknown {
            tally.unknown += 1;
        }
        let label = format!("{} of {total} hosts, {} unknown", tally.done, tally.unknown);
        progress.advance(&label, tally.done, Some(total));
        host
    });
    progress.finish();
    Ok(asked)
}
