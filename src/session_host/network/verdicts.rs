//! The connections that wait for the daemon. Without one, they go on waiting.

use std::{collections::BTreeMap, sync::Mutex};

use tokio::sync::{mpsc, oneshot};

use crate::{
    model::{limits, lock},
    session_host::protocol::{ConnectionRequest, NetworkNews, Verdict},
};

pub struct Verdicts {
    waiting: Mutex<Waiting>,
    news: mpsc::UnboundedSender<NetworkNews>,
}

#[derive(Default)]
struct Waiting {
    last: u64,
    all: BTreeMap<u64, (ConnectionRequest, oneshot::Sender<Verdict>)>,
}

/// Tells the daemon, when it is dropped, that a connection has stopped waiting.
struct WaitGuard<'a>(&'a Verdicts, u64);

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        if lock(&self.0.waiting).all.remove(&self.1).is_some() {
            self.0.news.send(NetworkNews::GaveUp(self.1)).ok();
        }
    }
}

impl Verdicts {
    pub fn new(news: mpsc::UnboundedSender<NetworkNews>) -> Self {
        Self { waiting: Mutex::default(), news }
    }

    pub async fn ask(&self, request: ConnectionRequest) -> Verdict {
        let (answer, answered) = oneshot::channel();
        let _guard = {
            let mut waiting = lock(&self.waiting);
            if waiting.all.len() >= limits::HELD_CONNECTIONS {
                return Verdict::Refuse(format!("{} connections wait already", limits::HELD_CONNECTIONS));
            }
            waiting.last += 1;
            let id = waiting.last;
            waiting.all.insert(id, (request.clone(), answer));
            self.news.send(NetworkNews::Wants(id, request)).ok();
            WaitGuard(self, id)
        };
        answered.await.unwrap_or_else(|_| Verdict::Refuse("the session has ended".to_owned()))
    }

    pub fn take(&self, id: u64, verdict: Verdict) {
        if let Some((_, answer)) = lock(&self.waiting).all.remove(&id) {
            answer.send(verdict).ok();
        }
    }

    pub fn repeat(&self) {
        for (id, (request, _)) in &lock(&self.waiting).all {
            self.news.send(NetworkNews::Wants(*id, request.clone())).ok();
        }
    }
}
