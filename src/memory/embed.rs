//! Embeddings from an OpenAI-compatible endpoint, and how they are kept and compared.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::{Client, header::CONTENT_TYPE, redirect};
use serde::Deserialize;
use serde_json::json;

use crate::{
    config::{memory::Embeddings, web::Proxies},
    model::text,
    store::memory::Sketch,
};

/// The bytes of each text that are sent. Small models read no more.
const TEXT: usize = 2000;
/// A text that is refused is halved, until it is this short.
const SHORTEST: usize = 64;
/// A text that every working endpoint takes.
const PROBE: &str = "test";

pub struct EmbeddingVector {
    /// Scaled to length one.
    vector: Vec<f32>,
    pub(super) sketch: Sketch,
    floor: f32,
}

impl EmbeddingVector {
    fn new(mut vector: Vec<f32>, floor: f32) -> Self {
        let (length, mut sketch) =
            (vector.iter().map(|part| part * part).sum::<f32>().sqrt(), Sketch::default());
        vector.iter_mut().for_each(|part| *part /= length.max(f32::MIN_POSITIVE));
        for (byte, parts) in sketch.iter_mut().zip(vector.chunks(8)) {
            *byte = parts.iter().fold(0, |bits, part| bits << 1 | u8::from(*part > 0.0));
        }
        Self { vector, sketch, floor }
    }

    /// The vector as it is stored: a signed byte for each dimension.
    pub(super) fn packed(&self) -> Vec<u8> {
        let largest = self.vector.iter().fold(f32::MIN_POSITIVE, |largest, part| largest.max(part.abs()));
        self.vector.iter().map(|part| ((part / largest * 127.0).round() as i8).cast_unsigned()).collect()
    }

    /// How many signs two sketches share, which is a quick estimate of their similarity.
    pub(super) fn agreement(&self, other: &Sketch) -> f32 {
        let words = |sketch: &Sketch| [0, 1].map(|half| u128::from_le_bytes(sketch.as_chunks().0[half]));
        words(&self.sketch).into_iter().zip(words(other)).map(|(a, b)| (a ^ b).count_zeros()).sum::<u32>()
            as f32
    }

    pub(super) fn similarity(&self, packed: &[u8]) -> Option<f32> {
        let parts = || packed.iter().map(|byte| f32::from(byte.cast_signed()));
        let length = parts().map(|part| part * part).sum::<f32>().sqrt();
        let product: f32 = parts().zip(&self.vector).map(|(a, b)| a * b).sum();
        (packed.len() == self.vector.len() && length > 0.0).then(|| product / length)
    }

    /// A similarity rescaled so that the model's floor is 0 and a perfect match is 1.
    pub(super) fn above_floor(&self, similarity: f32) -> f32 {
        (similarity - self.floor) / (1.0 - self.floor).max(f32::EPSILON)
    }
}

pub struct Embedder {
    client: Client,
    pub settings: Embeddings,
}

#[derive(Deserialize)]
struct Answer {
    data: Vec<Embedded>,
}

#[derive(Deserialize)]
struct Embedded {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

/// The endpoint may have refused these texts, and take others.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

impl Embedder {
    pub fn new(settings: Embeddings) -> Result<Self> {
        // Memory goes to the endpoint that was named, and through no proxy or redirect to another.
        Ok(Self {
            client: Proxies::default().client()?.redirect(redirect::Policy::none()).build()?,
            settings,
        })
    }

    /// A batch that is refused is split, and a single text is shortened. None stands for one that is refused even then.
    pub async fn embed(&self, texts: &[&str], timeout: Duration) -> Result<Vec<Option<EmbeddingVector>>> {
        let mut batches =
            vec![Vec::from_iter(texts.iter().map(|text| &text[..text.floor_char_boundary(TEXT)]))];
        let (mut meanings, mut is_probed) = (Vec::new(), false);
        while let Some(mut batch) = batches.pop() {
            match self.ask(&batch, timeout).await {
                Err(error) if error.is::<Refusal>() => {}
                answer => {
                    meanings.extend(answer?.into_iter().map(Some));
                    continue;
                }
            }
            let is_hopeless = matches!(batch[..], [text] if text.len() <= SHORTEST);
            // An endpoint that refuses everything, as for a wrong model, must not mark any text.
            if !std::mem::replace(&mut is_probed, true) || is_hopeless {
                self.ask(&[PROBE], timeout).await?;
            }
            match batch[..] {
                _ if is_hopeless => meanings.push(None),
                [text] => batches.push(vec![&text[..text.floor_char_boundary(text.len() / 2)]]),
                _ => batches.extend([batch.split_off(batch.len() / 2), batch]),
            }
        }
        Ok(meanings)
    }

    async fn ask(&self, texts: &[&str], timeout: Duration) -> Result<Vec<EmbeddingVector>> {
        let Embeddings { url, model, api_key, floor } = &self.settings;
        let mut request =
            self.client.post(format!("{}/embeddings", url.trim_end_matches('/'))).timeout(timeout);
        request = request
            .header(CONTENT_TYPE, "application/json")
            .body(json!({"model": model, "input": texts}).to_string());
        let ask = async {
            let response =
                api_key.iter().fold(request, |request, key| request.bearer_auth(key)).send().await?;
            let (status, body) = (response.status(), response.text().await?);
            let complaint = format!("{status}: {}", text::one_line(&body, 200));
            // llama.cpp answers a text that is too long with 500.
            ensure!(!matches!(status.as_u16(), 400 | 413 | 422 | 500), Refusal(complaint));
            ensure!(status.is_success(), complaint);
            let mut answer: Answer = serde_json::from_str(&body)?;
            ensure!(
                answer.data.len() == texts.len(),
                "it gave {} vectors for {} texts",
                answer.data.len(),
                texts.len()
            );
            answer.data.sort_by_key(|one| one.index);
            Ok(answer.data.into_iter().map(|one| EmbeddingVector::new(one.embedding, *floor)).collect())
        };
        ask.await.context("the embeddings endpoint failed")
    }
}
