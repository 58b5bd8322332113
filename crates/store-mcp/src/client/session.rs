//! A conversation with one server: the handshake, if it needs one, and then calls.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use autopilot_core::text::{excerpt, shorten};
use autopilot_core::{Endpoint, ExecutionId, StoreError, StoreResult, revision};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::http::{HttpLink, Route};
use super::memory::Memory;
use super::reply::Reply;
use super::stdio::Program;
use crate::HttpClientError;
use crate::contract::{Flight, META_ERROR, META_IDENTITY, SERVER_NAME};
use crate::protocol::message::{self, META_CAPABILITIES, META_REVISION, Message, raw};
use crate::protocol::{NEWEST_HANDSHAKE, RpcError, STATELESS};

/// The most pages of tools that are read, since a faulty server may never give a last one.
const MAX_PAGES: usize = 100;

/// Why an exchange failed.
#[derive(Debug)]
pub(super) enum Failure {
    /// The server did nothing, and may accept the same call after a new handshake.
    Stale(StoreError),
    /// The server answered with an error of the protocol.
    Rpc(RpcError),
    Final(StoreError),
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self::Final(error)
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Stale(error) | Failure::Final(error) => error,
            Failure::Rpc(error) => {
                Self::Protocol(format!("the server answered: {}", shorten(&error.message, 500)))
            }
        }
    }
}

/// The way to a server, before any session.
pub(super) enum Link {
    Http(HttpLink),
    Stdio(Box<parking_lot::Mutex<tokio::process::Command>>),
}

impl Link {
    pub(super) fn new(endpoint: &Endpoint) -> Result<Self, HttpClientError> {
        Ok(match endpoint {
            Endpoint::Http { url, headers } => Self::Http(HttpLink::new(url, headers)?),
            Endpoint::Stdio { command, args, env, cwd } => {
                Self::Stdio(Box::new(Program::command(command, args, env, cwd).into()))
            }
        })
    }

    /// A session with a server that is taken to be ours.
    pub(super) fn without_handshake(&self) -> Option<Session> {
        let Self::Http(link) = self else { return None };
        Some(Session { revision: Some(STATELESS.into()), ..Session::new(Wire::Http(link.clone())) })
    }

    /// Starts a session with whatever server is there.
    pub(super) async fn greet(&self) -> StoreResult<Session> {
        let mut session = Session::new(match self {
            Self::Http(link) => Wire::Http(link.clone()),
            Self::Stdio(command) => {
                Wire::Stdio(Box::new(Program::start(&mut command.lock())?.into()))
            }
        });
        match session.initialize().await {
            Ok((result, id)) => {
                let result: Value = serde_json::from_str(result.get()).unwrap_or_default();
                if result["capabilities"]["experimental"].get(SERVER_NAME).is_some() {
                    return Ok(Session { revision: Some(STATELESS.into()), ..session });
                }
                session.id = id;
                session.revision = Some(agreed_revision(&result)?.into());
                session.notify("notifications/initialized").await?;
            }
            // A server of the stateless revision alone has no handshake.
            Err(Failure::Rpc(RpcError {
                code: RpcError::METHOD_NOT_FOUND | RpcError::UNSUPPORTED_REVISION,
                ..
            })) => {
                session.revision = Some(STATELESS.into());
            }
            Err(failure) => return Err(failure.into()),
        }
        session.tools = Some(session.list_tools().await?);
        Ok(session)
    }
}

/// The revision that the result of `initialize` names, if this client speaks it.
fn agreed_revision(result: &Value) -> StoreResult<&str> {
    match result["protocolVersion"].as_str().unwrap_or(NEWEST_HANDSHAKE) {
        known if revision::HANDSHAKES.contains(&known) => Ok(known),
        other => Err(StoreError::Protocol(format!(
            "the server speaks MCP revision `{}`, which this Autopilot doesn't: upgrade the older of the two",
            excerpt(other)
        ))),
    }
}

