//! The demo's invented team and its work, recorded with the commands that a real team uses.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::{Machine, text};

pub(super) const TEAM: [(&str, &str); 3] =
    [("lead", "admin"), ("dev", "member"), ("ops", "member")];

const MODELS: [&str; 3] = ["claude-sonnet-4-5", "claude-opus-4-5", "claude-haiku-4-5"];

struct Project {
    name: &'static str,
    description: &'static str,
    /// Each task's phase, number, status and message, oldest first.
    tasks: &'static [[&'static str; 4]],
    /// The flags of its latest checkpoint.
    state: &'static [&'static str],
}

const PROJECTS: [Project; 4] = [
    Project {
        name: "orders-api",
        description: "Takes and tracks orders",
        tasks: &[
            ["01-schema", "01.1", "completed", "Orders and line items, with migrations"],
            ["01-schema", "01.2", "completed", "Money is stored in whole cents"],
            ["02-auth", "02.1", "completed", "Keys are hashed and scoped"],
            ["02-auth", "02.2", "skipped", "Single sign-on moves to the next release"],
            ["03-api", "03.1", "completed", "Create and read an order"],
            ["03-api", "03.3", "failed", "Refund tests time out against the payment sandbox"],
            ["03-api", "03.4", "pending", "Webhooks for status changes"],
            ["03-api", "03.2", "in_progress", "Paging by cursor"],
        ],
        state: &[
            "--next",
            "Write the paging tests",
            "--blocker",
            "The payment sandbox rejects our test key",
            "--todo",
            "Document the cursor format",
            "--todo",
            "Index orders by customer and time",
            "--decision",
            "Cursors, not offsets",
        ],
    },
    Project {
        name: "storefront",
        description: "The shop that customers see",
        tasks: &[
            ["01-catalog", "01.1", "completed", "Product list and search"],
            ["02-checkout", "02.1", "completed", "The basket survives a reload"],
            ["02-checkout", "02.2", "in_progress", "Address form with validation"],
        ],
        state: &[
            "--next",
            "Check the form with a screen reader",
            "--decision",
            "One page, no wizard",
        ],
    },
    Project {
        name: "warehouse-sync",
        description: "Keeps stock levels current",
        tasks: &[
            ["01-import", "01.1", "completed", "Read the nightly stock file"],
            ["01-import", "01.2", "in_progress", "Retry rows that fail"],
        ],
        state: &["--next", "Decide how long to retry", "--hold"],
    },
    Project {
        name: "handbook",
        description: "How the team works",
        tasks: &[["01-on-call", "01.1", "completed", "Rewrite the on-call guide"]],
        state: &["--next", "Ask for a review"],
    },
];

fn ago(minutes: usize) -> String {
    (Timestamp::now() - SignedDuration::from_mins(minutes.try_into().unwrap_or(0))).to_string()
}

pub(super) fn fill(team: &[Machine]) -> Result<()> {
    for (index, project) in PROJECTS.iter().enumerate() {
        let people: Vec<_> =
            team.iter().cycle().skip(index).take(if index < 2 { 2 } else { 1 }).collect();
        people.iter().try_for_each(|person| clone(person, project))?;
        work(&people, project, 4 + index * index * 190)?;
        for day in (0..30).filter(|day| day % 7 < 5 || index == 0) {
            // Uneven, and the same each time.
            let input = (300_000 + (day * day + index) * 7_654_321 % 1_200_000) / (index + 1);
            let model = MODELS[(day + index) % MODELS.len()];
            let phase = project.tasks[(29 - day) * project.tasks.len() / 30][0];
            let (input, output, cached) =
                (input.to_string(), (input / 6).to_string(), (input * 7).to_string());
            let tokens = [
                "--input-tokens",
                &input,
                "--output-tokens",
                &output,
                "--cache-read-tokens",
                &cached,
            ];
            let what = ["cost", "record", "--lane", "main", "--model", model, "--phase", phase];
            people[day % people.len()].run(
                project.name,
                &[&what[..], &tokens, &["--at", &ago(day * 1440 + 30)]].concat(),
            )?;
        }
    }
    let unpriced = [
        "--model",
        "house-model",
        "--input-tokens",
        "90000",
        "--output-tokens",
        "12000",
        "--at",
        &ago(12 * 1440),
    ];
    team[1].run("storefront", &[&["cost", "record"], &unpriced[..]].concat())?;
    runs(team)
}

