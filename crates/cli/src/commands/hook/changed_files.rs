//! The files that differ from the last commit, which only git can tell.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use autopilot_core::text;

/// A huge checkout must not use up the time that a session's last hooks share.
const PATIENCE: Duration = Duration::from_millis(600);

/// A `git status` that is under way.
pub(super) struct ChangedFiles {
    git: Child,
    output: Receiver<Vec<u8>>,
    deadline: Instant,
}

impl ChangedFiles {
    /// Starts git in `root`, if it is installed. It takes no lock that the agent's own git could meet.
    pub(super) fn ask(root: &Path) -> Option<Self> {
        let mut git = Command::new("git")
            .args(["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames"])
            .args(["--", ".", ":(exclude).autopilot"])
            .current_dir(root)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        let (mut stdout, (sender, output)) = (git.stdout.take()?, mpsc::channel());
        std::thread::spawn(move || {
            let mut bytes = Vec::new();
            stdout.read_to_end(&mut bytes).ok().and_then(|_| sender.send(bytes).ok())
        });
        Some(Self { git, output, deadline: Instant::now() + PATIENCE })
    }

    /// The paths, unless git failed or is too slow.
    pub(super) fn wait(mut self) -> Option<Vec<String>> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let output = self.output.recv_timeout(left).ok()?;
        let entries = text::decode(&output);
        // Each path follows two letters of status and a space.
        let paths = entries.split('\0').filter_map(|entry| entry.get(3..).map(str::to_owned));
        self.git.wait().ok()?.success().then(|| paths.collect())
    }
}

impl Drop for ChangedFiles {
    fn drop(&mut self) {
        drop(self.git.kill().and_then(|()| self.git.wait()));
    }
}
