//! The official conformance suite's scenarios that apply to a server with only tools, and tools of its own.

use serde_json::Value;

use crate::support::Sandbox;
use crate::support::clients::conformance;
use crate::support::tower::Tower;

/// Checks that need prompts, resources or a tool that the suite defines.
const NOT_APPLICABLE: [&str; 7] = [
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-missing-capability-http-400",
    "sep-2575-server-no-log-without-loglevel",
    "sep-2575-server-rejects-undeclared-capability",
];

pub(crate) const WITH_HANDSHAKE: [&str; 6] = [
    "server-initialize",
    "server-session-lifecycle",
    "ping",
    "tools-list",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
];

pub(crate) const STATELESS: [&str; 6] = [
    "server-stateless",
    "tools-list",
    "caching",
    "http-header-validation",
    "server-sse-multiple-streams",
    "dns-rebinding-protection",
];

fn passes(revision: &str, scenarios: &[&str]) {
    let sandbox = Sandbox::new();
    let tower = Tower::start(&sandbox);
    assert_passes(&sandbox, &format!("{}/mcp", tower.url), &tower.admin_token, revision, scenarios);
}

pub(crate) fn assert_passes(
    sandbox: &Sandbox,
    url: &str,
    token: &str,
    revision: &str,
    scenarios: &[&str],
) {
    let fails = |check: &&Value| {
        (check["status"] == "FAILURE" || check["status"] == "WARNING")
            && !NOT_APPLICABLE.iter().any(|id| check["id"] == *id)
    };
    for scenario in scenarios {
        let checks = conformance(sandbox, url, token, scenario, revision);
        let failed: Vec<_> = checks.iter().filter(fails).collect();
        assert!(failed.is_empty(), "{scenario}: {failed:#?}");
        assert!(checks.iter().any(|check| check["status"] == "SUCCESS"), "{scenario}: {checks:#?}");
    }
}

#[test]
fn with_a_handshake() {
    passes("2025-11-25", &WITH_HANDSHAKE);
}

#[test]
fn without_one() {
    passes("2026-07-28", &STATELESS);
}
