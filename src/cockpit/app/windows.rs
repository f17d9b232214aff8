//! The commands that arrange panes, and take a session over.

use std::path::PathBuf;

use anyhow::{Result, bail};
use crossterm::event::Event;
use ratatui::layout::{Rect, Size};
use strum::VariantArray;

use super::{App, View, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Confirm, Dialog, Intent, Layer},
        panes::Prefixed,
    },
    config::keys::{Command, Scope},
    model::{Arrangement, Desktop, Offer, PaneId, Preset, Session, SessionId, Side},
    protocol::{AgentStatus, Arranged, NewPane, PaneOf, PaneOp, Request},
};

/// What one key moves a divider by, in columns and in rows.
const STEPS: [i16; 2] = [4, 2];
/// Of a pane that a key makes.
const LEAST: Size = Size::new(8, 3);

impl App {
    pub(super) fn arrange(&mut self, op: PaneOp) {
        self.ask(Request::Pane(op), Purpose::Arranged);
    }

    pub(super) fn take_arranged(&mut self, Arranged { desktop, pane, .. }: Arranged) {
        self.host.panes.take(desktop);
        if pane.is_some() && self.view != View::Panes {
            self.show(View::Panes);
        }
    }

    fn focused_area(&self) -> Option<Rect> {
        let (focus, _) = self.host.panes.focus()?;
        self.host.panes.visible().into_iter().find(|(pane, _)| *pane == focus).map(|(_, area)| area)
    }

    /// Another cockpit or a script can move the focus, and what is being written must not go on in a shell.
    pub(super) fn take_desktop(&mut self, desktop: Desktop) {
        let was_writing = self.view == View::Panes
            && self.scope() == Scope::Text
            && self.layers.is_empty()
            && !self.awaits(|purpose| matches!(purpose, Purpose::Arranged));
        let before = self.host.panes.focus().map(|(pane, _)| pane);
        self.host.panes.take(desktop);
        if let Some(session) =
            self.session.filter(|_| was_writing && self.host.panes.focus().map(|(pane, _)| pane) != before)
        {
            let field =
                Field::new(Shape::ManyLines, Source::Nothing).holding(&self.host.composer.field.text());
            self.host.composer.field.set_text("");
            self.layers.push(Dialog::layer(
                "The focus was moved elsewhere",
                "Finish your message here.",
                field,
                Intent::Send(session),
            ));
        }
    }

    /// In the folder of the focused pane, or else of the host's login.
    pub(super) fn new_pane(&self, of: PaneOf, split: Option<Side>) -> PaneOp {
        let of_pane =
            self.host.panes.desktop.focused().filter(|_| self.view == View::Panes).map(|(_, pane)| &pane.cwd);
        let cwd = of_pane.unwrap_or(&self.host.login.cwd).clone();
        PaneOp::Open(Box::new(NewPane {
            of,
            command: Vec::new(),
            cwd,
            split,
            focus: true,
            environment: self.host.login.environment.clone(),
        }))
    }

    /// For what would be lent the terminal, if it ran on this machine.
    pub(super) fn open_window(&mut self, of: PaneOf, command: Vec<String>, cwd: PathBuf) {
        let environment = self.host.login.environment.clone();
        self.arrange(PaneOp::Open(Box::new(NewPane {
            of,
            command,
            cwd,
            split: None,
            focus: true,
            environment,
        })));
    }

    pub(super) fn go_to_window(&mut self, place: usize) {
        match self.host.panes.desktop.windows.get(place) {
            Some(window) => self.arrange(PaneOp::Arrange(window.focus, Arrangement::Focus)),
            None => self.say(format!(
                "There is no window {}. For the views in the header, press {} first.",
                place + 1,
                self.prefixed(Command::Leaving)
            )),
        }
    }

    /// Gives the focus to a session's pane, if the current window has one.
    pub(super) fn focus_session(&mut self, session: SessionId) -> bool {
        let panes = self
            .host
            .panes
            .desktop
            .current()
            .map(|window| [vec![window.focus], window.layout.panes()].concat())
            .unwrap_or_default();
        let own = panes.iter().find(|pane| {
            self.view == View::Panes
                && self.host.panes.content(**pane).is_some_and(|content| content.is_talk_of(session))
        });
        if let Some(&pane) = own.filter(|pane| **pane != panes[0]) {
            // At once, since what has the focus in it is set now too.
            self.host.panes.desktop.arrange(pane, &Arrangement::Focus).ok();
            self.follow_focus();
            self.arrange(PaneOp::Arrange(pane, Arrangement::Focus));
        }
        own.is_some()
    }

