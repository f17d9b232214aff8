//! The terminals as clients reach them: input goes straight in, and each client gets the rows that have changed.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use anyhow::{Context as _, Result};
use futures_util::future::select_all;
use nix::unistd::Pid;
use tokio::{sync::watch, time::Instant};

use super::{Responder, Subscription};
use crate::{
    model::{Palette, PaneId, Screen, ScreenChange, Sentence, Size},
    protocol::{Reply, TerminalOp},
    sandbox,
    term::Terminal,
};

/// A screen that keeps changing is sent this often, unless someone types into it.
const FRAME: Duration = Duration::from_millis(20);
/// Frames after an input that are not held back: an echo, and what the program makes of it.
const PROMPT_FRAMES: u8 = 3;

#[derive(Clone, Default)]
pub struct Terminals(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    by_pane: HashMap<PaneId, Arc<Terminal>>,
    /// The programs that the user runs with all their rights, and which may therefore command us.
    own_programs: HashSet<Pid>,
    /// The room of the client that was typed in last.
    sizer: Weak<Vec<(PaneId, Size)>>,
    palette: Palette,
}

/// One connection's part in this.
pub struct Viewer {
    terminals: Terminals,
    room: Arc<Vec<(PaneId, Size)>>,
}

impl Terminals {
    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn palette(&self) -> Palette {
        self.lock().palette
    }

    pub fn insert(&self, pane: PaneId, terminal: Arc<Terminal>) {
        let mut shared = self.lock();
        let room = shared.sizer.upgrade().and_then(|room| room.iter().find(|(id, _)| *id == pane).copied());
        room.iter().for_each(|(_, size)| terminal.resize(*size));
        shared.by_pane.insert(pane, terminal);
    }

    pub fn remove(&self, pane: PaneId) {
        self.lock().by_pane.remove(&pane);
    }

    pub fn get(&self, pane: PaneId) -> Result<Arc<Terminal>> {
        self.lock().by_pane.get(&pane).cloned().with_context(|| {
            Sentence::hint(format!("{pane} is no pane with a terminal"), "pane list", "shows them")
        })
    }

    pub fn set_own(&self, program: Pid, is_own: bool) {
        if is_own {
            self.lock().own_programs.insert(program)
        } else {
            self.lock().own_programs.remove(&program)
        };
    }

    pub fn is_the_users(&self, process: Pid) -> bool {
        self.lock()
            .own_programs
            .iter()
            .any(|own| *own == process || sandbox::descends_from(process, *own) == Some(true))
    }

    pub fn viewer(&self) -> Viewer {
        Viewer { terminals: self.clone(), room: Arc::default() }
    }
}

impl Viewer {
    pub fn serve(&mut self, op: TerminalOp, responder: Responder) {
        match op {
            TerminalOp::Capture { pane, with_history } => responder.send(
                self.terminals.get(pane).map(|terminal| Reply::Text(Some(terminal.capture(with_history)))),
            ),
            TerminalOp::Input(panes, inputs) => {
                self.impose_sizes();
                let mut each = panes.iter().flat_map(|pane| inputs.iter().map(move |input| (pane, input)));
                responder.send(
                    each.try_fold(None, |copied, (pane, input)| {
                        Ok(self.terminals.get(*pane)?.input(input)?.or(copied))
                    })
                    .map(Reply::Text),
                );
            }
            TerminalOp::Watch { panes, palette, has_typed } => {
                self.room = Arc::new(panes);
                if has_typed || self.terminals.lock().sizer.strong_count() == 0 {
                    self.impose_sizes();
                }
                let mut shared = self.terminals.lock();
                if let Some(palette) = palette {
                    shared.palette = palette;
                    shared.by_pane.values().for_each(|terminal| terminal.set_palette(palette));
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
                .for_each(|(terminal, size)| terminal.resize(*size));
        }
    }
}

/// A screen is read only when its client can take more, so a slow one gets fewer frames and never a backlog.
#[derive(Default)]
pub struct Screens(Vec<Watched>);

struct Watched {
    pane: PaneId,
    terminal: Weak<Terminal>,
    changes: watch::Receiver<bool>,
    is_stale: bool,
    sent: Screen,
    due: Instant,
    inputs: u64,
    prompt_frames: u8,
}

impl Watched {
    fn new(pane: PaneId, terminal: &Arc<Terminal>) -> Self {
        let (changes, inputs, terminal) = (terminal.changes(), terminal.inputs(), Arc::downgrade(terminal));
        Self {
            pane,
            terminal,
            changes,
            is_stale: true,
            sent: Screen::default(),
            due: Instant::now(),
            inputs,
            prompt_frames: 1,
        }
    }

    /// Safe to cancel.
    async fn next(&mut self) -> ScreenChange {
        loop {
            if !self.is_stale && self.changes.changed().await.is_err() {
                return std::future::pending().await;
            }
            self.is_stale = true;
            let inputs = self.terminal.upgrade().map_or(self.inputs, |terminal| terminal.inputs());
            if std::mem::replace(&mut self.inputs, inputs) != inputs {
                self.prompt_frames = PROMPT_FRAMES;
            }
            if self.prompt_frames == 0 && self.due > Instant::now() {
                tokio::time::sleep_until(self.due).await;
            }
            self.changes.mark_unchanged();
            (self.is_stale, self.due) = (false, Instant::now() + FRAME);
            let Some(screen) = self.terminal.upgrade().map(|terminal| terminal.screen()) else { continue };
            let is_echo = self.prompt_frames > 0;
            self.prompt_frames = self.prompt_frames.saturating_sub(1);
            if let Some(change) = screen.since(&self.sent, self.pane, is_echo) {
                self.sent = screen;
                return change;
            }
        }
    }
}

impl Screens {
    /// Safe to cancel.
    pub async fn next(&mut self) -> ScreenChange {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        let (change, index, _) = select_all(self.0.iter_mut().map(|watched| Box::pin(watched.next()))).await;
        // So that a busy one cannot starve those behind it.
        self.0.rotate_left(index + 1);
        change
    }
}
