//! Finding, loading and listing runs.

use autopilot_core::run::{Line, RunName, RunQuery, RunSummary, Segment, Seq, StoredRun, Which};
use autopilot_core::{Cursor, Page, StoreError, StoreResult};
use autopilot_store_local::sql;
use autopilot_store_local::sql::{Row, Statement, ToValue};

use super::SqlRuns;

const MAX_PAGE: usize = 1000;

const SELECT: &str =
    "SELECT id, at, owner, slug, ticket, name, project, project_root, branch, task,
    status, phase, waiting, late, direct, events, updated_at, last_seq FROM runs";

fn summary(row: &Row) -> StoreResult<RunSummary> {
    let segment = |column| StoreResult::Ok(Segment::new("a stored name", row.get(column)?)?);
    Ok(RunSummary {
        key: row.parse(0)?,
        started_at: row.get(1)?,
        user: row.get(2)?,
        name: RunName { project_slug: segment(3)?, ticket_id: segment(4)?, run_id: segment(5)? },
        project_id: row.get(6)?,
        project_root: row.get(7)?,
        branch: row.get(8)?,
        task: row.get(9)?,
        status: row.parse(10)?,
        phase: row.get(11)?,
        waiting_for_input: row.get::<Option<&str>>(12)?.and_then(|reason| reason.parse().ok()),
        late: row.get(13)?,
        direct: row.get(14)?,
        events: row.get(15)?,
        updated_at: row.get(16)?,
    })
}

impl SqlRuns {
    /// A run, and the number of its last event.
    pub(super) async fn find(&self, run: &Which) -> StoreResult<(RunSummary, Seq)> {
        let (query, name) = match run {
            Which::Key(key) => {
                (sql!(format!("{SELECT} WHERE id = $1"), key.to_string()), key.to_string())
            }
            Which::Name(name) => {
                let text = format!(
                    "{SELECT} WHERE name = $1 AND ticket = $2 AND slug = $3
                     ORDER BY owner = $4 DESC, at DESC LIMIT 1"
                );
                let (run, ticket) = (name.run_id.as_str(), name.ticket_id.as_str());
                (sql!(text, run, ticket, name.project_slug.as_str(), &self.user), name.to_string())
            }
        };
        let row = self.db.row(query).await?;
        let row =
            row.ok_or_else(|| StoreError::NotFound(format!("the tower has no run `{name}`")))?;
        Ok((summary(&row)?, row.get::<i64>(17)?.try_into()?))
    }

    pub(super) async fn load(&self, run: &Which, direct_only: bool) -> StoreResult<StoredRun> {
        let (summary, _) = self.find(run).await?;
        let key = summary.key.to_string();
        let mut queries = vec![sql!("SELECT content FROM run_indexes WHERE run = $1", &key)];
        if summary.direct || !direct_only {
            let lines =
                "SELECT seq, line FROM run_events WHERE run = $1 AND seq % 2 >= $2 ORDER BY seq";
            queries.push(sql!(lines, &key, direct_only));
        }
        let mut rows = self.db.read(queries).await?.into_iter().flat_map(|outcome| outcome.rows);
        let index = rows.next().unwrap_or(Row(Vec::new())).json(0)?;
        let line = |row: Row| Ok(Line { seq: row.get::<i64>(0)?.try_into()?, text: row.get(1)? });
        Ok(StoredRun { summary, index, lines: rows.map(line).collect::<StoreResult<_>>()? })
    }

    pub(super) async fn list(&self, query: &RunQuery) -> StoreResult<Page<RunSummary>> {
        let from = query.page.cursor.as_ref().map(Cursor::position).transpose()?;
        let (at, id) = from
            .map_or((i64::MAX, String::new()), |(at, id)| (at.as_microsecond(), id.to_string()));
        let limit = query.page.limit.clamp(1, MAX_PAGE);
        // One row more than the page holds tells whether there is another page.
        let mut params = vec![at.to_value(), id.to_value(), (limit + 1).to_value()];
        let mut text = format!("{SELECT} WHERE (at, id) < ($1, $2)");
        let filters = [
            ("project", query.project.map(|project| project.to_string())),
            ("status", query.status.map(|status| status.to_string())),
            ("direct = 1 AND owner", query.own_direct.then(|| self.user.clone())),
        ];
        for (column, value) in filters {
            if let Some(value) = value {
                params.push(value.to_value());
                text += &format!(" AND {column} = ${}", params.len());
            }
        }
        if query.waiting {
            text += " AND waiting IS NOT NULL";
        }
        let rows =
            self.db.rows(Statement::new(text + " ORDER BY at DESC, id DESC LIMIT $3", params));
        let mut items = rows.await?.iter().map(summary).collect::<StoreResult<Vec<_>>>()?;
        let more = items.len() > limit;
        items.truncate(limit);
        let next_cursor =
            items.last().filter(|_| more).map(|last| Cursor::after(last.started_at, last.key));
        Ok(Page { items, next_cursor })
    }
}
