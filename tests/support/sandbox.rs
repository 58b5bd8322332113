//! A temporary home and project, so that no test can reach a real user's files.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// One user's machine. A clone shares its folders, and may have its own variables and working folder.
#[derive(Debug, Clone)]
pub(crate) struct Sandbox {
    _folder: Arc<TempDir>,
    /// The folder that holds `home` and `project`.
    pub(crate) root: PathBuf,
    pub(crate) home: PathBuf,
    /// The working folder.
    pub(crate) project: PathBuf,
    vars: BTreeMap<String, String>,
    /// The most memory that `autopilot` may take, in megabytes.
    cap: Option<u64>,
}

impl Sandbox {
    /// An empty home and project. The user is `dev`, the zone is UTC, and our own files are in `home/autopilot`.
    pub(crate) fn new() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let root = folder.path().canonicalize().expect("the folder exists");
        let (home, project) = (root.join("home"), root.join("project"));
        for folder in [&home, &project] {
            std::fs::create_dir(folder).expect("a new folder");
        }
        let vars = [
            ("HOME", home.display().to_string()),
            ("AUTOPILOT_HOME", home.join("autopilot").display().to_string()),
            ("PATH", std::env::var("PATH").expect("a PATH")),
            ("TZ", "UTC".into()),
            ("USER", "dev".into()),
            ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ];
        Self {
            _folder: Arc::new(folder),
            root,
            home,
            project,
            vars: vars.map(|(name, value)| (name.to_owned(), value)).into(),
            cap: None,
        }
    }

    /// The same machine with one more variable set.
    pub(crate) fn with_env(&self, name: &str, value: impl ToString) -> Self {
        let mut sandbox = self.clone();
        sandbox.vars.insert(name.to_owned(), value.to_string());
        sandbox
    }

    /// The same machine, where `autopilot` is killed once it needs more than `megabytes` of heap and stacks, or
    /// 30 seconds of processor time. Its [`Outcome::code`] is then -1.
    pub(crate) fn capped(&self, megabytes: u64) -> Self {
        Self { cap: Some(megabytes), ..self.clone() }
    }

    /// The same machine, working in another folder. A relative one is taken from the project, and made.
    pub(crate) fn in_folder(&self, folder: impl AsRef<Path>) -> Self {
        let folder = self.project.join(folder);
        std::fs::create_dir_all(&folder).expect("a new folder");
        Self { project: folder.canonicalize().expect("the folder exists"), ..self.clone() }
    }

    /// Any program, with this machine's variables and no others.
    pub(crate) fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.vars).current_dir(&self.project);
        command
    }

    /// `autopilot` with these arguments, not yet started.
    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = match self.cap {
            None => self.program(super::binary()),
            Some(megabytes) => {
                // Unlike `--as`, `--data` leaves out the address space that an allocator reserves and never uses.
                let memory = format!("--data={}", megabytes << 20);
                let mut command = self.program("prlimit");
                command.args([memory.as_str(), "--cpu=30", "--core=0"]).arg(super::binary());
                command
            }
        };
        command.args(args);
        command
    }

    /// Runs `autopilot` with nothing on stdin.
    pub(crate) fn run(&self, args: &[&str]) -> Outcome {
        self.command(args).output().expect("autopilot starts").into()
    }

    /// Runs `autopilot` with `input` on stdin.
    pub(crate) fn run_with(&self, args: &[&str], input: impl AsRef<[u8]>) -> Outcome {
        let mut stdin = tempfile::tempfile().expect("a temporary file");
        stdin
            .write_all(input.as_ref())
            .and_then(|()| stdin.rewind())
            .expect("the input is written");
        self.command(args).stdin(stdin).output().expect("autopilot starts").into()
    }

    /// Runs `autopilot --json`, which must succeed, and gives what it printed.
    #[track_caller]
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        self.run(&[&["--json"], args].concat()).ok().json()
    }

    /// Runs git, which must succeed, and gives what it printed.
    #[track_caller]
    pub(crate) fn git(&self, args: &[&str]) -> String {
        let identity = [
            "-c",
            "user.name=dev",
            "-c",
            "user.email=dev@example.com",
            "-c",
            "init.defaultBranch=main",
        ];
        Outcome::from(self.program("git").args(identity).args(args).output().expect("git starts"))
            .ok()
            .stdout
    }

    /// Makes the project a git repository with one commit on `main`.
    pub(crate) fn git_init(&self) {
        self.git(&["init", "--quiet"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", "Start"]);
    }

    /// A path in the project, or in the home if it starts with `~/`.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| self.project.join(path), |path| self.home.join(path))
    }

    /// Writes a file at [`Sandbox::path`], with the folders that it needs.
    pub(crate) fn write(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(path);
        std::fs::create_dir_all(path.parent().expect("a file has a folder")).expect("a new folder");
        std::fs::write(&path, content).expect("the file is written");
        path
    }

    /// Reads the file at [`Sandbox::path`].
    #[track_caller]
    pub(crate) fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).expect("the file is there")
    }
}

/// How a command ended.
#[derive(Debug, Clone)]
pub(crate) struct Outcome {
    /// The exit code, or -1 after a signal.
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Outcome {
    /// Asserts success.
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.fails(0, "")
    }

    /// Asserts the exit code, and that stderr holds `cause`.
    #[track_caller]
    pub(crate) fn fails(self, code: i32, cause: &str) -> Self {
        assert!(
            self.code == code && self.stderr.contains(cause),
            "expected exit {code} and {cause:?}, but got\n{self}"
        );
        self
    }

    /// Stdout as one JSON value.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON ({error}):\n{self}"),
        }
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit: {}\nstdout:\n{}stderr:\n{}", self.code, self.stdout, self.stderr)
    }
}

/// Asks `probe` again and again until it has an answer. After a minute without one, the test fails.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(answer) = probe() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A loopback port that nothing listens on just now.
pub(crate) fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0")
        .and_then(|listener| listener.local_addr())
        .expect("a free port")
        .port()
}
