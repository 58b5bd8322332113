//! The pages about flight state, costs and runs.

use autopilot_core::{Entry, EntryKind, Money, Record, Stamp};
use serde_json::{Value, json};

use super::browser::{Browser, ZONE};
use super::team;
use crate::support::Sandbox;
use crate::support::postgres::Postgres;
use crate::support::tower::Tower;

fn progress(dev: &Sandbox, task: &str, status: &str, message: &str) {
    dev.run(&["progress", "--phase", "03-api", "--task", task, "--status", status, message]).ok();
}

#[test]
fn from_the_first_link_every_empty_page_says_what_fills_it() {
    let tower = Tower::start(&Sandbox::new());
    let mut browser = Browser::start();
    browser.open(&format!("{}/sign-in", tower.url)).inspect("sign-in");
    browser.open(tower.started["sign_in_url"].as_str().unwrap());
    browser.see(&format!("autopilot init --tower {}", tower.url)).inspect("empty-overview");
    for (link, shown) in [
        ("Costs", "autopilot cost import"),
        ("Runs", "autopilot run init"),
        ("Bridge", "never connected"),
        ("Collections", "autopilot bridge start"),
        ("Settings", "Create key"),
        ("Alerts", "goes stale"),
        ("Audit log", "session.start"),
    ] {
        browser.follow(link).see(shown).inspect(&format!("empty-{}", link.to_lowercase()));
    }
    browser
        .open(&format!("{}/nowhere", tower.url))
        .failed_with(404)
        .see("Check the address")
        .inspect("error");
    browser
        .open(&format!("{}/costs?from=soon", tower.url))
        .failed_with(400)
        .see("Go back, correct it");
    browser
        .follow("Overview")
        .submit("Sign out")
        .open(&tower.url)
        .see("Sign in to the Control Tower");
}

#[test]
fn progress_on_one_replica_appears_on_another_with_no_reload() {
    let postgres = Postgres::start();
    let [written, mut watched] =
        [(); 2].map(|()| Tower::start_with(&Sandbox::new(), &["--database", &postgres.url]));
    let dev = written.client(&Sandbox::new(), &written.user("dev", "member"));
    let mut browser = Browser::at(&watched, &watched.admin_token, "/");
    dev.run(&["activity", "Started"]).ok();
    browser.follow("project").see("No checkpoint yet").inspect("empty-project");

    browser
        .fill("Search the timeline", "half typed")
        .order(json!(["evaluate", "window.isSamePage = true"]));
    progress(&dev, "03.2", "failed", "The paging tests fail");
    browser.see("03.2 failed").see("0 of 1");
    let kept = "[window.isSamePage, document.activeElement.value]";
    assert_eq!(browser.order(json!(["evaluate", kept])), json!([true, "half typed"]));

    watched.kill();
    browser.see("the tower doesn't answer");
    watched.restart();
    progress(&dev, "03.2", "completed", "They pass");
    browser.see("1 of 1");
    assert_eq!(browser.texts("#stale"), [""]);
}

#[test]
fn a_project_shows_what_the_commands_do_and_works_by_keyboard() {
    let (tower, dev, token) = team();
    let save =
        |args: &[&str]| dev.json(&[&["checkpoint", "save", "--phase", "03-api"], args].concat());
    let first = save(&["--task", "03.1", "--todo", "Write tests", "--lane", "search"]);
    save(&["--task", "03.2", "--todo", "Write tests", "--lane", "main"]);
    save(&["--task", "03.3", "--blocker", "No test key", "--lane", "main"]);
    progress(&dev, "03.1", "completed", "Paging works");
    progress(&dev, "03.2", "failed", "Refunds time out");
    dev.run(&["activity", "Read the paging code"]).ok();

    let mut browser = Browser::at(&tower, &token, "/");
    assert_eq!(browser.texts(".concerns a > bdi"), ["No test key", "1 task failed"]);
    browser.inspect("overview");
    for key in ["Tab", "Enter", "Tab"] {
        browser.order(json!(["press", key, false]));
    }
    browser.order(json!(["press", "Enter", true]));
    assert_eq!(browser.inspect("project").texts("#lanes h2"), ["main", "search"]);

    let logged = |args: &[&str]| -> Value {
        let log = dev.json(&[&["log"], args].concat());
        log["entries"]
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .map(|entry| entry["message"].clone())
            .collect()
    };
    assert_eq!(json!(browser.texts(".timeline li > div")), logged(&[]));
    browser.fill("Search the timeline", "PAGING").order(json!(["press", "Enter", true]));
    assert_eq!(json!(browser.texts(".timeline li > div")), logged(&["--grep", "PAGING"]));

    browser.follow("Checkpoints").inspect("checkpoints");
    assert_eq!(
        (browser.texts("del bdi"), browser.texts("ins bdi")),
        (vec!["03.2".into(), "Write tests".into()], vec!["03.3".into(), "No test key".into()])
    );
    let id = first["id"].as_str().unwrap();
    browser.click(&format!("[type=radio][name=to][value='{id}']")).submit("Compare");
    assert_eq!(browser.texts("ins bdi"), ["03.1"]);
    let resume = browser.texts(".command code").remove(0);
    assert_eq!(dev.json(&resume.split(' ').skip(1).collect::<Vec<_>>())["checkpoint_id"], id);
}

