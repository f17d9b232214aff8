//! All SQL. One thread owns the database, commits in batches, and only then lets anyone be told.

mod cc_switch;
mod chat;
mod index;
pub mod memory;
mod read;
mod schema;
mod search;
mod trouble;
mod usage;
mod write;

use std::path::Path;

use anyhow::Result;
pub use cc_switch::{CcSwitch, Entry as CcSwitchEntry};
pub use chat::ChatWrite;
pub use read::Counters;
use rusqlite::{Connection, OpenFlags};
pub use schema::examine;
pub use search::Searcher;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
pub use trouble::explain;
pub use usage::Spent;
pub use write::{REMEMBERED_REPLIES, Write};

use crate::model::{Environment, SessionId};

/// When this many batches wait, the daemon waits too, and so do the agents behind it.
const BACKLOG: usize = 64;

pub struct Db(Connection);

/// As much of a session's environment as may be stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredEnvironment {
    pub plain: Environment,
    pub secret_names: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct KnownThread {
    /// None if it ran here, and its session was removed.
    pub session: Option<SessionId>,
    /// None once it has run here.
    pub imported_bytes: Option<u64>,
}

pub type AfterCommit = Box<dyn FnOnce(&Db) + Send>;

/// Writes that are committed together, and what follows once they are safe.
#[derive(Default)]
pub struct Batch {
    pub writes: Vec<Write>,
    pub after: Vec<AfterCommit>,
}

impl Db {
    pub fn open(path: &Path) -> Result<Self> {
        schema::open(path, schema::MIGRATIONS).map(Self)
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        explain(error, Path::new(self.0.path().unwrap_or_default()))
    }

    /// Beside the one that writes.
    fn open_to_read(path: &Path) -> Result<Self> {
        Ok(Self(Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?))
    }

    /// Moves the database to its thread. The thread ends when the sender is dropped, or at the
    /// first commit that fails; the receiver then says which.
    pub fn serve(
        mut self,
        searcher: Searcher,
    ) -> Result<(mpsc::Sender<Batch>, oneshot::Receiver<Result<()>>)> {
        let (batches, mut inbox) = mpsc::channel(BACKLOG);
        let (report_end, ended) = oneshot::channel();
        let thread = std::thread::Builder::new().name("store".into());
        thread.spawn(move || {
            let mut group = Vec::new();
            let mut result = Ok(());
            while result.is_ok() && inbox.blocking_recv_many(&mut group, BACKLOG) > 0 {
                result = self.commit(std::mem::take(&mut group), &searcher);
            }
            drop(self);
            report_end.send(result).ok();
        })?;
        Ok((batches, ended))
    }

    fn commit(&mut self, group: Vec<Batch>, searcher: &Searcher) -> Result<()> {
        if group.iter().any(|batch| !batch.writes.is_empty()) {
            let transaction = self.0.transaction()?;
            group.iter().flat_map(|batch| &batch.writes).try_for_each(|write| write.apply(&transaction))?;
            transaction.commit()?;
            if group
                .iter()
                .flat_map(|batch| &batch.writes)
                .any(|write| matches!(write, Write::Event(_) | Write::RemoveSession(_)))
            {
                searcher.wake();
            }
        }
        group.into_iter().flat_map(|batch| batch.after).for_each(|after| after(self));
        Ok(())
    }
}
