//! Reads the probe's replies out of what ClusterShell, pdsh, Ansible or srun collected.
//!
//! A host goes by the collector's label for it, which the host cannot choose. Only where there is
//! no label does it go by the name in its reply.

use super::Target;
use super::hostlist::{Expander, Mention};
use super::judge::Judge;
use super::reply::{self, ProbeReply};
use super::{Host, hostlist, ssh};
use crate::sys::decode;
use crate::types::{Error, Result};
use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::Arc;

const NO_REPLY: &str = "no reply";
/// One line of clush's may list every second host of a million.
const MAX_LINE: usize = 8 << 20;
/// `clush -b` writes a host's name between two such lines, and then its output.
const RULE: &str = "-----";
const ANSIBLE_OUTCOMES: [&str; 4] = ["CHANGED", "SUCCESS", "FAILED", "UNREACHABLE"];
const PLAYBOOK_OUTCOMES: [&str; 3] = ["ok: [", "changed: [", "fatal: ["];

pub struct Collection {
    judge: Judge,
    replies: Vec<Host>,
    /// What is known about each host that has been named.
    standings: HashMap<String, Standing>,
    expander: Expander,
    /// The first reason why the input cannot be reported in full. The rest of it is skipped.
    refusal: Option<Error>,
    /// The host whose output follows, in the blocks that Ansible and `clush -b` print.
    heading: Option<String>,
}

enum Standing {
    /// Its place among the replies.
    Replied(usize),
    /// The most telling complaint about it, and how many hosts were named before it.
    Failed(Arc<str>, usize),
}

/// Where a line stands in relation to the rules around a heading of `clush -b`.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    Outside,
    AfterFirstRule,
    BeforeSecondRule,
}

impl Position {
    fn after(self, line: &str) -> Self {
        match (self, line.starts_with(RULE)) {
            (Self::Outside, true) => Self::AfterFirstRule,
            (Self::Outside, false) | (_, true) => Self::Outside,
            (_, false) => Self::BeforeSecondRule,
        }
    }
}

/// The word, if it can be a host's label. srun labels lines with a task number instead.
fn as_label(word: &str) -> Option<&str> {
    let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
    if is_number || !hostlist::is_host_name(word) {
        return None;
    }
    Some(word)
}

/// The host in `HOST | CHANGED | rc=0 >>`, or in a playbook's `ok: [HOST] => {`.
fn ansible_label(line: &str) -> Option<&str> {
    if let Some((host, rest)) = line.split_once(" | ")
        && ANSIBLE_OUTCOMES
            .iter()
            .any(|outcome| rest.starts_with(outcome))
    {
        return as_label(host);
    }
    let rest = PLAYBOOK_OUTCOMES
        .iter()
        .find_map(|outcome| line.strip_prefix(outcome))?;
    let (host, _) = rest.split_once(']')?;
    as_label(host)
}

fn ansible_outcome(line: &str) -> &str {
    match line.split_once(" | ") {
        Some((_, outcome)) => outcome.trim_end_matches([' ', '{', '=', '>']),
        None => line,
    }
}

/// The host in what a collector has put before a reply.
fn label_in(prefix: &str) -> Option<&str> {
    if let Some(host) = ansible_label(prefix) {
        return Some(host);
    }
    let (host, _) = prefix.split_once(": ")?;
    as_label(host)
}

/// The hosts and the complaint in a line that the collector wrote, or passed on from ssh.
fn complaint(line: &str) -> Option<(&str, &str)> {
    let (speaker, rest) = line.split_once(": ")?;
    if speaker == "clush" {
        // It counts the hosts: `clush: gpu[1-2] (2): exited with exit code 1`.
        let (hosts, said) = rest.split_once(": ")?;
        if said.starts_with("exited") || said.contains("timeout") {
            return Some((hosts.split(' ').next()?, said));
        }
    } else if speaker == "srun" {
        let (hosts, said) = rest.strip_prefix("error: ")?.split_once(": ")?;
        if said.starts_with("task") && !hosts.contains(' ') {
            return Some((hosts, said));
        }
    } else if speaker.starts_with("pdsh@") {
        return rest
            .split_once(": ")
            .filter(|(host, _)| !host.contains(' '));
    } else if speaker != "ssh" && ssh::cause_of_failure(rest).is_some() {
        return Some((as_label(speaker)?, rest));
    }
    None
}

