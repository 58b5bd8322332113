//! The official conformance suite on a collection, whose laptop has the tools that the suite calls.

use serde_json::{Value, json};

use super::plain_client::SIMPLE;
use crate::bridge::rig::Rig;
use crate::bridge::stand_in::StandIn;
use crate::mcp::conformance::{STATELESS, WITH_HANDSHAKE, assert_passes};
use crate::support::Sandbox;
use crate::support::clients::script;

const PROGRESS: &str = "test_tool_with_progress";
const MIRRORED: &str = "test_mirrored_argument";

const CALLS: [&str; 7] = [
    "tools-call-simple-text",
    "tools-call-image",
    "tools-call-audio",
    "tools-call-embedded-resource",
    "tools-call-mixed-content",
    "tools-call-error",
    "tools-call-with-progress",
];

fn results() -> Value {
    let text = json!({ "type": "text", "text": "Some text" });
    let image = json!({ "type": "image", "data": "AA==", "mimeType": "image/png" });
    let resource = json!({ "type": "resource", "resource": { "uri": "test://one", "mimeType": "text/plain", "text": "One" } });
    json!({
        "test_simple_text": { "content": [text] },
        "test_image_content": { "content": [image] },
        "test_audio_content": { "content": [{ "type": "audio", "data": "AA==", "mimeType": "audio/wav" }] },
        "test_embedded_resource": { "content": [resource] },
        "test_multiple_content_types": { "content": [text, image, resource] },
        "test_error_handling": { "content": [text], "isError": true },
        "test_trigger_tool_change": { "content": [text] },
        MIRRORED: { "content": [text] },
        PROGRESS: { "content": [text] },
    })
}

fn tools(extra: Option<&str>) -> Value {
    let results = results();
    let names = results.as_object().expect("a map").keys().map(String::as_str).chain(extra);
    let schema = |name| match name {
        MIRRORED => {
            json!({ "type": "object", "properties": { "region": { "type": "string", "x-mcp-header": "Region" } } })
        }
        _ => json!({ "type": "object" }),
    };
    names.map(|name| json!({ "name": name, "description": "For the suite", "inputSchema": schema(name) })).collect()
}

fn passes(revision: &str, scenarios: &[&str]) {
    let mut rig = Rig::new(SIMPLE);
    let server = rig.laptop.add("s", StandIn::with_tools(tools(None)));
    rig.start(9);
    std::thread::spawn(move || {
        for turn in 0.. {
            let call = server.next_call();
            let name = call.params["name"].as_str().expect("a name");
            match name {
                PROGRESS => [0, 50, 100]
                    .into_iter()
                    .for_each(|step| call.progress(json!({ "progress": step, "total": 100 }))),
                "test_trigger_tool_change" => server.set_tools(tools(Some(&format!("new{turn}")))),
                _ => {}
            }
            call.reply(&results()[name]);
        }
    });
    let machine = Sandbox::new()
        .with_env("NODE_OPTIONS", format!("--import={:?}", script("bridged-names.mjs")));
    assert_passes(&machine, &rig.endpoint("all"), &rig.token, revision, scenarios);
}

#[test]
fn with_a_handshake() {
    passes("2025-11-25", &WITH_HANDSHAKE);
}

#[test]
fn without_one() {
    passes("2026-07-28", &[&STATELESS[..], &["http-custom-header-server-validation"]].concat());
}

#[test]
fn calls_with_a_handshake() {
    passes("2025-11-25", &CALLS);
}

#[test]
fn calls_without_one() {
    passes("2026-07-28", &CALLS);
}
