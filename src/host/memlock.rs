//! How much memory logins and services may lock, which matters because RDMA locks all the memory
//! that it registers. It reads PAM's and systemd's files, and /proc.

use super::system::processes;
use super::systemd_files::systemd_files;
use crate::sys::Root;
use std::fmt;
use std::path::PathBuf;

/// A value, and the file that sets it.
#[derive(Clone)]
pub struct Setting {
    pub value: String,
    pub file: PathBuf,
}

impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} in {}", self.value, self.file.display())
    }
}

/// Takes one limit, or systemd's `SOFT:HARD`.
pub fn is_unlimited(value: &str) -> bool {
    value
        .to_lowercase()
        .split(':')
        .all(|part| matches!(part, "unlimited" | "infinity" | "-1"))
}

/// PAM's limit for all users. `kind` is PAM's own word, `soft` or `hard`.
pub fn of_logins(root: &Root, kind: &str) -> Option<Setting> {
    let mut files = vec![PathBuf::from("/etc/security/limits.conf")];
    files.extend(root.drop_ins("/etc/security/limits.d"));
    last_setting(root, &files, |line| pam_memlock(line, kind))
}

/// Reads a line such as `* soft memlock unlimited`. The kind `-` stands for both.
fn pam_memlock(line: &str, kind: &str) -> Option<String> {
    let line = line.to_lowercase();
    let words: Vec<_> = line.split('#').next()?.split_whitespace().collect();
    match words[..] {
        ["*", own_kind, "memlock", value] if own_kind == kind || own_kind == "-" => {
            Some(value.to_owned())
        }
        _ => None,
    }
}

/// The limit that systemd gives a service that sets none.
pub fn of_services(root: &Root) -> Option<Setting> {
    systemd_setting(root, "system.conf", "DefaultLimitMEMLOCK")
}

/// The value of `key` in one of systemd's files, such as `system/slurmd.service`, or its drop-ins.
pub fn systemd_setting(root: &Root, name: &str, key: &str) -> Option<Setting> {
    let files = systemd_files(root, name);
    last_setting(root, &files, |line| match line.split_once('=') {
        Some((own_key, value)) if own_key.trim() == key => Some(value.trim().to_owned()),
        _ => None,
    })
}

/// The last line that has a value, in the last file that has such a line.
fn last_setting(
    root: &Root,
    files: &[PathBuf],
    value_in: impl Fn(&str) -> Option<String>,
) -> Option<Setting> {
    for file in files.iter().rev() {
        let text = root.text(file).unwrap_or_default();
        if let Some(value) = text.lines().rev().find_map(&value_in) {
            let file = file.clone();
            return Some(Setting { value, file });
        }
    }
    None
}

/// The name and the soft limit of each running process that has one of these names.
pub fn of_running(root: &Root, names: &[&str]) -> Vec<(String, String)> {
    let mut limits = Vec::new();
    for (pid, name) in processes(root) {
        if names.contains(&name.as_str())
            && let Some(limit) = soft_limit_of(root, pid)
        {
            limits.push((name, limit));
        }
    }
    limits
}

fn soft_limit_of(root: &Root, pid: u32) -> Option<String> {
    let limits = root.text(format!("/proc/{pid}/limits"))?;
    let columns = limits
        .lines()
        .find_map(|line| line.strip_prefix("Max locked memory"))?;
    columns.split_whitespace().next().map(str::to_owned)
}
