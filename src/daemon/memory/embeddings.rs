//! Gets the embeddings of queries, and in the background those of entries.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result};

use super::MemoryService;
use crate::{
    config::memory::{Embeddings, MemorySettings},
    memory::{Embedder, EmbeddingVector},
    model::lock,
};

/// How long a recall waits for new entries to be embedded, and then for its own query.
#[derive(Clone, Copy)]
pub struct Timeouts {
    entries: Duration,
    query: Duration,
}

pub const FOR_A_TURN: Timeouts =
    Timeouts { entries: Duration::from_millis(300), query: Duration::from_secs(1) };
pub const FOR_A_SEARCH: Timeouts =
    Timeouts { entries: Duration::from_secs(30), query: Duration::from_secs(10) };
/// The timeout for one batch of entries. A local server may first have to load its model.
const BATCH: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Embedding {
    embedder: Mutex<Option<Arc<Embedder>>>,
    /// Held by whoever embeds entries.
    at_work: Arc<tokio::sync::Mutex<()>>,
}

impl MemoryService {
    fn embedder(&self, settings: &Embeddings) -> Result<Arc<Embedder>> {
        let mut kept = lock(&self.0.embedding.embedder);
        let embedder = match kept.take().filter(|embedder| embedder.settings == *settings) {
            Some(embedder) => embedder,
            None => Arc::new(Embedder::new(settings.clone())?),
        };
        Ok(kept.insert(embedder).clone())
    }

    async fn embed_entries(&self, embedder: &Embedder) -> Result<()> {
        loop {
            let model = embedder.settings.model.clone();
            let entries = self.run(move |memory| memory.vectors().unembedded(&model)).await?;
            if entries.is_empty() {
                return Ok(());
            }
            let meanings = embedder
                .embed(&Vec::from_iter(entries.iter().map(|entry| entry.text.as_str())), BATCH)
                .await?;
            self.run(move |memory| memory.vectors().keep(&entries, &meanings)).await?;
        }
    }

    /// The embedding of a query, unless embeddings are off or fail, and a warning about any failure.
    pub(super) async fn meaning(
        &self,
        text: &str,
        settings: &MemorySettings,
        timeout: Timeouts,
    ) -> (Option<EmbeddingVector>, Option<String>) {
        let Some(settings) = settings.embeddings.as_ref().filter(|_| !text.trim().is_empty()) else {
            return (None, None);
        };
        let find = async {
            let embedder = self.embedder(settings)?;
            let catching_up = async {
                let turn = self.0.embedding.at_work.clone().lock_owned().await;
                let service = self.clone();
                let embedder = embedder.clone();
                // A task of its own, so that it goes on after the timeout below.
                tokio::spawn(async move { service.embed_entries(&embedder).await.map(|()| drop(turn)) })
                    .await?
            };
            let warning = match tokio::time::timeout(timeout.entries, catching_up).await {
                Ok(Ok(())) => None,
                Ok(Err(error)) => Some(format!(
                    "Some entries are found by their words alone: {error}: {}.",
                    error.root_cause()
                )),
                Err(_) => Some(
                    "Some entries are still being embedded, and are found by their words alone.".to_owned(),
                ),
            };
            let query = tokio::time::timeout(timeout.query, embedder.embed(&[text], timeout.query)).await;
            let meaning = query.context("the embeddings endpoint failed")??.pop().flatten();
            anyhow::Ok((Some(meaning.context("the embeddings endpoint refuses the query")?), warning))
        };
        find.await.unwrap_or_else(|error| {
            (None, Some(format!("Memory is searched by words alone: {error}: {}.", error.root_cause())))
        })
    }
}
