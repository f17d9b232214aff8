//! Copies all that can still be read from a damaged database into a new one, and keeps the original.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, Statement, params_from_iter, types::ValueRef};

use super::{memory, schema, trouble};
use crate::model::{Session, SessionId};

const HEADER: usize = 100;
const PAGE: usize = 4096;
/// Past a bad page, so many ids are tried one by one before the steps grow.
const NEARBY: i64 = 1024;
/// Tables that are rebuilt from other tables, and so are not copied.
const REBUILT: [&str; 4] = ["words", "cards", "vectors", "documents"];
/// With more damaged tables than this, only a person starts a repair: a backup may be the better remedy.
const FEW_TABLES: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Database {
    Log,
    Memory,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Repair {
    Asked,
    /// It is refused if much is lost.
    Automatic,
}

impl Database {
    pub(super) fn migrations(self) -> &'static [&'static str] {
        match self {
            Self::Log => schema::MIGRATIONS,
            Self::Memory => memory::MIGRATIONS,
        }
    }
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// The originals that repairs have kept.
pub fn originals(path: &Path) -> Vec<PathBuf> {
    let start = beside(path, ".damaged-");
    let files = path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    let is_one = |file: &PathBuf| {
        file.to_str()
            .zip(start.to_str())
            .is_some_and(|(file, start)| file.starts_with(start) && !file.ends_with("-wal"))
    };
    Vec::from_iter(BTreeSet::from_iter(files.map(|entry| entry.path()).filter(is_one)))
}

/// Salvages a database, which nobody may have open for writing. Gives a sentence about what was done.
pub fn salvage(path: &Path, database: Database, repair: Repair) -> Result<String> {
    let folder = path.parent().context("it has no folder")?;
    let migrations = database.migrations();
    let scratch = tempfile::tempdir_in(folder)?;
    let (copy, fresh) = (scratch.path().join("old"), scratch.path().join("new"));
    for ending in ["", "-wal"].into_iter().filter(|ending| beside(path, ending).exists()) {
        fs::copy(beside(path, ending), beside(&copy, ending)).context("copying it")?;
    }
    let (old, version) = open_damaged(&copy, migrations, scratch.path())?;
    let mut new = schema::open(&fresh, &migrations[..version])?;
    new.execute_batch("PRAGMA foreign_keys = OFF")?;
    let filling = new.transaction()?;
    let mut damaged = Vec::new();
    for table in tables(&filling)? {
        let is_rebuilt = database == Database::Memory && REBUILT.iter().any(|name| table.starts_with(name));
        if !is_rebuilt && !copy_table(&old, &filling, &table)? {
            damaged.push(table);
        }
    }
    ensure!(repair == Repair::Asked || damaged.len() <= FEW_TABLES, trouble::damaged(path));
    if let Ok(counters) = counters(&old) {
        for (table, highest) in counters {
            filling.execute("DELETE FROM sqlite_sequence WHERE name = ?1 AND seq < ?2", (&table, highest))?;
            filling.execute("INSERT INTO sqlite_sequence SELECT ?1, ?2 WHERE ?1 NOT IN (SELECT name FROM sqlite_sequence)", (&table, highest))?;
        }
    }
    match database {
        Database::Log => mend_log(&filling)?,
        Database::Memory => filling.execute_batch(
            "DELETE FROM entries WHERE document IS NOT NULL;
             DELETE FROM links WHERE entry NOT IN (SELECT id FROM entries);
             INSERT OR IGNORE INTO projects SELECT scope, record ->> 'project' FROM entries WHERE scope != 0;
             DELETE FROM folders WHERE scope != 0 AND scope NOT IN (SELECT id FROM projects)",
        )?,
    }
    filling.commit()?;
    drop(new);
    drop(schema::open(&fresh, migrations)?);

    let mut kept = beside(path, &format!(".damaged-{}", Timestamp::now().strftime("%Y%m%dT%H%M%S")));
    while kept.exists() {
        kept = beside(&kept, "-again");
    }
    fs::hard_link(path, &kept)
        .or_else(|_| fs::copy(path, &kept).map(drop))
        .context("keeping the original")?;
    fs::rename(beside(path, "-wal"), beside(&kept, "-wal")).ok();
    fs::remove_file(beside(path, "-shm")).ok();
    fs::rename(fresh, path)?;
    File::open(folder)?.sync_all()?;
    let loss = match damaged.is_empty() {
        true => "No row is lost".to_owned(),
        false => format!("Rows may be lost from: {}", damaged.join(", ")),
    };
    Ok(format!(
        "{} was damaged, and all that could be read is in a new one. {loss}. The original is {}",
        path.display(),
        kept.display()
    ))
}

fn tables(db: &Connection) -> rusqlite::Result<BTreeSet<String>> {
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%'";
    db.prepare(sql)?.query_map([], |row| row.get(0))?.collect()
}

fn counters(db: &Connection) -> rusqlite::Result<Vec<(String, i64)>> {
    db.prepare("SELECT name, seq FROM sqlite_sequence")?.query_map([], |row| row.try_into())?.collect()
}

/// Opens a damaged database, and gives its schema's version. The pages that hold a schema are the same in
/// every database that the same migrations have made, so a new one can lend them.
fn open_damaged(path: &Path, migrations: &[&str], scratch: &Path) -> Result<(Connection, usize)> {
    let mut blanks = Vec::new();
    for version in (1..=migrations.len()).rev() {
        let file = scratch.join(version.to_string());
        let names = tables(&schema::open(&file, &migrations[..version])?)?;
        blanks.push((version, names, fs::read(file)?));
    }
    let open = || {
        let db = Connection::open(path).ok()?;
        // Also reads a file that is shorter than its header says.
        db.execute_batch("PRAGMA writable_schema = ON").ok()?;
        let found = tables(&db).ok()?;
        Some((db, blanks.iter().find(|(_, names, _)| names.is_subset(&found))?.0))
    };
    if let Some(opened) = open() {
        // Only a database of a newer version is refused.
        schema::version(&opened.0, migrations)
            .or_else(|error| if trouble::is_damage(&error) { Ok(0) } else { Err(error) })?;
        return Ok(opened);
    }
    let file = File::options().write(true).open(path)?;
    let pages = u32::try_from(file.metadata()?.len() / PAGE as u64)?;
    for length in [HEADER, PAGE, usize::MAX] {
        for (.., blank) in &blanks {
            let pages_of_blank = blank.chunks(PAGE).enumerate();
            let size = pages.max(u32::try_from(blank.len() / PAGE)?);
            for (number, page) in pages_of_blank {
                let is_schema =
                    number == 0 || length == usize::MAX && memchr::memmem::find(page, b"CREATE ").is_some();
                if is_schema {
                    file.write_all_at(&page[..length.min(PAGE)], (number * PAGE) as u64)?;
                }
            }
            // The size in pages, as the header has it.
            file.write_all_at(&size.to_be_bytes(), 28)?;
            if let Some(opened) = open() {
                return Ok(opened);
            }
        }
    }
    // Nothing can be read, so every table counts as damaged.
    Ok((Connection::open_in_memory()?, migrations.len()))
}

/// Copies the rows that `select` gives, until one cannot be read. Its first column is their id. Gives the
/// last id, and whether it came to the end.
fn copy_rows(select: &mut Statement, start: Option<i64>, insert: &mut Statement) -> (Option<i64>, bool) {
    let mut last = None;
    let width = select.column_count();
    let Ok(mut rows) = select.query(params_from_iter(start)) else { return (None, false) };
    loop {
        let row = match rows.next() {
            Ok(Some(row)) => row,
            end => return (last, end.is_ok()),
        };
        let values = Vec::from_iter((1..width).filter_map(|column| row.get_ref(column).ok()));
        let is_text =
            |value: &ValueRef| !matches!(value, ValueRef::Text(text) if str::from_utf8(text).is_err());
        if values.iter().all(is_text) {
            insert.execute(params_from_iter(values)).ok();
        }
        last = row.get(0).ok();
    }
}

/// Copies a table, and says whether all of it could be read.
fn copy_table(old: &Connection, new: &Connection, table: &str) -> Result<bool> {
    let columns = new.prepare(&format!("SELECT * FROM {table}"))?.column_count();
    let mut insert =
        new.prepare(&format!("INSERT OR IGNORE INTO {table} VALUES ({})", vec!["?"; columns].join(", ")))?;
    let select =
        |id: &str, rest: &str| old.prepare(&format!("SELECT {id}, * FROM {table} NOT INDEXED {rest}"));
    let Ok(mut all) = select("0", "") else { return Ok(false) };
    // A new database begins with a row in some tables.
    if all.exists([]).unwrap_or(false) {
        new.execute(&format!("DELETE FROM {table}"), [])?;
    }
    let count = || new.query_one(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, i64>(0));
    let is_whole = match select("rowid", "WHERE rowid >= ? ORDER BY rowid") {
        Ok(mut onward) => {
            let mut next = i64::MIN;
            let mut missed = 0;
            let mut is_whole = true;
            loop {
                let (last, has_ended) = copy_rows(&mut onward, Some(next), &mut insert);
                // A long step may have passed over rows that can be read.
                if missed > NEARBY && (last.is_some() || has_ended) {
                    copy_rows(
                        &mut select("rowid", "WHERE rowid < ? ORDER BY rowid DESC")?,
                        Some(next),
                        &mut insert,
                    );
                }
                missed = if last.is_some() { 0 } else { missed + 1 };
                let step = 1i64.checked_shl((missed - NEARBY).max(0) as u32 / 4).filter(|step| *step > 0);
                match step.and_then(|step| last.unwrap_or(next.max(0)).checked_add(step)) {
                    Some(later) if !has_ended && later > next => (next, is_whole) = (later, false),
                    _ => break is_whole && has_ended,
                }
            }
        }
        // A table without row ids can only be read from its two ends.
        _ => {
            copy_rows(&mut all, None, &mut insert).1 || {
                copy_rows(&mut select("0", "ORDER BY 2 DESC")?, None, &mut insert);
                false
            }
        }
    };
    let before = count()?;
    new.execute(&format!("DELETE FROM {table} WHERE NOT json_valid(record)"), []).ok();
    Ok(is_whole && count()? == before)
}

/// A session whose own row is lost gets a stand-in, so that its transcript can still be read.
fn mend_log(db: &Connection) -> Result<()> {
    let sql =
        "SELECT DISTINCT session FROM events UNION SELECT session FROM tasks UNION SELECT session FROM turns
               EXCEPT SELECT id FROM sessions";
    let lost: Vec<i64> = db.prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
    for id in lost {
        let record = serde_json::to_string(&Session::stand_in(SessionId(id), Timestamp::now()))?;
        db.execute("INSERT INTO sessions (id, archived, record) VALUES (?, FALSE, ?)", (id, record))?;
        db.execute("DELETE FROM tasks WHERE session = ? AND ended IS NULL", [id])?;
    }
    let orphans: Vec<(String, i64)> = db
        .prepare("SELECT \"table\", rowid FROM pragma_foreign_key_check")?
        .query_map([], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    for (table, id) in orphans {
        db.execute(&format!("DELETE FROM {table} WHERE rowid = ?"), [id])?;
    }
    Ok(db.execute_batch(
        "UPDATE turns SET task = NULL WHERE task NOT IN (SELECT id FROM tasks);
         UPDATE sessions SET record = json_set(record, '$.team', NULL)
         WHERE record ->> 'team' NOT IN (SELECT teams.record ->> 'id' FROM teams) AND record ->> 'team' IS NOT NULL",
    )?)
}
