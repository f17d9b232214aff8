//! Gathers the changes of one step, and holds back every reply, push and order until they are committed.

use std::{collections::VecDeque, sync::Arc};

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use tokio::sync::{broadcast, mpsc, oneshot};

use super::replies::{Feed, Responder};
use crate::{
    model::{Actor, CallId, Event, EventBody, Seq, SessionId, TaskId, TurnId},
    policy::secrets::Masker,
    protocol::{Page, Reply, Topic, Update},
    store::{Batch, Db, REMEMBERED_REPLIES, Write},
};

/// A client that falls this many updates behind is cut off, and watches anew.
const FEED: usize = 4096;

/// What an event belongs to.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    pub session: SessionId,
    pub turn: Option<TurnId>,
    pub task: Option<TaskId>,
}

/// Reaches the store from outside the daemon's loop.
#[derive(Clone)]
pub struct Reader(mpsc::Sender<Batch>, Masker);

impl Reader {
    /// Masks the secrets in each event on its way into the log.
    pub fn masker(&self) -> &Masker {
        &self.1
    }

    /// A page of a session's events, masked again, since a secret may have become known after they were stored.
    pub async fn masked_events(&self, session: SessionId, after: Seq) -> Result<Page<Event>> {
        let mut page = self.read(move |db| db.events_after(Some(session), after)).await?;
        page.items.iter_mut().for_each(|event| event.body.each_text(&|text| self.1.mask(text)));
        Ok(page)
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.after(Vec::new(), query).await
    }

    /// For rows of which the loop keeps no copy.
    pub async fn commit(&self, writes: Vec<Write>) -> Result<()> {
        self.after(writes, |_| Ok(())).await
    }

    async fn after<T: Send + 'static>(
        &self,
        writes: Vec<Write>,
        query: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, answered) = oneshot::channel();
        self.0
            .send(Batch {
                writes,
                after: vec![Box::new(move |db| {
                    drop(answer.send(query(db).map_err(|error| db.explain(error))))
                })],
            })
            .await
            .ok();
        answered.await.map_err(|_| anyhow!("the store has closed"))?
    }
}

/// Pushes to the board what was committed elsewhere.
#[derive(Clone)]
pub struct Announcer(broadcast::Sender<Arc<Update>>);

impl Announcer {
    pub fn new() -> Self {
        Self(broadcast::Sender::new(FEED))
    }

    pub fn announce(&self, update: Update) {
        self.0.send(Arc::new(update)).ok();
    }
}

pub struct Journal {
    store: Reader,
    batch: Batch,
    last_seq: Seq,
    board: broadcast::Sender<Arc<Update>>,
    events: broadcast::Sender<Arc<Update>>,
    replies: VecDeque<(String, Reply)>,
}

impl Journal {
    pub fn new(
        store: mpsc::Sender<Batch>,
        board: Announcer,
        last_seq: Seq,
        replies: Vec<(String, Reply)>,
    ) -> Self {
        Self {
            store: Reader(store, Masker::default()),
            batch: Batch::default(),
            last_seq,
            board: board.0,
            events: broadcast::Sender::new(FEED),
            replies: replies.into(),
        }
    }

    /// A journal that commits nothing.
    #[cfg(test)]
    pub fn detached() -> Self {
        Self::new(mpsc::channel(1).0, Announcer::new(), Seq(0), Vec::new())
    }

    pub fn reader(&self) -> Reader {
        self.store.clone()
    }

    /// Lets work off the loop wait until all that was written so far is stored.
    pub fn next_commit(&mut self) -> tokio::sync::oneshot::Receiver<()> {
        let (commit, committed) = tokio::sync::oneshot::channel();
        self.then(move |_| _ = commit.send(()));
        committed
    }

    pub fn masker(&self) -> &Masker {
        self.store.masker()
    }

    pub fn last_seq(&self) -> Seq {
        self.last_seq
    }

    pub fn write(&mut self, write: Write) {
        self.batch.writes.push(write);
    }

    /// Runs on the store's thread, once all that was written so far is committed.
    pub fn then(&mut self, after: impl FnOnce(&Db) + Send + 'static) {
        self.batch.after.push(Box::new(after));
    }

    pub fn push(&mut self, topic: Topic, update: Update) {
        let feed = self.feed(topic);
        self.then(move |_| drop(feed.send(Arc::new(update))));
    }

    /// Gives `begin` a feed that starts exactly after all that was pushed so far.
    pub fn subscribe(&mut self, topic: Topic, begin: impl FnOnce(&Db, Feed) + Send + 'static) {
        let feed = self.feed(topic);
        self.then(move |db| begin(db, feed.subscribe()));
    }

    fn feed(&self, topic: Topic) -> broadcast::Sender<Arc<Update>> {
        match topic {
            Topic::Board => self.board.clone(),
            Topic::Events => self.events.clone(),
        }
    }

    pub fn record(&mut self, origin: Origin, by: Actor, body: EventBody) -> Arc<Event> {
        self.record_nested(origin, by, None, body)
    }

    pub fn record_nested(
        &mut self,
        origin: Origin,
        by: Actor,
        parent: Option<CallId>,
        body: EventBody,
    ) -> Arc<Event> {
        let Origin { session, turn, task } = origin;
        self.append(Event {
            seq: Seq::default(),
            at: Timestamp::now(),
            session,
            turn,
            task,
            by,
            parent,
            body,
        })
    }

    /// An event of an imported conversation, with its own time.
    pub fn record_past(&mut self, session: SessionId, at: Timestamp, body: EventBody) {
        let by = if matches!(body, EventBody::Prompt { .. }) { Actor::Operator } else { Actor::Agent };
        self.append(Event {
            seq: Seq::default(),
            at,
            session,
            turn: None,
            task: None,
            by,
            parent: None,
            body,
        });
    }

    fn append(&mut self, mut event: Event) -> Arc<Event> {
        event.body.each_text(&|text| self.masker().mask(text));
        self.last_seq.0 += 1;
        let event = Arc::new(Event { seq: self.last_seq, ..event });
        self.write(Write::Event(event.clone()));
        self.push(Topic::Events, Update::Event(event.clone()));
        event
    }

    pub fn reply(&mut self, mut responder: Responder, result: Result<Reply>) {
        if let (Some(key), Ok(reply)) = (responder.key.take(), &result) {
            self.write(Write::Reply { key: key.clone(), reply: reply.clone() });
            self.replies.push_back((key, reply.clone()));
            self.replies.drain(..self.replies.len().saturating_sub(REMEMBERED_REPLIES));
        }
        self.then(move |_| responder.send(result));
    }

    pub fn earlier_reply(&self, key: &str) -> Option<Reply> {
        self.replies.iter().rfind(|(known, _)| known == key).map(|(_, reply)| reply.clone())
    }

    /// Hands the batch to the store. If that has closed, the daemon's loop is about to learn why.
    pub async fn flush(&mut self) {
        if !self.batch.writes.is_empty() || !self.batch.after.is_empty() {
            self.store.0.send(std::mem::take(&mut self.batch)).await.ok();
        }
    }
}
