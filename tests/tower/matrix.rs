//! Every route and tool, tried with no token, a revoked one, each scope and each role.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::call_tool;
use crate::support::Sandbox;
use crate::support::tower::Tower;

/// Who may use a route or a tool.
#[derive(Debug, Clone, Copy)]
enum Needs {
    /// Anyone, and an empty request gets this status.
    Nothing(u16),
    AnyToken,
    OneOf(&'static [&'static str]),
}

use Needs::{AnyToken, Nothing, OneOf};

const READ: Needs = OneOf(&["state:read"]);
const WRITE: Needs = OneOf(&["state:write"]);
const STATE: Needs = OneOf(&["state:read", "state:write"]);
const BRIDGE: Needs = OneOf(&["bridge:connect"]);
const EXECUTE: Needs = OneOf(&["mcp:execute"]);
const SEE: Needs = OneOf(&["collection:read"]);
const ARRANGE: Needs = OneOf(&["collection:write"]);
const TOKENS: Needs = OneOf(&["token:manage", "admin"]);
const ADMIN: Needs = OneOf(&["admin"]);

const ROUTES: &[(&str, Needs)] = &[
    ("GET /healthz", Nothing(200)),
    ("GET /readyz", Nothing(200)),
    ("GET /metrics", OneOf(&["metrics:read"])),
    ("GET /", READ),
    ("GET /projects/{id}", READ),
    ("GET /projects/{id}/checkpoints", READ),
    ("GET /costs", READ),
    ("GET /costs.csv", READ),
    ("GET /runs", READ),
    ("GET /runs/{key}", READ),
    ("GET /dashboard/settings/bridge", SEE),
    ("POST /dashboard/settings/bridge", ARRANGE),
    ("GET /dashboard/collections", SEE),
    ("POST /dashboard/collections", ARRANGE),
    ("GET /dashboard/collections/{id}", SEE),
    ("POST /dashboard/collections/{id}", ARRANGE),
    ("POST /dashboard/collections/{id}/try", EXECUTE),
    ("GET /dashboard/settings", READ),
    ("POST /dashboard/settings", TOKENS),
    ("GET /dashboard/settings/alerts", SEE),
    ("POST /dashboard/settings/alerts", ARRANGE),
    ("GET /dashboard/settings/users", ADMIN),
    ("POST /dashboard/settings/users", ADMIN),
    ("GET /dashboard/settings/audit", ADMIN),
    ("GET /static/{version}/{file}", Nothing(404)),
    ("GET /sign-in", Nothing(200)),
    ("POST /sign-in", Nothing(400)),
    ("GET /sign-in/{code}", Nothing(401)),
    ("POST /sign-out", AnyToken),
    ("POST /mcp", STATE),
    ("GET /mcp", STATE),
    ("DELETE /mcp", STATE),
    ("GET /api/openapi.json", AnyToken),
    ("GET /api/me", AnyToken),
    ("POST /api/sign-in-links", READ),
    ("GET /api/tokens", TOKENS),
    ("POST /api/tokens", TOKENS),
    ("DELETE /api/tokens/{id}", TOKENS),
    ("GET /api/users", ADMIN),
    ("POST /api/users", ADMIN),
    ("PATCH /api/users/{name}", ADMIN),
    ("GET /api/audit", ADMIN),
    ("GET /api/projects", READ),
    ("GET /api/projects/{id}", READ),
    ("GET /api/projects/{id}/status", READ),
    ("GET /api/projects/{id}/lanes", READ),
    ("GET /api/projects/{id}/checkpoints", READ),
    ("GET /api/projects/{id}/checkpoints/{checkpoint}", READ),
    ("GET /api/projects/{id}/log", READ),
    ("GET /api/costs", READ),
    ("GET /api/runs", READ),
    ("GET /api/runs/{key}", READ),
    ("GET /api/bridge", BRIDGE),
    ("POST /api/bridge", BRIDGE),
    ("DELETE /api/bridge", BRIDGE),
    ("POST /api/mcp/{user}/{slug}/http", EXECUTE),
    ("GET /api/mcp/{user}/{slug}/http", EXECUTE),
    ("GET /api/user/bridge", SEE),
    ("DELETE /api/user/bridge/laptops/{id}", ARRANGE),
    ("GET /api/user/bridge/calls", SEE),
    ("GET /api/user/bridge/preferences", SEE),
    ("PATCH /api/user/bridge/preferences", ARRANGE),
    ("POST /api/user/bridge/test-alert", ARRANGE),
    ("GET /api/collections", SEE),
    ("POST /api/collections", ARRANGE),
    ("GET /api/collections/{id}", SEE),
    ("PATCH /api/collections/{id}", ARRANGE),
    ("DELETE /api/collections/{id}", ARRANGE),
    ("PUT /api/collections/{id}/shares/{user}", ARRANGE),
    ("DELETE /api/collections/{id}/shares/{user}", ARRANGE),
    ("GET /api/collections/{id}/calls", SEE),
    ("GET /api/collections/{id}/bridge-tools", SEE),
    ("POST /api/collections/{id}/bridge-tools", ARRANGE),
    ("PATCH /api/collections/{id}/bridge-tools/{toolId}", ARRANGE),
    ("DELETE /api/collections/{id}/bridge-tools/{toolId}", ARRANGE),
];

