//! Stores entries, and finds them by anything but their words.

use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use rusqlite::{Params, params};

use super::{DocumentId, MemoryDb};
use crate::{
    model::{Entry, EntryId, Fingerprint, Link, SessionId},
    protocol::{EntryFilter, Page},
};

/// Entries in one page: as many as fit a frame when each is as long as it can be.
const PAGE: usize = 128;

/// What is stored beside an entry.
pub struct IndexData<'a> {
    pub identity: Fingerprint,
    pub terms: &'a [String],
    /// The person whose words it is, whom a question may name.
    pub speaker: Option<&'a str>,
    pub document: Option<DocumentId>,
}

impl MemoryDb {
    /// Stores an entry, and gives a new one its id. An imported entry keeps its identity, so that importing
    /// again does not undo a correction.
    pub fn put(&self, entry: &mut Entry, index_data: &IndexData) -> Result<()> {
        if entry.id == EntryId::default() {
            let last =
                self.one("SELECT seq FROM sqlite_sequence WHERE name = 'entries'", [], |row| row.get(0))?;
            entry.id = EntryId(last.unwrap_or(0)).advance();
        } else {
            self.run("DELETE FROM cards WHERE entry = ?", [entry.id.0])?;
            self.run("DELETE FROM links WHERE entry = ?", [entry.id.0])?;
            self.next_generation();
        }
        let scope = self.make_scope(entry.project.as_deref())?;
        self.run(
            "INSERT INTO entries VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
             ON CONFLICT DO UPDATE SET state = ?3, kind = ?4, expires = ?6, supersedes = ?8, record = ?10,
             identity = iif(record ->> 'origin' = 'import', identity, ?7)",
            params![
                entry.id.0,
                scope.0,
                entry.state.to_string(),
                entry.kind.to_string(),
                entry.at.as_second(),
                entry.expires.map(Timestamp::as_second),
                index_data.identity.0,
                entry.supersedes.map(|old| old.0),
                index_data.document.map(|document| document.0),
                serde_json::to_string(entry)?,
            ],
        )?;
        for link in &entry.links {
            self.run("REPLACE INTO links VALUES (?, ?, ?)", params![entry.id.0, link.to.0, link.weight])?;
        }
        if entry.is_known() { self.index(entry, scope, index_data) } else { Ok(()) }
    }

    /// Gives the entries of one project to another. They must be put again, since their words are filed by project.
    pub fn move_entries(&self, from: &Path, to: &Path) -> Result<Vec<Entry>> {
        let [_, old] = self.scopes(Some(from))?[..] else { return Ok(Vec::new()) };
        let both = [old.0, self.make_scope(Some(to))?.0];
        // The passages of knowledge folders are indexed anew.
        self.run("DELETE FROM documents WHERE folder IN (SELECT id FROM folders WHERE scope = ?)", [old.0])?;
        self.run("UPDATE OR REPLACE folders SET scope = ?2 WHERE scope = ?1", both)?;
        self.run("DELETE FROM projects WHERE id = ?", [old.0])?;
        self.next_generation();
        self.entries("UPDATE entries SET scope = ?2 WHERE scope = ?1 RETURNING record", both)
    }

    /// All that can be recalled, if the index is empty.
    pub fn unindexed(&self) -> Result<Vec<Entry>> {
        match self.count("SELECT EXISTS (SELECT * FROM cards)", [])? {
            0 => self.entries("SELECT record FROM entries WHERE state = 'active'", []),
            _ => Ok(Vec::new()),
        }
    }

    pub fn purge(&self, id: EntryId) -> Result<()> {
        self.next_generation();
        self.run("DELETE FROM entries WHERE id = ?", [id.0]).map(drop)
    }

    /// Takes what was purged out of the index and the log of writes too.
    pub fn scrub(&self) -> Result<()> {
        Ok(self.own.execute_batch(
            "INSERT INTO words (words) VALUES ('optimize'); PRAGMA wal_checkpoint(TRUNCATE)",
        )?)
    }

