//! Checkpoints, and the latest one of each lane.

use std::collections::HashMap;

use autopilot_core::{
    Checkpoint, CheckpointQuery, Lane, Page, PageQuery, ProjectId, RecordId, StoreError,
    StoreResult,
};

use super::flights::named_or_open_flight;
use super::{SqlStore, stamp};
use crate::sql;
use crate::sql::{Row, Statement};

/// What [`from_row`] reads.
const SELECT: &str = "SELECT id, at, execution, lane, author, name, git_commit,
    context_usage_pct, hold, state, project FROM checkpoints";

pub(super) fn from_row(row: &Row) -> StoreResult<Checkpoint> {
    Ok(Checkpoint {
        stamp: stamp(row)?,
        name: row.get(5)?,
        commit: row.get(6)?,
        context_usage_pct: row.get::<Option<&str>>(7)?.map(|_| row.parse(7)).transpose()?,
        hold: row.get(8)?,
        state: row.json(9)?,
    })
}

fn one(project: ProjectId, id: RecordId) -> Statement {
    sql!(format!("{SELECT} WHERE project = $1 AND id = $2"), project, id)
}

impl SqlStore {
    /// The latest checkpoint of each user in each lane, for the `most` recent lanes, newest first.
    pub async fn lanes(&self, project: ProjectId, most: usize) -> StoreResult<Vec<Checkpoint>> {
        let lanes = self.lanes_of([project], most).await?.remove(&project);
        if lanes.is_none() {
            self.project(project).await?;
        }
        Ok(lanes.unwrap_or_default())
    }

    /// Like [`SqlStore::lanes`], for those of `projects` that have any. It takes two reads in all.
    pub async fn lanes_of(
        &self,
        projects: impl IntoIterator<Item = ProjectId>,
        most: usize,
    ) -> StoreResult<HashMap<ProjectId, Vec<Checkpoint>>> {
        let text =
            "SELECT project, id FROM lanes WHERE project = $1 ORDER BY at DESC, id DESC LIMIT $2";
        let recent = projects.into_iter().map(|project| sql!(text, project, most)).collect();
        let rows = self.gather(recent).await?;
        let keys = rows.iter().map(|row| Ok((row.get(0)?, row.get(1)?)));
        self.checkpoints_by_key(keys.collect::<StoreResult<_>>()?).await
    }

    /// Each project's checkpoints among `keys`, in that order.
    ///
    /// Given a join instead, PostgreSQL reads every checkpoint for as long as it takes the table to be small.
    pub(super) async fn checkpoints_by_key(
        &self,
        keys: Vec<(ProjectId, RecordId)>,
    ) -> StoreResult<HashMap<ProjectId, Vec<Checkpoint>>> {
        let queries = keys.into_iter().map(|(project, id)| one(project, id)).collect();
        let mut found: HashMap<_, Vec<_>> = HashMap::new();
        for row in self.gather(queries).await? {
            found.entry(row.get(10)?).or_default().push(from_row(&row)?);
        }
        Ok(found)
    }

    /// The first statement changes no row if the id is stored already, or the project is unknown.
    pub(super) fn insert_checkpoint(
        &self,
        project: ProjectId,
        checkpoint: Checkpoint,
    ) -> [Statement; 2] {
        let Checkpoint { stamp, state, name, commit, context_usage_pct, hold } = checkpoint;
        let insert = sql!(
            concat!(
                "INSERT INTO checkpoints SELECT $1, $4, $5, ",
                named_or_open_flight!(),
                ", $6, $7, $8, $9, $10, $11, $12 FROM projects WHERE id = $1 ON CONFLICT DO NOTHING"
            ),
            project,
            self.user.as_deref(),
            stamp.execution_id,
            stamp.id,
            stamp.created_at,
            stamp.lane,
            stamp.author,
            name,
            commit,
            context_usage_pct.map(|percent| percent.to_string()),
            hold,
            serde_json::Value::Object(state.into_fields()).to_string()
        );
        // It goes by the stored row, so a different record under a used id moves nothing.
        let advance = sql!(
            "INSERT INTO lanes SELECT project, $3, COALESCE(lane, ''), at, id FROM checkpoints
             WHERE project = $1 AND id = $2 AND $3 IN ('', author)
             ON CONFLICT (project, owner, lane) DO UPDATE SET at = excluded.at, id = excluded.id
             WHERE (excluded.at, excluded.id) > (lanes.at, lanes.id)",
            project,
            stamp.id,
            self.owner()
        );
        [insert, advance]
    }

    /// The caller's latest checkpoint in `lane`, else the project's latest.
    pub(super) fn latest_checkpoint(&self, project: ProjectId, lane: Option<&Lane>) -> Statement {
        let text = format!(
            "{SELECT} WHERE project = $1 AND id = COALESCE(
               (SELECT id FROM lanes WHERE project = $1 AND owner = $2 AND lane = $3),
               (SELECT id FROM checkpoints WHERE project = $1 ORDER BY at DESC, id DESC LIMIT 1))"
        );
        sql!(text, project, self.owner(), lane.map_or("", Lane::as_str))
    }

    /// The time of the caller's latest checkpoint in `lane`.
    pub(super) fn lane_time(&self, project: ProjectId, lane: Option<&Lane>) -> Statement {
        sql!(
            "SELECT at FROM lanes WHERE project = $1 AND owner = $2 AND lane = $3",
            project,
            self.owner(),
            lane.map_or("", Lane::as_str)
        )
    }

    pub(super) async fn load_checkpoint(
        &self,
        project: ProjectId,
        query: &CheckpointQuery,
    ) -> StoreResult<Option<Checkpoint>> {
        let statement = match query {
            CheckpointQuery::Id(id) => one(project, *id),
            CheckpointQuery::Latest(lane) => self.latest_checkpoint(project, lane.as_ref()),
        };
        if let Some(row) = self.db.row(statement).await? {
            return from_row(&row).map(Some);
        }
        self.project(project).await?;
        match query {
            CheckpointQuery::Id(id) => Err(StoreError::NotFound(format!("no checkpoint `{id}`"))),
            CheckpointQuery::Latest(_) => Ok(None),
        }
    }

    pub(super) async fn list_checkpoints(
        &self,
        project: ProjectId,
        page: &PageQuery,
    ) -> StoreResult<Page<Checkpoint>> {
        self.page(SELECT, project, None, page, |row| from_row(row).map(Some)).await
    }
}
