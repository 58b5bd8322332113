//! Statements over many rows at once.

use std::sync::OnceLock;

use super::{Statement, Value};

/// Rows in one statement. Past this, a longer statement saves nothing.
const CHUNK: usize = 32;

/// So few keys are looked up sooner one by one than a chunk is prepared.
const FEW: usize = 3;

/// A statement with a list of rows of `WIDTH` values, such as `VALUES {}` or `IN ({})`.
///
/// It has two texts, for one row and for a chunk, so that both stay prepared.
pub(super) struct Bulk<const WIDTH: usize> {
    template: &'static str,
    one: OnceLock<String>,
    chunk: OnceLock<String>,
}

impl<const WIDTH: usize> Bulk<WIDTH> {
    /// `template` has `{}` where the rows go.
    pub(super) const fn new(template: &'static str) -> Self {
        Self { template, one: OnceLock::new(), chunk: OnceLock::new() }
    }

    /// The statements that together cover `rows`.
    pub(super) fn statements(
        &'static self,
        mut rows: impl ExactSizeIterator<Item = [Value; WIDTH]>,
    ) -> impl Iterator<Item = Statement> {
        std::iter::from_fn(move || {
            let (text, count) = match rows.len() {
                0 => return None,
                1..CHUNK => (&self.one, 1),
                _ => (&self.chunk, CHUNK),
            };
            let mut params = Vec::with_capacity(count * WIDTH);
            rows.by_ref().take(count).for_each(|row| params.extend(row));
            Some(Statement::new(text.get_or_init(|| self.text(count)).as_str(), params))
        })
    }

    fn text(&self, rows: usize) -> String {
        let row = |row| {
            let params: Vec<_> = (1..=WIDTH).map(|at| format!("${}", row * WIDTH + at)).collect();
            format!("({})", params.join(","))
        };
        self.template.replace("{}", &(0..rows).map(row).collect::<Vec<_>>().join(","))
    }
}

impl Bulk<1> {
    /// The queries that look `keys` up. The last is filled with repeats, which `IN` ignores.
    pub(super) fn lookups(&'static self, keys: impl Iterator<Item = Value>) -> Vec<Statement> {
        let mut keys: Vec<_> = keys.map(|key| [key]).collect();
        if let Some(last) = keys.last().filter(|_| keys.len() % CHUNK > FEW) {
            keys.resize(keys.len().next_multiple_of(CHUNK), last.clone());
        }
        self.statements(keys.into_iter()).collect()
    }
}
