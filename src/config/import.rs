//! Reads literal settings out of a site's shell scripts, without running them. It does no I/O.
//!
//! It knows a few commands and sysfs files, and follows plain variables. Every other line that
//! looks relevant is listed as not understood.

use super::draft::Draft;
use super::values::DcqcnParameter;
use serde::Serialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// A line that holds none of these words has nothing to do with our settings.
const RELEVANT: [&str; 17] = [
    "mlnx_qos",
    "cma_roce",
    "mtu",
    "sysctl",
    "/sys/",
    "/proc/sys",
    "mlxreg",
    "mstreg",
    "mlxconfig",
    "ip rule",
    "ip route",
    "ip -6",
    "dcb ",
    "ethtool",
    "lldptool",
    "hccn_tool",
    "setpci",
];
/// Stops `A=$A$A` from doubling without end.
const MAX_EXPANSION: usize = 64 << 10;

/// A line that looks relevant and was not understood.
#[derive(Debug, Clone, Serialize)]
pub struct Skipped {
    pub file: String,
    pub line: usize,
    pub text: String,
}

impl std::fmt::Display for Skipped {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}:{}: {}", self.file, self.line, self.text)
    }
}

#[derive(Debug, Default)]
pub struct Import {
    draft: Draft,
    pub not_understood: Vec<Skipped>,
}

/// The NIC that a command names, if literally, and its keys and values.
type Found = (Option<String>, Vec<(String, Value)>);

impl Import {
    pub fn read(&mut self, file: &str, script: &str) {
        let mut variables = BTreeMap::new();
        // A line that ends in a backslash waits here for the rest.
        let mut pending = String::new();
        let mut first_line = 1;
        for (index, line) in script.lines().enumerate() {
            if pending.is_empty() {
                first_line = index + 1;
            }
            let continued = line.strip_suffix('\\');
            pending.push_str(continued.unwrap_or(line));
            if continued.is_some() {
                continue;
            }
            let line = std::mem::take(&mut pending);
            let code = line
                .split(" #")
                .next()
                .filter(|code| !code.trim_start().starts_with('#'))
                .unwrap_or_default();
            let commands = code
                .split(';')
                .flat_map(|part| part.split("&&"))
                .flat_map(|part| part.split("||"));
            let mut all_understood = true;
            for command in commands {
                all_understood &= self.take(command, &mut variables);
            }
            if !all_understood {
                self.not_understood.push(Skipped {
                    file: file.into(),
                    line: first_line,
                    text: line.trim().chars().take(200).collect(),
                });
            }
        }
    }

    /// Adds what one command sets to the draft. Returns false for a relevant command that was not
    /// understood.
    fn take(&mut self, command: &str, variables: &mut BTreeMap<String, String>) -> bool {
        let expanded = substitute(command, variables);
        let words = shlex::split(
            &expanded
                .replace("2>&1", "")
                .replace("2>", ">")
                .replace('>', " > "),
        )
        .unwrap_or_default();
        let is_filler = |word: &&str| {
            [
                "sudo", "do", "then", "else", "export", "local", "readonly", "{",
            ]
            .contains(word)
        };
        let mut words: Vec<_> = words
            .iter()
            .map(String::as_str)
            .skip_while(is_filler)
            .collect();
        if let Some(position) = words.iter().position(|word| *word == "/dev/null") {
            words.truncate(position);
            words.retain(|word| *word != "&");
            words.pop_if(|word| *word == ">");
        }
        if let ["for" | "read", name, ..] = words[..] {
            variables.remove(name);
        }
        if let Some((name, value)) = words.first().and_then(|word| word.split_once('=')) {
            variables.remove(name);
            if words.len() == 1 && !value.contains(['$', '`']) {
                variables.insert(name.into(), value.into());
                return true;
            }
        }
        let Some((nic, values)) = understand(&words) else {
            let is_message =
                matches!(words.first(), Some(&("echo" | "logger"))) && !expanded.contains("/sys");
            return is_message || !RELEVANT.iter().any(|word| expanded.contains(word));
        };
        let target = self
            .draft
            .values_of(nic.as_deref().filter(|nic| !nic.contains(['$', '`', '*'])));
        // A second, different value comes from a branch that only running the script could pick.
        values
            .into_iter()
            .all(|(key, value)| *target.entry(key).or_insert_with(|| value.clone()) == value)
    }

    pub fn draft(&self) -> &Draft {
        &self.draft
    }
}

