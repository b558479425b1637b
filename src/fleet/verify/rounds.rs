//! Runs `rdma-agent verify` on every host over ssh: once for its rails, and once to ping.

use super::FleetProof;
use super::mesh::{self, Member};
use crate::agent::packets::{MAX_PEERS, Proof, RailState};
use crate::fleet::hostlist;
use crate::fleet::ssh::{self, Ssh, SshOptions};
use crate::sys;
use crate::types::{Progress, Result, text};
use serde::Deserialize;
use std::sync::atomic::{AtomicU64, Ordering};

/// Each rail pings three peers.
const MAX_RAILS: usize = MAX_PEERS / 3;
const NOT_INSTALLED: &str = "rdma-agent is not installed";
const TOO_OLD: &str = "its rdma-agent has no `verify`; upgrade it to 2.1 or later";

#[derive(Deserialize)]
struct Failure {
    message: String,
}

#[derive(Deserialize)]
struct ReceivedProof {
    error: Option<Failure>,
    #[serde(flatten)]
    proof: Proof,
}

/// The script prints its argument before the answer, so that a login banner is not taken for that.
fn script(arguments: &[String]) -> String {
    let arguments = text::join(arguments.iter().map(|word| text::shell_word(word)), " ");
    format!(
        "PATH=$PATH:/usr/bin:/usr/local/bin\n\
         echo \"$1\"\n\
         command -v rdma-agent >/dev/null || exit 127\n\
         rdma-agent verify --help >/dev/null 2>&1 </dev/null\n\
         [ $? != 2 ] || exit 126\n\
         exec rdma-agent verify --json {arguments} </dev/null\n"
    )
}

/// The error is the cause, without the host's name.
fn ask(ssh: &Ssh, host: &str, arguments: &[String]) -> Result<Proof, String> {
    let marker = format!("{:032x}", fastrand::u128(..));
    let output = ssh.run(host, &script(arguments), &marker)?;
    let Some((_, reply)) = output.stdout.split_once(&marker) else {
        return Err(ssh::why_no_reply(&output));
    };
    match output.code {
        Some(127) => return Err(NOT_INSTALLED.into()),
        Some(126) => return Err(TOO_OLD.into()),
        _ => {}
    }
    // A logout script may print more after the document.
    let mut documents = serde_json::Deserializer::from_str(reply).into_iter::<ReceivedProof>();
    let Some(Ok(answer)) = documents.next() else {
        return Err(ssh::why_no_reply(&output));
    };
    match answer.error {
        Some(error) => Err(text::printable(&error.message)),
        None => Ok(answer.proof),
    }
}

fn ask_each(
    ssh: &Ssh,
    questions: &[(&str, Vec<String>)],
    fanout: usize,
    label: &str,
    progress: &dyn Progress,
) -> Vec<Result<Proof, String>> {
    let (done, total) = (AtomicU64::new(0), questions.len() as u64);
    let answers = sys::in_parallel(questions, fanout, |(host, arguments)| {
        let answer = ask(ssh, host, arguments);
        let done = done.fetch_add(1, Ordering::Relaxed) + 1;
        progress.advance(
            &format!("{label}: {done} of {total} hosts"),
            done,
            Some(total),
        );
        answer
    });
    progress.finish();
    answers
}

fn member_of(name: &str, answer: Result<Proof, String>) -> Member {
    let mut member = Member {
        name: name.into(),
        ..Member::default()
    };
    match answer {
        Err(cause) => member.trouble = Some(cause),
        Ok(proof) => {
            let mut rails = proof.rails;
            rails.retain(|rail| rail.state != RailState::Spare);
            if rails.is_empty() {
                member.trouble = Some("no managed NIC has an address".into());
            } else if rails.len() > MAX_RAILS {
                member.trouble = Some(format!("it has more than {MAX_RAILS} rails"));
            } else {
                member.proof.rails = rails;
            }
        }
    }
    member
}

/// The arguments with which each member pings its peers.
fn peers_of_each(members: &[Member]) -> Vec<Vec<String>> {
    let mut arguments = vec![Vec::new(); members.len()];
    for rail in mesh::rails_of(members) {
        for (from, to) in rail.pairs(members) {
            let (sender, address) = (rail.ports[from], rail.ports[to].address(members));
            let nic = &sender.rail(members).nic;
            arguments[sender.host].extend(address.map(|address| format!("{address}%{nic}")));
        }
    }
    arguments
}

pub fn verify(
    names: &[String],
    options: &SshOptions,
    progress: &dyn Progress,
) -> Result<FleetProof> {
    let ssh = Ssh::new(options)?;
    let mut names = Vec::from_iter(names.iter().map(String::as_str));
    // Hosts with neighbouring names are likely to be on one switch.
    names.sort_by_cached_key(|name| hostlist::order(name));
    let questions = Vec::from_iter(names.iter().map(|name| (*name, vec!["--dry-run".into()])));
    let answers = ask_each(&ssh, &questions, options.fanout, "listing rails", progress);
    let mut members = Vec::new();
    for (name, answer) in names.iter().zip(answers) {
        members.push(member_of(name, answer));
    }

    let mut questions = Vec::new();
    for ((name, peers), member) in names.iter().zip(peers_of_each(&members)).zip(&members) {
        if member.trouble.is_none() {
            questions.push((*name, peers));
        }
    }
    let answers = ask_each(&ssh, &questions, options.fanout, "pinging", progress);
    let asked = members.iter_mut().filter(|member| member.trouble.is_none());
    for (member, answer) in asked.zip(answers) {
        match answer {
            // The rails stay as they were listed, since the peers were chosen by those.
            Ok(proof) => {
                member.trouble = proof.paths.iter().find_map(|path| path.error.clone());
                member.proof.paths = proof.paths;
                member.proof.untried = proof.untried;
            }
            Err(cause) => member.trouble = Some(cause),
        }
    }
    Ok(FleetProof::of(&members))
}
