//! Servers that are noisy, slow, broken or hard to stop.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::laptop::Laptop;
use super::rig::{Rig, Setup, on_both_transports, on_sqlite};
use super::stand_in::{StandIn, tools};
use crate::support::wait_for;

on_both_transports!(
    on_sqlite:
    nothing_that_a_server_started_outlives_it,
    noise_goes_to_the_log_and_never_to_the_caller,
    a_server_that_exits_fails_its_call_and_is_restarted,
    pages_of_tools_are_followed_and_a_loop_is_cut,
    one_server_holds_up_no_other,
);

const SETUP: Setup = Setup { transport: "auto", deploy: on_sqlite };

/// What the status says of one server.
fn server_when(laptop: &Laptop, id: &str, holds: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("a change in {id}"), || {
        let status = laptop.status();
        status["servers"].as_array()?.iter().find(|it| it["id"] == id && holds(it)).cloned()
    })
}

/// An orphan stays a zombie for as long as the machine's init leaves it.
fn is_alive(pid: i32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

fn nothing_that_a_server_started_outlives_it(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = StandIn::new(&["echo"]);
    // The grandchild ignores SIGTERM and reads no stdin. Only in the first run does it hold stderr.
    let wrapper = r#"
        if [ -e pids ]; then exec 2>/dev/null; fi
        trap '' TERM; sleep 600 & trap - TERM
        echo $$ $! >> pids; "$@"; true"#;
    let command = [vec!["sh".into(), "-c".into(), wrapper.into(), "sh".into()], server.command()];
    rig.laptop.add_command(&["wrapped"], &command.concat());
    let machine = rig.laptop.sandbox.clone();
    let pids =
        || -> Vec<i32> { machine.read("pids").split_whitespace().flat_map(str::parse).collect() };
    let all_end = |pids: &[i32]| {
        wait_for("every process to end", || (!pids.iter().copied().any(is_alive)).then_some(()));
    };

    for round in 0..5 {
        let caller = rig.start(1);
        caller.echoes("wrapped");
        let earlier = pids();
        assert!(earlier.iter().rev().take(2).copied().all(is_alive));
        if round == 2 {
            let wrapper = Pid::from_raw(earlier[earlier.len() - 2]).expect("a process id");
            kill_process(wrapper, Signal::KILL).expect("the wrapper is there");
            server_when(&rig.laptop, "wrapped", |it| {
                it["restarts"] == 1 && it["state"] == "running"
            });
            all_end(&earlier);
            caller.echoes("wrapped");
        }
        rig.laptop.stop();
        all_end(&pids());
    }
    assert_eq!(pids().len(), 12);
}

fn noise_goes_to_the_log_and_never_to_the_caller(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = StandIn::new(&["echo"]);
    server.make_noise(b"Ready!\n\n{\"level\":\"info\"}\n\xff\xfe\n\x1b[2Jwiped\r\n");
    let flood = r#"head -c 1048576 /dev/zero | tr '\0' e >&2; printf '\nflooded\n' >&2; exec "$@""#;
    let command = [vec!["sh".into(), "-c".into(), flood.into(), "sh".into()], server.command()];
    rig.laptop.add_command(&["chatty"], &command.concat());
    let caller = rig.start(1);
    caller.echoes("chatty");
    caller.echoes("chatty");

    rig.laptop.wait_for_log("flooded");
    let logs = rig.laptop.logs();
    for noise in ["Ready!", r#"{"level":"info"}"#, "\u{fffd}\u{fffd}", "wiped", "eeee", "flooded"] {
        assert!(
            logs.lines().any(|line| line.contains(noise) && line.contains("chatty")),
            "{noise}"
        );
    }
    assert!(!logs.contains('\x1b') && logs.len() < 100_000);
}

fn a_server_that_exits_fails_its_call_and_is_restarted(setup: Setup) {
    let mut rig = Rig::new(setup);
    let server = rig.laptop.serve("notes", &["echo", "crash"]);
    let caller = rig.start(2);
    let reply = caller.call("bridge--notes--crash", json!({}));
    server.next_call();
    server.exit();

    let error = reply.error();
    assert!(error.contains("`notes` stopped") && error.contains("outcome is unknown"), "{error}");
    caller.echoes("notes");
    assert_eq!(server.received("initialize").len(), 2);
    assert_eq!(server.received("tools/call").len(), 2);
}

fn pages_of_tools_are_followed_and_a_loop_is_cut(setup: Setup) {
    let mut rig = Rig::new(setup);
    let names: Vec<_> = (0..25).map(|index| format!("tool{index:02}")).collect();
    let listed: Vec<_> = names.iter().map(|name| format!("bridge--paged--{name}")).collect();
    rig.laptop.serve("paged", &[]).on("tools/list", move |params| {
        let cursors = [Value::Null, json!("b3Bh+/="), json!("\"ñ\" 2"), Value::Null];
        let page = cursors.iter().position(|cursor| *cursor == params["cursor"])?;
        let names: Vec<_> = names.chunks(10).nth(page)?.iter().map(String::as_str).collect();
        Some(json!({ "tools": tools(&names), "nextCursor": cursors[page + 1] }).to_string())
    });
    let looping = rig.laptop.serve("looping", &[]);
    let page = json!({ "tools": tools(&["echo"]), "nextCursor": "again" });
    looping.on("tools/list", move |_| Some(page.to_string()));

    let caller = rig.start(26);
    let all = caller.names();
    assert!(all.iter().filter(|name| name.contains("paged")).eq(&listed), "{all:?}");
    assert_eq!((caller.names(), caller.list().get("nextCursor")), (all, None));
    caller.echoes("looping");
    assert_eq!(looping.received("tools/list").len(), 2);
    let status = server_when(&rig.laptop, "looping", |it| it["state"] == "running");
    assert_eq!(status["cause"], "its tool list repeats a cursor, and is cut there");
}

fn one_server_holds_up_no_other(setup: Setup) {
    let mut rig = Rig::new(setup);
    rig.laptop.add_command(&["missing"], &["no-such-program"]);
    rig.laptop.serve("mute", &[]).on("initialize", |_| None);
    let slow = rig.laptop.serve("slow", &["echo", "wait"]);
    rig.laptop.serve("good", &["echo"]);
    let caller = rig.start(3);

    let (reply, call) = (caller.call("bridge--slow--wait", json!({})), slow.next_call());
    caller.echoes("good");
    caller.echoes("slow");
    let status = rig.laptop.sandbox.run(&["bridge", "status"]).ok().stdout;
    let says =
        |server, cause| status.lines().any(|it| it.starts_with(server) && it.contains(cause));
    assert!(says("missing", "can't start `no-such-program`: No such file"), "{status}");
    assert!(says("mute", "has not answered `initialize`"), "{status}");
    call.reply_text("released");
    assert_eq!(reply.text(), "released");
}

#[test]
fn an_endless_line_restarts_its_server_in_bounded_memory() {
    let mut rig = Rig::new(SETUP);
    rig.laptop.edit(|config| config["limits"]["maxMessageBytes"] = 100_000.into());
    let server = rig.laptop.serve("endless", &["echo", "spew"]);
    let caller = rig.start(2);
    let reply = caller.call("bridge--endless--spew", json!({}));
    server.next_call().print_for_ever(&[b'x'; 1 << 16]);

    assert!(reply.error().contains("limit of 100000 bytes"));
    caller.echoes("endless");
    let process = std::fs::read_to_string(format!("/proc/{}/status", rig.laptop.status()["pid"]));
    let process = process.unwrap();
    let peak = process.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_matches([' ', '\t', 'k', 'B']).parse::<u32>().unwrap() < 60_000, "{peak}");
}

