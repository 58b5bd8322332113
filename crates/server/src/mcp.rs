//! The flight state tools, over Streamable HTTP.

use std::borrow::Cow;
use std::sync::Arc;

use autopilot_core::{Prices, Store};
use autopilot_store_local::sql::SqlStore;
use autopilot_store_mcp::tools::{self, Effect, ErrorKind, ToolError, ToolResult, Tools};
use autopilot_store_mcp::{Identity, protocol};
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use bytes::Bytes;
use http::Request;
use http::request::Parts;

use crate::{Access, Caller, Route, Routes, Scope, Tower};

fn tools() -> Tools<TowerCaller> {
    tools::state().with(crate::runs::tools())
}

/// The name of every tool at `/mcp`, those that `tools/list` leaves out included.
pub fn tool_names() -> Vec<&'static str> {
    tools().names().collect()
}

pub(crate) fn routes(tower: &Tower) -> Routes {
    let access = || Access::AnyOf(&[Scope::StateRead, Scope::StateWrite]);
    Routes::with_state(
        (tower.clone(), Arc::new(tools())),
        [
            Route::post("/mcp", access(), serve)
                .summary("Call the MCP tools")
                .body_limit(protocol::MAX_MESSAGE_BYTES),
            Route::get("/mcp", access(), serve)
                .summary("Always 405: the tools send no notifications"),
            Route::delete("/mcp", access(), serve)
                .summary("Always 405: there is no session to end"),
        ],
    )
}

async fn serve(
    State((tower, tools)): State<(Tower, Arc<Tools<TowerCaller>>)>,
    caller: Caller,
    head: Parts,
    body: Bytes,
) -> Response {
    let caller = TowerCaller {
        store: tower.store(&caller),
        base_url: tower.base_url(&head.headers),
        tower,
        caller,
    };
    protocol::http::serve(tools.serve(caller), Request::from_parts(head, body)).await.map(Body::new)
}

/// The sender of one request.
pub(crate) struct TowerCaller {
    pub(crate) tower: Tower,
    pub(crate) caller: Caller,
    store: SqlStore,
    base_url: String,
}

impl tools::Caller for TowerCaller {
    fn store(&self) -> &dyn Store {
        &self.store
    }

    fn prices(&self) -> ToolResult<Cow<'_, Prices>> {
        Ok(Cow::Borrowed(self.tower.prices()))
    }

    fn allow(&self, effect: Effect) -> ToolResult<()> {
        let scope = match effect {
            Effect::Reads => Scope::StateRead,
            Effect::Writes => Scope::StateWrite,
        };
        self.caller.require(scope).map_err(|refusal| ToolError::new(ErrorKind::Forbidden, refusal))
    }

    /// The reply's status is 200 whatever a tool did, so nothing else would log this.
    fn explain(&self, error: ToolError) -> ToolError {
        if matches!(error.kind, ErrorKind::Database | ErrorKind::Failed) {
            tracing::error!(error = error.message, "a tool failed");
        }
        error
    }

    fn identity(&self) -> Identity {
        Identity { user: Some(self.caller.name().to_string()), url: Some(self.base_url.clone()) }
    }
}
