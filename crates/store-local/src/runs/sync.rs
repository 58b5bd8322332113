//! Making a project's run folders and its tower agree.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use autopilot_core::run::{AnyIndex, RunIndex, RunPush, RunQuery, Which};
use autopilot_core::{PageQuery, ProjectKey, StoreError, StoreResult};

use super::tracker::real_path;
use super::{RunFolder, find_runs};
use crate::outbox::{Courier, Delivery, is_for_good};

const PAGE: usize = 200;

impl Courier {
    /// Tells the roots that are `project`'s from those that aren't, looking at each once.
    fn belongs_to<'a>(&'a self, project: &'a ProjectKey) -> impl FnMut(&str) -> bool + 'a {
        let mut known = HashMap::new();
        move |root| {
            *known.entry(root.to_owned()).or_insert_with(|| {
                self.remote.project_at(Path::new(root)).key.is_same_project(project)
            })
        }
    }

    /// Sends what the tower lacks of `project`'s runs under `bases`. A run of another tower stays here.
    pub async fn carry_runs(
        &self,
        project: &ProjectKey,
        bases: &[PathBuf],
        delivery: &mut Delivery,
    ) -> StoreResult<()> {
        let mut is_ours = self.belongs_to(project);
        let projects: Vec<_> = bases.iter().map(|base| base.join("projects")).collect();
        for found in find_runs(&projects) {
            // An index that can't be read doesn't say whose run it is. `run list` reports it.
            let Ok(Some(AnyIndex::Current(index))) = found.folder.index() else { continue };
            if index.tower().is_some_and(|tower| tower != self.tower)
                || !is_ours(&index.context.project_root)
                // Those rows say whose the run is, and it may not be this user's.
                || self.outbox.has_run(&real_path(found.folder.path()))?
            {
                continue;
            }
            match self.carry_run(&found.folder, &index).await {
                Ok(stored) => delivery.sent += stored,
                Err(error) if is_for_good(&error) || matches!(error, StoreError::Io { .. }) => {
                    delivery.rejected.push(format!("{}: {error}", found.folder.path().display()));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn carry_run(&self, folder: &RunFolder, index: &RunIndex) -> StoreResult<usize> {
        if index.tower().is_none() {
            folder.bind(&self.tower)?;
        }
        // With no lines, this only asks whether the tower has the last one.
        let (key, after) = (index.key(), folder.last_own()?);
        self.push(folder, &RunPush { key, head: None, after, lines: Vec::new() }).await
    }

    /// Writes the records of the runs of this project that the caller's agents gave the tower directly, and
    /// gives how many it wrote or added to. A run goes under the first of `bases`, unless another has it.
    pub async fn fetch_runs(&self, project: &ProjectKey, bases: &[PathBuf]) -> StoreResult<usize> {
        let mut is_ours = self.belongs_to(project);
        let mut query = RunQuery { own_direct: true, ..RunQuery::all(PageQuery::first(PAGE)) };
        let mut fetched = 0;
        loop {
            let page = match self.remote.runs().run_list(&query).await {
                Err(StoreError::MissingTool(_)) => return Ok(fetched),
                page => page?,
            };
            for run in page.items {
                if !is_ours(&run.project_root) {
                    continue;
                }
                let folders: Vec<_> = bases.iter().map(|base| run.name.folder(base)).collect();
                let Some(path) = folders.iter().find(|path| path.is_dir()).or(folders.first())
                else {
                    continue;
                };
                let folder = RunFolder::at(path.clone());
                let exists = match folder.index() {
                    Ok(None) => false,
                    Ok(Some(AnyIndex::Current(index)))
                        if index.key() == run.key && folder.events()? < run.events =>
                    {
                        true
                    }
                    _ => continue,
                };
                let stored = self.remote.runs().run_load(&Which::Key(run.key), false).await?;
                match exists {
                    true => folder.merge(&stored.lines)?,
                    false => folder.write_record(stored.index, Some(&self.tower), &stored.lines)?,
                }
                fetched += 1;
            }
            query.page.cursor = page.next_cursor;
            if query.page.cursor.is_none() {
                return Ok(fetched);
            }
        }
    }
}
