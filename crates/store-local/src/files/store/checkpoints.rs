//! Checkpoints: the files hold the current one, and the ledger all of them.

use std::cmp::Reverse;

use autopilot_core::{
    Checkpoint, CheckpointQuery, Cursor, Lane, Page, PageQuery, Receipt, Record, RecordId, Store,
    StoreError, StoreResult,
};
use jiff::Timestamp;

use super::LocalStore;
use super::projects::Target;
use crate::files::StateDir;
use crate::files::checkpoint::{CheckpointFiles, Found, Save};

const LANES: &str = "lanes";

fn order(checkpoint: &Checkpoint) -> (Timestamp, RecordId) {
    (checkpoint.stamp.created_at, checkpoint.stamp.id)
}

fn named_folder(target: &Target, lane: &Lane) -> StateDir {
    target.folder.subfolder(LANES).subfolder(lane.as_str())
}

impl LocalStore {
    fn lane_folder(&self, target: &Target, lane: Option<&Lane>) -> StateDir {
        let is_branch = |lane: &Lane| target.is_own && (self.site.branch)().as_ref() == Some(lane);
        match lane {
            Some(lane) if !is_branch(lane) => named_folder(target, lane),
            _ => target.folder.clone(),
        }
    }

    /// The latest in `lane`: an edit, else the newest in its files, else the ledger's.
    ///
    /// A lane is saved in the top folder while it is the branch, and in its own at other times. So
    /// both count, and for a lane given by name so does the ledger, since git swaps the top folder's files.
    async fn in_lane(
        &self,
        target: &Target,
        lane: Option<&Lane>,
        files: &CheckpointFiles,
    ) -> InLane {
        let is_here = |checkpoint: &Checkpoint| checkpoint.stamp.lane.as_ref() == lane;
        let own = match files.current() {
            Some(Found { checkpoint, edited: true, .. }) => return InLane::Own(checkpoint),
            found => found.map(|found| found.checkpoint).filter(is_here),
        };
        let is_top = *files.folder() == target.folder;
        let twin = lane
            .map(|lane| if is_top { named_folder(target, lane) } else { target.folder.clone() })
            .filter(|folder| folder.path().is_dir())
            .and_then(|folder| Some(CheckpointFiles::read(&folder).ok()?.current()?.checkpoint))
            .filter(is_here);
        let in_ledger = match own {
            Some(_) if is_top => None,
            _ => self.latest_in_ledger(target, lane).await,
        };
        let candidates = in_ledger.iter().filter(|latest| is_here(latest)).chain(&twin).chain(&own);
        match candidates.max_by_key(|checkpoint| order(checkpoint)) {
            Some(latest) => InLane::Own(latest.clone()),
            None => InLane::Other(in_ledger),
        }
    }

    async fn latest_in_ledger(&self, target: &Target, lane: Option<&Lane>) -> Option<Checkpoint> {
        let load = async {
            let Some((ledger, id)) = self.in_ledger(target).await? else { return Ok(None) };
            ledger.checkpoint_load(id, &CheckpointQuery::Latest(lane.cloned())).await
        };
        let warn = |error| self.warn(format!("checkpoint history is left out: {error}"));
        load.await.map_err(warn).ok()?
    }

    pub(super) async fn latest_checkpoint(
        &self,
        target: &Target,
        lane: Option<&Lane>,
    ) -> StoreResult<Option<Checkpoint>> {
        let files = CheckpointFiles::read(&self.lane_folder(target, lane))?;
        if let Some(path) = files.not_understood() {
            self.warn(format!(
                "{} names no phase, task, decision, todo or blocker, so it is passed over",
                path.display()
            ));
        }
        if let Err(error) = files.check_encoding() {
            self.warn(error.to_string());
        }
        match self.in_lane(target, lane, &files).await {
            InLane::Own(checkpoint) => Ok(Some(checkpoint)),
            InLane::Other(latest) => {
                let current = self
                    .all_files(target)
                    .into_iter()
                    .filter_map(|files| Some(files.current()?.checkpoint));
                Ok(current.chain(latest).max_by_key(order))
            }
        }
    }

    /// The files of every lane. A damaged one is reported, and keeps nobody from the others.
    fn all_files(&self, target: &Target) -> Vec<CheckpointFiles> {
        let folders =
            [target.folder.clone()].into_iter().chain(target.folder.subfolder(LANES).subfolders());
        let read = |folder| {
            CheckpointFiles::read(&folder).map_err(|error| self.warn(error.to_string())).ok()
        };
        folders.filter_map(read).collect()
    }

