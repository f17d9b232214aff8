//! The cockpit's state, and its update: an input and the time go in, effects come out.

mod attention;
mod away;
mod changes;
mod channels;
mod commands;
mod context;
mod editor;
mod history;
mod host;
mod hosts;
mod keys;
mod layers;
mod memory;
mod menu;
mod profiles;
mod queue;
mod replies;
mod saving;
mod standing;
mod terminals;
mod versions;
mod windows;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use crossterm::event::Event as TerminalEvent;
use jiff::{SignedDuration, Timestamp};

pub use self::host::{Fleet, Host, Outage};
use self::{away::Presence, replies::Purpose, saving::Afterwards};
use super::{
    audit::{Log, Rules},
    board,
    channels::Channels,
    field::{Field, Shape, Source},
    guest::Guest,
    layer::{Dialog, Intent, Layer, search::Search},
    link::{HostId, LinkEvent},
    memory::Memory,
    paint::{
        Painter,
        highlight::{Finished, Job},
    },
    profiles::Profiles,
    review::Changes,
    terminal::Patch,
    transcript::Transcript,
    view::Surface,
};
use crate::{
    config::{
        keys::{Keymap, Scope},
        theme::{Role, Theme},
    },
    model::{
        Approval, ApprovalId, Content, Login, Palette, ScheduleId, Seq, Session, SessionId, SessionState,
        TaskId,
    },
    protocol::{Envelope, Request, SessionOp, Submission, Target},
};

/// A card's keys act only once it has had the focus, on screen, for this long without another key.
pub const ARMING: SignedDuration = SignedDuration::from_millis(400);

/// What stays the same while the cockpit is open.
pub struct Setting {
    pub keymap: Keymap,
    pub opens_on_news: bool,
    pub themes: Vec<String>,
    /// Of the machine on which the cockpit runs.
    pub own: Login,
    /// Its profiles that have an interface of their own.
    pub interfaces: Vec<String>,
}

pub enum Input {
    Opened,
    Terminal(TerminalEvent),
    Link(HostId, LinkEvent),
    /// The answer to [`Effect::LoadHosts`].
    Hosts(anyhow::Result<Vec<(HostId, String)>>),
    Coloured(Finished),
    Theme(anyhow::Result<Box<Theme>>),
    /// A frame is on screen; drawing may have found that it needs something.
    Drawn,
    /// The command that had the terminal has ended; an editor, with its text.
    Returned(anyhow::Result<Option<String>>),
    /// The answer to [`Effect::AskColours`].
    Palette(Option<Palette>),
    Closing,
}

pub enum Effect {
    Send(HostId, Envelope),
    Highlight(Job),
    Copy(String),
    /// Rings, and notifies.
    Alert(String),
    Title(String),
    LoadTheme(String),
    LoadHosts,
    Repaint,
    Patch(Patch),
    AskColours,
    /// Gives the terminal to this command until it ends.
    Yield(Guest),
    Quit,
}

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Sessions,
    Review,
    Approvals,
    Log,
    Rules,
    Queue,
    Schedules,
    Away,
    Profiles,
    Panes,
    Memory,
    Channels,
}

impl View {
    /// The view under whose tab it lies.
    pub fn tab(self) -> Self {
        match self {
            Self::Log | Self::Rules => Self::Approvals,
            Self::Review | Self::Away => Self::Sessions,
            Self::Schedules => Self::Queue,
            own => own,
        }
    }
}

/// Within the sessions' view.
#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    List,
    Transcript,
    Card,
    Composer,
}

pub struct App {
    pub setting: Setting,
    pub painter: Painter,
    pub now: Timestamp,
    /// The one in front.
    pub host: Host,
    pub others: Vec<Host>,
    /// The operator has asked for that one, so it stays in front even with nothing to select.
    is_host_chosen: bool,
    /// The one that was in front before a command on the `:` line named another. It comes back unless that leads somewhere.
    line_origin: Option<HostId>,

