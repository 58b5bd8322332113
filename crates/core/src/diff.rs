//! What changed between two states.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::State;

/// The change to one key. A list gives the items that left and came; any other value goes whole.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Change {
    /// The key.
    pub key: String,
    /// What only the earlier state has.
    pub removed: Vec<Value>,
    /// What only the later state has.
    pub added: Vec<Value>,
}

impl State {
    /// What changed from this state to `later`, in the order of its keys. A list's order is no change.
    pub fn diff(&self, later: &Self) -> Vec<Change> {
        let (old, new) = (self.fields(), later.fields());
        let keys = new.keys().chain(old.keys().filter(|key| !new.contains_key(*key)));
        keys.filter_map(|key| {
            let (old, new) = (items(old.get(key)), items(new.get(key)));
            let (removed, added) = (without(old, new), without(new, old));
            (!removed.is_empty() || !added.is_empty()).then(|| Change {
                key: key.clone(),
                removed,
                added,
            })
        })
        .collect()
    }
}

fn items(value: Option<&Value>) -> &[Value] {
    match value {
        Some(Value::Array(items)) => items,
        Some(value) => std::slice::from_ref(value),
        None => &[],
    }
}

/// `items`, less one for each equal item in `others`.
fn without(items: &[Value], others: &[Value]) -> Vec<Value> {
    let mut counts: HashMap<&Value, usize> = HashMap::new();
    others.iter().for_each(|other| *counts.entry(other).or_default() += 1);
    let mut is_matched =
        |item| counts.get_mut(item).filter(|count| **count > 0).map(|count| *count -= 1).is_some();
    items.iter().filter(|item| !is_matched(*item)).cloned().collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_change_by_item_and_other_values_whole() {
        let state = |value: Value| State::try_from(value).unwrap();
        let old = state(json!({"phase": "1", "task": "1.1", "todos": ["a", "b", "b"], "gone": 1}));
        let new = state(json!({"phase": "1", "task": "1.2", "todos": ["c", "b", "a"]}));
        assert_eq!(
            json!(old.diff(&new)),
            json!([
                {"key": "task", "removed": ["1.1"], "added": ["1.2"]},
                {"key": "todos", "removed": ["b"], "added": ["c"]},
                {"key": "gone", "removed": [1], "added": []},
            ])
        );
    }
}