/// Replaces `$NAME` and `${NAME}` where the variable is known.
fn substitute(text: &str, variables: &BTreeMap<String, String>) -> String {
    let mut parts = text.split('$');
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let plain = || {
            part.split_at(
                part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                    .unwrap_or(part.len()),
            )
        };
        let (name, rest) = part
            .strip_prefix('{')
            .and_then(|braced| braced.split_once('}'))
            .unwrap_or_else(plain);
        match variables.get(name).filter(|_| result.len() < MAX_EXPANSION) {
            Some(value) => result.extend([value, rest]),
            None => result.extend(["$", part]),
        }
    }
    result
}

/// What a command sets, if it is one that we know.
fn understand(words: &[&str]) -> Option<Found> {
    let (program, arguments) = words.split_first()?;
    let after = |flags: &[&str]| {
        arguments
            .windows(2)
            .find(|pair| flags.contains(&pair[0]))
            .map(|pair| pair[1])
    };
    let mtu = |nic: &str| {
        Some((
            Some(nic.into()),
            vec![(
                "link.mtu".into(),
                json!(after(&["mtu"])?.parse::<u32>().ok()?),
            )],
        ))
    };
    match (program.rsplit('/').next()?, arguments) {
        ("mlnx_qos", _) => mlnx_qos(arguments),
        ("cma_roce_tos", _) => Some((Some(after(&["-d"])?.into()), tos(after(&["-t"])?)?)),
        // RoCE v2 is what we set anyway, so it needs no key.
        ("cma_roce_mode", _) if after(&["-m"]) == Some("2") => Some(Found::default()),
        ("ip", ["link" | "l", "set", "dev", nic, ..] | ["link" | "l", "set", nic, ..])
        | ("ifconfig", [nic, ..]) => mtu(nic),
        ("sysctl", _) => {
            let [assignment] = arguments
                .iter()
                .filter(|word| !word.starts_with('-'))
                .collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let (name, value) = assignment.split_once('=')?;
            file_write(&format!("/proc/sys/{}", name.replace('.', "/")), value)
        }
        (
            "echo",
            [value, ">", path]
            | ["-n", value, ">", path]
            | [value, "|", "tee", path]
            | [value, "|", "sudo", "tee", path],
        ) => file_write(path, value),
        _ => None,
    }
}

fn tos(value: &str) -> Option<Vec<(String, Value)>> {
    let tos: u8 = value.parse().ok()?;
    Some(vec![
        ("qos.dscp".into(), json!(tos >> 2)),
        ("qos.ecn_bits".into(), json!(tos & 3)),
    ])
}

fn mlnx_qos(arguments: &[&str]) -> Option<Found> {
    let words: Vec<_> = arguments
        .iter()
        .flat_map(|word| word.splitn(2, '='))
        .collect();
    let numbers = |list: &str| {
        list.split(',')
            .map(|number| number.parse::<u8>().ok())
            .collect::<Option<Vec<_>>>()
    };
    let eight = |list: &str| numbers(list).filter(|numbers| numbers.len() == 8);
    let mut found = Found::default();
    for pair in words.chunks(2) {
        let (key, value) = match *pair {
            ["-i" | "--interface", nic] => {
                found.0 = Some(nic.into());
                continue;
            }
            ["--trust", trust @ ("dscp" | "pcp")] => ("trust".into(), json!(trust)),
            ["-d" | "--dcbx", owner @ ("os" | "fw")] => (
                "dcbx".into(),
                json!(if owner == "os" { "host" } else { "firmware" }),
            ),
            ["-f" | "--pfc", mask] => (
                "pfc".into(),
                (0..)
                    .zip(eight(mask)?)
                    .filter(|(_, on)| *on == 1)
                    .map(|(priority, _)| json!(priority))
                    .collect(),
            ),
            ["--cable_len", metres] => ("cable_length".into(), json!(metres.parse::<u16>().ok()?)),
            ["-p" | "--prio_tc", list] => ("ets.prio_tc".into(), json!(eight(list)?)),
            ["-t" | "--tcbw", list] => ("ets.bandwidth".into(), json!(eight(list)?)),
            ["-s" | "--tsa", list] if !list.contains('$') => {
                ("ets.tsa".into(), list.split(',').collect())
            }
            ["--dscp2prio", change] => match numbers(change.strip_prefix("set,")?)?[..] {
                [dscp, priority] => (format!("dscp_map.{dscp}"), json!(priority)),
                _ => return None,
            },
            _ => return None,
        };
        found.1.push((format!("qos.{key}"), value));
    }
    Some(found)
}

