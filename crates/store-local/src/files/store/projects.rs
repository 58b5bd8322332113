//! Which folder, and which project in the ledger, an id stands for.

use std::path::PathBuf;

use autopilot_core::{NewProject, Project, ProjectId, ProjectKey, Store, StoreError, StoreResult};

use super::LocalStore;
use super::checkouts::Checkout;
use crate::files::StateDir;
use crate::ledger::Ledger;
use crate::sql::SqlStore;

/// The project that a call is about.
#[derive(Debug)]
pub(super) struct Target {
    pub(super) id: ProjectId,
    pub(super) folder: StateDir,
    /// Whether it is the site's project, which works without the ledger.
    pub(super) is_own: bool,
}

impl LocalStore {
    /// The ledger, which is created if need be.
    pub(super) fn ledger(&self) -> StoreResult<SqlStore> {
        if let Some(ledger) = self.ledger.get() {
            return Ok(ledger.store());
        }
        let ledger = Ledger::open(&self.site.data_dir)?;
        Ok(self.ledger.get_or_init(|| ledger).store())
    }

    /// The ledger, if there is one that opens. Reads go on without it.
    pub(super) fn existing_ledger(&self) -> Option<SqlStore> {
        if self.ledger.get().is_none() && !self.site.data_dir.join(Ledger::FILE_NAME).exists() {
            return None;
        }
        let warn = |error| {
            self.warn(format!("checkpoint history and captured usage are left out: {error}"))
        };
        self.ledger().map_err(warn).ok()
    }

    /// The ledger and its id for `target`, if it knows that project.
    pub(super) async fn in_ledger(
        &self,
        target: &Target,
    ) -> StoreResult<Option<(SqlStore, ProjectId)>> {
        let Some(ledger) = self.existing_ledger() else { return Ok(None) };
        // The ledger may have been deleted and made again since the checkout was listed.
        let id = if target.is_own {
            ledger.project_lookup(&self.site.key).await?
        } else {
            Some(target.id)
        };
        Ok(id.map(|id| (ledger, id)))
    }

    /// The ledger and its id for `target`, which is registered there if need be.
    pub(super) async fn ledger_to_write(
        &self,
        target: &Target,
    ) -> StoreResult<(SqlStore, ProjectId)> {
        let ledger = self.ledger()?;
        match self.in_ledger(target).await? {
            Some(known) => Ok(known),
            None => {
                ledger.register_as(target.id, &(self.site.describe)()).await.map(|id| (ledger, id))
            }
        }
    }

    /// The id of the site's project until the ledger says otherwise.
    pub(super) fn first_id(&self) -> ProjectId {
        let ProjectKey { path, remote } = &self.site.key;
        ProjectId::derive(format!("{path}\n{}", remote.as_deref().unwrap_or_default()).as_bytes())
    }

    fn enrolled(&self) -> Option<ProjectId> {
        self.enrolled.get().copied().or_else(|| {
            let checkout = Checkout::at(&self.site.data_dir, &self.site.root);
            let project = checkout.filter(|checkout| checkout.key == self.site.key)?.project;
            Some(*self.enrolled.get_or_init(|| project))
        })
    }

    /// Registers the site's project and lists its folder, once. Without a home to do it in, the files still work.
    pub(super) async fn enroll(&self, describe: impl FnOnce() -> NewProject) -> ProjectId {
        if let Some(id) = self.enrolled() {
            return id;
        }
        let enroll = async {
            let id = self.ledger()?.register_as(self.first_id(), &describe()).await?;
            let checkout = Checkout::new(self.site.root.clone(), self.site.key.clone(), id);
            checkout.save(&self.site.data_dir).map_err(StoreError::io(&self.site.data_dir))?;
            StoreResult::Ok(id)
        };
        let id = enroll.await.unwrap_or_else(|error| {
            tracing::debug!(%error, "the project isn't listed for global reports");
            self.first_id()
        });
        *self.enrolled.get_or_init(|| id)
    }

    pub(super) async fn find_project(&self, key: &ProjectKey) -> StoreResult<Option<ProjectId>> {
        let is_own = *key == self.site.key;
        if let Some(id) = self.enrolled().filter(|_| is_own) {
            return Ok(Some(id));
        }
        let registered = match self.existing_ledger() {
            Some(ledger) => ledger.project_lookup(key).await?,
            None => None,
        };
        let has_files = || is_own && StateDir::of(&self.site.root).path().is_dir();
        Ok(registered.or_else(|| has_files().then(|| self.first_id())))
    }

    pub(super) async fn target(&self, id: ProjectId) -> StoreResult<Target> {
        let own = Target { id, folder: StateDir::of(&self.site.root), is_own: true };
        if self.enrolled() == Some(id) || self.first_id() == id {
            return Ok(own);
        }
        let ledger = self
            .existing_ledger()
            .ok_or_else(|| StoreError::NotFound(format!("no project `{id}`")))?;
        if ledger.project_lookup(&self.site.key).await? == Some(id) {
            return Ok(own);
        }
        let registered = PathBuf::from(ledger.project(id).await?.details.key.path);
        let listed = Checkout::all(&self.site.data_dir)
            .into_iter()
            .filter(|checkout| checkout.project == id);
        let mut folders = [registered.clone()]
            .into_iter()
            .chain(listed.map(|checkout| checkout.root))
            .map(|root| StateDir::of(&root));
        let folder =
            folders.find(|folder| folder.path().is_dir()).unwrap_or(StateDir::of(&registered));
        Ok(Target { id, folder, is_own: false })
    }

    pub(super) async fn all_projects(&self) -> StoreResult<Vec<Project>> {
        let (mut projects, is_registered) = match self.existing_ledger() {
            Some(ledger) => {
                (ledger.projects().await?, ledger.project_lookup(&self.site.key).await?.is_some())
            }
            None => (Vec::new(), false),
        };
        if !is_registered && let Some(id) = self.find_project(&self.site.key).await? {
            projects.push(Project { id, details: (self.site.describe)() });
            projects.sort_by(|one, other| one.details.name.cmp(&other.details.name));
        }
        Ok(projects)
    }
}
