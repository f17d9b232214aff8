//! A pane's terminal in its session host: it takes input, and sends the rows that have changed.

use std::{collections::VecDeque, os::fd::OwnedFd, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
    time::Instant,
};

use super::protocol::FromHost;
use crate::{
    model::{Palette, PaneId, ProgramStatus, Screen, TerminalInput},
    term::Terminal,
};

/// A screen that keeps changing is sent this often, unless someone types into it.
const FRAME: Duration = Duration::from_millis(20);
/// Frames after an input that are not held back: an echo, and what the program makes of it.
const PROMPT_FRAMES: u8 = 3;
/// The daemon stores each status, and may ring for it.
const BETWEEN_STATUSES: Duration = Duration::from_millis(250);
/// A client repeats only the inputs that it has had no answer to.
const REMEMBERED_KEYS: usize = 256;
/// Something that a program left behind can keep its terminal open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(300);

pub struct HostedTerminal {
    pub terminal: Arc<Terminal>,
    /// The program's side, until that starts.
    pub side: Option<OwnedFd>,
    keys: VecDeque<String>,
    watching: JoinSet<()>,
}

impl HostedTerminal {
    pub fn open(history: usize, palette: Palette, frames: mpsc::Sender<FromHost>) -> Result<Self> {
        let (terminal, side) = Terminal::open(history, palette)?;
        tokio::spawn(send_statuses(terminal.status(), frames));
        Ok(Self {
            terminal: Arc::new(terminal),
            side: Some(side),
            keys: VecDeque::new(),
            watching: JoinSet::new(),
        })
    }

    /// With no channel, it is no longer watched.
    pub fn watch(&mut self, frames: Option<mpsc::Sender<FromHost>>) {
        self.watching = JoinSet::from_iter(frames.map(|frames| send_screens(self.terminal.clone(), frames)));
    }

    /// Gives any text that was copied by it.
    pub fn input(&mut self, key: Option<String>, inputs: &[TerminalInput]) -> Result<Option<String>> {
        if key.as_ref().is_some_and(|key| self.keys.contains(key)) {
            return Ok(None);
        }
        self.keys.extend(key);
        self.keys.drain(..self.keys.len().saturating_sub(REMEMBERED_KEYS));
        inputs.iter().try_fold(None, |copied, input| Ok(self.terminal.input(input)?.or(copied)))
    }

    /// Gives the terminal once all that the program wrote is on the screen. The program must have ended.
    pub fn drain(&mut self) -> impl Future<Output = Arc<Terminal>> + use<> {
        self.side = None;
        let terminal = self.terminal.clone();
        async move {
            tokio::time::timeout(LAST_OUTPUT, terminal.changes().wait_for(|is_over| *is_over)).await.ok();
            terminal
        }
    }
}

async fn send_statuses(mut status: watch::Receiver<Option<ProgramStatus>>, frames: mpsc::Sender<FromHost>) {
    while status.changed().await.is_ok()
        && let Ok(place) = frames.reserve().await
    {
        place.send(FromHost::Status(status.borrow_and_update().clone()));
        tokio::time::sleep(BETWEEN_STATUSES).await;
    }
}

/// A screen is read only when the daemon can take more, so a slow one gets fewer frames and never a backlog.
async fn send_screens(terminal: Arc<Terminal>, frames: mpsc::Sender<FromHost>) {
    let (mut changes, mut inputs) = (terminal.changes(), terminal.inputs());
    let mut sent = Screen::default();
    let mut due = Instant::now();
    let mut prompt_frames = 1;
    while let Ok(place) = frames.reserve().await {
        if std::mem::replace(&mut inputs, terminal.inputs()) != inputs {
            prompt_frames = PROMPT_FRAMES;
        }
        if prompt_frames == 0 && due > Instant::now() {
            tokio::time::sleep_until(due).await;
        }
        changes.mark_unchanged();
        due = Instant::now() + FRAME;
        let screen = terminal.screen();
        match screen.since(&sent, PaneId::default(), prompt_frames > 0) {
            Some(change) => place.send(FromHost::Screen { change, is_whole: sent.rows.is_empty() }),
            None => drop(place),
        }
        (sent, prompt_frames) = (screen, prompt_frames.saturating_sub(1));
        if changes.changed().await.is_err() {
            return;
        }
    }
}
