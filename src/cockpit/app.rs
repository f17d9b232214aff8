//! Routes each input to a component, and keeps the stack of overlays. An input and the time go in, effects come out.

use std::{
    any::{Any, TypeId},
    collections::VecDeque,
    time::Duration,
};

use anyhow::Result;
use crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use jiff::{SignedDuration, Timestamp};
use ratatui::{Frame, layout::Position};

use super::{
    actions::{self, approvals::ARMING},
    attention::Attention,
    chrome,
    context::{
        Canvas, Context, Deferred, Drawn, Effect, Flow, Message, Notice, Overlay, Screen, Settings, Spot,
        View, accepted, call,
    },
    conversation,
    hosts::{ConnectionEvent, HostId, Pending},
    overlays::{Menu, Reader, Versions, editor::Editor},
    presence::Presence,
    screens::{Screens, panes::PanesScreen, sessions::SessionsScreen},
    selection::{self, choose_host},
    transcripts::Transcripts,
    updates,
    widgets::{Field, WHEEL, paint::highlight::Finished, steps},
};
use crate::{
    config::{
        keys::{Command, Key, Scope},
        theme::Theme,
    },
    model::{Offer, Palette, SessionState, limits},
    protocol::{Completion, Reply, Request},
};

/// Below this width, one pane shows at a time.
const NARROW: u16 = 72;

pub enum Input {
    Opened,
    Terminal(Event),
    Connection(HostId, ConnectionEvent),
    /// The answer to [`Effect::LoadHosts`].
    Hosts(Result<Vec<(HostId, String)>>),
    Coloured(Finished),
    /// The answer to [`Effect::LoadTheme`].
    Theme(String, Result<Box<Theme>>),
    /// The answer to [`Effect::Run`]: its words, and what it has printed.
    Printed(String, String),
    /// What a first start has found on this machine.
    Found(String),
    /// A frame is on screen; drawing may have found that it needs something.
    Drawn,
    /// The command that had the terminal has ended; an editor, with its text.
    Returned(Result<Option<String>>),
    /// The answer to [`Effect::AskColours`].
    Palette(Option<Palette>),
    Closing,
}

pub struct App {
    pub cx: Context,
    pub screens: Screens,
    pub overlays: Vec<Box<dyn Overlay>>,
    pub drawn: Drawn,
    transcripts: Transcripts,
    attention: Attention,
    presence: Presence,
    completions: Pending<Completion, Vec<Offer>>,
    /// Input that came while the daemon was arranging panes, and so could have gone to the wrong one.
    held: VecDeque<Event>,
}

impl App {
    /// `hosts` has at least one.
    pub fn new(settings: Settings, theme: Theme, hosts: Vec<(HostId, String)>, now: Timestamp) -> Self {
        let mut cx = Context::new(settings, theme, hosts[0].0, now);
        updates::set_hosts(&mut cx, hosts);
        Self {
            cx,
            screens: Screens::default(),
            overlays: Vec::new(),
            drawn: Drawn::default(),
            transcripts: Transcripts::default(),
            attention: Attention::default(),
            presence: Presence::new(now),
            completions: Pending::default(),
            held: VecDeque::new(),
        }
    }

    pub fn update(&mut self, input: Input, now: Timestamp) -> Vec<Effect> {
        (self.cx.now, self.cx.is_unchanged) = (now, false);
        self.take(input);
        self.settle();
        while !self.cx.host().panes.is_arranging()
            && let Some(event) = self.held.pop_front()
        {
            self.terminal_event(event);
            self.cx.is_unchanged = false;
            self.settle();
        }
        std::mem::take(&mut self.cx.effects)
    }

