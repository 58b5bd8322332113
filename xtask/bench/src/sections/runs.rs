//! The run tools, and the outbox.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::project;
use crate::clients::{Call, StdioMcp};
use crate::measure::{self, once, race};
use crate::report::{Report, Target};
use crate::support::Tower;

pub(super) fn run(report: &mut Report) -> Result<()> {
    let sandbox = project();
    let server = std::cell::RefCell::new(StdioMcp::start(&mut sandbox.command(&["mcp"]))?);
    let emit = |run: &Value| {
        Call::new(
            "emit_event",
            json!({ "runDir": run, "event": { "event": "phase_decision", "phase": "review", "run": true } }),
            "success",
        )
    };
    let run_of = |events: usize| {
        let mut server = server.borrow_mut();
        let arguments = json!({ "projectSlug": "app", "projectRoot": sandbox.project, "branch": "main", "task": "Add search" });
        server.call(&Call::new("init_run", arguments, "runDir"))?;
        let run = server.result()?["runDir"].take();
        (0..events).try_for_each(|_| server.call(&emit(&run))).map(|()| run)
    };
    let side = |call: Call| {
        let server = &server;
        move || server.borrow_mut().call(&call)
    };
    let activity =
        Call::new("activity_log", json!({ "message": "Chose cursors for paging" }), "id");
    let state = Call::new("get_run_state", json!({ "runDir": run_of(2_000)? }), "phaseDecisions");
    let [bare, new, long, fold] = race(
        300,
        [
            &mut side(activity.clone()),
            &mut side(emit(&run_of(0)?)),
            &mut side(emit(&run_of(20_000)?)),
            &mut side(state),
        ],
    )?;
    report.compare("`emit_event`", new, "`activity_log`", bare, Target::Within(2.0));
    report.compare(
        "`emit_event`, after 20,000 events",
        long,
        "on a new run",
        new,
        Target::Within(1.2),
    );
    report.compare(
        "`get_run_state`, 2,000 events",
        fold,
        "`emit_event`",
        new,
        Target::Within(10.0),
    );

    let mut tower = Tower::start(&sandbox);
    let client = tower.client(&sandbox.in_folder("../fresh"), &tower.admin_token);
    let mut single = client.command(&["activity", "Chose cursors for paging"]);
    let (singles, ()) = once(|| (0..500).try_for_each(|_| measure::run(&mut single, "")))?;
    tower.kill();
    let mut queue = StdioMcp::start(&mut client.command(&["mcp", "--queue"]))?;
    (0..10_000).try_for_each(|_| queue.call(&activity))?;
    drop(queue);
    tower.restart();
    let (sync, synced) = once(|| Ok(client.json(&["sync"])))?;
    ensure!(synced["sent"] == 10_000, "sync didn't send them all: {synced}");
    report.compare(
        "`sync`, 10,000 queued records",
        sync,
        "500 single commands",
        singles,
        Target::Within(1.0),
    );
    Ok(())
}