    /// The active entries about open work from a session's summaries.
    pub fn open_work(&self, session: SessionId) -> Result<Vec<Entry>> {
        let sql = "SELECT record FROM entries WHERE state = 'active' AND kind = 'task'
                   AND record ->> 'origin' = 'summary' AND record ->> 'session' = ?";
        self.entries(sql, [session.to_string()])
    }

    pub fn entry(&self, id: EntryId) -> Result<Option<Entry>> {
        Ok(self.entries("SELECT record FROM entries WHERE id = ?", [id.0])?.pop())
    }

    /// The newest entry in this very scope that says the same, and that has the time `at` if one is given.
    pub fn alike(
        &self,
        project: Option<&Path>,
        identity: Fingerprint,
        at: Option<Timestamp>,
    ) -> Result<Option<Entry>> {
        let (from, to) = at.map_or((i64::MIN, i64::MAX), |at| (at.as_second(), at.as_second()));
        let sql = "SELECT record FROM entries WHERE scope = ? AND identity = ? AND at BETWEEN ? AND ? AND document IS NULL
                   ORDER BY at DESC, id DESC LIMIT 1";
        Ok(self.entries(sql, [self.make_scope(project)?.0, identity.0, from, to])?.pop())
    }

    /// The latest entry that has superseded this one, whatever has become of it since.
    pub fn successor(&self, id: EntryId) -> Result<Option<Entry>> {
        let sql = "SELECT record FROM entries WHERE supersedes = ? AND state IN ('active', 'superseded') ORDER BY id DESC LIMIT 1";
        Ok(self.entries(sql, [id.0])?.pop())
    }

    pub fn proposals(&self) -> Result<Vec<Entry>> {
        self.entries("SELECT record FROM entries WHERE state = 'proposed' ORDER BY id", [])
    }

    pub fn count_proposals(&self) -> Result<usize> {
        self.count("SELECT count(*) FROM entries WHERE state = 'proposed'", [])
    }

    /// The active constraints, the global ones first.
    pub fn constraints(&self, project: Option<&Path>) -> Result<Vec<Entry>> {
        let sql = "SELECT record FROM entries WHERE scope = ? AND state = 'active' AND kind = 'constraint' ORDER BY id";
        let each = self.scopes(project)?.into_iter().map(|scope| self.entries(sql, [scope.0]));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The links from and to an entry.
    pub fn links(&self, id: EntryId) -> Result<Vec<Link>> {
        let sql = "SELECT other, weight FROM links WHERE entry = ?1 UNION ALL SELECT entry, weight FROM links WHERE other = ?1";
        self.all(sql, [id.0], |row| Ok(Link { to: EntryId(row.get(0)?), weight: row.get(1)? }))
    }

    pub fn list(
        &self,
        project: Option<&Path>,
        filter: EntryFilter,
        after: i64,
        now: Timestamp,
    ) -> Result<Page<Entry>> {
        let (beyond, order, start) =
            if filter.oldest_first { ('>', "ASC", 0) } else { ('<', "DESC", i64::MAX) };
        let sql = format!(
            "SELECT record FROM entries NOT INDEXED WHERE id {beyond} ?1 AND document IS NULL AND (?2 OR scope IN (0, ?3))
             AND (?4 IS NULL OR kind = ?4) AND (?5 OR state = 'active' AND coalesce(expires > ?6, TRUE))
             ORDER BY id {order} LIMIT {PAGE} + 1"
        );
        let own = self.scopes(project)?.pop().map(|scope| scope.0);
        let kind = filter.kind.map(|kind| kind.to_string());
        let start = if after == 0 { start } else { after };
        let mut items = self.entries(
            &sql,
            params![start, filter.any_project, own, kind, filter.any_state, now.as_second()],
        )?;
        let next = (items.len() > PAGE).then(|| items[PAGE - 1].id.0);
        items.truncate(PAGE);
        Ok(Page { items, next })
    }

    pub(super) fn entries(&self, sql: &str, values: impl Params) -> Result<Vec<Entry>> {
        let records = self.all(sql, values, |row| row.get::<_, String>(0))?;
        records.iter().map(|record| serde_json::from_str(record).context("reading a stored entry")).collect()
    }
}
