//! Cost records, and the sums that are kept beside them.
//!
//! The sums are worked out in memory, from the stored records that a read just found. If another
//! writer gets in between, an insert meets a used id, the whole write is refused, and it starts over.

mod changes;
mod series;

use std::collections::{BTreeSet, HashMap};

use autopilot_core::{
    CostOrigin, CostRecord, Money, ProjectId, RecordId, Stamp, StoreError, StoreResult, Tokens,
    time,
};
use jiff::Timestamp;

use self::changes::Changes;
pub(super) use self::series::Catalog;
use self::series::Series;
use super::SqlStore;
use crate::sql;
use crate::sql::bulk::Bulk;
use crate::sql::{Outcome, Row, Statement, ToValue};

/// The lengths, in slots, of the periods that are summed: a UTC day, four hours, an hour, a slot.
pub(super) const SPANS: [i64; 4] = [96, 16, 4, 1];

/// A batch this large is nearly always a first import, so it is tried without looking its ids up.
const LIKELY_NEW: usize = 2000;

/// Each retry means that another writer stored one of these very ids.
const MAX_ATTEMPTS: usize = 50;

static BY_ID: Bulk<1> = Bulk::new(
    "SELECT id, series, at, input, output, cache_read, cache_write_5m, cache_write_1h, micros
     FROM costs WHERE id IN ({})",
);

/// What became of a cost record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stored {
    /// Its id was not known.
    New,
    /// It replaced a captured record with fewer tokens.
    Corrected,
    /// Its id was known, and nothing changed.
    Duplicate,
}

/// Tokens and money, as five counts and micro-dollars are stored side by side.
#[derive(Debug, Clone, Copy)]
pub(super) struct Amounts {
    pub(super) tokens: Tokens,
    pub(super) cost: Money,
}

impl Amounts {
    /// Reads six columns from the fourth on.
    pub(super) fn from_row(row: &Row) -> StoreResult<Self> {
        let counts = [row.get(3)?, row.get(4)?, row.get(5)?, row.get(6)?, row.get(7)?];
        Ok(Self { tokens: Tokens::from_counts(counts), cost: Money::from_micros(row.get(8)?) })
    }
}

/// A stored cost record.
#[derive(Debug, Clone, Copy)]
pub(super) struct Cost {
    pub(super) id: RecordId,
    pub(super) series: i64,
    pub(super) at: Timestamp,
    pub(super) amounts: Amounts,
}

fn ids(bytes: &[u8]) -> impl Iterator<Item = RecordId> {
    bytes.as_chunks().0.iter().copied().map(RecordId::from_bytes)
}

impl SqlStore {
    /// Every cost record of a project, oldest first.
    pub async fn costs(&self, project: ProjectId) -> StoreResult<Vec<CostRecord>> {
        let mut catalog = Catalog::default();
        let slots = sql!("SELECT ids FROM cost_slots WHERE project = $1", project);
        let mut costs = self.costs_in(vec![slots], &mut catalog).await?;
        costs.sort_by_key(|cost| (cost.at, cost.id));
        let mut records = Vec::with_capacity(costs.len());
        for Cost { id, series, at, amounts } in costs {
            let series = catalog.get(series)?.clone();
            if series.project == project {
                let Series { author, lane, model, phase, origin, priced, .. } = series;
                let stamp = Stamp { id, created_at: at, execution_id: None, lane, author };
                let (tokens, cost) = (amounts.tokens, priced.then_some(amounts.cost));
                records.push(CostRecord { stamp, model, tokens, cost, phase, origin });
            }
        }
        Ok(records)
    }

    /// The records that queries on `cost_slots` name. A corrected one may have moved elsewhere since.
    pub(super) async fn costs_in(
        &self,
        slots: Vec<Statement>,
        catalog: &mut Catalog,
    ) -> StoreResult<Vec<Cost>> {
        let mut wanted = BTreeSet::new();
        for row in self.gather(slots).await? {
            wanted.extend(ids(row.get(0)?));
        }
        self.costs_by_id(wanted, catalog).await
    }

    async fn costs_by_id(
        &self,
        wanted: BTreeSet<RecordId>,
        catalog: &mut Catalog,
    ) -> StoreResult<Vec<Cost>> {
        let keys = wanted.iter().map(|id| id.as_bytes().as_slice().to_value());
        let queries = BY_ID.lookups(keys);
        let mut costs = Vec::new();
        for row in self.gather(queries).await? {
            let (series, at, amounts) = (row.get(1)?, row.get(2)?, Amounts::from_row(&row)?);
            costs.extend(ids(row.get(0)?).map(|id| Cost { id, series, at, amounts }));
        }
        catalog.load(self, costs.iter().map(|cost| cost.series).collect()).await?;
        Ok(costs)
    }

