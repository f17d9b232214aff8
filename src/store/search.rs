//! Keeps the index behind the log and searches it, on a thread of its own, so that neither holds up an agent.

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use rusqlite::ErrorCode;
use tokio::sync::oneshot;

use super::index::{ForeignIndex, Index};
use crate::{
    model::{SessionId, search::Query},
    protocol::Found,
};

/// New events gather for this long, since one commit for many costs far less.
const LAG: Duration = Duration::from_secs(1);
/// A search waits this long for an index that is behind.
const TIMEOUT: Duration = Duration::from_millis(500);

type Job = Box<dyn FnOnce(&mut Worker) + Send>;

/// Its queue is bounded by the requests that clients can have in flight.
#[derive(Clone)]
pub struct Searcher {
    jobs: mpsc::Sender<Job>,
    is_awake: Arc<AtomicBool>,
}

impl Searcher {
    pub fn start(database: &Path) -> Result<Self> {
        let (jobs, inbox) = mpsc::channel();
        let is_awake = Arc::<AtomicBool>::default();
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

    pub async fn search(&self, query: Query, sessions: Option<Vec<SessionId>>, limit: u32) -> Result<Found> {
        ensure!(!query.0.is_empty(), "a search needs a word: only letters and digits are indexed");
        let (answer, answered) = oneshot::channel();
        let search = move |index: &mut Index| {
            let began = Instant::now();
            while index.advance()? > 0 && began.elapsed() < TIMEOUT {}
            index.search(&query, sessions.as_deref(), limit)
        };
        let job = move |worker: &mut Worker| {
            answer.send(worker.with_index(search)).ok();
            worker.due = Some(Instant::now());
        };
        self.jobs.send(Box::new(job)).ok();
        answered.await.map_err(|_| anyhow!("the index has closed"))?
    }

    /// Returns once the index has erased the sessions whose removal is committed, or has failed.
    pub async fn erase_removed(&self) {
        let (done, waited) = oneshot::channel();
        let job = move |worker: &mut Worker| {
            worker.index = None;
            worker.with_index(|_| Ok(())).inspect_err(|error| tracing::warn!(%error, "cannot erase")).ok();
            worker.due = Some(Instant::now());
            done.send(()).ok();
        };
        self.jobs.send(Box::new(job)).ok();
        waited.await.ok();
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
            error.is::<ForeignIndex>()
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
