//! Typed functions as MCP tools.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};

use async_trait::async_trait;
use autopilot_core::text::{excerpt, shorten};
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::{Caller, ErrorKind, ToolError, ToolResult, schema};
use crate::contract::{Identity, META_ERROR, META_IDENTITY, SERVER_NAME};
use crate::protocol::message::raw;
use crate::protocol::{Call, Info, Peer, RpcError, ToolServer};

const INSTRUCTIONS: &str = "Autopilot keeps your work's state between sessions. Call checkpoint_load when you start, and checkpoint_save after each task and before your context fills.";
const IN_A_FOLDER: &str = "Leave out project_id, execution_id and lane: they default to the current project, flight and git branch.";
const ON_A_TOWER: &str = "Get project_id from project_register, and pass it to the other tools, with your git branch as lane.";

/// What a tool does to the store, which decides who may call it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It changes nothing.
    Reads,
    /// It adds to the store. No tool takes anything away.
    Writes,
}

type Handler<C> = dyn Fn(Arc<C>, &str, Peer) -> ToolResult<BoxFuture<'static, ToolResult<Box<RawValue>>>>
    + Send
    + Sync;

/// One tool, for callers of type `C`.
pub struct Tool<C> {
    name: &'static str,
    description: &'static str,
    effect: Effect,
    idempotent: bool,
    listed: bool,
    /// Schemas are made when first needed, so that starting costs nothing.
    input: LazyLock<Value>,
    output: fn() -> Value,
    handler: Box<Handler<C>>,
}

impl<C: Caller> Tool<C> {
    /// A tool whose schemas come from the types of `run`. Doc comments on `Args` describe the arguments.
    pub fn new<Args, Out, Running>(
        name: &'static str,
        description: &'static str,
        effect: Effect,
        run: impl Fn(Arc<C>, Args, Peer) -> Running + Send + Sync + 'static,
    ) -> Self
    where
        Args: DeserializeOwned + JsonSchema,
        Out: Serialize + JsonSchema,
        Running: Future<Output = ToolResult<Out>> + Send + 'static,
    {
        Self {
            name,
            description,
            effect,
            idempotent: effect == Effect::Reads,
            listed: true,
            input: LazyLock::new(schema::input::<Args>),
            output: schema::output::<Out>,
            handler: Box::new(move |caller, arguments, peer| {
                let running = run(caller, parse(arguments)?, peer);
                Ok(Box::pin(async move { Ok(raw(&running.await?)) }))
            }),
        }
    }

    /// Says that a second call with the same arguments changes nothing.
    #[must_use]
    pub fn idempotent(self) -> Self {
        Self { idempotent: true, ..self }
    }

    /// Keeps a tool that only programs need out of the list, and so out of models' context.
    #[must_use]
    pub fn unlisted(self) -> Self {
        Self { listed: false, ..self }
    }

    fn definition(&self) -> Value {
        json!({
            "name": self.name,
            "description": self.description,
            "inputSchema": *self.input,
            "outputSchema": (self.output)(),
            "annotations": {
                "readOnlyHint": self.effect == Effect::Reads,
                "destructiveHint": false,
                "idempotentHint": self.idempotent,
                "openWorldHint": false,
            },
        })
    }

    async fn call(
        &self,
        caller: &Arc<C>,
        arguments: &str,
        peer: Peer,
    ) -> ToolResult<Box<RawValue>> {
        caller.allow(self.effect)?;
        (self.handler)(caller.clone(), arguments, peer)?.await
    }

    /// A model that misplaces an argument must learn that it was not stored.
    fn warning(&self, arguments: &str) -> Option<String> {
        let given: BTreeMap<&str, IgnoredAny> = serde_json::from_str(arguments).ok()?;
        let known = &self.input["properties"];
        let unknown: Vec<_> = given
            .into_keys()
            .filter(|name| known.get(name).is_none())
            .take(10)
            .map(excerpt)
            .collect();
        (!unknown.is_empty()).then(|| {
            format!(
                "Warning: `{}` has no such argument, and ignored: {}",
                self.name,
                unknown.join(", ")
            )
        })
    }
}

fn parse<Args: DeserializeOwned>(arguments: &str) -> ToolResult<Args> {
    serde_json::from_str(arguments).map_err(|error| {
        // Tracking the path slows every parse, so it is done only to explain a failure.
        let tracked = serde_path_to_error::deserialize::<_, Args>(
            &mut serde_json::Deserializer::from_str(arguments),
        );
        let path = tracked.err().map(|error| error.path().to_string()).filter(|path| path != ".");
        let reason = plain_words(&error);
        ToolError::new(
            ErrorKind::Invalid,
            path.map_or_else(|| reason.clone(), |path| format!("`{}`: {reason}", excerpt(&path))),
        )
    })
}

