//! The backup file: lines of JSON. A header, each table's name followed by its rows, and a checksum.

use std::io::{self, BufRead, Read, Write};
use std::path::Path;

use autopilot_core::{StoreError, StoreResult, time};
use autopilot_store_local::sql::sqlite::Table;
use autopilot_store_local::sql::{Row, Value};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

/// How every backup starts.
pub(super) const MAGIC: &str = r#"{"format":"autopilot-backup","#;

const VERSION: usize = 1;

/// Far more than the largest row, even with every character escaped.
const MAX_LINE_BYTES: u64 = 64 * 1024 * 1024;

#[derive(Deserialize)]
struct Header {
    version: usize,
    #[serde(default)]
    schema: usize,
}

/// A line that is not a row.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Mark {
    Table { table: String, columns: Vec<String> },
    End { rows: u64, sha256: String },
}

fn column_names(table: &Table) -> Vec<String> {
    table.columns.iter().map(|(name, _)| name.clone()).collect()
}

pub(super) struct Writer<'a, W> {
    out: W,
    tables: &'a [Table],
    table: Option<usize>,
    hash: Sha256,
    rows: u64,
}

impl<'a, W: Write> Writer<'a, W> {
    pub(super) fn start(out: W, schema: usize, tables: &'a [Table]) -> io::Result<Self> {
        let mut writer = Self { out, tables, table: None, hash: Sha256::new(), rows: 0 };
        writer.line(&json!({
            "format": "autopilot-backup", "version": VERSION, "schema": schema, "created_at": time::now(),
        }))?;
        Ok(writer)
    }

    fn line(&mut self, value: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(value)?;
        line.push(b'\n');
        self.hash.update(&line);
        self.out.write_all(&line)
    }

    pub(super) fn row(&mut self, table: usize, row: Row) -> io::Result<()> {
        if self.table.replace(table) != Some(table) {
            let table = &self.tables[table];
            self.line(&Mark::Table { table: table.name.clone(), columns: column_names(table) })?;
        }
        self.rows += 1;
        let json = |value| match value {
            Value::Null(_) => Json::Null,
            Value::Integer(number) => number.into(),
            Value::Text(text) => text.into(),
            Value::Bytes(bytes) => hex::encode(bytes).into(),
        };
        self.line(&row.0.into_iter().map(json).collect::<Json>())
    }

    pub(super) fn finish(mut self) -> io::Result<(W, u64)> {
        let sha256 = hex::encode(self.hash.finalize_reset());
        self.line(&Mark::End { rows: self.rows, sha256 })?;
        Ok((self.out, self.rows))
    }
}

pub(super) struct Reader<'a, R> {
    input: R,
    path: &'a Path,
    tables: &'a [Table],
    table: Option<usize>,
    line: Vec<u8>,
    line_number: usize,
    /// Of the lines before `line`.
    hash: Sha256,
    rows: u64,
}

impl<'a, R: BufRead> Reader<'a, R> {
    /// Reads the header, and refuses a file that this build can't restore.
    pub(super) fn start(
        input: R,
        path: &'a Path,
        schema: usize,
        tables: &'a [Table],
    ) -> StoreResult<Self> {
        let (line, hash) = (Vec::new(), Sha256::new());
        let mut reader =
            Self { input, path, tables, table: None, line, line_number: 0, hash, rows: 0 };
        reader.advance()?;
        if !reader.line.starts_with(MAGIC.as_bytes()) {
            return Err(reader.refuse(
                "this is not a backup: give a file that `autopilot admin backup` wrote, unpacked",
            ));
        }
        let header: Header = reader.parse()?;
        if header.version > VERSION || header.schema > schema {
            return Err(reader.refuse("a newer Autopilot wrote this backup: upgrade Autopilot"));
        }
        Ok(reader)
    }

    pub(super) fn rows(&self) -> u64 {
        self.rows
    }

    /// The next row with its table's position, or `None` once the file has proved to be whole.
    pub(super) fn row(&mut self) -> StoreResult<Option<(usize, Vec<Value>)>> {
        loop {
            self.advance()?;
            if let Some(table) = self.table.filter(|_| self.line.starts_with(b"[")) {
                self.rows += 1;
                let values = values(self.parse()?, &self.tables[table]);
                return Ok(Some((table, values.ok_or_else(|| self.damaged())?)));
            }
            match self.parse()? {
                Mark::Table { table, columns } => {
                    let is_it =
                        |known: &Table| known.name == table && column_names(known) == columns;
                    self.table =
                        Some(self.tables.iter().position(is_it).ok_or_else(|| self.damaged())?);
                }
                Mark::End { rows, sha256 } => {
                    let matches =
                        rows == self.rows && sha256 == hex::encode(self.hash.finalize_reset());
                    self.advance()?;
                    return if matches && self.line.is_empty() {
                        Ok(None)
                    } else {
                        Err(self.damaged())
                    };
                }
            }
        }
    }

    fn advance(&mut self) -> StoreResult<()> {
        self.hash.update(&self.line);
        self.line.clear();
        self.line_number += 1;
        let read = self.input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line);
        read.map(drop).map_err(StoreError::io(self.path))
    }

    fn parse<T: serde::de::DeserializeOwned>(&self) -> StoreResult<T> {
        serde_json::from_slice(&self.line).map_err(|_| {
            if self.line.ends_with(b"\n") {
                return self.damaged();
            }
            self.refuse(
                "the backup is cut short, and nothing was restored: copy it again, or use another",
            )
        })
    }

    fn damaged(&self) -> StoreError {
        self.refuse("the backup was changed after it was written, and nothing was restored: copy it again as binary, or use another")
    }

    fn refuse(&self, reason: &str) -> StoreError {
        StoreError::Damaged {
            path: self.path.to_owned(),
            line: self.line_number,
            reason: reason.into(),
        }
    }
}

fn values(row: Vec<Json>, table: &Table) -> Option<Vec<Value>> {
    if row.len() != table.columns.len() {
        return None;
    }
    let value = |(json, (_, sql_type)): (Json, &(String, String))| {
        let sql_type = ["BIGINT", "TEXT", "BYTEA"].into_iter().find(|known| known == sql_type)?;
        match (json, sql_type) {
            (Json::Null, _) => Some(Value::Null(sql_type)),
            (Json::Number(number), "BIGINT") => number.as_i64().map(Value::Integer),
            (Json::String(text), "TEXT") => Some(Value::Text(text)),
            (Json::String(text), "BYTEA") => hex::decode(text).ok().map(Value::Bytes),
            _ => None,
        }
    };
    row.into_iter().zip(&table.columns).map(value).collect()
}
