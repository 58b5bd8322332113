//! Keeps a run's record wherever it belongs: in its folder, on its tower, or for now in the outbox.

use std::path::{Path, PathBuf};

use autopilot_core::run::{
    AnyIndex, Event, Line, NewRun, RunHead, RunIndex, RunKey, RunName, RunPush, RunState, Seq,
    Tracking, Which, Writer,
};
use autopilot_core::{Invalid, NewProject, StoreError, StoreResult};

use super::RunFolder;
use crate::outbox::{Address, Courier, Item, Outbox, Untracked, is_for_good};

/// The runs on this machine, and the tower that the caller uses, if any.
pub struct Tracker<'a> {
    /// The user's outbox.
    pub outbox: &'a Outbox,
    /// The way to the tower.
    pub courier: Option<&'a Courier>,
    /// Whether the caller chose the files over any tower, and so needs no word about towers.
    pub local: bool,
}

/// A result, and what the user must be told beside it.
#[derive(Debug)]
pub struct Noted<T> {
    /// The result.
    pub value: T,
    /// One line for each thing that went wrong without failing the call.
    pub warnings: Vec<String>,
}

/// A run that has just started.
#[derive(Debug)]
pub struct Started {
    /// Its folder.
    pub folder: RunFolder,
    /// Its name.
    pub name: RunName,
}

impl<'a> Tracker<'a> {
    /// The runs on this machine, with no tower.
    pub fn offline(outbox: &'a Outbox) -> Self {
        Self { outbox, courier: None, local: true }
    }

    /// Starts a run under `base`. One that is not `tracked` gets an empty folder, and its record waits.
    pub async fn start(
        &self,
        base: &Path,
        run: &NewRun,
        project: NewProject,
        tracked: bool,
    ) -> StoreResult<Noted<Started>> {
        let first =
            Line::new(&Event::RunStarted, Seq::default().next(Writer::Folder, run.now), run.now)?;
        let (folder, name) = RunFolder::create(base, run, tracked)?;
        let tower = self.courier.map(|courier| courier.tower.clone());
        let index = run.index(&name, Tracking { key: RunKey::generate(), tower, late: !tracked });
        let head = RunHead { name: name.clone(), index: index.clone(), project };
        let written = if tracked {
            folder.write_record(index.clone(), index.tower(), std::slice::from_ref(&first))
        } else {
            let to = self.courier.map(Courier::address).unwrap_or_default();
            let path = real_path(folder.path());
            self.outbox.start_untracked(&to, &path, head.clone(), first.clone())
        };
        if let Err(error) = written {
            // Nobody knows of the folder yet. If it can't be removed, the first error is the one to tell.
            drop(std::fs::remove_dir_all(folder.path()));
            return Err(error);
        }
        let mut warnings = Vec::new();
        if tracked {
            for push in RunPush::whole(head, [first]) {
                self.deliver(&folder, &index, &push, &mut warnings).await;
            }
        }
        Ok(Noted { value: Started { folder, name }, warnings })
    }

    /// Adds an event to the run in the folder at `path`, and gives any warnings.
    pub async fn append(&self, path: &Path, event: &Event) -> StoreResult<Vec<String>> {
        let mut folder = RunFolder::at(path.to_owned());
        let index = match folder.index()? {
            Some(index) => index,
            None => {
                folder = RunFolder::at(real_path(path));
                if self.outbox.append_untracked(&folder, event)? {
                    return Ok(Vec::new());
                }
                self.fetch(&folder).await?
            }
        };
        let AnyIndex::Current(index) = index else {
            let reason =
                "this run has an index of version 1 or 2, which can be read but not added to";
            return Err(Invalid(format!("{reason}: start a new run")).into());
        };
        let mut warnings = Vec::new();
        if let Some(push) = folder.append(&index, event)? {
            self.deliver(&folder, &index, &push, &mut warnings).await;
        }
        Ok(warnings)
    }

    /// The state of the run in the folder at `path`, with what agents have told its tower directly.
    pub async fn state(&self, path: &Path) -> StoreResult<Noted<RunState>> {
        let folder = RunFolder::at(path.to_owned());
        let mut warnings = Vec::new();
        let value = match folder.index()? {
            Some(index) => {
                if let AnyIndex::Current(index) = &index
                    && let Err(error) = self.refresh(&folder, index, &mut warnings).await
                {
                    warnings.push(format!(
                        "this is the folder's record alone; the tower was not read: {error}"
                    ));
                }
                folder.state(index)?
            }
            None => match self.untracked_state(path)? {
                Some(state) => state,
                None => folder.state(self.fetch(&folder).await?)?,
            },
        };
        Ok(Noted { value, warnings })
    }

