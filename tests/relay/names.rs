//! The names under which tools are listed.

use std::collections::BTreeSet;

use serde_json::json;

use crate::bridge::caller::Caller;
use crate::bridge::rig::{Rig, Setup, on_both_transports};
use crate::bridge::stand_in::{StandIn, text_result, tools};

on_both_transports!(long_names_get_short_ones_that_last, clashing_names_each_reach_their_own_tool);

/// Makes each tool answer with `label`, a slash and its own name.
fn introduce(server: &StandIn, label: &'static str) {
    server.on("tools/call", move |params| {
        Some(text_result(&format!("{label}/{}", params["name"].as_str()?)).to_string())
    });
}

fn reached(caller: &Caller, name: &str) -> String {
    caller.call(name, json!({})).text()
}

fn assert_valid(names: &[String]) {
    let is_valid = |name: &String| {
        name.len() <= 44 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    assert!(names.iter().all(is_valid), "{names:?}");
}

fn long_names_get_short_ones_that_last(setup: Setup) {
    let own =
        ["region", "vendor"].map(|end| format!("list_purchase_orders_awaiting_approval_by_{end}"));
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("warehouse-inventory", &[&own[0], &own[1]]);
    introduce(&server, "w");
    let caller = rig.start(2);
    let names = caller.names();
    assert_valid(&names);
    assert!(names[0].contains("by_region") && names[1].contains("by_vendor"), "{names:?}");
    for (name, own) in names.iter().zip(&own) {
        assert_eq!(reached(&caller, name), format!("w/{own}"));
        assert_eq!(
            reached(&caller, &format!("bridge--warehouse-inventory--{own}")),
            format!("w/{own}")
        );
    }

    server.set_tools(tools(&[
        "list_purchase_orders_awaiting_delivery_by_region",
        &own[0],
        &own[1],
    ]));
    assert_eq!(caller.wait_for_tools(3)[1..], names);
    rig.laptop.stop();
    rig.restart_tower();
    assert_eq!(rig.start(3).names()[1..], names);
}

fn clashing_names_each_reach_their_own_tool(setup: Setup) {
    let mut rig = Rig::new(setup);
    introduce(&rig.laptop.serve("a--b", &["c"]), "a--b");
    introduce(&rig.laptop.serve("a", &["b--c", "notes.read", "notes_read", "größe"]), "a");
    introduce(&rig.laptop.serve("files", &["read"]), "desk");
    let caller = rig.start(6);
    let mut travel = rig.another_laptop("travel", &rig.token);
    introduce(&travel.serve("files", &["read"]), "travel");
    travel.start();
    let names = caller.wait_for_tools(7);
    assert_valid(&names);
    let all: BTreeSet<_> = names.iter().map(|name| reached(&caller, name)).collect();
    let wanted =
        ["a--b/c", "a/b--c", "a/notes.read", "a/notes_read", "a/größe", "desk/read", "travel/read"];
    assert_eq!(all, wanted.map(String::from).into());
    assert_eq!(reached(&caller, "bridge--files--read"), "desk/read");
    assert_eq!(reached(&caller, "bridge--a--notes.read"), "a/notes.read");

    // The name stays with the laptop that is away.
    rig.laptop.stop();
    assert_eq!(caller.wait_for_tools(1), ["files--read--travel"]);
    assert!(
        caller.call("bridge--files--read", json!({})).error().contains("`desk` is not connected")
    );
}
