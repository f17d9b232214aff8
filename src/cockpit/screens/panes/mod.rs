//! The current window with its panes, and the line of all windows.

mod clipboard;
mod history;
mod keyboard;
mod mouse;
mod status_line;
mod team;
mod terminals;
mod windows;

use crossterm::event::Event;
use ratatui::layout::Rect;

use self::{keyboard::Keyboard, mouse::Mouse, team::TeamPane, terminals::Terminals};
use crate::{
    cockpit::{
        actions,
        context::{Canvas, Context, Focus, Notice, Screen, Spot, applicable_hints, commands, split_bottom},
        conversation::{
            self, card, changes, composer,
            transcript::{self, Facts},
        },
        overlays::Help,
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{Content, PaneId, ScreenChange, SessionId, TerminalInput},
    protocol::TerminalOp,
};

#[derive(Default)]
pub struct PanesScreen {
    /// The room for a window, as last drawn.
    area: Rect,
    keyboard: Keyboard,
    mouse: Mouse,
    pub terminals: Terminals,
    team: TeamPane,
}

impl PanesScreen {
    pub fn take_screen(&mut self, change: ScreenChange, cx: &mut Context) {
        self.terminals.take(change, self.area, cx);
    }
}

impl Screen for PanesScreen {
    fn scope(&self, cx: &Context) -> Scope {
        let panes = &cx.host().panes;
        match (panes.focused_content(), cx.focus) {
            (_, Focus::Card) => Scope::Card,
            (None, _) => Scope::Anywhere,
            (Some(Content::Team { .. }), _) => Scope::Team,
            (Some(Content::Session { .. }), Focus::Composer) => Scope::Text,
            (Some(Content::Session { .. }), _) => Scope::Transcript,
            _ if panes.copying == panes.focused_id() => Scope::History,
            _ => Scope::Terminal,
        }
    }

    fn target(&self, cx: &Context) -> Option<SessionId> {
        cx.selected.session
    }

    fn hints(&self, cx: &Context) -> Vec<Command> {
        let has_changes = changes::exist(cx);
        match cx.scope {
            Scope::Terminal => Vec::new(),
            Scope::History => commands![Select, Take, Find, FindAgain, Back],
            Scope::Text => composer::hints(),
            Scope::Card => card::hints(),
            Scope::Team => {
                commands![NextApproval, GoToMember, StopTeam, ResumeTeam, Diff if has_changes, Land, Message, TeamMessages, Help]
            }
            Scope::Transcript => {
                commands![NextApproval, Message, Stop, Resume, Diff if has_changes, Land, TakeOver, Fold, Help]
            }
            _ => commands![New, Line, Quit, Help],
        }
    }

    fn command(&mut self, command: Command, cx: &mut Context) -> bool {
        match (command, command.scope()) {
            (Command::NextPane, _) => windows::perform(cx, Command::OtherPane, self.area),
            (Command::AllowCopy, _) => clipboard::ask(cx),
            (Command::History, _) | (_, Scope::History) => history::perform(cx, command),
            (_, Scope::Prefix) => windows::perform(cx, command, self.area),
            (_, Scope::Team) => team::perform(cx, command),
            (Command::Help, _) => cx.open(Help::new(vec![
                cx.scope,
                Scope::Terminal,
                Scope::Prefix,
                Scope::History,
                Scope::Team,
            ])),
            (Command::Back, _) if cx.focus == Focus::Card => cx.focus = Focus::Transcript,
            (Command::Back, _) if cx.host().panes.focused_id().is_some() => {}
            _ => return conversation::perform(command, cx),
        }
        true
    }

    fn step(&mut self, by: isize, _: &mut Context) {
        self.team.member = self.team.member.saturating_add_signed(by);
    }

    fn click(&mut self, spot: Spot, cx: &mut Context) {
        match spot {
            Spot::Row(place) => self.team.member = place,
            Spot::Window(pane) => actions::panes::focus(cx, pane),
            _ => conversation::click(spot, cx),
        }
    }

    fn scroll(&mut self, spot: Spot, lines: isize, cx: &mut Context) {
        conversation::scroll(spot, lines, cx);
    }

    fn intercept(&mut self, event: &Event, cx: &mut Context) -> bool {
        self.keyboard.take(event, cx)
            || matches!(event, Event::Mouse(mouse) if self.mouse.take(*mouse, self.area, cx))
    }

    /// The selected session is that of the focused pane.
    fn select(&mut self, cx: &mut Context) {
        let has_moved = cx.host_mut().panes.note_focus();
        let member = self.team.select(cx);
        let content = cx.host().panes.focused_content();
        let has_composer = matches!(content, Some(Content::Session { .. }));
        cx.selected.session = content.and_then(Content::session).or(member);
        cx.focus = match cx.focus {
            // A late push can take the focus back to the pane before, until the daemon has moved it to the card's.
            Focus::Card if cx.card().is_some() || cx.host().panes.is_arranging() => Focus::Card,
            Focus::Composer if has_composer && !has_moved => Focus::Composer,
            _ => Focus::Transcript,
        };
    }

    fn fetch(&mut self, cx: &mut Context) {
        changes::fetch_selected(cx);
        self.team.fetch(cx, self.area);
        self.terminals.watch(cx, self.area);
    }

    fn notify(&mut self, notice: &Notice, cx: &mut Context) {
        self.team.notify(notice);
        self.terminals.notify(notice, cx);
        if matches!(notice, Notice::HostChanged) {
            (self.keyboard, self.mouse, self.team) = Default::default();
        }
    }

    fn badge(&self, cx: &Context) -> (&'static str, usize, Role) {
        ("▲", cx.host().panes.blocked().count(), Role::Attention)
    }

    fn draw(&mut self, canvas: &mut Canvas, area: Rect) {
        let cx = canvas.cx;
        let panes = &canvas.cx.host().panes;
        let whole = canvas.frame.area();
        // A long message lies over the panes, whose terminals would otherwise change their size.
        self.area = Rect { height: whole.bottom().saturating_sub(area.y + 1), ..area }.intersection(whole);
        let Some(focus) = panes.focused_id() else {
            let inner = canvas.block(canvas.titled("Panes", false), self.area);
            let [shell, open] = [Command::NewWindow, Command::OpenPane].map(|command| cx.prefixed(command));
            let team = cx.key(Command::NewTeam);
            let advice = format!(
                "Press {shell} for a shell, {open} for a session or an agent's own interface, or {team} to start a team."
            );
            return canvas.empty(inner, "No panes yet", &advice);
        };
        for (pane, area) in panes.visible(self.area) {
            match panes.content(pane) {
                Some(Content::Session { .. }) if pane == focus => {
                    conversation::draw(canvas, area, Facts::InBorder)
                }
                Some(Content::Session { session }) => {
                    transcript::draw(canvas, *session, area, Facts::Unfocused)
                }
                Some(Content::Team { team }) => self.team.draw(canvas, *team, pane == focus, area),
                _ => {
                    self.terminals.draw(canvas, pane, pane == focus, area);
                    // A card lies over its terminal, whose size would otherwise jump.
                    if pane == focus {
                        let height = card::height(cx, area.width).min(area.height / 3 * 2);
                        let [_, bottom] = split_bottom(area, height.into());
                        canvas.blank(bottom);
                        card::draw(canvas, bottom);
                    }
                }
            }
        }
    }

    fn draw_status(&self, canvas: &mut Canvas, area: Rect) {
        let own = if canvas.is_covered { Vec::new() } else { applicable_hints(self, canvas.cx) };
        status_line::draw(canvas, own, self.keyboard.is_prefixed(), area);
    }
}

fn type_into(cx: &mut Context, panes: Vec<PaneId>, inputs: Vec<TerminalInput>) {
    terminals::send(cx, TerminalOp::Input(panes, inputs));
}

fn pane_name(cx: &Context, pane: PaneId) -> String {
    let session = |id: &SessionId| {
        cx.board().sessions.get(id).map_or_else(|| id.to_string(), |session| session.name.clone())
    };
    match cx.host().panes.content(pane) {
        Some(Content::Session { session: id } | Content::Takeover { session: id }) => session(id),
        Some(Content::Team { team }) => {
            cx.board().teams.get(team).map(|team| team.name.clone()).unwrap_or_default()
        }
        Some(own @ Content::Sandbox { session: id, .. }) => {
            format!("{} in {}", own.program().unwrap_or_default(), session(id))
        }
        other => other.and_then(Content::program).unwrap_or_default().to_owned(),
    }
}
