//! Keeps the panes in sight up to date, and passes keys, pastes and the mouse on to their terminals.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, MouseButton, MouseEvent, MouseEventKind};
use ratatui::{
    buffer::Buffer,
    layout::{Position, Rect},
    style::Color,
};

use super::{App, Effect, Focus, View, keys::WHEEL, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        layer::{Dialog, Intent},
        paint::screen,
        panes::{Drag, Escape, Prefixed},
        terminal::Patch,
        transcript::{Motion, Transcript},
        view::caret,
    },
    config::{
        keys::{Command, Scope},
        theme::Role,
    },
    model::{Arrangement, Content, Copying, Palette, PaneId, ScreenChange, Size, TerminalInput, limits},
    protocol::{self, PaneOp, Request, TerminalOp},
};

/// An echo of more rows is drawn with the whole frame.
const PATCHED_ROWS: usize = 3;

impl App {
    /// The selected session is that of the focused pane.
    pub(super) fn follow_focus(&mut self) {
        let (pane, content) = self.host.panes.focus().unzip();
        let members = self.focused_team().map_or(&[][..], |team| &team.members);
        let member = self.host.panes.member.min(members.len().saturating_sub(1));
        self.session =
            content.and_then(Content::session).or(members.get(member).map(|member| member.session));
        self.host.panes.member = member;
        if self.host.panes.focused[0] != pane {
            (self.host.panes.focused, self.host.panes.copying) = ([pane, self.host.panes.focused[0]], None);
            self.focus = if self.focus == Focus::Card { Focus::Card } else { Focus::Transcript };
        }
        let has_composer = matches!(self.host.panes.focus(), Some((_, Content::Session { .. })));
        if self.focus == Focus::List
            || self.focus == Focus::Card && self.card().is_none()
            || self.focus == Focus::Composer && !has_composer
        {
            self.focus = Focus::Transcript;
        }
    }

    pub(super) fn watch_panes(&mut self) {
        let is_shown = self.view == View::Panes;
        let sessions = if is_shown { self.host.panes.sessions() } else { Vec::new() };
        if self.host.panes.followed != sessions {
            self.host.panes.transcripts.retain(|session, _| sessions.contains(session));
            (self.host.panes.followed, self.watched) = (sessions.clone(), None);
            if !sessions.is_empty() {
                self.ask(Request::WatchSessions(sessions), Purpose::Transcripts);
            }
        }
        if is_shown && self.host.panes.palette.is_none() {
            self.host.panes.palette = Some(None);
            self.effects.push(Effect::AskColours);
        }
        let size = |(pane, area): (PaneId, Rect)| (pane, Size { columns: area.width, rows: area.height });
        let panes: Vec<_> = self
            .host
            .panes
            .terminals()
            .filter(|_| is_shown && !self.host.panes.area.is_empty())
            .map(size)
            .collect();
        let palette = match self.painter.theme[Role::Text].fg.zip(self.painter.theme[Role::Text].bg) {
            Some((Color::Rgb(r, g, b), Color::Rgb(red, green, blue))) => {
                Some(Palette { foreground: [r, g, b], background: [red, green, blue] })
            }
            _ => self.host.panes.palette.flatten(),
        };
        // A program that is started again has a new terminal.
        let wanted = if is_shown {
            (panes.clone(), self.host.panes.desktop.revision, palette)
        } else {
            Default::default()
        };
        if self.host.panes.watched != wanted {
            self.host.panes.watched = wanted;
            let has_typed = std::mem::take(&mut self.host.panes.has_typed);
            self.ask(Request::Terminal(TerminalOp::Watch { panes, palette, has_typed }), Purpose::Terminal);
        }
    }

    pub(super) fn take_transcripts(&mut self, all: Vec<protocol::Transcript>) {
        for loaded in all {
            let id = loaded.session;
            let Some(session) =
                self.host.board.sessions.get(&id).filter(|_| self.host.panes.followed.contains(&id))
            else {
                continue;
            };
            self.host.composer.load(id, &loaded.draft);
            match self.transcript.as_mut().filter(|own| own.session == id) {
                Some(own) => own.load(loaded),
                None => self
                    .host
                    .panes
                    .transcripts
                    .entry(id)
                    .or_insert_with(|| Transcript::new(id, session.workspace.clone()))
                    .load(loaded),
            }
        }
    }