const TOOLS: &[(&str, Needs)] = &[
    ("project_lookup", READ),
    ("project_list", READ),
    ("project_status", READ),
    ("project_register", WRITE),
    ("execution_start", WRITE),
    ("execution_finish", WRITE),
    ("checkpoint_save", WRITE),
    ("checkpoint_load", READ),
    ("checkpoint_list", READ),
    ("progress_update", WRITE),
    ("activity_log", WRITE),
    ("activity_list", READ),
    ("cost_record", WRITE),
    ("cost_report", READ),
    ("records_write", WRITE),
    ("init_run", WRITE),
    ("emit_event", WRITE),
    ("register_artifact", WRITE),
    ("complete_run", WRITE),
    ("get_run_state", READ),
    ("run_push", WRITE),
    ("run_load", READ),
    ("run_list", READ),
];

/// A viewer has the first three, and a member all but the last.
const SCOPES: [&str; 9] = [
    "state:read",
    "collection:read",
    "metrics:read",
    "state:write",
    "bridge:connect",
    "mcp:execute",
    "collection:write",
    "token:manage",
    "admin",
];

#[derive(Debug, PartialEq)]
enum Verdict {
    Unauthorized,
    Forbidden,
    Admitted,
}

struct Holder {
    label: &'static str,
    token: String,
    /// `None` if the token is no good.
    scopes: Option<&'static [&'static str]>,
}

impl Holder {
    fn all(tower: &Tower) -> Vec<Self> {
        let scopes: &'static [_] = &SCOPES;
        let holder = |label, token, scopes| Self { label, token, scopes };
        let revoked = tower.token("admin", &["all"]);
        tower.revoke(&revoked);
        let demoted = tower.user("former", "admin");
        tower.admin(&["user", "role", "former", "viewer"]).ok();
        let mut holders = vec![
            holder("no token", String::new(), None),
            holder("a revoked token", revoked, None),
            holder("a viewer", tower.user("auditor", "viewer"), Some(&scopes[..3])),
            holder("an admin who became a viewer", demoted, Some(&scopes[..3])),
            holder("a member", tower.user("dev", "member"), Some(&scopes[..8])),
            holder("an admin", tower.user("lead", "admin"), Some(scopes)),
        ];
        holders.extend(
            scopes.chunks(1).map(|one| holder(one[0], tower.token("admin", one), Some(one))),
        );
        holders
    }

    fn deserves(&self, needs: Needs) -> Verdict {
        match (self.scopes, needs) {
            (None, _) => Verdict::Unauthorized,
            (Some(held), OneOf(needed)) if !needed.iter().any(|scope| held.contains(scope)) => {
                Verdict::Forbidden
            }
            _ => Verdict::Admitted,
        }
    }
}

fn verdict(status: u16) -> Verdict {
    assert!(status < 500, "the tower failed with {status}");
    match status {
        401 => Verdict::Unauthorized,
        403 => Verdict::Forbidden,
        _ => Verdict::Admitted,
    }
}

fn assert_covers(table: &[(&str, Needs)], served: BTreeSet<String>) {
    let tabled: BTreeSet<_> = table.iter().map(|(name, _)| name.to_string()).collect();
    let apart: Vec<_> = served.symmetric_difference(&tabled).collect();
    assert!(apart.is_empty(), "the tower and this file's table disagree on {apart:?}");
}

#[test]
fn each_route_admits_exactly_whom_it_should() {
    let tower = Tower::start(&Sandbox::new());
    let description = tower.get("/api/openapi.json", &tower.admin_token);
    let served = description["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods
            .as_object()
            .unwrap()
            .keys()
            .map(move |method| format!("{} {path}", method.to_uppercase()))
    });
    assert_covers(ROUTES, served.collect());

    let nothing = |part| {
        if str::starts_with(part, '{') { "019b0000-0000-7000-8000-000000000000" } else { part }
    };
    for holder in Holder::all(&tower) {
        for (route, needs) in ROUTES {
            let (method, path) = route.split_once(' ').unwrap();
            let path = path.split('/').map(nothing).collect::<Vec<_>>().join("/");
            // A body that no route accepts, so that an admitted request changes nothing.
            let body = if method == "GET" { "" } else { "?" };
            let status =
                tower.request(method, &path, &holder.token).body(body).send().unwrap().status();
            match needs {
                Nothing(usual) => assert_eq!(status, *usual, "{route} with {}", holder.label),
                _ => assert_eq!(
                    verdict(status.as_u16()),
                    holder.deserves(*needs),
                    "{route} with {}",
                    holder.label
                ),
            }
        }
    }
}

#[test]
fn each_tool_admits_exactly_whom_it_should() {
    let tower = Tower::start(&Sandbox::new());
    assert_covers(TOOLS, autopilot_server::tool_names().into_iter().map(String::from).collect());

    for holder in Holder::all(&tower) {
        for (tool, needs) in TOOLS {
            let (status, reply) = call_tool(&tower, &holder.token, tool, json!({}));
            let meta = reply["result"]["_meta"].as_object();
            let got = match verdict(status) {
                Verdict::Admitted
                    if meta.is_some_and(|meta| meta.values().any(|kind| kind == "forbidden")) =>
                {
                    Verdict::Forbidden
                }
                other => other,
            };
            assert_eq!(got, holder.deserves(*needs), "{tool} with {}: {reply}", holder.label);
            assert!(status != 200 || reply["result"] != Value::Null, "{tool}: {reply}");
        }
    }
}
