//! The Control Tower.

mod accounts;
mod limits;
mod serve;
mod sessions;
mod settings;

use serde_json::Value;

/// One field of each item in a list.
fn column(items: &Value, field: &str) -> Value {
    items.as_array().expect("a list").iter().map(|item| item[field].clone()).collect()
}