#[test]
fn the_overview_has_the_blockers_of_every_lane() {
    let (tower, dev, token) = team();
    let save = |lane, blockers: &[&str]| {
        let mut args = vec!["checkpoint", "save", "--phase", "03-api", "--lane", lane];
        args.extend(blockers.iter().flat_map(|text| ["--blocker", text]));
        dev.run(&args).ok();
    };
    save("billing", &["No test key", "No sandbox", "No quota", "No contract"]);
    save("search", &["No index", "No test key"]);
    save("main", &[]);

    let mut browser = Browser::at(&tower, &token, "/");
    assert_eq!(
        browser.texts(".concerns a > bdi"),
        ["No index", "No test key", "No sandbox", "2 more blockers"]
    );
    assert_eq!(browser.texts(".concerns small bdi"), ["search", "search", "billing"]);
    browser.inspect("blockers");
}

#[test]
fn a_search_reads_a_bounded_stretch_of_the_log_and_goes_on_from_there() {
    let (tower, dev, token) = team();
    dev.run(&["activity", "The needle", "--at", "2026-01-01"]).ok();
    let project = tower.get("/api/projects", &token)["items"][0]["id"].clone();
    let hay = |_| {
        Record::Entry(Entry {
            stamp: Stamp::now(None),
            kind: EntryKind::Activity,
            message: "Hay".into(),
        })
    };
    for _ in 0..5 {
        let arguments =
            json!({ "project_id": project, "records": (0..1000).map(hay).collect::<Vec<_>>() });
        let params = json!({ "name": "records_write", "arguments": arguments });
        tower.call(
            "POST",
            "/mcp",
            &token,
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params }),
        );
    }
    let path = format!("/projects/{}?grep=", project.as_str().unwrap());
    let mut browser = Browser::at(&tower, &token, &format!("{path}needle"));
    browser.see("No match in these 5,000 entries").follow("Older").see("The needle");

    let ids = json!([
        "evaluate",
        "[...document.querySelectorAll('.timeline li')].map((entry) => entry.id)"
    ]);
    let searched =
        browser.open(&format!("{}{path}hay", tower.url)).follow("Older").order(ids.clone());
    assert_eq!(searched.as_array().unwrap().len(), 50);
    assert_eq!(browser.follow("Now").follow("Older").order(ids), searched);
}