/// Whether the line is so long that the complaint after its hosts has been cut off.
fn is_cut_list_of_hosts(line: &str) -> bool {
    line.len() >= MAX_LINE && (line.starts_with("clush: ") || line.starts_with("srun: error: "))
}

fn without_colours(line: &str) -> Cow<'_, str> {
    // Few lines have any, and this test is much quicker than the removal.
    if !line.contains('\x1b') {
        return line.into();
    }
    console::strip_ansi_codes(line)
}

impl Collection {
    pub fn new(target: Target) -> Self {
        Self {
            judge: Judge::new(target),
            replies: Vec::new(),
            standings: HashMap::new(),
            expander: Expander::default(),
            refusal: None,
            heading: None,
        }
    }

    /// Keeps the first complaint about each host, unless a later one is the first to name a cause.
    fn note_failure(&mut self, hosts: &str, said: &str) -> Result<()> {
        let cause = ssh::cause_of_failure(said);
        let names_a_cause = cause.is_some();
        let complaint = cause.unwrap_or_else(|| format!("{NO_REPLY}: {said:.300}"));
        let complaint = Arc::from(reply::excerpt(&complaint));
        let standings = &mut self.standings;
        self.expander.expand(hosts, &mut |host| {
            let Some(standing) = standings.get_mut(host) else {
                let standing = Standing::Failed(Arc::clone(&complaint), standings.len());
                standings.insert(host.into(), standing);
                return Mention::First;
            };
            if let Standing::Failed(known, _) = standing
                && names_a_cause
                && known.starts_with(NO_REPLY)
            {
                *known = Arc::clone(&complaint);
            }
            Mention::Repeated
        })
    }

    fn take_reply(&mut self, prefix: &str, reply: ProbeReply) -> Result<()> {
        let own_name = reply
            .get("host")
            .filter(|name| hostlist::is_host_name(name));
        let Some(name) = label_in(prefix).or(self.heading.as_deref()).or(own_name) else {
            return Ok(());
        };
        let host = self.judge.judge(name, reply);
        match self.standings.get(name) {
            Some(&Standing::Replied(place)) => {
                if self.replies[place] != host {
                    self.replies[place] = Host::unknown(name, "two replies with this name differ");
                }
                return Ok(());
            }
            Some(Standing::Failed(..)) => {}
            None => self.expander.admit(name)?,
        }
        let standing = Standing::Replied(self.replies.len());
        self.standings.insert(name.into(), standing);
        self.replies.push(host);
        Ok(())
    }

    fn take_line(&mut self, line: &str, position: Position) -> Result<()> {
        if let Some((prefix, reply)) = ProbeReply::find(line) {
            self.take_reply(prefix, reply)?;
        } else if let Some((prefix, _)) = line.split_once(reply::MARK)
            && let Some(host) = label_in(prefix)
        {
            self.note_failure(host, "its line is damaged or cut short")?;
        } else if let Some(host) = ansible_label(line) {
            self.heading = Some(host.into());
            // This stands only if no reply follows.
            self.note_failure(host, ansible_outcome(line))?;
        } else if let Some((hosts, said)) = complaint(line) {
            self.note_failure(hosts, said)?;
        } else if is_cut_list_of_hosts(line) {
            let error = Error::usage("a line of the collector's is longer than 8 MiB");
            return Err(error.hint("audit the fleet in parts"));
        } else if position == Position::AfterFirstRule && !line.is_empty() && !line.starts_with('-')
        {
            self.heading = as_label(line.trim()).map(String::from);
        } else if let Some(host) = self.heading.clone()
            && ssh::cause_of_failure(line).is_some()
        {
            self.note_failure(&host, line)?;
        }
        Ok(())
    }

    pub fn read(&mut self, input: impl Read) -> io::Result<()> {
        let mut position = Position::Outside;
        self.heading = None;
        decode::for_each_line(input, MAX_LINE as u64, |line| {
            if self.refusal.is_none() {
                self.refusal = self.take_line(&without_colours(line), position).err();
            }
            position = position.after(line);
        })
    }

