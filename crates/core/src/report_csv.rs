//! A cost report for spreadsheets.

use crate::text::csv_cell;
use crate::{CostReport, GroupBy, Totals};

const COLUMNS: [&str; 9] = [
    "records",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_5m_tokens",
    "cache_write_1h_tokens",
    "cost",
    "unpriced_records",
    "note",
];

impl Totals {
    /// Whether it has records, and none of them has a price. Its cost is then unknown, not zero.
    pub fn is_unpriced(&self) -> bool {
        self.records > 0 && self.unpriced_records == self.records
    }
}

impl CostReport {
    /// A heading, the rows and a row named `total`. The last column marks a cost as `unpriced` or `incomplete`.
    pub fn to_csv(&self, by: GroupBy) -> Vec<u8> {
        let heading = [by.to_string()].into_iter().chain(COLUMNS.map(str::to_owned)).collect();
        let rows = self.rows.iter().map(|row| (row.key.as_str(), &row.totals));
        let rows = rows.chain([("total", &self.total)]).map(|(key, totals)| cells(key, totals));
        let mut writer = csv::Writer::from_writer(Vec::new());
        for row in [heading].into_iter().chain(rows) {
            writer.write_record(row).expect("every row has the same columns");
        }
        writer.into_inner().expect("a Vec takes any bytes")
    }
}

fn cells(key: &str, totals: &Totals) -> Vec<String> {
    let dollars = || format!("{:.6}", f64::from(totals.cost));
    let (cost, note) = match totals.unpriced_records {
        0 => (dollars(), ""),
        _ if totals.is_unpriced() => (String::new(), "unpriced"),
        _ => (dollars(), "incomplete"),
    };
    let mut cells =
        vec![csv_cell(&crate::text::printable(key)).into_owned(), totals.records.to_string()];
    cells.extend(totals.tokens.counts().map(|count| count.to_string()));
    cells.extend([cost, totals.unpriced_records.to_string(), note.to_owned()]);
    cells
}
