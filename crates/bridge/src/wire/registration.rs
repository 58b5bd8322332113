//! Who a laptop is, and what it offers.

use std::borrow::Cow;

use autopilot_core::Invalid;
use autopilot_core::text::{MAX_NAME_BYTES, check_name, check_size, excerpt};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{CallId, Raw};

autopilot_core::uuid_id!(
    /// Names a laptop among its user's, for good.
    BridgeId,
    "a bridge"
);
autopilot_core::uuid_id!(
    /// Names one run of a laptop's bridge. A new one knows nothing of the calls that the last had.
    InstanceId,
    "an instance"
);

/// One connection of one run of one laptop's bridge.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Connection {
    /// The laptop.
    pub bridge_id: BridgeId,
    /// The run.
    pub instance: InstanceId,
    /// Counts the run's connections. The laptop takes no call from one once it has begun the next.
    pub epoch: u64,
}

/// The query string of a request to the route. A plain laptop sends none.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LinkQuery {
    bridge_id: Option<BridgeId>,
    instance: Option<InstanceId>,
    epoch: Option<u64>,
    /// On a poll, how many calls the laptop has had on this connection. Fewer than were sent means a lost reply.
    pub received: Option<u64>,
    /// Marks a WebSocket request, so that it isn't taken for a poll if a proxy drops its `Upgrade` header.
    pub upgrade: Option<bool>,
}

impl LinkQuery {
    /// The connection that the request belongs to.
    pub fn connection(&self) -> Option<Connection> {
        Some(Connection {
            bridge_id: self.bridge_id?,
            instance: self.instance?,
            epoch: self.epoch?,
        })
    }
}

impl From<Connection> for LinkQuery {
    fn from(Connection { bridge_id, instance, epoch }: Connection) -> Self {
        Self {
            bridge_id: Some(bridge_id),
            instance: Some(instance),
            epoch: Some(epoch),
            ..Self::default()
        }
    }
}

/// All that a laptop offers. It opens a connection, and is sent again whenever something changes.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Registration {
    /// The version of the laptop's program.
    pub client_version: Option<String>,
    /// `darwin`, `linux` or `win32`.
    #[serde(rename = "clientOS")]
    pub client_os: Option<String>,
    /// The tools of the servers that are running.
    pub tools: Vec<Tool>,
    /// The connection. A plain laptop has none.
    pub connection: Option<Connection>,
    /// What people call the laptop.
    pub name: Option<String>,
    /// Every configured server, running or not.
    pub servers: Vec<ServerHealth>,
    /// Who else may call what.
    pub grants: Vec<Grant>,
    /// On a connection's first registration, the calls that this run has taken and the tower may
    /// still wait for. Any other that was sent to this run never arrived, so it can be sent again.
    pub held: Vec<CallId>,
    /// How many calls the laptop runs at once.
    pub max_calls: Option<usize>,
}

/// One tool of one server.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tool {
    /// The server, by its name in the laptop's config.
    pub server_id: String,
    /// The server's name for people.
    #[serde(default)]
    pub server_name: String,
    /// The server's own name for the tool.
    pub name: String,
    /// Its description.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Its input schema, between plain peers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input_schema: Option<Raw>,
    /// Its entry in the server's `tools/list`, whole. Read it with [`Tool::whole`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub definition: Option<Raw>,
}

impl Tool {
    /// Fails if the tool can't be listed, as the laptop and the tower both judge it.
    pub fn check(&self) -> Result<(), Invalid> {
        check_name("a tool's `serverId`", &self.server_id)?;
        check_name("a tool's `name`", &self.name)?;
        check_size("a tool's `serverName`", &self.server_name, MAX_NAME_BYTES)?;
        for json in [&self.definition, &self.input_schema].into_iter().flatten() {
            let what = format!("the schema of `{}`", excerpt(&self.name));
            if !json.get().starts_with('{') {
                return Err(Invalid(format!("{what} must be a JSON object")));
            }
            super::check_nesting(&what, json)?;
        }
        Ok(())
    }

    /// The input schema of a tool that has none. Clients refuse a whole list in which one is missing.
    pub fn any_input() -> &'static RawValue {
        serde_json::from_str(r#"{"type":"object","properties":{}}"#).expect("it is JSON")
    }

    /// The tool as MCP lists it: its definition, or one made of what a plain laptop sent.
    pub fn whole(&self) -> Cow<'_, RawValue> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Plain<'a> {
            name: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            description: Option<&'a str>,
            input_schema: &'a RawValue,
        }

        if let Some(definition) = &self.definition {
            return Cow::Borrowed(definition);
        }

        let plain = Plain {
            name: &self.name,
            description: self.description.as_deref(),
            input_schema: self.input_schema.as_deref().unwrap_or(Self::any_input()),
        };
        Cow::Owned(serde_json::value::to_raw_value(&plain).expect("a tool has only text for keys"))
    }
}

/// How one server is doing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServerHealth {
    /// The server, by its name in the laptop's config.
    pub id: String,
    /// Its name for people.
    pub name: String,
    /// Its state.
    pub state: ServerState,
    /// Why it isn't running, or what is wrong although it is. It quotes nothing that the server printed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

/// A server's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerState {
    /// Its program runs, and has not listed its tools yet.
    Starting,
    /// It takes calls.
    Running,
    /// It ended or wouldn't start, and will be tried again.
    #[serde(other)]
    Down,
}

/// Leave for another user to call a server's tools.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    /// The user's name on the tower.
    pub user: String,
    /// The server, by its name in the laptop's config.
    pub server: String,
    /// The one tool that is granted. Without it, all are.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
}

impl Grant {
    /// Whether it lets `user` call `tool` of `server`.
    pub fn covers(&self, user: &str, server: &str, tool: &str) -> bool {
        self.user == user
            && self.server == server
            && self.tool.as_deref().is_none_or(|granted| granted == tool)
    }
}
