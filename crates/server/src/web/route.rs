//! Routes, each declared with who may use it. There is no other way to add one.

use axum::handler::Handler;
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter, on};
use http::{Method, StatusCode};
use schemars::{JsonSchema, Schema, SchemaGenerator};

use crate::{ApiError, ApiResult, Caller, Scope};

/// The largest request body, unless the route says otherwise.
const BODY_LIMIT: usize = 4 * 1024 * 1024;

/// Who may use a route.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Anyone, under any host name: a load balancer's checks.
    Probe,
    /// Anyone: sign-in and static files.
    Public,
    /// Any good token or session, whatever its scopes.
    SignedIn,
    /// A caller with this scope.
    Scope(Scope),
    /// A caller with at least one of these scopes.
    AnyOf(&'static [Scope]),
}

impl Access {
    pub(super) fn needs_caller(self) -> bool {
        !matches!(self, Self::Probe | Self::Public)
    }

    /// The scopes of which a caller needs one, if any.
    pub(super) fn scopes(&self) -> &[Scope] {
        match self {
            Self::Probe | Self::Public | Self::SignedIn => &[],
            Self::Scope(scope) => std::slice::from_ref(scope),
            Self::AnyOf(scopes) => scopes,
        }
    }

    pub(super) fn admit(self, caller: &Caller) -> ApiResult<()> {
        match self.scopes() {
            scopes @ [first, ..] if !scopes.iter().any(|scope| caller.has(*scope)) => {
                caller.require(*first)
            }
            _ => Ok(()),
        }
    }
}

pub(super) type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

/// All that is known of a route but its handler.
#[derive(Debug, Clone)]
pub(super) struct Declaration {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) access: Access,
    pub(super) body_limit: usize,
    pub(super) takes_cut_body: bool,
    pub(super) errors: fn(ApiError) -> Response,
    /// Whether a browser that isn't signed in is sent to the sign-in page.
    pub(super) page: bool,
    pub(super) summary: &'static str,
    pub(super) query: Option<SchemaOf>,
    pub(super) body: Option<SchemaOf>,
    pub(super) status: StatusCode,
    pub(super) reply: Option<SchemaOf>,
}

/// One method on one path, whose handler takes the state `S`.
#[derive(Debug)]
#[must_use]
pub struct Route<S> {
    declaration: Declaration,
    handler: MethodRouter<S>,
}

macro_rules! constructors {
    ($($name:ident: $method:ident),+) => {$(
        #[doc = concat!("A `", stringify!($method), "` route.")]
        pub fn $name<T: 'static>(path: &'static str, access: Access, handler: impl Handler<T, S>) -> Self {
            Self::new(Method::$method, path, access, on(MethodFilter::$method, handler))
        }
    )+};
}

impl<S: Clone + Send + Sync + 'static> Route<S> {
    constructors!(get: GET, post: POST, put: PUT, patch: PATCH, delete: DELETE);

    fn new(method: Method, path: &'static str, access: Access, handler: MethodRouter<S>) -> Self {
        let declaration = Declaration {
            method,
            path,
            access,
            body_limit: BODY_LIMIT,
            takes_cut_body: false,
            errors: ApiError::json,
            page: false,
            summary: "",
            query: None,
            body: None,
            status: StatusCode::OK,
            reply: None,
        };
        Self { declaration, handler }
    }

    /// Sets the largest request body, in bytes.
    pub fn body_limit(mut self, bytes: usize) -> Self {
        self.declaration.body_limit = bytes;
        self
    }

    /// Leaves a body over the limit for the handler to refuse. It gets the start, marked [`Cut`](super::Cut).
    pub(crate) fn takes_cut_body(mut self) -> Self {
        self.declaration.takes_cut_body = true;
        self
    }

    /// Sets the form in which a request is refused before it reaches the handler.
    pub fn errors(mut self, envelope: fn(ApiError) -> Response) -> Self {
        self.declaration.errors = envelope;
        self
    }

    /// Marks a page: a browser that isn't signed in goes to sign in, and then comes back.
    /// Every other error, the handler's too, is shown by `error_page`.
    pub fn page(mut self, error_page: fn(ApiError) -> Response) -> Self {
        self.declaration.page = true;
        self.errors(error_page)
    }

    /// Says what the route does, for the OpenAPI file.
    pub fn summary(mut self, summary: &'static str) -> Self {
        self.declaration.summary = summary;
        self
    }

    /// Names the type of the query string, for the OpenAPI file.
    pub fn query<Q: JsonSchema>(mut self) -> Self {
        self.declaration.query = Some(Q::json_schema);
        self
    }

    /// Names the type of the JSON body, for the OpenAPI file.
    pub fn body<B: JsonSchema>(mut self) -> Self {
        self.declaration.body = Some(SchemaGenerator::subschema_for::<B>);
        self
    }

    /// Names the type of the JSON reply, for the OpenAPI file.
    pub fn reply<R: JsonSchema>(mut self) -> Self {
        self.declaration.reply = Some(SchemaGenerator::subschema_for::<R>);
        self
    }

    /// Names the status of success, for the OpenAPI file, if it isn't 200.
    pub fn status(mut self, status: StatusCode) -> Self {
        self.declaration.status = status;
        self
    }
}

/// Routes that have their state.
#[derive(Debug, Default)]
#[must_use]
pub struct Routes(pub(super) Vec<(Declaration, MethodRouter)>);

impl Routes {
    /// Gives `routes` the state that their handlers extract.
    pub fn with_state<S: Clone + Send + Sync + 'static>(
        state: S,
        routes: impl IntoIterator<Item = Route<S>>,
    ) -> Self {
        let bind = |route: Route<S>| (route.declaration, route.handler.with_state(state.clone()));
        Self(routes.into_iter().map(bind).collect())
    }

    /// These routes and `more`.
    pub fn and(mut self, more: Self) -> Self {
        self.0.extend(more.0);
        self
    }
}
