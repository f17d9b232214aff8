//! Takes in the conversations that agents have saved. It only reads their files, and hands the daemon's
//! loop a piece at a time, each with the place that it has reached, so an import can be cut off and repeated.

mod job;
mod sources;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch},
    task::spawn_blocking,
};

use self::job::Job;
use crate::{
    daemon::{call::Opening, connection::Door, intake::load},
    model::{Environment, EventBody, SessionId, limits},
    protocol::{ImportProgress, ImportStage},
};

/// Bytes of a file for one piece, and pieces that may wait for their commit. They bound the memory, and
/// how long a live session waits behind an import.
const PIECE: u64 = limits::MIB as u64;
const IN_FLIGHT: usize = 4;
/// Raised whenever an import finds more in the same file, so that earlier imports are read again.
pub const VERSION: u32 = 1;
const BETWEEN_REPORTS: Duration = Duration::from_millis(100);

pub struct Piece {
    pub thread: String,
    pub home: Home,
    pub events: Vec<(Timestamp, EventBody)>,
    pub model: Option<String>,
    pub is_archived: bool,
    /// How much of the file is in the store with it.
    pub bytes: u64,
    /// The replies whose tokens it counts.
    pub replies: Vec<i64>,
    /// To be held until it is committed.
    pub permit: OwnedSemaphorePermit,
}

/// The session that a piece belongs to.
pub enum Home {
    /// With the words that name it.
    New(Box<Opening>, String),
    /// That of the piece before.
    Same,
    Known(SessionId),
    /// An older importer has read it, and what that found is replaced.
    Outdated(SessionId),
    /// That of this conversation, to whose tokens those of a sub-agent are added.
    Parent(String),
}

#[derive(Clone)]
pub struct Importer {
    progress: watch::Sender<ImportProgress>,
    pieces: mpsc::Sender<Piece>,
}

impl Importer {
    pub fn new() -> (Self, mpsc::Receiver<Piece>) {
        let (pieces, received) = mpsc::channel(IN_FLIGHT);
        (Self { progress: watch::Sender::default(), pieces }, received)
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
}

pub async fn start(only: Option<String>, shell: Environment, door: &Door) -> Result<ImportProgress> {
    let (config, shell, paths) = (load(&door.paths).await?, Arc::new(shell), door.paths.clone());
    let (listing, settings, variables) = (paths.clone(), config.clone(), shell.clone());
    let sources = spawn_blocking(move || sources::find(only, &settings, &listing, &variables)).await??;
    let fresh = ImportProgress {
        stage: ImportStage::Reading,
        files: sources.len() as u64,
        ..ImportProgress::default()
    };
    let is_first = door
        .importer
        .progress
        .send_if_modified(|now| (now.stage == ImportStage::Done).then(|| *now = fresh.clone()).is_some());
    ensure!(is_first, "an import is going on; try again when it is done");
    let door = door.clone();
    tokio::spawn(async move {
        let work = async {
            let (threads, replies) =
                door.reader.read(|db| Ok((db.threads()?, db.imported_replies()?))).await?;
            let permits = Arc::new(Semaphore::new(IN_FLIGHT));
            let job = Job {
                importer: door.importer.clone(),
                runtime: Handle::current(),
                permits: permits.clone(),
                config,
                paths,
                shell,
                threads,
                replies,
            };
            spawn_blocking(move || job.run(sources)).await?;
            let _all_committed = permits.acquire_many(IN_FLIGHT as u32).await?;
            anyhow::Ok(())
        };
        let failure = work.await.err().map(|error| format!("{error:#}"));
        door.importer.note(|now| {
            now.problems.extend(failure);
            now.stage = ImportStage::Indexing;
        });
        door.searcher.catch_up().await;
        door.importer.note(|now| now.stage = ImportStage::Done);
    });
    Ok(fresh)
}

/// It is stored, so it must not change between versions.
pub fn fingerprint(id: &str) -> i64 {
    Sha256::digest(id).iter().take(8).fold(0, |number, byte| number << 8 | i64::from(*byte))
}
