//! The questions about flight state that REST and pages ask, with the filters that a query string gives.

use std::collections::HashMap;

use autopilot_core::run::{
    Line, RunKey, RunQuery, RunState, RunStatus, RunStore, RunSummary, Which,
};
use autopilot_core::{
    Checkpoint, CostQuery, CostReport, Cursor, Entry, GroupBy, Invalid, LogQuery, Page, PageQuery,
    Project, ProjectId, Store, Totals, time,
};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ApiError, ApiResult, Caller, Tower};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

/// Which page of a listing that has no filters.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Paging {
    /// The most items to give: 1 to 1000, and 100 by default.
    pub(crate) limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub(crate) cursor: Option<Cursor>,
}

impl Paging {
    pub(crate) fn page(self) -> ApiResult<PageQuery> {
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=MAX_LIMIT => Ok(PageQuery { limit, cursor: self.cursor }),
            _ => Err(ApiError::bad_request(format!(
                "`limit` is from 1 to {MAX_LIMIT}: follow `next_cursor` for more"
            ))),
        }
    }
}

/// A project at a glance.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct ProjectSummary {
    #[serde(flatten)]
    pub(crate) project: Project,
    /// Its latest checkpoint, by anyone and in any lane.
    pub(crate) checkpoint: Option<Checkpoint>,
    /// The time of its newest log entry.
    #[schemars(with = "Option<String>")]
    pub(crate) last_activity: Option<Timestamp>,
    /// The users who have a flight open.
    pub(crate) flying: Vec<String>,
    /// How many of its tasks stand as failed.
    pub(crate) failed_tasks: u64,
    /// What it cost today and in the six days before. Over REST, days are those of UTC.
    pub(crate) week: Totals,
}

impl ProjectSummary {
    /// The time of its newest log entry or checkpoint.
    pub(crate) fn last_change(&self) -> Option<Timestamp> {
        self.last_activity.max(self.checkpoint.as_ref().map(|latest| latest.stamp.created_at))
    }
}

/// Every project, ordered by name, and what they cost together in the last seven days of `zone`.
pub(crate) async fn overview(
    tower: &Tower,
    caller: &Caller,
    zone: &TimeZone,
) -> ApiResult<(Vec<ProjectSummary>, Totals)> {
    let store = tower.store(caller);
    // Whole days, as on the page of costs. They are also summed already, where part of one is not.
    let first = zone.to_datetime(time::now()).date().saturating_sub(6.days());
    let week = CostQuery {
        project: None,
        by: GroupBy::Project,
        since: instant(Some(first.to_string()), zone)?,
        until: None,
        mine: false,
        zone: zone.clone(),
    };
    let (all, usage) = tokio::try_join!(store.overview(), store.usage(&week, &[]))?;
    let sum = |usage: &[_]| CostReport::new(usage, &week).priced(tower.prices()).total;
    let total = sum(&usage);
    let mut by_project: HashMap<_, Vec<_>> = HashMap::new();
    usage.into_iter().for_each(|usage| by_project.entry(usage.project).or_default().push(usage));
    let summaries = all.into_iter().map(|overview| ProjectSummary {
        week: sum(&by_project.remove(&overview.project.id).unwrap_or_default()),
        project: overview.project,
        checkpoint: overview.checkpoint,
        last_activity: overview.last_activity,
        flying: overview.flying,
        failed_tasks: overview.failed_tasks,
    });
    Ok((summaries.collect(), total))
}

/// A page of the projects, ordered by name.
pub(crate) async fn projects(
    tower: &Tower,
    caller: &Caller,
    page: &PageQuery,
) -> ApiResult<Page<ProjectSummary>> {
    let (all, _) = overview(tower, caller, &TimeZone::UTC).await?;
    // No project is ever removed, so the last one of a page is always there to go on from.
    let start = page.cursor.as_ref().map_or(Ok(0), |Cursor(last)| {
        let last = all.iter().position(|summary| summary.project.id.to_string() == *last);
        last.map(|last| last + 1).ok_or_else(ApiError::bad_cursor)
    })?;
    let has_more = all.len() - start > page.limit;
    let items: Vec<_> = all.into_iter().skip(start).take(page.limit).collect();
    let last = items.last().filter(|_| has_more);
    Ok(Page { next_cursor: last.map(|last| Cursor(last.project.id.to_string())), items })
}

