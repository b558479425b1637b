//! Text for people. Everything put on a page is made printable first, and coloured only on a terminal.

use crate::types::{Status, text};
use console::{Style, measure_text_width};
use std::fmt::Display;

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
        Self::from(if status == Status::NotApplicable {
            "n/a".into()
        } else {
            text::name_of(status)
        })
        .toned(status)
    }

    pub fn or_dash(value: Option<impl Display>) -> Self {
        value.map_or_else(|| Self::from("-").dim(), Self::from)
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

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, cell: impl Into<Cell>) {
        self.spans([cell.into()]);
    }

    /// One line of cells with nothing between them.
    pub fn spans(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.0 += cells
            .into_iter()
            .map(|cell| cell.painted())
            .collect::<String>()
            .trim_end();
        self.0.push('\n');
    }

    pub fn lines(&mut self, lines: impl IntoIterator<Item = impl Display>) {
        lines.into_iter().for_each(|line| self.line(line));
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

    /// Nothing at all if there are no items.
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
            rows.insert(
                0,
                header
                    .iter()
                    .map(|title| Cell::from(title).bold())
                    .collect(),
            );
        }
        let width_of = |cell: &Cell| measure_text_width(&cell.text);
        let columns = 0..rows.iter().map(Vec::len).max().unwrap_or_default();
        let widths: Vec<_> = columns
            .map(|column| {
                rows.iter()
                    .filter_map(|row| row.get(column).map(width_of))
                    .max()
                    .unwrap_or_default()
            })
            .collect();
        for row in rows {
            self.spans(row.into_iter().zip(&widths).flat_map(|(cell, width)| {
                let padding = Cell::from(" ".repeat(width - width_of(&cell) + 2));
                [cell, padding]
            }));
        }
    }

    pub fn into_text(self) -> String {
        self.0
    }
}
