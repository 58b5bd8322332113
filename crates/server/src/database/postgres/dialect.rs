//! How a schema and values are spelled for PostgreSQL.
//!
//! Its text can't hold NUL. So U+0000 is stored as U+0001 U+0001, and U+0001 as U+0001 U+0002,
//! which keeps the order of any two texts.

use autopilot_store_local::sql::{Row, Value};
use sqlx::postgres::{PgRow, PgValueRef};
use sqlx::{Row as _, TypeInfo, ValueRef};

/// A schema's script without SQLite's storage hint, and with text that sorts by bytes.
pub(super) fn schema(script: &str) -> String {
    script.replace(" WITHOUT ROWID", "").replace(" TEXT", " TEXT COLLATE \"C\"")
}

/// Appends `value` as a literal. An `E` string means the same whatever the server's settings are.
pub(super) fn push_literal(script: &mut String, value: &Value) {
    match value {
        Value::Null(_) => script.push_str("NULL"),
        Value::Integer(number) => script.extend(["'", &number.to_string(), "'"]),
        Value::Bytes(bytes) => script.extend([r"E'\\x", &hex::encode(bytes), "'"]),
        Value::Text(text) => {
            script.push_str("E'");
            for character in text.chars() {
                match character {
                    '\0' => script.push_str("\x01\x01"),
                    '\x01' => script.push_str("\x01\x02"),
                    '\'' | '\\' => script.extend([character; 2]),
                    _ => script.push(character),
                }
            }
            script.push('\'');
        }
    }
}

/// Reads a row that came as text.
pub(super) fn row(row: &PgRow) -> sqlx::Result<Row> {
    let column = |index| value(&row.try_get_raw(index)?).map_err(sqlx::Error::Decode);
    Ok(Row((0..row.len()).map(column).collect::<Result<_, _>>()?))
}

fn value(value: &PgValueRef<'_>) -> Result<Value, sqlx::error::BoxDynError> {
    if value.is_null() {
        return Ok(Value::NULL);
    }
    let text = value.as_str()?;
    Ok(match value.type_info().name() {
        "INT2" | "INT4" | "INT8" | "NUMERIC" => Value::Integer(text.parse()?),
        "BOOL" => Value::Integer((text == "t").into()),
        "BYTEA" => Value::Bytes(hex::decode(text.trim_start_matches(r"\x"))?),
        _ if text.contains('\x01') => {
            Value::Text(text.replace("\x01\x01", "\0").replace("\x01\x02", "\x01"))
        }
        _ => Value::Text(text.to_owned()),
    })
}
