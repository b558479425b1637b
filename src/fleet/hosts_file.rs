//! Finds the hosts in the text of a file. That is one name or range on each line, or a table as a
//! cloud console or a spreadsheet saves it. It does no I/O.

use super::hostlist;
use crate::types::{Error, Result, text};
use csv::StringRecord;

pub const MAX_FILE: u64 = 64 << 20;
/// Titles and notes may stand above the header.
const HEADER_SEARCH: usize = 20;
/// Of two that give equally wide rows, the later is taken.
const SEPARATORS: [u8; 4] = *b"|\t;,";
/// The titles of a column of hosts, the best first. An instance's name often does not resolve.
const HOST_COLUMNS: [&str; 25] = [
    "hostname",
    "hostnames",
    "host",
    "hosts",
    "fqdn",
    "主机名",
    "node",
    "nodes",
    "nodename",
    "nodelist",
    "server",
    "privateip",
    "privateipaddress",
    "privateipv4address",
    "primaryprivateip",
    "primaryipv4address",
    "internalip",
    "私网ip",
    "主ipv4地址",
    "ip",
    "ipaddress",
    "address",
    "instancename",
    "实例名称",
    "name",
];

/// A title without case, spaces or punctuation.
fn normalised(title: &str) -> String {
    title
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .comment(Some(b'#'))
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes())
        .into_records()
        .flatten()
}

fn filled_cells(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

fn is_numbered_host(row: &StringRecord) -> bool {
    let line = text::join(row, ",");
    line.contains(|letter: char| letter.is_ascii_digit())
        && hostlist::patterns(&line).count() == 1
        && hostlist::expand(&line).is_ok()
}

/// How the column of hosts is found.
struct Wanted {
    /// The titles that mark the header, and the column in it.
    titles: Vec<String>,
    /// The column's position from 0, if the user gave its number.
    position: Option<usize>,
}

impl Wanted {
    fn new(column: Option<&str>) -> Self {
        let mut wanted = Self {
            titles: HOST_COLUMNS.map(String::from).into(),
            position: None,
        };
        if let Some(column) = column {
            match column.parse::<usize>() {
                Ok(number @ 1..) => wanted.position = Some(number - 1),
                _ => wanted.titles = vec![normalised(column)],
            }
        }
        wanted
    }

    /// The column of hosts, if this row is a header.
    fn column_in(&self, row: &StringRecord) -> Option<usize> {
        for title in &self.titles {
            if let Some(found) = row.iter().position(|cell| normalised(cell) == *title) {
                return Some(self.position.unwrap_or(found));
            }
        }
        None
    }
}

/// One way to read the text as a table.
struct Layout {
    separator: u8,
    column: usize,
    rows_to_skip: usize,
    /// The filled cells in its header. The right separator gives the most.
    width: usize,
}

fn layout_with(separator: u8, text: &str, wanted: &Wanted) -> Option<Layout> {
    let top: Vec<_> = rows(text, separator).take(HEADER_SEARCH).collect();
    let mut widest: Option<Layout> = None;
    for (position, row) in top.iter().enumerate() {
        let Some(column) = wanted.column_in(row) else {
            continue;
        };
        let width = filled_cells(row);
        // In a plain list, a host may well be called `server`.
        if width == 1 && top[..position].iter().any(is_numbered_host) {
            continue;
        }
        if widest.as_ref().is_none_or(|widest| width > widest.width) {
            widest = Some(Layout {
                separator,
                column,
                rows_to_skip: position + 1,
                width,
            });
        }
    }
    if widest.is_some() {
        return widest;
    }
    // A column that is given by its number needs no header.
    Some(Layout {
        separator,
        column: wanted.position?,
        rows_to_skip: 0,
        width: top.iter().map(filled_cells).max().unwrap_or_default(),
    })
}

fn find_layout(text: &str, wanted: &Wanted) -> Option<Layout> {
    SEPARATORS
        .into_iter()
        .filter_map(|separator| layout_with(separator, text, wanted))
        .max_by_key(|layout| layout.width)
}

fn at_line(name: &str, line: u64, error: Error) -> Error {
    Error {
        message: format!("{name}, line {line}: {}", error.message),
        ..error
    }
}

fn add_cell(hosts: &mut Vec<String>, cell: &str) -> Result<()> {
    match hostlist::patterns(cell).count() {
        1 => hostlist::expand_into(hosts, cell),
        0 => Err(Error::usage("the host's cell is empty")
            .hint("fill it in, or choose another column with --column")),
        _ => Err(Error::usage(format!("`{cell:.60}` is not one host"))
            .hint("delete the row, or choose another column with --column")),
    }
}

fn from_table(name: &str, text: &str, layout: &Layout) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    for row in rows(text, layout.separator).skip(layout.rows_to_skip) {
        if filled_cells(&row) == 0 {
            continue;
        }
        let line = row.position().map_or(0, csv::Position::line);
        let cell = row.get(layout.column).unwrap_or_default();
        add_cell(&mut hosts, cell).map_err(|error| at_line(name, line, error))?;
    }
    Ok(hosts)
}

