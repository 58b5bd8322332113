//! What `takeoff` adds to its agents' own time.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::project;
use crate::measure::{median, once};
use crate::report::{Report, Target};

pub(super) fn run(report: &mut Report) -> Result<()> {
    let (small, large) = (per_route(12)?, per_route(120)?);
    report.note("`takeoff`, for each of 12 routes", small);
    let work = "`takeoff`, for each of 120 routes";
    report.compare(work, large, "ours, 12 routes", small, Target::Within(1.5));
    Ok(())
}

/// The time of a flight in waves of three, with an agent that only notes that it ran.
fn per_route(routes: u32) -> Result<Duration> {
    let fly = |_| {
        let sandbox = project();
        for route in 0..routes {
            let (phase, plan) = (route / 12 + 1, route % 12 + 1);
            let text = format!("---\nwave: {}\n---\nBuild part {route}.\n", route % 12 / 3 + 1);
            sandbox.write(&format!(".autopilot/phases/{phase}/route-{plan}.md"), text);
        }
        let takeoff = ["takeoff", "--", "sh", "-c", "cat > /dev/null; echo >> flown"];
        let (time, _) = once(|| Ok(sandbox.run(&takeoff).ok()))?;
        ensure!(sandbox.read("flown").len() == routes as usize, "not every route flew once");
        Ok(time / routes)
    };
    (0..5).map(fly).collect::<Result<_>>().map(median)
}