    pub view: View,
    pub focus: Focus,
    pub session: Option<SessionId>,
    /// Just made, and selected as soon as the board has it; its reply can come first.
    arriving: Option<SessionId>,
    /// The hit to which that session's transcript is to go.
    jump: Option<(SessionId, Seq)>,
    /// It comes back as it was left, for the next hit.
    last_search: Option<Box<Search>>,
    /// No agent with a model is installed.
    pub lacks_agents: bool,
    pub approval: Option<ApprovalId>,
    pub task: Option<TaskId>,
    pub schedule: Option<ScheduleId>,
    pub presence: Presence,
    opened_at: Timestamp,
    pub transcript: Option<Transcript>,
    /// The session whose events the daemon is known to push.
    pub watched: Option<SessionId>,
    pub log: Log,
    pub rules: Rules,
    pub profiles: Profiles,
    pub memory: Memory,
    pub channels: Channels,
    /// The last input needs no new frame.
    pub is_unchanged: bool,
    /// Where the review was opened from.
    origin: View,
    pub changes: Changes,
    /// The review is side by side.
    pub is_split: bool,
    /// Leaving would lose something, and that has been said.
    is_warned: bool,
    pub layers: Vec<Layer>,
    /// The task and images of a form that was left come back in the next one.
    set_aside: Option<(Field, Vec<PathBuf>)>,
    last_agent: Option<String>,
    /// Shown until the next key.
    pub toast: Option<(Role, String)>,
    /// The focused card, and since when it has been on screen undisturbed.
    pub card_shown: Option<(ApprovalId, Timestamp)>,
    pub surface: Surface,
    /// Not all terminals say so.
    terminal_has_focus: bool,
    /// When the bell last rang.
    rang_at: Option<Timestamp>,
    /// News that stays in the title until the next key.
    headline: Option<String>,
    title: String,

    last_request: u64,
    effects: Vec<Effect>,
}

impl App {
    /// `hosts` has at least one.
    pub fn new(setting: Setting, theme: Theme, hosts: Vec<(HostId, String)>, now: Timestamp) -> Self {
        let (first, name) = hosts[0].clone();
        let mut app = Self {
            setting,
            painter: Painter::new(theme),
            now,
            host: Host::new(first, name),
            others: Vec::new(),
            is_host_chosen: false,
            line_origin: None,
            view: View::Sessions,
            focus: Focus::List,
            session: None,
            arriving: None,
            jump: None,
            last_search: None,
            lacks_agents: false,
            approval: None,
            task: None,
            schedule: None,
            presence: Presence::default(),
            opened_at: now,
            transcript: None,
            watched: None,
            log: Log::default(),
            rules: Rules::default(),
            profiles: Profiles::default(),
            memory: Memory::default(),
            channels: Channels::default(),
            is_unchanged: false,
            origin: View::Sessions,
            changes: Changes::default(),
            is_split: false,
            is_warned: false,
            layers: Vec::new(),
            set_aside: None,
            last_agent: None,
            toast: None,
            card_shown: None,
            surface: Surface::default(),
            terminal_has_focus: false,
            rang_at: None,
            headline: None,
            title: String::new(),
            last_request: 0,
            effects: Vec::new(),
        };
        app.watch_board(first);
        app.set_hosts(hosts);
        app
    }

