//! What passes between a caller and a laptop's server.

use serde_json::{Value, json};

use super::plain_client::assert_says;
use crate::bridge::rig::{Rig, Setup, on_both_transports};
use crate::bridge::stand_in::{StandIn, tools};
use crate::support::wait_for;

const WAIT: &str = "bridge--s--wait";

on_both_transports!(
    progress_reaches_its_own_caller_in_order,
    a_cancellation_reaches_only_its_own_call,
    a_changed_list_is_announced,
    json_passes_through_whole,
    replies_never_cross_between_callers,
    long_text_survives_being_cut_inside_a_character,
);

fn progress_reaches_its_own_caller_in_order(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("s", &["wait"]);
    rig.start(1);
    let calls = ["first", "second"].map(|name| {
        let params = json!({ "name": WAIT, "_meta": { "progressToken": 1 } });
        (name, rig.caller().send(1, "tools/call", params), server.next_call())
    });
    for step in 1..=3 {
        for (name, reply, call) in &calls {
            call.progress(json!({ "progress": step, "total": 3, "message": name }));
            if step == 3 {
                call.reply_text(name);
            }
            assert_eq!(
                reply.next()["params"],
                json!({ "progressToken": 1, "progress": step, "total": 3, "message": name })
            );
        }
    }
    for (name, reply, _) in &calls {
        assert_eq!(reply.text(), *name);
    }
}

fn a_cancellation_reaches_only_its_own_call(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("s", &["wait", "echo"]);
    let (a, b) = (rig.start(2), rig.caller());
    let (reply_a, call_a) = (a.send(7, "tools/call", json!({ "name": WAIT })), server.next_call());
    let (reply_b, call_b) = (b.send(7, "tools/call", json!({ "name": WAIT })), server.next_call());
    a.notify("notifications/cancelled", json!({ "requestId": 7 }));
    let cancelled = |count| {
        let notices = wait_for("a cancellation", || {
            Some(server.received("notifications/cancelled")).filter(|all| all.len() >= count)
        });
        notices.iter().map(|notice| notice["requestId"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(cancelled(1), std::slice::from_ref(&call_a.id));
    call_a.reply_text("late");
    call_b.reply_text("for b");
    assert_eq!(reply_b.text(), "for b");
    assert_says(&reply_a.error(), &["cancelled"]);
    assert_eq!(reply_a.next_raw(), None);

    // A caller that hangs up cancels too.
    let params = json!({ "name": WAIT, "_meta": { "progressToken": 1 } });
    let request =
        a.post(json!({ "jsonrpc": "2.0", "id": 8, "method": "tools/call", "params": params }));
    let hanging_up = std::thread::spawn(|| drop(request.send()));
    let call_c = server.next_call();
    call_c.progress(json!({ "progress": 1 }));
    hanging_up.join().expect("no panic");
    assert_eq!(cancelled(2), [call_a.id, call_c.id]);
    a.echoes("s");
}

fn a_changed_list_is_announced(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("s", &["old"]);
    let caller = rig.start(1);
    assert_eq!(caller.initialized["capabilities"]["tools"]["listChanged"], true);
    let notices = caller.listen();
    server.set_tools(tools(&["new"]));
    assert_eq!(notices.next()["method"], "notifications/tools/list_changed");
    wait_for("the new list", || (caller.names() == ["bridge--s--new"]).then_some(()));
    assert_says(&caller.call("bridge--s--old", json!({})).error(), &["`bridge--s--old` is gone"]);
    rig.laptop.stop();
    assert_eq!(notices.next()["method"], "notifications/tools/list_changed");
    caller.wait_for_tools(0);
}

fn json_passes_through_whole(setup: Setup) {
    let mut definition = json!({
        "name": "wait", "title": "Wait", "annotations": { "readOnlyHint": true }, "_meta": { "a/b": 1 }, "x-future": [null],
        "outputSchema": { "type": "object" },
        "inputSchema": {
            "type": "object", "$defs": { "n": { "maximum": 9_007_199_254_740_993_u64 } },
            "properties": { "n": { "oneOf": [{ "$ref": "#/$defs/n" }, { "type": "null" }] } },
        },
    });
    let mut rig = Rig::new(setup);
    let server = rig.laptop.add("s", StandIn::with_tools(json!([definition])));
    let caller = rig.start(1);
    definition["name"] = WAIT.into();
    assert_eq!(caller.list(), json!({ "tools": [definition] }));

    let arguments =
        r#"{"n":9007199254740993,"wide":123456789012345678901234567890.10,"text":"\u00f1\u0000"}"#;
    let reply = caller.send(
        1,
        "tools/call",
        format!(r#"{{"name":"{WAIT}","arguments":{arguments},"_meta":{{"x/trace":"t1"}}}}"#),
    );
    let call = server.next_call();
    assert_says(&call.line, &[arguments]);
    assert_eq!(call.params["_meta"], json!({ "x/trace": "t1" }));
    let result = r#"{"content":[{"type":"image","data":"AA==","mimeType":"image/png"},{"type":"hologram","depth":1e3}],"structuredContent":{"n":9007199254740993},"isError":true,"x-future":{}}"#;
    call.reply(result);
    assert_says(&reply.next_raw().expect("a result"), &[result]);

    let (reply, error) = (
        caller.send(2, "tools/call", json!({ "name": WAIT })),
        json!({ "code": -32042, "message": "no", "data": [1] }),
    );
    let call = server.next_call();
    assert_eq!(call.params.get("arguments"), None::<&Value>);
    call.fail(&error);
    assert_eq!(reply.next()["error"], error);
}

fn replies_never_cross_between_callers(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("s", &["wait"]);
    rig.start(1);
    let call = |n: usize| {
        rig.caller().send(
            1,
            "tools/call",
            json!({ "name": WAIT, "arguments": { "text": n.to_string() } }),
        )
    };
    let replies: Vec<_> = (0..20).map(call).collect();
    let calls: Vec<_> = replies.iter().map(|_| server.next_call()).collect();
    for call in calls.iter().rev() {
        call.reply_text(call.params["arguments"]["text"].as_str().expect("a text"));
    }
    for (n, reply) in replies.iter().enumerate() {
        assert_eq!((reply.text(), reply.next_raw()), (n.to_string(), None));
    }
    assert_eq!(server.received("tools/call").len(), 20);
}

fn long_text_survives_being_cut_inside_a_character(setup: Setup) {
    let mut rig = Rig::new(setup);
    rig.laptop.serve("s", &["echo"]);
    let (caller, text) = (rig.start(1), "工具".repeat(100_000));
    assert!(caller.call("bridge--s--echo", json!({ "text": text })).text() == text);
}
