//! Alerts when a laptop goes stale and when it returns, and each user's preferences.
//!
//! **Invariant:** an alert is claimed in the database before it is sent, so one replica sends it.

use std::sync::Arc;
use std::time::Duration;

use autopilot_bridge::api::{Preferences, PreferencesChange};
use autopilot_bridge::wire::BridgeId;
use autopilot_core::{StoreResult, time};
use autopilot_store_local::sql;
use http::StatusCode;
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::Serialize;
use url::Url;

use super::Relay;
use super::hub::LaptopKey;
use super::webhook::{self, Reach};
use crate::{ApiError, ApiResult, Caller, Scope, UserId};

/// The pauses before a webhook that failed is tried again.
const RETRIES: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(25)];

/// What a webhook receives.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Alert {
    event: &'static str,
    /// The field that chat services show.
    text: String,
    user: String,
    laptop: Option<String>,
    bridge_id: Option<BridgeId>,
    last_seen: Option<Timestamp>,
    at: Timestamp,
}

/// `text` with nothing in it that a chat service would take for a mention or a link.
fn inert(text: &str) -> String {
    text.replace(|c: char| !c.is_alphanumeric() && !" -_.'".contains(c), "_")
}

impl Relay {
    /// Sends the alerts that are due. `uptime` is how long this process has been able to hear laptops.
    pub(super) async fn raise_alerts(self: &Arc<Self>, uptime: Duration) -> StoreResult<()> {
        let now = time::now();
        let before = |silence: Duration| now.saturating_sub(silence).unwrap_or(Timestamp::MIN);
        let suspects = sql!(
            "SELECT owner_id, b.id, b.name, u.name, last_seen, alerted, instance FROM bridges b JOIN users u ON u.id = owner_id
             WHERE alerted = 1 OR (has_left = 0 AND last_seen < $1)",
            before(self.settings().silence(false))
        );
        for row in self.tower.db().rows(suspects).await? {
            let laptop = LaptopKey { owner: row.parse(0)?, id: row.parse(1)? };
            let (last_seen, was_away): (Timestamp, bool) = (row.get(4)?, row.get(5)?);
            let silence = self.settings().silence(row.get::<Option<&str>>(6)?.is_none());
            let is_due = match self.is_connected(laptop) {
                true => was_away,
                false => !was_away && uptime > silence && last_seen < before(silence),
            };
            // A return counts as a sighting, or a replica that hasn't heard of it would alert again.
            let claim = sql!(
                "UPDATE bridges SET alerted = 1 - alerted, last_seen = $5
                 WHERE owner_id = $1 AND id = $2 AND alerted = $3 AND last_seen = $4",
                laptop.owner.to_string(),
                laptop.id.to_string(),
                was_away,
                last_seen,
                if was_away { now } else { last_seen }
            );
            if !is_due || self.tower.db().execute(claim).await? == 0 {
                continue;
            }
            let (name, user): (String, String) = (row.get(2)?, row.get(3)?);
            let (event, news) = match was_away {
                true => ("bridge.returned", "is back"),
                false => ("bridge.stale", "has gone stale, and its tools are offline"),
            };
            tracing::info!(user, laptop = name, event, "a bridge's health changed");
            let text = format!("The bridge on {} ({}) {news}.", inert(&name), inert(&user));
            let (bridge_id, last_seen) = (Some(laptop.id), Some(last_seen));
            let alert =
                Alert { event, text, user, laptop: Some(name), bridge_id, last_seen, at: now };
            self.tower.spawn(Arc::clone(self).deliver(laptop.owner, alert));
        }
        Ok(())
    }

    async fn deliver(self: Arc<Self>, owner: UserId, alert: Alert) {
        let to_tower = async {
            let url = webhook::parse(self.settings().webhook.as_ref()?.expose_secret()).ok()?;
            self.post_patiently(&url, Reach::Anywhere, &alert).await.err()
        };
        let to_owner = async {
            let Some((url, reach)) = self.webhook_of(owner).await? else { return Ok(None) };
            let error = self.post_patiently(&url, reach, &alert).await.err();
            self.note_delivery(owner, error.as_ref()).await.map(|()| error)
        };
        let (to_tower, to_owner) = tokio::join!(to_tower, to_owner);
        let to_owner = to_owner.unwrap_or_else(|error| Some(error.to_string()));
        for error in to_tower.into_iter().chain(to_owner) {
            tracing::warn!(
                user = alert.user,
                event = alert.event,
                error,
                "an alert wasn't delivered"
            );
        }
    }

