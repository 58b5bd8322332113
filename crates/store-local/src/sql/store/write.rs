//! Writing a batch of records as one transaction.

use std::collections::BTreeSet;

use autopilot_core::{ExecutionId, ProjectId, Receipt, Record, StoreError, StoreResult, time};
use jiff::{SignedDuration, Timestamp};

use super::{SqlStore, Stored, flights, projects};

/// A record this young is live work, not a replay, so the flight that it opens starts with it.
const LIVE: SignedDuration = SignedDuration::from_mins(1);

/// Where to learn what became of a record.
enum Fate {
    Statement(usize),
    Cost(usize),
}

impl SqlStore {
    pub(super) async fn write_records(
        &self,
        project: ProjectId,
        mut records: Vec<Record>,
    ) -> StoreResult<Vec<StoreResult<Receipt>>> {
        let unknown_flights = self.prepare(project, &mut records).await?;
        let check = |record: &Record| -> StoreResult<()> {
            record.check()?;
            match record.stamp().execution_id.filter(|id| unknown_flights.contains(id)) {
                Some(id) => {
                    Err(StoreError::NotFound(format!("no execution `{id}` in this project")))
                }
                None => Ok(()),
            }
        };
        let checks: Vec<_> = records.iter().map(check).collect();

        let (mut statements, mut costs) = (Vec::new(), Vec::new());
        let accepted = records.iter().zip(&checks).filter(|(_, check)| check.is_ok());
        if let Some(start) = self.flight_start(accepted.map(|(record, _)| record)) {
            statements.push(self.open_flight(project, start));
        }
        let mut fates = Vec::with_capacity(records.len());
        for (mut record, check) in records.into_iter().zip(checks) {
            let stamp = record.stamp_mut();
            if let Some(user) = &self.user {
                stamp.author = Some(user.to_string());
            }
            let (id, mut fate) = (stamp.id, Fate::Statement(statements.len()));
            match record {
                _ if check.is_err() => {}
                Record::Checkpoint(record) => {
                    statements.extend(self.insert_checkpoint(project, record))
                }
                Record::Entry(record) => statements.extend(self.insert_entry(project, record)),
                Record::Cost(record) => {
                    fate = Fate::Cost(costs.len());
                    costs.push((project, record));
                }
            }
            fates.push(check.map(|()| (id, fate)));
        }

        let (outcomes, costs) = self.write_with_costs(statements, costs).await?;
        let receipt = |(id, fate)| {
            let duplicate = match fate {
                Fate::Statement(at) => outcomes[at].changed == 0,
                Fate::Cost(at) => costs[at] != Stored::New,
            };
            Receipt { id, duplicate, path: None }
        };
        let receipts: Vec<_> = fates.into_iter().map(|fate| fate.map(receipt)).collect();
        // An unknown project changes no row either. Asking only now spares a new entry the question.
        if receipts.iter().flatten().all(|receipt| receipt.duplicate) {
            self.project(project).await?;
        }
        Ok(receipts)
    }

    /// Puts checkpoints after any that a wrong clock dated in the future, and gives the flights that
    /// the records name but the project doesn't have. Plain entries need neither, and so no query.
    async fn prepare(
        &self,
        project: ProjectId,
        records: &mut [Record],
    ) -> StoreResult<BTreeSet<ExecutionId>> {
        let named = records.iter().filter_map(|record| record.stamp().execution_id);
        let flights: BTreeSet<_> = named.filter(|_| self.user.is_some()).collect();
        let mut queries: Vec<_> = flights.iter().map(|&id| flights::exists(id, project)).collect();
        let is_checkpoint = |record: &&mut Record| matches!(record, Record::Checkpoint(_));
        let has_costs = records.iter().any(|record| matches!(record, Record::Cost(_)));
        let stamps: Vec<_> =
            records.iter_mut().filter(is_checkpoint).map(Record::stamp_mut).collect();
        queries.extend(stamps.iter().map(|stamp| self.lane_time(project, stamp.lane.as_ref())));
        if queries.is_empty() && !has_costs {
            return Ok(flights);
        }
        queries.push(projects::exists(project));
        let mut found = self.db.read(queries).await?;
        projects::require(project, &found.pop().unwrap_or_default())?;

        for (stamp, latest) in stamps.into_iter().zip(found.split_off(flights.len())) {
            if let Some(row) = latest.rows.first() {
                stamp.follow(row.get(0)?);
            }
        }
        let unknown = flights.into_iter().zip(found).filter(|(_, found)| found.rows.is_empty());
        Ok(unknown.map(|(id, _)| id).collect())
    }

    /// When the flight starts that these records open, if they need one.
    fn flight_start<'a>(&self, records: impl Iterator<Item = &'a Record>) -> Option<Timestamp> {
        self.user.as_ref()?;
        let now = time::now();
        let stamps = records.map(Record::stamp).filter(|stamp| stamp.execution_id.is_none());
        let is_live = |at| now.duration_since(at) < LIVE;
        stamps
            .map(|stamp| if is_live(stamp.created_at) { stamp.created_at.min(now) } else { now })
            .min()
    }
}
