//! Seeded Claude Code transcripts, with the totals that a right reader finds in them.
//!
//! They have what makes real ones hard: a reply on several lines with a partial count on the early
//! ones, subagents, resumed sessions that repeat replies, and tool results that are most of the bytes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

/// Each model, with its input price in dollars for a million tokens. Output costs five times that.
const MODELS: [(&str, u64); 3] = [
    ("claude-sonnet-4-5-20250929", 3),
    ("claude-opus-4-5-20251101", 5),
    ("claude-haiku-4-5-20251001", 1),
];

const PROJECTS: [&str; 6] = ["shop", "billing", "docs", "mobile", "infra", "search"];
const BRANCHES: [&str; 3] = ["main", "paging", "fix/login"];

const WORDS: [&str; 24] = [
    "the",
    "request",
    "handler",
    "returns",
    "a",
    "cursor",
    "when",
    "usage",
    "is",
    "paged",
    "and",
    "let",
    "value",
    "=",
    "self.items.len();",
    "if",
    "{",
    "}\n",
    "\n    ",
    "Ok(())\n",
    "\"name\":",
    "größe",
    "test",
    "error",
];

/// What one UTC day used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Day {
    pub(crate) replies: u64,
    pub(crate) input_tokens: u64,
    pub(crate) output_tokens: u64,
    pub(crate) cache_read_tokens: u64,
    pub(crate) cache_write_tokens: u64,
    /// The sum of the replies' costs, each rounded to a micro-dollar.
    pub(crate) micros: u64,
}

/// The totals, by date.
pub(crate) type Days = BTreeMap<String, Day>;

/// Writes about `bytes` of transcripts into `home/.claude/projects`, for projects in `home/code`.
pub(crate) fn generate(home: &Path, bytes: u64, seed: u64) -> Result<Days> {
    let mut writer = Writer::new(seed);
    let mut repeated = Vec::new();
    while writer.bytes < bytes {
        let folder = home.join("code").join(writer.pick(&PROJECTS));
        fs::create_dir_all(folder.join(".autopilot"))?;
        let name = folder.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let mut session = writer.session(&folder);
        let path = home.join(".claude/projects").join(name).join(&session.id);
        let replies = 4 << writer.random.random_range(0..8);
        if !writer.random.random_bool(0.1) {
            repeated.clear();
        }
        repeated = writer.file(&path.with_extension("jsonl"), &mut session, &repeated, replies)?;
        session.sidechain = true;
        for agent in 0..writer.random.random_range(0..3) {
            session.model = MODELS[2];
            let path = path.join(format!("subagents/agent-{agent}.jsonl"));
            writer.file(&path, &mut session, &[], replies / 8 + 1)?;
        }
    }
    Ok(writer.days)
}

struct Session {
    id: String,
    folder: String,
    branch: &'static str,
    model: (&'static str, u64),
    time: Timestamp,
    context: u64,
    sidechain: bool,
}

struct Writer {
    random: StdRng,
    /// Words to cut text from.
    words: Vec<&'static str>,
    days: Days,
    bytes: u64,
}

impl Writer {
    fn new(seed: u64) -> Self {
        let random = StdRng::seed_from_u64(seed);
        let mut writer = Self { random, words: Vec::new(), days: Days::new(), bytes: 0 };
        writer.words = (0..50_000).map(|_| writer.pick(&WORDS)).collect();
        writer
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.random_range(0..items.len())]
    }

    fn hex(&mut self) -> String {
        format!("{:032x}", self.random.random::<u128>())
    }

    /// Text of 8 words or more, each doubling up to `doublings` being as likely.
    fn text(&mut self, doublings: u32) -> String {
        let count = 8 << self.random.random_range(0..=doublings);
        let start = self.random.random_range(0..self.words.len() - count);
        self.words[start..start + count].join(" ")
    }

