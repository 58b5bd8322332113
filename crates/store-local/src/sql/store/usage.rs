//! Reading usage from the coarsest sums that still give an exact report.
//!
//! It starts with whole days. A block of time is opened into shorter ones, and at last into its
//! records, only if the period cuts it, a local day ends in it, or a reported cost in or beside it
//! may be covered by captured usage. So the work follows the length of the period, not the records in it.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use autopilot_core::time::{self, SLOT_SECONDS};
use autopilot_core::{CostOrigin, CostQuery, GroupBy, Model, ProjectId, StoreResult, Usage};
use jiff::Timestamp;

use super::costs::{Amounts, Catalog, SPANS, Series};
use super::{SqlStore, projects};
use crate::sql;
use crate::sql::Statement;

const SUMS: &str = "SELECT series, slot, records, input, output, cache_read, cache_write_5m,
    cache_write_1h, micros FROM cost_sums WHERE span = $4 AND records > 0 AND";
const SLOTS: &str = "SELECT ids FROM cost_slots WHERE";

/// `select` for some slots of the query's project, or of each project in turn.
fn within(select: &str, query: &CostQuery, slots: &Range<i64>) -> Statement {
    let projects = if query.project.is_some() { "= $1" } else { "IN (SELECT id FROM projects)" };
    let text = format!("{select} project {projects} AND slot >= $2 AND slot < $3");
    sql!(text, query.project, slots.start, slots.end)
}

impl SqlStore {
    /// The usage that `query` asks for, followed by `also`, ready for `CostReport::new`.
    ///
    /// `also` is usage that is kept elsewhere. It matters here because it may cover, or be covered.
    pub async fn usage(&self, query: &CostQuery, also: &[Usage]) -> StoreResult<Vec<Usage>> {
        let [known] = self.read([query.project.map_or_else(projects::all, projects::one)]).await?;
        query.project.map_or(Ok(()), |project| projects::require(project, &known))?;
        let names = known.rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?)));
        let names: HashMap<ProjectId, &str> = names.collect::<StoreResult<_>>()?;
        let usage_of = |series: &Series, slot, records, amounts: Amounts| {
            let name = names.get(&series.project)?;
            (!query.mine || self.owns(series.author.as_deref())).then(|| Usage {
                slot,
                project: series.project,
                project_name: (*name).to_owned(),
                user: series.author.clone(),
                model: series.model.clone(),
                phase: series.phase.clone(),
                lane: series.lane.clone(),
                origin: series.origin,
                records,
                tokens: amounts.tokens,
                cost: series.priced.then_some(amounts.cost),
            })
        };

        let first = time::slot(query.since.unwrap_or(Timestamp::MIN));
        let end = time::slot(query.until.unwrap_or(Timestamp::MAX)) + 1;
        let mut open = Vec::from_iter(Some(i64::MIN..i64::MAX));
        let (mut usage, mut catalog) = (Vec::new(), Catalog::default());
        for span in SPANS {
            let sums = |slots: &Range<i64>| {
                let slots = slots.start.max(first - first.rem_euclid(span))..slots.end.min(end);
                let mut sums = within(SUMS, query, &slots);
                sums.params.push(sql::Value::Integer(span));
                sums
            };
            let rows = self.gather(open.iter().map(sums).collect()).await?;
            catalog
                .load(self, rows.iter().map(|row| row.get(0)).collect::<StoreResult<_>>()?)
                .await?;
            let mut blocks = Vec::with_capacity(rows.len());
            for row in &rows {
                let series = catalog.get(row.get(0)?)?;
                blocks.extend(usage_of(series, row.get(1)?, row.get(2)?, Amounts::from_row(row)?));
            }

            let mut to_open: BTreeSet<_> = blocks.iter().map(|block| block.slot).collect();
            to_open.retain(|&slot| !is_whole(query, slot..slot + span));
            if span > 1 {
                to_open.extend(may_cover(&blocks, also, span));
            }
            let is_kept = |block: &Usage| !to_open.contains(&block.slot);
            usage.extend(blocks.into_iter().filter(is_kept));
            open = ranges(&to_open, span);
        }

        let slots = open.iter().map(|slots| within(SLOTS, query, slots)).collect();
        for cost in self.costs_in(slots, &mut catalog).await? {
            let slot = time::slot(cost.at);
            if query.covers(cost.at) && open.iter().any(|slots| slots.contains(&slot)) {
                usage.extend(usage_of(catalog.get(cost.series)?, slot, 1, cost.amounts));
            }
        }
        usage.extend_from_slice(also);
        Ok(usage)
    }
}

/// Whether all that is in these slots belongs to the period, and to one row of the report.
fn is_whole(query: &CostQuery, slots: Range<i64>) -> bool {
    let start = |slot: i64| {
        let limit = if slot < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Timestamp::from_second(slot * SLOT_SECONDS).unwrap_or(limit)
    };
    let day = |slot| query.zone.to_datetime(start(slot)).date();
    query.since.is_none_or(|since| since <= start(slots.start))
        && query.until.is_none_or(|until| start(slots.end) <= until)
        && (query.by != GroupBy::Day || day(slots.start) == day(slots.end - 1))
}

/// The blocks in which a reported cost and captured usage are close enough to be the same spending.
fn may_cover(blocks: &[Usage], also: &[Usage], span: i64) -> BTreeSet<i64> {
    let of = |origin| blocks.iter().chain(also).filter(move |usage| usage.origin == origin);
    let block = |usage: &Usage| usage.slot - usage.slot.rem_euclid(span);
    let mut close = BTreeSet::new();
    if of(CostOrigin::Reported).next().is_none() {
        return close;
    }
    let mut captured: HashMap<_, BTreeSet<&Model>> = HashMap::new();
    for usage in of(CostOrigin::Captured) {
        captured
            .entry((usage.project, &usage.user, block(usage)))
            .or_default()
            .insert(&usage.model);
    }
    for usage in of(CostOrigin::Reported) {
        let own = block(usage);
        for other in [own - span, own, own + span] {
            let mut models =
                captured.get(&(usage.project, &usage.user, other)).into_iter().flatten();
            if models.any(|model| usage.model.may_mean(model)) {
                close.extend([own, other]);
            }
        }
    }
    close
}

/// Blocks of `span` slots, with neighbours joined.
fn ranges(starts: &BTreeSet<i64>, span: i64) -> Vec<Range<i64>> {
    let mut ranges: Vec<Range<i64>> = Vec::new();
    for &start in starts {
        match ranges.last_mut() {
            Some(last) if last.end == start => last.end += span,
            _ => ranges.push(start..start + span),
        }
    }
    ranges
}
