//! The REST API. Handlers parse, call and render: the rules are in [`Accounts`](crate::Accounts) and the stores.

mod access;

use autopilot_core::{Cursor, PageQuery};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{ApiError, ApiResult, Routes, Tower};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

pub(crate) fn routes(tower: &Tower) -> Routes {
    Routes::with_state(tower.clone(), access::routes())
}

/// The query of a listing that has no filters.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Paging {
    /// The most items to give: 1 to 1000, and 100 by default.
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    cursor: Option<Cursor>,
}

impl Paging {
    fn page(self) -> ApiResult<PageQuery> {
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(PageQuery { limit, cursor: self.cursor }),
            _ => Err(ApiError::bad_request(format!(
                "`limit` is from 1 to {MAX_LIMIT}: follow `next_cursor` for more"
            ))),
        }
    }
}