    pub(super) fn on_panes(&mut self, command: Command) {
        let room = self.focused_area().unwrap_or(self.host.panes.area);
        match command {
            Command::SplitRight if room.width < 2 * LEAST.width => {
                self.say("There is no room for another pane.")
            }
            Command::SplitDown if room.height < 2 * LEAST.height => {
                self.say("There is no room for another pane.")
            }
            Command::Paste => self.terminal_event(Event::Paste(self.host.panes.copied.clone())),
            Command::NewWindow => self.arrange(self.new_pane(PaneOf::Command, None)),
            Command::SplitRight => self.arrange(self.new_pane(PaneOf::Command, Some(Side::Right))),
            Command::SplitDown => self.arrange(self.new_pane(PaneOf::Command, Some(Side::Down))),
            Command::OpenPane => self.open_choices(),
            Command::Leaving => self.show(View::Sessions),
            Command::Detach => self.perform(Command::Quit),
            Command::History => self.in_history(command),
            _ => self.on_window(command),
        }
    }

    fn on_window(&mut self, command: Command) {
        let (desktop, area) = (&self.host.panes.desktop, self.host.panes.area);
        let Some(window) = desktop.current() else { return };
        let (focus, panes) = (window.focus, window.layout.panes());
        let around = |all: &[PaneId], by: usize| {
            all[(all.iter().position(|pane| *pane == focus).unwrap_or(0) + by) % all.len()]
        };
        let of_windows: Vec<_> = desktop.windows.iter().map(|window| window.focus).collect();
        let (side, is_forward) = match command {
            Command::PaneLeft | Command::GrowLeft => (Side::Right, false),
            Command::PaneRight | Command::GrowRight => (Side::Right, true),
            Command::PaneUp | Command::GrowUp => (Side::Down, false),
            _ => (Side::Down, true),
        };
        let (pane, change) = match command {
            Command::PaneLeft | Command::PaneRight | Command::PaneUp | Command::PaneDown => {
                (window.layout.neighbour(focus, side, is_forward, area).unwrap_or(focus), Arrangement::Focus)
            }
            Command::OtherPane => (around(&panes, 1), Arrangement::Focus),
            Command::LastPane => (
                self.host.panes.focused[1].filter(|pane| desktop.panes.contains_key(pane)).unwrap_or(focus),
                Arrangement::Focus,
            ),
            Command::NextWindow => (around(&of_windows, 1), Arrangement::Focus),
            Command::PreviousWindow => (around(&of_windows, of_windows.len() - 1), Arrangement::Focus),
            Command::SwapNext => (focus, Arrangement::Swap(around(&panes, 1))),
            Command::SwapPrevious => (focus, Arrangement::Swap(around(&panes, panes.len() - 1))),
            Command::NextLayout => (
                focus,
                Arrangement::Preset(Preset::VARIANTS[(window.preset as usize + 1) % Preset::VARIANTS.len()]),
            ),
            Command::Zoom => (focus, Arrangement::Zoom),
            Command::Sync => (focus, Arrangement::Sync),
            Command::BreakPane => (focus, Arrangement::Break),
            Command::GrowLeft | Command::GrowRight | Command::GrowUp | Command::GrowDown => {
                let path = window.layout.path_to(focus).unwrap_or_default();
                let Some(divider) = window
                    .layout
                    .dividers(area)
                    .into_iter()
                    .rfind(|divider| divider.side == side && path.starts_with(&divider.path))
                else {
                    return;
                };
                let to =
                    divider.at.saturating_add_signed(STEPS[side as usize] * if is_forward { 1 } else { -1 });
                self.host.panes.prefix = Prefixed::Resizing;
                (focus, Arrangement::Share(divider.path.clone(), divider.share_at(to)))
            }
            Command::RenameWindow => {
                let field = Field::new(Shape::OneLine, Source::Nothing)
                    .holding(window.name.as_deref().unwrap_or_default());
                return self.layers.push(Dialog::layer(
                    "Name of the window",
                    "",
                    field,
                    Intent::RenameWindow(focus),
                ));
            }
            Command::ClosePane => return self.close(PaneOp::Close(focus), &[focus]),
            Command::CloseWindow => return self.close(PaneOp::CloseWindow(focus), &panes),
            _ => return,
        };
        self.arrange(PaneOp::Arrange(pane, change));
    }

