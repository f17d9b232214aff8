//! Takes in the conversations that agents have saved. It only reads their files, and hands the daemon's
//! loop a piece at a time, each with the place that it has reached, so an import can be cut off and repeated.

mod job;
mod piece;
mod sources;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, watch},
    task::spawn_blocking,
};

use self::job::Job;
use crate::{
    daemon::context::ServerContext,
    model::{Environment, limits},
    protocol::{ImportProgress, ImportStage},
    store::Searcher,
};

/// Bytes of a file for one piece, and pieces that may wait for their commit. They bound the memory, and
/// how long a live session waits behind an import.
const PIECE: u64 = limits::MIB as u64;
const IN_FLIGHT: usize = 4;
/// Raised whenever an import finds more in the same file, so that earlier imports are read again.
pub const VERSION: u32 = 1;
const BETWEEN_REPORTS: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Importer {
    progress: watch::Sender<ImportProgress>,
    searcher: Searcher,
}

impl Importer {
    pub fn new(searcher: Searcher) -> Self {
        Self { progress: watch::Sender::default(), searcher }
    }

    pub async fn next_progress(&self) -> ImportProgress {
        let mut progress = self.progress.subscribe();
        tokio::time::timeout(BETWEEN_REPORTS, progress.wait_for(|now| now.stage == ImportStage::Done))
            .await
            .ok();
        progress.borrow().clone()
    }

    fn note(&self, edit: impl FnOnce(&mut ImportProgress)) {
        self.progress.send_modify(edit);
    }

    pub async fn await_rest(&self) {
        self.progress.subscribe().wait_for(|now| now.stage == ImportStage::Done).await.ok();
    }

    /// `only` is a profile, and `thread` the start of the id of one conversation.
    pub async fn start(
        self,
        only: Option<String>,
        thread: Option<String>,
        shell: Environment,
        server: ServerContext,
    ) -> Result<ImportProgress> {
        let (config, shell) = (server.settings.load().await?, Arc::new(shell));
        let (listing, settings, variables) = (server.paths.clone(), config.clone(), shell.clone());
        let mut sources =
            spawn_blocking(move || sources::find(only, &settings, &listing, &variables)).await??;
        if let Some(wanted) = thread {
            sources.retain(|source| source.thread.starts_with(&wanted));
            let count = sources.iter().filter(|source| source.parent.is_none()).count();
            ensure!(count > 0, "no conversation {wanted} is saved; one without a prompt never is");
            ensure!(count == 1, "{wanted} is the start of several conversations' ids");
        }
        let fresh = ImportProgress {
            stage: ImportStage::Reading,
            files: sources.len() as u64,
            ..ImportProgress::default()
        };
        let is_first = self
            .progress
            .send_if_modified(|now| (now.stage == ImportStage::Done).then(|| *now = fresh.clone()).is_some());
        ensure!(is_first, "an import is going on; try again when it is done");
        tokio::spawn(async move {
            let work = async {
                let (threads, replies) =
                    server.reader.read(|db| Ok((db.threads()?, db.imported_replies()?))).await?;
                let permits = Arc::new(Semaphore::new(IN_FLIGHT));
                let job = Job {
                    importer: self.clone(),
                    runtime: Handle::current(),
                    permits: permits.clone(),
                    config,
                    server: server.clone(),
                    last: Arc::default(),
                    shell,
                    threads,
                    replies,
                };
                spawn_blocking(move || job.run(sources)).await?;
                let _all_committed = permits.acquire_many(IN_FLIGHT as u32).await?;
                anyhow::Ok(())
            };
            let failure = work.await.err().map(|error| format!("{error:#}"));
            self.note(|now| {
                now.problems.extend(failure);
                now.stage = ImportStage::Indexing;
            });
            self.searcher.catch_up().await;
            self.note(|now| now.stage = ImportStage::Done);
        });
        Ok(fresh)
    }
}

/// Fingerprints are stored, so this hash must not change between versions.
pub fn fingerprint(id: &str) -> i64 {
    Sha256::digest(id).iter().take(8).fold(0, |number, byte| number << 8 | i64::from(*byte))
}