fn not_one_host(line: &str) -> Error {
    let message = format!(
        "`{:.60}` is not one host or range, and no column has a title like Hostname or Private IP",
        line.trim()
    );
    Error::usage(message)
        .hint("put # before a title line, or name the hosts' column with --column TITLE or NUMBER")
}

fn from_list(name: &str, text: &str) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let before_comment = line.split('#').next().unwrap_or_default();
        if hostlist::patterns(before_comment).next().is_some() {
            lines.push((number, before_comment));
        }
    }
    let mut hosts = Vec::new();
    for &(number, line) in &lines {
        // A title or a row of a table would otherwise be taken for hosts, and contacted.
        if lines.len() > 1 && hostlist::patterns(line).count() > 1 {
            return Err(at_line(name, number, not_one_host(line)));
        }
        hostlist::expand_into(&mut hosts, line).map_err(|error| at_line(name, number, error))?;
    }
    Ok(hosts)
}

/// `name` is the file's, for messages. `column` is a title, or a number from 1.
pub fn parse(name: &str, text: &str, column: Option<&str>) -> Result<Vec<String>> {
    if let Some(layout) = find_layout(text, &Wanted::new(column)) {
        return from_table(name, text, &layout);
    }
    let Some(column) = column else {
        return from_list(name, text);
    };
    let first_line = text::printable(text.trim_start().lines().next().unwrap_or_default());
    let error = Error::usage(format!("{name} has no column {column}"));
    Err(error.hint(format!("it begins: {first_line:.120}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_as_people_save_them_read_alike() {
        for text in [
            "gpu01\ngpu02\n",
            "# rack 1\r\n\r\n gpu01, \r\n\"gpu02\" # spare\r\n",
            "gpu[01-02]",
            "gpu01, gpu02",
            "Hostname\ngpu01\n\ngpu02",
            "sep=;\nHosts;;\n;;\nID;HOST NAME;Name\n1;gpu01;\"a; b\"\n;;\n2;gpu02;c\n",
            "Instance name\tPrivate IP\nweb a\tgpu01\rweb b\tgpu02\r",
            "实例名称,主机名\n甲,gpu01\n乙,gpu02\n",
        ] {
            assert_eq!(
                parse("f", text, None).unwrap(),
                ["gpu01", "gpu02"],
                "{text}"
            );
        }
        assert_eq!(
            parse("f", "a,gpu01\nb,gpu02\n", Some("2")).unwrap(),
            ["gpu01", "gpu02"]
        );
    }

    #[test]
    fn a_host_named_like_a_column_hides_none_before_it() {
        assert_eq!(
            parse("f", "gpu01\nserver\ngpu02\n", None).unwrap(),
            ["gpu01", "server", "gpu02"]
        );
    }

    #[test]
    fn what_is_no_host_is_named_and_never_contacted() {
        for (text, line) in [
            ("Our GPU hosts\ngpu01\n", 1),
            ("gpu01,running\ngpu02,stopped\n", 1),
            ("id,host\n1,gpu01\n2,\n", 3),
        ] {
            assert!(
                parse("f", text, None)
                    .unwrap_err()
                    .message
                    .starts_with(&format!("f, line {line}:")),
                "{text}"
            );
        }
    }

    proptest::proptest! {
        #[test]
        fn any_file_gives_names_or_an_error(text in "(host|ip|[a1,;\t\"\r\n#é -]){0,30}") {
            for name in parse("f", &text, None).unwrap_or_default() {
                proptest::prop_assert!(hostlist::is_host_name(&name));
            }
        }
    }
}
