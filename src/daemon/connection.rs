//! The one door: who may ask, and the frames that go in and out for each client.

use std::{collections::VecDeque, io, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, anyhow, ensure};
use nix::unistd::{Pid, Uid};
use serde::Serialize;
use tokio::{
    io::AsyncWriteExt,
    net::{
        UnixListener, UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    sync::{broadcast::error::RecvError, mpsc, watch},
};

use super::{
    call::{Call, Feed, Responder, Response, Subscription, Work},
    chat::Channels,
    history::import::Importer,
    intake,
    journal::Reader,
    memory,
    projects::{self, Projects, Sighting},
    receipts::Receipts,
    screens::{Screens, Terminals},
    ssh_agent::SshAgent,
};
use crate::{
    config::Paths,
    model::{SessionId, limits},
    protocol::{self, Envelope, Frame, Hello, Line, LineReader, Request, Topic, Update},
    sandbox,
    store::{Searcher, Stall},
};

/// With this many replies unread, a client's further requests wait.
const IN_FLIGHT: usize = 32;
/// Of a board's backlog, at a time.
const BATCH: usize = 32;
/// A client that takes no bytes for this long counts as having fallen behind.
const STALL: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Door {
    pub hello: Hello,
    pub paths: Paths,
    pub calls: mpsc::Sender<Call>,
    pub reader: Reader,
    pub searcher: Searcher,
    pub importer: Importer,
    pub memory: memory::Desk,
    pub chat: Channels,
    pub terminals: Terminals,
    pub receipts: Receipts,
    pub ssh_agent: SshAgent,
    pub projects: Projects,
    pub stall: Stall,
    /// What the latest repair of the database has done.
    pub repairs: watch::Receiver<Option<String>>,
    pub closing: watch::Receiver<Option<String>>,
}

/// The connection decides this, never a field of a request.
#[derive(Clone, Copy, PartialEq)]
enum Caller {
    Operator,
    /// A supervised agent, or anything that it started.
    Agent,
}

impl Caller {
    fn of(stream: &UnixStream, terminals: &Terminals) -> Result<Self> {
        let peer = stream.peer_cred()?;
        ensure!(Uid::from_raw(peer.uid()) == Uid::effective(), "refused user {}", peer.uid());
        let supervised = peer.pid().filter(|&pid| pid > 0).map(Pid::from_raw).is_some_and(|pid| {
            // One that is gone already has left the connection to someone unknown.
            sandbox::descends_from(pid, Pid::this()).unwrap_or(true) && !terminals.is_the_users(pid)
        });
        Ok(if supervised { Self::Agent } else { Self::Operator })
    }

    fn authorise(self) -> Result<()> {
        ensure!(self == Self::Operator, "an agent cannot command the Pilothouse that supervises it");
        Ok(())
    }
}

impl Door {
    /// For a channel, which has checked its sender's rights, and chooses the work itself.
    pub async fn ask(&self, work: Work, key: Option<String>) -> Response {
        let (outbox, mut responses) = mpsc::channel(1);
        if let Ok(place) = outbox.reserve_owned().await {
            self.calls
                .send(Call { work, responder: Responder { id: 0, key, receipt: None, place } })
                .await
                .ok();
        }
        responses.recv().await.unwrap_or_else(|| Response {
            id: 0,
            result: Err(anyhow!("the daemon is stopping")),
            subscription: None,
        })
    }

    pub async fn accept(self, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(self.clone().serve(stream))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a client");
                    // Out of descriptors, most likely; at once it would only fail again.
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    }

    async fn serve(self, stream: UnixStream) {
        let Ok(caller) = Caller::of(&stream, &self.terminals)
            .inspect_err(|error| tracing::warn!(%error, "closed a connection"))
        else {
            return;
        };
        let cwd = stream
            .peer_cred()
            .ok()
            .and_then(|peer| std::fs::read_link(format!("/proc/{}/cwd", peer.pid()?)).ok());
        let (input, output) = stream.into_split();
        let (outbox, responses) = mpsc::channel(IN_FLIGHT);
        let mut writer = Writer {
            output,
            unsent: Vec::new(),
            responses,
            backlog: VecDeque::new(),
            board: None,
            events: None,
            sessions: None,
            wants_decisions: false,
            screens: Screens::default(),
        };
        let mut stall = self.stall.clone();
        // One that has begun already is told by refusing each request.
        stall.mark_unchanged();
        let mut reading = std::pin::pin!(self.read(input, caller, cwd, outbox));
        let written = tokio::select! {
            _ = &mut reading => return,
            written = writer.run(&self.hello, stall, self.closing.clone()) => written,
        };
        if written.is_ok() {
            // Closed by the exit itself, which is how `daemon stop` knows that it has happened.
            return std::mem::forget(writer.output);
        }
        drop(writer);
        // A request that is being admitted is not left half done.
        reading.await.ok();
    }

    /// A pane needs no store, and `clean` makes room for it.
    fn hindrance(&self, request: &Request) -> Option<String> {
        self.stall.borrow().clone().filter(|_| !matches!(request, Request::Terminal(_) | Request::Clean(_)))
    }

    async fn read(
        &self,
        input: OwnedReadHalf,
        caller: Caller,
        cwd: Option<PathBuf>,
        outbox: mpsc::Sender<Response>,
    ) -> Result<()> {
        let (mut lines, mut viewer) = (LineReader::new(input, limits::FRAME), self.terminals.viewer());
        if let Some(cwd) = cwd.filter(|_| caller == Caller::Operator && self.stall.borrow().is_none()) {
            projects::notice(cwd, Sighting::Passing, self).await;
        }
        while let Some(line) = lines.next().await? {
            let place = outbox.clone().reserve_owned().await.map_err(|_| anyhow!("the writer has gone"))?;
            let envelope = match line {
                Line::Whole(line) => {
                    serde_json::from_str(&line).map_err(|error| anyhow!("unreadable request: {error}"))
                }
                Line::Clipped(_) => {
                    Err(anyhow!("a request can have at most {} MiB", limits::FRAME / limits::MIB))
                }
            };
            match envelope {
                Err(error) => Responder { id: 0, key: None, receipt: None, place }.send(Err(error)),
                Ok(Envelope { id, key, request }) => {
                    let responder = Responder { id, key, receipt: None, place };
                    if let Err(refusal) = caller.authorise() {
                        tracing::warn!(request = <&str>::from(&request), "refused an agent's request");
                        responder.send(Err(refusal));
                    } else if let Some(responder) = self.receipts.unless_repeated(responder) {
                        match self.hindrance(&request) {
                            Some(reason) => responder.send(Err(anyhow!(reason))),
                            None => intake::admit(request, responder, self, &mut viewer).await,
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

struct Writer {
    output: OwnedWriteHalf,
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
    /// Ends well only when the daemon closes.
    async fn run(
        &mut self,
        hello: &Hello,
        mut stall: Stall,
        mut closing: watch::Receiver<Option<String>>,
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
                    self.write(&Frame::Closing(reason.unwrap_or_default())).await?;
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
        self.write(&Frame::Reply { id, result: result.map_err(|error| format!("{error:#}")) }).await?;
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
        // For the client's next request to be read.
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
