//! What is known of the vendor's packages, and of the files that its manual has users create.
//! It reads files and asks systemd, and changes nothing.

use crate::installer::package::manager::Installed;
use crate::sys::{Root, files, systemd::Unit};
use crate::types::{Result, paths, text};
use std::path::{Path, PathBuf};

const HOOK: &str = "/etc/networkd-dispatcher/routable.d/50-ifup-hooks";

/// Other vendors use the name of 1.0.x's unit too, so it counts only if the package owns it.
pub fn unit_of(installed: &Installed) -> Result<Option<&'static str>> {
    let ships = |unit: &str| installed.files.iter().any(|file| file.path.ends_with(unit));
    if !installed.is_legacy() || ships(paths::UNIT) {
        return Ok(Some(paths::UNIT));
    }
    let unit = Unit::query(paths::LEGACY_UNIT)?;
    // `systemctl link` and copies that are links lead back to the package's file.
    let is_owned = |file: &PathBuf| {
        installed.owns(file) || file.canonicalize().is_ok_and(|real| installed.owns(&real))
    };
    let is_theirs = !unit.is_masked() && unit.file.as_ref().is_some_and(|file| !is_owned(file));
    if is_theirs || !ships(paths::LEGACY_UNIT) {
        return Ok(None);
    }
    Ok(Some(paths::LEGACY_UNIT))
}

fn restarts_old_unit(line: &str) -> bool {
    let words: Vec<_> = line
        .split(|letter: char| letter.is_whitespace() || ";&".contains(letter))
        .collect();
    words.iter().any(|word| word.ends_with("start"))
        && words
            .iter()
            .any(|word| [paths::LEGACY_UNIT, paths::PACKAGE].contains(word))
}

/// The commands of a script, without the keywords that lead up to them. A separator between quotes
/// splits a command too, which at worst makes harmless words look like work.
fn commands_of(script: &str) -> Vec<String> {
    const KEYWORDS: [&str; 6] = ["if", "then", "else", "elif", "do", "!"];
    let mut commands = Vec::new();
    for line in script.lines().map(str::trim) {
        let is_case_label = line.ends_with(')') && !line.contains(char::is_whitespace);
        if line.starts_with('#') || is_case_label {
            continue;
        }
        for command in line
            .replace(">&", ">")
            .replace("&>", ">")
            .split([';', '&', '|'])
        {
            let words = command.split_whitespace();
            let words = words.skip_while(|word| KEYWORDS.contains(word));
            commands.push(text::join(words, " "));
        }
    }
    commands
}

/// Whether the script restarts the old unit and does no other work.
fn only_restarts_old_unit(script: &str) -> bool {
    const SCAFFOLDING: [&str; 14] = [
        "[", "[[", "test", "true", "fi", "case", "esac", "for", "done", "sleep", "exit", "set",
        "echo", "logger",
    ];
    let mut restarts = false;
    for command in commands_of(script) {
        let Some(first) = command.split(' ').next().filter(|word| !word.is_empty()) else {
            continue;
        };
        if command.contains("$(") || command.contains('`') {
            return false;
        }
        if restarts_old_unit(&command) {
            restarts = true;
        } else if !SCAFFOLDING.contains(&first) || command.contains('>') {
            return false;
        }
    }
    restarts
}

/// The networkd-dispatcher hook, if it goes with the old unit.
pub fn retirable_hook() -> Option<&'static Path> {
    if !only_restarts_old_unit(&Root::live().text(HOOK)?) {
        return None;
    }
    Some(Path::new(HOOK))
}

/// Files beside the package that a backup should hold.
pub fn companions() -> Vec<PathBuf> {
    let unit_copies =
        [paths::UNIT, paths::LEGACY_UNIT].map(|unit| Path::new("/etc/systemd/system").join(unit));
    unit_copies
        .into_iter()
        .filter(|copy| copy.is_file())
        .chain([HOOK.into()])
        .collect()
}

/// What a migration from 1.0.x finds and does not touch, each with the reason.
pub fn left_alone(unit_of_package: Option<&str>) -> Vec<String> {
    let owns_unit = unit_of_package == Some(paths::LEGACY_UNIT);
    let root = Root::live();
    let mut found = Vec::new();
    for file in files::entries("/etc/systemd/network") {
        let is_masked = file
            .read_link()
            .is_ok_and(|target| target == Path::new("/dev/null"));
        if is_masked && file.to_string_lossy().contains("/10-netplan-") {
            found.push(format!(
                "{}: keeps networkd away from a NIC",
                file.display()
            ));
        }
    }
    let rc_local = root.text("/etc/rc.local").unwrap_or_default();
    for line in rc_local.lines().map(str::trim) {
        if !line.starts_with('#') && line.contains("dhclient") {
            found.push(format!("/etc/rc.local: `{line}` gives a NIC its address"));
        }
    }
    let hook = root.text(HOOK).unwrap_or_default();
    let is_retired = owns_unit && only_restarts_old_unit(&hook);
    if hook.lines().any(restarts_old_unit) && !is_retired {
        found.push(format!(
            "{HOOK}: does more than restart the package's unit; edit it by hand"
        ));
    }
    if !owns_unit && Unit::query(paths::LEGACY_UNIT).is_ok_and(|unit| unit.file.is_some()) {
        found.push(format!(
            "{}: the package does not own it",
            paths::LEGACY_UNIT
        ));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hook_is_retired_only_if_restarting_the_old_unit_is_all_it_does() {
        let restart = "systemctl restart rdma-agent.service";
        assert!(only_restarts_old_unit(&format!("#!/bin/bash\n{restart}\n")));
        assert!(only_restarts_old_unit(&format!(
            "#!/bin/sh\r\nif [ $IFACE = eth1 ]; then\r\n sleep 1\r\n {restart}\r\nfi\r\n"
        )));
        assert!(!only_restarts_old_unit(&format!(
            "#!/bin/sh\n{restart}\nip route add 10.0.0.0/8 dev eth0\n"
        )));
        for harmless in [
            format!("[ $IFACE = eth1 ] && {restart} >/dev/null 2>&1 || true"),
            format!("case $IFACE in\neth1|eth2)\n{restart}\n;;\nesac"),
        ] {
            assert!(only_restarts_old_unit(&harmless), "{harmless}");
        }
        for work in [
            format!("{restart}; ip route add 10.0.0.0/8 dev eth0"),
            format!("sleep 1 && dhclient eth1\n{restart}"),
            format!("if mount /data; then {restart}; fi"),
            format!("echo 1 | tee /proc/sys/net/ipv4/ip_forward\n{restart}"),
            format!("echo $(dhclient eth1)\n{restart}"),
        ] {
            assert!(!only_restarts_old_unit(&work), "{work}");
        }
        assert!(!only_restarts_old_unit(&format!(
            "#!/bin/sh\n# {restart}\n"
        )));
        assert!(!only_restarts_old_unit(
            "#!/bin/sh\nsystemctl restart rdma-agent-exporter\n"
        ));
    }
}
