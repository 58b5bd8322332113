//! The output of a headless agent: `claude -p --output-format json` or `stream-json`, or `codex exec --json`.
//!
//! The session's transcript is the better source, as hooks and imports read the same one. The
//! records made here are for a session that has left none.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use autopilot_core::text::shorten;
use autopilot_core::{
    CostOrigin, CostRecord, Model, Money, Prices, RecordId, Stamp, Tokens, Totals, time,
};
use serde::Deserialize;
use serde_json::Value;

use super::claude::{Claude, Usage};
use super::codex::Counts;
use super::lines::{self, MAX_LINE_BYTES};
use super::{Reply, UNKNOWN_MODEL, plausible};

/// Follows one run of an agent. Output that isn't one of the known formats is passed over.
#[derive(Debug)]
pub struct Headless {
    prices: Prices,
    /// Output that isn't a whole line yet, or the lines of a JSON value that was printed indented.
    pending: Vec<u8>,
    claude: Claude,
    session: Option<String>,
    model: Option<Model>,
    codex_totals: Counts,
    failure: Option<String>,
    records: BTreeMap<RecordId, CostRecord>,
    /// The records that are new or have grown since they were last marked as stored.
    unstored: BTreeSet<RecordId>,
    /// The records that come from a total, and not from one reply.
    totals: BTreeSet<RecordId>,
}

impl Headless {
    /// Follows a run of this command. Codex's output names no model, so `--model` or `-m` is looked for.
    pub fn new(command: &[impl AsRef<str>], prices: Prices) -> Self {
        let words = || command.iter().map(AsRef::as_ref);
        let model = words().skip_while(|word| !matches!(*word, "--model" | "-m")).nth(1);
        let model = model.or_else(|| words().find_map(|word| word.strip_prefix("--model=")));
        Self {
            prices,
            pending: Vec::new(),
            claude: Claude::new(Path::new(""), time::now()),
            session: None,
            model: model.and_then(|model| model.parse().ok()),
            codex_totals: Counts::default(),
            failure: None,
            records: BTreeMap::new(),
            unstored: BTreeSet::new(),
            totals: BTreeSet::new(),
        }
    }