    /// Each host that failed, and each of `expected` that did not reply, is unknown.
    pub fn into_hosts(mut self, expected: &[String]) -> Result<Vec<Host>> {
        if let Some(error) = self.refusal {
            let message = format!("the collected output cannot be used: {}", error.message);
            return Err(Error { message, ..error });
        }
        let silent = Host::unknown("", NO_REPLY);
        let mut hosts = self.replies;
        for name in expected {
            if !self.standings.contains_key(name) {
                self.expander.admit(name)?;
                hosts.push(Host {
                    host: name.clone(),
                    ..silent.clone()
                });
            }
        }
        // Hosts are named in ranges, and the audit sorts them far quicker in that order.
        let mut failed = vec![None; self.standings.len()];
        for (name, standing) in self.standings {
            if let Standing::Failed(cause, place) = standing {
                failed[place] = Some((name, cause));
            }
        }
        for (name, cause) in failed.into_iter().flatten() {
            hosts.push(Host {
                host: name,
                cause: Some(cause),
                ..silent.clone()
            });
        }
        if hosts.is_empty() {
            return Err(Error::usage("the input holds no reply of the probe")
                .hint("collect them like this: rdma-agent fleet probe | clush -w HOSTS sh"));
        }
        Ok(hosts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        let text = text.replace("REPLY", "@rdma-agent-probe/1|host=own|nics=0|end");
        let mut collection = Collection::new("2.0.0".parse().unwrap());
        collection.read(text.as_bytes()).unwrap();
        let mut hosts = Vec::new();
        for host in collection.into_hosts(&[]).unwrap_or_default() {
            hosts.push(format!("{} {}", host.host, host.verdict));
        }
        hosts.sort();
        hosts
    }

    #[test]
    fn each_collector_names_its_hosts_and_its_failures() {
        for text in [
            "a: REPLY\nclush: b: exited with exit code 255\n",
            "a: REPLY\rb: @rdma-agent-probe/1|nics=8|sta",
            "\u{feff}a: Welcome\r\na: REPLY\r\n\r\n\
             pdsh@admin: b: ssh exited with exit code 255\r\n",
            "---------------\na\n---------------\nmotd\nREPLY\n\
             clush: b (1): exited with exit code 1\n",
            "a | CHANGED | rc=0 >>\n\nREPLY\n\
             b | UNREACHABLE! => {\n \"msg\": \"Connection refused\"\n}\n",
            "a | CHANGED => {\n \"stdout\": \"\\r\\nREPLY\\r\\n\",\n \
             \"stdout_lines\": [\"REPLY\"]\n}\n\
             fatal: [b]: UNREACHABLE! => {}\n",
        ] {
            assert_eq!(read(text), ["a not-needed", "b unknown"], "{text}");
        }
        assert_eq!(
            read(" 3: REPLY\nsrun: error: b: task 4: Killed\n"),
            ["b unknown", "own not-needed"]
        );
    }

    #[test]
    fn a_long_list_of_failed_hosts_is_read_whole() {
        let odd = Vec::from_iter((0..20_000).map(|number| (number * 2 + 1).to_string()));
        let line = format!(
            "clush: gpu[{}] (20000): exited with exit code 255\n",
            odd.join(",")
        );
        assert_eq!(read(&line.repeat(3)).len(), 20_000);
    }

    #[test]
    fn failed_hosts_that_cannot_be_listed_are_never_dropped() {
        for (hosts, cause) in [
            ("gpu[1-1000001]".to_owned(), "more than 1000000 hosts"),
            (format!("{}[1-2]", "g".repeat(300)), "not a host name"),
            (format!("gpu[{}1]", "1,".repeat(MAX_LINE / 2)), "8 MiB"),
        ] {
            let text = format!(
                "a: @rdma-agent-probe/1|nics=0|end\nclush: {hosts}: exited with exit code 1\n"
            );
            let mut collection = Collection::new("2.0.0".parse().unwrap());
            collection.read(text.as_bytes()).unwrap();
            let error = collection.into_hosts(&[]).unwrap_err();
            assert!(error.message.contains(cause), "{error}");
        }
    }

    #[test]
    fn a_collectors_own_trouble_names_no_host() {
        let text = "a: REPLY\npdsh@admin: Unable to open file: no such file\n";
        assert_eq!(read(text), ["a not-needed"]);
    }

    #[test]
    fn the_probe_itself_is_no_reply() {
        assert!(read(&super::super::PROBE).is_empty());
    }

    proptest::proptest! {
        #[test]
        fn any_text_gives_only_valid_names(
            text in "(REPLY|clush|: | \\| |CHANGED|-----|\n|[a-c\\[\\]0-9é\x1b-]){0,30}"
        ) {
            for line in read(&text) {
                proptest::prop_assert!(hostlist::is_host_name(line.split(' ').next().unwrap()));
            }
        }
    }
}
