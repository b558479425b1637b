//! Reads the monitors' configuration database, as `ceph config dump` prints it in a table or JSON.

use super::settings::{self, KEYS, Settings, is_read_by_osds};
use crate::types::yaml::{self, Node};

const LEVELS: [&str; 4] = ["basic", "advanced", "dev", "unknown"];

struct Row<'a> {
    who: &'a str,
    /// Such as `host:ceph1` or `class:ssd`. It is empty if the row is for all of `who`.
    mask: &'a str,
    key: &'a str,
    value: &'a str,
}

#[derive(Default)]
pub struct Dump {
    pub settings: Settings,
    /// The rows that may or may not be for this host's OSDs.
    pub undecided: Vec<String>,
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_once([' ', '\t']).unwrap_or((text, ""))
}

/// Returns `None` for the header, and for the further lines of a value.
fn table_row(line: &str) -> Option<Row<'_>> {
    let (who, rest) = first_word(line);
    let (mut level, mut rest) = first_word(rest);
    let mut mask = "";
    if level.contains(':') {
        mask = level;
        (level, rest) = first_word(rest);
    }
    let (key, value) = first_word(rest);
    if !LEVELS.contains(&level) || key.is_empty() || key.starts_with('=') {
        return None;
    }
    // The last column has a star for a setting that takes a restart.
    let value = value.trim_end().trim_end_matches('*').trim();
    Some(Row {
        who,
        mask,
        key,
        value,
    })
}

fn is_json(text: &str) -> bool {
    let list = text.trim_start().strip_prefix('[').unwrap_or_default();
    list.trim_start().starts_with('{') || list.trim() == "]"
}

/// Rows that `grep` has picked have no header.
pub fn is_dump(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let is_header = |line: &str| line.split_whitespace().take(3).eq(["WHO", "MASK", "LEVEL"]);
    is_json(text)
        || lines.clone().take(20).any(is_header)
        || lines
            .find(|line| !line.starts_with(['#', '$']))
            .and_then(table_row)
            .is_some()
}

fn field<'a>(entry: &'a Node, name: &str) -> &'a str {
    entry.get(name).map_or("", |node| &node.text)
}

impl Dump {
    fn add(&mut self, row: &Row) {
        if !is_read_by_osds(row.who) || !KEYS.contains(&row.key) {
            return;
        }
        let Row {
            who,
            mask,
            key,
            value,
        } = row;
        let own_mask = self.settings.own_mask.as_deref();
        let is_for_one_host = mask.starts_with("host:") && !mask.contains('/');
        if mask.is_empty() {
            settings::set(&mut self.settings.sections, who, key, value);
        } else if own_mask == Some(mask) {
            settings::set(
                &mut self.settings.sections,
                &format!("{who}/{mask}"),
                key,
                value,
            );
        } else if own_mask.is_none() || !is_for_one_host {
            self.undecided
                .push(format!("{who}/{mask} has {key} = {value:.80}"));
        }
    }

    /// The error is a cause, without the file's name.
    pub fn read(text: &str, host_name: Option<&str>) -> Result<Self, String> {
        let mut dump = Self::default();
        // CRUSH knows a host by its short name.
        let short_name = host_name.and_then(|name| name.split('.').next());
        dump.settings.own_mask = short_name.map(|name| format!("host:{name}"));
        if !is_json(text) {
            for row in text.lines().filter_map(table_row) {
                dump.add(&row);
            }
            return Ok(dump);
        }
        let documents = yaml::parse(text)?;
        for (_, entry) in documents
            .children
            .iter()
            .flat_map(|(_, list)| &list.children)
        {
            if field(entry, "section").is_empty() {
                return Err("it is JSON, and not that of `ceph config dump`".into());
            }
            dump.add(&Row {
                who: field(entry, "section"),
                mask: field(entry, "mask"),
                key: field(entry, "name"),
                value: field(entry, "value"),
            });
        }
        Ok(dump)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_counts_only_on_its_own_host() {
        let table = "WHO  MASK  LEVEL  OPTION  VALUE  RO\n\
            global            advanced  public_network  10.0.0.0/24, 10.1.0.0/24  *\n\
            \x20 osd          advanced  ms_type  all  *\n\
            \x20 osd  host:a  advanced  ms_type  ours  *\n\
            \x20 osd  host:b  advanced  ms_type  theirs  *\n\
            \x20 mon          advanced  ms_type  monitors\n";
        let json = r#"[{"section":"global","name":"public_network","value":"10.0.0.0/24, 10.1.0.0/24","mask":""},
            {"section":"osd","name":"ms_type","value":"all","mask":""},
            {"section":"osd","name":"ms_type","value":"ours","mask":"host:a"},
            {"section":"osd","name":"ms_type","value":"theirs","mask":"host:b"}]"#;
        for text in [table, table.split_once('\n').unwrap().1, json] {
            assert!(is_dump(text));
            for (host, value, undecided) in [
                (Some("a.lan"), "ours", 0),
                (Some("c"), "all", 0),
                (None, "all", 2),
            ] {
                let dump = Dump::read(text, host).unwrap();
                let view = &dump.settings.views()[0];
                assert_eq!(
                    (view.get("ms_type"), dump.undecided.len()),
                    (Some(value), undecided)
                );
                assert_eq!(view.get("public_network"), Some("10.0.0.0/24, 10.1.0.0/24"));
            }
        }
        assert!(!is_dump("[global]\nosd dev x = 1\n"));
    }
}