    /// An echo goes straight to the screen, since a whole frame would take longer than all else on its way.
    pub(super) fn take_screen(&mut self, change: ScreenChange) {
        let area = self
            .host
            .panes
            .terminals()
            .find(|(pane, _)| *pane == change.pane)
            .map(|(_, area)| area)
            .filter(|area| change.status.rows <= area.height);
        let is_bare = self.layers.is_empty()
            && self.toast.is_none()
            && !self.host.is_offline()
            && self.card().is_none();
        let is_typed_in =
            self.view == View::Panes && self.host.panes.focus().is_some_and(|(pane, _)| pane == change.pane);
        let (base, own) =
            (self.painter.theme[Role::Text], self.host.panes.screens.entry(change.pane).or_default());
        if let Some(area) = area.filter(|_| {
            is_bare
                && is_typed_in
                && change.is_echo
                && change.rows.len() <= PATCHED_ROWS
                && change.status == own.status
        }) {
            let paint = |index: u16, row| {
                let line = Rect { y: area.y + index, height: 1, ..area };
                let mut buffer = Buffer::empty(line);
                buffer.set_style(line, base);
                screen::row(row, line, &mut buffer);
                buffer
            };
            let shown = change.rows.iter().filter(|(index, _)| *index < area.height);
            let rows = shown
                .filter_map(|(index, row)| {
                    Some([paint(*index, own.rows.get(usize::from(*index))?), paint(*index, row)])
                })
                .collect();
            self.effects.push(Effect::Patch(Patch { rows, caret: caret(change.cursor, area) }));
            self.is_unchanged = true;
        }
        own.apply(change);
    }

    fn type_into(&mut self, panes: Vec<PaneId>, input: TerminalInput) {
        self.ask(Request::Terminal(TerminalOp::Input(panes, vec![input])), Purpose::Terminal);
    }

    pub(super) fn release_escape(&mut self) {
        if let Some(Escape { panes, text, .. }) = self.host.panes.escape.take() {
            let inputs = vec![TerminalInput::Key(KeyCode::Esc.into()), TerminalInput::Text(text)];
            self.ask(Request::Terminal(TerminalOp::Input(panes, inputs)), Purpose::Terminal);
        }
    }

    /// Says whether the event was one for the panes.
    pub(super) fn pane_event(&mut self, event: &Event) -> bool {
        if let Event::Key(KeyEvent { code: KeyCode::Char(letter), .. }) = *event
            && self.host.panes.escape.as_mut().is_some_and(|escape| escape.extend(letter))
        {
            self.host.panes.escape.take_if(|_| matches!(letter, 'M' | 'm'));
            return true;
        }
        self.release_escape();
        if self.awaits(|purpose| matches!(purpose, Purpose::Arranged))
            && matches!(event, Event::Key(_) | Event::Paste(_) | Event::Mouse(_))
        {
            self.host.panes.held.push(event.clone());
            return true;
        }
        match event {
            _ if self.view != View::Panes || !self.layers.is_empty() => return false,
            Event::Key(key) if key.kind != KeyEventKind::Release => return self.pane_key(*key),
            Event::Mouse(mouse) => return self.pane_mouse(*mouse),
            Event::Paste(text) if self.scope() == Scope::Terminal => {
                match limits::check_prompt_size(text.len()) {
                    Ok(()) => self.type_into(self.host.panes.listeners(), TerminalInput::Paste(text.clone())),
                    Err(_) => {
                        self.complain(format!("Not pasted: it is over {} MiB", limits::PROMPT / limits::MIB))
                    }
                }
            }
            _ => return false,
        }
        true
    }

    fn pane_key(&mut self, key: KeyEvent) -> bool {
        let (keymap, prefix, scope) =
            (&self.setting.keymap, std::mem::take(&mut self.host.panes.prefix), self.scope());
        let (is_prefix, behind, own) = (
            keymap.command(Scope::Terminal, key).is_some(),
            keymap.command(Scope::Prefix, key),
            keymap.command(scope, key),
        );
        let was_plain =
            (self.toast.take(), self.headline.take()) == (None, None) && prefix != Prefixed::Pressed;
        // What goes into a terminal says so by itself.
        self.host.panes.has_typed |= scope != Scope::Terminal || prefix == Prefixed::Pressed;
        match (prefix, key.code) {
            (Prefixed::Pressed, _) if is_prefix && scope != Scope::Terminal => return false,
            (Prefixed::Pressed, _) if is_prefix => {
                self.type_into(self.host.panes.listeners(), TerminalInput::Key(key))
            }
            (Prefixed::Pressed, KeyCode::Char(digit @ '1'..='9')) => {
                self.go_to_window(digit as usize - '1' as usize)
            }
            (Prefixed::Pressed, KeyCode::Esc) => {}
            // In tmux, q shows the panes' numbers.
            (Prefixed::Pressed, _) => match behind.filter(|command| *command != Command::Quit) {
                Some(command) => self.perform(command),
                None => self
                    .say(format!("That key does nothing here; {} lists them.", self.prefixed(Command::Help))),
            },
            (Prefixed::Resizing, _)
                if let Some(
                    command @ (Command::GrowLeft | Command::GrowRight | Command::GrowUp | Command::GrowDown),
                ) = behind =>
            {
                self.perform(command)
            }
            _ if is_prefix => self.host.panes.prefix = Prefixed::Pressed,
            _ if scope == Scope::History => own.into_iter().for_each(|command| self.in_history(command)),
            _ if scope != Scope::Terminal => return false,
            _ => match self.host.panes.desktop.focused().filter(|(_, pane)| !pane.running) {
                Some((pane, _)) if key.code == KeyCode::Enter => {
                    self.arrange(PaneOp::Restart(pane, self.host.login.environment.clone()))
                }
                Some(_) => self.say(format!(
                    "Its program has ended. Enter runs it again, and {} closes the pane.",
                    self.prefixed(Command::ClosePane)
                )),
                None if key == KeyCode::Esc.into() => {
                    self.host.panes.escape = Some(Escape::new(self.host.panes.listeners(), self.now))
                }
                None => {
                    self.type_into(self.host.panes.listeners(), TerminalInput::Key(key));
                    self.is_unchanged = was_plain;
                }
            },
        }
        true
    }

