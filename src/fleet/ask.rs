//! Runs the probe on every host, with one connection each, and judges the replies.

use super::Target;
use super::judge::Judge;
use super::reply::{PROBE, ProbeReply};
use super::ssh::{self, Ssh, SshOptions};
use super::{Host, HostVerdict};
use crate::sys::{self, process::Output};
use crate::types::{Progress, Result};
use std::sync::{Mutex, PoisonError};

fn judge_output(judge: &mut Judge, host: &str, nonce: &str, output: &Output) -> Host {
    for line in output.stdout.lines() {
        if let Some((_, reply)) = ProbeReply::find(line)
            && reply.get("nonce") == Some(nonce)
        {
            return judge.judge(host, reply);
        }
    }
    Host::unknown(host, &ssh::why_no_reply(output))
}

/// What the threads that ask hosts share.
struct SharedCounts {
    judge: Judge,
    done: u64,
    unknown: u64,
}

pub fn ask(
    hosts: &[String],
    target: Target,
    options: &SshOptions,
    progress: &dyn Progress,
) -> Result<Vec<Host>> {
    let ssh = Ssh::new(options)?;
    // The probe repeats this. A login banner cannot know it, so it cannot pass for the reply.
    let nonce = format!("{:032x}", fastrand::u128(..));
    let total = hosts.len() as u64;
    let tally = Mutex::new(SharedCounts {
        judge: Judge::new(target),
        done: 0,
        unknown: 0,
    });
    let asked = sys::in_parallel(hosts, options.fanout, |name| {
        let output = ssh.run(name, &PROBE, &nonce);
        let mut tally = tally.lock().unwrap_or_else(PoisonError::into_inner);
        let host = match output {
            Ok(output) => judge_output(&mut tally.judge, name, &nonce, &output),
            Err(cause) => Host::unknown(name, &cause),
        };
        tally.done += 1;
        if host.verdict == HostVerdict::Unknown {
            tally.unknown += 1;
        }
        let label = format!("{} of {total} hosts, {} unknown", tally.done, tally.unknown);
        progress.advance(&label, tally.done, Some(total));
        host
    });
    progress.finish();
    Ok(asked)
}