/// A parser's complaint without the names of Rust's types, or a position in text that the model never saw.
pub(super) fn plain_words(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let reason = text.rsplit_once(" at line ").map_or(text.as_str(), |(reason, _)| reason);
    let reason = reason
        .replace("expected u64", "expected a whole number, 0 or more")
        .replace("expected usize", "expected a whole number, 0 or more")
        .replace("expected f64", "expected a number");
    shorten(&reason, 300).into_owned()
}

/// A set of tools.
pub struct Tools<C> {
    tools: Vec<Tool<C>>,
    listing: OnceLock<Arc<RawValue>>,
}

impl<C> Default for Tools<C> {
    fn default() -> Self {
        Self { tools: Vec::new(), listing: OnceLock::new() }
    }
}

impl<C: Caller> Tools<C> {
    /// Each tool's name, listed or not.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.tools.iter().map(|tool| tool.name)
    }

    /// These tools and `more`.
    #[must_use]
    pub fn with(mut self, more: impl IntoIterator<Item = Tool<C>>) -> Self {
        self.tools.extend(more);
        Self { tools: self.tools, listing: OnceLock::new() }
    }

    /// The tools as `caller` sees them. This is cheap enough to do for each request.
    pub fn serve(self: &Arc<Self>, caller: C) -> Arc<dyn ToolServer> {
        Arc::new(Served { tools: self.clone(), caller: Arc::new(caller) })
    }
}

struct Served<C> {
    tools: Arc<Tools<C>>,
    caller: Arc<C>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    content: Vec<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
struct Text<'a> {
    text: &'a str,
}

fn reply(
    outcome: &ToolResult<Box<RawValue>>,
    warning: Option<&str>,
    identity: Option<Identity>,
) -> Box<RawValue> {
    let (structured_content, text) = match outcome {
        // Our own client reads the structured result, and a copy would double a large state.
        Ok(result) => (Some(&**result), identity.is_none().then(|| result.get())),
        Err(ToolError { result: Some(result), .. }) if identity.is_none() => {
            (Some(&**result), Some(result.get()))
        }
        Err(error) => (None, Some(error.message.as_str())),
    };
    let mut meta = identity.map(|identity| json!({ META_IDENTITY: identity }));
    if let Err(error) = outcome {
        meta.get_or_insert_default()[META_ERROR] = json!(error.kind);
    }
    let content = text.into_iter().chain(warning).map(|text| Text { text }).collect();
    raw(&Reply { content, structured_content, is_error: outcome.is_err(), meta })
}

#[async_trait]
impl<C: Caller> ToolServer for Served<C> {
    fn info(&self) -> Info {
        let defaults = if self.caller.folder().is_some() { IN_A_FOLDER } else { ON_A_TOWER };
        Info { name: SERVER_NAME.into(), instructions: Some(format!("{INSTRUCTIONS} {defaults}")) }
    }

    async fn list_tools(&self) -> Result<Arc<RawValue>, RpcError> {
        let listed = || self.tools.tools.iter().filter(|tool| tool.listed).map(Tool::definition);
        Ok(self.tools.listing.get_or_init(|| raw(&listed().collect::<Vec<_>>()).into()).clone())
    }

    async fn call_tool(&self, call: Call) -> Result<Box<RawValue>, RpcError> {
        let Some(tool) = self.tools.tools.iter().find(|tool| tool.name == call.name) else {
            let error = RpcError::new(
                RpcError::INVALID_PARAMS,
                format!("Unknown tool: {}", excerpt(&call.name)),
            );
            return Err(error.with_data(&json!({ META_ERROR: ErrorKind::MissingTool })));
        };
        let arguments = call.arguments.as_deref().map_or("{}", RawValue::get);
        let outcome = tool
            .call(&self.caller, arguments, call.peer)
            .await
            .map_err(|error| self.caller.explain(error));
        if let Err(error) = &outcome {
            tracing::debug!(tool = tool.name, kind = ?error.kind, "the tool failed");
        }
        Ok(if call.meta.is_some_and(|meta| meta.get().contains(META_IDENTITY)) {
            reply(&outcome, None, Some(self.caller.identity()))
        } else {
            reply(&outcome, tool.warning(arguments).as_deref(), None)
        })
    }
}
