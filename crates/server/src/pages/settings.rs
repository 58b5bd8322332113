//! One's own keys and alerts; and for admins, the users and the audit log.

use askama::Template;
use autopilot_bridge::api::{Preferences, PreferencesChange};
use autopilot_core::{Page, PageQuery};
use axum::extract::State;
use secrecy::ExposeSecret;

use super::{Fields, Here, Pages, Reply, View, assets, go_to, render, view};
use crate::{
    AuditEntry, IssuedToken, NewToken, NewUser, Role, Scopes, Token, TokenStatus, User, UserChange,
};

pub(super) const KEYS: &str = "/dashboard/settings";
pub(super) const ALERTS: &str = "/dashboard/settings/alerts";
pub(super) const USERS: &str = "/dashboard/settings/users";

const ROLES: [Role; 3] = [Role::Member, Role::Viewer, Role::Admin];

/// How many keys that no longer work are listed.
const ENDED_KEYS: usize = 10;

#[derive(Template)]
#[template(path = "keys.html")]
struct Keys {
    view: View,
    /// `None` if the viewer may not manage keys.
    keys: Option<Vec<Token>>,
    issued: Option<IssuedToken>,
}

async fn keys_page(pages: &Pages, view: View, issued: Option<IssuedToken>) -> Reply {
    let mut keys = None;
    if view.may("token:manage") || view.may("admin") {
        let (own, all) = (Some(view.caller.name()), PageQuery::first(usize::MAX));
        let tokens = pages.tower.accounts().tokens(view.actor(), own, &all).await?.items;
        let (mut active, ended): (Vec<_>, Vec<_>) =
            tokens.into_iter().rev().partition(|token| token.status == TokenStatus::Active);
        active.extend(ended.into_iter().take(ENDED_KEYS));
        keys = Some(active);
    }
    Ok(render(&Keys { view, keys, issued }))
}

pub(super) async fn keys(State(pages): Here, view: View) -> Reply {
    keys_page(&pages, view, None).await
}

pub(super) async fn change_keys(State(pages): Here, view: View, fields: Fields) -> Reply {
    let accounts = pages.tower.accounts();
    match fields.text("action") {
        "create" => {
            let scopes = Some(fields.all("scope").collect::<Vec<_>>().join(",").parse()?);
            let new = NewToken {
                user: None,
                name: fields.filled("name"),
                scopes,
                expires: fields.filled("expires"),
            };
            let issued = accounts.create_token(view.actor(), new).await?;
            keys_page(&pages, view, Some(issued)).await
        }
        "revoke" => {
            accounts.revoke_token(view.actor(), fields.text("key")).await?;
            pages.tower.apply_access_changes().await;
            go_to(KEYS)
        }
        _ => Err(fields.unknown_action()),
    }
}

#[derive(Template)]
#[template(path = "alerts.html")]
struct Alerts {
    view: View,
    fields: Fields,
    preferences: Preferences,
}

pub(super) async fn alerts(State(pages): Here, view: View, fields: Fields) -> Reply {
    let preferences = pages.relay.preferences(&view.caller).await?;
    Ok(render(&Alerts { view, fields, preferences }))
}

pub(super) async fn change_alerts(State(pages): Here, view: View, fields: Fields) -> Reply {
    let (log_payloads, webhook) = match fields.text("action") {
        "webhook" => (None, Some(fields.filled("webhook"))),
        "payloads" => (Some(fields.has("on")), None),
        "test" => {
            pages.relay.test_alert(&view.caller).await?;
            return go_to(&format!("{ALERTS}?tested=1"));
        }
        _ => return Err(fields.unknown_action()),
    };
    pages
        .relay
        .change_preferences(&view.caller, PreferencesChange { log_payloads, webhook })
        .await?;
    go_to(ALERTS)
}

#[derive(Template)]
#[template(path = "users.html")]
struct Users {
    view: View,
    fields: Fields,
    page: Page<User>,
    issued: Option<IssuedToken>,
}

async fn users_page(
    pages: &Pages,
    view: View,
    fields: Fields,
    issued: Option<IssuedToken>,
) -> Reply {
    let page = pages.tower.accounts().users(&fields.page()).await?;
    Ok(render(&Users { view, fields, page, issued }))
}

pub(super) async fn users(State(pages): Here, view: View, fields: Fields) -> Reply {
    users_page(&pages, view, fields, None).await
}

pub(super) async fn change_users(State(pages): Here, view: View, fields: Fields) -> Reply {
    let (accounts, name) = (pages.tower.accounts(), fields.required("name")?);
    let change = match fields.text("action") {
        "add" => {
            let issued = accounts
                .add_user(view.actor(), NewUser { name, role: fields.required("role")? })
                .await?;
            return users_page(&pages, view, Fields::default(), Some(issued)).await;
        }
        "role" => UserChange { role: Some(fields.required("role")?), disabled: None },
        action @ ("disable" | "enable") => {
            UserChange { role: None, disabled: Some(action == "disable") }
        }
        _ => return Err(fields.unknown_action()),
    };
    accounts.change_user(view.actor(), &name, change).await?;
    pages.tower.apply_access_changes().await;
    go_to(if name == *view.caller.name() { "/" } else { USERS })
}

#[derive(Template)]
#[template(path = "audit.html")]
struct Audit {
    view: View,
    fields: Fields,
    page: Page<AuditEntry>,
}

pub(super) async fn audit(State(pages): Here, view: View, fields: Fields) -> Reply {
    let page = pages.tower.accounts().audit_log(view.actor(), &fields.page()).await?;
    Ok(render(&Audit { view, fields, page }))
}
