//! Reading usage from the coarsest sums that still give an exact report.
//!
//! Totals are enough unless times matter: for rows of days, or to tell what covers what. Then it
//! starts with whole days. A block of time is opened into shorter ones, and at last into its
//! records, only if the period cuts it, a local day ends in it, or a reported cost in or beside it
//! may be covered by captured usage. So the work follows the length of the period, not the records in it.
//!
//! Outside UTC a local day ends in every whole day. So that a team's report by day doesn't read each
//! series again for each part of each day, a tower also keeps those parts with their series merged.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use autopilot_core::time::{self, SLOT_SECONDS};
use autopilot_core::{CostOrigin, CostQuery, GroupBy, Model, ProjectId, StoreResult, Usage};
use jiff::Timestamp;

use super::costs::{Amounts, Catalog, SPANS};
use super::{SqlStore, projects};
use crate::sql::{Row, Statement, ToValue, Value};

const SUMS: &str = "SELECT series, slot, records, input, output, cache_read, cache_write_5m,
    cache_write_1h, micros FROM cost_sums WHERE records > 0 AND project IN ({})";

const MERGED_SUMS: &str = "SELECT unpriced_model, slot, records, input, output, cache_read,
    cache_write_5m, cache_write_1h, micros, project FROM merged_cost_sums
    WHERE records > 0 AND project IN ({})";

/// A span that puts all times in one block or the next.
const FOREVER: i64 = 1 << 40;

/// The most projects that one statement names.
const MAX_PROJECTS: usize = 32;

/// The reading of one query.
struct Reading<'a> {
    store: &'a SqlStore,
    query: &'a CostQuery,
    names: HashMap<ProjectId, &'a str>,
    catalog: Catalog,
    /// The slots that the period touches.
    slots: Range<i64>,
}

impl SqlStore {
    /// The usage that `query` asks for, followed by `also`, ready for `CostReport::new`.
    ///
    /// `also` is usage that is kept elsewhere. It matters here because it may cover, or be covered.
    /// Slots are only as exact as that report needs them.
    pub async fn usage(&self, query: &CostQuery, also: &[Usage]) -> StoreResult<Vec<Usage>> {
        let [known] = self.read([query.project.map_or_else(projects::all, projects::one)]).await?;
        query.project.map_or(Ok(()), |project| projects::require(project, &known))?;
        let names = known.rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?)));
        let names = names.collect::<StoreResult<_>>()?;
        let slots = time::slot(query.since.unwrap_or(Timestamp::MIN))
            ..time::slot(query.until.unwrap_or(Timestamp::MAX)) + 1;
        let mut reading = Reading { store: self, query, names, catalog: Catalog::default(), slots };

        let totals = if query.by == GroupBy::Day { None } else { Some(reading.totals().await?) };
        let mut usage = match totals.filter(|totals| may_cover(totals, also, FOREVER).is_empty()) {
            Some(totals) => totals,
            None => reading.blocks(also).await?,
        };
        usage.extend_from_slice(also);
        Ok(usage)
    }
}

