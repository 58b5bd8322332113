//! The tools that change nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use autopilot_core::{
    CheckpointQuery, CostQuery, CostReport, Cursor, Entry, Invalid, LogQuery, Page, PageQuery,
    ProjectId, ProjectKey, ProjectStatus, Store, StoreError, StoreResult, time,
};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Caller, Folder, ToolResult};
use crate::contract::{
    ActivityList, CheckpointList, CheckpointLoad, Checkpoints, CostReportArguments, Entries, Found,
    Loaded, Logged, Nothing, ProjectLookup, Projects, Standing, StatusArguments,
};
use crate::protocol::Peer;

const MAX_PAGE: usize = 1000;

/// How long a search goes on past pages with no match. It is well within a client's patience.
const SEARCH_TIME: Duration = Duration::from_secs(1);

/// The key that `path` and `remote` make. What is left out comes from the caller's folder.
pub(super) fn project_key(
    caller: &impl Caller,
    path: Option<String>,
    remote: Option<String>,
) -> Result<ProjectKey, Invalid> {
    // A remote may hold credentials, and they must never be stored.
    let remote = remote
        .map(|remote| ProjectKey::normalize_remote(&remote))
        .filter(|remote| !remote.is_empty());
    let own = caller
        .folder()
        .map(Folder::key)
        .filter(|own| path.as_ref().is_none_or(|path| *path == own.path));
    match (own, path) {
        (Some(own), _) => Ok(ProjectKey { remote: remote.or(own.remote), ..own }),
        (None, Some(path)) if !path.trim().is_empty() => Ok(ProjectKey { path, remote }),
        (None, _) => Err(Invalid("`path` must be the absolute path of the project's root".into())),
    }
}

pub(super) async fn project_lookup(
    caller: Arc<impl Caller>,
    args: ProjectLookup,
    _: Peer,
) -> ToolResult<Found> {
    let key = project_key(&*caller, args.path, args.remote)?;
    Ok(Found { project_id: caller.store().project_lookup(&key).await? })
}

pub(super) async fn project_list(
    caller: Arc<impl Caller>,
    _: Nothing,
    _: Peer,
) -> ToolResult<Projects> {
    Ok(Projects { projects: caller.store().projects().await? })
}

pub(super) async fn checkpoint_load(
    caller: Arc<impl Caller>,
    args: CheckpointLoad,
    _: Peer,
) -> ToolResult<Loaded> {
    let query = args
        .checkpoint_id
        .map_or_else(|| CheckpointQuery::Latest(caller.lane(args.lane)), CheckpointQuery::Id);
    match (caller.project_to_read(args.project_id).await?, args.checkpoint_id) {
        (Some(project), _) => Ok(caller.store().checkpoint_load(project, &query).await?.into()),
        (None, Some(id)) => Err(StoreError::NotFound(format!("no checkpoint `{id}`")).into()),
        (None, None) => Ok(Loaded::default()),
    }
}

/// A limit of 0 asks for as many as a page can hold.
fn page(limit: Option<usize>, default: usize, cursor: Option<Cursor>) -> PageQuery {
    let limit = match limit.unwrap_or(default) {
        0 => MAX_PAGE,
        limit => limit.min(MAX_PAGE),
    };
    PageQuery { limit, cursor: cursor.filter(|cursor| !cursor.0.is_empty()) }
}

fn no_items<T>() -> Page<T> {
    Page { items: Vec::new(), next_cursor: None }
}

pub(super) async fn checkpoint_list(
    caller: Arc<impl Caller>,
    args: CheckpointList,
    _: Peer,
) -> ToolResult<Checkpoints> {
    let page = match caller.project_to_read(args.project_id).await? {
        Some(project) => {
            caller.store().checkpoint_list(project, &page(args.limit, 10, args.cursor)).await?
        }
        None => no_items(),
    };
    Ok(Checkpoints { checkpoints: page.items, next_cursor: page.next_cursor })
}

fn own_zone(caller: &impl Caller) -> Result<TimeZone, Invalid> {
    caller.folder().map_or(Ok(TimeZone::UTC), Folder::zone)
}

fn instant(
    text: Option<String>,
    zone: impl FnOnce() -> Result<TimeZone, Invalid>,
) -> Result<Option<Timestamp>, Invalid> {
    text.map(|text| time::parse_since(&text, time::now(), &zone()?)).transpose()
}

/// The first page that has entries, if it comes soon: a model would take an empty one for the answer.
async fn first_entries(
    store: &dyn Store,
    project: ProjectId,
    mut query: LogQuery,
) -> StoreResult<Page<Entry>> {
    let started = Instant::now();
    loop {
        let page = store.log(project, &query).await?;
        if !page.items.is_empty() || page.next_cursor.is_none() || started.elapsed() > SEARCH_TIME {
            return Ok(page);
        }
        query.page.cursor = page.next_cursor;
    }
}

pub(super) async fn activity_list(
    caller: Arc<impl Caller>,
    args: ActivityList,
    _: Peer,
) -> ToolResult<Entries> {
    let query = LogQuery {
        since: instant(args.since, || own_zone(&*caller))?,
        grep: args.grep,
        page: page(args.limit, 50, args.cursor),
    };
    let page = match caller.project_to_read(args.project_id).await? {
        Some(project) => first_entries(caller.store(), project, query).await?,
        None => no_items(),
    };
    let entries =
        page.items.into_iter().rev().map(|entry| Logged { at: entry.stamp.created_at, entry });
    Ok(Entries { entries: entries.collect(), next_cursor: page.next_cursor })
}

pub(super) async fn cost_report(
    caller: Arc<impl Caller>,
    args: CostReportArguments,
    _: Peer,
) -> ToolResult<CostReport> {
    let zone = args.time_zone.map_or_else(|| own_zone(&*caller), |name| time::parse_zone(&name))?;
    let mut query = CostQuery {
        project: None,
        by: args.by.unwrap_or_default(),
        since: instant(args.since, || Ok(zone.clone()))?,
        until: instant(args.until, || Ok(zone.clone()))?,
        mine: args.mine == Some(true),
        zone,
    };
    if args.global != Some(true) {
        let Some(project) = caller.project_to_read(args.project_id).await? else {
            return Ok(CostReport::default());
        };
        query.project = Some(project);
    }
    let report = caller.store().cost_report(&query).await?;
    Ok(report.priced(&*caller.prices()?))
}

pub(super) async fn project_status(
    caller: Arc<impl Caller>,
    args: StatusArguments,
    _: Peer,
) -> ToolResult<Standing> {
    let ProjectStatus { checkpoint, execution, tasks, last_activity } =
        match caller.project_to_read(args.project_id).await? {
            Some(project) => {
                caller.store().project_status(project, caller.lane(args.lane).as_ref()).await?
            }
            None => ProjectStatus::default(),
        };
    Ok(Standing { checkpoint: checkpoint.into(), execution, tasks, last_activity })
}
