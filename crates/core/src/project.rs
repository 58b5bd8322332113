//! Projects and their flights.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Checkpoint, ExecutionId, ProjectId, Status};

/// What a project is known by.
///
/// A store matches on `remote` first. Failing that it matches the caller's own project at `path`,
/// unless that has another remote. A project that had no remote then takes this one and keeps its id.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ProjectKey {
    /// The project's root on the caller's machine. For a git worktree, the same folder in the main one.
    pub path: String,
    /// Its git remote, as [`ProjectKey::normalize_remote`] gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<String>,
}

impl ProjectKey {
    /// Whether two keys on one machine name one project: in the same folder, or as clones of one remote.
    pub fn is_same_project(&self, other: &Self) -> bool {
        self.path == other.path || (self.remote.is_some() && self.remote == other.remote)
    }

    /// One spelling for all the ways to write a remote: `host/owner/repo`, with no scheme, credentials or port.
    ///
    /// A project below the top of its repository adds `#` and its sub-path. Normalising twice changes nothing.
    pub fn normalize_remote(remote: &str) -> String {
        let remote = remote.trim();
        let (scheme, rest) =
            remote.split_once("://").map_or((None, remote), |(scheme, rest)| (Some(scheme), rest));
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let authority = authority.rsplit('@').next().unwrap_or(authority);
        // After the colon comes a port in a URL, and the start of the path in `host:owner/repo`.
        let (host, start) = match authority.rsplit_once(':') {
            Some((host, _port)) if scheme.is_some() => (host, ""),
            Some(parts) => parts,
            None => (authority, ""),
        };
        let (path, sub_path) =
            path.split_once('#').map_or((path, None), |(path, sub)| (path, Some(sub)));
        let mut name = host.to_owned();
        for part in start.split('/').chain(path.split('/')).filter(|part| !part.is_empty()) {
            name.push('/');
            name.push_str(part);
        }
        let name = name.strip_suffix(".git").unwrap_or(&name).to_lowercase();
        sub_path.map_or_else(|| name.clone(), |sub_path| format!("{name}#{sub_path}"))
    }
}

/// A project that may not be registered yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NewProject {
    /// What it is known by.
    #[serde(flatten)]
    pub key: ProjectKey,
    /// What people call it.
    pub name: String,
    /// What it is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

/// A registered project.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    /// Its id in this store.
    pub id: ProjectId,
    /// What it was registered with.
    #[serde(flatten)]
    pub details: NewProject,
}

/// How a flight ended.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(inline, description = "")]
#[expect(
    missing_docs,
    reason = "the names say it, and doc comments would swell the tools' schemas"
)]
pub enum ExecutionStatus {
    Completed,
    Failed,
    Cancelled,
}

/// An open flight. It stays open across resumes, until it is finished.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Execution {
    /// Its id.
    pub id: ExecutionId,
    /// When it was opened.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
}

/// A task's latest progress.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TaskProgress {
    /// The task's phase.
    pub phase: String,
    /// The task.
    pub task: String,
    /// Its status.
    pub status: Status,
    /// The message that came with that status.
    pub message: String,
    /// When it got that status.
    #[schemars(with = "String")]
    pub at: Timestamp,
}

/// Where a project stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProjectStatus {
    /// What loading in the caller's lane gives.
    pub checkpoint: Option<Checkpoint>,
    /// The caller's open flight.
    pub execution: Option<Execution>,
    /// Each task that has progress, ordered by phase and then task.
    pub tasks: Vec<TaskProgress>,
    /// The time of the newest log entry.
    #[schemars(with = "Option<String>")]
    pub last_activity: Option<Timestamp>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_remote_is_one_project() {
        for remote in [
            "git@Example.com:Team/App.git",
            "https://dev:p%40ss@example.com/team/app/",
            "ssh://git@example.com:2222/team/app.git",
            "example.com/team/app",
        ] {
            assert_eq!(ProjectKey::normalize_remote(remote), "example.com/team/app", "{remote}");
        }
        assert_eq!(
            ProjectKey::normalize_remote("git@example.com:team/app.git#Web/ui"),
            "example.com/team/app#Web/ui"
        );
        assert_eq!(
            ProjectKey::normalize_remote("file:///srv/app.git"),
            ProjectKey::normalize_remote("/srv/app.git")
        );
    }
}
