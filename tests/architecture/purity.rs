//! Finds I/O in planners: what they name themselves, and what they reach through other
//! functions and types of this crate.

use crate::source::{Mention, Source};
use std::collections::{BTreeMap, BTreeSet};

pub const PLANNERS: [&str; 2] = [
    "crate::agent::engine::plan",
    "crate::installer::lifecycle::plan",
];

/// These, and all that lies below them, read or change the world.
const IO: &[&str] = &[
    "crate::agent::engine::access",
    "crate::agent::engine::execute",
    "crate::agent::engine::observe",
    "crate::installer::lifecycle::execute",
    "crate::sys::files",
    "crate::sys::process",
    "crate::sys::root",
    "crate::types::progress",
    "std::env",
    "std::fs",
    "std::io",
    "std::net::TcpListener",
    "std::net::TcpStream",
    "std::net::ToSocketAddrs",
    "std::net::UdpSocket",
    "std::os::unix::fs",
    "std::os::unix::net",
    "std::process",
    "std::thread",
    "std::time::Instant",
    "std::time::SystemTime",
    "jiff::Timestamp::now",
    "jiff::Zoned::now",
    "fastrand",
    "glob::glob",
    "netlink_sys",
    "nix",
    "reqwest",
    "tempfile",
    "tokio",
    "walkdir",
    "print",
    "println",
    "eprint",
    "eprintln",
    // The methods of `Path` that ask the file system.
    ".canonicalize",
    ".exists",
    ".is_dir",
    ".is_file",
    ".is_symlink",
    ".metadata",
    ".read_dir",
    ".read_link",
    ".symlink_metadata",
    ".try_exists",
];

/// Plain data that lies below one of the above.
const DATA: &[&str] = &["std::io::Error", "std::io::ErrorKind", "nix::errno"];

fn is_within(path: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| {
        let rest = path.strip_prefix(prefix);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("::"))
    })
}

/// The items of this crate that do I/O, each with the way in which it gets there.
struct Impure(BTreeMap<String, String>);

impl Impure {
    fn among(mentions: &[Mention]) -> Self {
        let mut impure = Self(BTreeMap::new());
        loop {
            let known = impure.0.len();
            for mention in mentions {
                if let Some(item) = &mention.item
                    && let Some(way) = impure.way_to_io(&mention.target)
                {
                    impure.0.entry(item.join("::")).or_insert(way);
                }
            }
            if impure.0.len() == known {
                return impure;
            }
        }
    }

    fn way_to_io(&self, target: &[String]) -> Option<String> {
        let path = target.join("::");
        if is_within(&path, IO) && !is_within(&path, DATA) {
            return Some(path);
        }
        let further = self.0.get(&path)?;
        Some(format!("{path} -> {further}"))
    }
}

/// One line for each piece of I/O that a planner names.
pub fn find(source: &Source) -> BTreeSet<String> {
    let mentions = source.mentions();
    let impure = Impure::among(&mentions);
    let mut found = BTreeSet::new();
    for mention in &mentions {
        let module = mention.module.join("::");
        if is_within(&module, &PLANNERS)
            && let Some(way) = impure.way_to_io(&mention.target)
        {
            found.insert(format!("{module} names {way}"));
        }
    }
    found
}
