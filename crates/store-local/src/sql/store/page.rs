//! Listings, newest first, that go on from the last record seen.

use autopilot_core::{Cursor, Page, PageQuery, ProjectId, RecordId, StoreResult};
use jiff::Timestamp;

use super::{SqlStore, projects};
use crate::sql;
use crate::sql::Row;

/// The most items on a page.
const MAX_ITEMS: usize = 1000;

/// A page ends early once its items hold this much.
const MAX_BYTES: usize = 2 * 1024 * 1024;

impl SqlStore {
    /// A page of a search ends once it has looked at this many records, whatever it has found.
    pub const SEARCH_DEPTH: usize = 5000;

    /// A page of the rows of `select`, which starts with `id, at`, that `keep` makes an item of.
    pub(super) async fn page<T>(
        &self,
        select: &str,
        project: ProjectId,
        since: Option<Timestamp>,
        query: &PageQuery,
        keep: impl Fn(&Row) -> StoreResult<Option<T>>,
    ) -> StoreResult<Page<T>> {
        let text = format!(
            "{select} WHERE project = $1 AND at >= $2 AND (at, id) < ($3, $4)
             ORDER BY at DESC, id DESC LIMIT $5"
        );
        let since = since.map_or(i64::MIN, Timestamp::as_microsecond);
        let limit = query.limit.clamp(1, MAX_ITEMS);
        let mut position: Option<(Timestamp, RecordId)> =
            query.cursor.as_ref().map(Cursor::position).transpose()?;
        let (mut items, mut bytes, mut seen) = (Vec::new(), 0, 0);
        // One row more than the page holds tells whether there is another page.
        let mut wanted = limit + 1;
        'page: while wanted > 0 {
            let (at, id) = position.map_or((i64::MAX, String::new()), |(at, id)| {
                (at.as_microsecond(), id.to_string())
            });
            let next = sql!(text.clone(), project, since, at, id, wanted);
            let [known, found] =
                self.read([projects::exists(project), next.at_most_bytes(2 * MAX_BYTES)]).await?;
            projects::require(project, &known)?;
            for row in &found.rows {
                if let Some(item) = keep(row)? {
                    if items.len() == limit || bytes >= MAX_BYTES {
                        break 'page;
                    }
                    items.push(item);
                    bytes += row.size();
                }
                position = Some((row.get(1)?, row.get(0)?));
            }
            if found.rows.len() < wanted && !found.is_cut {
                return Ok(Page { items, next_cursor: None });
            }
            seen += found.rows.len();
            wanted = MAX_ITEMS.min(Self::SEARCH_DEPTH - seen);
        }
        Ok(Page { items, next_cursor: position.map(|(at, id)| Cursor::after(at, id)) })
    }
}
