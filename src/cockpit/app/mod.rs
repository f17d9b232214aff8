//! The cockpit's state, and its update: an input and the time go in, effects come out.

mod approvals;
mod archive;
mod attention;
mod away;
mod changes;
mod channels;
mod commands;
mod composer;
mod context;
mod dialogs;
mod editor;
mod fleet;
mod form;
mod handover;
mod history;
mod host;
mod hosts;
mod keys;
mod layers;
mod line;
mod memory;
mod menu;
mod profiles;
mod queue;
mod replies;
mod requests;
mod saving;
mod search;
mod selection;
mod standing;
mod teams;
mod temporary;
mod terminals;
mod versions;
mod windows;

use std::{path::PathBuf, time::Duration};

use crossterm::event::Event as TerminalEvent;
use jiff::{SignedDuration, Timestamp};

use self::{approvals::ARMING, away::Presence, replies::Purpose, saving::Afterwards};
pub use self::{
    fleet::Fleet,
    host::{Host, Outage},
};
use super::{
    audit::{Log, Rules},
    channels::Channels,
    field::Field,
    guest::Guest,
    layer::{Layer, search::Search},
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
        keys::Keymap,
        theme::{Role, Theme},
    },
    model::{ApprovalId, Login, Palette, ScheduleId, Seq, SessionId, SessionState, TaskId},
    protocol::Envelope,
};

/// What stays the same while the cockpit is open.
pub struct Setting {
    pub keymap: Keymap,
    pub opens_on_news: bool,
    pub themes: Vec<String>,
    /// The one that the cockpit opens with.
    pub theme: String,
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
    /// The answer to [`Effect::LoadTheme`].
    Theme(String, anyhow::Result<Box<Theme>>),
    /// A frame is on screen; drawing may have found that it needs something.
    Drawn,
    /// The command that had the terminal has ended; an editor, with its text.
    Returned(anyhow::Result<Option<String>>),
    /// The answer to [`Effect::AskColours`].
    Palette(Option<Palette>),
    Closing,
}

pub enum Effect {
    Send(HostId, Box<Envelope>),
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
    /// The name of the painter's.
    theme: String,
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
    /// What follows a hit in that session is not asked for again until the next key.
    refused_gap: Option<SessionId>,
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
            theme: setting.theme.clone(),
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
            refused_gap: None,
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
                    self.refused_gap = None;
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
            Input::Theme(name, Ok(theme)) => {
                if name != self.setting.theme {
                    self.say(format!("To keep it, put `theme = {name:?}` at the top of config.toml."));
                }
                (self.theme, self.painter.theme) = (name, *theme);
                self.painter.revision += 1;
            }
            Input::Theme(_, Err(error)) => self.complain(format!("{error:#}")),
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

    fn say(&mut self, text: impl Into<String>) {
        self.toast = Some((Role::Text, text.into()));
    }

    fn complain(&mut self, text: impl Into<String>) {
        self.toast = Some((Role::Error, text.into()));
    }
}
