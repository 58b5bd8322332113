//! A tower filled with invented data, for looking at the dashboard.

mod data;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::{executable, target};

const BANNER: &str = "Demo: every project, person and figure here is invented.";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The address to listen on
    #[arg(long, default_value = "127.0.0.1:0")]
    listen: String,
    /// A folder that has `autopilot` and `autopilot-test-server` already, instead of building them
    #[arg(long, value_name = "FOLDER")]
    binaries: Option<PathBuf>,
}

/// A process that ends when this is dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

/// One user's machine, with none of the real user's files or variables.
struct Machine {
    binaries: PathBuf,
    home: PathBuf,
    vars: Vec<(&'static str, String)>,
}

impl Machine {
    fn command(&self, project: &str, args: &[&str]) -> Result<Command> {
        let folder = self.home.join(project);
        std::fs::create_dir_all(&folder)?;
        let mut command = Command::new(self.binaries.join(executable("autopilot")));
        command
            .env_clear()
            .env("HOME", &self.home)
            .env("AUTOPILOT_HOME", self.home.join("autopilot"));
        command.envs(self.vars.iter().cloned()).current_dir(folder).stdin(Stdio::null()).args(args);
        Ok(command)
    }

    /// Runs `autopilot --json` in a project's folder, or with no project named in the home.
    fn run(&self, project: &str, args: &[&str]) -> Result<Value> {
        let output = self.command(project, &[&["--json"], args].concat())?.output()?;
        ensure!(
            output.status.success(),
            "{args:?} failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

fn text(value: &Value, key: &str) -> Result<String> {
    value[key].as_str().map(str::to_owned).with_context(|| format!("no `{key}` in the reply"))
}

pub(crate) fn run(sh: &Shell, args: Args) -> Result<()> {
    if args.binaries.is_none() {
        cmd!(
            sh,
            "cargo build --locked -p autopilot -p autopilot-test-server --features autopilot/full"
        )
        .run()?;
    }
    let binaries = args.binaries.unwrap_or_else(|| target().join("debug")).canonicalize()?;
    let folder = tempfile::tempdir()?;
    let machine = |name: &str, vars| Machine {
        binaries: binaries.clone(),
        home: folder.path().join(name),
        vars,
    };

    let host = machine("tower", vec![("AUTOPILOT_TOWER_BANNER", BANNER.to_owned())]);
    let mut serve = host.command("", &["serve", "--json", "--listen", &args.listen])?;
    let mut tower = Running(serve.stdout(Stdio::piped()).spawn()?);
    let ready = tower.0.stdout.take().and_then(|stdout| BufReader::new(stdout).lines().next());
    let url = text(&serde_json::from_str(&ready.context("the tower didn't start")??)?, "url")?;

    let mut team = Vec::new();
    for (name, role) in data::TEAM {
        let token = text(&host.run("", &["admin", "user", "add", name, "--role", role])?, "token")?;
        team.push(machine(name, vec![("AUTOPILOT_URL", url.clone()), ("AUTOPILOT_TOKEN", token)]));
    }
    println!("Inventing a month of work…");
    data::fill(&team)?;
    let _bridge = bridge(&team[0], &binaries)?;

    let link = text(&host.run("", &["admin", "link", data::TEAM[0].0, "--url", &url])?, "url")?;
    println!("{BANNER}\n\nSign in: {link}\n\nPress Enter to stop the tower and delete its data.");
    std::io::stdin().read_line(&mut String::new())?;
    Ok(())
}

/// Bridges the test server from `laptop`, and makes a collection of some of its tools.
fn bridge(laptop: &Machine, binaries: &Path) -> Result<Running> {
    let server = binaries.join(executable("autopilot-test-server")).display().to_string();
    let notes = laptop.home.join("notes").display().to_string();
    laptop.run("", &["bridge", "add", "notes", "--", &server, &notes])?;
    let bridge = Running(laptop.command("", &["bridge", "start"])?.stdout(Stdio::null()).spawn()?);
    laptop.run(
        "",
        &[
            "collection",
            "create",
            "Research",
            "--description",
            "Read-only access to the team's notes",
        ],
    )?;
    laptop.run("", &["collection", "share", "Research", data::TEAM[1].0])?;
    let add =
        || laptop.run("", &["collection", "add", "Research", "notes", "read_file", "list_files"]);
    for _ in 0..100 {
        if add().is_ok() {
            return Ok(bridge);
        }
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    add().map(|_| bridge)
}
