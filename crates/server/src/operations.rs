//! The routes for load balancers and monitoring.

use std::time::Duration;

use autopilot_core::StoreError;
use axum::Json;
use axum::extract::State;
use axum::response::IntoResponse;
use http::header;
use schemars::JsonSchema;
use serde::Serialize;

use crate::{Access, ApiResult, Route, Routes, Scope, Tower};

/// How long the database may take to answer before the tower calls itself unready.
const READY_WITHIN: Duration = Duration::from_secs(3);

#[derive(Serialize, JsonSchema)]
struct Health {
    /// Always `ok`.
    status: &'static str,
}

const OK: Json<Health> = Json(Health { status: "ok" });

pub(crate) fn routes(tower: &Tower) -> Routes {
    Routes::with_state(
        tower.clone(),
        [
            Route::get("/healthz", Access::Probe, async || OK)
                .summary("Whether the tower is running")
                .reply::<Health>(),
            Route::get("/readyz", Access::Probe, ready)
                .summary("Whether the tower can reach its database")
                .reply::<Health>(),
            Route::get("/metrics", Access::Scope(Scope::MetricsRead), metrics)
                .summary("Metrics for Prometheus"),
        ],
    )
}

async fn ready(State(tower): State<Tower>) -> ApiResult<Json<Health>> {
    match tokio::time::timeout(READY_WITHIN, tower.accounts().revision()).await {
        Ok(Ok(_)) => Ok(OK),
        // Anyone may ask, so the cause, which may name hosts, is left to requests with a token.
        _ => Err(StoreError::Database("the tower can't reach its database".into()).into()),
    }
}

async fn metrics(State(tower): State<Tower>) -> impl IntoResponse {
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(header::CONTENT_TYPE, kind)], tower.metrics().render())
}
