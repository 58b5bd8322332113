//! A real PostgreSQL server on loopback, in a temporary folder.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use super::sandbox::{Outcome, free_port, wait_for};

/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;

#[derive(Debug)]
pub(crate) struct Postgres {
    /// An empty database. The URL holds [`Postgres::PASSWORD`], which the server checks.
    pub(crate) url: String,
    port: u16,
    folder: TempDir,
    process: Option<Child>,
}

impl Postgres {
    pub(crate) const PASSWORD: &str = "canary-pg-91";

    pub(crate) fn start() -> Self {
        // Tests end processes, never the machine, and recovery would otherwise sync every file.
        Self::start_with("fsync = off\nshared_buffers = 16MB\n")
    }

    /// A server with PostgreSQL's own defaults, but for the lines of `config`.
    pub(crate) fn start_with(config: &str) -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        std::fs::write(folder.path().join("password"), Self::PASSWORD).expect("a new file");
        if rustix::process::geteuid().is_root() {
            for path in [folder.path().to_owned(), folder.path().join("password")] {
                std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).expect("root may chown");
            }
        }
        let settings =
            "-D data -U tower -A password --pwfile password -E UTF8 --no-locale --no-sync";
        let made = program("initdb", folder.path()).args(settings.split(' ')).output();
        Outcome::from(made.expect("initdb starts")).ok();
        std::fs::write(folder.path().join("data/postgresql.auto.conf"), config)
            .expect("initdb made it");
        // PostgreSQL can't choose a port itself, and another test may take ours first.
        let (port, process) = wait_for("PostgreSQL to start", || {
            let port = free_port();
            Some((port, spawn(port, folder.path())?))
        });
        Self { url: url(port, "postgres"), port, folder, process: Some(process) }
    }

    /// Makes another empty database, and gives its URL.
    pub(crate) fn database(&self, name: &str) -> String {
        self.psql(&format!("CREATE DATABASE {name}"));
        url(self.port, name)
    }

    /// Runs SQL in the database at [`Postgres::url`], and gives what it printed.
    pub(crate) fn psql(&self, sql: &str) -> String {
        let ran = program("psql", self.folder.path()).args(["-XAtc", sql, &self.url]).output();
        Outcome::from(ran.expect("psql starts")).ok().stdout.trim().to_owned()
    }

    /// Ends the server as a crash would: connections break, and the next start replays its log.
    pub(crate) fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            rustix::process::kill_process(Pid::from_child(&process), Signal::QUIT)
                .expect("PostgreSQL is ours to end");
            process.wait().expect("PostgreSQL ends");
        }
    }

    /// Stops the server if it runs, and starts it again on the same port with the same data.
    pub(crate) fn restart(&mut self) {
        self.stop();
        let start = || spawn(self.port, self.folder.path());
        self.process = Some(wait_for("PostgreSQL to start again", start));
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

fn url(port: u16, database: &str) -> String {
    format!("postgres://tower:{}@127.0.0.1:{port}/{database}", Postgres::PASSWORD)
}

/// The folder of the server's programs, which Debian keeps off the `PATH`.
fn programs() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let configured = std::iter::once_with(|| Command::new("pg_config").arg("--bindir").output())
        .flatten()
        .map(|output| PathBuf::from(String::from_utf8_lossy(&output.stdout).trim()));
    let debian = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    std::env::split_paths(&path)
        .chain(configured)
        .chain(debian.map(|version| version.path().join("bin")))
        .find_map(|folder| Some(folder.join("initdb").canonicalize().ok()?.parent()?.to_owned()))
        .expect("PostgreSQL is installed")
}

fn program(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(programs().join(name));
    command.env_clear().current_dir(folder);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// Starts a server and waits until it is ready. `None` means that the port was taken.
fn spawn(port: u16, folder: &Path) -> Option<Child> {
    let log = folder.join("log");
    let mut process = program("postgres", folder)
        .args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &port.to_string()])
        .stderr(std::fs::File::create(&log).expect("a log file"))
        .spawn()
        .expect("postgres starts");
    let ready = wait_for("PostgreSQL to listen", || {
        let has_ended = process.try_wait().expect("PostgreSQL is our child").is_some();
        let log = std::fs::read_to_string(&log).ok()?;
        assert!(!has_ended || log.contains("could not bind"), "PostgreSQL ended:\n{log}");
        (has_ended || log.contains("ready to accept connections")).then_some(!has_ended)
    });
    ready.then_some(process)
}
