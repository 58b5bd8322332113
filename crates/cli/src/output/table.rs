//! Aligned tables and bars.

use autopilot_core::text::printable;
use unicode_width::UnicodeWidthStr;

use super::{Text, style};

/// One very long cell sticks out of its column, rather than widening every row.
const MAX_COLUMN_WIDTH: usize = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Align {
    Left,
    Right,
}

/// A table with a heading over each column and one line to a row.
#[derive(Debug)]
pub(crate) struct Table {
    aligns: Vec<Align>,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub(crate) fn new(columns: &[(&str, Align)]) -> Self {
        let (headings, aligns) =
            columns.iter().map(|&(heading, align)| (heading.to_owned(), align)).unzip();
        Self { aligns, rows: vec![headings] }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.rows.push(
            cells
                .into_iter()
                .map(|cell| printable(cell.as_ref()).replace(['\n', '\t'], " "))
                .collect(),
        );
    }

    pub(crate) fn render(&self, text: &mut Text) {
        let width = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max()
        };
        let widths: Vec<_> = (0..self.aligns.len())
            .map(|column| width(column).unwrap_or(0).min(MAX_COLUMN_WIDTH))
            .collect();
        for (index, row) in self.rows.iter().enumerate() {
            let cells = row.iter().zip(&widths).zip(&self.aligns).map(|((cell, width), align)| {
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                if *align == Align::Left {
                    format!("{cell}{padding}")
                } else {
                    format!("{padding}{cell}")
                }
            });
            let line = cells.collect::<Vec<_>>().join("  ");
            match index {
                0 => text.styled(style::DIM, line.trim_end()).line(""),
                _ => text.line(line.trim_end()),
            };
        }
    }
}

/// A bar of `cells` cells, as full as `part` is of `whole`, rounded down.
pub(crate) fn bar(part: u64, whole: u64, cells: usize) -> String {
    let full =
        (u128::from(part.min(whole)) * cells as u128).checked_div(u128::from(whole)).unwrap_or(0);
    let full = usize::try_from(full).unwrap_or(cells);
    "█".repeat(full) + &"░".repeat(cells - full)
}
