//! The run tools' arguments and results.

#![expect(missing_docs, reason = "doc comments here go into every model's context")]

use autopilot_core::run::{
    Artifact, NewRun, Outcome, RunName, RunQuery, RunState, RunStatus, Segment, Which,
    file_timestamp, timestamp,
};
use autopilot_core::text::excerpt;
use autopilot_core::{Cursor, Invalid, PageQuery, ProjectId, time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InitRun {
    pub project_slug: String,
    /// An absolute path
    pub project_root: String,
    pub branch: String,
    pub task: String,
    /// Made up if left out
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket_id: Option<String>,
    /// Default: artifacts.base_dir from the preferences, else ~/.ai
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_dir: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub models: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<Map<String, Value>>,
    /// Check the arguments, and start nothing.
    #[serde(default)]
    #[schemars(skip)]
    pub dry_run: bool,
}

impl InitRun {
    /// The run that these arguments ask for, starting now.
    pub fn new_run(&self) -> Result<NewRun, Invalid> {
        check_absolute("projectRoot", &self.project_root)?;
        let mut config = self.config.clone().unwrap_or_default();
        for (key, value) in [("pipeline", &self.pipeline), ("models", &self.models)] {
            config.extend(value.clone().map(|value| (key.to_owned(), value)));
        }
        let now = time::now();
        let run = NewRun {
            project_slug: Segment::new("projectSlug", &self.project_slug)?,
            ticket_id: Segment::ticket(self.ticket_id.as_deref(), now)?,
            project_root: self.project_root.clone(),
            branch: self.branch.clone(),
            task: self.task.clone(),
            config: config.try_into()?,
            now,
        };
        run.check().map(|()| run)
    }

    /// The base folder as far as the arguments tell, for a server that can't see the caller's machine.
    pub fn named_base(&self) -> String {
        match self.base_dir.as_deref().filter(|base| !base.trim().is_empty()) {
            None => RunName::DEFAULT_BASE.to_owned(),
            Some(base) if check_absolute("baseDir", base).is_ok() => base.to_owned(),
            Some(base) => format!("{}/{base}", self.project_root.trim_end_matches(['/', '\\'])),
        }
    }
}

/// Refuses a path that would depend on a server's working folder. It may be another system's.
pub(super) fn check_absolute(what: &str, path: &str) -> Result<(), Invalid> {
    match path.as_bytes() {
        [b'/', ..] | [b'\\', b'\\', ..] | [b'~'] | [b'~', b'/' | b'\\', ..] => Ok(()),
        [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => Ok(()),
        _ => Err(Invalid(format!("{what} must be an absolute path, not `{}`", excerpt(path)))),
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunStarted {
    pub run_dir: String,
    pub run_id: Segment,
    pub ticket_id: Segment,
    pub timestamp: String,
    pub file_timestamp: String,
    pub tracked: bool,
    pub folder_written: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl RunStarted {
    /// A tracked run whose folder is at `run_dir`.
    pub fn new(run: &NewRun, name: RunName, run_dir: String) -> Self {
        Self {
            run_dir,
            run_id: name.run_id,
            ticket_id: name.ticket_id,
            timestamp: timestamp(run.now),
            file_timestamp: file_timestamp(run.now),
            tracked: true,
            folder_written: true,
            warning: None,
        }
    }

    /// A run whose folder has only been named.
    pub fn unwritten(args: &InitRun, run: &NewRun, name: RunName, warning: &str) -> Self {
        let run_dir = format!("{}/{name}", args.named_base().trim_end_matches(['/', '\\']));
        Self {
            folder_written: false,
            warning: Some(warning.to_owned()),
            ..Self::new(run, name, run_dir)
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct EmitEvent {
    pub(super) run_dir: String,
    /// Its `event` key is the type: phase_decision{phase,run,reason?}, phase_started{phase}, phase_completed{phase,status,data?}, reviewer_dispatched{reviewer}, reviewer_completed{reviewer,status,criticality}, coder_fix_started{iteration}, coder_fix_completed{iteration}, re_review_dispatched{reviewers}, re_review_completed{criticalities}, waiting_for_input{reason}, input_received. Phases: architecture, planning, implementation, review, simplifier, holistic. Each *_completed may add tokens, toolUses, durationMs
    #[schemars(with = "Map<String, Value>")]
    pub(super) event: Box<RawValue>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RegisterArtifact {
    pub(super) run_dir: String,
    /// Checked as an event is, so that a fault gives `success: false`.
    #[serde(flatten)]
    #[schemars(with = "Artifact")]
    pub(super) artifact: Map<String, Value>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct CompleteRun {
    pub(super) run_dir: String,
    pub(super) status: Outcome,
    pub(super) reason: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct GetRunState {
    pub(super) run_dir: String,
}

/// The result of adding to a run.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Recorded {
    pub success: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Recorded {
    pub fn success(warnings: &[String]) -> Self {
        Self { success: true, error: None, warning: one_warning(warnings) }
    }
}

/// All of `warnings` as a result's one `warning`.
pub fn one_warning(warnings: &[String]) -> Option<String> {
    (!warnings.is_empty()).then(|| warnings.join("; "))
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(with = "Map<String, Value>")]
pub(super) struct StateResult {
    #[serde(flatten)]
    pub(super) state: RunState,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) warning: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct RunLoad {
    pub(crate) run: Which,
    #[serde(default)]
    pub(crate) direct_only: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct RunList {
    project_id: Option<ProjectId>,
    status: Option<RunStatus>,
    waiting: bool,
    own_direct: bool,
    limit: Option<usize>,
    cursor: Option<Cursor>,
}

impl From<RunQuery> for RunList {
    fn from(RunQuery { project, status, waiting, own_direct, page }: RunQuery) -> Self {
        Self {
            project_id: project,
            status,
            waiting,
            own_direct,
            limit: Some(page.limit),
            cursor: page.cursor,
        }
    }
}

impl From<RunList> for RunQuery {
    fn from(RunList { project_id, status, waiting, own_direct, limit, cursor }: RunList) -> Self {
        let page = PageQuery { limit: limit.unwrap_or(50), cursor };
        Self { project: project_id, status, waiting, own_direct, page }
    }
}
