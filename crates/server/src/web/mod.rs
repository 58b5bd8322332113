//! From a socket to a handler: connections, TLS, routes and the checks before each.

mod body;
pub(crate) mod cookies;
mod extract;
mod gate;
pub(crate) mod listener;
pub(crate) mod openapi;
mod route;
mod site;
pub(crate) mod tls;

pub(crate) use body::Cut;
pub use extract::{JsonBody, PathArgs, QueryArgs};
pub(crate) use gate::{Peer, router};
pub use route::{Access, Route, Routes};
pub(crate) use site::Site;
