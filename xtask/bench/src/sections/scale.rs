//! Every read and page on a tower with a million records, beside one with ten thousand.

use anyhow::{Context, Result, ensure};
use autopilot_core::{
    Checkpoint, CostOrigin, CostRecord, Endpoint, Entry, EntryKind, Money, NewProject, ProjectId,
    ProjectKey, Record, Stamp, Status, Store, Tokens, time,
};
use autopilot_store_mcp::{TowerOptions, TowerStore};
use jiff::SignedDuration;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::Bench;
use crate::clients::{Call, HttpClient, HttpMcp};
use crate::measure::race;
use crate::report::{Report, Target};
use crate::support::{Postgres, Sandbox, Tower};

/// The records are spread over this many days, whatever their number.
const DAYS: i64 = 90;
const USERS: usize = 5;
const PROJECTS: usize = 4;

/// A tower has one run for each of these many records.
const RECORDS_TO_A_RUN: usize = 200;

/// `PROJECT`, `RUN` and `COLLECTION` stand for ids. One entry in 25 is about a migration, and none about a zebra.
const PATHS: &[&str] = &[
    "/api/projects",
    "/api/projects/PROJECT/log",
    "/api/projects/PROJECT/log?grep=migration&limit=20",
    "/api/projects/PROJECT/log?grep=zebra",
    "/api/costs?by=day&time_zone=America/Denver",
    "/api/costs?by=day&time_zone=Asia/Kolkata",
    "/",
    "/projects/PROJECT",
    "/projects/PROJECT/checkpoints",
    "/costs",
    "/runs",
    "/runs/RUN",
    "/dashboard/collections",
    "/dashboard/collections/COLLECTION",
    "/dashboard/settings",
    "/dashboard/settings/alerts",
    "/dashboard/settings/audit",
    "/dashboard/settings/bridge",
    "/dashboard/settings/users",
];

pub(super) fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let postgres = Postgres::start_with("");
    for database in ["SQLite", "PostgreSQL"] {
        let filled = |records: usize| {
            let url =
                (database == "PostgreSQL").then(|| postgres.database(&format!("of{records}")));
            Filled::new(
                &url.iter().flat_map(|url| ["--database", url]).collect::<Vec<_>>(),
                records,
                bench.seed,
            )
        };
        let (small, large) = (filled(10_000)?, filled(1_000_000)?);
        let mut compare = |name: &str, read: &dyn Fn(&Filled) -> Result<()>| {
            let [few, many] = race(100, [&mut || read(&small), &mut || read(&large)])?;
            report.compare(
                &format!("{name}, 1,000,000 records, {database}"),
                many,
                "ours, 10,000",
                few,
                Target::Within(2.0),
            );
            anyhow::Ok(())
        };
        let month =
            json!({ "since": time::now() - SignedDuration::from_hours(30 * 24), "by": "day" });
        let tools = [
            ("checkpoint_load", json!({}), "cursors"),
            ("activity_list", json!({}), "step"),
            ("cost_report", month, "rows"),
            ("project_status", json!({}), "tasks"),
        ];
        for (tool, arguments, expected) in tools {
            compare(&format!("`{tool}`"), &|filled| {
                let mut arguments = arguments.clone();
                arguments["project_id"] = json!(filled.project);
                filled.session.call(&Call::new(tool, arguments, expected))
            })?;
        }
        for path in PATHS {
            compare(&format!("`GET {path}`"), &|filled| {
                filled.pages.get(&filled.path(path)).map(drop)
            })?;
        }
        if database == "SQLite" {
            report.size("A first visit to a project's page", large.first_visit()?, 200_000);
        }
    }
    Ok(())
}

/// A tower with a team's records in it.
struct Filled {
    session: HttpMcp,
    pages: HttpClient,
    project: ProjectId,
    run: String,
    collection: String,
    _tower: Tower,
}

