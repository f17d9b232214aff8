//! Opens a database, and brings its schema up to date.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};

use super::{Database, trouble};
use crate::model::limits;

/// `user_version` counts how many of these have run. A released migration never changes.
pub(super) const MIGRATIONS: &[&str] = &[
    include_str!("migrations/001_start.sql"),
    include_str!("migrations/002_steps.sql"),
    include_str!("migrations/003_importer.sql"),
    include_str!("migrations/004_runs.sql"),
    include_str!("migrations/005_suggestions.sql"),
    include_str!("migrations/006_preferences.sql"),
    include_str!("migrations/007_names.sql"),
];

pub(super) fn read_only(path: &Path) -> Result<Connection> {
    Ok(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?)
}

/// The schema version of an existing database, which is refused if it is newer than ours.
pub(super) fn version(db: &Connection, migrations: &[&str]) -> Result<usize> {
    let version = db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    // Version 0 means damage, since a new database gets its file name only once it has a schema.
    ensure!(version > 0, trouble::damaged(db.path().unwrap_or_default().as_ref()));
    ensure!(
        version <= migrations.len(),
        "a newer Pilothouse wrote this database (schema {version}; this version knows {}). It was left \
         untouched: upgrade Pilothouse, or set PILOTHOUSE_HOME to another folder",
        migrations.len()
    );
    Ok(version)
}

/// Reads all of a database, if it exists, and changes nothing.
pub fn examine(path: &Path, database: Database) -> Result<()> {
    let check = || {
        let db = read_only(path)?;
        version(&db, database.migrations())?;
        let verdict: String = db.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?;
        anyhow::Ok(verdict == "ok")
    };
    ensure!(!path.exists() || opening(check(), path)?, trouble::damaged(path));
    Ok(())
}

/// Writes a consistent copy of a database, while others go on using it.
pub fn copy(path: &Path, to: &Path, database: Database) -> Result<()> {
    examine(path, database)?;
    opening(
        read_only(path).and_then(|db| Ok(db.execute("VACUUM INTO ?", [to.to_string_lossy()]).map(drop)?)),
        path,
    )
}

/// Leaves no copy of deleted rows in the files. They are overwritten as they go, but a page that SQLite has
/// rearranged can keep a piece of one, which only writing the file anew removes.
pub(super) fn erase_remains(db: &Connection) -> Result<()> {
    let bytes: i64 =
        db.query_one("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size", [], |row| {
            row.get(0)
        })?;
    if bytes <= limits::REWRITTEN_DATABASE as i64 {
        db.execute_batch("PRAGMA temp_store = MEMORY; VACUUM; PRAGMA temp_store = DEFAULT")?;
    }
    Ok(db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
}

fn opening<T>(result: Result<T>, path: &Path) -> Result<T> {
    result
        .with_context(|| format!("opening {}", path.display()))
        .map_err(|error| trouble::explain(error, path))
}

pub(super) fn open(path: &Path, migrations: &[&str]) -> Result<Connection> {
    opening(migrate(path, migrations), path)
}

fn migrate(path: &Path, migrations: &[&str]) -> Result<Connection> {
    if !path.exists() {
        let scratch = tempfile::tempdir_in(path.parent().unwrap_or(path))?;
        let new = scratch.path().join("new");
        drop(upgrade(&new, 0, migrations)?);
        std::fs::rename(new, path)?;
    }
    // Read-only, so that a database which is refused stays as it is.
    let version = version(&read_only(path)?, migrations)?;
    upgrade(path, version, migrations)
}

fn upgrade(path: &Path, version: usize, migrations: &[&str]) -> Result<Connection> {
    let mut db = Connection::open(path)?;
    // FULL, because what was acknowledged must survive a power cut too.
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")?;
    db.pragma_update(None, "secure_delete", true)?;
    db.set_prepared_statement_cache_capacity(48);
    for (number, migration) in (1u32..).zip(migrations).skip(version) {
        let transaction = db.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", number)?;
        transaction.commit()?;
    }
    Ok(db)
}

#[test]
fn the_checkpoints_of_format_1_become_steps() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("db");
    let old = open(&file, &MIGRATIONS[..1]).unwrap();
    old.execute_batch(r#"INSERT INTO sessions (archived, record) VALUES (0, '{"state": "running"}')"#)
        .unwrap();
    let at = "2026-01-01T00:00:00Z";
    let turns =
        [("a", &["a", "b", "d"][..], "d", Some("b")), ("d", &[], "e", Some("d")), ("e", &[], "e", None)];
    for (turn, (before, risky, after, undone)) in (1..).zip(turns) {
        let record = serde_json::json!({
            "turn": format!("u{turn}"), "session": "s1", "task": null, "workspace": "/w", "branch": null, "before": before, "risky": risky, "after": after,
            "began_at": at, "seen_at": at, "undone": undone.map(|to| serde_json::json!({"at": at, "to": to})), "amendments": [],
        });
        old.execute("INSERT INTO turns VALUES (?, 1, NULL)", [turn]).unwrap();
        old.execute("INSERT INTO brackets VALUES (?, 1, 0, 0, ?)", (turn, record.to_string())).unwrap();
    }
    drop(old);
    let outline = |turn: &crate::model::TurnCheckpoints| {
        let steps = turn
            .steps
            .iter()
            .map(|step| format!("{}{}{}", if step.is_risky { "!" } else { "" }, step.before.0, step.after.0));
        (
            Vec::from_iter(steps).join(" "),
            turn.undone.as_ref().map(|undone| undone.from),
            turn.unclosed.is_some(),
        )
    };
    assert_eq!(
        Vec::from_iter(super::Db::open(&file).unwrap().all_turn_checkpoints().unwrap().iter().map(outline)),
        [
            ("!ab !bd".to_owned(), Some(1), false),
            ("de".to_owned(), Some(0), false),
            (String::new(), None, true)
        ]
    );
}
