//! What every request passes before its handler: host, origin, token, scope, body and CSRF checks.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use url::form_urlencoded;

use super::route::{Access, Declaration, Routes};
use super::{body, cookies};
use crate::auth::Kind;
use crate::{ApiError, ApiResult, Caller, Tower};

/// The address at the other end of a request's connection.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Peer(pub(crate) IpAddr);

impl From<SocketAddr> for Peer {
    fn from(address: SocketAddr) -> Self {
        Self(address.ip().to_canonical())
    }
}

struct Gate {
    tower: Tower,
    route: Declaration,
}

/// Puts each route behind its gate. `error_page` tells a browser that it has asked for no route.
pub(crate) fn router(
    tower: &Tower,
    routes: Routes,
    error_page: fn(ApiError) -> Response,
) -> Router {
    let mut router = Router::new();
    for (route, handler) in routes.0 {
        let path = route.path;
        let gate = from_fn_with_state(Arc::new(Gate { tower: tower.clone(), route }), pass);
        router = router.route(path, handler.route_layer(gate));
    }
    let show = move |headers: &HeaderMap, error: ApiError| {
        if wants_html(headers) { error_page(error) } else { error.json() }
    };
    router
        .fallback(async move |headers: HeaderMap| {
            show(&headers, ApiError::not_found("there is nothing at this address"))
        })
        .method_not_allowed_fallback(async move |method: Method, headers: HeaderMap| {
            let message = format!("this address doesn't take {method}");
            show(
                &headers,
                ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "METHOD_NOT_ALLOWED", message),
            )
        })
}

async fn pass(State(gate): State<Arc<Gate>>, request: Request, next: Next) -> Response {
    let started = Instant::now();
    let (mut parts, body) = request.into_parts();
    let mut response = match gate.admit(&mut parts, body).await {
        Ok(body) => {
            let mut request = Request::from_parts(parts, Body::from(body));
            // The route's own limit has been applied, and may be above axum's.
            DefaultBodyLimit::disable().apply(&mut request);
            let mut response = next.run(request).await;
            let error = response.extensions_mut().remove::<ApiError>();
            error.filter(|_| gate.route.page).map_or(response, gate.route.errors)
        }
        Err(error) => gate.refuse(&parts, error),
    };
    let headers = response.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    // The declared path is recorded, never the real one, which may hold a sign-in code.
    let Declaration { method, path, .. } = &gate.route;
    let (status, took) = (response.status().as_u16(), started.elapsed());
    gate.tower.metrics().observe(method, path, status, took);
    tracing::debug!(%method, route = path, status, micros = took.as_micros(), "request");
    response
}

impl Gate {
    async fn admit(&self, parts: &mut Parts, body: Body) -> ApiResult<Bytes> {
        let access = self.route.access;
        if access != Access::Probe {
            self.tower.site().check(&parts.headers)?;
        }
        let caller = if access.needs_caller() { Some(self.identify(parts).await?) } else { None };
        // Only now, so that a stranger can't make the tower hold a large body.
        let patience = self.tower.settings().client_timeout();
        let body = body::read(body, &self.route, patience, &mut parts.extensions).await?;
        if let Some(caller) = caller {
            if !parts.method.is_safe() && !caller.passes_csrf(|| offered_csrf(parts, &body)) {
                let message = "the request lacks this session's CSRF token: reload the page";
                return Err(ApiError::new(StatusCode::FORBIDDEN, "CSRF_FAILED", message));
            }
            // A slow body must not carry a request past its token's revocation.
            if caller.has_ended() {
                self.identify(parts).await?;
            }
            parts.extensions.insert(caller);
        }
        Ok(body)
    }

    async fn identify(&self, parts: &Parts) -> ApiResult<Caller> {
        let (kind, secret) = credential(&parts.headers)?;
        let Some(&Peer(address)) = parts.extensions.get() else {
            return Err(ApiError::internal("the request came over no connection"));
        };
        let caller = self.tower.authenticator().identify(kind, secret, address).await?;
        self.route.access.admit(&caller)?;
        Ok(caller)
    }

    fn refuse(&self, parts: &Parts, error: ApiError) -> Response {
        if !(self.route.page
            && error.status == StatusCode::UNAUTHORIZED
            && wants_html(&parts.headers))
        {
            return error.reply_with(self.route.errors);
        }
        let asked = parts.uri.path_and_query().filter(|_| parts.method.is_safe());
        let asked = asked.map_or("/", |asked| asked.as_str());
        let next: String = form_urlencoded::byte_serialize(asked.as_bytes()).collect();
        Redirect::to(&format!("/sign-in?next={next}")).into_response()
    }
}

fn wants_html(headers: &HeaderMap) -> bool {
    let accept = headers.get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    accept.is_some_and(|accept| accept.contains("text/html"))
}

/// The bearer token if there is an `Authorization` header, else the session cookie.
fn credential(headers: &HeaderMap) -> ApiResult<(Kind, &str)> {
    let found = match headers.get(header::AUTHORIZATION) {
        Some(value) => (value.to_str().ok())
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| (Kind::Token, token.trim())),
        None => cookies::read(headers, cookies::SESSION).map(|secret| (Kind::Session, secret)),
    };
    found.ok_or_else(|| {
        ApiError::unauthorized("no token was given: send one as `Authorization: Bearer TOKEN`")
    })
}

fn offered_csrf(parts: &Parts, body: &[u8]) -> Option<String> {
    match parts.headers.get("x-csrf-token") {
        Some(value) => value.to_str().ok().map(str::to_owned),
        None => form_urlencoded::parse(body)
            .find(|(name, _)| name == "csrf")
            .map(|(_, value)| value.into_owned()),
    }
}
