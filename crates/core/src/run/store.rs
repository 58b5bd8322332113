//! How a tower keeps runs.

use async_trait::async_trait;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Line, RunIndex, RunName, RunState, RunStatus, Seq, WaitReason};
use crate::{NewProject, Page, PageQuery, ProjectId, StoreResult, uuid_id};

uuid_id!(
    /// Names a run on any tower. Its folder's name can't: two machines may give the same.
    RunKey,
    "a run"
);

/// A tower's runs, as one caller sees them. Anyone may read a run; only who started it may add to it.
#[async_trait]
pub trait RunStore: Send + Sync {
    /// Stores lines that a run's folder has, each once however often it is sent.
    async fn run_push(&self, push: &RunPush) -> StoreResult<Pushed>;

    /// A run with its lines. With `direct_only`, just those that the tower itself wrote.
    async fn run_load(&self, run: &Which, direct_only: bool) -> StoreResult<StoredRun>;

    /// A page of runs, newest first.
    async fn run_list(&self, query: &RunQuery) -> StoreResult<Page<RunSummary>>;
}

/// Which run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Which {
    /// This one.
    Key(RunKey),
    /// The caller's newest of this name, else anyone's.
    Name(RunName),
}

/// What a tower needs to know of a run before its first line.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunHead {
    /// Its folder's name.
    pub name: RunName,
    /// Its index.
    pub index: RunIndex,
    /// Its project, which is registered if need be.
    pub project: NewProject,
}

/// Lines that follow one another in a run's folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunPush {
    /// The run.
    pub key: RunKey,
    /// Given with the run's first lines.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head: Option<Box<RunHead>>,
    /// The line before these, unless they are the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Seq>,
    /// The lines.
    pub lines: Vec<Line>,
}

impl RunPush {
    /// A push stops taking lines once they hold this many bytes.
    const FULL_BYTES: usize = 512 * 1024;

    /// A whole run, in pushes that each fit in one request.
    pub fn whole(head: RunHead, lines: impl IntoIterator<Item = Line>) -> Vec<Self> {
        let key = head.index.key();
        let mut pushes = Vec::new();
        let mut push = Self { key, head: Some(Box::new(head)), after: None, lines: Vec::new() };
        let mut bytes = 0;
        for line in lines {
            if bytes >= Self::FULL_BYTES {
                let next = Self { key, head: None, after: push.last(), lines: Vec::new() };
                pushes.push(std::mem::replace(&mut push, next));
                bytes = 0;
            }
            bytes += line.text.len();
            push.lines.push(line);
        }
        pushes.push(push);
        pushes
    }

    /// The number of its last line.
    pub fn last(&self) -> Option<Seq> {
        self.lines.last().map(|line| line.seq)
    }
}

/// What became of a [`RunPush`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Pushed {
    /// How many of the lines were new.
    pub stored: usize,
    /// The tower lacks the run or the line before, and stored nothing: send the run from its start.
    pub gap: bool,
}

/// A run as a tower holds it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoredRun {
    /// Its entry in listings.
    pub summary: RunSummary,
    /// Its index.
    pub index: RunIndex,
    /// Its lines, in order.
    pub lines: Vec<Line>,
}

impl StoredRun {
    /// The state that its lines fold into.
    pub fn state(&self) -> RunState {
        RunState::fold(&self.index, self.lines.iter().filter_map(|line| line.read().ok()))
    }
}

/// A run in a tower's listing. Making one reads no events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    /// Its identity.
    pub key: RunKey,
    /// Its folder's name.
    #[serde(flatten)]
    pub name: RunName,
    /// Its project, unless an agent started it directly in a folder that the tower doesn't know.
    pub project_id: Option<ProjectId>,
    /// The project's root on the machine that it runs on.
    pub project_root: String,
    /// Who started it.
    pub user: String,
    /// Its git branch.
    pub branch: String,
    /// The start of its task.
    pub task: String,
    /// Where it stands.
    pub status: RunStatus,
    /// The phase that it entered last.
    pub phase: Option<String>,
    /// Why it waits for a person, if it does.
    pub waiting_for_input: Option<WaitReason>,
    /// Whether it began untracked, and was synced afterwards.
    pub late: bool,
    /// Whether an agent has written to it on the tower directly, so that its folder may be behind.
    pub direct: bool,
    /// How many events it has.
    pub events: u64,
    /// When it started.
    #[schemars(with = "String")]
    pub started_at: Timestamp,
    /// The time of its latest event, which is its end if it has ended.
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
}

/// Which runs to list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RunQuery {
    /// Only this project's.
    pub project: Option<ProjectId>,
    /// Only those with this status.
    pub status: Option<RunStatus>,
    /// Only those that wait for a person.
    pub waiting: bool,
    /// Only the caller's own that are [`RunSummary::direct`].
    pub own_direct: bool,
    /// Which page.
    pub page: PageQuery,
}

impl RunQuery {
    /// A page of all runs.
    pub fn all(page: PageQuery) -> Self {
        Self { project: None, status: None, waiting: false, own_direct: false, page }
    }
}
