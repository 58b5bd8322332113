//! What a running call can send to its caller: progress, and a question for the user.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::message;

/// Sends one message to the client, without waiting for it to be read.
pub(super) type Outlet = Arc<dyn Fn(String) + Send + Sync>;

/// Where a call's progress goes.
#[derive(Clone)]
pub struct Progress {
    pub(super) token: Arc<RawValue>,
    pub(super) outlet: Outlet,
}

impl Progress {
    /// Sends the parameters of a `notifications/progress`, under the caller's own token.
    pub fn send(&self, params: &RawValue) {
        let Ok(mut params) = serde_json::from_str::<BTreeMap<String, &RawValue>>(params.get())
        else {
            return tracing::debug!("progress that isn't an object was dropped");
        };
        params.insert("progressToken".into(), &self.token);
        (self.outlet)(message::notification("notifications/progress", &params));
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Progress").field(&self.token).finish()
    }
}

/// The client that made a call. The default has no user to ask.
#[derive(Debug, Clone, Default)]
pub struct Peer(pub(super) Asking);

#[derive(Debug, Clone, Default)]
pub(super) enum Asking {
    #[default]
    Impossible,
    /// By a request of our own, over a connection that stays open.
    Directly(Arc<Questions>),
    /// By ending the call with the question. A stateless client then calls again with the answer.
    ByRetry(mpsc::Sender<Value>),
    /// This is that second call.
    Answered(bool),
}

impl Peer {
    /// Asks the user a question whose default is no. `None` means that there is nobody to ask.
    ///
    /// Ask before changing anything: for a stateless client the call ends here, and starts again.
    pub async fn confirm(&self, question: &str) -> Option<bool> {
        let form = json!({
            "message": question,
            "requestedSchema": {
                "type": "object",
                "properties": { "confirm": { "type": "boolean", "title": "Yes", "default": false } },
                "required": ["confirm"],
            },
        });
        match &self.0 {
            Asking::Impossible => None,
            Asking::Directly(questions) => questions.ask(&form).await.as_ref().map(said_yes),
            Asking::ByRetry(ended) => {
                ended.send(form).await.ok()?;
                std::future::pending().await
            }
            Asking::Answered(answer) => Some(*answer),
        }
    }
}

/// Whether the result of an elicitation is a yes. Accepting a form whose box is unticked is not.
pub(super) fn said_yes(answer: &Value) -> bool {
    answer["action"] == "accept" && answer["content"]["confirm"] == true
}

/// Whether a client with these capabilities can show its user a form.
pub(super) fn shows_forms(capabilities: &RawValue) -> bool {
    capabilities.get().contains("elicitation")
        && serde_json::from_str::<Value>(capabilities.get()).is_ok_and(|capabilities| {
            let modes = capabilities["elicitation"].as_object();
            modes.is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
        })
}

/// The questions that a connected client has yet to answer.
pub(super) struct Questions {
    outlet: Outlet,
    next_id: AtomicU64,
    /// `None` once the client has gone.
    waiting: Mutex<Option<HashMap<String, oneshot::Sender<Option<Value>>>>>,
}

impl Questions {
    pub(super) fn new(outlet: Outlet) -> Self {
        Self { outlet, next_id: AtomicU64::new(1), waiting: Mutex::new(Some(HashMap::new())) }
    }

    async fn ask(&self, form: &Value) -> Option<Value> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (answered, answer) = oneshot::channel();
        self.waiting.lock().as_mut()?.insert(id.to_string(), answered);
        (self.outlet)(message::request(id, "elicitation/create", form));
        answer.await.ok()?
    }

    /// Takes the client's response to one of them. An error has no result.
    pub(super) fn answer(&self, id: &RawValue, result: Option<&RawValue>) {
        if let Some(answered) = self.waiting.lock().as_mut().and_then(|all| all.remove(id.get())) {
            drop(answered.send(result.and_then(|result| serde_json::from_str(result.get()).ok())));
        }
    }

    /// Leaves every question, present and future, with nobody to answer it.
    pub(super) fn close(&self) {
        self.waiting.lock().take();
    }
}

impl fmt::Debug for Questions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Questions")
    }
}
