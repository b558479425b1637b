//! Replies as ClusterShell, pdsh, Ansible or srun collected them.
//!
//! A host goes by the collector's label for it, which the host cannot choose, and otherwise by its own name.

use super::reply::{self, Reply};
use super::verdict::Judge;
use super::{Host, hostlist, ssh};
use crate::sys::files;
use crate::types::{Error, Result, Version};
use std::collections::HashMap;
use std::io::Read;

pub struct Collection {
    judge: Judge,
    replies: HashMap<String, Host>,
    /// The first complaint about each host that a collector named.
    failures: HashMap<String, String>,
    /// The host whose output follows, in Ansible's and `clush -b`'s blocks.
    heading: Option<String>,
}

/// srun labels lines with a task number.
fn as_label(word: &str) -> Option<&str> {
    let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
    (hostlist::is_host_name(word) && !is_number).then_some(word)
}

/// `HOST | CHANGED | rc=0 >>` and `HOST | UNREACHABLE! => {`, or a playbook's `ok: [HOST] => {`.
fn ansible_label(line: &str) -> Option<&str> {
    const OUTCOMES: [&str; 4] = ["CHANGED", "SUCCESS", "FAILED", "UNREACHABLE"];
    let of_playbook = || {
        ["ok: [", "changed: [", "fatal: ["]
            .iter()
            .find_map(|start| Some(line.strip_prefix(start)?.split_once(']')?.0))
    };
    let ad_hoc = line
        .split_once(" | ")
        .filter(|(_, rest)| OUTCOMES.iter().any(|outcome| rest.starts_with(outcome)));
    ad_hoc
        .map(|(host, _)| host)
        .or_else(of_playbook)
        .and_then(as_label)
}

fn label_in(prefix: &str) -> Option<&str> {
    ansible_label(prefix).or_else(|| as_label(prefix.split_once(": ")?.0))
}

/// The hosts and the complaint in a line that the collector itself wrote, or passed on from ssh.
fn complaint(line: &str) -> Option<(&str, &str)> {
    let (first, rest) = line.split_once(": ")?;
    match first {
        "clush" => rest
            .split_once(": ")
            .map(|(hosts, said)| (hosts.split(' ').next().unwrap_or(hosts), said))
            .filter(|(_, said)| said.starts_with("exited") || said.contains("timeout")),
        "srun" => rest
            .strip_prefix("error: ")?
            .split_once(": ")
            .filter(|(_, said)| said.starts_with("task")),
        _ if first.starts_with("pdsh@") => rest.split_once(": "),
        _ => as_label(first)
            .filter(|host| *host != "ssh" && ssh::cause_of_failure(rest).is_some())
            .map(|host| (host, rest)),
    }
}

impl Collection {
    pub fn new(target: Version) -> Self {
        Self {
            judge: Judge::new(target),
            replies: HashMap::new(),
            failures: HashMap::new(),
            heading: None,
        }
    }

    fn note_failure(&mut self, host: &str, said: &str) {
        const NO_REPLY: &str = "no reply";
        let cause = ssh::cause_of_failure(said).map(String::from);
        let known = self
            .failures
            .entry(host.into())
            .or_insert_with(|| format!("{NO_REPLY}: {said}"));
        cause
            .filter(|_| known.starts_with(NO_REPLY))
            .into_iter()
            .for_each(|cause| *known = cause);
    }

    fn take_reply(&mut self, prefix: &str, reply: Reply) {
        let labelled = label_in(prefix);
        let Some(name) = labelled.or(self.heading.as_deref()).or(reply
            .get("host")
            .filter(|name| hostlist::is_host_name(name)))
        else {
            return;
        };
        let host = self.judge.judge(name, reply);
        let entry = self.replies.entry(host.host.clone());
        let differs = Host::unknown(&host.host, "two replies with this name differ");
        entry
            .and_modify(|earlier| {
                if *earlier != host {
                    *earlier = differs
                }
            })
            .or_insert(host);
    }

