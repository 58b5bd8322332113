//! Calls within a project, whose id came from the cache and may be one that the tower has since lost.

use autopilot_core::{NewProject, ProjectId, ProjectKey, Store, StoreError, StoreResult};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::TowerStore;
use crate::contract::{Found, ProjectLookup};

/// Arguments with the project that they are for.
#[derive(Serialize)]
struct Within<'a, Args> {
    project_id: ProjectId,
    #[serde(flatten)]
    arguments: &'a Args,
}

impl TowerStore {
    /// Calls a tool that writes to `project`, whose id is added to `arguments` as `project_id`.
    ///
    /// If the id came from the cache and the tower no longer knows it, the project is registered again.
    pub(super) async fn call_in<Out: DeserializeOwned>(
        &self,
        project: ProjectId,
        tool: &str,
        arguments: &(impl Serialize + Sync),
    ) -> StoreResult<Out> {
        let result = self.call_healing(project, tool, arguments, true).await?;
        result.ok_or_else(|| StoreError::NotFound(format!("no project `{project}`")))
    }

    /// Calls a tool that reads `project`. `None` means that the id came from the cache, and the project is gone.
    pub(super) async fn read_in<Out: DeserializeOwned>(
        &self,
        project: ProjectId,
        tool: &str,
        arguments: &(impl Serialize + Sync),
    ) -> StoreResult<Option<Out>> {
        self.call_healing(project, tool, arguments, false).await
    }

    async fn call_healing<Out: DeserializeOwned>(
        &self,
        given: ProjectId,
        tool: &str,
        arguments: &(impl Serialize + Sync),
        register: bool,
    ) -> StoreResult<Option<Out>> {
        let project_id = self.replaced.lock().get(&given).copied().unwrap_or(given);
        let key =
            self.memory.key_of(project_id).or_else(|| self.lost.lock().get(&project_id).cloned());
        let error = match self.call(tool, &Within { project_id, arguments }).await {
            // Another server's errors have no kind.
            Err(error @ (StoreError::NotFound(_) | StoreError::Protocol(_))) => error,
            outcome => return outcome.map(Some),
        };
        let Some(key) = key else { return Err(error) };
        let project_id = match self.look_up(&key).await? {
            Some(found) if found == project_id => return Err(error),
            Some(found) => found,
            None if register => self.project_register(&self.describe(key)).await?,
            None => {
                self.lost.lock().insert(project_id, key);
                return Ok(None);
            }
        };
        self.replaced.lock().insert(given, project_id);
        self.call(tool, &Within { project_id, arguments }).await.map(Some)
    }

    fn describe(&self, key: ProjectKey) -> NewProject {
        self.options
            .describe
            .as_ref()
            .map(|describe| describe())
            .filter(|own| own.key == key)
            .unwrap_or_else(|| {
                let name =
                    key.path.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or("project");
                NewProject { name: name.to_owned(), key, description: None }
            })
    }

    pub(super) async fn look_up(&self, key: &ProjectKey) -> StoreResult<Option<ProjectId>> {
        let arguments = ProjectLookup { path: Some(key.path.clone()), remote: key.remote.clone() };
        let found: Option<Found> = self.call("project_lookup", &arguments).await?;
        let project = found.and_then(|found| found.project_id);
        self.memory.set_project(key, project);
        Ok(project)
    }
}