/// Which log entries to list.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LogFilter {
    /// Only from this time on: an instant, a date, `today`, or an age such as `7d`.
    pub(crate) since: Option<String>,
    /// The zone of a date in `since`, such as `Europe/Paris`. The default is UTC.
    pub(crate) time_zone: Option<String>,
    /// Only entries whose message, phase or task holds this text, in any letter case.
    pub(crate) grep: Option<String>,
    /// The most items to give: 1 to 1000, and 100 by default.
    pub(crate) limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub(crate) cursor: Option<Cursor>,
}

/// A page of a project's log, newest first.
pub(crate) async fn log(
    tower: &Tower,
    caller: &Caller,
    project: ProjectId,
    filter: LogFilter,
) -> ApiResult<Page<Entry>> {
    let LogFilter { since, time_zone, grep, limit, cursor } = filter;
    let query = LogQuery {
        since: instant(since, &zone(time_zone)?)?,
        grep: filled(grep),
        page: Paging { limit, cursor }.page()?,
    };
    Ok(tower.store(caller).log(project, &query).await?)
}

/// Which costs to report, and how.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CostFilter {
    /// Only this project's. The default is every project's.
    pub(crate) project_id: Option<ProjectId>,
    /// What the rows stand for.
    pub(crate) by: GroupBy,
    /// Only from this time on: an instant, a date, `today`, or an age such as `7d`.
    pub(crate) since: Option<String>,
    /// Only before this time.
    pub(crate) until: Option<String>,
    /// The zone that days are counted in, such as `Europe/Paris`. The default is UTC.
    pub(crate) time_zone: Option<String>,
    /// Only the caller's own.
    pub(crate) mine: bool,
}

/// What was spent, priced as far as the tower knows prices.
pub(crate) async fn costs(
    tower: &Tower,
    caller: &Caller,
    filter: CostFilter,
) -> ApiResult<CostReport> {
    let zone = zone(filter.time_zone)?;
    let query = CostQuery {
        project: filter.project_id,
        by: filter.by,
        since: instant(filter.since, &zone)?,
        until: instant(filter.until, &zone)?,
        mine: filter.mine,
        zone,
    };
    Ok(tower.store(caller).cost_report(&query).await?.priced(tower.prices()))
}

/// Which runs to list.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RunFilter {
    /// Only this project's.
    pub(crate) project_id: Option<ProjectId>,
    /// Only those with this status.
    pub(crate) status: Option<RunStatus>,
    /// Only those that wait for a person.
    pub(crate) waiting: bool,
    /// The most items to give: 1 to 1000, and 100 by default.
    pub(crate) limit: Option<usize>,
    /// The `next_cursor` of the page before.
    pub(crate) cursor: Option<Cursor>,
}

/// A page of runs, newest first.
pub(crate) async fn runs(
    tower: &Tower,
    caller: &Caller,
    filter: RunFilter,
) -> ApiResult<Page<RunSummary>> {
    let RunFilter { project_id: project, status, waiting, limit, cursor } = filter;
    let page = Paging { limit, cursor }.page()?;
    Ok(tower
        .runs(caller)
        .run_list(&RunQuery { project, status, waiting, ..RunQuery::all(page) })
        .await?)
}

/// One run, whole.
#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Run {
    #[serde(flatten)]
    pub(crate) summary: RunSummary,
    /// What its events fold into, as `get_run_state` gives it.
    #[schemars(with = "serde_json::Map<String, serde_json::Value>")]
    pub(crate) state: RunState,
    /// Its events, in order.
    pub(crate) lines: Vec<Line>,
}

/// The run with this key.
pub(crate) async fn run(tower: &Tower, caller: &Caller, key: RunKey) -> ApiResult<Run> {
    let stored = tower.runs(caller).run_load(&Which::Key(key), false).await?;
    Ok(Run { state: stored.state(), summary: stored.summary, lines: stored.lines })
}

/// A form sends the fields that were left blank too.
fn filled(field: Option<String>) -> Option<String> {
    field.filter(|text| !text.is_empty())
}

fn zone(name: Option<String>) -> Result<TimeZone, Invalid> {
    filled(name).map_or(Ok(TimeZone::UTC), |name| time::parse_zone(&name))
}

fn instant(text: Option<String>, zone: &TimeZone) -> Result<Option<Timestamp>, Invalid> {
    filled(text).map(|text| time::parse_since(&text, time::now(), zone)).transpose()
}
