//! One message to a line, on stdin and stdout.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all, ready};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::dispatch::{self, Request, Transport};
use super::message::{self, Malformed, Message};
use super::peer::{Asking, Outlet, Questions, shows_forms};
use super::{MAX_MESSAGE_BYTES, Peer, RpcError, ToolServer};

/// The most calls that wait at once.
const MAX_WAITING: usize = 256;

/// Serves until stdin ends and every call is answered. `runtime` needs a thread of its own.
///
/// A call starts on the calling thread, so one that never waits is answered with no hand-over.
pub fn serve(server: Arc<dyn ToolServer>, runtime: &Handle) -> io::Result<()> {
    let outlet: Outlet = Arc::new(|message| {
        let mut line = message::one_line(message);
        line.push('\n');
        // The client has gone, and the end of stdin will say so.
        if let Err(error) = io::stdout().lock().write_all(line.as_bytes()) {
            tracing::debug!(%error, "can't write to the client");
        }
    });
    let questions = Arc::new(Questions::new(outlet.clone()));
    let mut client = Client {
        server,
        outlet,
        questions,
        peer: Peer::default(),
        runtime,
        waiting: HashMap::new(),
        count: 0,
    };
    let mut input = BufReader::with_capacity(64 * 1024, io::stdin().lock());
    let mut line = Vec::new();
    while input.by_ref().take(MAX_MESSAGE_BYTES as u64 + 1).read_until(b'\n', &mut line)? > 0 {
        if line.len() > MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
            let reason = format!("a message may be at most {} MiB", MAX_MESSAGE_BYTES >> 20);
            let end = skip_line(&line, &mut input)?;
            (client.outlet)(Malformed::cut(&line, &end, reason).reply());
        } else {
            client.receive(line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&line).trim_ascii());
        }
        line.clear();
    }
    client.questions.close();
    runtime.block_on(join_all(client.waiting.into_values().map(|call| call.task)));
    Ok(())
}

/// Reads on to the end of the line that has this `start`, and gives only its last bytes.
fn skip_line(start: &[u8], input: &mut impl BufRead) -> io::Result<Vec<u8>> {
    const KEPT: usize = 256;
    let mut end = start[start.len().saturating_sub(KEPT)..].to_vec();
    while !end.ends_with(b"\n") && input.take(64 * 1024).read_until(b'\n', &mut end)? > 0 {
        end.drain(..end.len().saturating_sub(KEPT));
    }
    Ok(end)
}

struct Client<'a> {
    server: Arc<dyn ToolServer>,
    outlet: Outlet,
    questions: Arc<Questions>,
    peer: Peer,
    runtime: &'a Handle,
    waiting: HashMap<u64, Waiting>,
    count: u64,
}

struct Waiting {
    /// The request's id. A batch has none.
    id: Option<String>,
    task: JoinHandle<()>,
}

impl Client<'_> {
    fn receive(&mut self, line: &[u8]) {
        if line.is_empty() {
            return;
        }
        match Message::parse_batch(line) {
            None => {
                let message = Message::parse(line);
                let id = message
                    .as_ref()
                    .ok()
                    .and_then(|message| Some(message.id.as_ref()?.get().to_owned()));
                if let Some(reply) = self.reply(message) {
                    self.start(id, reply);
                }
            }
            Some(Err(malformed)) => (self.outlet)(malformed.reply()),
            Some(Ok(batch)) => {
                let replies: Vec<_> =
                    batch.into_iter().filter_map(|message| self.reply(message)).collect();
                if !replies.is_empty() {
                    self.start(
                        None,
                        join_all(replies).map(|all| format!("[{}]", all.join(","))).boxed(),
                    );
                }
            }
        }
    }

    fn start(&mut self, id: Option<String>, mut reply: BoxFuture<'static, String>) {
        let _inside = self.runtime.enter();
        if let Some(reply) = (&mut reply).now_or_never() {
            return (self.outlet)(reply);
        }
        let outlet = self.outlet.clone();
        let task = self.runtime.spawn(async move { outlet(reply.await) });
        self.count += 1;
        self.waiting.insert(self.count, Waiting { id, task });
    }

    /// Acts on a message, and gives the work that makes its response, if it wants one.
    fn reply(&mut self, message: Result<Message, Malformed>) -> Option<BoxFuture<'static, String>> {
        self.waiting.retain(|_, call| !call.task.is_finished());
        let Message { id, method, params, result, .. } = match message {
            Ok(message) => message,
            Err(malformed) => return Some(ready(malformed.reply()).boxed()),
        };
        let Some(method) = method else {
            self.questions.answer(&id?, result.as_deref());
            return None;
        };
        let Some(id) = id else {
            let cancelled = params.request_id.filter(|_| method == "notifications/cancelled")?;
            let calls =
                self.waiting.values().filter(|call| call.id.as_deref() == Some(cancelled.get()));
            calls.for_each(|call| call.task.abort());
            return None;
        };
        if method == "initialize" && params.capabilities.as_deref().is_some_and(shows_forms) {
            self.peer = Peer(Asking::Directly(self.questions.clone()));
        }
        let admitted = match self.waiting.len() {
            ..MAX_WAITING => dispatch::is_stateless(&method, &params, None),
            _ => Err(RpcError::new(
                RpcError::INTERNAL,
                format!(
                    "{MAX_WAITING} calls are waiting already: send this one again when some are answered"
                ),
            )),
        };
        let server = self.server.clone();
        let transport = Transport {
            outlet: Some(self.outlet.clone()),
            peer: self.peer.clone(),
            ..Transport::default()
        };
        Some(Box::pin(async move {
            let reply = match admitted {
                Ok(stateless) => {
                    dispatch::answer(
                        &*server,
                        Request { id: id.clone(), method, params, stateless },
                        transport,
                    )
                    .await
                }
                Err(error) => Err(error),
            };
            reply.unwrap_or_else(|error| message::failure(Some(&id), &error))
        }))
    }
}
