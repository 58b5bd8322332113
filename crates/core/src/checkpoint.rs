//! Checkpoints: where an agent stands.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::text::check_name;
use crate::{Execution, FlightBudget, Invalid, Stamp};

/// A saved state, with what is known about the moment of saving.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Checkpoint {
    /// Its identity.
    #[serde(flatten)]
    pub stamp: Stamp,
    /// What the agent needs to go on.
    pub state: State,
    /// A label to find it by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The git commit that was checked out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// How full the agent's context was, from 0 to 100.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context_usage_pct: Option<f64>,
    /// A pause in mid-phase. Any newer checkpoint ends it.
    #[serde(default)]
    pub hold: bool,
}

impl Checkpoint {
    /// A checkpoint of `state` and nothing more.
    pub fn new(stamp: Stamp, state: State) -> Self {
        Self { stamp, state, name: None, commit: None, context_usage_pct: None, hold: false }
    }

    pub(crate) fn check(&self) -> Result<(), Invalid> {
        self.name.as_deref().map_or(Ok(()), |name| check_name("a checkpoint's name", name))?;
        self.commit.as_deref().map_or(Ok(()), |commit| check_name("a commit", commit))?;
        match self.context_usage_pct {
            Some(percent) if !(0.0..=100.0).contains(&percent) => {
                Err(Invalid(format!("context usage is a percentage from 0 to 100, not {percent}")))
            }
            _ => Ok(()),
        }
    }
}

/// One of the lists that a state may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum StateList {
    /// What was decided, and must not be decided again.
    Decisions,
    /// What is still to do.
    Todos,
    /// What stands in the way.
    Blockers,
}

impl StateList {
    /// Every list, in the order in which they are shown.
    pub const ALL: [Self; 3] = [Self::Decisions, Self::Todos, Self::Blockers];

    /// The list's key in a state.
    pub fn key(self) -> &'static str {
        self.into()
    }
}

/// A JSON object that comes back from any store exactly as it went in.
///
/// Agents write these freely, so the known keys are read through accessors that take a value of any type.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(inline, with = "Map<String, Value>", description = "")]
pub struct State(Map<String, Value>);

impl State {
    /// The largest state, as compact JSON.
    pub const MAX_BYTES: usize = 1024 * 1024;

    /// The deepest nesting. It leaves room for an envelope within the 128 levels that JSON readers allow.
    pub const MAX_DEPTH: usize = 100;

    /// Every key, known or not.
    pub fn fields(&self) -> &Map<String, Value> {
        &self.0
    }

    /// Every key, to change and turn back into a state.
    pub fn into_fields(self) -> Map<String, Value> {
        self.0
    }

    /// The phase under way.
    pub fn phase(&self) -> Option<Cow<'_, str>> {
        self.text("phase")
    }

    /// The task under way.
    pub fn task(&self) -> Option<Cow<'_, str>> {
        self.text("task")
    }

    /// The next step.
    pub fn next(&self) -> Option<Cow<'_, str>> {
        self.text("next")
    }

    /// The items of one list, as text.
    pub fn list(&self, list: StateList) -> Vec<Cow<'_, str>> {
        match self.0.get(list.key()) {
            Some(Value::Array(items)) => items.iter().map(as_text).collect(),
            _ => self.text(list.key()).into_iter().collect(),
        }
    }

    /// The items of one list as they were saved, to change and put back.
    pub fn items(&self, list: StateList) -> Vec<Value> {
        match self.0.get(list.key()) {
            Some(Value::Array(items)) => items.clone(),
            _ => self.list(list).into_iter().map(Value::from).collect(),
        }
    }

    /// The keys that have no accessor, with their values as people read them.
    pub fn others(&self) -> impl Iterator<Item = (&str, Cow<'_, str>)> {
        let known = |key: &str| {
            matches!(key, "phase" | "task" | "next")
                || StateList::ALL.iter().any(|list| list.key() == key)
        };
        self.0
            .iter()
            .filter(move |(key, _)| !known(key))
            .map(|(key, value)| (key.as_str(), self.readable(key, value)))
    }

    /// Takes out the flight's budget, unless it is that of the `open` flight.
    pub fn keep_budget_of(&mut self, open: Option<Execution>) {
        let open = open.map(|flight| flight.id);
        if FlightBudget::in_state(self).is_some_and(|budget| Some(budget.flight) != open) {
            self.0.shift_remove(FlightBudget::KEY);
        }
    }

    fn readable<'a>(&self, key: &str, value: &'a Value) -> Cow<'a, str> {
        if key == FlightBudget::KEY
            && let Some(budget) = FlightBudget::in_state(self)
        {
            return budget.to_string().into();
        }
        match value {
            Value::Array(items) if items.is_empty() => "none".into(),
            Value::Array(items) => items.iter().map(as_text).collect::<Vec<_>>().join(", ").into(),
            _ => as_text(value),
        }
    }

    /// The value of `key` as text, unless it is missing, null or empty.
    pub fn text(&self, key: &str) -> Option<Cow<'_, str>> {
        self.0
            .get(key)
            .filter(|value| !value.is_null())
            .map(as_text)
            .filter(|text| !text.is_empty())
    }
}

fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| Cow::Owned(value.to_string()), Cow::Borrowed)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

impl TryFrom<Value> for State {
    type Error = Invalid;

    fn try_from(value: Value) -> Result<Self, Invalid> {
        let size = serde_json::to_vec(&value).map_or(0, |json| json.len());
        if size > Self::MAX_BYTES {
            return Err(Invalid(format!(
                "a state may be at most 1 MiB, and this one has {size} bytes: keep large content in files and name them in the state"
            )));
        }
        if depth(&value) > Self::MAX_DEPTH {
            return Err(Invalid(format!(
                "a state may nest at most {} levels deep",
                Self::MAX_DEPTH
            )));
        }
        match value {
            Value::Object(fields) => Ok(Self(fields)),
            _ => Err(Invalid(
                r#"a state must be a JSON object, such as {"phase":"03-api","task":"03.2"}"#.into(),
            )),
        }
    }
}

impl TryFrom<Map<String, Value>> for State {
    type Error = Invalid;

    fn try_from(fields: Map<String, Value>) -> Result<Self, Invalid> {
        Value::Object(fields).try_into()
    }
}
