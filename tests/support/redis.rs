//! A real Redis server on loopback, which keeps nothing on disk.

use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::sandbox::{free_port, wait_for};

#[derive(Debug)]
pub(crate) struct Redis {
    pub(crate) url: String,
    port: u16,
    folder: TempDir,
    process: Child,
}

impl Redis {
    pub(crate) fn start() -> Self {
        let folder = tempfile::tempdir().expect("a temporary folder");
        // Redis can't choose a port itself, and another test may take ours first.
        let (port, process) = wait_for("Redis to start", || {
            let port = free_port();
            Some((port, spawn(port, &folder)?))
        });
        Self { url: format!("redis://127.0.0.1:{port}"), port, folder, process }
    }

    /// Ends the server at once, with all that it held.
    pub(crate) fn kill(&mut self) {
        self.process.kill().expect("Redis is ours to end");
        self.process.wait().expect("Redis ends");
    }

    /// Kills the server if it runs, and starts an empty one on the same port.
    pub(crate) fn restart(&mut self) {
        self.kill();
        self.process = wait_for("Redis to start again", || spawn(self.port, &self.folder));
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Starts a server and waits for it to listen. `None` means that the port was taken.
fn spawn(port: u16, folder: &TempDir) -> Option<Child> {
    let log = folder.path().join("log");
    let mut process = Command::new("redis-server")
        .args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()])
        .current_dir(folder)
        .stdout(std::fs::File::create(&log).expect("a log file"))
        .stderr(Stdio::null())
        .spawn()
        .expect("redis-server is installed");
    let ready = wait_for("Redis to listen", || {
        if process.try_wait().expect("Redis is our child").is_some() {
            return Some(false);
        }
        std::fs::read_to_string(&log).ok()?.contains("Ready to accept").then_some(true)
    });
    ready.then_some(process)
}
