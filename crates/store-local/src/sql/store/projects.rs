//! Finding and registering projects.

use autopilot_core::text::{MAX_MESSAGE_BYTES, MAX_NAME_BYTES, check_size};
use autopilot_core::{NewProject, Project, ProjectId, ProjectKey, StoreError, StoreResult};

use super::SqlStore;
use crate::sql;
use crate::sql::{Outcome, Row, Statement};

/// The longest path or remote. PostgreSQL indexes no more than about 2,700 bytes.
const MAX_KEY_BYTES: usize = 2048;

/// The id of the project that the owner `$1` knows by the path `$2` and the remote `$3`.
const FOUND: &str = "COALESCE(
    (SELECT id FROM projects WHERE remote = $3),
    (SELECT id FROM project_paths known JOIN projects ON id = project
     WHERE owner = $1 AND known.path = $2 AND (remote IS NULL OR $3 IS NULL)))";

pub(super) fn all() -> Statement {
    sql!("SELECT id, name, description, path, remote FROM projects ORDER BY name, id")
}

pub(super) fn one(id: ProjectId) -> Statement {
    sql!("SELECT id, name, description, path, remote FROM projects WHERE id = $1", id)
}

pub(super) fn from_row(row: &Row) -> StoreResult<Project> {
    let key = ProjectKey { path: row.get(3)?, remote: row.get(4)? };
    let details = NewProject { key, name: row.get(1)?, description: row.get(2)? };
    Ok(Project { id: row.get(0)?, details })
}

pub(super) fn exists(id: ProjectId) -> Statement {
    sql!("SELECT 1 FROM projects WHERE id = $1", id)
}

/// Fails unless a query for the project gave a row.
pub(super) fn require(id: ProjectId, found: &Outcome) -> StoreResult<()> {
    if found.rows.is_empty() { Err(not_found(id)) } else { Ok(()) }
}

pub(super) fn not_found(id: ProjectId) -> StoreError {
    StoreError::NotFound(format!("no project `{id}`"))
}

/// A caller may send a remote as git gives it, credentials and all.
fn remote(key: &ProjectKey) -> Option<String> {
    key.remote.as_deref().map(ProjectKey::normalize_remote).filter(|remote| !remote.is_empty())
}

impl SqlStore {
    /// The project with this id.
    pub async fn project(&self, id: ProjectId) -> StoreResult<Project> {
        from_row(&self.db.row(one(id)).await?.ok_or_else(|| not_found(id))?)
    }

    pub(super) async fn find_project(&self, key: &ProjectKey) -> StoreResult<Option<ProjectId>> {
        let remote = remote(key);
        let text = format!("SELECT id, remote FROM projects WHERE id = {FOUND}");
        let query = sql!(text, self.owner(), &key.path, remote.as_deref());
        let Some(row) = self.db.row(query).await? else { return Ok(None) };
        if remote.is_some() && row.get::<Option<&str>>(1)?.is_none() {
            // A read-only ledger still answers, and the next lookup tries again.
            if let Err(error) = self.db.execute(self.adopt_remote(key)).await {
                tracing::warn!(%error, "can't note the project's new remote");
            }
        }
        row.get(0)
    }

    /// Like `project_register`, with the id that the project gets if it is new.
    pub async fn register_as(&self, id: ProjectId, project: &NewProject) -> StoreResult<ProjectId> {
        let NewProject { key, name, description } = project;
        let (owner, path, remote) = (self.owner(), &key.path, remote(key));
        let (remote, description) = (remote.as_deref(), description.as_deref());
        check_size("a project's name", name, MAX_NAME_BYTES)?;
        check_size("a project's path", path, MAX_KEY_BYTES)?;
        check_size("a project's remote", remote.unwrap_or_default(), MAX_KEY_BYTES)?;
        check_size("a project's description", description.unwrap_or_default(), MAX_MESSAGE_BYTES)?;

        let create = format!(
            "INSERT INTO projects SELECT $4, $5, $6, $2, $3 WHERE {FOUND} IS NULL ON CONFLICT DO NOTHING"
        );
        let note_path = format!(
            "INSERT INTO project_paths VALUES ($1, $2, COALESCE({FOUND}, $4))
             ON CONFLICT (owner, path) DO UPDATE SET project = excluded.project RETURNING project"
        );
        let statements = vec![
            sql!(create, owner, path, remote, id, name, description),
            self.adopt_remote(key),
            sql!(note_path, owner, path, remote, id),
        ];
        let noted = self.db.write(statements).await?.pop().unwrap_or_default();
        noted.rows.first().ok_or_else(|| not_found(id))?.get(0)
    }

    fn adopt_remote(&self, key: &ProjectKey) -> Statement {
        let text = format!("UPDATE projects SET remote = $3 WHERE remote IS NULL AND id = {FOUND}");
        sql!(text, self.owner(), &key.path, remote(key))
    }
}