    fn session(&mut self, folder: &Path) -> Session {
        let first: Timestamp = "2026-05-01T00:00:00Z".parse().expect("it is a time");
        Session {
            id: self.hex(),
            folder: folder.to_string_lossy().into_owned(),
            branch: self.pick(&BRANCHES),
            model: self.pick(&MODELS[..2]),
            time: first + SignedDuration::from_secs(self.random.random_range(0..30 * 86_400)),
            context: 12_000,
            sidechain: false,
        }
    }

    /// Writes `repeated` and then new replies. Gives the last reply's lines, for a resumed session to repeat.
    fn file(
        &mut self,
        path: &Path,
        session: &mut Session,
        repeated: &[String],
        replies: u64,
    ) -> Result<Vec<String>> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut file = BufWriter::new(File::create(path)?);
        let mut lines = repeated.to_vec();
        for left in (0..=replies).rev() {
            for line in &lines {
                writeln!(file, "{line}")?;
                self.bytes += line.len() as u64 + 1;
            }
            if left > 0 {
                lines = self.exchange(session);
            }
        }
        file.flush()?;
        Ok(lines)
    }

    /// One reply, and the result of the tool that it calls.
    fn exchange(&mut self, session: &mut Session) -> Vec<String> {
        let (input, output) = (self.random.random_range(1..40), self.random.random_range(20..1500));
        let (read, written) = (session.context, self.random.random_range(100..4_000));
        let hour = if session.sidechain { 0 } else { written };
        session.context = if read > 170_000 { 20_000 } else { read + written };
        session.time += SignedDuration::from_millis(self.random.random_range(2_000..40_000));

        let day = self.days.entry(session.time.strftime("%F").to_string()).or_default();
        let hundredths =
            input * 100 + output * 500 + read * 10 + (written - hour) * 125 + hour * 200;
        day.replies += 1;
        day.input_tokens += input;
        day.output_tokens += output;
        day.cache_read_tokens += read;
        day.cache_write_tokens += written;
        day.micros += (hundredths * session.model.1 + 50) / 100;

        let [id, request, tool] =
            ["msg_", "req_", "toolu_"].map(|kind| kind.to_owned() + &self.hex());
        let mut blocks = vec![
            json!({"type": "thinking", "thinking": self.text(5), "signature": self.hex().repeat(12)}),
            json!({"type": "text", "text": self.text(4)}),
            json!({"type": "tool_use", "id": tool, "name": "Edit",
                "input": {"file_path": "src/lib.rs", "new_string": self.text(6)}}),
        ];
        blocks.drain(..self.random.random_range(0..3));
        let mut lines = Vec::new();
        for block in blocks {
            let output = if block["type"] == "tool_use" { output } else { 2 };
            let message = json!({"model": session.model.0, "id": id, "type": "message",
                "role": "assistant", "content": [block], "stop_reason": null, "stop_sequence": null,
                "usage": {"input_tokens": input, "cache_creation_input_tokens": written,
                    "cache_read_input_tokens": read, "cache_creation":
                        {"ephemeral_5m_input_tokens": written - hour, "ephemeral_1h_input_tokens": hour},
                    "output_tokens": output, "service_tier": "standard"}});
            lines.push(self.line(session, message, ("requestId", json!(request))));
        }
        let result = self.text(8);
        let message = json!({"role": "user",
            "content": [{"tool_use_id": tool, "type": "tool_result", "content": result}]});
        lines.push(self.line(session, message, ("toolUseResult", json!({"stdout": result}))));
        lines
    }

    fn line(&mut self, session: &Session, message: Value, (key, value): (&str, Value)) -> String {
        json!({"parentUuid": self.hex(), "isSidechain": session.sidechain, "userType": "external",
            "cwd": session.folder, "sessionId": session.id, "version": "2.1.240",
            "gitBranch": session.branch, "message": message, key: value, "type": message["role"],
            "uuid": self.hex(), "timestamp": format!("{:.3}", session.time)})
        .to_string()
    }
}
