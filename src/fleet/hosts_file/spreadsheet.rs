//! Reads a table as a cloud console or a spreadsheet saves it, with a separator between its cells.

use super::column::{Column, HEADER_SEARCH, Wanted, at_line, is_number};
use crate::fleet::hostlist::{self, Names};
use crate::types::{Error, Result, text};
use csv::StringRecord;
use std::io::{Read, Take};

/// Of two that give equally wide rows, the later is taken.
const SEPARATORS: [u8; 4] = *b"|\t;,";
/// A row takes eight bytes of memory for each of its cells.
const MAX_ROW: u64 = 1 << 20;
/// The header must be within this many bytes of the start.
const MAX_TOP: u64 = 256 << 10;

fn reader(text: &str, separator: u8, limit: u64) -> csv::Reader<Take<&[u8]>> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .comment(Some(b'#'))
        .from_reader(text.as_bytes().take(limit))
}

fn cells(row: &StringRecord) -> Vec<&str> {
    row.iter().map(str::trim).collect()
}

fn cell(row: &StringRecord, position: usize) -> &str {
    row.get(position).unwrap_or_default().trim()
}

fn filled_cells(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn is_numbered_host(row: &StringRecord) -> bool {
    let line = text::join(row, ",");
    let first = hostlist::patterns(&line).next().unwrap_or_default();
    let before_range = first.split('[').next().unwrap_or_default();
    first.contains(|letter: char| letter.is_ascii_digit())
        && (hostlist::patterns(&line).count() == 1 || line.contains('='))
        && hostlist::is_host_name(before_range)
}

/// Whether the cell is in another script, and is not a host with a remark after it.
fn is_foreign_title(cell: &str) -> bool {
    let first_word = cell.split([' ', '\t', '#']).next().unwrap_or_default();
    !first_word.is_ascii()
}

/// One way to read the text as a table.
pub struct SeparatedTable {
    separator: u8,
    /// The error says why the table's column of hosts cannot be told.
    column: Result<Column>,
    rows_to_skip: usize,
    /// The filled cells in its header. The right separator gives the most.
    width: usize,
}

/// The first rows of the text, as one separator divides them.
struct Top {
    separator: u8,
    rows: Vec<StringRecord>,
}

impl Top {
    fn of(text: &str, separator: u8) -> Self {
        let rows = reader(text, separator, MAX_TOP).into_records().flatten();
        Self {
            separator,
            rows: rows.take(HEADER_SEARCH).collect(),
        }
    }

    fn under_header(&self, position: usize, column: Result<Column>) -> SeparatedTable {
        SeparatedTable {
            separator: self.separator,
            column,
            rows_to_skip: position + 1,
            width: filled_cells(&self.rows[position]),
        }
    }

    fn by_title(&self, wanted: &Wanted) -> Option<SeparatedTable> {
        let mut widest: Option<SeparatedTable> = None;
        for (position, row) in self.rows.iter().enumerate() {
            let Some(column) = wanted.column_in(&cells(row)) else {
                continue;
            };
            let width = filled_cells(row);
            // In a plain list, a host may well be called `server`.
            if width == 1 && self.rows[..position].iter().any(is_numbered_host) {
                continue;
            }
            // Another separator divides the table, and this row is the whole of its header.
            if column.position >= row.len() {
                continue;
            }
            if widest.as_ref().is_none_or(|widest| width > widest.width) {
                widest = Some(self.under_header(position, Ok(column)));
            }
        }
        widest
    }

    /// The first of the widest rows, which is the header if there is one.
    fn first_full_row(&self) -> Option<usize> {
        let width = self.rows.iter().map(filled_cells).max()?;
        self.rows.iter().position(|row| filled_cells(row) == width)
    }

    /// A column that is given by its number needs no header, or none that can be read.
    fn by_number(&self, column: usize) -> Option<SeparatedTable> {
        let is_divided = |row: &&StringRecord| row.len() > column.max(1);
        let filled = self.rows.iter().filter(|row| filled_cells(row) > 0).count();
        if self.rows.iter().filter(is_divided).count() * 2 <= filled {
            return None;
        }
        let first = self.first_full_row()?;
        let mut layout = self.under_header(first, Ok(Column::at(column)));
        if !is_foreign_title(cell(&self.rows[first], column)) {
            layout.rows_to_skip = 0;
        }
        Some(layout)
    }

    /// Whether the column holds a different host in each row.
    fn holds_hosts(rows: &[StringRecord], column: usize) -> bool {
        let mut seen = Vec::new();
        for row in rows.iter().filter(|row| filled_cells(row) > 0) {
            let name = cell(row, column);
            if !hostlist::is_host_name(name) || is_number(name) || seen.contains(&name) {
                return false;
            }
            seen.push(name);
        }
        !seen.is_empty()
    }

    /// Where no title names a column of hosts, the cells have to tell. A title in ASCII could be a
    /// host itself, so only a column under a title in another script counts.
    fn by_content(&self) -> Option<SeparatedTable> {
        let position = self.first_full_row()?;
        let header = &self.rows[position];
        if self.rows[..position].iter().any(is_numbered_host) {
            return None;
        }
        let mut fitting = Vec::from_iter(0..header.len());
        fitting.retain(|&column| {
            is_foreign_title(cell(header, column))
                && Self::holds_hosts(&self.rows[position + 1..], column)
        });
        let column = match fitting[..] {
            [] => return None,
            [only] => Ok(Column::at(only)),
            _ => Err(Error::usage(format!(
                "line {}: the titles are unknown or not UTF-8, and the hosts could be in column {}",
                header.position().map_or(0, csv::Position::line),
                text::join(fitting.iter().take(9).map(|column| column + 1), " or ")
            ))
            .hint("choose one with --column NUMBER")),
        };
        Some(self.under_header(position, column))
    }
}

impl SeparatedTable {
    pub fn find(text: &str, wanted: &Wanted) -> Option<Self> {
        let tops = SEPARATORS.map(|separator| Top::of(text, separator));
        let widest = |layout_of: &dyn Fn(&Top) -> Option<SeparatedTable>| {
            let layouts = tops.iter().filter_map(layout_of);
            layouts.max_by_key(|layout| layout.width)
        };
        let titled = widest(&|top| top.by_title(wanted));
        match wanted.position {
            _ if titled.is_some() => titled,
            Some(column) => widest(&|top| top.by_number(column)),
            None if wanted.is_given => None,
            None => widest(&Top::by_content),
        }
    }

    pub fn read(self, text: &str, names: &mut Names) -> Result<()> {
        let column = self.column?;
        let mut reader = reader(text, self.separator, 0);
        let mut row = StringRecord::new();
        for number in 0.. {
            // The reader looks a little ahead, and stops in the middle of a longer row.
            reader.get_mut().set_limit(2 * MAX_ROW);
            let line = reader.position().line();
            let start = reader.position().byte();
            let has_row = reader.read_record(&mut row);
            let end = reader.position().byte();
            if end - start > MAX_ROW {
                let error = Error::usage("the row is longer than 1 MiB");
                return Err(at_line(
                    line,
                    error.hint("look for a quote that is not closed"),
                ));
            }
            if !has_row.is_ok_and(|has_row| has_row) {
                break;
            }
            let line = row.position().map_or(line, csv::Position::line);
            if end as usize == text.len() && has_open_quote(&row, text) {
                let error = Error::usage("a quote is not closed, and hides the rows after it");
                return Err(at_line(line, error.hint("close it or delete it")));
            }
            if number < self.rows_to_skip || filled_cells(&row) == 0 {
                continue;
            }
            // Under a lone NODELIST, commas separate hosts and not columns.
            let added = if column.holds_lists && self.width == 1 {
                column.add(&text::join(&row, ","), names)
            } else {
                column.add(cell(&row, column.position), names)
            };
            added.map_err(|error| at_line(line, error))?;
        }
        Ok(())
    }
}

/// Whether the last cell of the text's last row runs over several lines without an end.
fn has_open_quote(last_row: &StringRecord, text: &str) -> bool {
    let last_cell = last_row.iter().next_back().unwrap_or_default();
    last_cell.trim().contains('\n') && !text.trim_end().ends_with('"')
}
