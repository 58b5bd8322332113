//! The audit log: who changed access, and when.

use std::fmt::Display;

use autopilot_core::{Page, PageQuery, StoreResult, time};
use autopilot_store_local::sql;
use autopilot_store_local::sql::{Row, Statement};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Accounts, Actor, Scope, cursor, page};
use crate::ApiResult;

/// One thing that someone did.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct AuditEntry {
    /// Its place in the log, counted from 1.
    pub seq: i64,
    /// When.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// The user who did it, or null for the command line.
    pub actor: Option<String>,
    /// The id of the token or session that they used.
    pub token_id: Option<String>,
    /// What was done, such as `token.revoke`.
    pub action: String,
    /// To what.
    pub target: String,
}

impl Actor<'_> {
    /// The statement that logs an action, to be committed with it.
    pub fn audit(self, action: &str, target: impl Display) -> Statement {
        sql!(
            "INSERT INTO audit (seq, at, actor, token, action, target)
             SELECT COALESCE(MAX(seq), 0) + 1, $1, $2, $3, $4, $5 FROM audit",
            time::now(),
            self.caller().map(|caller| caller.name().as_str()),
            self.caller().map(|caller| caller.token_id().to_string()),
            action,
            target.to_string(),
        )
    }
}

impl Accounts {
    /// A page of the audit log, newest first.
    pub async fn audit_log(
        &self,
        actor: Actor<'_>,
        query: &PageQuery,
    ) -> ApiResult<Page<AuditEntry>> {
        actor.require(Scope::Admin)?;
        let select = sql!(
            "SELECT seq, at, actor, token, action, target FROM audit
             WHERE seq < $1 ORDER BY seq DESC LIMIT $2",
            cursor(query)?.unwrap_or(i64::MAX),
            query.limit.saturating_add(1),
        );
        Ok(page(&self.db.rows(select).await?, query, read, |entry| entry.seq.to_string())?)
    }
}

fn read(row: &Row) -> StoreResult<AuditEntry> {
    Ok(AuditEntry {
        seq: row.get(0)?,
        at: row.get(1)?,
        actor: row.get(2)?,
        token_id: row.get(3)?,
        action: row.get(4)?,
        target: row.get(5)?,
    })
}
