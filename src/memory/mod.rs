//! What is worth knowing: files, entries and knowledge folders, recall over them, and the context for a turn.

mod catalog;
mod context;
mod dates;
mod embed;
mod entries;
pub mod files;
mod folders;
mod imports;
pub mod layers;
mod location;
pub mod log;
mod passages;
mod projects;
mod rank;
mod recall;
mod review;
pub mod rules;
mod summary;
mod terms;

use anyhow::Result;
pub use embed::{Embedder, Meaning};
pub use entries::Writer;
pub use location::Location;
pub use recall::{Query, recall_query};

use crate::{config::Paths, store::memory::MemoryDb};

/// It waits for the disk, so it has a thread of its own.
pub struct Memory {
    paths: Paths,
    db: MemoryDb,
    catalog: catalog::Catalog,
    watches: folders::Watches,
}

impl Memory {
    pub fn open(paths: &Paths) -> Result<Self> {
        let db = MemoryDb::open(&paths.memory_database())?;
        let memory =
            Self { paths: paths.clone(), db, catalog: Default::default(), watches: Default::default() };
        memory.lay_out()?;
        // A repair leaves the index to be built anew.
        memory.db.atomically(|| memory.db.unindexed()?.iter_mut().try_for_each(|entry| memory.put(entry)))?;
        Ok(memory)
    }
}
