//! What the app lends to its components: the hosts, the selection, the theme, and a sink for effects.

pub mod calls;
mod canvas;
mod component;
mod hints;
mod query;
pub mod requests;

use std::{
    any::{Any, TypeId},
    cell::RefCell,
    collections::{HashMap, VecDeque},
    path::{Path, PathBuf},
};

use crossterm::event::KeyEvent;
use jiff::Timestamp;

use self::requests::Requests;
use super::{
    external::ExternalCommand,
    hosts::{Board, Composer, Host, HostId, Hosts, Outline, SessionKey},
    terminal::Patch,
    widgets::{Field, Lines, Motion, Painter, Scroll, Transcript, paint::highlight::Job},
};
use crate::{
    config::{
        keys::{Command, Keymap, Scope},
        shorten_home,
        theme::{Role, Theme},
    },
    model::{Approval, ApprovalId, Environment, Login, ScheduleId, Session, SessionId, TaskId, text},
    protocol::{Diff, Envelope, Hit},
};

pub(super) use self::{
    canvas::{Canvas, Drawn, Hint, Spot, inside, popup_width, row, split_bottom, split_left, split_top},
    component::{Flow, Notice, Overlay, Screen, View, commands},
    hints::applicable_hints,
    query::Query,
    requests::{Call, Done, RequestKind, Subscription, accepted, call, quietly, show_refusal, take_reply},
};

/// What stays the same while the cockpit is open.
pub struct Settings {
    pub keymap: Keymap,
    pub opens_on_news: bool,
    pub themes: Vec<String>,
    /// The theme that the cockpit opens with.
    pub theme: String,
    /// The login on the machine on which the cockpit runs.
    pub own: Login,
    /// The local profiles whose agent has an interface of its own.
    pub interfaces: Vec<String>,
}

/// I/O for `cockpit/mod.rs` to carry out.
pub enum Effect {
    Send(HostId, Box<Envelope>),
    Highlight(Job),
    Copy(String),
    /// Rings the bell, and sends a desktop notification.
    Alert(String),
    Title(String),
    /// Switches to this theme, and saves the choice.
    LoadTheme(String),
    /// Runs Pilothouse with these arguments, for a command that no daemon carries out, and shows what it prints.
    Run(Vec<String>),
    LoadHosts,
    Repaint,
    Patch(Patch),
    AskColours,
    /// Gives the terminal to this command until it ends.
    RunInTerminal(ExternalCommand),
    Quit,
}

pub type Message = Box<dyn FnOnce(&mut dyn Any, &mut Context) -> Flow>;

/// Work for the app, which alone reaches the components. It is done once the component that asked has returned.
pub enum Deferred {
    Open(Box<dyn Overlay>),
    Perform(Command),
    Paste(String),
    Notify(Notice),
    Update(TypeId, Message),
}

/// The part of a conversation's screen that has the keys.
#[derive(Clone, Copy, PartialEq)]
pub enum Focus {
    List,
    Transcript,
    Card,
    Composer,
}

/// The card on screen, which keeps its place from one view to the next.
#[derive(Default)]
pub struct PaintedCard {
    pub scroll: Scroll,
    /// The approval, the width and the painter's revision for which the lines were painted.
    pub painted_for: Option<(ApprovalId, u16, u64)>,
    pub lines: Lines,
    pub said: Lines,
}

/// What is selected on the current host. It is reset when the host changes.
#[derive(Default)]
pub struct Selection {
    pub session: Option<SessionId>,
    pub approval: Option<ApprovalId>,
    pub task: Option<TaskId>,
    pub schedule: Option<ScheduleId>,
    /// A session that is selected as soon as the board has it; the reply that names it can come first.
    pub arriving: Option<SessionId>,
    /// The hit to which a transcript is to go, with the words that found it.
    pub hit: Option<(Hit, String)>,
    /// A preview of all that a session has changed, which several screens show.
    pub changes: Query<SessionId, Diff>,
    /// The search as it was left, for the next hit.
    pub search: Option<Box<dyn Overlay>>,
    /// The operator has asked for this host, so it stays even with nothing to select.
    pub is_host_chosen: bool,
    /// The card's painted lines, which drawing caches here.
    pub card: RefCell<PaintedCard>,
    /// The focused card, and since when it has been on screen undisturbed.
    pub card_shown: Option<(ApprovalId, Timestamp)>,
}

