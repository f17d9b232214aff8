//! The full-text index: a file of its own, which can always be built again from the log.
//!
//! It has a table for each stretch of the log. To rank even one match, FTS5 reads all the matches of its
//! table, so a common word then costs one stretch however long the log is.

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use rusqlite::{Connection, OpenFlags, params};

use super::Db;
use crate::{
    model::{
        Seq, SessionId,
        search::{Query, is_unspaced},
    },
    protocol::{Found, Hit},
};

/// An index of another version, or of another store, is thrown away.
const VERSION: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS progress (source TEXT NOT NULL, seq INTEGER NOT NULL) STRICT;
    CREATE TABLE IF NOT EXISTS stretches (stretch INTEGER, session INTEGER, PRIMARY KEY (stretch, session)) STRICT, WITHOUT ROWID;";
/// Events in one stretch.
const STRETCH: i64 = 1 << 17;
/// Only so many of the newest matches are ranked.
const RANKED: usize = 2000;

#[derive(Debug, thiserror::Error)]
#[error("it is the index of another store")]
pub struct ForeignIndex;

pub struct Index {
    file: PathBuf,
    own: Connection,
    log: Db,
    /// The last event that is indexed.
    seq: Seq,
}

impl Index {
    /// Opens the index, and erases the sessions that have been removed from the log.
    pub fn open(file: &Path, database: &Path) -> Result<Self> {
        let mut own = Connection::open(file)?;
        let log = Db::open_to_read(database)?;
        own.execute_batch(
            "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON",
        )?;
        let source = format!("{VERSION} {}", log.identity()?);
        let setting_up = own.transaction()?;
        setting_up.execute_batch(SCHEMA)?;
        setting_up.execute(
            "INSERT INTO progress SELECT ?, 0 WHERE NOT EXISTS (SELECT * FROM progress)",
            [&source],
        )?;
        let (known, seq): (String, i64) =
            setting_up.query_one("SELECT source, seq FROM progress", [], |row| row.try_into())?;
        // A store that was put back from a copy is behind its index.
        ensure!(known == source && Seq(seq) <= log.counters()?.event, ForeignIndex);
        let indexed: Vec<(i64, i64)> = setting_up
            .prepare("SELECT stretch, session FROM stretches")?
            .query_map([], |row| row.try_into())?
            .collect::<Result<_, _>>()?;
        let living = log.session_ids()?;
        let mut thinned = BTreeSet::new();
        for (stretch, removed) in
            indexed.into_iter().filter(|(_, session)| living.binary_search(&SessionId(*session)).is_err())
        {
            let sql =
                format!("DELETE FROM words{stretch} WHERE rowid IN (SELECT rowid FROM words{stretch}(?))");
            setting_up.execute(&sql, [format!("session: {}", SessionId(removed))])?;
            setting_up
                .execute("DELETE FROM stretches WHERE stretch = ? AND session = ?", [stretch, removed])?;
            thinned.insert(stretch);
        }
        // Until its table is merged, a row that is deleted is only marked so.
        for stretch in &thinned {
            setting_up
                .execute(&format!("INSERT INTO words{stretch} (words{stretch}) VALUES ('optimize')"), [])?;
        }
        setting_up.commit()?;
        if !thinned.is_empty() {
            super::schema::erase_remains(&own)?;
        }
        Ok(Self { file: file.to_owned(), own, log, seq: Seq(seq) })
    }

    /// Takes in the next events, and says at most how many are left.
    pub fn advance(&mut self) -> Result<u64> {
        let page = self.log.events_in_bulk(self.seq)?;
        let Some(last) = page.items.last().map(|event| event.seq) else { return Ok(0) };
        let transaction = self.own.transaction()?;
        for events in page.items.chunk_by(|a, b| a.seq.0 / STRETCH == b.seq.0 / STRETCH) {
            let stretch = events[0].seq.0 / STRETCH;
            let table = format!("words{stretch}");
            if !transaction.table_exists(None, table.as_str())? {
                // With room for a whole page of events, and few merges, an import is indexed in half the time.
                transaction.execute_batch(&format!(
                    "CREATE VIRTUAL TABLE {table} USING fts5(text, session, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2');
                     INSERT INTO {table} ({table}, rank) VALUES ('hashsize', 32000000), ('automerge', 12)"
                ))?;
            }
            let mut note = transaction.prepare("INSERT OR IGNORE INTO stretches VALUES (?, ?)")?;
            events
                .chunk_by(|a, b| a.session == b.session)
                .try_for_each(|run| note.execute([stretch, run[0].session.0]).map(drop))?;
            let mut insert = transaction
                .prepare(&format!("INSERT INTO {table} (rowid, text, session) VALUES (?, ?, ?)"))?;
            for (event, text) in events.iter().filter_map(|event| Some((event, event.body.searchable()?))) {
                insert.execute(params![event.seq.0, spaced(&text), event.session.to_string()])?;
            }
        }
        transaction.execute("UPDATE progress SET seq = ?", [last.0])?;
        transaction.commit()?;
        self.seq = last;
        self.left()
    }