    async fn post_patiently(&self, url: &Url, reach: Reach, alert: &Alert) -> Result<(), String> {
        let mut pauses = RETRIES.into_iter().map(tokio::time::sleep);
        loop {
            let Err(error) = webhook::post(url, reach, alert).await else { return Ok(()) };
            let pause = pauses.next().ok_or_else(|| error.clone())?;
            self.tower.stopping().run_until_cancelled(pause).await.ok_or(error)?;
        }
    }

    async fn note_delivery(&self, owner: UserId, error: Option<&String>) -> StoreResult<()> {
        let note = sql!(
            "UPDATE relay_accounts SET webhook_error = $2 WHERE owner_id = $1",
            owner.to_string(),
            error
        );
        self.tower.db().execute(note).await.map(drop)
    }

    fn reach(&self, url: &Url, is_admin: bool) -> Reach {
        let is_host =
            |host: &String| url.host_str().is_some_and(|ours| ours.eq_ignore_ascii_case(host));
        if is_admin || self.settings().webhook_hosts.iter().any(is_host) {
            Reach::Anywhere
        } else {
            Reach::Public
        }
    }

    async fn webhook_of(&self, owner: UserId) -> StoreResult<Option<(Url, Reach)>> {
        let query = sql!(
            "SELECT webhook, role FROM relay_accounts JOIN users ON id = owner_id WHERE id = $1 AND webhook IS NOT NULL",
            owner.to_string()
        );
        let Some(row) = self.tower.db().row(query).await? else { return Ok(None) };
        let url = row.parse(0)?;
        let reach = self.reach(&url, row.parse::<crate::Role>(1)? == crate::Role::Admin);
        Ok(Some((url, reach)))
    }

    /// The caller's preferences.
    pub async fn preferences(&self, caller: &Caller) -> ApiResult<Preferences> {
        let query = sql!(
            "SELECT log_payloads, webhook, webhook_error FROM relay_accounts WHERE owner_id = $1",
            caller.user_id().to_string()
        );
        let Some(row) = self.tower.db().row(query).await? else {
            return Ok(Preferences::default());
        };
        let webhook = row.get::<Option<&str>>(1)?.and_then(|url| Url::parse(url).ok());
        Ok(Preferences {
            log_payloads: row.get(0)?,
            webhook: webhook.map(|url| url.origin().ascii_serialization()),
            webhook_error: row.get(2)?,
        })
    }

    /// Changes the caller's preferences.
    pub async fn change_preferences(
        &self,
        caller: &Caller,
        change: PreferencesChange,
    ) -> ApiResult<Preferences> {
        caller.require(Scope::CollectionWrite)?;
        let owner = caller.user_id();
        let mut statements = Vec::from_iter(change.log_payloads.map(|log_payloads| {
            sql!(
                "UPDATE relay_accounts SET log_payloads = $2 WHERE owner_id = $1",
                owner.to_string(),
                log_payloads
            )
        }));
        if let Some(address) = change.webhook {
            let url = address.as_deref().map(webhook::parse).transpose()?;
            if let Some(url) = url
                .as_ref()
                .filter(|url| self.reach(url, caller.has(Scope::Admin)) == Reach::Public)
            {
                webhook::public_addresses(url).await?;
            }
            statements.push(sql!(
                "UPDATE relay_accounts SET webhook = $2, webhook_error = NULL WHERE owner_id = $1",
                owner.to_string(),
                url.map(String::from)
            ));
        }
        self.commit(owner, statements).await?;
        self.preferences(caller).await
    }

    /// Sends a test alert to the caller's webhook, and fails if it isn't taken.
    pub async fn test_alert(&self, caller: &Caller) -> ApiResult<()> {
        caller.require(Scope::CollectionWrite)?;
        let Some((url, reach)) = self.webhook_of(caller.user_id()).await? else {
            return Err(ApiError::bad_request(
                "there is no webhook: set one with `autopilot collection alerts --webhook URL`",
            ));
        };
        let (user, text) =
            (caller.name().to_string(), "This is a test of Autopilot's bridge alerts.".into());
        let alert = Alert {
            event: "test",
            text,
            user,
            laptop: None,
            bridge_id: None,
            last_seen: None,
            at: time::now(),
        };
        let sent = webhook::post(&url, reach, &alert).await;
        self.note_delivery(caller.user_id(), sent.as_ref().err()).await?;
        sent.map_err(|error| ApiError::new(StatusCode::FAILED_DEPENDENCY, "WEBHOOK_FAILED", error))
    }
}
