//! The terminals as clients reach them: input goes straight to their session hosts, and each client gets the rows that have changed.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, Weak},
};

use anyhow::{Context as _, Result};
use futures_util::future::{select_all, try_join_all};
use tokio::sync::watch;

use super::{Responder, Subscription};
use crate::{
    model::{Palette, PaneId, Screen, ScreenChange, Sentence, Size, lock},
    protocol::{Reply, TerminalOp},
    session_host::{
        Link, Mirror,
        protocol::{Request, TerminalOrder},
    },
};

#[derive(Clone, Default)]
pub struct Terminals(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    by_pane: HashMap<PaneId, Link>,
    /// The pane sizes of the client that was typed in last.
    sizer: Weak<Vec<(PaneId, Size)>>,
    palette: Palette,
}

/// One connection's view of the terminals, with the size that it has for each pane.
pub struct Viewer {
    terminals: Terminals,
    room: Arc<Vec<(PaneId, Size)>>,
}

impl Terminals {
    fn lock(&self) -> MutexGuard<'_, Shared> {
        lock(&self.0)
    }

    pub fn palette(&self) -> Palette {
        self.lock().palette
    }

    pub fn insert(&self, pane: PaneId, link: Link) {
        let mut shared = self.lock();
        let room = shared.sizer.upgrade().and_then(|room| room.iter().find(|(id, _)| *id == pane).copied());
        if let Some((_, size)) = room {
            link.terminal(TerminalOrder::Resize(size));
        }
        shared.by_pane.insert(pane, link);
    }

    pub fn remove(&self, pane: PaneId) {
        self.lock().by_pane.remove(&pane);
    }

    fn get(&self, pane: PaneId) -> Result<Link> {
        self.lock().by_pane.get(&pane).cloned().with_context(|| {
            Sentence::hint(format!("{pane} is no pane with a terminal"), "pane list", "shows them")
        })
    }

    /// The request is on its way when this returns, so inputs keep their order.
    fn ask(&self, panes: &[PaneId], request: &Request, responder: Responder) {
        let asked: Result<Vec<_>> = panes.iter().map(|pane| Ok(self.get(*pane)?.ask(request))).collect();
        tokio::spawn(async move {
            let answers = async { try_join_all(asked?).await }.await;
            responder.send(answers.map(|texts| Reply::Text(texts.into_iter().flatten().next_back())));
        });
    }

    pub fn viewer(&self) -> Viewer {
        Viewer { terminals: self.clone(), room: Arc::default() }
    }
}

impl Viewer {
    pub fn serve(&mut self, op: TerminalOp, responder: Responder) {
        match op {
            TerminalOp::Capture { pane, with_history } => {
                self.terminals.ask(&[pane], &Request::Capture { with_history }, responder)
            }
            TerminalOp::Copied(pane) => self.terminals.ask(&[pane], &Request::Copied, responder),
            TerminalOp::Input(panes, inputs) => {
                self.impose_sizes();
                self.terminals.ask(&panes, &Request::Input { key: responder.key.clone(), inputs }, responder);
            }
            TerminalOp::Watch { panes, palette, has_typed } => {
                self.room = Arc::new(panes);
                if has_typed || self.terminals.lock().sizer.strong_count() == 0 {
                    self.impose_sizes();
                }
                let mut shared = self.terminals.lock();
                if let Some(palette) = palette {
                    shared.palette = palette;
                    shared.by_pane.values().for_each(|link| link.terminal(TerminalOrder::Palette(palette)));
                }
                let watch = |(pane, _): &(PaneId, Size)| Some(Watched::new(*pane, shared.by_pane.get(pane)?));
                responder.subscribe(
                    Ok(Reply::Watching),
                    Subscription::Screens(Screens(self.room.iter().filter_map(watch).collect())),
                );
            }
        }
    }

    fn impose_sizes(&self) {
        let mut shared = self.terminals.lock();
        if !self.room.is_empty() && shared.sizer.as_ptr() != Arc::as_ptr(&self.room) {
            shared.sizer = Arc::downgrade(&self.room);
            self.room
                .iter()
                .filter_map(|(pane, size)| Some((shared.by_pane.get(pane)?, size)))
                .for_each(|(link, size)| link.terminal(TerminalOrder::Resize(*size)));
        }
    }
}

/// A screen is read only when its client can take more, so a slow one gets fewer frames and never a backlog.
#[derive(Default)]
pub struct Screens(Vec<Watched>);

struct Watched {
    pane: PaneId,
    mirror: watch::Receiver<Mirror>,
    sent: Screen,
    /// None before the first frame, for which someone waits too.
    echoes: Option<u64>,
}

impl Watched {
    fn new(pane: PaneId, link: &Link) -> Self {
        let mut mirror = link.watch();
        mirror.mark_changed();
        Self { pane, mirror, sent: Screen::default(), echoes: None }
    }

    /// Safe to cancel.
    async fn next(&mut self) -> ScreenChange {
        while self.mirror.changed().await.is_ok() {
            let Mirror { screen: Some(screen), echoes } = &*self.mirror.borrow_and_update() else { continue };
            let is_echo = self.echoes.replace(*echoes) != Some(*echoes);
            if let Some(change) = screen.since(&self.sent, self.pane, is_echo) {
                self.sent.apply(change.clone());
                return change;
            }
        }
        std::future::pending().await
    }
}

impl Screens {
    /// Safe to cancel.
    pub async fn next(&mut self) -> ScreenChange {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        let (change, index, _) = select_all(self.0.iter_mut().map(|watched| Box::pin(watched.next()))).await;
        // So that a busy pane cannot starve those behind it.
        self.0.rotate_left(index + 1);
        change
    }
}