    fn left(&self) -> Result<u64> {
        Ok((self.log.newest_event()?.0 - self.seq.0).try_into().unwrap_or(0))
    }

    pub fn search(&self, query: &Query, sessions: Option<&[SessionId]>, limit: u32) -> Result<Found> {
        let mut hits = Vec::new();
        for seq in self.rank(query, sessions)?.into_iter().take(limit as usize) {
            // Its session may have been removed a moment ago.
            let Some((event, session)) = self.log.event(seq)? else { continue };
            hits.push(Hit {
                seq,
                at: event.at,
                session: session.id,
                name: session.name,
                agent: session.agent,
                kind: <&str>::from(&event.body).to_owned(),
                text: query.snippet(&event.body.searchable().unwrap_or_default()),
            });
        }
        Ok(Found { hits, unindexed: self.left()? })
    }

    /// The matches, best first. Scores of two tables cannot be compared, so each counts as a share of its table's best.
    fn rank(&self, query: &Query, sessions: Option<&[SessionId]>) -> Result<Vec<Seq>> {
        let phrases = query.0.iter().map(|term| {
            format!("\"{}\"{}", spaced(&term.text).replace('\0', " "), if term.is_prefix { "*" } else { "" })
        });
        let within = sessions
            .map(|all| {
                format!(
                    " AND session: ({})",
                    Vec::from_iter(all.iter().map(SessionId::to_string)).join(" OR ")
                )
            })
            .unwrap_or_default();
        let numbers =
            sessions.map(|all| serde_json::Value::from_iter(all.iter().map(|session| session.0)).to_string());
        let wanted = format!("text: ({}){within}", phrases.collect::<Vec<_>>().join(" "));
        let mut stretches = self.own.prepare(
            "SELECT DISTINCT stretch FROM stretches WHERE ?1 IS NULL OR session IN (SELECT value FROM json_each(?1)) ORDER BY stretch DESC",
        )?;
        let stretches: Vec<i64> =
            stretches.query_map([numbers], |row| row.get(0))?.collect::<Result<_, _>>()?;
        // To rank a phrase, FTS5 would find all its matches a second time. They are equally exact.
        let is_one_phrase = matches!(&query.0[..], [only] if only.text.contains(' '));
        let matches = |connection: &Connection, stretch: i64, most: usize| -> Result<Vec<(i64, f64)>> {
            let score = if is_one_phrase { "1.0".to_owned() } else { format!("-bm25(words{stretch}, 1, 0)") };
            let sql = format!("SELECT rowid, {score} FROM words{stretch}(?) ORDER BY rowid DESC LIMIT ?");
            let mut select = connection.prepare(&sql)?;
            Ok(select
                .query_map(params![wanted, most as i64], |row| row.try_into())?
                .collect::<Result<_, _>>()?)
        };
        let mut ranked = Vec::new();
        let file = &self.file;
        // The newest table is enough for a common word. The others are searched several at once.
        let (newest, older) = stretches.split_at(stretches.len().min(1));
        for group in std::iter::once(newest).chain(older.chunks(rayon::current_num_threads())) {
            let most @ 1.. = RANKED - ranked.len() else { break };
            let found = match group {
                [only] => vec![matches(&self.own, *only, most)?],
                several => several
                    .par_iter()
                    .map(|stretch| {
                        matches(
                            &Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
                            *stretch,
                            most,
                        )
                    })
                    .collect::<Result<_>>()?,
            };
            for mut scored in found {
                scored.truncate(RANKED - ranked.len());
                let best = scored.iter().map(|(_, score)| *score).fold(f64::MIN_POSITIVE, f64::max);
                ranked.extend(
                    scored.into_iter().map(|(seq, score)| ((score / best * 1000.0) as u32, Seq(seq))),
                );
            }
        }
        ranked.sort_by_key(|&rank| Reverse(rank));
        Ok(ranked.into_iter().map(|(_, seq)| seq).collect())
    }
}

/// Makes a word of each character of a script without spaces. A phrase then finds any run of them.
fn spaced(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut spaced = String::with_capacity(text.len() * 2);
    text.chars().for_each(|c| if is_unspaced(c) { spaced.extend([' ', c, ' ']) } else { spaced.push(c) });
    spaced.into()
}