    fn take(&mut self, input: Input) {
        let cx = &mut self.cx;
        match input {
            Input::Opened => {}
            Input::Terminal(event) => {
                if event.is_key_press() || event.as_mouse_event().is_some_and(|mouse| mouse.kind.is_down()) {
                    self.transcripts.is_refused = false;
                    self.presence.note_key(cx);
                }
                self.terminal_event(event);
            }
            Input::Connection(host, event) => {
                // Keys must not land in a pane much later.
                if host == cx.hosts.current && matches!(event, ConnectionEvent::Offline(..)) {
                    self.held.clear();
                }
                updates::take(cx, host, event);
            }
            Input::Hosts(Ok(all)) => {
                updates::set_hosts(cx, all);
                actions::hosts::pick(cx);
            }
            Input::Coloured(finished) => {
                cx.painter.highlights.insert(finished);
                cx.painter.revision += 1;
            }
            Input::Theme(name, Ok(theme)) => {
                (cx.theme, cx.painter.theme) = (name, *theme);
                cx.painter.revision += 1;
            }
            Input::Printed(title, text) => {
                cx.toast = None;
                cx.open(Reader::new(&title, text));
                // The command may have been `host install`.
                updates::reconnect(cx);
            }
            Input::Found(text) => cx.update(|screen: &mut SessionsScreen, _| screen.found = Some(text)),
            Input::Hosts(Err(error)) | Input::Theme(_, Err(error)) => cx.complain(format!("{error:#}")),
            Input::Drawn => {
                cx.effects.extend(cx.painter.highlights.take_jobs().into_iter().map(Effect::Highlight));
                self.transcripts.page(cx);
            }
            Input::Returned(result) => {
                // The terminal got its own title back meanwhile.
                self.attention.title.clear();
                let edited = result.map_err(|error| cx.complain(format!("{error:#}")));
                cx.notify(Notice::Returned(edited.ok().flatten()));
            }
            Input::Palette(palette) => {
                cx.update(move |panes: &mut PanesScreen, _| panes.terminals.palette = Some(palette))
            }
            Input::Closing => {
                cx.notify(Notice::Closing);
                self.presence.note_closing(cx);
            }
        }
    }

    /// Brings the selection and all that is shown up to date with the last input.
    fn settle(&mut self) {
        self.run_deferred();
        if self.cx.is_unchanged {
            return;
        }
        self.overlays.retain_mut(|overlay| overlay.fetch(&mut self.cx) == Flow::Stay);
        self.run_deferred();
        if !self.cx.hosts.is_any_loaded() {
            return;
        }
        selection::begin(&mut self.cx);
        self.with_screen(|screen, cx| screen.select(cx));
        selection::finish(&mut self.cx);
        self.with_screen(|screen, cx| screen.fetch(cx));
        actions::rollover::open_correction(&mut self.cx);
        self.transcripts.fetch(&mut self.cx);
        self.complete();
        self.run_deferred();
        self.attention.retitle(&mut self.cx);
    }

    fn with_screen<R>(&mut self, act: impl FnOnce(&mut dyn Screen, &mut Context) -> R) -> R {
        self.run_deferred();
        act(self.screens.get_mut(self.cx.view), &mut self.cx)
    }

    fn run_deferred(&mut self) {
        while let Some(deferred) = self.cx.deferred.pop_front() {
            match deferred {
                // A double press asks twice, and opens one editor.
                Deferred::Open(overlay)
                    if is::<Editor>(&*overlay) && self.overlays.iter().any(|one| is::<Editor>(&**one)) => {}
                Deferred::Open(overlay) => self.overlays.push(overlay),
                Deferred::Perform(command) => self.perform(command),
                Deferred::Paste(text) => self.terminal_event(Event::Paste(text)),
                Deferred::Notify(notice) => self.notify(&notice),
                Deferred::Update(wanted, message) => self.deliver(wanted, message),
            }
        }
        let screen = self.screens.get(self.cx.view);
        self.cx.has_overlay = !self.overlays.is_empty();
        (self.cx.scope, self.cx.target) = (screen.scope(&self.cx), screen.target(&self.cx));
    }

    fn notify(&mut self, notice: &Notice) {
        match notice {
            Notice::DatabaseChanged => self.overlays.retain(|overlay| overlay.outlives_ids()),
            Notice::HostChanged => self.held.clear(),
            Notice::Shown { .. } => self.drawn.spots.clear(),
            Notice::EditorClosed => {
                self.overlays.retain(|one| !is::<Menu>(&**one) && !is::<Versions>(&**one))
            }
            _ => {}
        }
        self.overlays.iter_mut().for_each(|overlay| overlay.notify(notice, &mut self.cx));
        self.screens.iter_mut().for_each(|screen| screen.notify(notice, &mut self.cx));
        self.transcripts.notify(notice, &mut self.cx);
    }

    fn deliver(&mut self, wanted: TypeId, message: Message) {
        let is_wanted = |component: &dyn Any| component.type_id() == wanted;
        if let Some(place) = self.overlays.iter().rposition(|overlay| is_wanted(&**overlay)) {
            if message(&mut *self.overlays[place], &mut self.cx) == Flow::Close {
                self.overlays.remove(place);
            }
            return;
        }
        let others: [&mut dyn Any; 2] = [&mut self.transcripts, &mut self.attention];
        let mut all = self.screens.iter_mut().map(|screen| screen as &mut dyn Any).chain(others);
        if let Some(component) = all.find(|component| is_wanted(&**component)) {
            message(component, &mut self.cx);
        }
    }

