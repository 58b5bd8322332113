//! `run-index.json`: what a run is. Version 3 is written; versions 1 and 2 are read.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{RunKey, RunName, RunState, Segment, timestamp};
use crate::text::{MAX_MESSAGE_BYTES, MAX_NAME_BYTES, check_size};
use crate::{Invalid, State};

const VERSION: u64 = 3;

/// What a run is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the fields are the index format's own words")]
pub struct RunContext {
    pub run_id: String,
    pub project_slug: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ticket_id: Option<String>,
    pub project_root: String,
    pub branch: String,
    pub task: String,
    pub started_at: String,
}

/// An orchestrator's settings. The keys that the state shows have the right types.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Map<String, Value>")]
#[schemars(inline, with = "Map<String, Value>", description = "")]
pub struct RunConfig(Map<String, Value>);

impl RunConfig {
    /// For a key that the state shows: the type that it must have, and whether `value` has it.
    fn typed(key: &str, value: &Value) -> Option<(&'static str, bool)> {
        match key {
            "externalPlan" => Some(("true or false", value.is_boolean())),
            "maxReviewRounds" => Some(("a number", value.is_number())),
            "mergeBaseSha" | "diffBase" | "effort" | "approvalThreshold" | "budgetThreshold"
            | "mode" | "model" => Some(("a string", value.is_string())),
            _ => None,
        }
    }

    /// The keys that the state shows.
    pub(super) fn shown(&self) -> Map<String, Value> {
        let shown = self.0.iter().filter(|(key, value)| Self::typed(key, value).is_some());
        shown.map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

impl TryFrom<Map<String, Value>> for RunConfig {
    type Error = Invalid;

    fn try_from(config: Map<String, Value>) -> Result<Self, Invalid> {
        for (key, value) in &config {
            if let Some((wanted, false)) = Self::typed(key, value) {
                return Err(Invalid(format!("config.{key} must be {wanted}, or be left out")));
            }
        }
        // A config has the limits of size and nesting that a checkpoint's state has.
        let config =
            State::try_from(config).map_err(|error| Invalid(format!("config: {error}")))?;
        Ok(Self(config.into_fields()))
    }
}

/// What Autopilot adds to an index. Other readers ignore it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tracking {
    /// The run's identity on any tower.
    pub key: RunKey,
    /// The tower that its events go to as they happen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tower: Option<String>,
    /// Whether it began untracked, and got its record afterwards.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub late: bool,
}

/// An index of version 3, whose run's state is in the log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunIndex {
    version: u64,
    /// What the run is about.
    pub context: RunContext,
    /// The orchestrator's settings.
    pub config: RunConfig,
    /// When the run ended. It is a sign for readers; the log decides.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub completed_at: Option<String>,
    /// Absent if another tool started the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub autopilot: Option<Tracking>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl RunIndex {
    /// The run's identity. Another tool's run gets one that follows from what it is.
    pub fn key(&self) -> RunKey {
        self.autopilot.as_ref().map_or_else(
            || {
                let RunContext { run_id, ticket_id, project_root, started_at, .. } = &self.context;
                let ticket = ticket_id.as_deref().unwrap_or_default();
                RunKey::derive(
                    format!("{project_root}\0{ticket}\0{run_id}\0{started_at}").as_bytes(),
                )
            },
            |tracking| tracking.key,
        )
    }

    /// The name that its context gives it, for a run whose folder is not in the usual layout.
    pub fn name(&self) -> Result<RunName, Invalid> {
        let RunContext { project_slug, ticket_id, run_id, .. } = &self.context;
        Ok(RunName {
            project_slug: Segment::new("projectSlug", project_slug)?,
            ticket_id: Segment::new("ticketId", ticket_id.as_deref().unwrap_or("no-ticket"))?,
            run_id: Segment::new("runId", run_id)?,
        })
    }

    /// The tower that the run's events go to as they happen.
    pub fn tower(&self) -> Option<&str> {
        self.autopilot.as_ref()?.tower.as_deref()
    }