    fn take_line(&mut self, line: &str, previous: &str) {
        let line = if line.contains('\x1b') {
            console::strip_ansi_codes(line)
        } else {
            line.into()
        };
        if let Some((prefix, reply)) = Reply::find(&line) {
            self.take_reply(prefix, reply);
        } else if let Some(host) = line
            .split_once(reply::MARK)
            .and_then(|(prefix, _)| label_in(prefix))
        {
            self.note_failure(host, "its line is damaged or cut short");
        } else if let Some(host) = ansible_label(&line) {
            self.heading = Some(host.into());
            self.note_failure(
                host,
                line.split_once(" | ").map_or(&line, |(_, outcome)| {
                    outcome.trim_end_matches([' ', '{', '=', '>'])
                }),
            );
        } else if let Some((hosts, said)) = complaint(&line) {
            hostlist::expand(hosts)
                .unwrap_or_default()
                .iter()
                .for_each(|host| self.note_failure(host, said));
        } else if previous.starts_with("-----") && !line.is_empty() && !line.starts_with('-') {
            self.heading = as_label(line.trim()).map(Into::into);
        } else if let (Some(host), Some(_)) = (self.heading.clone(), ssh::cause_of_failure(&line)) {
            self.note_failure(&host, &line);
        }
    }

    pub fn read(&mut self, input: impl Read) -> std::io::Result<()> {
        let (mut previous, mut rules) = (String::new(), 0);
        self.heading = None;
        files::for_each_line(input, reply::MAX_LENGTH * 4, |line| {
            if self.replies.len() + self.failures.len() <= 2 * hostlist::MAX_HOSTS {
                line.split('\r')
                    .for_each(|line| self.take_line(line, &previous));
            }
            // Of the two rules around a heading, only the first announces one.
            rules += usize::from(line.starts_with("-----"));
            previous = if rules % 2 == 1 {
                line.chars().take(5).collect()
            } else {
                String::new()
            };
        })
    }

    /// Each of `expected` that did not reply is unknown.
    pub fn into_hosts(mut self, expected: &[String]) -> Result<Vec<Host>> {
        let silent = expected
            .iter()
            .map(|host| (host.clone(), "no reply".to_owned()));
        for (host, cause) in self.failures.into_iter().chain(silent) {
            self.replies
                .entry(host)
                .or_insert_with_key(|host| Host::unknown(host, &cause));
        }
        match self.replies.len() {
            0 => Err(Error::usage("the input holds no reply of the probe")
                .hint("collect them like this: rdma-agent fleet probe | clush -w HOSTS sh")),
            count if count > hostlist::MAX_HOSTS => Err(hostlist::too_many()),
            _ => Ok(self.replies.into_values().collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Vec<String> {
        let mut collection = Collection::new("2.0.0".parse().unwrap());
        collection
            .read(
                text.replace("REPLY", "@rdma-agent-probe/1|host=own|nics=0|end")
                    .as_bytes(),
            )
            .unwrap();
        let mut hosts: Vec<_> = collection
            .into_hosts(&[])
            .unwrap_or_default()
            .iter()
            .map(|host| format!("{} {}", host.host, host.verdict))
            .collect();
        hosts.sort();
        hosts
    }

    #[test]
    fn each_collector_names_its_hosts_and_its_failures() {
        for text in [
            "a: REPLY\nclush: b: exited with exit code 255\n",
            "a: REPLY\rb: @rdma-agent-probe/1|nics=8|sta",
            "\u{feff}a: Welcome\r\na: REPLY\r\n\r\npdsh@admin: b: ssh exited with exit code 255\r\n",
            "---------------\na\n---------------\nmotd\nREPLY\nclush: b (1): exited with exit code 1\n",
            "a | CHANGED | rc=0 >>\n\nREPLY\nb | UNREACHABLE! => {\n \"msg\": \"Connection refused\"\n}\n",
            "a | CHANGED => {\n \"stdout\": \"\\r\\nREPLY\\r\\n\",\n \"stdout_lines\": [\"REPLY\"]\n}\nfatal: [b]: UNREACHABLE! => {}\n",
        ] {
            assert_eq!(read(text), ["a not-needed", "b unknown"], "{text}");
        }
        assert_eq!(
            read(" 3: REPLY\nsrun: error: b: task 4: Killed\n"),
            ["b unknown", "own not-needed"]
        );
    }

    #[test]
    fn the_probe_itself_is_no_reply() {
        assert!(read(super::super::PROBE).is_empty());
    }

    proptest::proptest! {
        #[test]
        fn any_text_gives_only_valid_names(text in "(REPLY|clush|: | \\| |CHANGED|-----|\n|[a-c\\[\\]0-9é\x1b-]){0,30}") {
            proptest::prop_assert!(read(&text).iter().all(|line| hostlist::is_host_name(line.split(' ').next().unwrap())));
        }
    }
}
