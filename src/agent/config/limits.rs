//! Refuses a configuration so large that reading it would take long. It does no I/O.
//!
//! Each NIC's section is combined with the whole file and compared with the other patterns, so the
//! work grows with the product of their sizes.

use super::mistakes::Source;
use crate::types::Result;
use serde_json::Value;

/// The most `[nic.NAME]` sections, and the most entries in any other table or list.
pub const MAX_ENTRIES: usize = 1024;

pub fn check(written: &Value, source: &Source) -> Result<()> {
    let mut path = Vec::new();
    let Some(count) = find_oversized(written, &mut path) else {
        return Ok(());
    };
    let (what, hint) = match path[..] {
        ["nic"] => (
            "[nic.NAME] sections".into(),
            "give NICs with the same settings one section, such as [nic.\"eth*\"]",
        ),
        _ => (
            format!("entries in `{}`", path.join(".")),
            "use fewer; a glob can stand for many names, and a shorter prefix for many networks",
        ),
    };
    let cause = format!("there are {count} {what}, and the limit is {MAX_ENTRIES}");
    Err(source.at_key(&path, &cause).hint(hint))
}

/// The size of the first table or list that is too large. `path` is left leading to it.
fn find_oversized<'a>(value: &'a Value, path: &mut Vec<&'a str>) -> Option<usize> {
    let is_oversized = |count: &usize| *count > MAX_ENTRIES;
    let Some(table) = value.as_object() else {
        return value.as_array().map(Vec::len).filter(is_oversized);
    };
    if is_oversized(&table.len()) {
        return Some(table.len());
    }
    for (key, inner) in table {
        path.push(key);
        if let Some(count) = find_oversized(inner, path) {
            return Some(count);
        }
        path.pop();
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::config::Config;

    #[test]
    fn the_last_section_within_the_limit_counts_and_one_more_is_refused() {
        let sections = |count| -> String {
            let section = |number| format!("[nic.eth{number}.link]\nmtu = {}\n", 1000 + number);
            (1..=count).map(section).collect()
        };
        let config = Config::parse(&sections(MAX_ENTRIES), None).unwrap();
        let mtu = config.for_nic(&["eth1024".into()]).link.mtu;
        assert_eq!(mtu.unwrap().get(), 2024);
        for count in [MAX_ENTRIES + 1, 8000] {
            let error = Config::parse(&sections(count), None).unwrap_err();
            let cause = format!("{count} [nic.NAME] sections, and the limit is 1024");
            assert!(error.message.ends_with(&cause), "{error}");
        }
    }

    #[test]
    fn a_long_list_is_refused_on_its_line() {
        let text = format!("[nics]\nexclude = [{}]", "'a',".repeat(2000));
        let error = Config::parse(&text, Some("f")).unwrap_err();
        let start = "f, line 2: there are 2000 entries in `nics.exclude`";
        assert!(error.message.starts_with(start), "{error}");
    }
}