    /// Refuses an index that was sent by another machine and is too new or too large.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.version != VERSION {
            return Err(unknown_version(self.version));
        }
        check_size("a branch", &self.context.branch, MAX_NAME_BYTES)?;
        check_size("a task", &self.context.task, MAX_MESSAGE_BYTES)?;
        check_size("projectRoot", &self.context.project_root, 4 * MAX_NAME_BYTES)
    }
}

fn unknown_version(version: impl std::fmt::Display) -> Invalid {
    Invalid(format!(
        "the index has version {version}, and this autopilot reads 1 to {VERSION}: upgrade autopilot"
    ))
}

/// An index of any version.
#[derive(Debug)]
pub enum AnyIndex {
    /// Version 3.
    Current(Box<RunIndex>),
    /// Version 1 or 2, which holds the state itself and has no log.
    Older(Box<RunState>),
}

impl AnyIndex {
    /// Reads `run-index.json` or `status.json`.
    pub fn parse(text: &str) -> Result<Self, serde_json::Error> {
        let current = match serde_json::from_str::<Box<RunIndex>>(text) {
            Ok(index) if index.version == VERSION => return Ok(Self::Current(index)),
            other => other,
        };
        let mut flat: Map<String, Value> = serde_json::from_str(text)?;
        match flat.shift_remove("version") {
            None => {
                if let Some(decisions) = flat.shift_remove("phaseDecision") {
                    flat.insert("phaseDecisions".into(), decisions);
                }
            }
            Some(version) if version == 2 => {
                let context = flat.shift_remove("context").unwrap_or_default();
                let mut config = flat.shift_remove("config").unwrap_or_default();
                drop_nulls(&mut config);
                flat.extend(Map::deserialize(context)?);
                flat.extend(RunConfig::deserialize(config)?.shown());
            }
            Some(version) if version == VERSION => return current.map(Self::Current),
            Some(version) => return Err(serde::de::Error::custom(unknown_version(version))),
        }
        let mut flat = Value::Object(flat);
        drop_nulls(&mut flat);
        serde_json::from_value(flat).map(Self::Older)
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// A run that is about to start.
#[derive(Debug, Clone)]
pub struct NewRun {
    /// The project's folder name under the base.
    pub project_slug: Segment,
    /// The ticket's.
    pub ticket_id: Segment,
    /// The project's root on the caller's machine.
    pub project_root: String,
    /// Its git branch.
    pub branch: String,
    /// What the run is to do.
    pub task: String,
    /// The orchestrator's settings.
    pub config: RunConfig,
    /// The one reading of the clock that gives both the id and `startedAt`.
    pub now: Timestamp,
}

impl NewRun {
    /// The names that the run may take, best first. It takes the first that is free.
    pub fn names(&self, tracked: bool) -> impl Iterator<Item = RunName> {
        (1..).map(move |attempt| RunName {
            project_slug: self.project_slug.clone(),
            ticket_id: self.ticket_id.clone(),
            run_id: Segment::run_id(self.now, attempt, tracked),
        })
    }

    /// The index of the run under `name`.
    pub fn index(&self, name: &RunName, tracking: Tracking) -> RunIndex {
        RunIndex {
            version: VERSION,
            context: RunContext {
                run_id: name.run_id.to_string(),
                project_slug: name.project_slug.to_string(),
                ticket_id: Some(name.ticket_id.to_string()),
                project_root: self.project_root.clone(),
                branch: self.branch.clone(),
                task: self.task.clone(),
                started_at: timestamp(self.now),
            },
            config: self.config.clone(),
            completed_at: None,
            autopilot: Some(tracking),
            others: Map::new(),
        }
    }

    /// Refuses a run that could not be stored.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.task.trim().is_empty() {
            return Err(Invalid("a run needs a task that says what it is to do".into()));
        }
        let tracking = Tracking { key: RunKey::generate(), tower: None, late: false };
        self.names(true).take(1).try_for_each(|name| self.index(&name, tracking.clone()).check())
    }
}
