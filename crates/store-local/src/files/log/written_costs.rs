//! The costs in `token-usage.md` that people and other tools wrote.
//!
//! Such a log has totals as well as entries, and they often disagree. What the totals hold beyond the
//! entries becomes a record of its own, so no spending is dropped and none is counted twice.

use std::collections::HashMap;

use autopilot_core::{CostOrigin, CostRecord, Model, Money, RecordId, Stamp, Tokens};
use jiff::Timestamp;

use super::dating::Dating;
use super::{is_torn, token_usage};
use crate::files::markdown::{Document, Item, Section, label, plain};
use crate::files::values::{self, is_blank, leading_time};

/// Reports the line and text of a value that can't be read.
type Unreadable<'w> = &'w dyn Fn(usize, &str);

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Amounts {
    input: u64,
    output: u64,
    cost: Option<Money>,
}

impl Amounts {
    /// Takes `value` if `name` labels an amount, and says whether it does.
    fn take(&mut self, name: &str, value: &str, line: usize, unreadable: Unreadable) -> bool {
        let is_read = match name {
            "input" | "input tokens" => values::tokens(value).map(|count| self.input = count),
            "output" | "output tokens" => values::tokens(value).map(|count| self.output = count),
            "cost" | "total cost" | "estimated cost" => {
                values::money(value).map(|cost| self.cost = Some(cost))
            }
            _ => return false,
        };
        if is_read.is_none() && !is_blank(value) {
            unreadable(line, value);
        }
        is_read.is_some()
    }

    /// The amounts in a section's fields, and in its table of one metric to a row.
    fn of(section: &Section, unreadable: Unreadable) -> Option<Self> {
        let (mut amounts, mut any) = (Self::default(), false);
        for table in section.tables() {
            for row in &table.rows {
                if let Some(value) = table.cell(row, &["actual", "value"]) {
                    any |= amounts.take(&label(row.cells[0]), value, row.line, unreadable);
                }
            }
        }
        for field in section.fields() {
            any |= amounts.take(&field.label, field.value, field.line, unreadable);
            if field.label == "tokens" {
                // `+4,000 input, +2,000 output`
                for part in field.value.split(", ").flat_map(|part| part.split(['/', ';'])) {
                    let name = if part.to_lowercase().contains("out") { "output" } else { "input" };
                    any |= amounts.take(name, part, field.line, unreadable);
                }
            }
        }
        any.then_some(amounts)
    }

    fn without(self, record: &CostRecord) -> Self {
        let spent = record.cost.unwrap_or_default().micros();
        Self {
            input: self.input.saturating_sub(record.tokens.input_tokens),
            output: self.output.saturating_sub(record.tokens.output_tokens),
            cost: self.cost.map(|cost| Money::from_micros(cost.micros().saturating_sub(spent))),
        }
    }
}

/// `002` of `002 - Storage`, or of the task `002.1`.
fn phase_of(text: &str) -> Option<String> {
    let word = plain(text).split([' ', '.']).next()?;
    word.starts_with(|c: char| c.is_ascii_digit()).then(|| word.to_owned())
}

fn model_of(section: &Section) -> Option<Model> {
    plain(section.field("model")?.split('(').next()?).parse().ok()
}

#[derive(Debug, Default)]
pub(super) struct WrittenCosts {
    records: Vec<CostRecord>,
    /// The model and start that the log's head names.
    model: Option<Model>,
    started: Option<(String, Option<Timestamp>)>,
    by_phase: Vec<(String, Amounts)>,
    totals: Option<Amounts>,
}

