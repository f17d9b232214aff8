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
pub mod summary;
mod terms;
mod vectors;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub use embed::{Embedder, EmbeddingVector};
pub use entries::Writer;
pub use location::Location;
pub use recall::{Query, recall_query};

use self::{
    catalog::Catalog,
    entries::Entries,
    files::Files,
    folders::{Folders, Watches},
    layers::InjectedContext,
    review::Review,
    vectors::Vectors,
};
use crate::{
    config::{Paths, memory::MemorySettings},
    model::{PromptContext, Relocation},
    protocol::RecalledEntry,
    store::memory::MemoryDb,
};

/// Owns the database and the state in RAM, and lends each job the part that it needs.
/// Its calls wait for the disk, so it has a thread of its own.
pub struct Memory {
    paths: Paths,
    db: MemoryDb,
    catalog: Catalog,
    watches: Watches,
}

impl Memory {
    pub fn open(paths: &Paths) -> Result<Self> {
        let db = MemoryDb::open(&paths.memory_database())?;
        let memory =
            Self { paths: paths.clone(), db, catalog: Catalog::default(), watches: Watches::default() };
        memory.files().create_missing()?;
        memory.entries().index_missing()?;
        Ok(memory)
    }

    pub fn entries(&self) -> Entries<'_> {
        Entries::new(&self.db)
    }

    pub fn files(&self) -> Files<'_> {
        Files::new(&self.db, &self.paths)
    }

    pub fn review(&self) -> Review<'_> {
        Review::new(&self.db, &self.paths)
    }

    pub fn folders(&mut self) -> Folders<'_> {
        Folders::new(&self.db, &mut self.watches)
    }

    pub fn vectors(&self) -> Vectors<'_> {
        Vectors::new(&self.db)
    }

    pub fn recall(&mut self, query: &Query, limit: usize) -> Result<Vec<RecalledEntry>> {
        recall::search(&self.db, &mut self.catalog, query, limit)
    }

    /// The context for one turn, with a warning for each file that is left out or clipped.
    pub fn brief(
        &mut self,
        query: &Query,
        told: &InjectedContext,
        settings: &MemorySettings,
    ) -> Result<(PromptContext, Vec<String>)> {
        context::gather(&self.db, &self.paths, &mut self.catalog, query, told, settings)
    }

    pub fn projects(&self) -> Result<Vec<PathBuf>> {
        self.db.projects()
    }

    pub fn relocate(&mut self, moved: &Relocation) -> Result<()> {
        projects::relocate(&self.db, &self.paths, &mut self.watches, moved)
    }

    pub fn join(&mut self, from: &Path, to: &Path) -> Result<()> {
        projects::join(&self.db, &self.paths, &mut self.watches, from, to)
    }
}