#[test]
fn costs_equal_the_commands_in_the_viewers_zone() {
    let (tower, dev, token) = team();
    let dev = dev.with_env("TZ", ZONE);
    let record = |model, at, more: &[&str]| {
        let tokens = ["--input-tokens", "9000", "--output-tokens", "900"];
        dev.run(&[&["cost", "record", "--model", model, "--at", at], &tokens[..], more].concat())
            .ok();
    };
    record("=cmd()", "2026-03-10T03:30:00Z", &["--cost", "1"]);
    record("house-model", "2026-03-10T07:00:00Z", &["--cost", "2.25", "--phase", "03-api"]);
    record("nova-9", "2026-03-12T07:00:00Z", &[]);

    let mut browser = Browser::at(&tower, &token, "/costs");
    browser
        .choose("Period", "All time")
        .submit("Apply")
        .see("no known price: nova-9")
        .inspect("costs");
    assert_eq!(browser.texts("#total"), ["$3.25 incomplete"]);
    for by in ["day", "model", "phase", "user", "project"] {
        let shown = |row: &Value| {
            let cost: Money = serde_json::from_value(row["cost"].clone()).unwrap();
            let cost = match row["unpriced_records"].as_u64() {
                Some(0) => cost.to_string(),
                _ if cost == Money::ZERO => "unpriced".to_owned(),
                _ => format!("{cost} incomplete"),
            };
            (row["key"].as_str().unwrap().to_owned(), cost)
        };
        let report = dev.json(&["cost", "report", "--by", by]);
        browser.open(&format!("{}/costs?days=0&by={by}", tower.url));
        let mut rows: Vec<_> = browser
            .texts("td:first-child")
            .into_iter()
            .zip(browser.texts("td:last-child"))
            .collect();
        rows.sort();
        assert_eq!(rows, report["rows"].as_array().unwrap().iter().map(shown).collect::<Vec<_>>());
    }
    browser.fill("Or from", "2026-03-09").fill("To", "2026-03-09").submit("Apply");
    assert_eq!(browser.texts("#total"), ["$1.00"]);
    browser.choose("Period", "All time").submit("Apply");
    assert_eq!(browser.texts("#total"), ["$3.25 incomplete"]);

    let csv =
        tower.request("GET", "/costs.csv?days=0&by=model", &token).send().unwrap().text().unwrap();
    assert_eq!(csv, dev.run(&["cost", "report", "--by", "model", "--csv"]).ok().stdout);
    assert!(csv.contains("\n'=cmd(),"), "{csv}");

    record("house-model", "1d", &["--cost", "4"]);
    record("house-model", "8d", &["--cost", "8"]);
    assert_eq!(
        browser.follow("Overview").texts(".stats [title], td [title^='$']"),
        ["$4.00", "$4.00"]
    );
}

#[test]
fn a_run_is_a_timeline_and_says_if_it_was_synced_later() {
    let (tower, dev, token) = team();
    let alone = dev.with_env("AUTOPILOT_URL", "");
    let run = alone.json(&["run", "init", "--task", "Page the orders", "--without-mcp"]);
    let folder = run["runDir"].as_str().unwrap();
    for event in [
        json!({ "event": "phase_started", "phase": "review" }),
        json!({ "event": "reviewer_dispatched", "reviewer": "code-reviewer" }),
        json!({ "event": "reviewer_completed", "reviewer": "code-reviewer", "status": "completed", "criticality": "low" }),
    ] {
        alone.run(&["run", "event", folder, &event.to_string()]).ok();
    }
    std::fs::write(format!("{folder}/01_planner_plan.md"), "A plan").unwrap();
    alone.run(&["run", "artifact", folder, "01_planner_plan.md", "--phase", "planning"]).ok();
    alone
        .run(&["run", "event", folder, r#"{"event":"waiting_for_input","reason":"idle_prompt"}"#])
        .ok();
    dev.run(&["sync"]).ok();

    let mut browser = Browser::at(&tower, &token, "/runs?status=waiting");
    browser.see("synced later").inspect("runs").follow("Overview").follow("A run waits for dev");
    browser
        .see("untracked while it ran")
        .see("Criticality low")
        .see("plan by planner")
        .inspect("run");
    assert_eq!(
        browser.texts(".timeline li > :first-child"),
        [
            "Run started",
            "Started review",
            "Asked code-reviewer to review",
            "Review by code-reviewer completed",
            "Wrote 01_planner_plan.md",
            "Asked for input"
        ]
    );
}

#[test]
fn a_first_visit_loads_under_200_kb_and_pages_answer_to_a_token() {
    let (tower, _, token) = team();
    let get = |path: &str, token| {
        tower
            .request("GET", path, token)
            .send()
            .unwrap()
            .error_for_status()
            .unwrap()
            .text()
            .unwrap()
    };
    let page = get("/", &token);
    let files = page.split(['"', '#']).filter(|text| text.starts_with("/static/"));
    let files: std::collections::BTreeSet<_> = files.collect();
    assert_eq!(files.len(), 5);
    assert!(page.len() + files.iter().map(|file| get(file, "").len()).sum::<usize>() < 200_000);
}
