//! The database of memory. It is a file apart from the log, so that neither waits for the other.

mod entries;
mod folders;
mod postings;
mod versions;

use std::{
    cell::Cell,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
pub use entries::IndexData;
pub use folders::{DocumentId, FolderId, StoredFolder};
pub use postings::{Card, Sketch};
use rusqlite::{Connection, OptionalExtension, Params, Row};

use super::schema;

pub(super) const MIGRATIONS: &[&str] = &[include_str!("../migrations/memory_001_start.sql")];

pub struct MemoryDb {
    own: Connection,
    /// Goes up whenever cards or sketches change in any way but by a new last one.
    generation: Cell<u64>,
}

/// A project, or everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scope(i64);

impl Scope {
    const GLOBAL: Self = Self(0);
}

impl MemoryDb {
    pub fn open(path: &Path) -> Result<Self> {
        let own = schema::open(path, MIGRATIONS)?;
        // What is purged may be a secret.
        own.execute_batch("PRAGMA secure_delete = ON")?;
        Ok(Self { own, generation: Cell::new(0) })
    }

    pub fn atomically<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let transaction = self.own.unchecked_transaction()?;
        let result = work()?;
        transaction.commit()?;
        Ok(result)
    }

    pub fn generation(&self) -> u64 {
        self.generation.get()
    }

    fn next_generation(&self) {
        self.generation.update(|count| count + 1);
    }

    /// What can be seen from a project: the global scope, and last its own, if it has one yet.
    pub fn scopes(&self, project: Option<&Path>) -> Result<Vec<Scope>> {
        let own = self.one(
            "SELECT id FROM projects WHERE path = ?",
            [project.map(Path::to_string_lossy)],
            |row| row.get(0),
        )?;
        Ok([Scope::GLOBAL].into_iter().chain(own.map(Scope)).collect())
    }

    pub fn projects(&self) -> Result<Vec<PathBuf>> {
        self.all("SELECT path FROM projects", [], |row| path_in(row, 0))
    }

    fn make_scope(&self, project: Option<&Path>) -> Result<Scope> {
        let Some(path) = project else { return Ok(Scope::GLOBAL) };
        self.run("INSERT OR IGNORE INTO projects (path) VALUES (?)", [path.to_string_lossy()])?;
        self.scopes(project)?.pop().context("the project was not stored")
    }

    fn run(&self, sql: &str, values: impl Params) -> Result<usize> {
        Ok(self.own.prepare_cached(sql)?.execute(values)?)
    }

    fn one<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.own.prepare_cached(sql)?.query_row(values, read).optional()?)
    }

    fn all<T>(
        &self,
        sql: &str,
        values: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.own.prepare_cached(sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
    }

    fn count(&self, sql: &str, values: impl Params) -> Result<usize> {
        Ok(self.one(sql, values, |row| row.get::<_, u32>(0))?.unwrap_or(0) as usize)
    }
}

fn path_in(row: &Row, column: usize) -> rusqlite::Result<PathBuf> {
    row.get::<_, String>(column).map(PathBuf::from)
}