#[test]
fn the_status_gives_the_cause_for_each_server_that_is_down() {
    let mut rig = Rig::new(SETUP);
    rig.laptop.edit(|config| config["limits"]["startTimeoutSeconds"] = 1.into());
    rig.laptop.add_command(&["mute"], &["sleep", "600"]);
    rig.laptop.add_command(&["failing"], &["sh", "-c", "echo no licence >&2; exit 9"]);
    rig.laptop.add_command(&["unset", "--env", "KEY=${NOT_SET}"], &["cat"]);
    rig.laptop.add_command(&["moved", "--cwd", "gone"], &["cat"]);
    rig.laptop.spawn();
    for (id, cause) in [
        ("failing", "it ended (exit status: 9)"),
        ("unset", "it uses ${NOT_SET}, which is not set"),
        ("moved", "gone doesn't exist"),
        ("mute", "it did not answer `initialize` within 1 s"),
    ] {
        server_when(&rig.laptop, id, |it| {
            it["state"] == "down" && it["cause"].as_str().is_some_and(|it| it.contains(cause))
        });
    }
    server_when(&rig.laptop, "failing", |it| it["lastOutput"] == "no licence");
}

#[test]
fn a_servers_own_requests_are_answered() {
    let mut rig = Rig::new(SETUP);
    let server = rig.laptop.serve("curious", &["echo"]);
    rig.start(1);
    server.print(b"{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"ping\"}\n");
    server.print(b"{\"jsonrpc\":\"2.0\",\"id\":\"b\",\"method\":\"roots/list\"}\n");
    assert_eq!(server.answer_to("a")["result"], json!({}));
    assert_eq!(server.answer_to("b")["error"]["code"], -32601);
}

