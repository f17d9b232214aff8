//! The frames that go out to one client: replies, and the updates that it watches.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use serde::Serialize;
use tokio::{
    io::AsyncWriteExt,
    net::unix::OwnedWriteHalf,
    sync::{broadcast::error::RecvError, mpsc, watch},
};

use crate::{
    daemon::replies::{Closing, Feed, Response, Screens, Subscription},
    model::{Sentence, SessionId, limits},
    protocol::{self, Frame, Hello, Topic, Update},
    store::Stall,
};

/// How many updates of a board's backlog are sent at a time.
const BATCH: usize = 32;
/// A client that takes no bytes for this long counts as having fallen behind.
const STALL: Duration = Duration::from_secs(2);

pub struct Writer {
    pub output: OwnedWriteHalf,
    unsent: Vec<u8>,
    responses: mpsc::Receiver<Response>,
    /// The rest of a board's snapshot. Replies pass it, and the feed follows it.
    backlog: VecDeque<Update>,
    board: Option<Feed>,
    events: Option<Feed>,
    /// Whose events are wanted; none means everyone's.
    sessions: Option<Vec<SessionId>>,
    wants_decisions: bool,
    screens: Screens,
}

impl Writer {
    pub fn new(output: OwnedWriteHalf, responses: mpsc::Receiver<Response>) -> Self {
        Self {
            output,
            unsent: Vec::new(),
            responses,
            backlog: VecDeque::new(),
            board: None,
            events: None,
            sessions: None,
            wants_decisions: false,
            screens: Screens::default(),
        }
    }

    /// Ends well only when the daemon closes.
    pub async fn run(
        &mut self,
        hello: &Hello,
        mut stall: Stall,
        mut closing: watch::Receiver<Option<Closing>>,
    ) -> io::Result<()> {
        self.write(hello).await?;
        loop {
            if self.responses.is_empty()
                && self.backlog.is_empty()
                && [&self.board, &self.events].into_iter().flatten().all(Feed::is_empty)
            {
                self.flush().await?;
            }
            tokio::select! {
                biased;
                Some(response) = self.responses.recv() => self.respond(response).await?,
                Ok(()) = stall.changed() => {
                    let reason = stall.borrow_and_update().clone();
                    self.write(&Frame::Stalled(reason)).await?;
                }
                () = std::future::ready(()), if !self.backlog.is_empty() => self.send_backlog().await?,
                update = next(&mut self.board) => self.push(update, Topic::Board).await?,
                update = next(&mut self.events) => self.push(update, Topic::Events).await?,
                change = self.screens.next() => self.write(&Frame::Push(Update::Screen(change))).await?,
                reason = async { closing.wait_for(Option::is_some).await.ok()?.clone() } => {
                    self.write(&match reason {
                        Some(Closing::Restart) => Frame::Restarting,
                        Some(Closing::Exit(reason)) => Frame::Closing(reason),
                        None => Frame::Closing(String::new()),
                    }).await?;
                    return self.flush().await;
                }
            }
        }
    }

    async fn respond(&mut self, Response { id, result, subscription }: Response) -> io::Result<()> {
        match subscription {
            Some(Subscription::Board { snapshot, feed }) => {
                for update in snapshot.first {
                    self.write(&Frame::Push(update)).await?;
                }
                // Only now, so that word of falling behind cannot come before the reply.
                (self.backlog, self.board) = (snapshot.rest.into(), Some(feed));
            }
            Some(Subscription::Events { sessions, feed }) => {
                (self.sessions, self.events) = (sessions, Some(feed))
            }
            Some(Subscription::Screens(screens)) => self.screens = screens,
            Some(Subscription::Decisions(are_wanted)) => self.wants_decisions = are_wanted,
            None => {}
        }
        self.write(&Frame::Reply { id, result: result.map_err(|error| Sentence::of(&error)) }).await?;
        self.flush().await
    }

    async fn send_backlog(&mut self) -> io::Result<()> {
        for update in Vec::from_iter(self.backlog.drain(..BATCH.min(self.backlog.len()))) {
            self.unsent.extend(protocol::encode(&Frame::Push(update))?);
        }
        if self.backlog.is_empty() {
            self.backlog.shrink_to_fit();
        }
        self.flush().await?;
        // Lets the client's next request be read.
        tokio::task::yield_now().await;
        Ok(())
    }

    async fn push(&mut self, update: Option<Arc<Update>>, topic: Topic) -> io::Result<()> {
        let Some(update) = update else { return self.write(&Frame::Lagged(topic)).await };
        let wanted = match (&*update, topic) {
            (Update::Decision(_), _) => self.wants_decisions,
            (_, Topic::Board) => true,
            (Update::Event(event), _) => {
                self.sessions.as_ref().is_none_or(|sessions| sessions.contains(&event.session))
            }
            (
                Update::Delta(session, _)
                | Update::Draft(session, _)
                | Update::TranscriptCleared(session)
                | Update::SessionRemoved(session),
                _,
            ) => self.sessions.as_ref().is_some_and(|sessions| sessions.contains(session)),
            _ => false,
        };
        if wanted { self.write(&Frame::Push(Update::clone(&update))).await } else { Ok(()) }
    }

    async fn write(&mut self, frame: &impl Serialize) -> io::Result<()> {
        self.unsent.extend(protocol::encode(frame)?);
        if self.unsent.len() >= 32 * limits::KIB { self.flush().await } else { Ok(()) }
    }

    /// A feed keeps every update alive until it is read, so a client that has stalled loses its feeds.
    async fn flush(&mut self) -> io::Result<()> {
        while !self.unsent.is_empty() {
            let bytes = std::mem::take(&mut self.unsent);
            let mut writing = std::pin::pin!(self.output.write_all(&bytes));
            if let Ok(written) = tokio::time::timeout(STALL, &mut writing).await {
                return written;
            }
            self.backlog = VecDeque::new();
            for (feed, topic) in [(&mut self.board, Topic::Board), (&mut self.events, Topic::Events)] {
                if feed.take().is_some() {
                    self.unsent.extend(protocol::encode(&Frame::Lagged(topic))?);
                }
            }
            writing.await?;
        }
        Ok(())
    }
}

/// The feed's next update, or none if the client has fallen behind; it is then cut off.
async fn next(feed: &mut Option<Feed>) -> Option<Arc<Update>> {
    let received = match feed {
        Some(feed) => feed.recv().await,
        None => Err(RecvError::Closed),
    };
    match received {
        Ok(update) => Some(update),
        Err(RecvError::Lagged(_)) => feed.take().and(None),
        Err(RecvError::Closed) => std::future::pending().await,
    }
}