enum Wire {
    Http(HttpLink),
    Stdio(Box<tokio::sync::Mutex<Program>>),
}

/// The arguments that one of another server's tools takes.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Inputs {
    properties: Map<String, Value>,
    required: Vec<String>,
}

pub(super) struct Session {
    wire: Wire,
    revision: Option<String>,
    id: Option<String>,
    next_request: AtomicU64,
    /// The server's tools, unless it is ours.
    tools: Option<HashMap<String, Inputs>>,
    /// The flight that each project's records are filed under, on a server that isn't ours.
    flights: parking_lot::Mutex<HashMap<String, ExecutionId>>,
}

impl Session {
    fn new(wire: Wire) -> Self {
        Self {
            wire,
            revision: None,
            id: None,
            next_request: AtomicU64::new(1),
            tools: None,
            flights: parking_lot::Mutex::default(),
        }
    }

    pub(super) fn is_ours(&self) -> bool {
        self.tools.is_none()
    }

    fn route<'a>(&'a self, method: &'a str, tool: Option<&'a str>) -> Route<'a> {
        Route { revision: self.revision.as_deref(), session: self.id.as_deref(), method, tool }
    }

    /// The `_meta` of a request.
    fn meta(&self) -> Value {
        match self.revision.as_deref() {
            Some(STATELESS) => {
                json!({ META_REVISION: STATELESS, META_CAPABILITIES: {}, META_IDENTITY: true })
            }
            _ => json!({}),
        }
    }

    /// A request's result, and the session id that came with it.
    async fn exchange(
        &self,
        method: &'static str,
        tool: Option<&str>,
        params: &(impl Serialize + Sync),
    ) -> Result<(Box<RawValue>, Option<String>), Failure> {
        let id = self.next_request.fetch_add(1, Ordering::Relaxed);
        let request = message::request(id, method, params);
        let (response, session) = match &self.wire {
            Wire::Http(link) => link.request(self.route(method, tool), id, request).await?,
            Wire::Stdio(program) => (program.lock().await.request(id, request).await?, None),
        };
        match response {
            Message { error: Some(error), .. } => Err(Failure::Rpc(error)),
            Message { result, .. } => Ok((result.unwrap_or_default(), session)),
        }
    }

    /// Offers the newest revision, and then an older one if the server refuses it and names that.
    async fn initialize(&self) -> Result<(Box<RawValue>, Option<String>), Failure> {
        let mut offer = NEWEST_HANDSHAKE;
        loop {
            let hello = json!({
                "protocolVersion": offer,
                "capabilities": {},
                "clientInfo": { "name": SERVER_NAME, "version": env!("CARGO_PKG_VERSION") },
            });
            let outcome = self.exchange("initialize", None, &hello).await;
            let Err(Failure::Rpc(RpcError { data: Some(data), .. })) = &outcome else {
                return outcome;
            };
            match revision::next_offer(offer, &serde_json::from_str(data.get()).unwrap_or_default())
            {
                Some(older) => offer = older,
                None => return outcome,
            }
        }
    }

    /// Lets the server drop the session, or lets its program end by itself.
    pub(super) async fn close(self) {
        match self.wire {
            Wire::Http(_) if self.id.is_none() => {}
            Wire::Http(ref link) => link.end_session(self.route("", None)).await,
            Wire::Stdio(program) => program.into_inner().close().await,
        }
    }

    async fn notify(&self, method: &'static str) -> Result<(), Failure> {
        let notification = message::notification(method, &json!({}));
        match &self.wire {
            Wire::Http(link) => link.post(self.route(method, None), notification).await.map(drop),
            Wire::Stdio(program) => program.lock().await.send(notification).await,
        }
    }

    async fn list_tools(&self) -> StoreResult<HashMap<String, Inputs>> {
        let mut tools = HashMap::new();
        let mut params = json!({ "_meta": self.meta() });
        for _ in 0..MAX_PAGES {
            let page = match self.exchange("tools/list", None, &params).await {
                Err(Failure::Rpc(RpcError { code: RpcError::METHOD_NOT_FOUND, .. })) => break,
                page => page?.0,
            };
            let page: Value = serde_json::from_str(page.get()).unwrap_or_default();
            tools.extend(page["tools"].as_array().into_iter().flatten().filter_map(|tool| {
                Some((
                    tool["name"].as_str()?.to_owned(),
                    Inputs::deserialize(&tool["inputSchema"]).unwrap_or_default(),
                ))
            }));
            match &page["nextCursor"] {
                Value::String(cursor) if params["cursor"] != **cursor => {
                    params["cursor"] = cursor.as_str().into()
                }
                _ => break,
            }
        }
        Ok(tools)
    }

    /// Calls a tool, and gives its structured result.
    pub(super) async fn call(
        &self,
        tool: &str,
        arguments: &RawValue,
        memory: &Memory,
    ) -> Result<Box<RawValue>, Failure> {
        let Some(tools) = &self.tools else { return self.call_ours(tool, arguments, memory).await };
        let inputs = tools.get(tool).ok_or_else(|| StoreError::MissingTool(tool.into()))?;
        let mut arguments: Map<String, Value> =
            serde_json::from_str(arguments.get()).unwrap_or_default();
        if !inputs.properties.is_empty() {
            arguments.retain(|name, _| inputs.properties.contains_key(name));
        }
        if inputs.required.iter().any(|name| name == "execution_id")
            && !arguments.contains_key("execution_id")
            && let Some(project) = arguments.get("project_id").and_then(Value::as_str)
        {
            let flight = self.flight(project, tools.contains_key("execution_start")).await?;
            arguments.insert("execution_id".into(), json!(flight));
        }
        Ok(self.send_call(tool, &raw(&arguments)).await?.into_result(tool)?)
    }

    async fn call_ours(
        &self,
        tool: &str,
        arguments: &RawValue,
        memory: &Memory,
    ) -> Result<Box<RawValue>, Failure> {
        let mut reply = match self.send_call(tool, arguments).await {
            Err(Failure::Rpc(error))
                if error.data.as_ref().is_some_and(|data| data.get().contains(META_ERROR)) =>
            {
                return Err(StoreError::MissingTool(tool.into()).into());
            }
            Err(failure @ Failure::Rpc(_)) => return Err(Failure::Stale(failure.into())),
            reply => reply?,
        };
        match reply.take_identity() {
            Some(identity) => {
                memory.set_identity(identity);
                Ok(reply.into_result(tool)?)
            }
            // Another server has taken our tower's address.
            None => {
                memory.set_ours(false);
                reply.into_result(tool).map_err(Failure::Stale)
            }
        }
    }

    async fn send_call(&self, name: &str, arguments: &RawValue) -> Result<Reply, Failure> {
        #[derive(Serialize)]
        struct Params<'a> {
            name: &'a str,
            arguments: &'a RawValue,
            _meta: Value,
        }
        let (result, _) = self
            .exchange("tools/call", Some(name), &Params { name, arguments, _meta: self.meta() })
            .await?;
        Ok(Reply::parse(name, &result)?)
    }

    /// A flight for a server that wants one named. If it can't open flights, each project has one for ever.
    async fn flight(&self, project: &str, can_open: bool) -> Result<ExecutionId, Failure> {
        if let Some(flight) = self.flights.lock().get(project) {
            return Ok(*flight);
        }
        let flight = if can_open {
            let reply =
                self.send_call("execution_start", &raw(&json!({ "project_id": project }))).await?;
            let flight =
                serde_json::from_str::<Flight>(reply.into_result("execution_start")?.get());
            flight
                .map_err(|_| {
                    StoreError::Protocol("`execution_start` gave no `execution_id`".into())
                })?
                .execution_id
        } else {
            ExecutionId::derive(project.as_bytes())
        };
        self.flights.lock().insert(project.to_owned(), flight);
        Ok(flight)
    }
}