impl Reading<'_> {
    /// Statements that run `text` on the query's projects, which are listed wherever it has `{}`.
    ///
    /// Given a subquery on `projects` instead, PostgreSQL may read every sum and then join.
    fn of_projects(&self, text: &str, params: &[i64]) -> Vec<Statement> {
        let projects: Vec<_> = self.names.keys().collect();
        // `IN` ignores repeats, and a few lengths of list keep the prepared texts few.
        let length = projects.len().next_power_of_two().min(MAX_PROJECTS);
        let list: Vec<_> = (1..=length).map(|at| format!("${}", params.len() + at)).collect();
        let text = text.replace("{}", &list.join(","));
        let statement = |some: &[&ProjectId]| {
            let listed = some.iter().cycle().take(length).map(|project| project.to_value());
            let params = params.iter().copied().map(Value::Integer).chain(listed);
            Statement::new(text.clone(), params.collect())
        };
        projects.chunks(length).map(statement).collect()
    }

    /// Each series' total, added up by the database. It doesn't say when anything was spent.
    async fn totals(&mut self) -> StoreResult<Vec<Usage>> {
        let Range { mut start, mut end } = self.slots;
        let mut cut = BTreeSet::from([start, end - 1]);
        cut.retain(|&slot| !is_whole(self.query, slot..slot + 1));
        start += i64::from(cut.contains(&start));
        end = start.max(end - i64::from(cut.contains(&(end - 1))));

        // Short blocks at both ends, until what is left is whole days.
        let mut pieces = Vec::new();
        for pair in SPANS.windows(2).rev() {
            let (longer, span) = (pair[0], pair[1]);
            let inner_start = end.min(start + (-start).rem_euclid(longer));
            let inner_end = inner_start.max(end - end.rem_euclid(longer));
            pieces.extend([(span, start..inner_start), (span, inner_end..end)]);
            (start, end) = (inner_start, inner_end);
        }
        pieces.push((SPANS[0], start..end));

        let (mut selects, mut params) = (Vec::new(), Vec::new());
        for (span, slots) in pieces.into_iter().filter(|(_, slots)| !slots.is_empty()) {
            params.extend([slots.start, slots.end]);
            let to = params.len();
            selects
                .push(format!("{SUMS} AND span = {span} AND slot >= ${} AND slot < ${to}", to - 1));
        }
        let text = format!(
            "SELECT series, 0, SUM(records), SUM(input), SUM(output), SUM(cache_read),
               SUM(cache_write_5m), SUM(cache_write_1h), SUM(micros)
             FROM ({}) AS pieces GROUP BY series",
            selects.join(" UNION ALL ")
        );
        let sums = if selects.is_empty() { Vec::new() } else { self.of_projects(&text, &params) };
        let mut usage = self.sums(sums).await?;
        usage.extend(self.records(&ranges(&cut, 1)).await?);
        Ok(usage)
    }

    /// Blocks of time, each as long as the report allows.
    async fn blocks(&mut self, also: &[Usage]) -> StoreResult<Vec<Usage>> {
        let query = self.query;
        let may_merge =
            query.by == GroupBy::Day && !query.mine && self.store.user.is_some() && also.is_empty();
        let mut usage = Vec::new();
        // The opened blocks, by which kind of sums is read for their parts.
        let (mut by_series, mut merged) = (Vec::from_iter(Some(i64::MIN..i64::MAX)), Vec::new());
        for span in SPANS {
            let mut blocks = self.sums(self.in_blocks(SUMS, span, &by_series)).await?;
            let mut close = if span > 1 { may_cover(&blocks, also, span) } else { BTreeSet::new() };
            for row in self.store.gather(self.in_blocks(MERGED_SUMS, span, &merged)).await? {
                blocks.push(self.merged_usage(&row)?);
            }
            let mut cut: BTreeSet<_> = blocks.iter().map(|block| block.slot).collect();
            cut.retain(|&slot| !close.contains(&slot) && !is_whole(query, slot..slot + span));
            if !may_merge {
                close.append(&mut cut);
            }
            blocks.retain(|block| !close.contains(&block.slot) && !cut.contains(&block.slot));
            usage.append(&mut blocks);
            (by_series, merged) = (ranges(&close, span), ranges(&cut, span));
        }
        usage.extend(self.records(&[by_series, merged].concat()).await?);
        Ok(usage)
    }

    /// Statements that run `select` on the period's blocks of `span` slots within `opened`.
    fn in_blocks(&self, select: &str, span: i64, opened: &[Range<i64>]) -> Vec<Statement> {
        let Range { start, end } = self.slots;
        let text = format!("{select} AND span = $1 AND slot >= $2 AND slot < $3");
        let within = |slots: &Range<i64>| {
            let from = slots.start.max(start - start.rem_euclid(span));
            self.of_projects(&text, &[span, from, slots.end.min(end)])
        };
        opened.iter().flat_map(within).collect()
    }

    /// A row of [`MERGED_SUMS`]. It has no user, so it covers nothing.
    fn merged_usage(&self, row: &Row) -> StoreResult<Usage> {
        let (project, amounts) = (row.get(9)?, Amounts::from_row(row)?);
        let unpriced_model = Some(row.get::<&str>(0)?).filter(|model| !model.is_empty());
        Ok(Usage {
            slot: row.get(1)?,
            project,
            project_name: self.names.get(&project).copied().unwrap_or_default().to_owned(),
            user: None,
            model: unpriced_model.unwrap_or("(all)").parse()?,
            phase: None,
            lane: None,
            origin: CostOrigin::Captured,
            records: row.get(2)?,
            tokens: amounts.tokens,
            cost: unpriced_model.is_none().then_some(amounts.cost),
        })
    }

    async fn sums(&mut self, queries: Vec<Statement>) -> StoreResult<Vec<Usage>> {
        let rows = self.store.gather(queries).await?;
        let series = rows.iter().map(|row| row.get(0)).collect::<StoreResult<_>>()?;
        self.catalog.load(self.store, series).await?;
        let mut usage = Vec::with_capacity(rows.len());
        for row in &rows {
            usage.extend(self.usage(
                row.get(0)?,
                row.get(1)?,
                row.get(2)?,
                Amounts::from_row(row)?,
            )?);
        }
        Ok(usage)
    }

    /// The period's records in these slots, one by one.
    async fn records(&mut self, slots: &[Range<i64>]) -> StoreResult<Vec<Usage>> {
        let text = "SELECT ids FROM cost_slots WHERE project IN ({}) AND slot >= $1 AND slot < $2";
        let list = |slots: &Range<i64>| self.of_projects(text, &[slots.start, slots.end]);
        let lists = slots.iter().flat_map(list).collect();
        let mut usage = Vec::new();
        for cost in self.store.costs_in(lists, &mut self.catalog).await? {
            let slot = time::slot(cost.at);
            if self.query.covers(cost.at) && slots.iter().any(|slots| slots.contains(&slot)) {
                usage.extend(self.usage(cost.series, slot, 1, cost.amounts)?);
            }
        }
        Ok(usage)
    }

    /// `None` if the series is another project's or another user's than the query asks for.
    fn usage(
        &self,
        series: i64,
        slot: i64,
        records: u64,
        amounts: Amounts,
    ) -> StoreResult<Option<Usage>> {
        let series = self.catalog.get(series)?;
        let is_wanted = !self.query.mine || self.store.owns(series.author.as_deref());
        Ok(self.names.get(&series.project).filter(|_| is_wanted).map(|name| Usage {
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
        }))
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
