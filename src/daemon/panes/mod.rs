//! The desktop, and the programs in its terminals.

mod requests;
mod takeover;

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
use tokio::{sync::oneshot, task::spawn_blocking};

pub use self::{requests::admit, takeover::handed_back};
use super::{
    context::{Area, Context, Handled, Notification, ServerContext},
    journal::Journal,
    replies::Terminals,
    runner::launch,
};
use crate::{
    model::{Content, Desktop, PaneId},
    protocol::{Arranged, Reply, Topic, Update},
    sandbox::Start,
    store::{Db, Write},
    term::Terminal,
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
    /// It is no agent and has no sandbox, so it needs no session host, and may command us.
    pub is_the_users: bool,
}

/// Reads files, so it runs off the daemon's thread.
pub type Preparation = Box<dyn FnOnce() -> Result<Program> + Send>;

pub struct Panes {
    pub desktop: Desktop,
    pub terminals: Terminals,
    /// Dropping one ends the program.
    leashes: HashMap<PaneId, oneshot::Sender<()>>,
    /// How many have not ended yet.
    programs: usize,
}

impl Panes {
    /// The programs died with the last daemon, and none runs again by itself.
    pub fn restore(db: &Db, terminals: Terminals) -> Result<Self> {
        let mut desktop = db.desktop()?;
        for pane in desktop.panes.values_mut() {
            pane.running = false;
            if let Content::Takeover { session, .. } = pane.content {
                pane.content = Content::Session { session };
            }
        }
        desktop.revision += 1;
        Ok(Self { desktop, terminals, leashes: HashMap::new(), programs: 0 })
    }

    /// Saves and announces the desktop, and lets go of the terminals that have left it.
    fn change<T>(&mut self, journal: &mut Journal, edit: impl FnOnce(&mut Desktop) -> T) -> T {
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

    fn close_where(&mut self, journal: &mut Journal, is_meant: impl Fn(&Content) -> bool) {
        self.change(journal, |desktop| {
            let meant = desktop.panes.iter().filter(|(_, pane)| is_meant(&pane.content));
            for pane in Vec::from_iter(meant.map(|(id, _)| *id)) {
                desktop.close(pane);
            }
        });
    }

    fn new_terminal(&self, history: usize) -> Result<(Arc<Terminal>, OwnedFd)> {
        Terminal::open(history, self.terminals.palette()).map(|(terminal, side)| (Arc::new(terminal), side))
    }

    fn run(
        &mut self,
        pane: PaneId,
        (terminal, side): (Arc<Terminal>, OwnedFd),
        prepare: Preparation,
        server: ServerContext,
    ) {
        let ((leash, released), terminals, mut output) =
            (oneshot::channel(), self.terminals.clone(), terminal.changes());
        self.leashes.insert(pane, leash);
        self.terminals.insert(pane, terminal);
        self.programs += 1;
        tokio::spawn(async move {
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
            server
                .tell(move |cx| cx.with(|panes: &mut Self, cx| panes.exited(pane, code, &mut cx.journal)))
                .await
        });
    }

    /// A shell or an interface that is left takes its pane with it. A command's output stays.
    fn exited(&mut self, id: PaneId, code: i32, journal: &mut Journal) {
        self.programs -= 1;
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
        self.programs == 0
    }
}

impl Area for Panes {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match *notification {
            Notification::SessionArchived(id) | Notification::SessionRemoved(id) => {
                self.close_where(&mut cx.journal, |content| content.session() == Some(id))
            }
            Notification::TeamRemoved(team) => {
                self.close_where(&mut cx.journal, |content| *content == Content::Team { team })
            }
            _ => {}
        }
        Ok(())
    }

    fn board(&self, _: &Context) -> Vec<Update> {
        vec![Update::Desktop(Box::new(self.desktop.clone()))]
    }
}

pub fn desktop(cx: &Context) -> &Desktop {
    &cx.area::<Panes>().desktop
}

pub fn change<T>(cx: &mut Context, edit: impl FnOnce(&mut Desktop) -> T) -> T {
    cx.with(|panes: &mut Panes, cx| panes.change(&mut cx.journal, edit))
}

pub fn arranged(cx: &Context, pane: Option<PaneId>, message: String) -> Handled {
    Handled::Reply(Reply::Arranged(Box::new(Arranged { desktop: desktop(cx).clone(), pane, message })))
}

async fn attend(
    Program { mut start, is_the_users, .. }: Program,
    side: OwnedFd,
    released: oneshot::Receiver<()>,
    terminals: &Terminals,
) -> Result<i32> {
    launch::on_terminal(&mut start);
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