    fn terminal_event(&mut self, event: Event) {
        let key = event.as_key_event().filter(|key| key.kind != KeyEventKind::Release);
        // While the host is offline, the key that connects again does not go to its pane.
        let reconnects = key.is_some_and(|key| self.redraws(key) && self.cx.host().is_offline());
        if self.cx.host().panes.is_arranging()
            && matches!(event, Event::Key(_) | Event::Paste(_) | Event::Mouse(_))
        {
            return self.held.push_back(event);
        }
        let clears_message =
            key.is_some() && (self.cx.toast.take(), self.attention.headline.take()) != (None, None);
        match event {
            _ if !reconnects
                && self.overlays.is_empty()
                && self.with_screen(|screen, cx| screen.intercept(&event, cx)) => {}
            _ if let Some(key) = key => self.press(key),
            Event::Paste(text) => self.paste(&text),
            Event::Mouse(mouse) => self.mouse(mouse),
            Event::FocusGained => self.attention.terminal_has_focus = true,
            Event::FocusLost => self.attention.terminal_has_focus = false,
            Event::Key(_) | Event::Resize(..) => {}
        }
        self.cx.is_unchanged &= !clears_message;
    }

    fn press(&mut self, mut key: KeyEvent) {
        key.modifiers.remove(KeyModifiers::META);
        // A plain terminal sends the same byte for both.
        let key = if key == KeyEvent::new(KeyCode::Char('['), KeyModifiers::CONTROL) {
            KeyCode::Esc.into()
        } else {
            key
        };
        match self.cx.bound(self.cx.scope, key) {
            command if self.redraws(key) && (command.is_none() || self.cx.has_overlay) => {
                self.perform(Command::Redraw)
            }
            _ if let Some(overlay) = self.overlays.last_mut() => {
                let flow = overlay.key(key, &mut self.cx);
                self.overlays.pop_if(|_| flow == Flow::Close);
            }
            command if self.cx.scope == Scope::Text => {
                conversation::composer::press(&mut self.cx, key, command)
            }
            Some(command) => self.perform(command),
            // The prefix leads to the panes. The key after it must not act here, where `s` would stop a session.
            None if self.cx.view != View::PANES && self.cx.bound(Scope::Terminal, key).is_some() => {
                self.cx.show(View::PANES);
                self.settle();
                self.terminal_event(Event::Key(key));
            }
            // An unbound key means that someone is typing and has not seen the card, so the card is disarmed.
            None => self.cx.selected.card_shown = None,
        }
    }

    /// Redrawing works while writing too, since it is also how to connect again.
    fn redraws(&self, key: KeyEvent) -> bool {
        let bound = [Scope::Anywhere, Scope::Text, Scope::Editor].map(|scope| self.cx.bound(scope, key));
        bound == [Some(Command::Redraw), None, None] && !Key::from(key).is_text()
    }

    fn perform(&mut self, command: Command) {
        match command.scope() {
            Scope::Prefix => drop(self.screens.get_mut(View::PANES).command(command, &mut self.cx)),
            _ if command == Command::Redraw => {
                self.cx.effects.push(Effect::Repaint);
                updates::reconnect(&mut self.cx);
            }
            own if own != Scope::Anywhere && own != self.with_screen(|screen, cx| screen.scope(cx)) => {
                self.cx.complain(format!("{command} acts elsewhere: see the help"))
            }
            _ if self.with_screen(|screen, cx| screen.command(command, cx)) => {}
            _ if let Some(by) = steps(command) => self.with_screen(|screen, cx| screen.step(by, cx)),
            _ if actions::perform(&mut self.cx, command) => {}
            _ if self.screens.has(View(command)) => self.cx.show(View(command)),
            Scope::Anywhere | Scope::List => actions::session::perform(&mut self.cx, command),
            // A screen's own command has found nothing to act on.
            _ => {}
        }
    }

    /// The field that has the keys.
    fn field(&mut self) -> Option<&mut Field> {
        match self.overlays.last_mut() {
            Some(overlay) => overlay.field(),
            None => (self.cx.scope == Scope::Text).then(|| &mut self.cx.composer().field),
        }
    }

    fn paste(&mut self, text: &str) {
        if self.overlays.last_mut().is_some_and(|overlay| overlay.paste(text)) {
            return;
        }
        match (self.field(), limits::check_prompt_size(text.len())) {
            (Some(field), Ok(())) => field.paste(text),
            (Some(_), Err(error)) => self.cx.complain(format!("Not pasted: {error}")),
            (None, _) => self.cx.say(format!(
                "Nothing takes a paste here. Press {} to write.",
                self.cx.key(Command::Message)
            )),
        }
    }

