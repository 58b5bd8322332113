//! The OpenAPI file, made from the routes' declarations.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::route::{Access, Declaration, Route, Routes};
use crate::error::Failure;

/// `routes`, and one more that describes them all.
pub(crate) fn described(routes: Routes) -> Routes {
    let own = |all: Arc<[Declaration]>| {
        let handler = async |State(all): State<Arc<[Declaration]>>| Json(document(&all));
        let route = Route::get("/api/openapi.json", Access::SignedIn, handler);
        Routes::with_state(all, [route.summary("This description")])
    };
    let itself = own(Arc::new([]));
    let all = routes.0.iter().chain(&itself.0).map(|(route, _)| route.clone()).collect();
    routes.and(own(all))
}

fn document(routes: &[Declaration]) -> Value {
    let mut schemas = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into())
        .into_generator();
    let mut paths = json!({});
    for route in routes {
        let method = route.method.as_str().to_ascii_lowercase();
        paths[route.path.replace("{*", "{")][method] = operation(route, &mut schemas);
    }
    let failure = content(schemas.subschema_for::<Failure>());
    let mut schemas = schemas.take_definitions(true);
    schemas.sort_keys();
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Autopilot Control Tower", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "Failure": { "description": "Refused or failed", "content": failure } },
            "schemas": schemas,
        },
    })
}

fn content(schema: impl Into<Value>) -> Value {
    json!({ "application/json": { "schema": schema.into() } })
}

fn operation(route: &Declaration, schemas: &mut SchemaGenerator) -> Value {
    let security: Vec<_> = match route.access.scopes() {
        [] if route.access.needs_caller() => vec![json!({ "token": [] })],
        scopes => scopes.iter().map(|scope| json!({ "token": [scope] })).collect(),
    };
    let mut operation = json!({ "summary": route.summary, "security": security });
    let parameters = parameters(route, schemas);
    if !parameters.is_empty() {
        operation["parameters"] = parameters.into();
    }
    if let Some(body) = route.body {
        operation["requestBody"] = json!({ "required": true, "content": content(body(schemas)) });
    }
    let mut success = json!({ "description": route.status.canonical_reason() });
    if let Some(reply) = route.reply {
        success["content"] = content(reply(schemas));
    }
    operation["responses"] = json!({
        route.status.as_str(): success,
        "default": { "$ref": "#/components/responses/Failure" },
    });
    operation
}

fn parameters(route: &Declaration, schemas: &mut SchemaGenerator) -> Vec<Value> {
    let in_path = route.path.split('/').filter(|part| part.starts_with('{')).map(|part| {
        let name = part.trim_matches(['{', '*', '}']);
        json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } })
    });
    let query = route.query.map(|query| query(schemas).to_value()).unwrap_or_default();
    let required = query["required"].as_array();
    let in_query = query["properties"].as_object().into_iter().flat_map(Map::iter);
    let in_query = in_query.map(|(name, schema)| {
        let required = required.is_some_and(|names| names.iter().any(|known| known == name));
        json!({ "name": name, "in": "query", "required": required, "schema": schema })
    });
    in_path.chain(in_query).collect()
}
