//! Says how much of a file may go into a support bundle. This module is pure.
//!
//! No pattern finds every secret, so of another program's file only the keys that we read are taken.
//! Other lines become empty, which keeps the line numbers.

use crate::diagnose::storage;
use crate::host::nccl;
use crate::types::paths;
use std::path::Path;

/// Ours, the kernel's, and those that hold nothing but names and numbers.
const WHOLE: [&str; 16] = [
    paths::STATE_DIR,
    paths::RUN_DIR,
    paths::CONFIG_DIR,
    paths::LOG_DIR,
    "/proc/sys",
    "/proc/driver",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/modules",
    "/proc/version",
    "/proc/uptime",
    "/etc/hostname",
    "/etc/machine-id",
    "/etc/os-release",
    "/usr/lib/os-release",
    "/etc/hccn.conf",
];
const JOB_VARIABLES: [&str; 7] = [
    "NCCL_TOPO_FILE",
    "NCCL_GRAPH_FILE",
    "NCCL_IB_HCA",
    "NCCL_IB_GID_INDEX",
    "NVSHMEM_HCA_LIST",
    "UCX_IB_GID_INDEX",
    "UCX_NET_DEVICES",
];
const UNIT_KEYS: [&str; 3] = ["LimitMEMLOCK", "DefaultLimitMEMLOCK", "PrivateDevices"];
const BOOT_OPTIONS: [&str; 8] = [
    "iommu",
    "intel_iommu",
    "amd_iommu",
    "pci=",
    "pcie_",
    "numa",
    "lockdown",
    "mlx",
];
const LNET_KEYS: [&str; 10] = [
    "net",
    "net type",
    "local NI(s)",
    "nid",
    "status",
    "interfaces",
    "tunables",
    "lnd tunables",
    "ip2nets",
    "net-spec",
];

fn first_word(text: &str) -> &str {
    text.split_whitespace().next().unwrap_or_default()
}

pub fn job_variable(line: &str) -> Option<String> {
    JOB_VARIABLES.iter().find_map(|name| {
        Some(format!(
            "{name}={}",
            nccl::assigned_values(line, name)
                .first()?
                .split([' ', '\t', ';', '"', '\''])
                .next()?
        ))
    })
}

fn unit_line(line: &str) -> Option<String> {
    let (key, value) = line.split_once('=')?;
    match key.trim() {
        "ExecStart" => Some("ExecStart=".into()),
        key => UNIT_KEYS
            .contains(&key)
            .then(|| format!("{key}={}", first_word(value))),
    }
}

fn without_remark(line: &str) -> String {
    line.split('#')
        .next()
        .unwrap_or_default()
        .trim_end_matches(' ')
        .into()
}

fn ceph_line(line: &str) -> Option<String> {
    let is_read = line
        .split_once('=')
        .map_or(line.trim_start().starts_with('['), |(key, _)| {
            storage::ceph::is_read(key.trim())
        });
    is_read.then(|| without_remark(line.split(" ;").next().unwrap_or_default()))
}

fn lnet_yaml_line(line: &str) -> Option<String> {
    let key = line.split_once(':')?.0.trim_start_matches([' ', '-']);
    (LNET_KEYS.contains(&key) || key.parse::<u8>().is_ok() || storage::lnet::is_parameter(key))
        .then(|| without_remark(line))
}

fn limits_line(line: &str) -> Option<String> {
    (line.split_whitespace().nth(2) == Some("memlock")).then(|| without_remark(line))
}

/// A backslash continues a line.
fn modprobe_lines(text: &str) -> String {
    let mut is_continued = false;
    by_line(text, |line| {
        let module = line
            .split_whitespace()
            .nth(1)
            .unwrap_or_default()
            .to_lowercase();
        let is_read = is_continued || ["lnet", "ko2iblnd"].contains(&&*module);
        is_continued = is_read && line.trim_end().ends_with('\\');
        // A remark in such a line is a finding, so its sign stays.
        is_read.then(|| line.split_inclusive('#').next().unwrap_or_default().into())
    })
}

pub fn by_line(text: &str, mut keep: impl FnMut(&str) -> Option<String>) -> String {
    Vec::from_iter(text.split('\n').map(|line| keep(line).unwrap_or_default())).join("\n")
}

pub fn of(path: &Path, text: &str) -> String {
    let is_in = |places: &[&str]| places.iter().any(|place| path.starts_with(place));
    let has_part = |part: &str| path.iter().any(|own| own == part);
    let is_of_a_process = is_in(&["/proc"]) && (path.ends_with("comm") || path.ends_with("limits"));
    let is_for_nccl = ["<system", "<graphs"]
        .iter()
        .any(|root| text.lines().take(3).any(|line| line.starts_with(root)));
    if is_in(&WHOLE) || is_of_a_process || is_for_nccl {
        text.into()
    } else if is_in(&["/proc/cmdline"]) {
        Vec::from_iter(
            text.split_whitespace()
                .filter(|word| BOOT_OPTIONS.iter().any(|option| word.starts_with(option))),
        )
        .join(" ")
    } else if is_in(&["/etc/environment", "/etc/profile.d", "/etc/nccl.conf"]) {
        by_line(text, job_variable)
    } else if is_in(&["/etc/ceph"]) {
        by_line(text, ceph_line)
    } else if is_in(&["/etc/lnet.conf"]) {
        by_line(text, lnet_yaml_line)
    } else if is_in(&["/etc/security"]) {
        by_line(text, limits_line)
    } else if has_part("modprobe.d") {
        modprobe_lines(text)
    } else if has_part("systemd") {
        by_line(text, unit_line)
    } else {
        String::new()
    }
}

#[test]
fn only_the_keys_that_we_read_leave_the_host() {
    for (path, text, kept) in [
        (
            "/etc/ceph/ceph.conf",
            "[osd]\nrgw_crypt_s3_kms_encryption_keys = hunter2\npass = a,hunter2\nms type = async+rdma # hunter2",
            "[osd]\n\n\nms type = async+rdma",
        ),
        (
            "/etc/profile.d/job.sh",
            "export NCCL_IB_HCA=mlx5 DB_PASS=hunter2\nNCCL_DEBUG=1 run --password hunter2",
            "NCCL_IB_HCA=mlx5\n",
        ),
        (
            "/etc/systemd/system/slurmd.service",
            "Environment=X=hunter2\nExecStart=/x hunter2\nLimitMEMLOCK=infinity",
            "\nExecStart=\nLimitMEMLOCK=infinity",
        ),
        (
            "/etc/modprobe.d/a.conf",
            "options cifs pass=hunter2\noptions lnet \\\n networks=o2ib # hunter2",
            "\noptions lnet \\\n networks=o2ib #",
        ),
        (
            "/proc/cmdline",
            "iommu=pt netroot=iscsi:me:hunter2@host",
            "iommu=pt",
        ),
        ("/proc/self/environ", "X=hunter2", ""),
        ("/etc/netplan/50.yaml", "password: hunter2", ""),
    ] {
        assert_eq!(of(path.as_ref(), text), kept);
    }
}