impl WrittenCosts {
    /// Reads `text`, which comes after a line of ours with the time `after`.
    pub(super) fn read(&mut self, text: &str, after: Option<Timestamp>, unreadable: Unreadable) {
        let document = Document::parse(text);
        let root = document.root();
        let mut dating = Dating::after(after);
        for section in [root.own()].into_iter().chain(root.sections().map(|section| section.own()))
        {
            if let Some(started) = section.field("started").filter(|_| self.started.is_none()) {
                let when = values::time(started);
                when.iter().for_each(|when| dating.see(*when));
                self.started = Some((started.to_owned(), when.and_then(values::When::instant)));
                self.model = model_of(&section);
            }
            let dated = leading_time(section.title);
            dated.iter().for_each(|(when, _)| dating.see(*when));
            match label(section.title).as_str() {
                "totals" | "session totals" => self.totals = Amounts::of(&section, unreadable),
                "usage by phase" | "phase summary" => self.read_phases(&section, unreadable),
                _ if section.level > 2 || dated.is_some() => {
                    self.read_entry(&section, &mut dating, unreadable)
                }
                _ => {}
            }
            for (index, line) in
                section.lines().filter(|(_, line)| line.contains('|') && !is_torn(line))
            {
                let text = Item::parse(index, line).map_or(line, |item| item.text);
                let Some((when, body)) = leading_time(text).filter(|(_, body)| body.contains('|'))
                else {
                    continue;
                };
                dating.see(when);
                match token_usage::parse_body(dating.stamp(body), body) {
                    Ok(record) => self.records.push(record),
                    Err(cell) => unreadable(index, cell),
                }
            }
        }
    }

    fn read_entry(&mut self, section: &Section, dating: &mut Dating, unreadable: Unreadable) {
        let Some(amounts) = Amounts::of(section, unreadable) else { return };
        let phase = ["phase", "task"].iter().find_map(|name| phase_of(section.field(name)?));
        let stamp =
            dating.stamp(&format!("{} {} {}", section.title, amounts.input, amounts.output));
        self.records.push(self.record(stamp, model_of(section), phase, amounts));
    }

    fn read_phases(&mut self, section: &Section, unreadable: Unreadable) {
        for table in section.tables() {
            for row in &table.rows {
                let Some(phase) = table.cell(row, &["phase"]).and_then(phase_of) else { continue };
                let mut amounts = Amounts::default();
                for (column, value) in table.columns.iter().zip(&row.cells) {
                    amounts.take(
                        if column == "actual" { "cost" } else { column },
                        value,
                        row.line,
                        unreadable,
                    );
                }
                self.by_phase.push((phase, amounts));
            }
        }
    }

    fn record(
        &self,
        stamp: Stamp,
        model: Option<Model>,
        phase: Option<String>,
        amounts: Amounts,
    ) -> CostRecord {
        let model =
            model.or(self.model.clone()).unwrap_or_else(|| "unknown".parse().expect("a name"));
        let tokens = Tokens::from_counts([amounts.input, amounts.output, 0, 0, 0]);
        CostRecord { stamp, model, tokens, cost: amounts.cost, phase, origin: CostOrigin::Reported }
    }

    /// The entries, then what each phase's row holds beyond them, then what the totals hold beyond that.
    pub(super) fn finish(mut self) -> Vec<CostRecord> {
        let number = |phase: &str| phase.trim_start_matches('0').to_owned();
        let phases = std::mem::take(&mut self.by_phase);
        let mut left: HashMap<_, _> =
            phases.iter().map(|(phase, amounts)| (number(phase), *amounts)).collect();
        for record in &self.records {
            if let Some(amounts) =
                record.phase.as_deref().and_then(|phase| left.get_mut(&number(phase)))
            {
                *amounts = amounts.without(record);
            }
        }
        for (phase, _) in phases {
            let amounts = left.remove(&number(&phase)).unwrap_or_default();
            self.carry(Some(phase), amounts);
        }
        self.carry(
            None,
            self.records.iter().fold(self.totals.unwrap_or_default(), Amounts::without),
        );
        self.records
    }

    fn carry(&mut self, phase: Option<String>, amounts: Amounts) {
        if (amounts.input, amounts.output, amounts.cost.unwrap_or_default()) == (0, 0, Money::ZERO)
        {
            return;
        }
        let (started, at) = self.started.clone().unwrap_or_default();
        let id = RecordId::derive(
            format!("carried {started} {}", phase.as_deref().unwrap_or("")).as_bytes(),
        );
        let stamp = Stamp {
            id,
            created_at: at.unwrap_or_default(),
            execution_id: None,
            lane: None,
            author: None,
        };
        self.records.push(self.record(stamp, None, phase, amounts));
    }
}