/// Enough of a git clone for the project to be the same one on each machine.
fn clone(person: &Machine, project: &Project) -> Result<()> {
    let Project { name, description, .. } = project;
    let folder = person.home.join(name);
    std::fs::create_dir_all(folder.join(".git"))?;
    std::fs::write(folder.join(".git/HEAD"), "ref: refs/heads/main\n")?;
    std::fs::write(
        folder.join(".git/config"),
        format!("[remote \"origin\"]\nurl = https://git.example/demo/{name}\n"),
    )?;
    std::fs::create_dir_all(folder.join(".autopilot"))?;
    std::fs::write(folder.join(".autopilot/clearance.md"), format!("# {name}\n\n{description}\n"))?;
    Ok(())
}

/// The project's tasks and checkpoints, the last of them `idle` minutes ago.
fn work(people: &[&Machine], project: &Project, idle: usize) -> Result<()> {
    for (index, [phase, task, status, message]) in project.tasks.iter().enumerate() {
        let left = project.tasks.len() - 1 - index;
        let (at, person) = (ago(idle + left * left * 45), people[left % people.len()]);
        let lane = if left.is_multiple_of(people.len()) { "main" } else { "webhooks" };
        let place = ["--phase", phase, "--task", task, "--at", &at, "--lane", lane];
        person.run(
            project.name,
            &[&["progress", "--status", status, message], &place[..]].concat(),
        )?;
        let state = if left == 0 { project.state } else { &["--next", message] };
        person.run(
            project.name,
            &[&["checkpoint", "save", "--context", "42"], &place[..], state].concat(),
        )?;
    }
    let note = ["activity", "Read the plan and the last checkpoint", "--at", &ago(idle + 20)];
    people[0].run(project.name, &note).map(drop)
}

fn runs(team: &[Machine]) -> Result<()> {
    let reviewed = |reviewer, criticality| json!({ "event": "reviewer_completed", "reviewer": reviewer, "status": "completed", "criticality": criticality });
    let started = |phase| json!({ "event": "phase_started", "phase": phase });
    let finished = |phase, tokens| json!({ "event": "phase_completed", "phase": phase, "status": "completed", "tokens": tokens });
    let events = [
        started("planning"),
        finished("planning", 18_400),
        started("implementation"),
        finished("implementation", 142_750),
        started("review"),
        json!({ "event": "reviewer_dispatched", "reviewer": "code-reviewer" }),
        json!({ "event": "reviewer_dispatched", "reviewer": "test-reviewer" }),
        reviewed("code-reviewer", "low"),
        reviewed("test-reviewer", "none"),
        finished("review", 51_200),
    ];
    for (person, project, ticket, task, steps, end) in [
        (1, "orders-api", "ORD-198", "Refund part of an order", 3, Some("failed")),
        (1, "storefront", "SHOP-87", "Validate addresses at checkout", 3, None),
        (0, "orders-api", "ORD-214", "Page the order list by cursor", 10, Some("completed")),
    ] {
        let run = |args: &[&str]| team[person].run(project, &[&["run"], args].concat());
        let folder = text(&run(&["init", "--task", task, "--ticket", ticket])?, "runDir")?;
        events
            .iter()
            .take(steps)
            .try_for_each(|event| run(&["event", &folder, &event.to_string()]).map(drop))?;
        std::fs::write(format!("{folder}/01_planner_plan.md"), "An invented plan.\n")?;
        run(&["artifact", &folder, "01_planner_plan.md", "--phase", "planning"])?;
        match end {
            Some(status) => run(&["complete", &folder, "--status", status])?,
            None => run(&[
                "event",
                &folder,
                r#"{"event":"waiting_for_input","reason":"permission_prompt"}"#,
            ])?,
        };
    }
    Ok(())
}