    /// Commits `statements` and `records` together, and gives the outcomes of both.
    pub(crate) async fn write_with_costs(
        &self,
        statements: Vec<Statement>,
        mut records: Vec<(ProjectId, CostRecord)>,
    ) -> StoreResult<(Vec<Outcome>, Vec<Stored>)> {
        if records.is_empty() {
            let outcomes =
                if statements.is_empty() { Vec::new() } else { self.db.write(statements).await? };
            return Ok((outcomes, Vec::new()));
        }
        let mut catalog = Catalog::default();
        for attempt in 0..MAX_ATTEMPTS {
            let mut stored = HashMap::new();
            if attempt > 0 || records.len() < LIKELY_NEW {
                let wanted = records.iter().map(|(_, record)| record.stamp.id).collect();
                let costs = self.costs_by_id(wanted, &mut catalog).await?;
                stored.extend(costs.into_iter().map(|cost| (cost.id, cost)));
                if separate_projects(&mut records, &stored, &catalog)? {
                    continue;
                }
            }
            let (changes, fates) = self.plan(&records, &stored, &catalog)?;
            let mut all = statements.clone();
            changes.write(self.user.as_deref(), &mut all);
            if all.is_empty() {
                return Ok((Vec::new(), fates));
            }
            if let Some(outcomes) = self.db.try_write(all).await? {
                return Ok((outcomes, fates));
            }
        }
        Err(StoreError::Database("other writers kept changing the same cost records".into()))
    }

    /// Decides what each record changes, given those that are `stored` under the same ids.
    fn plan<'a>(
        &self,
        records: &'a [(ProjectId, CostRecord)],
        stored: &HashMap<RecordId, Cost>,
        catalog: &'a Catalog,
    ) -> StoreResult<(Changes<'a>, Vec<Stored>)> {
        // In the order of their ids, inserts fill one page after another.
        let key = |(_, record): &(_, CostRecord)| u128::from_be_bytes(*record.stamp.id.as_bytes());
        let mut order: Vec<_> = records.iter().map(key).zip(0..).collect();
        order.sort_unstable();

        let mut changes = Changes::with_capacity(records.len());
        let mut fates = vec![Stored::Duplicate; records.len()];
        for same_id in order.chunk_by(|a, b| a.0 == b.0) {
            let old = stored.get(&records[same_id[0].1].1.stamp.id);
            let old = old
                .map(|cost| catalog.get(cost.series).map(|series| (cost, series)))
                .transpose()?;
            // The count that a captured record must beat. `Some(None)` is a record that can't be replaced.
            let mut to_beat = old.map(|(cost, series)| {
                (series.origin == CostOrigin::Captured && self.owns(series.author.as_deref()))
                    .then(|| cost.amounts.tokens.total())
            });
            let mut winner = None;
            for &(_, position) in same_id {
                let (_, record) = &records[position];
                let total = (record.origin == CostOrigin::Captured).then(|| record.tokens.total());
                fates[position] = match to_beat {
                    None => Stored::New,
                    Some(Some(count)) if total > Some(count) => Stored::Corrected,
                    Some(_) => continue,
                };
                (to_beat, winner) = (Some(total), Some(&records[position]));
            }
            let Some((project, record)) = winner else { continue };
            let place = (*project, time::slot(record.stamp.created_at));
            let is_listed =
                old.is_some_and(|(old, series)| (series.project, time::slot(old.at)) == place);
            if let Some((old, series)) = old {
                changes.remove(series, old);
            }
            changes.insert(*project, record, is_listed);
        }
        Ok((changes, fates))
    }
}

/// Gives a new id to each reported cost whose id another project holds, and says whether there was one.
///
/// A line typed into two projects' files has one id, and is a cost of each. Captured usage, whose id
/// names one reply of a model, counts once wherever it is seen.
fn separate_projects(
    records: &mut [(ProjectId, CostRecord)],
    stored: &HashMap<RecordId, Cost>,
    catalog: &Catalog,
) -> StoreResult<bool> {
    let mut any = false;
    for (project, record) in records {
        if record.origin == CostOrigin::Reported
            && let Some(cost) = stored.get(&record.stamp.id)
            && catalog.get(cost.series)?.project != *project
        {
            record.stamp.id = RecordId::derive(format!("{project}/{}", cost.id).as_bytes());
            any = true;
        }
    }
    Ok(any)
}
