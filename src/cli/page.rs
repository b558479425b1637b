//! Builds the text that people read. All that is put on a page is made printable first, and it is
//! coloured only on a terminal.

use crate::types::{Status, text};
use console::{Style, measure_text_width};
use std::fmt::Display;

const COLUMN_GAP: usize = 2;

/// Whether long lists are cut short, or shown in full as with -v.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Brief,
    Full,
}

/// A piece of text with one style.
#[derive(Clone)]
pub struct Cell {
    text: String,
    style: Style,
}

impl<T: Display> From<T> for Cell {
    fn from(value: T) -> Self {
        Self {
            text: text::printable(&value.to_string()),
            style: Style::new(),
        }
    }
}

impl Cell {
    pub fn bold(self) -> Self {
        Self {
            style: self.style.bold(),
            ..self
        }
    }

    pub fn dim(self) -> Self {
        Self {
            style: self.style.dim(),
            ..self
        }
    }

    /// Gives it the colour of a status.
    pub fn toned(self, status: Status) -> Self {
        let style = match status {
            Status::Pass => self.style.green(),
            Status::Warn => self.style.yellow(),
            Status::Unknown => self.style.magenta(),
            Status::Fail => self.style.red().bold(),
            Status::NotApplicable => self.style.dim(),
        };
        Self { style, ..self }
    }

    pub fn of_status(status: Status) -> Self {
        match status {
            Status::NotApplicable => Self::from("n/a").toned(status),
            _ => Self::from(text::name_of(status)).toned(status),
        }
    }

    pub fn or_dash(value: Option<impl Display>) -> Self {
        match value {
            Some(value) => Self::from(value),
            None => Self::from("-").dim(),
        }
    }

    fn width(&self) -> usize {
        measure_text_width(&self.text)
    }

    fn painted(&self) -> String {
        self.style.apply_to(&self.text).to_string()
    }
}

/// A row of cells from values of different types.
macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$($crate::cli::page::Cell::from($value)),*] };
}
pub(super) use row;

fn column_widths(rows: &[Vec<Cell>]) -> Vec<usize> {
    let columns = rows.iter().map(Vec::len).max().unwrap_or_default();
    let mut widths = vec![0; columns];
    for row in rows {
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }
    widths
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, cell: impl Into<Cell>) {
        self.spans([cell.into()]);
    }

    /// One line of cells with nothing between them.
    pub fn spans(&mut self, cells: impl IntoIterator<Item = Cell>) {
        let line: String = cells.into_iter().map(|cell| cell.painted()).collect();
        self.0 += line.trim_end();
        self.0.push('\n');
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = impl Display>) {
        for line in lines {
            self.line(line);
        }
    }

    /// One empty line between blocks.
    pub fn gap(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub fn heading(&mut self, title: impl Display) {
        self.gap();
        self.line(Cell::from(title).bold());
    }

    /// A heading over indented items, or nothing at all if there are no items.
    pub fn list(&mut self, title: &str, items: impl IntoIterator<Item = impl Display>) {
        let mut items = items.into_iter().peekable();
        if items.peek().is_some() {
            self.heading(title);
            self.lines(items.map(|item| format!("  {item}")));
        }
    }

    /// Aligned columns. An empty header is left out, and so is a table with no rows.
    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) {
        let mut rows: Vec<_> = rows.into_iter().collect();
        if !rows.is_empty() && !header.is_empty() {
            let titles = header.iter().map(|title| Cell::from(title).bold());
            rows.insert(0, titles.collect());
        }
        let widths = column_widths(&rows);
        for row in rows {
            let mut cells = Vec::new();
            for (cell, width) in row.into_iter().zip(&widths) {
                let padding = Cell::from(" ".repeat(width - cell.width() + COLUMN_GAP));
                cells.extend([cell, padding]);
            }
            self.spans(cells);
        }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
