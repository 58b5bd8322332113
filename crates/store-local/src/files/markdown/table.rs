//! Tables, read by column name.

use super::label;

/// A table.
#[derive(Debug, Clone)]
pub(crate) struct Table<'a> {
    /// The [`label`] of each column.
    pub(crate) columns: Vec<String>,
    /// The rows under the heading.
    pub(crate) rows: Vec<Row<'a>>,
}

/// One row of a table.
#[derive(Debug, Clone)]
pub(crate) struct Row<'a> {
    /// Its line, counted from 0.
    pub(crate) line: usize,
    /// Its cells, trimmed and still escaped. There is at least one.
    pub(crate) cells: Vec<&'a str>,
}

impl<'a> Table<'a> {
    /// The cell of `row` in the column with one of these labels.
    pub(crate) fn cell(&self, row: &Row<'a>, columns: &[&str]) -> Option<&'a str> {
        let position = |name: &&str| self.columns.iter().position(|column| column == name);
        row.cells.get(columns.iter().find_map(position)?).copied()
    }

    /// The row whose first cell has one of these labels.
    pub(crate) fn row(&self, names: &[&str]) -> Option<&Row<'a>> {
        self.rows.iter().find(|row| names.contains(&label(row.cells[0]).as_str()))
    }
}

/// The parts of `text` between its unescaped `|`, trimmed.
pub(crate) fn cells(text: &str) -> impl Iterator<Item = &str> {
    let is_border = |&at: &usize| {
        let backslashes = text.as_bytes()[..at].iter().rev().take_while(|&&byte| byte == b'\\');
        backslashes.count().is_multiple_of(2)
    };
    let ends = memchr::memchr_iter(b'|', text.as_bytes()).filter(is_border).chain([text.len()]);
    let mut start = 0;
    ends.filter_map(move |end| text.get(std::mem::replace(&mut start, end + 1)..end)).map(str::trim)
}

pub(super) fn find<'a>(lines: impl Iterator<Item = (usize, &'a str)>) -> Vec<Table<'a>> {
    let is_divider = |cell: &&str| cell.contains('-') && cell.chars().all(|c| c == '-' || c == ':');
    let mut tables: Vec<Table<'a>> = Vec::new();
    // The rows that we are among belong to the last table, and the one before a divider heads the next.
    let (mut inside, mut previous) = (false, None::<Row<'a>>);
    for (line, text) in lines.filter(|(_, text)| !text.trim().is_empty()) {
        let text = text.trim();
        if !text.contains('|') {
            (inside, previous) = (false, None);
            continue;
        }
        let mut cells: Vec<_> = cells(text.strip_prefix('|').unwrap_or(text)).collect();
        if cells.len() > 1 && cells.last() == Some(&"") {
            cells.pop();
        }
        let is_next = previous.as_ref().is_some_and(|row| row.line + 1 == line);
        let starts_table = cells.iter().all(is_divider) && (!inside || text.contains("--"));
        if let Some(head) = previous.take().filter(|_| starts_table) {
            if let Some(table) = tables.last_mut().filter(|_| inside) {
                table.rows.pop();
            }
            tables
                .push(Table { columns: head.cells.into_iter().map(label).collect(), rows: vec![] });
            inside = true;
            continue;
        }
        inside &=
            text.starts_with('|') || is_next || tables.last().is_some_and(|t| t.rows.is_empty());
        let row = Row { line, cells };
        if let Some(table) = tables.last_mut().filter(|_| inside) {
            table.rows.push(row.clone());
        }
        previous = Some(row);
    }
    tables
}
