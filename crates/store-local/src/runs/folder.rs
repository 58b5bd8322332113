//! One run's folder: its index, its log and its artifacts.

use std::collections::HashSet;
use std::fs::File;
use std::io::{Error, ErrorKind};
use std::path::{Path, PathBuf};

use autopilot_core::run::{
    AnyIndex, Event, Line, Log, Logged, NewRun, RunHead, RunIndex, RunName, RunPush, RunState,
    RunStatus, Seq, Writer,
};
use autopilot_core::{Invalid, NewProject, StoreError, StoreResult, text, time};

use super::log_file::LogFile;
use crate::durable::{self, sync_parent};

const INDEX: &str = "run-index.json";
const OLDEST_INDEX: &str = "status.json";
const LOG: &str = "run-log.jsonl";
const MAX_INDEX_BYTES: u64 = 32 * 1024 * 1024;

/// A run's folder, which may not exist yet.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunFolder(PathBuf);

/// How and when a run ended.
type Ending = Option<(RunStatus, String)>;

fn ending(logged: &Logged<'_>) -> Ending {
    logged.event.ending().map(|status| (status, logged.t.to_string()))
}

impl RunFolder {
    /// The folder at `path`.
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes the folder of a new run. Making it is what claims the name, so no two runs get one.
    pub(super) fn create(base: &Path, run: &NewRun, tracked: bool) -> StoreResult<(Self, RunName)> {
        for name in run.names(tracked) {
            let path = name.folder(base);
            path.parent().map_or(Ok(()), create_folders)?;
            match std::fs::create_dir(&path).and_then(|()| sync_parent(&path)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => {
                    created.map_err(StoreError::io(&path))?;
                    return Ok((Self(path), name));
                }
            }
        }
        Err(Invalid("every name for this run is taken".into()).into())
    }

    pub(crate) fn has_index(&self) -> bool {
        self.0.join(INDEX).exists()
    }

    /// Its index, of any version, if it has one.
    pub fn index(&self) -> StoreResult<Option<AnyIndex>> {
        for path in [INDEX, OLDEST_INDEX].into_iter().map(|name| self.0.join(name)) {
            let bytes = path.metadata().and_then(|file| {
                match file.is_file() && file.len() <= MAX_INDEX_BYTES {
                    true => std::fs::read(&path),
                    false => Err(Error::other("it is not an ordinary file of at most 32 MiB")),
                }
            });
            let bytes = match bytes {
                Err(io) if matches!(io.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                    continue;
                }
                bytes => bytes.map_err(StoreError::io(&path))?,
            };
            return AnyIndex::parse(&text::decode(&bytes)).map(Some).map_err(|error| {
                StoreError::Damaged { path, line: error.line().max(1), reason: error.to_string() }
            });
        }
        Ok(None)
    }

    /// The root of its project, if it has an index that says.
    pub fn project_root(&self) -> Option<String> {
        Some(match self.index().ok()?? {
            AnyIndex::Current(index) => index.context.project_root,
            AnyIndex::Older(state) => state.context.project_root,
        })
    }

    fn write_index(&self, index: &RunIndex) -> StoreResult<()> {
        let json = serde_json::to_string_pretty(index).map_err(|json| Invalid(json.to_string()))?;
        let path = self.0.join(INDEX);
        durable::replace(&path, (json + "\n").as_bytes()).map_err(StoreError::io(&path))
    }

    /// Gives a folder that has no index its record, with `tower` as where later events go.
    pub(crate) fn write_record(
        &self,
        mut index: RunIndex,
        tower: Option<&str>,
        lines: &[Line],
    ) -> StoreResult<()> {
        create_folders(&self.0)?;
        let path = self.0.join(LOG);
        File::options().append(true).create(true).open(&path).map_err(StoreError::io(&path))?;
        let mut log = LogFile::open(path, true)?;
        if self.has_index() {
            return Ok(());
        }
        if let Some(tracking) = &mut index.autopilot {
            tracking.tower = tower.map(str::to_owned);
        }
        index.completed_at = add_missing(&mut log, lines)?.map(|(_, at)| at);
        self.write_index(&index)
    }

    /// Changes the index. The log's lock stands for both files.
    fn update_index(&self, _: &LogFile, change: impl FnOnce(&mut RunIndex)) -> StoreResult<()> {
        let Some(AnyIndex::Current(before)) = self.index()? else { return Ok(()) };
        let mut index = before.clone();
        change(&mut index);
        if index == before { Ok(()) } else { self.write_index(&index) }
    }

    /// Sends the later events of one of our own runs to `tower` as they happen.
    pub(super) fn bind(&self, tower: &str) -> StoreResult<()> {
        self.update_index(&LogFile::open(self.0.join(LOG), true)?, |index| {
            index.autopilot.iter_mut().for_each(|tracking| tracking.tower = Some(tower.to_owned()));
        })
    }

    /// Adds the lines that the log lacks.
    pub(super) fn merge(&self, lines: &[Line]) -> StoreResult<()> {
        let mut log = LogFile::open(self.0.join(LOG), true)?;
        match add_missing(&mut log, lines)? {
            Some((_, at)) => self.update_index(&log, |index| index.completed_at = Some(at)),
            None => Ok(()),
        }
    }

