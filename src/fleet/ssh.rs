//! Asks every host through the system's OpenSSH, with one connection each.

use super::reply::Reply;
use super::verdict::Judge;
use super::{Host, PROBE};
use crate::sys::process::{self, Output, Program};
use crate::sys::{self, files};
use crate::types::{Error, Progress, Result, Span, Version};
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
    // Batch mode turns every prompt into a failure, also the one about an unknown host key.
    let settings = [
        "BatchMode=yes",
        "ClearAllForwardings=yes",
        "RemoteCommand=none",
        &format!("ConnectTimeout={}", options.timeout.0.as_secs().max(1)),
    ];
    Program::new("ssh")
        .args(
            options
                .ssh_config
                .iter()
                .flat_map(|file| ["-F".as_ref(), file.as_os_str()]),
        )
        .args(options.user.iter().flat_map(|user| ["-l", user]))
        .args(settings.iter().flat_map(|setting| ["-o", setting]))
        .args([
            "-T",
            "-x",
            "-a",
            "--",
            host,
            &format!(
                "{}sh -s {nonce}",
                if options.sudo { "sudo -n " } else { "" }
            ),
        ])
        .input(PROBE)
        .max_output(MAX_OUTPUT)
        .timeout(options.timeout.0)
        .output()
}

/// Without the host's own name and address, so that hosts with one cause are listed together.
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

pub fn ask(
    hosts: &[String],
    target: Version,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Vec<Host>> {
    process::find("ssh")
        .ok_or_else(|| Error::failed("ssh is not installed").hint("install OpenSSH's client"))?;
    options
        .ssh_config
        .as_ref()
        .map(files::open)
        .transpose()
        .map_err(|error| error.with_exit(crate::types::Exit::Usage))?;
    // A banner cannot know it, so it cannot pass for the reply.
    let nonce = format!("{:032x}", fastrand::u128(..));
    let tally = Mutex::new((Judge::new(target), 0, 0));
    let asked = sys::in_parallel(hosts, options.fanout, |host| {
        let output = run_probe(host, &nonce, options);
        let (judge, done, unknown) = &mut *tally.lock().unwrap_or_else(PoisonError::into_inner);
        let answer = match &output {
            Err(error) => Host::unknown(host, error.message.trim_start_matches("cannot run ssh: ")),
            Ok(output) => match output
                .stdout
                .lines()
                .filter_map(Reply::find)
                .find(|(_, reply)| reply.get("nonce") == Some(&nonce))
            {
                Some((_, reply)) => judge.judge(host, reply),
                None => Host::unknown(
                    host,
                    &cause_of_failure(&output.stderr)
                        .map_or_else(|| format!("no reply: {}", output.complaint()), Into::into),
                ),
            },
        };
        (*done, *unknown) = (
            *done + 1,
            *unknown + u64::from(answer.verdict == super::Verdict::Unknown),
        );
        progress.advance(
            &format!("{done} of {} hosts, {unknown} unknown", hosts.len()),
            *done,
            Some(hosts.len() as u64),
        );
        answer
    });
    progress.finish();
    Ok(asked)
}
