//! Decides whether a command that is not read may concern a NIC, so that its line is listed.

use crate::script_import::effect::{Effect, Reason};
use crate::script_import::marks::{self, Naming, Nics};

/// A command is relevant if its name or one of its arguments holds one of these.
const FRAGMENTS: [&str; 36] = [
    "mlnx",
    "mlx",
    "mst",
    "roce",
    "rdma",
    "infiniband",
    "bnxt",
    "niccli",
    "nicctl",
    "hccn",
    "hinic",
    "hiroce",
    "yuncli",
    "doca",
    "dcb",
    "lldp",
    "ethtool",
    "devlink",
    "setpci",
    "sysctl",
    "ifconfig",
    "nmcli",
    "netplan",
    "mtu",
    "pfc",
    "dscp",
    "qos",
    "dcqcn",
    "ecn",
    "/sys/",
    "/proc/sys",
    "ip link",
    "ip rule",
    "ip route",
    "ip addr",
    "ip -",
];

/// Programs that only read, or that change nothing about a NIC.
const HARMLESS: [&str; 48] = [
    "echo",
    "printf",
    "logger",
    "cat",
    "ls",
    "grep",
    "egrep",
    "awk",
    "cut",
    "head",
    "tail",
    "tr",
    "sort",
    "uniq",
    "wc",
    "basename",
    "dirname",
    "readlink",
    "realpath",
    "test",
    "[",
    "which",
    "type",
    "hash",
    "sleep",
    "date",
    "mkdir",
    "rmdir",
    "touch",
    "cd",
    "pushd",
    "popd",
    "read",
    "unset",
    "lsmod",
    "lspci",
    "ibdev2netdev",
    "ibstat",
    "ibv_devinfo",
    "ibv_devices",
    "show_gids",
    "local",
    "declare",
    "typeset",
    "export",
    "readonly",
    "let",
    ":",
];

/// Programs that are known to have nothing to do with a NIC, unless an argument says so.
const EVERYDAY: [&str; 35] = [
    "sed",
    "find",
    "xargs",
    "seq",
    "tee",
    "rm",
    "cp",
    "mv",
    "ln",
    "chmod",
    "chown",
    "id",
    "whoami",
    "hostname",
    "uname",
    "expr",
    "bc",
    "true",
    "false",
    "exit",
    "return",
    "break",
    "continue",
    "shift",
    "set",
    "shopt",
    "wait",
    "trap",
    "getopts",
    "mapfile",
    "readarray",
    "command",
    "pwd",
    "mount",
    "mktemp",
];

pub fn is_relevant(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    FRAGMENTS.iter().any(|fragment| text.contains(fragment))
}

pub fn effect(program: &str, arguments: &[&str]) -> Effect {
    if HARMLESS.contains(&program) || only_prepares_or_reads(program, arguments) {
        return Effect::default();
    }
    if !marks::is_known(program) {
        return Effect::left_out(Reason::OtherCode);
    }
    if let ("lldptool", Some(key)) = (program, key_in_tlv(arguments)) {
        let named = arguments.windows(2).find(|pair| pair[0] == "-i");
        let nics = named.and_then(|pair| Nics::named(pair[1], Naming::Interface));
        return Effect::unsettling(&nics, key);
    }
    // No list of every vendor's tools can be whole, so a program that we do not know is listed.
    let is_everyday = EVERYDAY.contains(&program);
    if !is_everyday || arguments.iter().any(|word| is_relevant(word)) {
        return Effect::left_out(Reason::Unsupported);
    }
    Effect::default()
}

/// The key that a call of lldptool changes.
fn key_in_tlv(arguments: &[&str]) -> Option<&'static str> {
    if !arguments
        .iter()
        .any(|word| word.starts_with("-T") || *word == "set-tlv")
    {
        return None;
    }
    arguments.iter().find_map(|word| match *word {
        "PFC" => Some("qos.pfc"),
        "ETS-CFG" => Some("qos.ets"),
        _ => None,
    })
}

fn only_prepares_or_reads(program: &str, arguments: &[&str]) -> bool {
    match (program, arguments) {
        ("modprobe", _) => arguments
            .iter()
            .any(|word| ["-n", "--dry-run", "-c", "--show-depends"].contains(word)),
        ("command", ["-v" | "-V", ..]) | ("mst", ["start" | "status", ..]) => true,
        ("ethtool", [_] | ["-i" | "-S" | "-a" | "-k" | "-g" | "-l" | "-c" | "-m", _]) => true,
        ("rdma", [_] | [_, "show", ..]) => true,
        _ => false,
    }
}
