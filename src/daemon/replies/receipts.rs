//! Gives a repeated request the outcome of the first, also while that is still being worked on. The journal
//! does the same across a restart, but only for what passes through the daemon's loop.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::{Result, anyhow};
use tokio::sync::watch;

use super::Responder;
use crate::{
    model::{Sentence, limits, lock},
    protocol::{self, Reply},
};

/// The oldest outcomes are forgotten once all together take this many bytes.
const MOST_BYTES: usize = 4 * limits::MIB;
/// The bytes that each outcome counts for besides its JSON.
const OVERHEAD: usize = limits::KIB;

type Outcome = Option<Result<Reply, Sentence>>;

#[derive(Clone, Default)]
pub struct Receipts(Arc<Mutex<Known>>);

#[derive(Default)]
struct Known {
    by_key: HashMap<String, watch::Receiver<Outcome>>,
    /// Oldest first, each with its weight.
    settled: VecDeque<(String, usize)>,
    weight: usize,
}

pub struct Receipt {
    key: String,
    outcome: watch::Sender<Outcome>,
    receipts: Receipts,
}

impl Receipts {
    fn lock(&self) -> MutexGuard<'_, Known> {
        lock(&self.0)
    }

    /// Whether a change that a client has asked for is being worked on.
    pub fn has_open(&self) -> bool {
        self.lock().by_key.values().any(|outcome| outcome.borrow().is_none() && outcome.has_changed().is_ok())
    }

    /// Gives the responder a receipt. None for a repeated request, which is answered from here.
    pub fn unless_repeated(&self, responder: Responder) -> Option<Responder> {
        let Some(key) = responder.key.clone() else { return Some(responder) };
        let mut known = self.lock();
        if let Some(mut first) = known.by_key.get(&key).cloned() {
            tokio::spawn(async move {
                let outcome = first.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
                responder.send(match outcome {
                    Some(outcome) => outcome.map_err(anyhow::Error::new),
                    None => Err(anyhow!("it was broken off, and may or may not have been done")),
                });
            });
            return None;
        }
        let (outcome, awaited) = watch::channel(None);
        known.by_key.insert(key.clone(), awaited);
        Some(Responder { receipt: Some(Receipt { key, outcome, receipts: self.clone() }), ..responder })
    }
}

impl Receipt {
    pub fn settle(self, result: &Result<Reply>) {
        let outcome = result.as_ref().cloned().map_err(Sentence::of);
        let weight = OVERHEAD + protocol::encode(&outcome).map_or(0, |line| line.len());
        self.outcome.send_replace(Some(outcome));
        let mut known = self.receipts.lock();
        while known.weight + weight > MOST_BYTES
            && let Some((key, old)) = known.settled.pop_front()
        {
            known.by_key.remove(&key);
            known.weight -= old;
        }
        known.settled.push_back((self.key, weight));
        known.weight += weight;
    }
}