#[test]
fn a_changed_config_is_picked_up_and_a_broken_one_is_not() {
    let mut rig = Rig::new(SETUP);
    let kept = rig.laptop.serve("kept", &["echo"]);
    let caller = rig.start(1);
    let machine = rig.laptop.sandbox.clone();

    let added = rig.laptop.serve("added", &["echo"]);
    caller.wait_for_tools(2);
    caller.echoes("added");
    rig.laptop.edit(|config| config["servers"][1]["env"] = json!({ "MODE": 2 }));
    wait_for("a restart", || (added.received("initialize").len() == 2).then_some(()));
    let pid = server_when(&rig.laptop, "added", |it| it["state"] == "running")["pid"].to_string();
    machine.run(&["bridge", "remove", "added"]).ok();
    assert_eq!(caller.wait_for_tools(1), ["bridge--kept--echo"]);
    wait_for("its process to end", || (!is_alive(pid.parse().unwrap())).then_some(()));

    let good = machine.read(super::laptop::CONFIG);
    machine.write(super::laptop::CONFIG, "{\"servers\": [");
    let status = rig.laptop.status_when("an error", |it| it["configError"].is_string());
    assert!(status["configError"].as_str().unwrap().contains("bridge.json: not valid JSON"));
    caller.echoes("kept");
    machine.write(super::laptop::CONFIG, good);
    rig.laptop.status_when("no error", |it| it["configError"].is_null());
    assert_eq!(kept.received("initialize").len(), 1);
}

#[test]
fn a_second_bridge_on_one_config_is_refused() {
    let mut rig = Rig::new(SETUP);
    let server = rig.laptop.serve("notes", &["echo"]);
    let caller = rig.start(1);
    rig.laptop.sandbox.run(&["bridge", "start"]).fails(1, "a bridge is already running");
    caller.echoes("notes");
    assert_eq!(rig.laptop.status()["transport"], "ws");
    assert_eq!(server.received("initialize").len(), 1);
}

#[test]
fn a_server_that_refuses_our_revision_is_offered_its_own() {
    let mut rig = Rig::new(SETUP);
    let script = crate::support::clients::script("older_server.py").display().to_string();
    rig.laptop.add_command(&["old"], &["python3", &script, "stdio", "2024-11-05", "strict"]);
    let reply = rig.start(5).call("bridge--old--activity_list", json!({}));
    assert!(reply.text().contains("reviewed"));
}

#[test]
fn a_listing_that_fails_leaves_the_last_one_in_place() {
    let mut rig = Rig::new(SETUP);
    let server = rig.laptop.serve("s", &["echo"]);
    let caller = rig.start(1);
    server.on("tools/list", |_| Some(r#"null,"error":{"code":-32603,"message":"busy"}"#.into()));
    server.set_tools(tools(&[]));
    let status = server_when(&rig.laptop, "s", |it| it["cause"].is_string());
    assert_eq!(status["tools"], json!(["echo"]));
    caller.echoes("s");
}

#[test]
fn one_odd_tool_doesnt_spoil_the_list_for_clients() {
    let mut rig = Rig::new(SETUP);
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    let deep = format!(r#"[{{"name":"deep","inputSchema":{{"default":{deep}}}}}]"#);
    rig.laptop.add("deep", StandIn::with_tools(deep));
    rig.laptop.serve("escape", &["\u{1b}[2J"]);
    rig.laptop
        .add("bare", StandIn::with_tools(r#"[{"name":"echo"},{"name":"loose","inputSchema":{}}]"#));
    let caller = rig.start(2);
    for (server, cause) in [("deep", "at most 100 levels"), ("escape", "one line of text")] {
        let status = server_when(&rig.laptop, server, |it| it["state"] == "running");
        assert!(status["cause"].as_str().is_some_and(|it| it.contains(cause)), "{status}");
        assert_eq!(status["tools"], json!([]));
    }
    let schema = json!({ "type": "object", "properties": {} });
    assert_eq!(
        caller.list()["tools"],
        json!([
            { "name": "bridge--bare--echo", "inputSchema": schema },
            { "name": "bridge--bare--loose", "inputSchema": { "type": "object" } },
        ])
    );
}
