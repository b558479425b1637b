//! Says which column of a table holds the hosts, and takes the hosts out of one of its cells.

use crate::fleet::hostlist::{self, Names};
use crate::types::{Error, Result};

/// Titles and notes may stand above the header.
pub const HEADER_SEARCH: usize = 20;
pub const ANOTHER_COLUMN: &str = "delete the row, or choose another column with --column";
/// Slurm's title for a column whose cells are lists of hosts, and may be empty.
const LIST_TITLE: &str = "nodelist";
/// The titles of a column of hosts, the best first. An instance's name often does not resolve.
const HOST_TITLES: [&str; 26] = [
    "hostname",
    "hostnames",
    "host",
    "hosts",
    "fqdn",
    "主机名",
    LIST_TITLE,
    "nodelistreason",
    "node",
    "nodename",
    "nodes",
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

/// A title without case, spaces or punctuation. Letters that could not be read stay, or else the
/// title of a public address could pass for "IP".
pub fn normalised(title: &str) -> String {
    title
        .chars()
        .filter(|letter| letter.is_alphanumeric() || *letter == char::REPLACEMENT_CHARACTER)
        .flat_map(char::to_lowercase)
        .collect()
}

pub fn is_number(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// How the column of hosts is found.
pub struct Wanted {
    /// The titles that mark the header, and the column in it.
    pub titles: Vec<String>,
    /// The column's position from 0, if the user gave its number.
    pub position: Option<usize>,
    pub is_given: bool,
}

impl Wanted {
    pub fn new(column: Option<&str>) -> Self {
        let mut wanted = Self {
            titles: HOST_TITLES.map(String::from).into(),
            position: None,
            is_given: column.is_some(),
        };
        if let Some(column) = column {
            match column.parse::<usize>() {
                Ok(number @ 1..) => wanted.position = Some(number - 1),
                _ => wanted.titles = vec![normalised(column)],
            }
        }
        wanted
    }

    /// The column of hosts, if these cells are a header.
    pub fn column_in(&self, cells: &[&str]) -> Option<Column> {
        let titles: Vec<_> = cells.iter().map(|cell| normalised(cell)).collect();
        let find = |wanted: &str| titles.iter().position(|title| title == wanted);
        let mut found = self.titles.iter().find_map(|title| find(title))?;
        // Kubernetes names its nodes as they call themselves, unlike a cloud's console.
        if !self.is_given && find("roles").is_some() {
            found = find("name").unwrap_or(found);
        }
        let position = self.position.unwrap_or(found);
        let title = titles.get(position);
        Some(Column {
            position,
            holds_lists: title.is_some_and(|title| title.starts_with(LIST_TITLE)),
        })
    }
}

#[derive(Clone, Copy)]
pub struct Column {
    pub position: usize,
    pub holds_lists: bool,
}

impl Column {
    pub fn at(position: usize) -> Self {
        Self {
            position,
            holds_lists: false,
        }
    }

    pub fn add(self, cell: &str, names: &mut Names) -> Result<()> {
        if is_number(cell) {
            let error = Error::usage(format!("`{cell:.60}` is a number, not a host"));
            return Err(error.hint(ANOTHER_COLUMN));
        }
        if self.holds_lists {
            // A partition may have no node, and squeue writes why a job has none in brackets.
            if cell == "n/a" || cell.starts_with('(') {
                return Ok(());
            }
            return names.add(cell);
        }
        match hostlist::patterns(cell).count() {
            0 => Err(Error::usage("the host's cell is empty")
                .hint("fill it in, or choose another column with --column")),
            1 => names.add(cell),
            _ => Err(Error::usage(format!("`{cell:.60}` is not one host")).hint(ANOTHER_COLUMN)),
        }
    }
}

pub fn at_line(line: impl std::fmt::Display, error: Error) -> Error {
    Error {
        message: format!("line {line}: {}", error.message),
        ..error
    }
}