    /// Asks only if a program would end.
    fn close(&mut self, op: PaneOp, panes: &[PaneId]) {
        if !panes.iter().any(|pane| self.host.panes.desktop.get(*pane).is_ok_and(|pane| pane.running)) {
            return self.arrange(op);
        }
        let title = format!("Close {}?", Vec::from_iter(panes.iter().map(PaneId::to_string)).join(", "));
        let text = "What runs in its terminals ends. Sessions go on.";
        self.layers.push(Confirm::layer(title, text, ("close it", Request::Pane(op)), "keep it"));
    }

    /// `agents` says which profiles cannot start, once that is known.
    fn pane_choices(&self, agents: &[AgentStatus]) -> Vec<Offer> {
        let sessions =
            self.host.board.session_order().iter().map(|id| &self.host.board.sessions[id]).take(200);
        let sessions = sessions.flat_map(|one| {
            [
                Offer::new(format!("session {}", one.name), "its transcript and composer"),
                Offer::new(format!("shell {}", one.name), "in its sandbox"),
            ]
        });
        let is_missing =
            |name: &String| agents.iter().any(|agent| agent.name == *name && agent.missing.is_some());
        let mut profiles = Vec::from_iter(&self.host.interfaces);
        profiles.sort_by_key(|name| is_missing(name));
        let profile = |name| {
            let about =
                if is_missing(name) { "not installed" } else { "the agent's own interface, unsupervised" };
            Offer::new(format!("profile {name}"), about)
        };
        sessions.chain(profiles.into_iter().map(profile)).collect()
    }

    pub(super) fn mark_missing(&mut self, agents: &[AgentStatus]) {
        let offers = self.pane_choices(agents);
        if let Some(Layer::Dialog(dialog)) = self.layers.last_mut()
            && dialog.intent == Intent::OpenPane
        {
            dialog.field.set_choices(offers);
        }
    }

    /// It opens before the daemon answers, or what is typed next would reach a terminal.
    fn open_choices(&mut self) {
        self.ask(self.inspection(self.host.login.cwd.clone()), Purpose::Interfaces);
        let intro = format!(
            "For any command, use `{}pane open -- COMMAND`.",
            self.setting.keymap.label(Command::Line)
        );
        self.layers.push(Dialog::layer(
            "Open beside this pane",
            intro,
            Field::new(Shape::OneLine, Source::Choices(self.pane_choices(&[]))),
            Intent::OpenPane,
        ));
    }

    pub(super) fn chosen_pane(&self, choice: &str) -> Result<Request> {
        let of = match choice.split_once(' ') {
            Some(("session", name)) => PaneOf::Session(name.to_owned().into()),
            Some(("shell", name)) => PaneOf::Sandbox(name.to_owned().into()),
            Some(("profile", name)) => PaneOf::Profile(name.to_owned()),
            _ => bail!("Pick one with the arrows."),
        };
        Ok(Request::Pane(self.new_pane(
            of,
            Some(if self.focused_area().is_some_and(|area| area.width < 3 * area.height) {
                Side::Down
            } else {
                Side::Right
            }),
        )))
    }

    pub(super) fn take_over(&mut self, session: &Session) {
        let op = PaneOp::TakeOver(session.id.into(), self.host.login.environment.clone());
        match (self.host.panes.has_taken_over(session.id), session.state.is_busy()) {
            (true, _) => self.arrange(PaneOp::HandBack(session.id.into())),
            (false, false) => self.arrange(op),
            (false, true) => {
                let title = format!("Take {} over?", session.name);
                let text = "It is at work, and its turn would be stopped.";
                self.layers.push(Confirm::layer(
                    title,
                    text,
                    ("stop it, and take over", Request::Pane(op)),
                    "leave it",
                ));
            }
        }
    }

    pub(super) fn show_in_pane(&mut self, session: SessionId) {
        let own = self
            .host
            .panes
            .desktop
            .panes
            .iter()
            .find(|(_, pane)| pane.content.is_talk_of(session))
            .map(|(pane, _)| *pane);
        self.arrange(own.map_or_else(
            || self.new_pane(PaneOf::Session(session.into()), Some(Side::Right)),
            |pane| PaneOp::Arrange(pane, Arrangement::Focus),
        ));
        self.show(View::Panes);
    }
}
