//! Flying a plan, with a shell script standing in for the agent.

mod budget;
mod flying;
mod plans;

use std::process::{Child, Stdio};

use crate::support::{Sandbox, wait_for};

/// Keeps its prompt and process ids, notes its start and end, and runs the test's own script for the route.
const AGENT: &str = r#"
route="$AUTOPILOT_PHASE.$AUTOPILOT_PLAN"
wait_for() { while [ ! -e "$1" ]; do sleep 0.02; done; }
cat > "prompt-$route"
echo "start $route" >> events
for script in every.sh "$route.sh"; do [ -e "$script" ] && . "./$script"; done
echo "end $route" >> events
"#;

/// Never ends by itself, and has a child that ignores a polite request to stop.
const HANGS: &str = r#"sh -c 'trap "" TERM; echo $$ >> pids; while :; do sleep 1; done' & wait"#;

fn write_route(sandbox: &Sandbox, phase: u32, plan: u32, front_matter: &str) {
    let text = format!(
        "---\nplan: {plan:02}\n{front_matter}\n---\n# Phase {phase}: Part {plan}\n\n## Goal\nBuild part {phase}.{plan}.\n"
    );
    sandbox.write(&format!(".autopilot/phases/{phase:03}/route-{plan:02}.md"), text);
}

fn takeoff_args<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["takeoff"], flags, &["--", "sh", "-c", AGENT, crate::support::binary()]].concat()
}

fn start(sandbox: &Sandbox, flags: &[&str]) -> Child {
    let mut takeoff = sandbox.command(&takeoff_args(flags));
    takeoff
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("takeoff starts")
}

fn lines(sandbox: &Sandbox, file: &str) -> Vec<String> {
    std::fs::read_to_string(sandbox.path(file))
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect()
}

/// The routes that have noted `event`, in the order of their numbers, once for each time.
fn routes_that(sandbox: &Sandbox, event: &str) -> Vec<String> {
    let mut routes: Vec<_> = lines(sandbox, "events")
        .iter()
        .filter_map(|line| Some(line.strip_prefix(event)?.trim().to_owned()))
        .collect();
    routes.sort();
    routes
}

/// Waits until every process that [`HANGS`] started is gone.
fn wait_until_trees_are_gone(sandbox: &Sandbox) {
    for pid in lines(sandbox, "pids") {
        let state = || {
            sandbox
                .program("ps")
                .args(["-o", "stat=", "-p", &pid])
                .output()
                .expect("ps starts")
                .stdout
        };
        wait_for("the agent's child to end", || {
            matches!(state().first(), None | Some(b'Z')).then_some(())
        });
    }
}
