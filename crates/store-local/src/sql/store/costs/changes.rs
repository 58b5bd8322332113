//! What a batch of cost records changes, gathered so that each sum is written once.

use std::collections::{BTreeMap, HashMap};

use autopilot_core::{CostRecord, ExecutionId, Model, ProjectId, time};

use super::series::{Key, Series};
use super::{Amounts, Cost, SPANS};
use crate::sql;
use crate::sql::bulk::Bulk;
use crate::sql::store::flights::named_or_open_flight;
use crate::sql::{Statement, ToValue, Value};

/// The statement that adds to a table of sums, whose key ends with the column `$last`.
macro_rules! add_to_sums {
    ($table:literal, $last:literal) => {
        Bulk::new(concat!(
            "INSERT INTO ",
            $table,
            " AS sums VALUES {} ON CONFLICT (project, span, slot, ",
            $last,
            ") DO UPDATE SET
               records = sums.records + excluded.records,
               input = sums.input + excluded.input,
               output = sums.output + excluded.output,
               cache_read = sums.cache_read + excluded.cache_read,
               cache_write_5m = sums.cache_write_5m + excluded.cache_write_5m,
               cache_write_1h = sums.cache_write_1h + excluded.cache_write_1h,
               micros = sums.micros + excluded.micros"
        ))
    };
}

static SERIES: Bulk<8> = Bulk::new("INSERT INTO cost_series VALUES {} ON CONFLICT DO NOTHING");
static COSTS: Bulk<9> = Bulk::new("INSERT INTO costs VALUES {}");
static SUMS: Bulk<11> = add_to_sums!("cost_sums", "series");
static MERGED_SUMS: Bulk<11> = add_to_sums!("merged_cost_sums", "unpriced_model");

/// A number of records, their five token counts and their micro-dollars. A correction makes it negative.
#[derive(Clone, Copy, Default)]
struct Sum([i64; 7]);

impl Sum {
    fn of(Amounts { tokens, cost }: Amounts) -> Self {
        let [input, output, read, write_5m, write_1h] = tokens.counts();
        Self([1, input, output, read, write_5m, write_1h, cost.micros()].map(u64::cast_signed))
    }

    fn add(&mut self, other: Self, sign: i64) {
        self.0.iter_mut().zip(other.0).for_each(|(ours, theirs)| *ours += sign * theirs);
    }
}

/// What changes for one series in one slot.
struct Cell<'a> {
    project: ProjectId,
    unpriced_model: Option<&'a Model>,
    sum: Sum,
    /// The ids that are new to the slot, under the flight that they name.
    ids: BTreeMap<Option<ExecutionId>, Vec<u8>>,
}

pub(super) struct Changes<'a> {
    series: HashMap<Key<'a>, i64>,
    removed: Vec<Statement>,
    inserted: Vec<Cost>,
    cells: HashMap<(i64, i64), Cell<'a>>,
}

impl<'a> Changes<'a> {
    pub(super) fn with_capacity(records: usize) -> Self {
        let inserted = Vec::with_capacity(records);
        Self { series: HashMap::new(), removed: Vec::new(), inserted, cells: HashMap::new() }
    }

    fn count(
        &mut self,
        project: ProjectId,
        unpriced_model: Option<&'a Model>,
        cost: &Cost,
        sign: i64,
    ) -> &mut Cell<'a> {
        let empty = || Cell { project, unpriced_model, sum: Sum::default(), ids: BTreeMap::new() };
        let cell = self.cells.entry((cost.series, time::slot(cost.at))).or_insert_with(empty);
        cell.sum.add(Sum::of(cost.amounts), sign);
        cell
    }

    /// Takes a record out, provided that it is still as it was read.
    pub(super) fn remove(&mut self, series: &'a Series, cost: &Cost) {
        self.count(series.project, (!series.priced).then_some(&series.model), cost, -1);
        self.removed.push(sql!(
            "DELETE FROM costs
             WHERE id = $1 AND input + output + cache_read + cache_write_5m + cache_write_1h = $2",
            cost.id.as_bytes().as_slice(),
            cost.amounts.tokens.total()
        ));
    }

    /// Puts a record in. `is_listed` says that its slot names its id already.
    pub(super) fn insert(&mut self, project: ProjectId, record: &'a CostRecord, is_listed: bool) {
        let series =
            *self.series.entry(Key::of(project, record)).or_insert_with_key(|key| key.id());
        let amounts = Amounts { tokens: record.tokens, cost: record.cost.unwrap_or_default() };
        let at = time::to_micros(record.stamp.created_at);
        let cost = Cost { id: record.stamp.id, series, at, amounts };
        let cell = self.count(project, record.cost.is_none().then_some(&record.model), &cost, 1);
        if !is_listed {
            cell.ids.entry(record.stamp.execution_id).or_default().extend(cost.id.as_bytes());
        }
        self.inserted.push(cost);
    }

    /// Adds the statements that make these changes for `user`, whom only a tower has.
    pub(super) fn write(self, user: Option<&str>, statements: &mut Vec<Statement>) {
        statements.extend(self.removed);
        statements.extend(COSTS.statements(self.inserted.into_iter().map(cost_row)));
        statements.extend(SERIES.statements(self.series.into_iter().map(|(key, id)| key.row(id))));

        let mut slots: BTreeMap<_, Vec<u8>> = BTreeMap::new();
        let mut sums: BTreeMap<_, Sum> = BTreeMap::new();
        let mut merged: BTreeMap<_, Sum> = BTreeMap::new();
        for ((series, slot), Cell { project, unpriced_model, sum, ids }) in self.cells {
            for (flight, ids) in ids {
                slots.entry((project, slot, flight)).or_default().extend(ids);
            }
            for span in SPANS {
                let start = slot - slot.rem_euclid(span);
                sums.entry((project, span, start, series)).or_default().add(sum, 1);
                if user.is_some() && span < SPANS[0] {
                    let model = unpriced_model.map_or("", Model::as_str);
                    merged.entry((project, span, start, model)).or_default().add(sum, 1);
                }
            }
        }
        statements.extend(slots.into_iter().map(|((project, slot, flight), ids)| {
            let text = concat!(
                "INSERT INTO cost_slots VALUES ($1, $4, ",
                named_or_open_flight!(),
                ", $5)"
            );
            sql!(text, project, user, flight, slot, ids)
        }));
        statements.extend(SUMS.statements(sums.into_iter().map(sum_row)));
        statements.extend(MERGED_SUMS.statements(merged.into_iter().map(sum_row)));
    }
}

fn sum_row((key, Sum(sum)): ((ProjectId, i64, i64, impl ToValue + Copy), Sum)) -> [Value; 11] {
    let (project, span, slot, last) = key;
    std::array::from_fn(|column| match column {
        0 => project.to_value(),
        1 => span.to_value(),
        2 => slot.to_value(),
        3 => last.to_value(),
        _ => Value::Integer(sum[column - 4]),
    })
}

fn cost_row(cost: Cost) -> [Value; 9] {
    let Sum(sum) = Sum::of(cost.amounts);
    std::array::from_fn(|column| match column {
        0 => cost.id.as_bytes().as_slice().to_value(),
        1 => cost.series.to_value(),
        2 => cost.at.to_value(),
        _ => Value::Integer(sum[column - 2]),
    })
}
