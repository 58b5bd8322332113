//! Where projects stand.

use std::collections::HashMap;

use autopilot_core::{
    Checkpoint, Lane, Project, ProjectId, ProjectStatus, StoreResult, TaskProgress,
};
use jiff::Timestamp;

use super::entries::with_id;
use super::{SqlStore, checkpoints, flights, projects};
use crate::sql;
use crate::sql::Row;

/// A project at a glance.
#[derive(Debug, Clone, PartialEq)]
pub struct Overview {
    /// The project.
    pub project: Project,
    /// Its latest checkpoint, by anyone and in any lane.
    pub checkpoint: Option<Checkpoint>,
    /// The time of its newest log entry.
    pub last_activity: Option<Timestamp>,
    /// The users who have a flight open, by name.
    pub flying: Vec<String>,
    /// How many of its tasks stand as failed.
    pub failed_tasks: u64,
}

fn task(row: &Row) -> StoreResult<TaskProgress> {
    Ok(TaskProgress {
        phase: row.get(0)?,
        task: row.get(1)?,
        status: row.parse(2)?,
        message: row.get(3)?,
        at: row.get(4)?,
    })
}

impl SqlStore {
    /// Every project at a glance, ordered by name.
    pub async fn overview(&self) -> StoreResult<Vec<Overview>> {
        let projects = sql!(concat!(
            "SELECT id, name, description, path, remote,
               (SELECT MAX(at) FROM entries WHERE project = projects.id),
               (SELECT COUNT(*) FROM tasks WHERE project = projects.id
                AND (SELECT status FROM entries WHERE project = tasks.project AND ",
            with_id!("tasks.id"),
            ") = 'failed'),
               (SELECT id FROM checkpoints WHERE project = projects.id ORDER BY at DESC, id DESC LIMIT 1)
             FROM projects ORDER BY name, projects.id"
        ));
        let flights = sql!(
            "SELECT project, owner FROM executions WHERE status IS NULL ORDER BY project, owner"
        );
        let [projects, flights] = self.read([projects, flights]).await?;
        let mut flying: HashMap<ProjectId, Vec<String>> = HashMap::new();
        for row in &flights.rows {
            flying.entry(row.get(0)?).or_default().push(row.get(1)?);
        }
        let mut keys = Vec::new();
        for row in &projects.rows {
            keys.extend(Some(row.get(0)?).zip(row.get(7)?));
        }
        let mut latest = self.checkpoints_by_key(keys).await?;
        let overview = |row: &Row| {
            let project = projects::from_row(row)?;
            let checkpoint = latest.remove(&project.id).and_then(|mut one| one.pop());
            Ok(Overview {
                flying: flying.remove(&project.id).unwrap_or_default(),
                project,
                checkpoint,
                last_activity: row.get(5)?,
                failed_tasks: row.get(6)?,
            })
        };
        projects.rows.iter().map(overview).collect()
    }

    pub(super) async fn status(
        &self,
        project: ProjectId,
        lane: Option<&Lane>,
    ) -> StoreResult<ProjectStatus> {
        // Subqueries, where a join would let a planner choose to scan the log.
        let tasks = sql!(
            concat!(
                "SELECT phase, task, (SELECT status FROM entries WHERE project = $1 AND ",
                with_id!("tasks.id"),
                "), (SELECT message FROM entries WHERE project = $1 AND ",
                with_id!("tasks.id"),
                "), at FROM tasks WHERE project = $1 ORDER BY phase, task"
            ),
            project
        );
        let [known, checkpoint, flight, tasks, newest] = self
            .read([
                projects::exists(project),
                self.latest_checkpoint(project, lane),
                self.open_flight_query(project),
                tasks,
                sql!("SELECT at FROM entries WHERE project = $1 ORDER BY at DESC LIMIT 1", project),
            ])
            .await?;
        projects::require(project, &known)?;
        Ok(ProjectStatus {
            checkpoint: checkpoint.rows.first().map(checkpoints::from_row).transpose()?,
            execution: flight.rows.first().map(flights::from_row).transpose()?,
            tasks: tasks.rows.iter().map(task).collect::<StoreResult<_>>()?,
            last_activity: newest.rows.first().map(|row| row.get(0)).transpose()?,
        })
    }
}
