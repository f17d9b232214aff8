//! All SQL. One thread owns the database, commits in batches, and only then lets anyone be told.

mod cc_switch;
mod chat;
mod index;
pub mod memory;
mod read;
mod salvage;
mod schema;
mod search;
mod trouble;
mod usage;
mod write;

use std::{path::Path, time::Duration};

use anyhow::Result;
pub use cc_switch::{CcSwitch, Entry as CcSwitchEntry};
pub use chat::ChatWrite;
use rusqlite::{Connection, config::DbConfig};
pub use salvage::{Database, Repair, originals, salvage};
pub use schema::{copy, examine};
pub use search::Searcher;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};
pub use trouble::{explain, is_damage};
pub use usage::Spent;
pub use write::{REMEMBERED_REPLIES, Write};

use crate::model::{Environment, SessionId};

/// When this many batches wait, the daemon waits too, and so do the agents behind it.
const BACKLOG: usize = 64;
/// How often a commit is tried again on a full disk.
const RETRY: Duration = Duration::from_millis(500);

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
    /// How much of its file was imported. None once it has run here.
    pub imported_bytes: Option<u64>,
    /// The version of the importer that has read those bytes.
    pub importer: u32,
}

pub type AfterCommit = Box<dyn FnOnce(&Db) + Send>;

/// Writes that are committed together, and what follows once they are safe.
#[derive(Default)]
pub struct Batch {
    pub writes: Vec<Write>,
    pub after: Vec<AfterCommit>,
}

/// Why nothing can be committed for now, if that is so.
pub type Stall = watch::Receiver<Option<String>>;

/// The way to the database's thread.
pub struct StoreHandle {
    pub batches: mpsc::Sender<Batch>,
    pub stall: Stall,
    /// What the latest repair has done.
    pub repairs: watch::Receiver<Option<String>>,
    /// It ends when `batches` is dropped, or at the first commit that fails for good.
    pub ended: oneshot::Receiver<Result<()>>,
}

impl Db {
    pub fn open(path: &Path) -> Result<Self> {
        schema::open(path, schema::MIGRATIONS).map(Self)
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        explain(error, Path::new(self.0.path().unwrap_or_default()))
    }

    /// Puts all that can be read into a new database, and goes on with that. Gives a sentence about it.
    fn repair(&mut self, repair: Repair) -> Result<String> {
        let path = std::path::PathBuf::from(self.0.path().unwrap_or_default());
        // Closing would otherwise write into the original.
        self.0.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        self.0 = Connection::open_in_memory()?;
        let done = salvage(&path, Database::Log, repair);
        *self = Self::open(&path)?;
        done
    }

    /// Opens a read-only connection, beside the one that writes.
    fn open_to_read(path: &Path) -> Result<Self> {
        schema::read_only(path).map(Self)
    }

    /// Moves the database to its thread.
    pub fn serve(mut self, searcher: Searcher) -> Result<StoreHandle> {
        let (batches, mut inbox) = mpsc::channel(BACKLOG);
        let (report_end, ended) = oneshot::channel();
        let (report_stall, stall) = watch::channel(None);
        let (report_repair, repairs) = watch::channel(None);
        let thread = std::thread::Builder::new().name("store".into());
        thread.spawn(move || {
            let mut group = Vec::new();
            let mut result = Ok(());
            while result.is_ok() && inbox.blocking_recv_many(&mut group, BACKLOG) > 0 {
                result = self.carry_out(std::mem::take(&mut group), &searcher, &report_stall, &report_repair);
            }
            drop(self);
            report_end.send(result).ok();
        })?;
        Ok(StoreHandle { batches, stall, repairs, ended })
    }

    /// A full disk is waited out. Nothing goes on unrecorded meanwhile, since all orders come after a commit.
    fn carry_out(
        &mut self,
        group: Vec<Batch>,
        searcher: &Searcher,
        stall: &watch::Sender<Option<String>>,
        repairs: &watch::Sender<Option<String>>,
    ) -> Result<()> {
        let writes = Vec::from_iter(group.iter().flat_map(|batch| &batch.writes));
        if writes.iter().any(|write| matches!(write, Write::Repair)) {
            // Whoever has asked looks at the database again, and sees whether this has failed.
            match self.repair(Repair::Asked) {
                Ok(done) => drop(repairs.send_replace(Some(done))),
                Err(error) => tracing::error!("cannot repair: {error:#}"),
            }
        }
        let mut is_repaired = false;
        while let Err(error) = self.commit(&writes) {
            if is_damage(&error) && !std::mem::replace(&mut is_repaired, true) {
                repairs.send_replace(Some(self.repair(Repair::Automatic)?));
                continue;
            }
            // A row can be lost that the loop still has, and is about to write again.
            if trouble::is_conflict(&error) && repairs.borrow().is_some() {
                self.0.execute_batch("PRAGMA foreign_keys = OFF")?;
                self.commit(&writes)?;
                self.0.execute_batch("PRAGMA foreign_keys = ON")?;
                break;
            }
            if !trouble::is_full(&error) {
                return Err(error);
            }
            if stall.borrow().is_none() {
                tracing::warn!("the disk is full");
                let file = self.0.path().unwrap_or_default();
                stall.send_replace(Some(format!(
                    "the disk is full that holds {file}. All work waits, and goes on when you have made room"
                )));
            }
            std::thread::sleep(RETRY);
        }
        stall.send_if_modified(|stall| stall.take().is_some());
        if writes.iter().any(|write| matches!(write, Write::RemoveSession(_)))
            && let Err(error) = schema::erase_remains(&self.0)
        {
            tracing::warn!("cannot erase what is left of a removed session: {error:#}");
        }
        if writes.iter().any(|write| matches!(write, Write::Event(_) | Write::RemoveSession(_))) {
            searcher.wake();
        }
        group.into_iter().flat_map(|batch| batch.after).for_each(|after| after(self));
        Ok(())
    }

    fn commit(&mut self, writes: &[&Write]) -> Result<()> {
        if !writes.is_empty() {
            let transaction = self.0.transaction()?;
            writes.iter().try_for_each(|write| write.apply(&transaction))?;
            transaction.commit()?;
        }
        Ok(())
    }
}