impl Filled {
    fn new(args: &[&str], records: usize, seed: u64) -> Result<Self> {
        let tower = Tower::start_with(&Sandbox::new(), args);
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut random = StdRng::seed_from_u64(seed);
        let mut projects = Vec::new();
        for user in 0..USERS {
            let headers = vec![(
                "Authorization".to_owned(),
                format!("Bearer {}", tower.user(&format!("dev{user}"), "member")).into(),
            )];
            let endpoint = Endpoint::Http { url: format!("{}/mcp", tower.url).parse()?, headers };
            let store = TowerStore::new(TowerOptions::new(endpoint, "the benchmark"))?;
            for name in (0..PROJECTS).map(|number| format!("app{number}")) {
                let key = ProjectKey {
                    path: format!("/code/{name}"),
                    remote: Some(format!("example.com/team/{name}")),
                };
                let project = runtime.block_on(store.project_register(&NewProject {
                    key,
                    name,
                    description: None,
                }))?;
                let batch = history(records / USERS / PROJECTS, &mut random)?;
                ensure!(
                    runtime.block_on(store.write_all(project, batch))?.iter().all(Result::is_ok),
                    "a record was refused"
                );
                projects.push(project);
            }
        }
        let session = HttpMcp::start(&format!("{}/mcp", tower.url), &tower.admin_token)?;
        let run = add_runs(&tower, &session, records / RECORDS_TO_A_RUN)?;
        let new = json!({ "name": "Notes" });
        let (_, made) = tower.call("POST", "/api/collections", &tower.admin_token, new);
        Ok(Self {
            session,
            run,
            collection: made["data"]["id"].as_str().context("a new collection's id")?.to_owned(),
            pages: HttpClient::new(&tower.url, &tower.admin_token)?,
            project: projects[0],
            _tower: tower,
        })
    }

    /// One of [`PATHS`], with this tower's ids.
    fn path(&self, path: &str) -> String {
        let path = path.replace("PROJECT", &self.project.to_string());
        path.replace("RUN", &self.run).replace("COLLECTION", &self.collection)
    }

    /// The bytes of a page and of all the files that it names.
    fn first_visit(&self) -> Result<u64> {
        let page = self.pages.get(&format!("/projects/{}", self.project))?;
        let html = String::from_utf8_lossy(&page);
        let assets: std::collections::BTreeSet<_> =
            html.split('"').filter(|text| text.starts_with("/static/")).collect();
        ensure!(!assets.is_empty(), "the page names no files");
        assets.into_iter().try_fold(page.len() as u64, |bytes, path| {
            Ok(bytes + self.pages.get(path)?.len() as u64)
        })
    }
}

/// Starts `count` runs of ten events each, and gives the key of the last.
fn add_runs(tower: &Tower, session: &HttpMcp, count: usize) -> Result<String> {
    let event = json!({ "event": "phase_decision", "phase": "review", "run": true });
    for ticket in 0..count {
        let arguments = json!({
            "projectSlug": "app0", "projectRoot": "/code/app0", "branch": "main", "task": "Add search",
            "ticketId": ticket.to_string(),
        });
        let params = json!({ "name": "init_run", "arguments": arguments });
        let start = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let (_, started) = tower.call("POST", "/mcp", &tower.admin_token, start);
        let folder = &started["result"]["structuredContent"]["runDir"];
        let emit = Call::new("emit_event", json!({ "runDir": folder, "event": event }), "success");
        (1..10).try_for_each(|_| session.call(&emit))?;
    }
    let listed = tower.get("/api/runs?limit=1", &tower.admin_token);
    Ok(listed["items"][0]["key"].as_str().context("a run's key")?.to_owned())
}

/// One person's work on one project: half of it replies' usage, a fiftieth checkpoints, and the rest the log.
fn history(count: usize, random: &mut StdRng) -> Result<Vec<Record>> {
    let now = time::now();
    let mut ages: Vec<_> = (0..count).map(|_| random.random_range(0..DAYS * 86_400)).collect();
    ages.sort_by(|a, b| b.cmp(a));
    let record = |(number, age): (usize, i64)| {
        let stamp = Stamp {
            created_at: now - SignedDuration::from_secs(age),
            ..Stamp::now(Some("main".parse()?))
        };
        let phase = format!("{:02}", 1 + (DAYS - 1 - age / 86_400) / 10);
        let task = format!("{phase}.{}", random.random_range(1..9));
        let about = if random.random_ratio(1, 25) { " of the migration" } else { "" };
        let message = format!("Finished step {number}{about}");
        Ok(match number % 50 {
            0 => Record::Checkpoint(Checkpoint::new(
                stamp,
                json!({ "phase": phase, "task": task, "decisions": ["Use cursors"] }).try_into()?,
            )),
            1..=5 => Record::Entry(Entry {
                stamp,
                kind: EntryKind::Progress { phase, task, status: Status::Completed },
                message,
            }),
            6..25 => Record::Entry(Entry { stamp, kind: EntryKind::Activity, message }),
            _ => Record::Cost(CostRecord {
                stamp,
                model: ["claude-sonnet-4-5", "claude-opus-4-5", "claude-haiku-4-5"]
                    [random.random_range(0..3)]
                .parse()?,
                tokens: Tokens {
                    input_tokens: random.random_range(10..5_000),
                    output_tokens: random.random_range(10..900),
                    ..Tokens::default()
                },
                cost: Some(Money::from_micros(random.random_range(100..90_000))),
                phase: Some(phase),
                origin: CostOrigin::Captured,
            }),
        })
    };
    ages.into_iter().enumerate().map(record).collect()
}
