//! The desktop, and the programs in its terminals.

mod requests;
mod status;
mod takeover;

use std::collections::HashMap;

use anyhow::{Result, bail};
use tokio::{sync::mpsc, task::spawn_blocking};

pub use self::{requests::admit, takeover::handed_back};
use super::{
    context::{Area, Call, Context, Handled, Notification, Run},
    journal::Journal,
    replies::Terminals,
    runner::{NetworkSource, launch},
};
use crate::{
    model::{Content, Desktop, NetworkMode, Pane, PaneId, SessionId},
    protocol::{Arranged, Reply, Topic, Update},
    sandbox::{self, Activity, Start},
    session_host::{
        Found, HostName, Inbox, Kind, Link,
        protocol::{self, Exit, Input, Output, Step, TerminalOrder},
    },
    store::{Db, Write},
};

pub struct Program {
    pub start: Start,
    /// Shown before it starts.
    pub warnings: Vec<String>,
}

/// Reads files, so it runs off the daemon's thread.
pub type Preparation = Box<dyn FnOnce() -> Result<Program> + Send>;

pub struct Panes {
    pub desktop: Desktop,
    pub terminals: Terminals,
    /// The session host of each terminal but a take-over's. A host keeps the screen after its program has ended.
    hosts: HashMap<PaneId, (HostName, Link)>,
}

impl Panes {
    pub fn restore(db: &Db, terminals: Terminals) -> Result<Self> {
        let mut desktop = db.desktop()?;
        desktop.revision += 1;
        Ok(Self { desktop, terminals, hosts: HashMap::new() })
    }

