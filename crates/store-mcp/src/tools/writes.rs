//! The tools that add to the store.

use std::sync::Arc;

use autopilot_core::text::check_name;
use autopilot_core::{
    Checkpoint, CheckpointQuery, CostOrigin, CostRecord, Entry, EntryKind, Invalid, NewProject,
    ProjectId, Receipt, Record, Stamp, State, StoreError, Tokens, time,
};
use jiff::SignedDuration;

use super::reads::project_key;
use super::registry::plain_words;
use super::{Caller, ToolError, ToolResult};
use crate::contract::{
    ActivityLog, CheckpointSave, CostRecordArguments, ExecutionFinish, Flight, InProject,
    MAX_BATCH_RECORDS, Outcome, Outcomes, ProgressUpdate, ProjectRegister, RecordsWrite,
    Registered, Saved, Written,
};
use crate::protocol::Peer;

/// A laptop whose clock is set to the wrong zone can still write. A wrong year can't.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_hours(24);

pub(super) async fn project_register(
    caller: Arc<impl Caller>,
    args: ProjectRegister,
    _: Peer,
) -> ToolResult<Registered> {
    let key = project_key(&*caller, args.path, args.remote)?;
    let own =
        caller.folder().map(|folder| folder.describe()).filter(|own| own.key.path == key.path);
    let (own_name, own_description) = own.map(|own| (own.name, own.description)).unzip();
    let name = args.name.or(own_name).ok_or_else(|| Invalid("a project needs a `name`".into()))?;
    check_name("a project's name", &name)?;
    let project =
        NewProject { key, name, description: args.description.or(own_description.flatten()) };
    Ok(Registered { project_id: caller.store().project_register(&project).await? })
}

pub(super) async fn execution_start(
    caller: Arc<impl Caller>,
    args: InProject,
    _: Peer,
) -> ToolResult<Flight> {
    let project = caller.project_to_write(args.project_id).await?;
    let execution = caller.store().execution_start(project).await?;
    Ok(Flight { execution_id: execution.id, started_at: Some(execution.started_at) })
}

pub(super) async fn execution_finish(
    caller: Arc<impl Caller>,
    args: ExecutionFinish,
    _: Peer,
) -> ToolResult<Flight> {
    let execution_id = match args.execution_id {
        Some(execution) => execution,
        None => {
            let none_open = || StoreError::NotFound("no flight is open".into());
            let project = caller.project_to_read(args.project_id).await?.ok_or_else(none_open)?;
            caller.store().project_status(project, None).await?.execution.ok_or_else(none_open)?.id
        }
    };
    caller.store().execution_finish(execution_id, args.status).await?;
    Ok(Flight { execution_id, started_at: None })
}

impl From<Receipt> for Written {
    fn from(receipt: Receipt) -> Self {
        Self { id: receipt.id, duplicate: receipt.duplicate, queued: false }
    }
}

async fn write(
    caller: &impl Caller,
    project: Option<ProjectId>,
    mut record: Record,
) -> ToolResult<Written> {
    record.check()?;
    let stamp = record.stamp_mut();
    stamp.lane = caller.lane(stamp.lane.take());
    check_time(caller, project, stamp).await?;
    caller.write(project, record).await
}

/// Refuses a time far ahead, unless a checkpoint is there already and this record only follows it.
async fn check_time(
    caller: &impl Caller,
    project: Option<ProjectId>,
    stamp: &Stamp,
) -> ToolResult<()> {
    let Err(invalid) = stamp.check_past(CLOCK_SLACK) else { return Ok(()) };
    let query = CheckpointQuery::Latest(stamp.lane.clone());
    let latest = match caller.project_to_read(project).await? {
        Some(project) => caller.store().checkpoint_load(project, &query).await?,
        None => None,
    };
    match latest {
        Some(latest) if stamp.created_at <= time::just_after(latest.stamp.created_at) => Ok(()),
        _ => Err(invalid.into()),
    }
}

