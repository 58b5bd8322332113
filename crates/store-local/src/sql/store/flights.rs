//! Opening and finishing flights.

use autopilot_core::{
    Execution, ExecutionId, ExecutionStatus, ProjectId, StoreError, StoreResult, time,
};
use jiff::Timestamp;

use super::{SqlStore, projects};
use crate::sql;
use crate::sql::{Row, Statement};

/// The flight `$3`, or else the one that the user `$2` has open in the project `$1`.
macro_rules! named_or_open_flight {
    () => {
        "COALESCE($3, (SELECT id FROM executions WHERE project = $1 AND owner = $2 AND status IS NULL))"
    };
}
pub(super) use named_or_open_flight;

pub(super) fn from_row(row: &Row) -> StoreResult<Execution> {
    Ok(Execution { id: row.get(0)?, started_at: row.get(1)? })
}

pub(super) fn exists(id: ExecutionId, project: ProjectId) -> Statement {
    sql!("SELECT 1 FROM executions WHERE id = $1 AND project = $2", id, project)
}

impl SqlStore {
    /// Whether `project` has this flight, open or finished.
    pub async fn has_flight(&self, project: ProjectId, id: ExecutionId) -> StoreResult<bool> {
        Ok(self.db.row(exists(id, project)).await?.is_some())
    }

    pub(super) fn open_flight_query(&self, project: ProjectId) -> Statement {
        sql!(
            "SELECT id, started_at FROM executions WHERE project = $1 AND owner = $2 AND status IS NULL",
            project,
            self.owner()
        )
    }

    /// Opens a flight, unless the caller has one open or the project is unknown.
    pub(super) fn open_flight(&self, project: ProjectId, started_at: Timestamp) -> Statement {
        sql!(
            "INSERT INTO executions (id, project, owner, started_at)
             SELECT $3, id, $2, $4 FROM projects WHERE id = $1
             AND NOT EXISTS (SELECT 1 FROM executions WHERE project = $1 AND owner = $2 AND status IS NULL)",
            project,
            self.owner(),
            ExecutionId::generate(),
            started_at
        )
    }

    pub(super) async fn start_flight(&self, project: ProjectId) -> StoreResult<Execution> {
        if let Some(row) = self.db.row(self.open_flight_query(project)).await? {
            return from_row(&row);
        }
        let open = vec![self.open_flight(project, time::now()), self.open_flight_query(project)];
        let opened = self.db.write(open).await?.pop().unwrap_or_default();
        from_row(opened.rows.first().ok_or_else(|| projects::not_found(project))?)
    }

    pub(super) async fn finish_flight(
        &self,
        id: ExecutionId,
        status: ExecutionStatus,
    ) -> StoreResult<()> {
        let finish = sql!(
            "UPDATE executions SET status = $3, finished_at = $4
             WHERE id = $1 AND owner = $2 AND status IS NULL",
            id,
            self.owner(),
            <&str>::from(status),
            time::now()
        );
        let owner = sql!("SELECT owner FROM executions WHERE id = $1", id);
        let found = self.db.write(vec![finish, owner]).await?.pop().unwrap_or_default();
        match found.rows.first().map(|row| row.get::<&str>(0)).transpose()? {
            None => Err(StoreError::NotFound(format!("no execution `{id}`"))),
            Some(owner) if owner == self.owner() => Ok(()),
            Some(owner) => Err(StoreError::Forbidden(format!(
                "the flight `{id}` is {owner}'s, and only they can finish it"
            ))),
        }
    }
}