    /// Has the daemon complete what is typed, one request at a time.
    fn complete(&mut self) {
        if let Some((asked, result)) = self.completions.take()
            && let offers = accepted(&mut self.cx, result).unwrap_or_default()
            && let Some(field) = self.field()
        {
            field.offer(asked, offers);
        }
        if !self.completions.is_waiting()
            && !self.cx.host().is_offline()
            && let Some(wanted) = self.field().and_then(|field| field.wanted())
        {
            let call = call!(Request::Complete(wanted.clone()), Reply::Offers(offers) => offers);
            self.completions = call.fetch(&mut self.cx, wanted);
        }
    }

    /// A click selects and folds. It never answers a card.
    fn mouse(&mut self, mouse: MouseEvent) {
        let point = Position::new(mouse.column, mouse.row);
        let spot = self.drawn.spots.iter().rfind(|(area, _)| area.contains(point)).map(|(_, spot)| *spot);
        let notches = if mouse.kind == MouseEventKind::ScrollUp { -1 } else { 1 };
        let screen = self.screens.get_mut(self.cx.view);
        let cx = &mut self.cx;
        match (mouse.kind, self.overlays.last_mut()) {
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, Some(overlay)) => {
                overlay.wheel(spot, notches)
            }
            (
                MouseEventKind::Down(MouseButton::Left) | MouseEventKind::Drag(MouseButton::Left),
                Some(overlay),
            ) => overlay.point(mouse, spot),
            (MouseEventKind::ScrollUp | MouseEventKind::ScrollDown, None) => match spot {
                Some(
                    Spot::Session(..)
                    | Spot::Approval(..)
                    | Spot::Task(..)
                    | Spot::Schedule(..)
                    | Spot::Folded
                    | Spot::Row(_),
                ) => screen.step(notches, cx),
                Some(spot) => screen.scroll(spot, notches * WHEEL, cx),
                None => {}
            },
            (MouseEventKind::Down(MouseButton::Left), None) => match spot {
                Some(Spot::View(view)) => cx.show(view),
                Some(Spot::Host(host)) => choose_host(cx, host),
                Some(spot) => screen.click(spot, cx),
                None => {}
            },
            _ => {}
        }
    }

    /// How long until the screen must be drawn again without an input. None means not before the next input.
    pub fn next_change(&self) -> Option<Duration> {
        let cx = &self.cx;
        let online = cx.hosts.all.iter().filter(|host| !host.is_offline());
        let is_counting = online
            .flat_map(|host| host.board.sessions.values())
            .any(|one| one.state == SessionState::Running);
        let tick = is_counting.then(|| cx.now + SignedDuration::from_secs(1));
        let arming = cx.selected.card_shown.map(|(_, since)| since + ARMING).filter(|armed| *armed > cx.now);
        let overlays = self.overlays.iter().map(|overlay| overlay.due(cx));
        let sorting = selection::choosing_ends(cx).filter(|_| cx.hosts.outline.is_behind);
        let due = overlays.chain([tick, arming, sorting, self.screens.get(cx.view).due()]).flatten().min()?;
        Some(due.duration_since(cx.now).max(SignedDuration::ZERO).unsigned_abs())
    }

    /// Drawing does no I/O, and its cost depends only on what is visible.
    pub fn draw(&mut self, frame: &mut Frame, now: Timestamp) {
        (self.cx.now, self.cx.is_narrow) = (now, frame.area().width < NARROW);
        let cx = &self.cx;
        let is_covered = !self.overlays.is_empty();
        let mut canvas = Canvas { frame, cx, painter: &cx.painter, is_covered, drawn: Drawn::default() };
        let body = chrome::draw(&mut canvas, &mut self.screens);
        if let Some((top, below)) = self.overlays.split_last_mut() {
            if let Some(below) = below.last_mut().filter(|_| top.shows_below()) {
                below.draw(&mut canvas, body);
            }
            (canvas.is_covered, canvas.drawn) = (false, Drawn::default());
            top.draw(&mut canvas, body);
        }
        self.drawn = canvas.drawn;
        let shown = &mut self.cx.selected.card_shown;
        *shown = self.drawn.card.map(|card| shown.filter(|(id, _)| *id == card).unwrap_or((card, now)));
    }
}

fn is<O: Overlay>(overlay: &dyn Overlay) -> bool {
    (overlay as &dyn Any).is::<O>()
}