/// `state` with the phase and task that were given beside it. Those that it has already stand.
fn complete(state: State, phase: Option<String>, task: Option<String>) -> Result<State, Invalid> {
    let given = [("phase", phase), ("task", task)].into_iter();
    let missing: Vec<_> = given
        .filter(|(key, _)| state.text(key).is_none())
        .filter_map(|(key, value)| Some((key.to_owned(), value?.into())))
        .collect();
    if missing.is_empty() {
        return Ok(state);
    }
    let mut fields = state.into_fields();
    fields.extend(missing);
    fields.try_into()
}

pub(super) async fn checkpoint_save(
    caller: Arc<impl Caller>,
    mut args: CheckpointSave,
    _: Peer,
) -> ToolResult<Saved> {
    let checkpoint = Checkpoint {
        stamp: args.stamp(),
        state: complete(args.state, args.phase, args.task)?,
        name: args.name.filter(|name| !name.is_empty()),
        commit: args.commit.or_else(|| caller.folder()?.commit()),
        context_usage_pct: args.context_usage_pct,
        hold: args.hold == Some(true),
    };
    let written = write(&*caller, args.project_id, Record::Checkpoint(checkpoint)).await?;
    Ok(Saved { checkpoint_id: written.id, duplicate: written.duplicate, queued: written.queued })
}

pub(super) async fn progress_update(
    caller: Arc<impl Caller>,
    mut args: ProgressUpdate,
    _: Peer,
) -> ToolResult<Written> {
    let stamp = args.stamp();
    let kind = EntryKind::Progress { phase: args.phase, task: args.task, status: args.status };
    write(&*caller, args.project_id, Record::Entry(Entry { stamp, kind, message: args.message }))
        .await
}

pub(super) async fn activity_log(
    caller: Arc<impl Caller>,
    mut args: ActivityLog,
    _: Peer,
) -> ToolResult<Written> {
    let entry = Entry { stamp: args.stamp(), kind: EntryKind::Activity, message: args.message };
    write(&*caller, args.project_id, Record::Entry(entry)).await
}

pub(super) async fn cost_record(
    caller: Arc<impl Caller>,
    mut args: CostRecordArguments,
    _: Peer,
) -> ToolResult<Written> {
    let mut cost = CostRecord {
        stamp: args.stamp(),
        model: args.model,
        tokens: Tokens {
            input_tokens: args.input_tokens,
            output_tokens: args.output_tokens,
            cache_read_tokens: args.cache_read_tokens.unwrap_or(0),
            cache_write_5m_tokens: args.cache_write_5m_tokens.unwrap_or(0),
            cache_write_1h_tokens: args.cache_write_1h_tokens.unwrap_or(0),
        },
        cost: args.cost,
        phase: args.phase,
        origin: CostOrigin::Reported,
    };
    if cost.cost.is_none() {
        cost = cost.priced(&*caller.prices()?);
    }
    write(&*caller, args.project_id, Record::Cost(cost)).await
}

pub(super) async fn records_write(
    caller: Arc<impl Caller>,
    args: RecordsWrite,
    _: Peer,
) -> ToolResult<Outcomes> {
    if args.records.len() > MAX_BATCH_RECORDS {
        return Err(Invalid(format!(
            "a batch may hold at most {MAX_BATCH_RECORDS} records: split it"
        ))
        .into());
    }
    let project = caller.project_to_write(args.project_id).await?;
    let mut records = Vec::with_capacity(args.records.len());
    let mut faults = Vec::with_capacity(args.records.len());
    for json in &args.records {
        let parsed = serde_json::from_str::<Record>(json.get())
            .map_err(|error| Invalid(plain_words(&error)));
        faults.push(
            parsed
                .map(|mut record| {
                    let stamp = record.stamp_mut();
                    stamp.created_at = time::to_micros(stamp.created_at);
                    records.push(record);
                })
                .err(),
        );
    }
    let mut stored = caller.store().write_all(project, records).await?.into_iter();
    let outcomes = faults
        .into_iter()
        .filter_map(|fault| fault.map(|fault| Err(fault.into())).or_else(|| stored.next()));
    let results = outcomes.map(|outcome| match outcome.map_err(ToolError::from) {
        Ok(receipt) => Outcome::Written(receipt.into()),
        Err(error) => Outcome::Refused { kind: error.kind, error: error.message },
    });
    Ok(Outcomes { results: results.collect() })
}
