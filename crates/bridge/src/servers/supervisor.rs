//! Keeps one server running: moves bytes between its program and its session, and restarts it.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::lines::Lines;
use super::process::Process;
use super::session::{Broken, Session};
use super::{Command, Server};
use crate::wire::Failure;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// A server that ran this long starts again from the first delay.
const STEADY: Duration = Duration::from_secs(10);

/// If a server is to be back within this, its tools stay listed and calls wait for it.
const WORTH_WAITING: Duration = Duration::from_secs(2);

/// How long a server that is ending has for its last replies and its exit status.
const LAST_WORDS: Duration = Duration::from_millis(250);

const STOPPED: &str = "the laptop's owner changed or removed it";

pub(super) async fn supervise(server: Arc<Server>, mut commands: UnboundedReceiver<Command>) {
    let mut delay = FIRST_DELAY;
    while !server.stop.is_cancelled() {
        let began = Instant::now();
        let ended = run_once(&server, &mut commands).await;
        if server.stop.is_cancelled() {
            break;
        }
        if ended.took_calls && began.elapsed() > STEADY {
            delay = FIRST_DELAY;
        }
        let calls_wait = ended.took_calls && delay <= WORTH_WAITING;
        server.ended(&ended.cause, ended.last_output, calls_wait);
        let mut pause = std::pin::pin!(sleep(delay));
        loop {
            tokio::select! {
                biased;
                () = server.stop.cancelled() => break,
                Some(command) = commands.recv(), if !calls_wait => refuse(&server, command, &ended.cause),
                () = &mut pause => break,
            }
        }
        delay = LONGEST_DELAY.min(delay * 2);
    }
    commands.close();
    while let Some(command) = commands.recv().await {
        refuse(&server, command, STOPPED);
    }
}

fn refuse(server: &Server, command: Command, cause: &str) {
    if let Command::Call(call) = command {
        let message =
            format!("the call was not run: the server `{}` is down: {cause}", server.config.id);
        server.shared.calls.fail(call.call_id, Failure::Unavailable, message);
    }
}

struct Ended {
    cause: String,
    took_calls: bool,
    last_output: Option<String>,
}

async fn run_once(server: &Server, commands: &mut UnboundedReceiver<Command>) -> Ended {
    let (mut process, stdin, stdout) = match server.shared.launcher.start(&server.config) {
        Ok(started) => started,
        Err(cause) => return Ended { cause, took_calls: false, last_output: None },
    };
    server.started(process.id());
    let log = process.log.clone();
    let mut session = Session::new(server, log.clone());
    let mut lines = Lines::new(stdout);
    let (Ok(cause) | Err(cause)) =
        converse(server, &mut session, &mut process, stdin, &mut lines, commands).await;
    let took_calls = session.takes_calls();
    if server.shared.stopping.is_cancelled() {
        server.shared.calls.abandon();
    }
    session.end(&cause);
    process.end().await;
    Ended { cause, took_calls, last_output: log.last() }
}

/// Runs the session until something ends it, and gives the cause.
async fn converse(
    server: &Server,
    session: &mut Session<'_>,
    process: &mut Process,
    mut stdin: ChildStdin,
    lines: &mut Lines<ChildStdout>,
    commands: &mut UnboundedReceiver<Command>,
) -> Result<String, Broken> {
    let read = |session: &mut Session<'_>, lines: &mut Lines<ChildStdout>| {
        let limit = server.shared.limits().max_message_bytes.get();
        while let Some(line) = lines.next(limit) {
            session.line(line, limit)?;
        }
        Ok::<_, Broken>(())
    };
    let stir = || server.shared.vigil.stir(server.shared.calls.running());
    let mut exited = std::pin::pin!(process.exited());
    let mut stopped = std::pin::pin!(server.stop.cancelled());
    let mut clock = interval(Duration::from_secs(1));
    clock.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut batch = Vec::new();

    let exit = loop {
        tokio::select! {
            biased;
            () = &mut stopped => return Ok(STOPPED.into()),
            cause = &mut exited => break Some(cause),
            _ = clock.tick() => session.tick(&server.shared.limits())?,
            1.. = commands.recv_many(&mut batch, 256), if session.takes_calls() => {
                let limits = server.shared.limits();
                batch.drain(..).for_each(|command| session.command(command, &limits));
            }
            wrote = stdin.write(session.requests.unwritten()), if !session.requests.unwritten().is_empty() => {
                let Ok(bytes @ 1..) = wrote else { break None };
                session.requests.wrote(bytes);
                stir();
            }
            more = lines.fill() => {
                if !more {
                    break None;
                }
                read(session, lines)?;
                stir();
            }
        }
    };

    // A reply written just before the end is still in the pipe, which a grandchild may keep open.
    let rest = async {
        while lines.fill().await {
            read(session, lines)?;
        }
        Ok::<_, Broken>(())
    };
    timeout(LAST_WORDS, rest).await.unwrap_or(Ok(()))?;
    Ok(match exit {
        Some(cause) => cause,
        None => timeout(LAST_WORDS, exited)
            .await
            .unwrap_or_else(|_| "it closed its stdin or stdout".into()),
    })
}
