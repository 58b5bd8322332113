//! The log, and the latest entry of each task.

use autopilot_core::{Entry, EntryKind, LogQuery, Page, ProjectId, StoreResult};

use super::flights::named_or_open_flight;
use super::{SqlStore, stamp};
use crate::sql;
use crate::sql::{Row, Statement};

const SELECT: &str =
    "SELECT id, at, execution, lane, author, phase, task, status, message FROM entries";

/// The end of a query that finds one entry of a project by its id.
///
/// Without statistics, PostgreSQL may answer `id = …` by reading all the project's part of
/// `entries_by_time`. Only the primary key gives this order.
macro_rules! with_id {
    ($id:literal) => {
        concat!("id BETWEEN ", $id, " AND ", $id, " ORDER BY id")
    };
}
pub(super) use with_id;

fn from_row(row: &Row) -> StoreResult<Entry> {
    let kind = match row.get::<Option<&str>>(7)? {
        None => EntryKind::Activity,
        Some(_) => {
            EntryKind::Progress { phase: row.get(5)?, task: row.get(6)?, status: row.parse(7)? }
        }
    };
    Ok(Entry { stamp: stamp(row)?, kind, message: row.get(8)? })
}

impl SqlStore {
    /// The first statement changes no row if the id is stored already, or the project is unknown.
    pub(super) fn insert_entry(
        &self,
        project: ProjectId,
        entry: Entry,
    ) -> impl Iterator<Item = Statement> {
        let Entry { stamp, kind, message } = entry;
        let (phase, task, status) = match kind {
            EntryKind::Progress { phase, task, status } => (Some(phase), Some(task), Some(status)),
            EntryKind::Activity => (None, None, None),
        };
        let insert = sql!(
            concat!(
                "INSERT INTO entries SELECT $1, $4, $5, ",
                named_or_open_flight!(),
                ", $6, $7, $8, $9, $10, $11 FROM projects WHERE id = $1 ON CONFLICT DO NOTHING"
            ),
            project,
            self.user.as_deref(),
            stamp.execution_id,
            stamp.id,
            stamp.created_at,
            stamp.lane,
            stamp.author,
            phase,
            task,
            status.map(<&str>::from),
            message
        );
        let advance = status.map(|_| {
            sql!(
                concat!(
                    "INSERT INTO tasks SELECT project, phase, task, at, id FROM entries
                     WHERE project = $1 AND status IS NOT NULL AND ",
                    with_id!("$2"),
                    " ON CONFLICT (project, phase, task) DO UPDATE SET at = excluded.at, id = excluded.id
                     WHERE (excluded.at, excluded.id) > (tasks.at, tasks.id)"
                ),
                project,
                stamp.id
            )
        });
        std::iter::once(insert).chain(advance)
    }

    pub(super) async fn list_entries(
        &self,
        project: ProjectId,
        query: &LogQuery,
    ) -> StoreResult<Page<Entry>> {
        // The two databases fold letter case differently, so `grep` is applied here.
        let keep = |row: &Row| Ok(Some(from_row(row)?).filter(|entry| query.matches(entry)));
        self.page(SELECT, project, query.since, &query.page, keep).await
    }
}
