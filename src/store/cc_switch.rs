//! Reads the database of cc-switch, a tool that keeps providers and the like for the same agents.
//! Its version number says little, so each table and column is taken as it is found.

use std::{path::Path, time::Duration};

use anyhow::Result;
use rusqlite::{Connection, OpenFlags, Row};

pub struct CcSwitch(Connection);

pub struct Entry {
    pub id: String,
    pub name: String,
    /// A provider's or a server's JSON, a prompt's text, or a skill's folder.
    pub content: String,
    /// A provider's further JSON.
    pub meta: Option<String>,
}

impl CcSwitch {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.busy_timeout(Duration::from_secs(2))?;
        Ok(Self(connection))
    }

    /// The entries of a table that are for `app`, or for no app in particular.
    pub fn entries(&self, table: &'static str, content: &'static str, app: &str) -> Result<Vec<Entry>> {
        if !self.0.table_exists(None, table)? {
            return Ok(Vec::new());
        }
        let entry = |row: &Row| {
            let text = |column: &str| row.get::<_, Option<String>>(column).ok().flatten();
            let id = text("id").or_else(|| text("key")).or_else(|| text(content))?;
            let entry = Entry {
                name: text("name").unwrap_or_else(|| id.clone()),
                id,
                content: text(content)?,
                meta: text("meta"),
            };
            text("app_type").is_none_or(|own| own == app).then_some(entry)
        };
        let mut query = self.0.prepare(&format!("SELECT * FROM {table}"))?;
        let entries = query.query_map([], |row| Ok(entry(row)))?;
        Ok(entries.filter_map(Result::transpose).collect::<Result<_, _>>()?)
    }
}