/// What the operator did last.
#[derive(Default)]
pub struct Recent {
    pub key_at: Option<Timestamp>,
    pub copied: String,
    pub agent: Option<String>,
    /// The operator has picked a session. Until then, the selected one is only the first of the list.
    pub has_chosen_session: bool,
    /// The task and images of a form that was left, which come back in the next one.
    pub form: Option<(Field, Vec<PathBuf>)>,
    /// The host that was current before the `:` line named another. It comes back unless the command leads somewhere.
    pub host: Option<HostId>,
    /// The operator was warned that quitting would lose something.
    pub is_warned: bool,
}

pub struct Context {
    pub settings: Settings,
    pub painter: Painter,
    /// The name of the theme in use.
    pub theme: String,
    pub now: Timestamp,
    pub hosts: Hosts,
    pub view: View,
    pub focus: Focus,
    pub selected: Selection,
    pub recent: Recent,
    /// The transcripts of the selected session and of the panes. Drawing fills their caches.
    pub transcripts: HashMap<SessionId, RefCell<Transcript>>,
    /// Where keys go when no overlay is open, as the screen last said.
    pub scope: Scope,
    /// The session that a command is about, as the screen last said.
    pub target: Option<SessionId>,
    pub has_overlay: bool,
    pub is_narrow: bool,
    /// A message that is shown until the next key.
    pub toast: Option<(Role, String)>,
    /// The last input needs no new frame.
    pub is_unchanged: bool,
    pub requests: Requests,
    pub effects: Vec<Effect>,
    pub deferred: VecDeque<Deferred>,
}

impl Context {
    /// The caller must add the host `current` before it uses the context.
    pub fn new(settings: Settings, theme: Theme, current: HostId, now: Timestamp) -> Self {
        Self {
            theme: settings.theme.clone(),
            settings,
            painter: Painter::new(theme),
            now,
            hosts: Hosts { all: Vec::new(), current, outline: Outline::default() },
            view: View::SESSIONS,
            focus: Focus::List,
            selected: Selection::default(),
            recent: Recent::default(),
            transcripts: HashMap::new(),
            scope: Scope::List,
            target: None,
            has_overlay: false,
            is_narrow: false,
            toast: None,
            is_unchanged: false,
            requests: Requests::default(),
            effects: Vec::new(),
            deferred: VecDeque::new(),
        }
    }

    pub fn host(&self) -> &Host {
        &self.hosts[self.hosts.current]
    }

    pub fn host_mut(&mut self) -> &mut Host {
        let current = self.hosts.current;
        &mut self.hosts[current]
    }

    pub fn board(&self) -> &Board {
        &self.host().board
    }

    pub fn composer(&mut self) -> &mut Composer {
        self.host_mut().composer.get_mut()
    }

    pub fn environment(&self) -> Environment {
        self.host().login.environment.clone()
    }

    pub fn home(&self) -> Option<&Path> {
        self.host().login.home()
    }

    /// A path of the current host, as it is shown.
    pub fn path(&self, path: &Path) -> String {
        shorten_home(path, self.home())
    }

    pub fn session(&self) -> Option<&Session> {
        self.board().sessions.get(&self.selected.session?)
    }

    pub fn target(&self) -> Option<&Session> {
        self.board().sessions.get(&self.target?)
    }

    /// The folder of the selected session, or else of the host's login.
    pub fn cwd(&self) -> &Path {
        self.session().map_or(&self.host().login.cwd, |session| &session.cwd)
    }

    pub fn selected_key(&self) -> Option<SessionKey> {
        self.selected.session.map(|id| (self.hosts.current, id))
    }

    /// Where a new session starts: in the project of the session that the operator has chosen, or else in the
    /// folder of the host's login. If that folder is the home, any selected session counts as chosen.
    pub fn start_folder(&self) -> &Path {
        let own = &self.host().login.cwd;
        let is_meant = self.recent.has_chosen_session || self.home() == Some(own);
        self.session()
            .map(Session::origin)
            .filter(|origin| is_meant && !own.starts_with(origin))
            .unwrap_or(own)
    }