    pub(super) fn in_history(&mut self, command: Command) {
        let (text, Some((pane, _))) = (
            self.host.panes.search.clone(),
            self.host.panes.focus().filter(|(_, content)| content.is_terminal()),
        ) else {
            return;
        };
        let step = match command {
            Command::History => Copying::Begin,
            Command::Up => Copying::Up,
            Command::Down => Copying::Down,
            Command::Left => Copying::Left,
            Command::Right => Copying::Right,
            Command::NextWord => Copying::NextWord,
            Command::PreviousWord => Copying::PreviousWord,
            Command::LineStart => Copying::LineStart,
            Command::LineEnd => Copying::LineEnd,
            Command::PageUp => Copying::HalfPages(-1),
            Command::PageDown => Copying::HalfPages(1),
            Command::Top => Copying::Top,
            Command::Bottom => Copying::Bottom,
            Command::Select | Command::SelectLines => {
                Copying::Select { whole_lines: command == Command::SelectLines }
            }
            Command::FindAgain | Command::FindBelow => {
                Copying::Find { text, backwards: command == Command::FindAgain }
            }
            Command::Find => {
                return self.layers.push(Dialog::layer(
                    "Find above",
                    "",
                    Field::new(Shape::OneLine, Source::Nothing),
                    Intent::Find,
                ));
            }
            Command::Take => Copying::Take,
            Command::Back | Command::Quit => Copying::End,
            _ => return,
        };
        self.host.panes.copying = (!matches!(step, Copying::Take | Copying::End)).then_some(pane);
        self.type_into(vec![pane], TerminalInput::Copying(step));
    }

    fn pane_mouse(&mut self, mouse: MouseEvent) -> bool {
        let (point, Some(window)) =
            (Position::new(mouse.column, mouse.row), self.host.panes.desktop.current())
        else {
            return false;
        };
        let (focus, under) = (
            window.focus,
            self.host
                .panes
                .visible()
                .into_iter()
                .find(|(_, area)| area.contains(point))
                .map(|(pane, _)| pane),
        );
        let mut dividers =
            window.layout.dividers(self.host.panes.area).into_iter().filter(|_| !window.is_zoomed);
        let target = match (mouse.kind, &self.host.panes.drag) {
            (MouseEventKind::Drag(_), Some(Drag::Divider(divider))) => {
                let share = divider.share_at(divider.side.of(point));
                self.arrange(PaneOp::Arrange(focus, Arrangement::Share(divider.path.clone(), share)));
                return true;
            }
            (MouseEventKind::Drag(_) | MouseEventKind::Up(_), Some(Drag::Within(pane))) => Some(*pane),
            (MouseEventKind::Down(MouseButton::Left), _)
                if let Some(divider) = dividers.find(|divider| divider.is_at(point)) =>
            {
                self.host.panes.drag = Some(Drag::Divider(divider));
                return true;
            }
            (MouseEventKind::Down(_), _) if let Some(pane) = under.filter(|pane| *pane != focus) => {
                (self.host.panes.drag, self.host.panes.has_typed) = (Some(Drag::Within(pane)), true);
                self.arrange(PaneOp::Arrange(pane, Arrangement::Focus));
                under
            }
            (MouseEventKind::Down(_), _) => {
                self.host.panes.drag = under.map(Drag::Within);
                under.filter(|_| self.card().is_none())
            }
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, _) => under,
            _ => return true,
        };
        let Some((pane, area)) = self.host.panes.terminals().find(|(pane, _)| Some(*pane) == target) else {
            return under.is_some_and(|pane| pane != focus) && !self.scroll_bystander(under, mouse.kind);
        };
        let within =
            |place: u16, start, length: u16| place.saturating_sub(start).min(length.saturating_sub(1));
        let (column, row) =
            (within(mouse.column, area.x, area.width), within(mouse.row, area.y, area.height));
        self.type_into(vec![pane], TerminalInput::Mouse(MouseEvent { column, row, ..mouse }));
        true
    }

    /// Says whether the wheel is left to the selected session's transcript.
    fn scroll_bystander(&mut self, pane: Option<PaneId>, kind: MouseEventKind) -> bool {
        let (session, lines) = (
            pane.and_then(|pane| self.host.panes.content(pane)?.session()),
            if kind == MouseEventKind::ScrollUp { -WHEEL } else { WHEEL },
        );
        if !matches!(kind, MouseEventKind::ScrollUp | MouseEventKind::ScrollDown) {
            return false;
        }
        if let Some(transcript) = session.and_then(|session| self.host.panes.transcripts.get_mut(&session)) {
            transcript.view(&self.painter).go(Motion::Lines(lines));
        }
        session == self.session
    }
}
