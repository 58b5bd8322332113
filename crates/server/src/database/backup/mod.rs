//! Backups: every table of a tower in one file, which is the same for both databases.
//!
//! The tables come from the schema itself, so a new one is covered without a change here.

mod format;

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;
use autopilot_core::{Invalid, StoreError, StoreResult};
use autopilot_store_local::sql::sqlite::{self, Table};
use autopilot_store_local::sql::{Db, Statement};

use self::format::{MAGIC, Reader, Writer};
use super::SCHEMA;

fn tables() -> StoreResult<Vec<Table>> {
    sqlite::tables(&SCHEMA).map_err(|error| StoreError::Database(error.to_string()))
}

fn column_list(table: &Table) -> String {
    table.columns.iter().map(|(name, _)| format!("\"{name}\"")).collect::<Vec<_>>().join(", ")
}

/// Writes one moment of the database to `file`, and gives the number of rows. Writers go on meanwhile.
///
/// The file appears whole or not at all, for its owner alone. It replaces an earlier backup, but nothing else.
pub async fn backup(db: &Db, file: &Path) -> StoreResult<u64> {
    if holds_something_else(file).map_err(StoreError::io(file))? {
        let file = file.display();
        return Err(
            Invalid(format!("{file} exists and is not a backup: choose another name")).into()
        );
    }
    let tables = tables()?;
    let select = |table: &Table| {
        Statement::new(format!("SELECT {} FROM {}", column_list(table), table.name), Vec::new())
    };
    let mut writer = create(file)
        .and_then(|out| Writer::start(BufWriter::new(out), SCHEMA.version(), &tables))
        .map_err(StoreError::io(file))?;
    let mut sink = |table, row| writer.row(table, row).map_err(StoreError::io(file));
    db.executor().export(tables.iter().map(select).collect(), &mut sink).await?;
    let finish = || {
        let (out, rows) = writer.finish()?;
        out.into_inner()?.commit()?;
        Ok(rows)
    };
    finish().map_err(StoreError::io(file))
}

fn holds_something_else(file: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    match file.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        Ok(found) if !found.is_file() => return Ok(true),
        _ => File::open(file)?.take(MAGIC.len() as u64).read_to_end(&mut start)?,
    };
    Ok(!MAGIC.as_bytes().starts_with(&start))
}

fn create(file: &Path) -> io::Result<AtomicWriteFile> {
    let mut options = AtomicWriteFile::options();
    #[cfg(unix)]
    {
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        atomic_write_file::unix::OpenOptionsExt::preserve_mode(&mut options, false);
    }
    options.open(file)
}

/// Fills an empty database from the backup in `file`, and gives the number of rows.
///
/// It is one transaction, which is committed only once the file's checksum has been read and matches.
pub async fn restore(db: &Db, file: &Path) -> StoreResult<u64> {
    let tables = tables()?;
    let input = BufReader::new(File::open(file).map_err(StoreError::io(file))?);
    let mut reader = Reader::start(input, file, SCHEMA.version(), &tables)?;

    let any_row =
        |table: &Table| Statement::new(format!("SELECT 1 FROM {} LIMIT 1", table.name), Vec::new());
    let found = db.read(tables.iter().map(any_row).collect()).await?;
    if let Some((table, _)) = tables.iter().zip(found).find(|(_, found)| !found.rows.is_empty()) {
        return Err(Invalid(format!(
            "the database is not empty (`{}` has rows): restore into a new one, before a tower is started on it",
            table.name
        ))
        .into());
    }

    let insert = |table: &Table| {
        let params: Vec<_> = (1..=table.columns.len()).map(|number| format!("${number}")).collect();
        format!(
            "INSERT INTO {} ({}) VALUES ({})",
            table.name,
            column_list(table),
            params.join(", ")
        )
    };
    let inserts: Vec<_> = tables.iter().map(insert).collect();
    let mut statements = std::iter::from_fn(|| reader.row().transpose())
        .map(|next| next.map(|(table, values)| Statement::new(inserts[table].clone(), values)));
    db.executor().import(&mut statements).await?;
    Ok(reader.rows())
}
