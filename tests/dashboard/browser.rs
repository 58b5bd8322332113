//! A real Chromium, in a process of its own.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::support::tower::Tower;
use crate::support::{Sandbox, clients};

/// The browser's time zone. The tower's is UTC.
pub(super) const ZONE: &str = "America/Denver";

pub(super) struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    _sandbox: Sandbox,
}

impl Browser {
    pub(super) fn start() -> Self {
        let sandbox = Sandbox::new();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/clients/browser.mjs");
        let mut node = clients::node(&sandbox);
        let mut child = node
            .args([script, ZONE])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("node starts");
        let answers = BufReader::new(child.stdout.take().expect("a pipe"));
        Self { child, answers, _sandbox: sandbox }
    }

    /// A browser that asked for `path`, was sent to sign in, gave `token` and came back.
    #[track_caller]
    pub(super) fn at(tower: &Tower, token: &str, path: &str) -> Self {
        let (mut browser, url) = (Self::start(), format!("{}{path}", tower.url));
        browser.open(&url).fill("Token", token).submit("Sign in");
        assert_eq!(browser.order(json!(["url"])), url);
        browser
    }

    #[track_caller]
    pub(super) fn order(&mut self, order: Value) -> Value {
        writeln!(self.child.stdin.as_mut().expect("a pipe"), "{order}")
            .expect("the browser is running");
        let mut line = String::new();
        self.answers.read_line(&mut line).expect("the browser answers");
        let mut answer: Value = serde_json::from_str(&line).expect("the browser is still running");
        assert!(
            answer["error"].is_null(),
            "{order}: {}",
            answer["error"].as_str().unwrap_or_default()
        );
        answer["ok"].take()
    }

    #[track_caller]
    fn act(&mut self, order: Value) -> &mut Self {
        self.order(order);
        self
    }

    #[track_caller]
    pub(super) fn open(&mut self, url: &str) -> &mut Self {
        self.act(json!(["open", url]))
    }

    #[track_caller]
    pub(super) fn fill(&mut self, label: &str, text: &str) -> &mut Self {
        self.act(json!(["fill", label, text]))
    }

    #[track_caller]
    pub(super) fn choose(&mut self, label: &str, option: &str) -> &mut Self {
        self.act(json!(["choose", label, option]))
    }

    /// Clicks something that stays on this page.
    #[track_caller]
    pub(super) fn click(&mut self, selector: &str) -> &mut Self {
        self.act(json!(["click", selector]))
    }

    /// Follows the first link whose text holds `text`.
    #[track_caller]
    pub(super) fn follow(&mut self, text: &str) -> &mut Self {
        self.act(json!(["follow", format!("a:visible:has-text({text:?})")]))
    }

    /// Presses the first button with this text.
    #[track_caller]
    pub(super) fn submit(&mut self, text: &str) -> &mut Self {
        self.act(json!(["follow", format!("button:visible:text-is({text:?})")]))
    }

    /// Waits until the page shows `text`.
    #[track_caller]
    pub(super) fn see(&mut self, text: &str) -> &mut Self {
        self.act(json!(["see", text]))
    }

    #[track_caller]
    pub(super) fn texts(&mut self, selector: &str) -> Vec<String> {
        serde_json::from_value(self.order(json!(["texts", selector]))).expect("a list of texts")
    }

    /// Asserts that the page is accessible and fits, in both themes and widths, with a quiet console.
    ///
    /// With `SCREENSHOTS` set to a folder, it also saves pictures there.
    #[track_caller]
    pub(super) fn inspect(&mut self, name: &str) -> &mut Self {
        let picture = std::env::var("SCREENSHOTS").ok().map(|folder| format!("{folder}/{name}"));
        let faults = (self.order(json!(["inspect", picture])), self.order(json!(["complaints"])));
        assert_eq!(faults, (json!([]), json!([])), "on the page `{name}`");
        self
    }

    /// Asserts that the one complaint so far is the browser's about this HTTP status.
    #[track_caller]
    pub(super) fn failed_with(&mut self, status: u16) -> &mut Self {
        let complaints = self.order(json!(["complaints"]));
        let is_it = |only: &Value| only.to_string().contains(&format!("status of {status}"));
        assert!(
            matches!(complaints.as_array().map(Vec::as_slice), Some([only]) if is_it(only)),
            "{complaints}"
        );
        self
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // The end of its input makes the script close Chromium, which a kill would leave behind.
        drop(self.child.stdin.take());
        drop(self.child.wait());
    }
}
