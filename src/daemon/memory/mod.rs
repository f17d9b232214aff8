//! The way to memory's thread. Requests, agents' tools and turns all reach it without the daemon's loop.

mod embeddings;
mod injector;
mod requests;
pub mod tools;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
};

use anyhow::{Result, anyhow};
pub use injector::ContextInjector;
use jiff::Timestamp;
pub use requests::answer;
use tokio::sync::oneshot;

use super::{
    journal::{Announcer, Reader},
    settings::Settings,
};
use crate::{
    config::memory::MemorySettings,
    memory::{Memory, Query, recall_query},
    protocol::{RecalledEntry, Update},
    store,
    store::{Database, Repair, Searcher},
};

/// Work for memory's thread. It gets None while the database is not open.
type Job = Box<dyn FnOnce(&mut Option<Memory>) + Send>;

/// Its queue is bounded by the requests that clients have in flight, and by the agents that run.
#[derive(Clone)]
pub struct MemoryService(Arc<Shared>);

struct Shared {
    settings: Settings,
    jobs: mpsc::Sender<Job>,
    proposals: AtomicUsize,
    board: Announcer,
    log: Reader,
    searcher: Searcher,
    embedding: embeddings::Embedding,
}

impl MemoryService {
    pub fn start(settings: Settings, board: Announcer, log: Reader, searcher: Searcher) -> Result<Self> {
        let (jobs, inbox) = mpsc::channel::<Job>();
        std::thread::Builder::new().name("memory".into()).spawn(move || {
            let mut open = None;
            for job in inbox {
                job(&mut open);
            }
        })?;
        let (proposals, embedding) = Default::default();
        let service = Self(Arc::new(Shared { settings, jobs, proposals, board, log, searcher, embedding }));
        drop(service.change(|_| Ok(())));
        Ok(service)
    }

    pub fn news(&self) -> Update {
        Update::MemoryChanged { proposals: self.0.proposals.load(Relaxed) }
    }

    /// The work takes its place in the queue at once, and is done whether or not anyone waits for it.
    pub fn run<T: Send + 'static, F: FnOnce(&mut Memory) -> Result<T> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let paths = self.0.settings.paths.clone();
        // A database that cannot be opened fails each job, and nothing else.
        self.queue(move |open| {
            work(open.take().map_or_else(|| Memory::open(&paths), Ok).map(|memory| open.insert(memory))?)
        })
    }

    /// Repairs the database, and gives a sentence about what was done.
    pub async fn repair(&self) -> Result<String> {
        let file = self.0.settings.paths.memory_database();
        self.queue(move |open| {
            *open = None;
            store::salvage(&file, Database::Memory, Repair::Asked)
        })
        .await
    }

    fn queue<T: Send + 'static, F: FnOnce(&mut Option<Memory>) -> Result<T> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let (answer, answered) = oneshot::channel();
        let file = self.0.settings.paths.memory_database();
        self.0.jobs.send(Box::new(move |open| drop(answer.send(work(open))))).ok();
        async move {
            answered
                .await
                .map_err(|_| anyhow!("memory has closed"))?
                .map_err(|error| store::explain(error, &file))
        }
    }

    /// Like [`Self::run`], and then tells cockpits that memory has changed.
    pub fn change<T: Send + 'static, F: FnOnce(&mut Memory) -> Result<T> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let service = self.clone();
        self.run(move |memory| {
            let result = work(memory);
            service.0.proposals.store(memory.review().count_proposals()?, Relaxed);
            service.0.board.announce(service.news());
            result
        })
    }

    async fn settings(&self) -> Result<MemorySettings> {
        let paths = self.0.settings.paths.clone();
        tokio::task::spawn_blocking(move || MemorySettings::load(&paths)).await?
    }

    /// Brings the knowledge folders that a project sees up to date, or with none named, all of them.
    async fn index_folders(&self, seen_from: Option<Option<PathBuf>>) -> Result<()> {
        loop {
            let seen_from = seen_from.clone();
            let is_wanted = move |project: Option<&_>| {
                project.is_none() || seen_from.as_ref().is_none_or(|own| own.as_deref() == project)
            };
            if self.run(|memory| memory.folders().index(is_wanted)).await? == 0 {
                return Ok(());
            }
        }
    }

    /// Searches memory once all folders are indexed, which a turn does not wait for. It warns if it had to do
    /// without embeddings.
    async fn search(
        &self,
        project: Option<PathBuf>,
        text: &str,
        limit: usize,
    ) -> Result<(Vec<RecalledEntry>, Option<String>)> {
        let (settings, text) = (self.settings().await?, recall_query(text));
        self.index_folders(Some(project.clone())).await?;
        let (meaning, warning) = self.meaning(&text, &settings, embeddings::FOR_A_SEARCH).await;
        let recall = move |memory: &mut Memory| {
            memory.recall(
                &Query {
                    text: &text,
                    meaning: meaning.as_ref(),
                    project: project.as_deref(),
                    now: Timestamp::now(),
                },
                limit,
            )
        };
        Ok((self.run(recall).await?, warning))
    }
}
