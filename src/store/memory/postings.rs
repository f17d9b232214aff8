//! What recall reads: which entries have a word, a card for each, and their embeddings.
//!
//! FTS5 only keeps the lists. Its own ranking reads every match in full, which takes a second for a long prompt.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::params;

use super::{IndexData, MemoryDb, Scope};
use crate::model::{Entry, EntryId, Fingerprint};

pub struct Card {
    pub entry: EntryId,
    pub scope: Scope,
    pub at: i64,
    pub expires: Option<i64>,
    pub terms: u32,
    pub source: Option<Fingerprint>,
    pub speaker: Option<String>,
}

pub type Sketch = [u8; 32];

fn word(scope: Scope, term: &str) -> String {
    format!("{}x{term}", scope.0)
}

impl MemoryDb {
    pub(super) fn index(&self, entry: &Entry, scope: Scope, index_data: &IndexData) -> Result<()> {
        let source = entry.source.as_ref().map(|source| Fingerprint::of(word(scope, source)).0);
        let at = entry.at.as_second();
        let expires = entry.expires.map(Timestamp::as_second);
        self.run(
            "INSERT INTO cards VALUES (?, ?, ?, ?, ?, ?, ?, FALSE)",
            params![
                entry.id.0,
                scope.0,
                at,
                expires,
                index_data.terms.len() as i64,
                source,
                index_data.speaker
            ],
        )?;
        let words = Vec::from_iter(index_data.terms.iter().map(|term| word(scope, term))).join(" ");
        self.run("INSERT INTO words (rowid, terms) VALUES (?, ?)", params![entry.id.0, words]).map(drop)
    }

    /// Calls `take` with each card after `last`, in the order of their ids.
    pub fn each_card_after(&self, last: EntryId, mut take: impl FnMut(Card)) -> Result<()> {
        let sql = "SELECT entry, scope, at, expires, terms, source, speaker FROM cards WHERE entry > ? ORDER BY entry";
        let read = |row: &rusqlite::Row| {
            let (entry, scope, at, expires, terms, source, speaker) = row.try_into()?;
            let source = Option::map(source, Fingerprint);
            take(Card { entry: EntryId(entry), scope: Scope(scope), at, expires, terms, source, speaker });
            Ok(())
        };
        self.all(sql, [last.0], read).map(drop)
    }

    /// The first `most` entries that have a term, in order. A term has only letters and digits.
    pub fn entries_with(&self, scope: Scope, term: &str, most: usize) -> Result<Vec<EntryId>> {
        let mut select =
            self.own.prepare_cached("SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid")?;
        let (mut rows, mut found) = (select.query([format!("\"{}\"", word(scope, term))])?, Vec::new());
        while found.len() < most
            && let Some(row) = rows.next()?
        {
            found.push(EntryId(row.get_ref(0)?.as_i64()?));
        }
        Ok(found)
    }

    /// Vectors of two models cannot be compared, so those of another are dropped.
    pub fn use_embedder(&self, model: &str) -> Result<()> {
        self.atomically(|| {
            if self.run("UPDATE embedder SET model = ?1 WHERE model != ?1", [model])? > 0 {
                self.own.execute_batch("DELETE FROM vectors; UPDATE cards SET embedded = FALSE")?;
                self.next_generation();
            }
            Ok(())
        })
    }

    pub fn unembedded(&self, limit: u32) -> Result<Vec<Entry>> {
        let sql =
            "SELECT record FROM cards JOIN entries ON id = entry WHERE NOT embedded ORDER BY entry LIMIT ?";
        self.entries(sql, [limit])
    }

    pub fn put_vector(&self, entry: EntryId, sketch: &Sketch, vector: &[u8]) -> Result<()> {
        if self.run("UPDATE cards SET embedded = TRUE WHERE entry = ?", [entry.0])? > 0 {
            if self.count("SELECT EXISTS (SELECT * FROM vectors WHERE entry >= ?)", [entry.0])? > 0 {
                self.next_generation();
            }
            self.run("REPLACE INTO vectors VALUES (?, ?, ?)", params![entry.0, sketch, vector])?;
        }
        Ok(())
    }

    pub fn sketches_after(&self, last: EntryId) -> Result<Vec<(EntryId, Sketch)>> {
        let sql = "SELECT entry, sketch FROM vectors WHERE entry > ? ORDER BY entry";
        self.all(sql, [last.0], |row| Ok((EntryId(row.get(0)?), row.get(1)?)))
    }

    pub fn vector(&self, entry: EntryId) -> Result<Option<Vec<u8>>> {
        self.one("SELECT vector FROM vectors WHERE entry = ?", [entry.0], |row| row.get(0))
    }
}
