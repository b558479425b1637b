//! Reads whether dpkg, dnf, yum or zypper is told to keep our package as it is. rpm itself knows no locks.

use crate::sys::Root;
use crate::types::paths::PACKAGE;

pub type Pins = fn(&str) -> bool;

/// Each tool's file, how to read it, and the command that lifts a lock.
pub const LOCKS: [(&str, Pins, &str); 4] = [
    (
        "/etc/dnf/plugins/versionlock.list",
        list_pins,
        "dnf versionlock delete",
    ),
    (
        "/etc/yum/pluginconf.d/versionlock.list",
        list_pins,
        "yum versionlock delete",
    ),
    (
        "/etc/dnf/versionlock.toml",
        dnf5_pins,
        "dnf versionlock delete",
    ),
    ("/etc/zypp/locks", zypper_pins, "zypper removelock"),
];

pub fn command_to_lift(root: &Root) -> Option<String> {
    let mut locks = LOCKS.iter();
    let (_, _, command) =
        locks.find(|(path, pins, _)| root.text(path).is_some_and(|text| pins(&text)))?;
    Some(format!("{command} {PACKAGE}"))
}

/// Asks no package manager, which could be busy for minutes.
pub fn is_held(root: &Root) -> bool {
    let database = std::fs::File::open("/var/lib/dpkg/status").map(std::io::BufReader::new);
    let mut lines = database
        .into_iter()
        .flat_map(std::io::BufRead::lines)
        .map_while(Result::ok);
    command_to_lift(root).is_some()
        || (lines.any(|line| line.strip_prefix("Package: ") == Some(PACKAGE))
            && lines
                .next()
                .is_some_and(|line| line.starts_with("Status: hold ")))
}

fn names_us(pattern: &str) -> bool {
    glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(PACKAGE))
}

/// Entries read `rdma-agent-0:1.1.10-0.*` for dnf and `0:rdma-agent-1.1.10-0.*` for yum. One that
/// starts with `!` only excludes a version.
fn list_pins(list: &str) -> bool {
    list.lines().any(|line| {
        let entry = line
            .trim()
            .trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == ':');
        let starts_version =
            |at: &usize| entry[at + 1..].starts_with(|first: char| first.is_ascii_digit());
        let mut hyphens = entry.match_indices('-').map(|(at, _)| at);
        names_us(&entry[..hyphens.find(starts_version).unwrap_or(entry.len())])
    })
}

/// `dnf versionlock exclude` writes an entry too, whose only condition is `!=`.
fn dnf5_pins(text: &str) -> bool {
    let file: serde_json::Value = toml::from_str(text).unwrap_or_default();
    file["packages"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|entry| {
            let mut conditions = entry["conditions"].as_array().into_iter().flatten();
            entry["name"].as_str().is_some_and(names_us)
                && conditions.any(|condition| condition["comparator"] != "!=")
        })
}

/// Blank lines divide the locks. One for a pattern or a patch is not about a package.
fn zypper_pins(text: &str) -> bool {
    let lines: Vec<_> = text.lines().map(str::trim).collect();
    lines.split(|line| line.is_empty()).any(|lock| {
        let value = |key: &str| {
            lock.iter()
                .find_map(|line| Some(line.strip_prefix(key)?.trim()))
        };
        value("type:").is_none_or(|kind| kind == "package")
            && value("solvable_name:").is_some_and(|name| match value("match_type:") {
                Some("substring") => PACKAGE.contains(name),
                Some("regex") => {
                    regex_lite::Regex::new(name).is_ok_and(|name| name.is_match(PACKAGE))
                }
                _ => names_us(name),
            })
    })
}

#[test]
fn a_lock_on_our_package_counts_and_no_other_entry_does() {
    let dnf5 = |name: &str, comparator: &str| {
        format!(
            "version = \"1.0\"\n[[packages]]\nname = \"{name}\"\n[[packages.conditions]]\n\
                 key = \"evr\"\ncomparator = \"{comparator}\"\nvalue = \"2.1.0-1\"\n"
        )
    };
    let zypper = |kind: &str, name: &str| {
        format!(
            "type: package\nsolvable_name: vim\n\ntype: {kind}\nmatch_type: glob\nsolvable_name: {name}\n"
        )
    };
    let cases: [(Pins, String, bool); 11] = [
        (list_pins, "# Added\nrdma-agent-0:2.1.0-1.*".into(), true),
        (list_pins, "0:rdma-agent-1.1.10-0.*".into(), true),
        (list_pins, "rdma-*".into(), true),
        (
            list_pins,
            "\n!rdma-agent-0:2.1.0-1.*\nrdma-agent-tools-0:1-1.*".into(),
            false,
        ),
        (dnf5_pins, dnf5("rdma-agent", "="), true),
        (dnf5_pins, dnf5("rdma-agent", "!="), false),
        (dnf5_pins, dnf5("rdma-core", "="), false),
        (zypper_pins, zypper("package", "rdma-agent"), true),
        (zypper_pins, zypper("package", "rdma-*"), true),
        (zypper_pins, zypper("pattern", "rdma-agent"), false),
        (zypper_pins, zypper("package", "rdma-core"), false),
    ];
    for (pins, text, expected) in cases {
        assert_eq!(pins(&text), expected, "{text}");
    }
}