    /// The state that this machine has of a run, if it has any. It calls no tower.
    pub fn local_state(&self, folder: &RunFolder) -> StoreResult<Option<RunState>> {
        match folder.index()? {
            Some(index) => folder.state(index).map(Some),
            None => self.untracked_state(folder.path()),
        }
    }

    /// The newest change summary of the run in the folder at `path`.
    pub fn change_summary(&self, path: &Path) -> StoreResult<Option<PathBuf>> {
        let folder = RunFolder::at(path.to_owned());
        let (files, state) = (folder.files()?, self.local_state(&folder)?);
        Ok(RunState::change_summary(state.as_ref(), &files).map(|name| path.join(name)))
    }

    fn untracked_state(&self, path: &Path) -> StoreResult<Option<RunState>> {
        Ok(self.outbox.untracked(&real_path(path))?.map(|Untracked { head, lines }| {
            let state = RunState::of_log(&head.index, &Line::join(&lines));
            RunState { tracked: Some(false), ..state }
        }))
    }

    /// The courier, if its tower is the run's.
    fn courier_for(&self, index: &RunIndex) -> Option<&Courier> {
        self.courier.filter(|courier| Some(courier.tower.as_str()) == index.tower())
    }

    /// Writes the record of a run that an agent started on the tower directly.
    async fn fetch(&self, folder: &RunFolder) -> StoreResult<AnyIndex> {
        let path = folder.path();
        if let (Some(courier), Ok(name)) =
            (self.courier, RunName::of_folder(&path.to_string_lossy()))
            && !folder.has_index()
        {
            match courier.remote.runs().run_load(&Which::Name(name), false).await {
                Ok(run) => folder.write_record(run.index, Some(&courier.tower), &run.lines)?,
                Err(StoreError::NotFound(_) | StoreError::MissingTool(_)) => {}
                Err(error) => return Err(error),
            }
        }
        folder.index()?.ok_or_else(|| {
            StoreError::NotFound(format!(
                "{} is not a run's folder: it has no run-index.json, and no untracked run waits for it",
                path.display()
            ))
        })
    }

    /// Brings into the folder what the tower was told directly.
    async fn refresh(
        &self,
        folder: &RunFolder,
        index: &RunIndex,
        warnings: &mut Vec<String>,
    ) -> StoreResult<()> {
        let Some(courier) = self.courier_for(index) else { return Ok(()) };
        courier.catch_up().await.check(warnings)?;
        match courier.remote.runs().run_load(&Which::Key(index.key()), true).await {
            Ok(run) if !run.lines.is_empty() => folder.merge(&run.lines),
            Ok(_) | Err(StoreError::NotFound(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Gets lines that are in the folder to the run's tower, now or through the outbox.
    async fn deliver(
        &self,
        folder: &RunFolder,
        index: &RunIndex,
        push: &RunPush,
        warnings: &mut Vec<String>,
    ) {
        let Some(tower) = index.tower() else { return };
        let (to, error) = match self.courier_for(index) {
            Some(courier) => {
                let sent = match courier.catch_up().await.check(warnings) {
                    Ok(()) => courier.push(folder, push).await,
                    Err(error) => Err(error),
                };
                let Err(error) = sent else { return };
                (courier.address(), error)
            }
            None => {
                let reason =
                    format!("this run's tower is {tower}, which is not the one in use here");
                (
                    Address { tower: Some(tower.to_owned()), owner: None },
                    StoreError::Unreachable(reason),
                )
            }
        };
        let item = Item::run(&index.context.project_root, &real_path(folder.path()), push);
        let outcome = match item.and_then(|item| self.outbox.add(&to, vec![item.after(&error)])) {
            Ok(()) if self.local => return,
            Ok(()) if is_for_good(&error) => "is set aside (see `autopilot sync --list`)".into(),
            Ok(()) => "waits in the outbox".into(),
            Err(outbox) => format!("goes up on `autopilot sync`; it could not be queued: {outbox}"),
        };
        warnings.push(format!(
            "Control Tower did not get this event: {error}. The run goes on; the event is in its folder and {outcome}"
        ));
    }
}

/// The one spelling of a folder's path that the outbox knows it by.
pub(super) fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
