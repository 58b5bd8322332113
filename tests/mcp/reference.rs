//! The list of tools: its size, and its reference in the manual.

use serde_json::{Value, json};

use super::{answers, request};
use crate::support::Sandbox;
use crate::support::clients::repository;
use crate::support::tower::Tower;

const START: &str =
    "<!-- Generated from the code. Refresh with UPDATE_DOCS=1 cargo xtask test. -->\n";
const END: &str = "<!-- End of the generated part. -->\n";

fn list() -> Value {
    request(1, "tools/list", json!({}))
}

fn tools(mut reply: Value) -> Vec<Value> {
    serde_json::from_value(reply["result"]["tools"].take()).expect("a list")
}

fn on_stdio() -> Vec<Value> {
    tools(answers(&Sandbox::new(), list().to_string()).remove(0))
}

#[test]
fn both_servers_list_the_same_tools_in_under_10_kb() {
    let tower = Tower::start(&Sandbox::new());
    let lists = [on_stdio(), tools(tower.call("POST", "/mcp", &tower.admin_token, list()).1)];
    let names = |list: &[Value]| list.iter().map(|tool| tool["name"].clone()).collect::<Vec<_>>();
    assert_eq!(names(&lists[0]), names(&lists[1]));
    for list in lists {
        let shown = list.iter().map(|tool| json!({ "name": tool["name"], "description": tool["description"], "inputSchema": tool["inputSchema"] }));
        let size = Value::from_iter(shown).to_string().len();
        assert!(size < 10_000, "the list takes {size} bytes of a model's context");
        assert!(list.iter().all(|tool| tool["outputSchema"]["type"] == "object"
            && tool["annotations"]["readOnlyHint"].is_boolean()));
    }
}

/// A schema's properties. An optional one ends in `?`.
fn fields(schema: &Value) -> String {
    let describe = |(name, field): (&String, &Value)| {
        let required =
            schema["required"].as_array().is_some_and(|names| names.iter().any(|own| own == name));
        let choices = field["enum"]
            .as_array()
            .map(|choices| choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "));
        let kind = field["type"].as_str().filter(|kind| *kind != "string").map(str::to_owned);
        let notes: Vec<_> = choices
            .or(kind)
            .into_iter()
            .chain(field["description"].as_str().map(|text| text.replace('\n', " ")))
            .collect();
        let notes =
            if notes.is_empty() { String::new() } else { format!(" ({})", notes.join("; ")) };
        format!("`{name}{}`{notes}", if required { "" } else { "?" })
    };
    schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(describe)
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn the_manuals_reference_is_current() {
    let entry = |tool: &Value| {
        let text = |key: &str| tool[key].as_str().unwrap_or_default();
        let scope =
            if tool["annotations"]["readOnlyHint"] == true { "state:read" } else { "state:write" };
        let (arguments, result) = (fields(&tool["inputSchema"]), fields(&tool["outputSchema"]));
        let result = if result.is_empty() { "an object" } else { &result };
        format!(
            "\n### `{}`\n\n{}\n\n- Arguments: {arguments}\n- Result: {result}\n- Scope: `{scope}`\n",
            text("name"),
            text("description")
        )
    };
    let reference: String = on_stdio().iter().map(entry).collect();
    let path = repository().join("docs/mcp.md");
    let page = std::fs::read_to_string(&path).unwrap();
    let (before, after) = (page.split_once(START).unwrap().0, page.split_once(END).unwrap().1);
    let current = format!("{before}{START}{reference}\n{END}{after}");
    crate::support::assert_generated("docs/mcp.md", &current);
}
