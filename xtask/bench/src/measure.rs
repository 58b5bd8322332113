//! Clocks and gauges.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// One go at the work being timed. It checks its own answer.
pub(crate) type Work<'a> = &'a mut dyn FnMut() -> Result<()>;

/// The median time of each side. They take turns, in ten spells, so that the machine's drift touches all alike.
pub(crate) fn race<const N: usize>(goes: usize, mut sides: [Work<'_>; N]) -> Result<[Duration; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..10 {
        for (side, times) in sides.iter_mut().zip(&mut times) {
            // The other side has just had the caches.
            side()?;
            for _ in 0..goes.div_ceil(10) {
                times.push(once(&mut **side)?.0);
            }
        }
    }
    Ok(times.map(median))
}

pub(crate) fn once<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let start = Instant::now();
    let result = work()?;
    Ok((start.elapsed(), result))
}

pub(crate) fn median<T: PartialOrd + Copy>(mut values: Vec<T>) -> T {
    values.sort_by(|a, b| a.partial_cmp(b).expect("a measure is a number"));
    values[values.len() / 2]
}

/// Runs a command, which must succeed and print `expected`.
pub(crate) fn run(command: &mut Command, expected: &str) -> Result<()> {
    let output = command.output()?;
    let (stdout, stderr) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(
        output.status.success() && stdout.contains(expected),
        "{command:?} didn't print {expected:?}:\n{stdout}{stderr}"
    );
    Ok(())
}

/// The most memory that a running process has had.
pub(crate) fn peak_memory(pid: impl std::fmt::Display) -> Result<u64> {
    memory(pid, "VmHWM:")
}

/// The memory that a running process has now.
pub(crate) fn resident_memory(pid: impl std::fmt::Display) -> Result<u64> {
    memory(pid, "VmRSS:")
}

fn memory(pid: impl std::fmt::Display, field: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    Ok(kibibytes.context("the process has ended")?.parse::<u64>()? * 1024)
}

/// The most memory that a command has in one run, by GNU time.
pub(crate) fn peak_memory_of(command: &Command) -> Result<u64> {
    let mut timed = Command::new("time");
    timed
        .args(["--format", "%M"])
        .arg(command.get_program())
        .args(command.get_args())
        .env_clear()
        .stdout(Stdio::null());
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let output =
        timed.current_dir(command.get_current_dir().context("a working folder")?).output()?;
    Ok(String::from_utf8_lossy(&output.stderr)
        .lines()
        .last()
        .context("no figure")?
        .parse::<u64>()?
        * 1024)
}

/// A process that is asked to end, and waited for, when this is dropped.
pub(crate) struct Running(pub(crate) Child);

impl Drop for Running {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process};
        let ended = kill_process(Pid::from_child(&self.0), Signal::TERM)
            .map_err(Into::into)
            .and_then(|()| self.0.wait());
        if let Err(error) = ended {
            eprintln!("can't end process {}: {error}", self.0.id());
        }
    }
}
