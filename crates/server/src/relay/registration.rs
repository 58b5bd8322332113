//! A laptop's coming and going, and the naming of its tools.

use std::collections::HashSet;
use std::sync::Arc;

use autopilot_bridge::wire::{Close, CloseCode, Connection, Registration};
use autopilot_core::text::{printable, shorten};
use autopilot_core::{Invalid, StoreError, StoreResult, time};
use autopilot_store_local::sql;
use autopilot_store_local::sql::{Row, Statement};
use http::StatusCode;

use super::account::Offer;
use super::hub::LaptopKey;
use super::link::{Link, Transport, reconnect};
use super::replicas::Request;
use super::{Relay, names};
use crate::ApiError;

const MAX_TOOLS: usize = 5000;
const MAX_SERVERS: usize = 1000;
const MAX_GRANTS: usize = 10_000;
const MAX_LABEL_CHARS: usize = 100;

/// How many of a tool's candidate names are tried in one write.
const TRIES: usize = 3;

/// Why a laptop's request is refused, and what it should do then.
#[derive(Debug)]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) close: Close,
}

impl Refusal {
    pub(super) fn revoked() -> Self {
        ApiError::unauthorized(
            "the token was revoked or has expired, or its user's role has changed",
        )
        .into()
    }
}

impl From<Close> for Refusal {
    fn from(close: Close) -> Self {
        Self { status: StatusCode::CONFLICT, close }
    }
}

impl From<ApiError> for Refusal {
    fn from(ApiError { status, message, .. }: ApiError) -> Self {
        let is_final = matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let code = if is_final { CloseCode::Unauthorized } else { CloseCode::Reconnect };
        Self { status, close: Close { code, error: message } }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        ApiError::from(error).into()
    }
}

impl Relay {
    /// Stores what a laptop offers, and opens its connection.
    pub(super) async fn register(
        &self,
        laptop: LaptopKey,
        mut registration: Registration,
        transport: Transport,
    ) -> Result<Arc<Link>, Refusal> {
        if self.is_stopping() && self.links.open(laptop).is_none() {
            let close = reconnect("the tower is stopping");
            return Err(Refusal { status: StatusCode::SERVICE_UNAVAILABLE, close });
        }
        // A registration that comes too late must not replace a newer one's tools.
        if let Some(link) = self.links.get(laptop) {
            link.admit(registration.connection)?;
        }
        let offer = take_offer(&mut registration).map_err(ApiError::from)?;
        self.save(laptop, &registration, &offer).await?;
        let link = self.connect(laptop, &registration, transport)?;
        // Answers come after the announcement, so the other replicas know of the laptop on return.
        self.tell_replicas(Request::CatchUp).await;
        Ok(link)
    }

    async fn save(
        &self,
        laptop: LaptopKey,
        registration: &Registration,
        offer: &Offer,
    ) -> Result<(), Refusal> {
        let (owner, id) = (laptop.owner.to_string(), laptop.id.to_string());
        let name = match registration.name.as_deref().map(str::trim) {
            None | Some("") => format!("laptop-{}", id.chars().rev().take(4).collect::<String>()),
            Some(name) => label(name),
        };
        let named = sql!(
            "SELECT server_id, tool_name FROM bridge_tool_names WHERE owner_id = $1 AND bridge_id = $2",
            &owner,
            &id
        );
        let others =
            sql!("SELECT COUNT(*) FROM bridges WHERE owner_id = $1 AND id <> $2", &owner, &id);
        let mut outcomes = self.tower.db().read(vec![others, named.clone()]).await?;
        let mut names = outcomes.pop().unwrap_or_default().rows;
        let limit = self.settings().max_laptops.get();
        if outcomes
            .iter()
            .flat_map(|count| &count.rows)
            .any(|row| row.get(0).is_ok_and(|n: u32| n >= limit))
        {
            let message = format!(
                "a user may have {limit} laptops: drop one with `autopilot collection forget LAPTOP`"
            );
            return Err(ApiError::bad_request(message).into());
        }
        let mut statements = vec![sql!(
            "INSERT INTO bridges (owner_id, id, instance, name, created_at, last_seen, has_left, alerted, offer)
             VALUES ($1, $2, $3, $4, $5, $5, 0, 0, $6)
             ON CONFLICT (owner_id, id) DO UPDATE SET instance = $3, name = $4, last_seen = $5, has_left = 0, offer = $6",
            &owner,
            &id,
            registration.connection.map(|connection| connection.instance.to_string()),
            &name,
            time::now(),
            serde_json::to_string(offer).expect("an offer has only text for keys")
        )];
        if names.len() > 2 * MAX_TOOLS {
            statements.extend(release_unused(laptop, offer, &names)?);
        }
        for round in 0.. {
            statements.extend(claim_names(laptop, &name, offer, &names, round)?);
            if statements.is_empty() {
                break;
            }
            statements.push(named.clone());
            let mut outcomes = self.commit(laptop.owner, std::mem::take(&mut statements)).await?;
            names = outcomes.pop().unwrap_or_default().rows;
        }
        Ok(())
    }

