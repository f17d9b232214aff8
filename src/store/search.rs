//! The full-text index. It has a file and a thread of its own, follows behind the log, and can always be
//! built again from that, so neither indexing nor searching holds up an agent.

use std::{
    borrow::Cow,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use rusqlite::{Connection, ErrorCode, params};
use tokio::sync::oneshot;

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
    CREATE TABLE IF NOT EXISTS sessions (id INTEGER PRIMARY KEY) STRICT;
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
        text, session, content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2');";
/// New events gather for this long, since one commit for many costs far less.
const LAG: Duration = Duration::from_secs(1);
/// A search waits this long for an index that is behind.
const PATIENCE: Duration = Duration::from_millis(500);
/// Ranking all the matches of a common word would take too long, so only so many of the newest are.
const RANKED: u32 = 2000;

type Job = Box<dyn FnOnce(&mut Worker) + Send>;

/// Its queue is bounded by the requests that clients can have in flight.
#[derive(Clone)]
pub struct Searcher {
    jobs: mpsc::Sender<Job>,
    is_awake: Arc<AtomicBool>,
}

impl Searcher {
    pub fn start(database: &Path) -> Result<Self> {
        let ((jobs, inbox), is_awake) = (mpsc::channel(), Arc::<AtomicBool>::default());
        let worker = Worker {
            database: database.to_owned(),
            index: None,
            due: None,
            waiting: Vec::new(),
            is_awake: is_awake.clone(),
        };
        std::thread::Builder::new().name("search".into()).spawn(move || worker.serve(&inbox))?;
        Ok(Self { jobs, is_awake })
    }

    /// The log has changed.
    pub(super) fn wake(&self) {
        if !self.is_awake.swap(true, Relaxed) {
            self.jobs.send(Box::new(|worker| worker.due = worker.due.or(Some(Instant::now() + LAG)))).ok();
        }
    }

    pub async fn search(&self, query: Query, session: Option<SessionId>, limit: u32) -> Result<Found> {
        ensure!(!query.0.is_empty(), "a search needs a word: only letters and digits are indexed");
        let (answer, answered) = oneshot::channel();
        let search = move |index: &mut Index| {
            let began = Instant::now();
            while index.advance()? > 0 && began.elapsed() < PATIENCE {}
            index.search(&query, session, limit)
        };
        let job = move |worker: &mut Worker| {
            answer.send(worker.with_index(search)).ok();
            worker.due = Some(Instant::now());
        };
        self.jobs.send(Box::new(job)).ok();
        answered.await.map_err(|_| anyhow!("the index has closed"))?
    }

    /// Returns once all that is committed can be found, or the index has failed.
    pub async fn catch_up(&self) {
        let (done, waited) = oneshot::channel();
        let job = move |worker: &mut Worker| {
            worker.waiting.push(done);
            worker.due = Some(Instant::now());
        };
        self.jobs.send(Box::new(job)).ok();
        waited.await.ok();
    }
}

struct Worker {
    database: PathBuf,
    /// Closed between bursts of work, which gives its memory back.
    index: Option<Index>,
    due: Option<Instant>,
    waiting: Vec<oneshot::Sender<()>>,
    is_awake: Arc<AtomicBool>,
}

impl Worker {
    fn serve(mut self, inbox: &mpsc::Receiver<Job>) {
        loop {
            match inbox.recv_timeout(
                self.due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now())),
            ) {
                Ok(job) => job(&mut self),
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    self.is_awake.store(false, Relaxed);
                    let left = self
                        .with_index(Index::advance)
                        .inspect_err(|error| tracing::warn!(%error, "cannot index"));
                    if left.unwrap_or(0) == 0 {
                        (self.index, self.due) = (None, None);
                        self.waiting.clear();
                    }
                }
            }
        }
    }

    /// A damaged index is built anew.
    fn with_index<T>(&mut self, work: impl Fn(&mut Index) -> Result<T>) -> Result<T> {
        let file = self.database.with_file_name("search.db");
        let mut attempt = || {
            let mut index = self.index.take().map_or_else(|| Index::open(&file, &self.database), Ok)?;
            let result = work(&mut index)?;
            self.index = Some(index);
            Ok(result)
        };
        let is_damage = |error: &anyhow::Error| {
            let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
            error.is::<Foreign>()
                || matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
        };
        let result = match attempt() {
            Err(error) if is_damage(&error) => {
                std::fs::remove_file(&file).map_err(Into::into).and_then(|()| attempt())
            }
            result => result,
        };
        result.with_context(|| format!("using {}", file.display()))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it is the index of another store")]
struct Foreign;

struct Index {
    own: Connection,
    log: Db,
    /// The last event that it has.
    seq: Seq,
}

impl Index {
    fn open(file: &Path, database: &Path) -> Result<Self> {
        let (mut own, log) = (Connection::open(file)?, Db::open_to_read(database)?);
        own.execute_batch("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = NORMAL")?;
        let (source, setting_up) = (format!("{VERSION} {}", log.identity()?), own.transaction()?);
        setting_up.execute_batch(SCHEMA)?;
        setting_up.execute(
            "INSERT INTO progress SELECT ?, 0 WHERE NOT EXISTS (SELECT * FROM progress)",
            [&source],
        )?;
        let (known, seq): (String, _) =
            setting_up.query_one("SELECT source, seq FROM progress", [], |row| {
                Ok((row.get(0)?, Seq(row.get(1)?)))
            })?;
        // A store that was put back from a copy is behind its index.
        ensure!(known == source && seq <= log.counters()?.event, Foreign);
        let (living, mut listing) = (log.session_ids()?, setting_up.prepare("SELECT id FROM sessions")?);
        let indexed =
            listing.query_map([], |row| row.get(0).map(SessionId))?.collect::<Result<Vec<_>, _>>()?;
        for removed in indexed.into_iter().filter(|session| living.binary_search(session).is_err()) {
            setting_up.execute(
                "DELETE FROM words WHERE rowid IN (SELECT rowid FROM words WHERE words MATCH ?)",
                [format!("session: {removed}")],
            )?;
            setting_up.execute("DELETE FROM sessions WHERE id = ?", [removed.0])?;
        }
        drop(listing);
        setting_up.commit()?;
        Ok(Self { own, log, seq })
    }

    /// Takes in the next events, and says about how many are left.
    fn advance(&mut self) -> Result<u64> {
        let page = self.log.events_in_bulk(self.seq)?;
        let Some(last) = page.items.last().map(|event| event.seq) else { return Ok(0) };
        let (transaction, mut session) = (self.own.transaction()?, None);
        for event in &page.items {
            if session.replace(event.session) != Some(event.session) {
                transaction
                    .prepare_cached("INSERT OR IGNORE INTO sessions VALUES (?)")?
                    .execute([event.session.0])?;
            }
            if let Some(text) = event.body.searchable() {
                let mut insert = transaction
                    .prepare_cached("INSERT INTO words (rowid, text, session) VALUES (?, ?, ?)")?;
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

    fn search(&self, query: &Query, session: Option<SessionId>, limit: u32) -> Result<Found> {
        let phrases = query.0.iter().map(|term| {
            format!("\"{}\"{}", spaced(&term.text).replace('\0', " "), if term.is_prefix { "*" } else { "" })
        });
        let within = session.map(|session| format!(" AND session: {session}")).unwrap_or_default();
        let wanted = format!("text: ({}){within}", phrases.collect::<Vec<_>>().join(" "));
        let mut ranking = self.own.prepare_cached(
            "SELECT seq FROM (SELECT rowid AS seq, bm25(words, 1, 0) AS score FROM words WHERE words MATCH ? ORDER BY rowid DESC LIMIT ?)
             ORDER BY score, seq DESC LIMIT ?",
        )?;
        let mut hits = Vec::new();
        for seq in ranking.query_map(params![wanted, RANKED, limit], |row| row.get(0).map(Seq))? {
            // Its session may have been removed a moment ago.
            let Some((event, session)) = self.log.event(seq?)? else { continue };
            hits.push(Hit {
                seq: event.seq,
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