    pub(super) fn in_files(&self, target: &Target) -> Vec<Checkpoint> {
        self.all_files(target).iter().flat_map(CheckpointFiles::all).collect()
    }

    pub(super) async fn in_history(
        &self,
        target: &Target,
        id: RecordId,
    ) -> StoreResult<Option<Checkpoint>> {
        let Some((ledger, project)) = self.in_ledger(target).await? else { return Ok(None) };
        match ledger.checkpoint_load(project, &CheckpointQuery::Id(id)).await {
            Err(StoreError::NotFound(_)) => Ok(None),
            found => found,
        }
    }

    /// The ledger's listing, with what only the files have in its place: edits, and a clone's checkpoints.
    pub(super) async fn list_checkpoints(
        &self,
        target: &Target,
        query: &PageQuery,
    ) -> StoreResult<Page<Checkpoint>> {
        let before = query.cursor.as_ref().map(Cursor::position).transpose()?;
        let ledger = self.in_ledger(target).await?;
        let mut page = match &ledger {
            Some((ledger, id)) => ledger.checkpoint_list(*id, query).await?,
            None => Page { items: Vec::new(), next_cursor: None },
        };
        let end = page.next_cursor.as_ref().map(Cursor::position).transpose()?;
        for checkpoint in self.in_files(target) {
            let is_on_page = before.is_none_or(|before| order(&checkpoint) < before)
                && Some(order(&checkpoint)) > end;
            if is_on_page
                && (ledger.is_none()
                    || self.in_history(target, checkpoint.stamp.id).await?.is_none())
            {
                page.items.push(checkpoint);
            }
        }
        page.items.sort_by_key(|checkpoint| Reverse(order(checkpoint)));
        if page.items.len() > query.limit.max(1) {
            page.items.truncate(query.limit.max(1));
            page.next_cursor = page.items.last().map(order).map(|(at, id)| Cursor::after(at, id));
        }
        Ok(page)
    }

    /// Stages the files, adds to the history, and only then replaces them: so a folder that can't be
    /// written changes nothing, and what the files held is in the history before it leaves them.
    pub(super) async fn save(
        &self,
        target: &Target,
        mut checkpoint: Checkpoint,
    ) -> StoreResult<Receipt> {
        let (id, lane) = (checkpoint.stamp.id, checkpoint.stamp.lane.clone());
        let folder = self.lane_folder(target, lane.as_ref());
        let lock = folder.lock()?;
        let files = CheckpointFiles::read(&folder)?;
        let latest = match self.in_lane(target, lane.as_ref(), &files).await {
            InLane::Own(latest) => Some(order(&latest)),
            InLane::Other(_) => None,
        };
        let is_retry = latest.is_some_and(|(_, latest)| latest == id);
        latest.iter().for_each(|(at, _)| checkpoint.stamp.follow(*at));
        let is_newest = !is_retry && Some(order(&checkpoint)) > latest;
        let mut staged = is_newest.then(|| files.stage(&checkpoint, &lock)).transpose()?;

        let records = files.all().into_iter().chain([checkpoint]).map(Record::Checkpoint).collect();
        let remember = async {
            let (ledger, project) = self.ledger_to_write(target).await?;
            ledger.write_all(project, records).await?.pop().transpose()
        };
        let is_known = match remember.await {
            Ok(receipt) => receipt.is_some_and(|receipt| receipt.duplicate),
            Err(error) => {
                self.warn(format!("the checkpoint is left out of the history: {error}"));
                staged.iter_mut().for_each(Save::keep_edits);
                false
            }
        };
        // A retry goes by its first time. That is still the newest if the first try died just here.
        if is_known && self.in_history(target, id).await?.as_ref().map(order) <= latest {
            staged = None;
        }
        let path = staged.map(|staged| staged.commit()).transpose()?;
        Ok(Receipt {
            id,
            duplicate: is_known || is_retry,
            path: Some(path.unwrap_or_else(|| files.path())),
        })
    }
}

enum InLane {
    /// The lane's own latest checkpoint.
    Own(Checkpoint),
    /// The lane has none. This is the ledger's latest in any other.
    Other(Option<Checkpoint>),
}
