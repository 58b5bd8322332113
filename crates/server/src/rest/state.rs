//! Projects, checkpoints, the log and costs. They are written through MCP, and only read here.

use autopilot_core::{
    Checkpoint, CheckpointQuery, CostReport, Entry, Lane, Page, Project, ProjectId, ProjectStatus,
    RecordId, Store,
};
use axum::Json;
use axum::extract::State;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::queries::{self, CostFilter, LogFilter, Paging, ProjectSummary};
use crate::{Access, ApiError, ApiResult, Caller, PathArgs, QueryArgs, Route, Scope, Tower};

const MAX_LANES: usize = 200;

const READ: Access = Access::Scope(Scope::StateRead);

pub(super) fn routes() -> Vec<Route<Tower>> {
    vec![
        Route::get("/api/projects", READ, projects)
            .summary("List the projects by name, each at a glance")
            .query::<Paging>()
            .reply::<Page<ProjectSummary>>(),
        Route::get("/api/projects/{id}", READ, project).summary("Get a project").reply::<Project>(),
        Route::get("/api/projects/{id}/status", READ, status)
            .summary(
                "Get a project's tasks, and the checkpoint and flight that the caller would resume",
            )
            .query::<InLane>()
            .reply::<ProjectStatus>(),
        Route::get("/api/projects/{id}/lanes", READ, lanes)
            .summary("Get each user's latest checkpoint in each lane, for the 200 most recent")
            .reply::<Page<Checkpoint>>(),
        Route::get("/api/projects/{id}/checkpoints", READ, checkpoints)
            .summary("List a project's checkpoints, newest first")
            .query::<Paging>()
            .reply::<Page<Checkpoint>>(),
        Route::get("/api/projects/{id}/checkpoints/{checkpoint}", READ, checkpoint)
            .summary("Get a checkpoint")
            .reply::<Checkpoint>(),
        Route::get("/api/projects/{id}/log", READ, log)
            .summary("List a project's progress and activity, newest first")
            .query::<LogFilter>()
            .reply::<Page<Entry>>(),
        Route::get("/api/costs", READ, costs)
            .summary("Report tokens and money")
            .query::<CostFilter>()
            .reply::<CostReport>(),
    ]
}

async fn projects(
    State(tower): State<Tower>,
    caller: Caller,
    QueryArgs(paging): QueryArgs<Paging>,
) -> ApiResult<Json<Page<ProjectSummary>>> {
    queries::projects(&tower, &caller, &paging.page()?).await.map(Json)
}

async fn project(
    State(tower): State<Tower>,
    caller: Caller,
    PathArgs(id): PathArgs<ProjectId>,
) -> ApiResult<Json<Project>> {
    Ok(Json(tower.store(&caller).project(id).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct InLane {
    /// The lane to resume in.
    lane: Option<Lane>,
}

async fn status(
    State(tower): State<Tower>,
    caller: Caller,
    PathArgs(id): PathArgs<ProjectId>,
    QueryArgs(InLane { lane }): QueryArgs<InLane>,
) -> ApiResult<Json<ProjectStatus>> {
    Ok(Json(tower.store(&caller).project_status(id, lane.as_ref()).await?))
}

async fn lanes(
    State(tower): State<Tower>,
    caller: Caller,
    PathArgs(id): PathArgs<ProjectId>,
) -> ApiResult<Json<Page<Checkpoint>>> {
    Ok(Json(Page { items: tower.store(&caller).lanes(id, MAX_LANES).await?, next_cursor: None }))
}

async fn checkpoints(
    State(tower): State<Tower>,
    caller: Caller,
    PathArgs(id): PathArgs<ProjectId>,
    QueryArgs(paging): QueryArgs<Paging>,
) -> ApiResult<Json<Page<Checkpoint>>> {
    Ok(Json(tower.store(&caller).checkpoint_list(id, &paging.page()?).await?))
}

async fn checkpoint(
    State(tower): State<Tower>,
    caller: Caller,
    PathArgs((project, id)): PathArgs<(ProjectId, RecordId)>,
) -> ApiResult<Json<Checkpoint>> {
    let found = tower.store(&caller).checkpoint_load(project, &CheckpointQuery::Id(id)).await?;
    found.map(Json).ok_or_else(|| ApiError::not_found(format!("no checkpoint `{id}`")))
}

async fn log(
    State(tower): State<Tower>,
    caller: Caller,
    PathArgs(id): PathArgs<ProjectId>,
    QueryArgs(filter): QueryArgs<LogFilter>,
) -> ApiResult<Json<Page<Entry>>> {
    queries::log(&tower, &caller, id, filter).await.map(Json)
}

async fn costs(
    State(tower): State<Tower>,
    caller: Caller,
    QueryArgs(filter): QueryArgs<CostFilter>,
) -> ApiResult<Json<CostReport>> {
    queries::costs(&tower, &caller, filter).await.map(Json)
}