    pub fn update(&mut self, input: Input, now: Timestamp) -> Vec<Effect> {
        (self.now, self.is_unchanged) = (now, false);
        match input {
            Input::Opened => {}
            Input::Terminal(event) => {
                if event.is_key_press() || event.as_mouse_event().is_some_and(|mouse| mouse.kind.is_down()) {
                    self.note_key();
                }
                self.terminal_event(event);
            }
            Input::Link(host, event) => self.link_event(host, event),
            Input::Hosts(Ok(all)) => {
                self.set_hosts(all);
                if self.layers.is_empty() {
                    self.open_hosts();
                }
            }
            Input::Hosts(Err(error)) => self.complain(format!("{error:#}")),
            Input::Coloured(finished) => {
                self.painter.highlights.insert(finished);
                self.painter.revision += 1;
            }
            Input::Theme(Ok(theme)) => {
                (self.painter.theme, self.painter.revision) = (*theme, self.painter.revision + 1)
            }
            Input::Theme(Err(error)) => self.complain(format!("{error:#}")),
            Input::Drawn => {
                self.effects.extend(self.painter.highlights.take_jobs().into_iter().map(Effect::Highlight));
                self.fetch_older();
                self.fetch_newer();
                if self.host.panes.escape.as_ref().is_some_and(|escape| escape.due() <= now) {
                    self.release_escape();
                }
            }
            Input::Returned(result) => {
                // The terminal got its own title back meanwhile.
                self.title.clear();
                self.profiles.forget();
                match result {
                    Ok(edited) => edited.iter().for_each(|text| self.take_edited(text)),
                    Err(error) => self.complain(format!("{error:#}")),
                }
            }
            Input::Palette(palette) => self.host.panes.palette = Some(palette),
            Input::Closing => {
                self.keep_draft(Afterwards::Stay);
                self.save_draft();
                self.take_leave();
            }
        }
        if self.is_loaded() && !self.is_unchanged {
            self.settle();
            while !self.host.panes.held.is_empty()
                && !self.awaits(|purpose| matches!(purpose, Purpose::Arranged))
            {
                let event = self.host.panes.held.remove(0);
                self.terminal_event(event);
                self.settle();
                self.is_unchanged = false;
            }
        }
        std::mem::take(&mut self.effects)
    }

    fn settle(&mut self) {
        self.keep_selections_valid();
        self.follow_selection();
        self.retitle();
    }

    pub fn is_loaded(&self) -> bool {
        self.host.is_loaded || self.others.iter().any(|host| host.is_loaded)
    }

    /// How long the screen stays right by itself. None means until the next input.
    pub fn next_change(&self) -> Option<Duration> {
        let arming = self
            .card_shown
            .map(|(_, since)| ARMING - self.now.duration_since(since))
            .filter(|left| left.is_positive());
        let counts =
            self.fleet().hosts().into_iter().filter(|host| !host.is_offline()).any(|host| {
                host.board.sessions.values().any(|session| session.state == SessionState::Running)
            });
        let escape = self
            .host
            .panes
            .escape
            .as_ref()
            .map(|escape| escape.due().duration_since(self.now).max(SignedDuration::ZERO));
        let shown = escape.or(arming).or(counts.then_some(SignedDuration::from_secs(1)));
        shown.map(SignedDuration::unsigned_abs).into_iter().chain(self.draft_wait()).min()
    }

    pub fn selected(&self) -> Option<&Session> {
        self.host.board.sessions.get(&self.session?)
    }

    /// That of the selected session, or else of the host's login.
    fn cwd(&self) -> &Path {
        self.selected().map_or(&self.host.login.cwd, |session| &session.cwd)
    }

    /// The session that a command is about.
    pub fn target(&self) -> Option<&Session> {
        self.host.board.sessions.get(&match self.view {
            View::Sessions | View::Review | View::Panes => self.session?,
            View::Approvals => self.card()?.session,
            View::Log => self.log.selected()?.session,
            View::Rules | View::Profiles | View::Memory | View::Schedules | View::Channels => return None,
            View::Queue => self.host.board.tasks.get(self.task?)?.session,
            View::Away => self.news_item()?.session?,
        })
    }

    /// The approval whose card is on screen.
    pub fn card(&self) -> Option<&Approval> {
        let chosen = self.approval.and_then(|id| self.host.board.approvals.get(&id));
        match self.view {
            View::Panes if !self.host.panes.focus()?.1.is_talk_of(self.session?) => None,
            View::Sessions | View::Panes => chosen
                .filter(|approval| Some(approval.session) == self.session)
                .or_else(|| self.host.board.approvals_of(self.session?).next()),
            View::Approvals => chosen.or_else(|| self.host.board.approvals.values().next()),
            View::Review
            | View::Log
            | View::Rules
            | View::Queue
            | View::Schedules
            | View::Away
            | View::Profiles
            | View::Memory
            | View::Channels => None,
        }
    }