    /// Takes each pane's host out of `hosts`. A program whose host has gone does not run again by itself.
    pub fn adopt(&mut self, hosts: &mut Vec<Found>, cx: &Context) {
        for (&id, pane) in self.desktop.panes.iter_mut().filter(|(_, pane)| pane.content.is_terminal()) {
            if let Content::Takeover { session, .. } = pane.content {
                match cx.runs.get(session).filter(|run| run.is_attended).and_then(Run::link) {
                    Some(link) => {
                        status::follow(id, link, cx);
                        self.terminals.insert(id, link.clone());
                    }
                    None => (pane.content, pane.running) = (Content::Session { session }, false),
                }
            } else if let Some(place) = hosts.iter().rposition(|host| host.name.is_of(id)) {
                let found = hosts.remove(place);
                let name = found.name.clone();
                let (link, mut inbox) = Link::adopt(found, 1, cx.runs.revival.clone());
                follow_network(id, &pane.content, (&name, &link), &mut inbox, cx);
                status::follow(id, &link, cx);
                self.terminals.insert(id, link.clone());
                self.hosts.insert(id, (name.clone(), link));
                tokio::spawn(follow(id, name, inbox, cx.server.calls.clone()));
            } else {
                pane.running = false;
            }
            pane.status.take_if(|_| !pane.running);
        }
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
            if let Some((_, link)) = self.hosts.remove(id) {
                link.quit();
            }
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

    fn open_terminal(&self, pane: PaneId, link: &Link, cx: &Context) {
        link.terminal(TerminalOrder::Open {
            history: cx.settings.config.scrollback,
            palette: self.terminals.palette(),
        });
        status::follow(pane, link, cx);
        self.terminals.insert(pane, link.clone());
    }

    fn run(&mut self, pane: PaneId, prepare: Preparation, cx: &Context) {
        let is_the_users =
            self.desktop.get(pane).is_ok_and(|pane| matches!(pane.content, Content::Command { .. }));
        let name = HostName::new(pane);
        let kind = if is_the_users { Kind::User } else { Kind::Agent };
        let (link, mut inbox) = Link::start(&cx.server.paths, &name, kind, cx.runs.revival.clone());
        if let Ok(shown) = self.desktop.get(pane) {
            follow_network(pane, &shown.content, (&name, &link), &mut inbox, cx);
        }
        self.open_terminal(pane, &link, cx);
        if let Some((_, earlier)) = self.hosts.insert(pane, (name.clone(), link.clone())) {
            earlier.quit();
        }
        let calls = cx.server.calls.clone();
        tokio::spawn(async move {
            let print = |text: String| link.terminal(TerminalOrder::Print(format!("pilothouse: {text}")));
            let inputs = match async { spawn_blocking(prepare).await? }.await {
                Ok(Program { mut start, warnings }) => {
                    warnings.into_iter().for_each(print);
                    launch::on_terminal(&mut start);
                    let program =
                        protocol::Program { start, agent_socket: None, activity: Activity::Unknown };
                    vec![Input::Load(Box::new(program)), Input::Start]
                }
                Err(error) => {
                    print(format!("{error:#}"));
                    Vec::new()
                }
            };
            let has_failed = inputs.is_empty();
            // No pane runs again by itself, so its one step needs no storing.
            link.prepare(Step { number: 1, inputs, ..Step::default() }).await;
            link.commit(1);
            if has_failed {
                tell_exit(pane, name, Some(Exit::bare(Exit::NOT_STARTED)), &calls).await;
            } else {
                follow(pane, name, inbox, calls).await;
            }
        });
    }

    /// A shell or an interface that is left takes its pane with it. A command's output stays, unless there is no
    /// `exit`, since the host itself has gone.
    fn exited(&mut self, id: PaneId, host: &HostName, exit: Option<Exit>, journal: &mut Journal) {
        if self.hosts.get(&id).is_none_or(|(current, _)| current != host) {
            return;
        }
        if exit.is_none() {
            self.hosts.remove(&id);
            self.terminals.remove(id);
        }
        let exit = exit.unwrap_or(Exit::bare(Exit::KILLED));
        let code = i32::from(exit.status);
        let was_left = exit.status == 0 || exit.was_typed_in;
        self.change(journal, |desktop| {
            let Some(pane) = desktop.panes.get_mut(&id).filter(|pane| pane.running) else { return };
            (pane.running, pane.exit_code, pane.status) = (false, Some(code), None);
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

/// A shell keeps the network that its sandbox was built with, so one on the user's must be closed first.
pub fn check_network_change(cx: &Context, id: SessionId, mode: NetworkMode) -> Result<()> {
    let session = cx.sessions.get(id)?;
    let is_its_shell = |pane: &Pane| {
        pane.running && matches!(pane.content, Content::Sandbox { session, .. } if session == id)
    };
    match desktop(cx).panes.iter().find(|(_, pane)| is_its_shell(pane)) {
        Some((pane, _)) if session.network() == NetworkMode::Open && mode != NetworkMode::Open => {
            bail!(
                "the shell {pane} of {} is on your network, and would keep that; close it first",
                session.name
            )
        }
        _ => Ok(()),
    }
}

pub fn change<T>(cx: &mut Context, edit: impl FnOnce(&mut Desktop) -> T) -> T {
    cx.with(|panes: &mut Panes, cx| panes.change(&mut cx.journal, edit))
}

pub fn arranged(cx: &Context, pane: Option<PaneId>, message: String) -> Handled {
    Handled::Reply(Reply::Arranged(Box::new(Arranged { desktop: desktop(cx).clone(), pane, message })))
}

fn follow_network(
    pane: PaneId,
    content: &Content,
    (host, link): (&HostName, &Link),
    inbox: &mut Inbox,
    cx: &Context,
) {
    match *content {
        Content::Sandbox { session, .. } => {
            let source = NetworkSource { host: host.clone(), link: link.clone(), pane: Some(pane) };
            cx.runs.follow_network(session, source, inbox);
        }
        _ => inbox.network = None,
    }
}

/// Reports the exit of the pane's program, and then that of its host.
async fn follow(pane: PaneId, host: HostName, mut inbox: Inbox, calls: mpsc::Sender<Call>) {
    if let Err(error) = inbox.greeting().await {
        tracing::error!(%pane, "{error:#}");
    }
    while let Some((_, output)) = inbox.outputs.recv().await {
        if let Output::Exited(exit) = output {
            tell_exit(pane, host.clone(), Some(exit), &calls).await;
        }
    }
    tell_exit(pane, host, None, &calls).await;
    spawn_blocking(sandbox::release_memory);
}

async fn tell_exit(pane: PaneId, host: HostName, exit: Option<Exit>, calls: &mpsc::Sender<Call>) {
    let exited = move |cx: &mut Context| {
        cx.with(|panes: &mut Panes, cx| panes.exited(pane, &host, exit, &mut cx.journal))
    };
    calls.send(Call::own(exited)).await.ok();
}
