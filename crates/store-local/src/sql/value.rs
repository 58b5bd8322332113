//! Values on their way into and out of a database.

use autopilot_core::{ExecutionId, Lane, Model, ProjectId, RecordId};
use jiff::Timestamp;

/// A parameter or a column's value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    /// `NULL`. As a parameter, it has the type named here, which PostgreSQL needs to know.
    Null(&'static str),
    /// A `BIGINT`.
    Integer(i64),
    /// A `TEXT`.
    Text(String),
    /// A `BYTEA`.
    Bytes(Vec<u8>),
}

impl Value {
    /// The `NULL` of a result, whose type doesn't matter.
    pub const NULL: Self = Self::Null("TEXT");

    /// The name of its SQL type.
    pub fn sql_type(&self) -> &'static str {
        match self {
            Self::Null(sql_type) => sql_type,
            Self::Integer(_) => i64::SQL_TYPE,
            Self::Text(_) => String::SQL_TYPE,
            Self::Bytes(_) => <Vec<u8>>::SQL_TYPE,
        }
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        match self {
            Self::Null(_) | Self::Integer(_) => 8,
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
        }
    }
}

/// What can be a statement's parameter.
pub trait ToValue {
    /// `BIGINT`, `TEXT` or `BYTEA`.
    const SQL_TYPE: &'static str;

    /// The value to bind.
    fn to_value(self) -> Value;
}

/// What can be read from a column.
pub trait FromValue<'a>: Sized {
    /// `None` if the column holds something else.
    fn from_value(value: &'a Value) -> Option<Self>;
}

macro_rules! to_value {
    ($sql_type:literal, $variant:ident: $($($type:ty),+ => |$value:ident| $convert:expr;)+) => {$($(
        impl ToValue for $type {
            const SQL_TYPE: &'static str = $sql_type;

            fn to_value(self) -> Value {
                let $value = self;
                Value::$variant($convert)
            }
        }
    )+)+};
}

to_value! { "BIGINT", Integer:
    i64 => |number| number;
    i32, u32, u16, bool => |number| number.into();
    u64, usize => |number| number.try_into().unwrap_or(i64::MAX);
    Timestamp => |time| time.as_microsecond();
}

to_value! { "TEXT", Text:
    String => |text| text;
    &str, &String, Lane, &Lane, &Model => |text| text.to_string();
    ProjectId, ExecutionId, RecordId, &ProjectId, &ExecutionId, &RecordId => |id| id.to_string();
}

to_value! { "BYTEA", Bytes:
    Vec<u8> => |bytes| bytes;
    &[u8] => |bytes| bytes.to_vec();
}

impl<T: ToValue> ToValue for Option<T> {
    const SQL_TYPE: &'static str = T::SQL_TYPE;

    fn to_value(self) -> Value {
        self.map_or(Value::Null(T::SQL_TYPE), T::to_value)
    }
}

macro_rules! from_value {
    ($variant:ident: $($($type:ty),+ => |$value:ident| $convert:expr;)+) => {$($(
        impl<'a> FromValue<'a> for $type {
            fn from_value(value: &'a Value) -> Option<Self> {
                let Value::$variant($value) = value else { return None };
                $convert
            }
        }
    )+)+};
}

from_value! { Integer:
    i64 => |number| Some(*number);
    u16, u32, u64, usize => |number| (*number).try_into().ok();
    bool => |number| Some(*number != 0);
    Timestamp => |micros| Timestamp::from_microsecond(*micros).ok();
}

from_value! { Text:
    &'a str => |text| Some(text);
    String => |text| Some(text.clone());
    Lane, Model => |text| text.clone().try_into().ok();
    ProjectId, ExecutionId, RecordId => |text| text.parse().ok();
}

from_value! { Bytes:
    &'a [u8] => |bytes| Some(bytes);
    Vec<u8> => |bytes| Some(bytes.clone());
}

impl<'a, T: FromValue<'a>> FromValue<'a> for Option<T> {
    fn from_value(value: &'a Value) -> Option<Self> {
        match value {
            Value::Null(_) => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}