    pub fn focused_card(&self) -> Option<&Approval> {
        self.card().filter(|_| self.layers.is_empty() && self.scope() == Scope::Card)
    }

    pub fn is_armed(&self) -> bool {
        let ripe = |(id, since)| {
            self.focused_card().is_some_and(|card| card.id == id) && self.now.duration_since(since) >= ARMING
        };
        self.card_shown.is_some_and(ripe)
    }

    /// Where keys go when no layer is open.
    pub fn scope(&self) -> Scope {
        match (self.view, self.focus) {
            (View::Approvals, _) | (View::Sessions | View::Panes, Focus::Card) => Scope::Card,
            (View::Panes, focus) => match self.host.panes.focus() {
                None => Scope::Anywhere,
                Some((_, Content::Team { .. })) => Scope::Team,
                Some((_, Content::Session { .. })) if focus == Focus::Composer => Scope::Text,
                Some((_, Content::Session { .. })) => Scope::Transcript,
                Some((pane, _)) if self.host.panes.copying == Some(pane) => Scope::History,
                Some(_) => Scope::Terminal,
            },
            (View::Review, _) => Scope::Review,
            (View::Log, _) => Scope::Log,
            (View::Rules, _) => Scope::Rules,
            (View::Profiles, _) => Scope::Profiles,
            (View::Channels, _) => Scope::Channels,
            (View::Memory, _) => Scope::Memory,
            (View::Queue, _) => Scope::Queue,
            (View::Schedules, _) => Scope::Schedules,
            (View::Away, _) => Scope::Away,
            (View::Sessions, Focus::List) => Scope::List,
            (View::Sessions, Focus::Transcript) => Scope::Transcript,
            (View::Sessions, Focus::Composer) => Scope::Text,
        }
    }

    fn field(&mut self) -> Option<&mut Field> {
        let composing = self.scope() == Scope::Text;
        match self.layers.last_mut() {
            Some(layer) => layer.field(),
            None => composing.then_some(&mut self.host.composer.field),
        }
    }

    fn keep_selections_valid(&mut self) {
        if let Some(session) = self.arriving.take_if(|session| self.host.board.sessions.contains_key(session))
        {
            self.set_filter("");
            (self.view, self.session, self.line_origin) = (View::Sessions, Some(session), None);
            self.focus = if self.surface.is_narrow { Focus::Transcript } else { Focus::List };
        }
        if self.view == View::Panes {
            self.follow_focus();
        }
        if self.selected().is_none() && self.view != View::Panes && self.scope() == Scope::Text {
            // The keys that follow are text, and must not act on another session.
            let field =
                Field::new(Shape::ManyLines, Source::Nothing).holding(&self.host.composer.take().text);
            let intro = "It was removed or archived elsewhere. Confirm to copy what you wrote.";
            self.layers.push(Dialog::layer("The session is gone", intro, field, Intent::Copy));
        }
        self.find_selection();
        if let Some(card) = self.card() {
            (self.approval, self.session) = (Some(card.id), Some(card.session));
        }
        if self.selected().is_none() && self.view != View::Panes {
            if self.view == View::Review {
                self.view = View::Sessions;
            }
            self.session = board::step(self.host.board.session_order(), None, 0);
            self.focus = Focus::List;
        }
        if self.view == View::Queue && self.task.is_none_or(|id| self.host.board.tasks.get(id).is_none()) {
            self.task = self.host.board.tasks.iter().next().map(|task| task.id);
        }
        if self.view == View::Schedules && self.selected_schedule().is_none() {
            self.schedule = self.host.board.schedules.keys().next().copied();
        }
        if self.view == View::Sessions && self.focus == Focus::Card && self.card().is_none() {
            self.focus = Focus::List;
        }
        let focused = self.focused_card().map(|card| card.id);
        self.card_shown.take_if(|(id, _)| Some(*id) != focused);
    }

