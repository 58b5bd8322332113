//! Series: all that cost records have in common, stored once.

use std::collections::{BTreeSet, HashMap};

use autopilot_core::{
    CostOrigin, CostRecord, Lane, Model, ProjectId, RecordId, StoreError, StoreResult,
};

use crate::sql::bulk::Bulk;
use crate::sql::{SqlStore, ToValue, Value};

static BY_ID: Bulk<1> = Bulk::new(
    "SELECT id, project, author, model, phase, lane, origin, priced FROM cost_series WHERE id IN ({})",
);

/// A stored series.
#[derive(Debug, Clone)]
pub(crate) struct Series {
    pub(crate) project: ProjectId,
    pub(crate) author: Option<String>,
    pub(crate) model: Model,
    pub(crate) phase: Option<String>,
    pub(crate) lane: Option<Lane>,
    pub(crate) origin: CostOrigin,
    pub(crate) priced: bool,
}

/// A record's series, borrowed from it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key<'a> {
    project: ProjectId,
    author: Option<&'a str>,
    model: &'a str,
    phase: Option<&'a str>,
    lane: Option<&'a str>,
    origin: CostOrigin,
    priced: bool,
}

impl<'a> Key<'a> {
    pub(super) fn of(project: ProjectId, record: &'a CostRecord) -> Self {
        Self {
            project,
            author: record.stamp.author.as_deref(),
            model: record.model.as_str(),
            phase: record.phase.as_deref(),
            lane: record.stamp.lane.as_ref().map(Lane::as_str),
            origin: record.origin,
            priced: record.cost.is_some(),
        }
    }

    /// The id that every writer gives this series, without asking the database.
    pub(super) fn id(self) -> i64 {
        let Self { project, author, model, phase, lane, origin, priced } = self;
        let name = serde_json::json!([project, author, model, phase, lane, origin, priced]);
        let hash = RecordId::derive(name.to_string().as_bytes());
        let halves = hash.as_bytes().as_chunks().0.iter().copied().map(i64::from_be_bytes);
        halves.fold(0, |id, half| id ^ half)
    }

    pub(super) fn row(self, id: i64) -> [Value; 8] {
        [
            id.to_value(),
            self.project.to_value(),
            self.author.to_value(),
            self.model.to_value(),
            self.phase.to_value(),
            self.lane.to_value(),
            <&str>::from(self.origin).to_value(),
            self.priced.to_value(),
        ]
    }
}

/// The series that one call has read. They never change.
#[derive(Default)]
pub(crate) struct Catalog(HashMap<i64, Series>);

impl Catalog {
    /// Reads those of `ids` that it doesn't have yet.
    pub(crate) async fn load(
        &mut self,
        store: &SqlStore,
        mut ids: BTreeSet<i64>,
    ) -> StoreResult<()> {
        ids.retain(|id| !self.0.contains_key(id));
        let queries = BY_ID.lookups(ids.into_iter().map(Value::Integer));
        for row in store.gather(queries).await? {
            let series = Series {
                project: row.get(1)?,
                author: row.get(2)?,
                model: row.get(3)?,
                phase: row.get(4)?,
                lane: row.get(5)?,
                origin: row.parse(6)?,
                priced: row.get(7)?,
            };
            self.0.insert(row.get(0)?, series);
        }
        Ok(())
    }

    pub(crate) fn get(&self, id: i64) -> StoreResult<&Series> {
        self.0.get(&id).ok_or_else(|| StoreError::Database(format!("cost series {id} is missing")))
    }
}
