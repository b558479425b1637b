//! A file of hosts: one name or range on each line, or a table as a cloud console or a spreadsheet saves it.

use super::hostlist;
use crate::types::{Error, Result, text};

pub const MAX_FILE: u64 = 64 << 20;
/// Titles and notes may stand above the header.
const HEADER_SEARCH: usize = 20;
/// In order of preference: a console's instance name often does not resolve.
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

fn plain(title: &str) -> String {
    title
        .chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// With the line that each row starts on.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = (u64, csv::StringRecord)> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .comment(Some(b'#'))
        .trim(csv::Trim::All);
    builder
        .from_reader(text.as_bytes())
        .into_records()
        .flatten()
        .map(|row| (row.position().map_or(0, csv::Position::line), row))
}

struct Layout {
    separator: u8,
    column: usize,
    rows_to_skip: usize,
}

fn is_numbered_host(row: &csv::StringRecord) -> bool {
    let line = text::join(row, ",");
    line.contains(|letter: char| letter.is_ascii_digit())
        && hostlist::patterns(&line).count() == 1
        && hostlist::expand(&line).is_ok()
}

fn layout(text: &str, column: Option<&str>) -> Option<Layout> {
    let number = column.and_then(|column| column.parse::<usize>().ok()?.checked_sub(1));
    let titles: Vec<_> = column.filter(|_| number.is_none()).map_or_else(
        || HOST_COLUMNS.map(String::from).into(),
        |title| vec![plain(title)],
    );
    let with_separator = |separator: u8| {
        let top: Vec<_> = rows(text, separator)
            .take(HEADER_SEARCH)
            .map(|(_, row)| row)
            .collect();
        let width_of = |row: &csv::StringRecord| row.iter().filter(|cell| !cell.is_empty()).count();
        let headers = top.iter().enumerate().filter_map(|(position, row)| {
            let found = titles
                .iter()
                .find_map(|title| row.iter().position(|cell| plain(cell) == *title))?;
            // In a plain list, a host may well be called `server`.
            let is_in_a_list = width_of(row) == 1 && top[..position].iter().any(is_numbered_host);
            let layout = Layout {
                separator,
                column: number.unwrap_or(found),
                rows_to_skip: position + 1,
            };
            (!is_in_a_list).then_some((width_of(row), layout))
        });
        let widest = headers.rev().max_by_key(|(width, _)| *width);
        widest.or_else(|| {
            number.map(|column| {
                (
                    top.iter().map(width_of).max().unwrap_or_default(),
                    Layout {
                        separator,
                        column,
                        rows_to_skip: 0,
                    },
                )
            })
        })
    };
    b"|\t;,"
        .iter()
        .filter_map(|separator| with_separator(*separator))
        .max_by_key(|(width, _)| *width)
        .map(|(_, layout)| layout)
}

fn at_line(name: &str, line: u64, error: Error) -> Error {
    Error {
        message: format!("{name}, line {line}: {}", error.message),
        ..error
    }
}

fn from_table(name: &str, text: &str, layout: &Layout) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    for (line, row) in rows(text, layout.separator)
        .skip(layout.rows_to_skip)
        .filter(|(_, row)| row.iter().any(|cell| !cell.is_empty()))
    {
        let cell = row.get(layout.column).unwrap_or_default();
        let expanded = match hostlist::patterns(cell).count() {
            1 => hostlist::expand_into(&mut hosts, cell),
            0 => Err(Error::usage("the host's cell is empty")
                .hint("fill it in, or choose another column with --column")),
            _ => Err(Error::usage(format!("`{cell:.60}` is not one host"))
                .hint("delete the row, or choose another column with --column")),
        };
        expanded.map_err(|error| at_line(name, line, error))?;
    }
    Ok(hosts)
}

fn from_list(name: &str, text: &str) -> Result<Vec<String>> {
    let lines = (1..).zip(
        text.lines()
            .map(|line| line.split('#').next().unwrap_or_default()),
    );
    let lines: Vec<_> = lines
        .filter(|(_, line)| hostlist::patterns(line).next().is_some())
        .collect();
    let mut hosts = Vec::new();
    for (number, line) in &lines {
        // A title or a row of a table would otherwise be taken for hosts, and contacted.
        if lines.len() > 1 && hostlist::patterns(line).nth(1).is_some() {
            let cause = format!(
                "`{:.60}` is not one host or range, and no column has a title like Hostname or Private IP",
                line.trim()
            );
            return Err(at_line(
                name,
                *number,
                Error::usage(cause)
                    .hint("put # before a title line, or name the hosts' column with --column TITLE or NUMBER"),
            ));
        }
        hostlist::expand_into(&mut hosts, line).map_err(|error| at_line(name, *number, error))?;
    }
    Ok(hosts)
}

/// `column` is a title, or a number from 1.
pub fn parse(name: &str, text: &str, column: Option<&str>) -> Result<Vec<String>> {
    match (layout(text, column), column) {
        (Some(layout), _) => from_table(name, text, &layout),
        (None, None) => from_list(name, text),
        (None, Some(column)) => Err(Error::usage(format!("{name} has no column {column}")).hint(
            format!(
                "it begins: {:.120}",
                text::printable(text.trim_start().lines().next().unwrap_or_default())
            ),
        )),
    }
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
            proptest::prop_assert!(parse("f", &text, None).unwrap_or_default().iter().all(|name| hostlist::is_host_name(name)));
        }
    }
}