    /// Whether the operator is reading the selected session, and not only passing over its row.
    pub fn is_session_open(&self) -> bool {
        matches!(self.view, View::REVIEW | View::COMPARE)
            || self.view == View::SESSIONS && self.focus != Focus::List
    }

    /// The selected session's transcript, with the painter that lays it out.
    pub fn transcript(&mut self) -> Option<(&mut Transcript, &Painter)> {
        Some((self.transcripts.get_mut(&self.selected.session?)?.get_mut(), &self.painter))
    }

    pub fn scroll_transcript(&mut self, motion: Motion) {
        if let Some((transcript, painter)) = self.transcript() {
            transcript.view(painter).go(motion);
        }
    }

    /// The approval whose card is on screen.
    pub fn card(&self) -> Option<&Approval> {
        let board = self.board();
        let session = self.selected.session;
        let chosen = self.selected.approval.and_then(|id| board.approvals.get(&id));
        match self.view {
            View::PANES if !self.host().panes.focused_content()?.is_conversation_of(session?) => None,
            View::SESSIONS | View::PANES => chosen
                .filter(|card| Some(card.session) == session)
                .or_else(|| board.approvals_of(session?).next()),
            View::APPROVALS => chosen.or_else(|| board.approvals.values().next()),
            _ => None,
        }
    }

    pub fn focused_card(&self) -> Option<&Approval> {
        self.card()
            .filter(|_| !self.has_overlay && (self.view == View::APPROVALS || self.focus == Focus::Card))
    }

    pub fn key(&self, command: Command) -> String {
        self.settings.keymap.label(command)
    }

    /// The keys for a command that lies behind the prefix.
    pub fn prefixed(&self, command: Command) -> String {
        format!("{} {}", self.key(Command::Prefix), self.key(command))
    }

    pub fn bound(&self, scope: Scope, key: KeyEvent) -> Option<Command> {
        self.settings.keymap.command(scope, key)
    }

    pub fn say(&mut self, text: impl Into<String>) {
        self.toast = Some((Role::Text, text.into()));
    }

    pub fn complain(&mut self, text: impl Into<String>) {
        self.toast = Some((Role::Error, text.into()));
    }

    pub fn copy(&mut self, text: &str) {
        self.say(format!("Sent {} to the terminal's clipboard", text::plural(text.lines().count(), "line")));
        text.clone_into(&mut self.recent.copied);
        self.effects.push(Effect::Copy(text.to_owned()));
    }

    pub fn show(&mut self, view: View) {
        // The host stays after the panes: a terminal selects no session, and the list's first may be another
        // host's.
        self.selected.is_host_chosen |= self.view == View::PANES;
        self.notify(Notice::Shown { from: self.view });
        (self.view, self.focus, self.recent.host) = (view, Focus::List, None);
    }

    pub fn show_session(&mut self, session: SessionId, focus: Focus) {
        self.show(View::SESSIONS);
        (self.selected.session, self.focus) = (Some(session), focus);
        self.recent.has_chosen_session = true;
        if self.session().is_some_and(|session| !self.board().passes_filter(session)) {
            self.hosts.all.iter_mut().for_each(|host| host.board.set_filter(""));
        }
    }

    pub fn open(&mut self, overlay: impl Overlay) {
        self.has_overlay = true;
        self.deferred.push_back(Deferred::Open(Box::new(overlay)));
    }

    pub fn notify(&mut self, notice: Notice) {
        self.deferred.push_back(Deferred::Notify(notice));
    }

    /// Has `change` run on the topmost component of its type, if there is one.
    pub fn update<C: Any, R: Into<Flow>>(&mut self, change: impl FnOnce(&mut C, &mut Self) -> R + 'static) {
        let message: Message = Box::new(|component, cx| {
            component.downcast_mut().map_or(Flow::Stay, |own| change(own, cx).into())
        });
        self.deferred.push_back(Deferred::Update(TypeId::of::<C>(), message));
    }
}
