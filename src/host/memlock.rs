//! How much memory logins and services may lock. RDMA pins all that it registers.

use crate::sys::Root;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const UNIT_DIRS: [&str; 4] = [
    "/lib/systemd",
    "/usr/lib/systemd",
    "/run/systemd",
    "/etc/systemd",
];

#[derive(Clone)]
pub struct Setting {
    pub value: String,
    pub file: PathBuf,
}

pub fn is_unlimited(value: &str) -> bool {
    value
        .split(':')
        .all(|part| ["unlimited", "infinity", "-1"].contains(&part.to_lowercase().as_str()))
}

impl std::fmt::Display for Setting {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} in {}", self.value, self.file.display())
    }
}

/// PAM's `soft` or `hard` limit for all users. The last one read wins.
pub fn of_logins(root: &Root, kind: &str) -> Option<Setting> {
    let files = [PathBuf::from("/etc/security/limits.conf")]
        .into_iter()
        .chain(root.drop_ins("/etc/security/limits.d"));
    let value_in = |line: &str| match line
        .to_lowercase()
        .split('#')
        .next()?
        .split_whitespace()
        .collect::<Vec<_>>()[..]
    {
        ["*", which, "memlock", value] if which == kind || which == "-" => Some(value.to_owned()),
        _ => None,
    };
    files
        .filter_map(|file| {
            Some(Setting {
                value: root.text(&file)?.lines().rev().find_map(value_in)?,
                file,
            })
        })
        .next_back()
}

/// The last value of `key` in one of systemd's files, such as `system/slurmd.service`, and its drop-ins.
pub fn systemd_setting(root: &Root, name: &str, key: &str) -> Option<Setting> {
    let main = UNIT_DIRS
        .iter()
        .map(|dir| Path::new(dir).join(name))
        .rfind(|file| root.exists(file));
    let drop_ins = UNIT_DIRS
        .iter()
        .flat_map(|dir| root.drop_ins(format!("{dir}/{name}.d")));
    let by_name: BTreeMap<_, _> = drop_ins
        .map(|file| (file.file_name().map(ToOwned::to_owned), file))
        .collect();
    let value_in = |line: &str| {
        line.split_once('=')
            .filter(|(found, _)| found.trim() == key)
            .map(|(_, value)| value.trim().to_owned())
    };
    main.into_iter()
        .chain(by_name.into_values())
        .filter_map(|file| {
            Some(Setting {
                value: root.text(&file)?.lines().rev().find_map(value_in)?,
                file,
            })
        })
        .next_back()
}

pub fn of_services(root: &Root) -> Option<Setting> {
    systemd_setting(root, "system.conf", "DefaultLimitMEMLOCK")
}

/// The name and the soft limit in force of each process with one of these names.
pub fn of_running(root: &Root, names: &[&str]) -> Vec<(String, String)> {
    let limit_of = |pid: u32| {
        let limits = root.text(format!("/proc/{pid}/limits"))?;
        Some(
            limits
                .lines()
                .find_map(|line| line.strip_prefix("Max locked memory"))?
                .split_whitespace()
                .next()?
                .to_owned(),
        )
    };
    super::processes(root)
        .filter(|(_, name)| names.contains(&name.as_str()))
        .filter_map(|(pid, name)| Some((name, limit_of(pid)?)))
        .collect()
}
