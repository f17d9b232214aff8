//! The way from a client's task onto the loop, and what can become of a request there.

use std::pin::Pin;

use anyhow::{Context as _, Result, anyhow};
use tokio::{
    sync::{mpsc, watch},
    task::spawn_blocking,
};

use super::{Context, Job};
use crate::{
    config::Paths,
    daemon::{
        journal::{Journal, Reader},
        replies::{Closing, Responder, Response},
        settings::Settings,
    },
    model::{Sentence, SessionId},
    protocol::Reply,
};

/// What an area's code has while it is off the loop.
#[derive(Clone)]
pub struct ServerContext {
    pub paths: Paths,
    pub settings: Settings,
    pub reader: Reader,
    pub searcher: crate::store::Searcher,
    pub closing: watch::Receiver<Option<Closing>>,
    pub calls: mpsc::Sender<Call>,
}

pub struct Call {
    pub handler: Box<dyn Handler>,
    /// None for the daemon's own work.
    pub responder: Option<Responder>,
    pub span: tracing::Span,
}

/// Runs on the loop, and so never waits for a disk. It runs again after each [`Handled::Wait`].
pub trait Handler: Send {
    fn handle<'a>(&'a mut self, cx: &'a mut Context) -> Pin<Box<dyn Future<Output = Result<Handled>> + 'a>>;
}

impl<F: AsyncFnMut(&mut Context) -> Result<Handled> + Send> Handler for F {
    fn handle<'a>(&'a mut self, cx: &'a mut Context) -> Pin<Box<dyn Future<Output = Result<Handled>> + 'a>> {
        Box::pin(self(cx))
    }
}

/// Where a request goes, once its files are read and its paths resolved.
pub enum Route {
    Reply(Reply),
    Loop(Box<dyn Handler>),
    /// The work needs nothing of the loop, and the client's next request need not wait for it.
    Aside(Pin<Box<dyn Future<Output = Result<Reply>> + Send>>),
}

impl Route {
    pub fn on_loop(handler: impl AsyncFnMut(&mut Context) -> Result<Handled> + Send + 'static) -> Self {
        Self::Loop(Box::new(handler))
    }

    /// For a handler that never waits.
    pub fn once(handler: impl FnOnce(&mut Context) -> Result<Handled> + Send + 'static) -> Self {
        Self::Loop(Call::once(handler))
    }

    pub fn aside(work: impl Future<Output = Result<Reply>> + Send + 'static) -> Self {
        Self::Aside(Box::pin(work))
    }
}

#[derive(Clone, Copy)]
pub enum Wait {
    /// Until the session's process has gone.
    Exit(SessionId),
    /// Until no job holds the session.
    Job(SessionId),
    /// Until the session has left the merge queue.
    Landing(SessionId),
}

pub type LaterReply = Box<dyn FnOnce(&Context) -> Result<Reply>>;
type Delegate = Box<dyn FnOnce(Responder, &mut Journal)>;

pub enum Handled {
    Reply(Reply),
    /// The reply is worded once all that follows from the request has been done.
    Later(LaterReply),
    Wait(Wait),
    Job(Job),
    /// The request is answered from elsewhere, and the reply is not stored.
    Delegated(Delegate),
}

impl Handled {
    pub fn done(sentence: impl Into<Sentence>) -> Self {
        Self::Reply(Reply::done(sentence))
    }

    /// For work that only reads, and blocks.
    pub fn aside(work: impl FnOnce() -> Result<Reply> + Send + 'static) -> Self {
        Self::Delegated(Box::new(|responder, _| drop(spawn_blocking(move || responder.send(work())))))
    }
}

impl Call {
    pub fn new(handler: Box<dyn Handler>, responder: Option<Responder>) -> Self {
        Self { handler, responder, span: tracing::Span::current() }
    }

    /// The daemon's own work, for which nobody waits.
    pub fn own(work: impl FnOnce(&mut Context) + Send + 'static) -> Self {
        let handler = Self::once(|cx| {
            work(cx);
            Ok(Handled::done(""))
        });
        Self::new(handler, None)
    }

    pub(super) fn once(
        handler: impl FnOnce(&mut Context) -> Result<Handled> + Send + 'static,
    ) -> Box<dyn Handler> {
        let mut handler = Some(handler);
        Box::new(async move |cx: &mut Context| handler.take().context("it cannot be repeated")?(cx))
    }
}

impl ServerContext {
    /// Runs a handler on the loop and waits for its reply. The caller must have checked any rights.
    pub async fn ask(
        &self,
        key: Option<String>,
        handler: impl AsyncFnMut(&mut Context) -> Result<Handled> + Send + 'static,
    ) -> Response {
        let (outbox, mut responses) = mpsc::channel(1);
        if let Ok(place) = outbox.reserve_owned().await {
            let responder = Responder { id: 0, key, receipt: None, place };
            self.calls.send(Call::new(Box::new(handler), Some(responder))).await.ok();
        }
        let stopping =
            || Response { id: 0, result: Err(anyhow!("the daemon is stopping")), subscription: None };
        responses.recv().await.unwrap_or_else(stopping)
    }

    /// Sends work to the loop without waiting for it to be done. It fails only once the daemon stops.
    pub async fn tell(&self, work: impl FnOnce(&mut Context) + Send + 'static) -> Result<()> {
        self.calls.send(Call::own(work)).await.map_err(|_| anyhow!("the daemon is stopping"))
    }
}
