//! Keeps the embedding of each entry in the database.

use anyhow::Result;

use super::EmbeddingVector;
use crate::{model::Entry, store::memory::MemoryDb};

/// How many entries go to the endpoint in one request.
const BATCH: u32 = 32;

pub struct Vectors<'a> {
    db: &'a MemoryDb,
}

impl<'a> Vectors<'a> {
    pub(super) fn new(db: &'a MemoryDb) -> Self {
        Self { db }
    }

    /// The next batch of entries that `model` has not embedded.
    pub fn unembedded(&self, model: &str) -> Result<Vec<Entry>> {
        self.db.use_embedder(model)?;
        self.db.unembedded(BATCH)
    }

    pub fn keep(&self, entries: &[Entry], meanings: &[Option<EmbeddingVector>]) -> Result<()> {
        self.db.atomically(|| {
            for (entry, meaning) in entries.iter().zip(meanings) {
                // The entry may have been edited while the endpoint worked.
                if self.db.entry(entry.id)?.is_some_and(|now| now.text == entry.text) {
                    // An empty vector matches no query, and keeps the entry from being sent again.
                    let (sketch, packed) =
                        meaning.as_ref().map(|own| (own.sketch, own.packed())).unwrap_or_default();
                    self.db.put_vector(entry.id, &sketch, &packed)?;
                }
            }
            Ok(())
        })
    }
}
