//! Reads a table whose columns are set apart by spaces, as `sinfo` and `kubectl` print them.

use super::column::{ANOTHER_COLUMN, Column, HEADER_SEARCH, Wanted, at_line};
use crate::fleet::hostlist::Names;
use crate::types::{Error, Result};

const MAX_COLUMNS: usize = 256;

/// The first words of a line, each with its offset.
fn words(line: &str) -> Vec<(usize, &str)> {
    let with_offset = |word| (offset_in(line, word), word);
    let words = line.split_whitespace().take(MAX_COLUMNS);
    words.map(with_offset).collect()
}

fn offset_in(line: &str, word: &str) -> usize {
    word.as_ptr().addr() - line.as_ptr().addr()
}

/// The numbered lines that are neither empty nor a comment.
fn rows(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let lines = (1..).zip(text.lines());
    lines.filter(|(_, line)| !line.trim_start().is_empty() && !line.trim_start().starts_with('#'))
}

pub struct AlignedTable<'a> {
    column: Column,
    /// It is empty if the column was given by its number, and there is no header.
    header: Vec<(usize, &'a str)>,
    header_line: usize,
}

/// Titles in small letters could also be a sentence, or hosts on one line.
fn looks_like_a_header(line: &str, next_row: Option<&str>) -> bool {
    let titles = words(line);
    let is_no_title = |word: &str| word.starts_with(|first: char| !first.is_alphabetic());
    if titles.len() < 2 || line.contains('=') || titles.iter().any(|(_, word)| is_no_title(word)) {
        return false;
    }
    !line.contains(char::is_lowercase)
        || next_row.is_some_and(|row| words(row).len() == titles.len())
}

impl<'a> AlignedTable<'a> {
    pub fn find(text: &'a str, wanted: &Wanted) -> Option<Self> {
        let top: Vec<_> = rows(text).take(HEADER_SEARCH).collect();
        for (position, &(header_line, line)) in top.iter().enumerate() {
            if !looks_like_a_header(line, top.get(position + 1).map(|(_, row)| *row)) {
                continue;
            }
            let header = words(line);
            let titles: Vec<_> = header.iter().map(|(_, title)| *title).collect();
            if let Some(column) = wanted.column_in(&titles) {
                return Some(Self {
                    column,
                    header,
                    header_line,
                });
            }
        }
        Some(Self {
            // Without a header there is no telling, and a word can only be a list by its commas.
            column: Column {
                position: wanted.position?,
                holds_lists: true,
            },
            header: Vec::new(),
            header_line: 0,
        })
    }

    /// A cell may be empty or have spaces in it. Then only its place under the title can tell.
    fn cell<'b>(&self, line: &'b str) -> Option<&'b str> {
        let row = words(line);
        let position = self.column.position;
        if self.header.is_empty() || row.len() == self.header.len() {
            return row.get(position).map(|(_, word)| *word);
        }
        let (start, _) = *self.header.get(position)?;
        if line.trim_end().len() <= start {
            return Some("");
        }
        let found = row.iter().position(|(offset, _)| *offset == start)?;
        if let (Some((next_word, _)), Some((next_title, _))) =
            (row.get(found + 1), self.header.get(position + 1))
            && next_word < next_title
        {
            return None;
        }
        Some(row[found].1)
    }

    fn is_header(&self, line: &str) -> bool {
        let titles = self.header.iter().map(|(_, title)| *title);
        line.split_whitespace().eq(titles)
    }

    pub fn read(self, text: &str, names: &mut Names) -> Result<()> {
        for (number, line) in rows(text) {
            // sinfo starts anew for each cluster.
            if number <= self.header_line || line.starts_with("CLUSTER: ") || self.is_header(line) {
                continue;
            }
            let added = match self.cell(line) {
                Some(cell) => self.column.add(cell, names),
                None => Err(Error::usage(format!(
                    "`{:.60}` has no cell in column {}",
                    line.trim(),
                    self.column.position + 1
                ))
                .hint(ANOTHER_COLUMN)),
            };
            added.map_err(|error| at_line(number, error))?;
        }
        Ok(())
    }
}