    /// Notes a laptop's goodbye, unless it has connected again since.
    pub(super) async fn leave(
        &self,
        laptop: LaptopKey,
        connection: Option<Connection>,
    ) -> StoreResult<()> {
        if let Some(link) = self.links.get(laptop) {
            self.disconnect(laptop, &link, connection, reconnect("the laptop has said goodbye"));
            if link.is_open() {
                return Ok(());
            }
            link.abandon();
        }
        let left = sql!(
            "UPDATE bridges SET has_left = 1, last_seen = $4 WHERE owner_id = $1 AND id = $2 AND COALESCE(instance, '') = $3",
            laptop.owner.to_string(),
            laptop.id.to_string(),
            connection.map(|connection| connection.instance.to_string()).unwrap_or_default(),
            time::now()
        );
        self.commit_one(laptop.owner, left).await.map(drop)
    }

    /// Whether a laptop has said goodbye since it registered. `None` if it never has registered.
    pub(super) async fn has_left(&self, laptop: LaptopKey) -> StoreResult<Option<bool>> {
        let account = self.account(laptop.owner).await?;
        Ok(account.laptops.iter().find(|known| known.key == laptop).map(|known| known.has_left))
    }
}

/// A name for people, as one short line.
fn label(text: &str) -> String {
    shorten(&printable(text).replace(['\n', '\t'], " "), MAX_LABEL_CHARS).into_owned()
}

fn take_offer(registration: &mut Registration) -> Result<Offer, Invalid> {
    for (what, count, limit) in [
        ("tools", registration.tools.len(), MAX_TOOLS),
        ("servers", registration.servers.len(), MAX_SERVERS),
        ("grants", registration.grants.len(), MAX_GRANTS),
    ] {
        if count > limit {
            return Err(Invalid(format!(
                "a laptop may offer {limit} {what}, and this one has {count}"
            )));
        }
    }
    let mut servers = std::mem::take(&mut registration.servers);
    let (mut tools, mut seen) = (Vec::new(), HashSet::new());
    for tool in std::mem::take(&mut registration.tools) {
        match (tool.check(), servers.iter_mut().find(|server| server.id == tool.server_id)) {
            (Ok(()), _) if seen.insert((tool.server_id.clone(), tool.name.clone())) => {
                tools.push(Arc::new(tool))
            }
            (Ok(()), _) => {}
            // Where there is a place to report it, one bad tool doesn't cost a laptop all the others.
            (Err(invalid), Some(server)) => {
                server.cause = Some(format!("a tool is left out: {invalid}"))
            }
            (Err(invalid), None) => return Err(invalid),
        }
    }
    Ok(Offer {
        client_version: registration.client_version.as_deref().map(label),
        client_os: registration.client_os.as_deref().map(label),
        tools,
        servers,
        grants: std::mem::take(&mut registration.grants),
    })
}

fn identities(names: &[Row]) -> StoreResult<HashSet<(&str, &str)>> {
    names.iter().map(|row| Ok((row.get(0)?, row.get(1)?))).collect()
}

/// Statements that give each unnamed tool the first free one of this round's candidates.
fn claim_names(
    laptop: LaptopKey,
    name: &str,
    offer: &Offer,
    names: &[Row],
    round: usize,
) -> StoreResult<Vec<Statement>> {
    let (named, now) = (identities(names)?, time::now());
    let mut claims = Vec::new();
    for tool in offer.tools.iter().filter(|tool| !named.contains(&(&*tool.server_id, &*tool.name)))
    {
        let candidates = names::candidates(laptop.id, name, &tool.server_id, &tool.name);
        claims.extend(candidates.skip(round * TRIES).take(TRIES).map(|candidate| {
            sql!(
                "INSERT INTO bridge_tool_names (owner_id, name, bridge_id, server_id, tool_name, created_at)
                 VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
                laptop.owner.to_string(),
                candidate,
                laptop.id.to_string(),
                &tool.server_id,
                &tool.name,
                now
            )
        }));
    }
    Ok(claims)
}

/// Statements that free the names of tools that are gone, for a laptop that keeps making up new ones.
fn release_unused(laptop: LaptopKey, offer: &Offer, names: &[Row]) -> StoreResult<Vec<Statement>> {
    let mut unused = identities(names)?;
    for tool in &offer.tools {
        unused.remove(&(&*tool.server_id, &*tool.name));
    }
    let release = |(server_id, tool_name): (&str, &str)| {
        sql!(
            "DELETE FROM bridge_tool_names WHERE owner_id = $1 AND bridge_id = $2 AND server_id = $3 AND tool_name = $4",
            laptop.owner.to_string(),
            laptop.id.to_string(),
            server_id,
            tool_name
        )
    };
    Ok(unused.into_iter().map(release).collect())
}