/// What writing `value` to a file of /sys or /proc/sys sets.
fn file_write(path: &str, value: &str) -> Option<Found> {
    let number = || value.parse::<u32>().ok();
    let one = |key: &str, value: Value| vec![(key.to_owned(), value)];
    let (nic, values) = match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["sys", "class", "net", nic, "mtu"] => (nic, one("link.mtu", json!(number()?))),
        [
            "sys",
            "class",
            "infiniband",
            device,
            "tc",
            _,
            "traffic_class",
        ]
        | [
            "sys",
            "kernel",
            "config",
            "rdma_cm",
            device,
            ..,
            "default_roce_tos",
        ] => (device, tos(value)?),
        [
            "sys",
            "kernel",
            "config",
            "rdma_cm",
            device,
            ..,
            "default_roce_mode",
        ] if value == "RoCE v2" => (device, Vec::new()),
        ["sys", "class", "net", nic, "ecn", _, "enable", _] if value == "1" => {
            (nic, one("congestion.algorithm", json!("auto")))
        }
        ["sys", "class", "net", nic, "ecn", _, "cnp_dscp"] => {
            (nic, one("congestion.cnp_dscp", json!(number()?)))
        }
        ["sys", "class", "net", nic, "ecn", _, "cnp_802p_prio"] => {
            (nic, one("congestion.cnp_priority", json!(number()?)))
        }
        ["sys", "class", "net", nic, "ecn", _, name] => (
            nic,
            one(
                &format!("congestion.dcqcn.{}", name.parse::<DcqcnParameter>().ok()?),
                json!(number()?),
            ),
        ),
        ["proc", "sys", "net", "ipv4", "conf", nic, name] => match name {
            "arp_ignore" | "arp_announce" | "rp_filter" => (
                nic,
                one(
                    &format!("arp.{}", name.trim_start_matches("arp_")),
                    json!(number()?),
                ),
            ),
            "arp_filter" | "accept_local" => (
                nic,
                one(
                    &format!("arp.{}", name.trim_start_matches("arp_")),
                    json!(number()? != 0),
                ),
            ),
            _ => return None,
        },
        _ => return None,
    };
    Some((
        Some(nic.to_owned()).filter(|nic| nic != "all" && nic != "default"),
        values,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn import(script: &str) -> (Config, Vec<usize>) {
        let mut import = Import::default();
        import.read("s", script);
        let config = Config::parse(&import.draft.to_toml("").unwrap(), None).unwrap();
        (
            config,
            import
                .not_understood
                .iter()
                .map(|skipped| skipped.line)
                .collect(),
        )
    }

    #[test]
    fn reads_literals_and_lists_the_rest() {
        let script = r#"#!/bin/bash
TOS=106
export MTU="4200" # jumbo
for d in $(ls); do
  mlnx_qos -i $d --trust=dscp \
 --pfc 0,0,0,1,0,0,0,0 >/dev/null 2>&1
  sudo cma_roce_tos -d ${d} -t ${TOS}
done
ip link set dev eth2 mtu $MTU
# ip link set eth3 mtu 1
ip link set eth3 mtu $(cat x)
sysctl -w net.ipv4.conf.all.arp_ignore=2
echo 46 >/sys/class/net/$d/ecn/roce_np/cnp_dscp
mlxreg --set x
echo setting mtu
"#;
        for script in [script.to_owned(), script.replace('\n', "\r\n")] {
            let (config, skipped) = import(&script);
            assert_eq!(skipped, [11, 14]);
            assert_eq!(
                (config.base.qos.tos(), config.base.arp.ignore.get()),
                (Some(106), 2)
            );
            assert_eq!(
                config
                    .base
                    .qos
                    .pfc
                    .iter()
                    .flatten()
                    .map(|priority| priority.get())
                    .collect::<Vec<_>>(),
                [3]
            );
            assert_eq!(config.base.congestion.cnp_dscp.unwrap().get(), 46);
            assert_eq!(
                (
                    config.base.link.mtu,
                    config.for_nic(&["eth2".into()]).link.mtu.unwrap().get()
                ),
                (None, 4200)
            );
        }
    }

    #[test]
    fn a_value_that_depends_on_a_branch_is_listed() {
        assert_eq!(
            import("if x; then\nip link set $d mtu 4200\nelse\nip link set $d mtu 9000\nfi\n").1,
            [4]
        );
    }

    const SCRIPT_LIKE: &str = concat!(
        r"((mlnx_qos|ip link set|echo|sysctl|A=|\$A|\$\{|mtu|--pfc|>|/sys/class/net/a/mtu|1|é",
        r#"|"|\\|;|\n) ?){0,30}"#
    );

    proptest::proptest! {
        #[test]
        fn no_line_is_blamed_that_is_not_there(script in SCRIPT_LIKE) {
            let mut import = Import::default();
            import.read("s", &script);
            for skipped in import.not_understood {
                proptest::prop_assert!(skipped.line <= script.lines().count());
            }
        }
    }
}
