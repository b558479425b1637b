//! Knows what a script finds when it looks for NICs in /sys. This module is pure.

use super::truth::Truth;
use crate::agent::config::glob;
use crate::script_import::marks::{self, Count, Naming, NicMark, Nics, UNKNOWN_WORDS};
use crate::script_import::tools;

/// The NIC whose folder a path is in, and the parts of the path below that folder.
fn nic_of(path: &str) -> Option<(Nics, Vec<&str>)> {
    let mut parts = path.strip_prefix("/sys/class/")?.split('/');
    let naming = naming_of(parts.next()?)?;
    let nics = Nics::named(parts.next()?, naming)?;
    Some((nics, parts.filter(|part| !part.is_empty()).collect()))
}

fn naming_of(class: &str) -> Option<Naming> {
    match class {
        "net" => Some(Naming::Interface),
        "infiniband" => Some(Naming::Device),
        _ => None,
    }
}

pub fn exists(path: &str) -> Truth {
    let program = path.rsplit_once("bin/").map(|pair| pair.1);
    if program.is_some_and(|name| tools::READ.contains(&name)) {
        return Truth::Yes;
    }
    // A NIC that the script names is taken to have the files of its settings.
    let written = tools::effect_of_write(path, "1").writes.pop();
    if let Some(nics) = written.and_then(|write| write.nics)
        && glob::is_exact(&nics.pattern)
    {
        return Truth::IfPresent(nics);
    }
    match nic_of(path) {
        Some((nics, below)) if below.is_empty() => Truth::IfPresent(nics),
        _ => Truth::Unknown,
    }
}

/// The mark of the names in a folder.
pub fn listing(folder: &str) -> Option<String> {
    if folder.trim_end_matches('/') == "/sys/class/infiniband" {
        return Some(Nics::every().mark(Naming::Device, Count::Lines));
    }
    let (nics, below) = nic_of(folder)?;
    let ["device", class] = below[..] else {
        return None;
    };
    Some(nics.mark(naming_of(class)?, Count::One))
}

/// The path that a NIC's `device` link leads to, which ends in its PCI address.
pub fn link_target(path: &str) -> Option<String> {
    let (nics, _) = nic_of(path).filter(|(_, below)| below == &["device"])?;
    let address = nics.mark(Naming::Address, Count::One);
    Some(format!("/sys/devices/{address}"))
}

/// The word that stands for a glob's matches.
pub fn expand_glob(path: &str) -> String {
    if let Some(folder) = path.strip_suffix("/*")
        && let Some(name) = listing(folder).filter(|name| !marks::has_list(name))
    {
        return format!("{folder}/{name}");
    }
    // The text stays, so that the line can still be seen to be relevant.
    nics_in_glob(path).unwrap_or_else(|| path.replace(['*', '?', '['], UNKNOWN_WORDS))
}

fn nics_in_glob(path: &str) -> Option<String> {
    let (class, rest) = path.strip_prefix("/sys/class/")?.split_once('/')?;
    let (pattern, below) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let naming = naming_of(class)?;
    // A section's pattern is tried on all of a NIC's names, so it must show which one it is for.
    let starts_like_name = pattern.bytes().take_while(u8::is_ascii_alphabetic).count() >= 2;
    let is_every = pattern == "*" && naming == Naming::Device;
    let is_plain = pattern.is_ascii() && pattern.len() < 64 && !pattern.contains(['^', ':']);
    if !(starts_like_name || is_every) || !is_plain || glob::fault(pattern).is_some() {
        return None;
    }
    let mark = NicMark {
        naming,
        count: Count::Words,
        nics: Nics {
            naming,
            pattern: pattern.into(),
        },
    };
    let marked = format!("/sys/class/{class}/{}{below}", mark.text());
    let picks_by_name_alone =
        below.len() <= 1 || !tools::effect_of_write(&marked, "1").writes.is_empty();
    Some(marked).filter(|_| glob::is_exact(below) && picks_by_name_alone)
}
