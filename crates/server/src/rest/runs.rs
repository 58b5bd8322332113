//! Orchestrated runs.

use autopilot_core::Page;
use autopilot_core::run::{RunKey, RunSummary};
use axum::Json;
use axum::extract::State;

use crate::queries::{self, Run, RunFilter};
use crate::{Access, ApiResult, Caller, PathArgs, QueryArgs, Route, Scope, Tower};

pub(super) fn routes() -> Vec<Route<Tower>> {
    let read = Access::Scope(Scope::StateRead);
    vec![
        Route::get("/api/runs", read, list)
            .summary("List runs, newest first")
            .query::<RunFilter>()
            .reply::<Page<RunSummary>>(),
        Route::get("/api/runs/{key}", read, show)
            .summary("Get a run, with its phases, reviewers and artifacts")
            .reply::<Run>(),
    ]
}

async fn list(
    State(tower): State<Tower>,
    caller: Caller,
    QueryArgs(filter): QueryArgs<RunFilter>,
) -> ApiResult<Json<Page<RunSummary>>> {
    queries::runs(&tower, &caller, filter).await.map(Json)
}

async fn show(
    State(tower): State<Tower>,
    caller: Caller,
    PathArgs(key): PathArgs<RunKey>,
) -> ApiResult<Json<Run>> {
    queries::run(&tower, &caller, key).await.map(Json)
}