    /// Takes the next bytes of the agent's stdout, cut anywhere.
    pub fn feed(&mut self, output: &[u8]) {
        for piece in output.split_inclusive(|&byte| byte == b'\n') {
            if self.pending.len() > MAX_LINE_BYTES {
                self.pending.clear();
            }
            self.pending.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                continue;
            }
            let text = self.pending.trim_ascii_end();
            let indented =
                [b"{\n", b"{\r", b"[\n", b"[\r"].iter().any(|at| self.pending.starts_with(*at));
            if !indented || text.ends_with(b"\n}") || text.ends_with(b"\n]") {
                self.finish();
            }
        }
    }

    /// Takes what is left when the output has ended without a newline.
    pub fn finish(&mut self) {
        match serde_json::from_slice(lines::unmarked(&std::mem::take(&mut self.pending))) {
            // With `--verbose`, the `json` format is a list of the stream's events.
            Ok(Value::Array(events)) => events.iter().for_each(|event| self.event(event)),
            Ok(event) => self.event(&event),
            Err(_) => {}
        }
    }

    /// The session or thread, once the output has named it.
    pub fn session(&self) -> Option<&str> {
        self.session.as_deref()
    }

    /// Why the run failed, if the agent says that it did.
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }

    /// What the output says was spent so far.
    pub fn spent(&self) -> Totals {
        let mut totals = Totals::default();
        for record in self.records.values() {
            totals.records += 1;
            totals.tokens += record.tokens;
            totals.cost += record.cost.unwrap_or_default();
            totals.unpriced_records += u64::from(record.cost.is_none());
        }
        totals
    }

    /// The records that are new or have grown since [`Headless::mark_stored`].
    pub fn unstored(&self) -> Vec<CostRecord> {
        self.unstored.iter().map(|id| self.records[id].clone()).collect()
    }

    /// Notes that `records` are stored, and says whether some are totals. A transcript's replies
    /// would add to those, while they replace the others.
    pub fn mark_stored(&mut self, records: &[CostRecord]) -> bool {
        for record in records {
            if self.records.get(&record.stamp.id) == Some(record) {
                self.unstored.remove(&record.stamp.id);
            }
        }
        records.iter().any(|record| self.totals.contains(&record.stamp.id))
    }

    fn event(&mut self, event: &Value) {
        if let Some(session) = event["session_id"].as_str().or(event["thread_id"].as_str()) {
            self.session.get_or_insert_with(|| session.to_owned());
        }
        match event["type"].as_str() {
            Some("system") => {
                let model = event["model"].as_str().and_then(|model| model.parse().ok());
                self.model = model.or(self.model.take());
            }
            Some("assistant") => {
                if let Ok(Some(reply)) = self.claude.read(event.to_string().as_bytes()) {
                    let reply = Reply { at: time::now(), ..reply };
                    let tariff = self.prices.tariff(&reply.setting.model);
                    self.keep(reply.record(tariff.map(|it| it.request(&reply.tokens, reply.at))));
                }
            }
            Some("result") => self.result(event),
            Some("turn.completed") => {
                self.failure = None;
                self.turn(&event["usage"]);
            }
            Some("turn.failed") => self.fail(&[&event["error"]["message"], &event["type"]]),
            Some("error") => self.fail(&[&event["message"], &event["type"]]),
            _ => {}
        }
    }

    fn fail(&mut self, reasons: &[&Value]) {
        let reason = reasons.iter().find_map(|reason| reason.as_str().filter(|it| !it.is_empty()));
        self.failure = Some(shorten(reason.unwrap_or("error"), 500).into_owned());
    }

    /// Claude Code's last event, with the whole run's totals.
    fn result(&mut self, event: &Value) {
        let subtype = &event["subtype"];
        if event["is_error"] == true || subtype.as_str().is_some_and(|it| it.starts_with("error")) {
            self.fail(&[&event["errors"][0], &event["result"], subtype]);
        }
        let Some(models) = event["modelUsage"].as_object().filter(|models| !models.is_empty())
        else {
            let usage = Usage::deserialize(&event["usage"]).ok();
            let tokens = usage.and_then(|usage| usage.tokens().ok()).unwrap_or_default();
            return self.top_up(self.model(), tokens, &event["total_cost_usd"]);
        };
        for (model, usage) in models {
            let count = |key: &str| usage[key].as_u64().unwrap_or(0);
            let [input, output, read, written] =
                ["inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"]
                    .map(count);
            if let (Ok(model), Ok(tokens)) =
                (model.parse(), plausible([input, output, read, written, 0]))
            {
                self.top_up(model, tokens, &usage["costUSD"]);
            }
        }
    }

    /// Records what a model's total has beyond its streamed replies, whose output counts are placeholders.
    fn top_up(&mut self, model: Model, total: Tokens, estimate: &Value) {
        let (mut streamed, mut paid) = (Tokens::default(), Some(Money::ZERO));
        for record in self.records.values().filter(|record| model.may_mean(&record.model)) {
            streamed += record.tokens;
            paid = paid.zip(record.cost).map(|(sum, cost)| sum + cost);
        }
        let (all, streamed) = (total.counts(), streamed.counts());
        let mut rest: [u64; 5] =
            std::array::from_fn(|kind| all[kind].saturating_sub(streamed[kind]));
        // A total may not tell the two kinds of cache write apart.
        rest[3] = rest[3].saturating_sub(streamed[4].saturating_sub(all[4]));
        // An agent gives 0 for a model whose price it doesn't know.
        let estimate = Money::deserialize(estimate).ok();
        let estimate = estimate.filter(|&cost| Money::ZERO < cost && cost <= CostRecord::MAX_COST);
        let cost = (estimate.zip(paid))
            .map(|(all, paid)| Money::from_micros(all.micros().saturating_sub(paid.micros())));
        self.add(model, Tokens::from_counts(rest), cost);
    }

    /// The end of a Codex turn, with the thread's running totals.
    fn turn(&mut self, usage: &Value) {
        let Ok(totals) = Counts::deserialize(usage) else { return };
        let Ok(tokens) = totals.since(self.codex_totals).unwrap_or(totals).tokens() else { return };
        self.codex_totals = totals;
        self.add(self.model(), tokens, None);
    }

    fn model(&self) -> Model {
        self.model.clone().unwrap_or_else(|| UNKNOWN_MODEL.parse().expect("it is a name"))
    }

    fn add(&mut self, model: Model, tokens: Tokens, cost: Option<Money>) {
        if tokens.total() > 0 || cost > Some(Money::ZERO) {
            let (stamp, origin) = (Stamp::now(None), CostOrigin::Captured);
            let record = CostRecord { stamp, model, tokens, cost, phase: None, origin };
            self.totals.insert(record.stamp.id);
            self.keep(record.priced(&self.prices));
        }
    }

    fn keep(&mut self, record: CostRecord) {
        let id = record.stamp.id;
        if self.records.get(&id).is_none_or(|known| known.tokens.total() < record.tokens.total()) {
            self.records.insert(id, record);
            self.unstored.insert(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn follow(command: &[&str], output: &str) -> Headless {
        let mut run = Headless::new(command, Prices::default());
        output.as_bytes().chunks(7).for_each(|chunk| run.feed(chunk));
        run.finish();
        run
    }

    fn result() -> Value {
        json!({"type": "result", "subtype": "success", "session_id": "s1", "modelUsage": {
            "claude-sonnet-4-5": {"inputTokens": 10, "outputTokens": 400, "costUSD": 0.02778,
                "cacheReadInputTokens": 20_000, "cacheCreationInputTokens": 3_000},
            "claude-haiku-4-5": {"inputTokens": 500, "outputTokens": 200, "costUSD": 0,
                "cacheCreationInputTokens": 4_000}}})
    }

    #[test]
    fn every_output_format_of_claude_code_gives_the_same_total() {
        let reply = json!({"type": "assistant", "message": {"id": "a", "model": "claude-sonnet-4-5",
            "usage": {"input_tokens": 10, "output_tokens": 2, "cache_read_input_tokens": 20_000,
                "cache_creation": {"ephemeral_5m_input_tokens": 1_000, "ephemeral_1h_input_tokens": 2_000}}}});
        for output in [
            result().to_string(),
            format!("Starting\n{:#}\n", result()),
            format!("{reply}\r\n{reply}\r\n{}\r\n", result()),
            json!([reply, result()]).to_string(),
        ] {
            let run = follow(&["claude"], &output);
            assert_eq!((run.session(), run.failure()), (Some("s1"), None));
            assert_eq!((run.spent().cost.micros(), run.spent().tokens.total()), (34_280, 28_110));
        }
    }

    #[test]
    fn codex_turns_are_running_totals() {
        let turn = |input, cached, output| {
            json!({"type": "turn.completed", "usage":
                {"input_tokens": input, "cached_input_tokens": cached, "output_tokens": output}})
        };
        let failed = json!({"type": "turn.failed", "error": {"message": "out of quota"}});
        let output =
            format!("{}\n{}\n{failed}\n", turn(10_000, 4_000, 500), turn(25_000, 14_000, 1_200));
        let run = follow(&["codex", "exec", "-m", "gpt-5"], &output);
        assert_eq!((run.spent().cost.micros(), run.failure()), (27_500, Some("out of quota")));
        assert_eq!(follow(&["codex", "exec"], &output).spent().unpriced_records, 2);
    }
}