    /// Refuses to register an artifact that isn't there.
    pub(crate) fn check_artifact(&self, event: &Event) -> Result<(), Invalid> {
        match event {
            Event::ArtifactWritten(artifact)
                if !self.0.join(artifact.filename.as_str()).is_file() =>
            {
                Err(Invalid(format!(
                    "there is no file `{}` in {}: write the artifact, then register it",
                    artifact.filename,
                    self.0.display()
                )))
            }
            _ => Ok(()),
        }
    }

    /// Adds an event, and gives what a tower needs of it. A retry of the run's ending adds nothing.
    pub(super) fn append(&self, index: &RunIndex, event: &Event) -> StoreResult<Option<RunPush>> {
        let mut log = LogFile::open(self.0.join(LOG), true)?;
        let tail = log.tail(|last| (Some(last.seq), ending(last)))?;
        let (after, ended) = match tail {
            Some((after, ended)) if ended.is_some() || index.completed_at.is_none() => {
                (after, ended)
            }
            // The log was cut or edited, or is another tool's. It decides, so all of it is read.
            _ => {
                let bytes = log.mend()?;
                let text = text::decode(&bytes);
                let events = Log::new(&text).sorted();
                (events.last().map(|last| last.seq), events.iter().rev().find_map(ending))
            }
        };
        if let Some((status, at)) = ended {
            // The first try may have died between the log and the index.
            self.update_index(&log, |index| index.completed_at = Some(at))?;
            return Ok(event.check_after_end(status).map(|()| None)?);
        }
        self.check_artifact(event)?;
        let now = time::now();
        let lines =
            vec![Line::new(event, after.unwrap_or_default().next(Writer::Folder, now), now)?];
        log.append(&lines)?;
        if event.ending().is_some() {
            let at = autopilot_core::run::timestamp(now);
            self.update_index(&log, |index| index.completed_at = Some(at))?;
        }
        Ok(Some(RunPush { key: index.key(), head: None, after, lines }))
    }

    fn with_log<T>(&self, read: impl FnOnce(&str) -> T) -> StoreResult<T> {
        let bytes = LogFile::open(self.0.join(LOG), false)?.bytes()?;
        Ok(read(&text::decode(&bytes)))
    }

    /// The state that `index` and the log fold into.
    pub(super) fn state(&self, index: AnyIndex) -> StoreResult<RunState> {
        match index {
            AnyIndex::Current(index) => self.with_log(|log| RunState::of_log(&index, log)),
            AnyIndex::Older(state) => Ok(*state),
        }
    }

    /// How many events the log holds.
    pub(super) fn events(&self) -> StoreResult<u64> {
        self.with_log(|log| Log::new(log).count() as u64)
    }

    /// The number of the last line that was written here first.
    pub(super) fn last_own(&self) -> StoreResult<Option<Seq>> {
        self.with_log(|log| {
            Log::new(log)
                .map(|logged| logged.seq)
                .filter(|seq| seq.writer() == Writer::Folder)
                .max()
        })
    }

    /// The whole run, for a tower.
    pub(crate) fn pushes(
        &self,
        project_at: impl FnOnce(&Path) -> NewProject,
    ) -> StoreResult<Vec<RunPush>> {
        let Some(AnyIndex::Current(index)) = self.index()? else {
            return Err(StoreError::NotFound(format!("{} has no index", self.0.display())));
        };
        let name = RunName::of_folder(&self.0.to_string_lossy()).or_else(|_| index.name())?;
        let project = project_at(Path::new(&index.context.project_root));
        let head = RunHead { name, index: *index, project };
        self.with_log(|log| RunPush::whole(head, Log::new(log).sorted().iter().map(Logged::line)))
    }

    /// The names of the files in it.
    pub(super) fn files(&self) -> StoreResult<Vec<String>> {
        let entries = self.0.read_dir().map_err(StoreError::io(&self.0))?.flatten();
        let files = entries.filter(|entry| entry.path().is_file());
        Ok(files.filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }
}

/// Adds those of `lines` that the log lacks, and gives the run's ending if it is among `lines`.
fn add_missing(log: &mut LogFile, lines: &[Line]) -> StoreResult<Ending> {
    let bytes = log.mend()?;
    let text = text::decode(&bytes);
    let present: HashSet<Seq> = Log::new(&text).map(|logged| logged.seq).collect();
    let (mut missing, mut ended) = (Vec::new(), None);
    for line in lines {
        ended = ending(&line.read()?).or(ended);
        if !present.contains(&line.seq) {
            missing.push(line.clone());
        }
    }
    if !missing.is_empty() {
        log.append(&missing)?;
    }
    Ok(ended)
}

/// Makes a folder and those above it, durably.
fn create_folders(path: &Path) -> StoreResult<()> {
    let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    let created = std::fs::create_dir_all(path);
    created
        .and_then(|()| missing.into_iter().try_for_each(sync_parent))
        .map_err(StoreError::io(path))
}
