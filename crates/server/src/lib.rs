//! The Control Tower. Start at [`Server`], which `app.rs` puts together from each area's [`Routes`].
//!
//! **Invariant:** a route can't be added without saying who may use it, and that is checked before
//! its handler runs or its body is read.
//!
//! **Invariant:** a reply to a write means that the write is committed.
//!
//! **Invariant:** a revoked token stops within a second on every replica. Whatever holds a
//! connection open also waits on [`Caller::ended`] and [`Tower::stopping`].
//!
//! **Invariant:** the tower never touches a path that a client names.

mod app;
mod auth;
pub mod database;
mod error;
mod mcp;
mod metrics;
mod operations;
mod pages;
mod queries;
pub mod relay;
mod rest;
mod runs;
mod settings;
mod tower;
mod web;

pub use app::Server;
pub use auth::{
    Accounts, Actor, AuditEntry, Caller, IssuedToken, NewToken, NewUser, Role, Scope, Scopes,
    SignInLink, Token, TokenId, TokenStatus, User, UserChange, UserId, UserName,
};
pub use error::{ApiError, ApiResult, StartError};
pub use mcp::tool_names;
pub use runs::SqlRuns;
pub use settings::{LogFormat, PublicUrl, Settings, Sources, TlsFiles};
pub use tower::Tower;
pub use web::{Access, JsonBody, PathArgs, QueryArgs, Route, Routes};