    /// One request of each kind is out at a time, so a held key costs no more than a single press.
    fn follow_selection(&mut self) {
        if self.host.composer.session() != self.session {
            self.save_draft();
            self.host.composer.switch(self.session.and_then(|id| self.host.board.sessions.get(&id)));
            let known = self.session.and_then(|session| self.host.panes.transcripts.remove(&session));
            let new = known.or_else(|| {
                self.selected().map(|session| Transcript::new(session.id, session.workspace.clone()))
            });
            let old = std::mem::replace(&mut self.transcript, new)
                .filter(|old| self.host.panes.followed.contains(&old.session));
            self.host.panes.transcripts.extend(old.map(|old| (old.session, old)));
            self.watched = None;
        }
        self.fetch_changes();
        if self.host.is_offline() {
            return;
        }
        self.fetch_hits();
        self.fetch_hit();
        self.stream_decisions(self.view == View::Log);
        self.fetch_standing();
        self.fetch_profiles();
        self.fetch_memory();
        self.fetch_channels();
        self.fetch_versions();
        self.fetch_context();
        self.follow_editor();
        self.open_correction();
        self.watch_panes();
        let shows_events = match self.view {
            View::Sessions | View::Approvals => self.session.is_some(),
            _ => !self.host.panes.followed.is_empty(),
        };
        if self.host.is_remote() && !shows_events {
            self.stop_events();
        } else if self.view == View::Panes {
            self.watched = self.session.filter(|session| self.host.panes.followed.contains(session));
        } else if let Some(session) = self.session
            && self.watched != self.session
            && !self.awaits(|purpose| matches!(purpose, Purpose::Transcript(_)))
        {
            self.ask(Request::WatchEvents(Some(session.into())), Purpose::Transcript(session));
        }
        if !self.awaits(|purpose| matches!(purpose, Purpose::Offers(_)))
            && let Some(wanted) = self.field().and_then(|field| field.wanted())
        {
            self.ask(Request::Complete(wanted.clone()), Purpose::Offers(wanted));
        }
    }

    fn fetch_older(&mut self) {
        if !self.host.is_offline()
            && !self.awaits(|purpose| matches!(purpose, Purpose::Older(..)))
            && let Some(transcript) = self
                .transcript
                .as_mut()
                .filter(|_| matches!(self.view, View::Sessions | View::Approvals | View::Panes))
            && let Some(before) = transcript.older
            && transcript.view(&self.painter).nears_start()
        {
            let session = transcript.session;
            self.ask(Request::History { session, before }, Purpose::Older(session, before));
        }
    }

    fn save_draft(&mut self) {
        if let Some((session, text)) =
            self.host.composer.unsaved().filter(|(session, _)| self.host.board.sessions.contains_key(session))
        {
            self.store_draft(self.host.id, session, text);
        }
    }

    fn store_draft(&mut self, host: HostId, session: SessionId, text: String) {
        self.ask_of(
            host,
            Request::Session(session.into(), SessionOp::SaveDraft(text)),
            Purpose::Draft(session),
        );
    }

    fn submission(&self, target: Target, text: Option<String>, images: Vec<PathBuf>) -> Request {
        let (images, environment) =
            (images.into_iter().map(Into::into).collect(), self.host.login.environment.clone());
        Request::Submit(Submission { target, text, images, terms: Box::default(), environment })
    }

    fn awaits(&self, is_it: impl FnMut(&Purpose) -> bool) -> bool {
        self.host.awaited.values().any(is_it)
    }

    fn ask(&mut self, request: Request, purpose: Purpose) -> u64 {
        self.host.streams_events |= matches!(purpose, Purpose::Transcript(_) | Purpose::Transcripts);
        self.ask_of(self.host.id, request, purpose)
    }

    fn say(&mut self, text: impl Into<String>) {
        self.toast = Some((Role::Text, text.into()));
    }

    fn complain(&mut self, text: impl Into<String>) {
        self.toast = Some((Role::Error, text.into()));
    }
}
