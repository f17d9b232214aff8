//! The desktop, and the programs in its terminals.

use std::{
    collections::HashMap,
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    sync::oneshot,
    task::{JoinSet, spawn_blocking},
};

use super::{journal::Journal, screens::Terminals};
use crate::{
    model::{Content, Desktop, PaneId},
    protocol::{Topic, Update},
    sandbox::Start,
    store::Write,
    term::{self, Terminal},
};

/// As a shell gives it for a program that cannot be started.
const NOT_STARTED: i32 = 127;
/// Something that a program left behind can keep its terminal open for ever.
const LAST_OUTPUT: Duration = Duration::from_millis(300);
/// Between hanging up on the user's own program, and killing it.
const GRACE: Duration = Duration::from_secs(2);

pub struct Program {
    pub start: Start,
    /// Shown before it starts.
    pub warnings: Vec<String>,
    /// It is no agent and has no sandbox, so it needs no keeper, and may command us.
    pub is_the_users: bool,
}

/// Reads files, so it runs off the daemon's thread.
pub type Preparation = Box<dyn FnOnce() -> Result<Program> + Send>;

pub struct Panes {
    pub desktop: Desktop,
    pub terminals: Terminals,
    /// Dropping one ends the program.
    leashes: HashMap<PaneId, oneshot::Sender<()>>,
    programs: JoinSet<(PaneId, i32)>,
}

impl Panes {
    /// The programs died with the last daemon, and none runs again by itself.
    pub fn new(mut desktop: Desktop) -> Self {
        for pane in desktop.panes.values_mut() {
            pane.running = false;
            if let Content::Takeover { session, .. } = pane.content {
                pane.content = Content::Session { session };
            }
        }
        desktop.revision += 1;
        Self { desktop, terminals: Terminals::default(), leashes: HashMap::new(), programs: JoinSet::new() }
    }

    /// Saves and announces the desktop, and lets go of the terminals that have left it.
    pub fn change<T>(&mut self, journal: &mut Journal, edit: impl FnOnce(&mut Desktop) -> T) -> T {
        let before = self.desktop.clone();
        let result = edit(&mut self.desktop);
        for id in before
            .panes
            .keys()
            .filter(|id| self.desktop.panes.get(id).is_none_or(|pane| !pane.content.is_terminal()))
        {
            self.leashes.remove(id);
            self.terminals.remove(*id);
        }
        if self.desktop != before {
            self.desktop.revision += 1;
            journal.write(Write::Desktop(Box::new(self.desktop.clone())));
            journal.push(Topic::Board, Update::Desktop(Box::new(self.desktop.clone())));
        }
        result
    }

    pub fn new_terminal(&self, history: usize) -> Result<(Arc<Terminal>, OwnedFd)> {
        Terminal::open(history, self.terminals.palette()).map(|(terminal, side)| (Arc::new(terminal), side))
    }

    pub fn run(&mut self, pane: PaneId, (terminal, side): (Arc<Terminal>, OwnedFd), prepare: Preparation) {
        let ((leash, released), terminals, mut output) =
            (oneshot::channel(), self.terminals.clone(), terminal.changes());
        self.leashes.insert(pane, leash);
        self.terminals.insert(pane, terminal);
        self.programs.spawn(async move {
            let print = |text: &str| {
                terminals.get(pane).map(|terminal| terminal.print(&format!("pilothouse: {text}"))).ok()
            };
            let ended = async {
                let program = spawn_blocking(prepare).await??;
                program.warnings.iter().for_each(|warning| _ = print(warning));
                attend(program, side, released, &terminals).await
            };
            let code =
                ended.await.inspect_err(|error| _ = print(&format!("{error:#}"))).unwrap_or(NOT_STARTED);
            tokio::time::timeout(LAST_OUTPUT, output.wait_for(|is_over| *is_over)).await.ok();
            (pane, code)
        });
    }

    /// Safe to cancel.
    pub async fn next_exit(&mut self) -> Option<(PaneId, i32)> {
        self.programs.join_next().await?.ok()
    }

    /// A shell or an interface that is left takes its pane with it. A command's output stays.
    pub fn exited(&mut self, id: PaneId, code: i32, journal: &mut Journal) {
        if self.leashes.remove(&id).is_none() {
            return;
        }
        let was_left = code == 0 || self.terminals.get(id).is_ok_and(|terminal| terminal.inputs() > 0);
        self.change(journal, |desktop| {
            let Some(pane) = desktop.panes.get_mut(&id) else { return };
            (pane.running, pane.exit_code) = (false, Some(code));
            match &pane.content {
                Content::Command { command } | Content::Sandbox { command, .. }
                    if command.is_empty() && was_left =>
                {
                    desktop.close(id)
                }
                Content::Profile { command, .. } if command.is_empty() && code == 0 => desktop.close(id),
                _ => {}
            }
        });
    }

    /// The panes stay, for the next daemon.
    pub fn end_all(&mut self) {
        self.leashes.clear();
    }

    pub fn is_quiet(&self) -> bool {
        self.programs.is_empty()
    }
}

pub fn on_terminal(start: &mut Start) {
    start.variables.0.retain(|name, _| {
        !matches!(name.as_str(), "TMUX" | "TMUX_PANE" | "STY" | "LINES" | "COLUMNS" | "TERM_PROGRAM_VERSION")
    });
    start.variables.0.extend(term::VARIABLES.map(|(name, value)| (name.to_owned(), value.to_owned())));
}

async fn attend(
    Program { mut start, is_the_users, .. }: Program,
    side: OwnedFd,
    released: oneshot::Receiver<()>,
    terminals: &Terminals,
) -> Result<i32> {
    on_terminal(&mut start);
    let mut child = if is_the_users { start.spawn_unkept(side)? } else { start.spawn_on(side)? };
    let process = Pid::from_raw(child.id().unwrap_or_default().cast_signed());
    terminals.set_own(process, is_the_users);
    let ending = async {
        released.await.ok();
        kill(process, Signal::SIGHUP).ok();
        if is_the_users {
            tokio::time::sleep(GRACE).await;
            kill(Pid::from_raw(-process.as_raw()), Signal::SIGKILL).ok();
        }
        std::future::pending().await
    };
    let status = tokio::select! {
        biased;
        status = child.wait() => status,
        never = ending => never,
    };
    terminals.set_own(process, false);
    let status = status?;
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}
