//! The tools' arguments and results, shared by the end that serves them and the end that calls them.
//!
//! A doc comment on an argument goes into every model's context, so only those that need one have one.

use autopilot_core::{
    Checkpoint, Cursor, Entry, Execution, ExecutionId, ExecutionStatus, GroupBy, Lane, Model,
    Money, Project, ProjectId, RecordId, Stamp, State, Status, TaskProgress, time,
};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// The name that `autopilot mcp` and the tower give in a handshake.
pub(crate) const SERVER_NAME: &str = "autopilot";

/// The key in a call's `_meta` by which our client says what it is, and in a result's `_meta`
/// by which our server answers with the [`Identity`].
pub(crate) const META_IDENTITY: &str = "autopilot/identity";

/// The key in a failed result's `_meta` that holds the kind of failure.
pub(crate) const META_ERROR: &str = "autopilot/error";

/// The most records in one `records_write`.
pub(crate) const MAX_BATCH_RECORDS: usize = 1000;

/// What a tower says of itself and of its caller.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The token's user.
    pub user: Option<String>,
    /// The tower's public address.
    pub url: Option<String>,
}

/// Declares a tool's arguments. Those that are `None` are left out.
macro_rules! arguments {
    ($name:ident { $($(#[$required_meta:meta])* $required:ident: $required_type:ty,)* }
     optional { $($(#[$meta:meta])* $field:ident: $type:ty,)* }) => {
        #[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
        pub(crate) struct $name {
            $($(#[$required_meta])* pub(crate) $required: $required_type,)*
            $($(#[$meta])* #[serde(default, skip_serializing_if = "Option::is_none")] pub(crate) $field: Option<$type>,)*
        }
    };
}

/// Declares the arguments of a tool that writes a record: its own, and those that make the stamp.
macro_rules! record_arguments {
    ($name:ident { $($required:tt)* } optional { $($optional:tt)* }) => {
        arguments!($name { $($required)* } optional {
            $($optional)*
            project_id: ProjectId,
            execution_id: ExecutionId,
            lane: Lane,
            /// A new UUID, only to make a retry safe
            id: RecordId,
            #[schemars(with = "Option<String>")]
            created_at: Timestamp,
        });

        impl $name {
            /// The record's stamp, with a new id and the time now unless they were given.
            pub(crate) fn stamp(&mut self) -> Stamp {
                Stamp {
                    id: self.id.unwrap_or_else(RecordId::generate),
                    created_at: self.created_at.map_or_else(time::now, time::to_micros),
                    execution_id: self.execution_id,
                    lane: self.lane.take(),
                    author: None,
                }
            }
        }
    };
}

arguments!(ProjectLookup {} optional {
    /// Absolute path of the project's root
    path: String,
    /// Git remote URL
    remote: String,
});

arguments!(ProjectRegister {} optional {
    name: String,
    path: String,
    description: String,
    remote: String,
});

arguments!(InProject {} optional {
    project_id: ProjectId,
});

arguments!(ExecutionFinish { status: ExecutionStatus, } optional {
    execution_id: ExecutionId,
    project_id: ProjectId,
});

record_arguments!(CheckpointSave {
    /// Keys: phase, task, decisions[], todos[], blockers[], next, and any others
    state: State,
} optional {
    phase: String,
    task: String,
    context_usage_pct: f64,
    name: String,
    /// Pausing mid-phase
    hold: bool,
    commit: String,
});

arguments!(CheckpointLoad {} optional {
    project_id: ProjectId,
    checkpoint_id: RecordId,
    lane: Lane,
});

record_arguments!(ProgressUpdate {
    phase: String,
    task: String,
    #[serde(deserialize_with = "any_spelling")]
    #[schemars(with = "Status")]
    status: Status,
    message: String,
} optional {});

fn any_spelling<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Status, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

record_arguments!(ActivityLog { message: String, } optional {});

record_arguments!(CostRecordArguments {
    model: Model,
    input_tokens: u64,
    output_tokens: u64,
} optional {
    /// USD; leave out to use the model's price
    cost: Money,
    cache_read_tokens: u64,
    cache_write_5m_tokens: u64,
    cache_write_1h_tokens: u64,
    phase: String,
});

arguments!(CheckpointList {} optional {
    project_id: ProjectId,
    limit: usize,
    cursor: Cursor,
});

arguments!(ActivityList {} optional {
    project_id: ProjectId,
    /// Instant, date, or age such as 2h
    since: String,
    grep: String,
    limit: usize,
    cursor: Cursor,
});

arguments!(CostReportArguments {} optional {
    project_id: ProjectId,
    by: GroupBy,
    /// Instant, date, or age such as 7d
    since: String,
    until: String,
    /// IANA name or offset, for days
    time_zone: String,
    /// Only your own records
    mine: bool,
    /// All projects
    global: bool,
});

arguments!(StatusArguments {} optional {
    project_id: ProjectId,
    lane: Lane,
});

arguments!(RecordsWrite {
    /// Each is {"checkpoint":…}, {"entry":…} or {"cost":…}
    #[schemars(with = "Vec<serde_json::Map<String, serde_json::Value>>")]
    records: Vec<Box<RawValue>>,
} optional {
    project_id: ProjectId,
});

arguments!(Nothing {} optional {});

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Found {
    pub(crate) project_id: Option<ProjectId>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Registered {
    pub(crate) project_id: ProjectId,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Projects {
    pub(crate) projects: Vec<Project>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Flight {
    pub(crate) execution_id: ExecutionId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub(crate) started_at: Option<Timestamp>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Saved {
    pub(crate) checkpoint_id: RecordId,
    pub(crate) duplicate: bool,
    /// The tower is down: it waits in the outbox.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) queued: bool,
}

/// What became of a record.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(description = "")]
#[expect(missing_docs, reason = "a field's doc goes into the schema, which a model pays for")]
pub struct Written {
    pub id: RecordId,
    pub duplicate: bool,
    /// The tower is down: it waits in the outbox.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub queued: bool,
}

/// The outcome for one record of a batch.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum Outcome {
    Written(Written),
    Refused { kind: crate::tools::ErrorKind, error: String },
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Outcomes {
    pub(crate) results: Vec<Outcome>,
}

/// A checkpoint, or none. Other servers give only the first three fields.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Loaded {
    state: Option<State>,
    checkpoint_id: Option<RecordId>,
    created_at: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    execution_id: Option<ExecutionId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lane: Option<Lane>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    author: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    context_usage_pct: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hold: Option<bool>,
}

impl From<Option<Checkpoint>> for Loaded {
    fn from(checkpoint: Option<Checkpoint>) -> Self {
        checkpoint.map_or_else(
            Self::default,
            |Checkpoint { stamp, state, name, commit, context_usage_pct, hold }| Self {
                state: Some(state),
                checkpoint_id: Some(stamp.id),
                created_at: Some(stamp.created_at.to_string()),
                execution_id: stamp.execution_id,
                lane: stamp.lane,
                author: stamp.author,
                name,
                commit,
                context_usage_pct,
                hold: hold.then_some(true),
            },
        )
    }
}

impl From<Loaded> for Option<Checkpoint> {
    fn from(loaded: Loaded) -> Self {
        let state = loaded.state?;
        // Other servers may write a time without its offset.
        let created_at =
            loaded.created_at.and_then(|text| time::parse_time(&text, &jiff::tz::TimeZone::UTC));
        let stamp = Stamp {
            id: loaded.checkpoint_id.unwrap_or_else(|| {
                RecordId::derive(crate::protocol::message::raw(&state).get().as_bytes())
            }),
            created_at: created_at.unwrap_or_default(),
            execution_id: loaded.execution_id,
            lane: loaded.lane,
            author: loaded.author,
        };
        let Loaded { name, commit, context_usage_pct, hold, .. } = loaded;
        Some(Checkpoint { stamp, state, name, commit, context_usage_pct, hold: hold == Some(true) })
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Checkpoints {
    pub(crate) checkpoints: Vec<Checkpoint>,
    pub(crate) next_cursor: Option<Cursor>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Logged {
    #[schemars(with = "String")]
    pub(crate) at: Timestamp,
    #[serde(flatten)]
    pub(crate) entry: Entry,
}

/// A page of the log, oldest first. The cursor leads to older entries.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Entries {
    pub(crate) entries: Vec<Logged>,
    pub(crate) next_cursor: Option<Cursor>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Standing {
    #[serde(flatten)]
    pub(crate) checkpoint: Loaded,
    pub(crate) execution: Option<Execution>,
    #[serde(default)]
    pub(crate) tasks: Vec<TaskProgress>,
    #[schemars(with = "Option<String>")]
    pub(crate) last_activity: Option<Timestamp>,
}
