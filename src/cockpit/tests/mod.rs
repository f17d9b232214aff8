//! The cockpit on a screen in memory, with the test in the daemon's place. Tests read "before, keys, after".

mod behaviour;
mod board;
mod context;
mod editor;
mod form;
mod help;
mod history;
mod hosts;
mod landing;
mod line;
mod memory;
mod panes;
mod pickers;
mod profiles;
mod review;
mod scene;
mod screens;
mod standing;
mod unattended;

use crossterm::event::{Event as TerminalEvent, KeyCode, KeyEvent, KeyModifiers, MouseEvent, MouseEventKind};
use jiff::{SignedDuration, Timestamp};
use ratatui::{Terminal, backend::TestBackend};
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{
    app::{App, Input},
    context::{Effect, Settings},
    external::ExternalCommand,
    hosts::{ConnectionEvent, HostId, Recovery},
    widgets::paint::plain_painter,
};
use crate::{
    config::{hosts::LOCAL, tests::load},
    model::{ChangedFile, Decision, Environment, Event, Login, Seq, SessionId, Unfinished},
    protocol::{
        Arrival, Away, AwayOp, ChangeOp, ChangeRequest, Envelope, Frame, Hello, LandOp, LandRequest, Listing,
        Page, PolicyOp, ProfileList, ProfileLook, ProfileOp, ProfileRequest, Reply, Request, Rulebook,
        SessionOp, TerminalOp, Transcript, Update,
    },
};

/// Events in a page of history.
const PAGE: usize = 60;

struct Cockpit {
    app: App,
    terminal: Terminal<TestBackend>,
    now: Timestamp,
    board: Vec<Update>,
    events: Vec<Event>,
    /// Those that the test has not looked at; watching and paging are answered unseen.
    requests: Vec<Envelope>,
    /// Those for other hosts, of which none is answered unseen.
    abroad: Vec<(HostId, Envelope)>,
    /// Pages of events are left to the test too.
    holds_pages: bool,
    drafts: Vec<(String, String)>,
    copied: Vec<String>,
    alerts: Vec<String>,
    title: String,
    rules: Rulebook,
    /// In the place of the scene's.
    profiles: Option<ProfileList>,
    /// How to get the one agent, if it is not installed.
    missing: Option<&'static str>,
    away: Away,
    /// When the daemon was told that the operator is here.
    seen: Vec<Timestamp>,
    memory: memory::Stored,
    changed: Vec<ChangedFile>,
    yielded: Vec<Vec<std::ffi::OsString>>,
    /// Newest first.
    decisions: Vec<Decision>,
}

fn start() -> Timestamp {
    "2030-01-01T09:00:00Z".parse().unwrap()
}

const HERE: HostId = HostId(0);

fn login() -> Login {
    Login {
        cwd: "/home/me/shop".into(),
        environment: Environment([("HOME".into(), "/home/me".into())].into()),
    }
}

fn arrival(store: &str) -> Box<Arrival> {
    let hello = Hello { version: String::new(), protocol: 0, store: store.into(), attachment: None };
    Box::new(Arrival { hello, pid: 0, login: login(), interfaces: vec!["claude".into()] })
}

fn connected(host: HostId) -> Input {
    Input::Connection(host, ConnectionEvent::Connected(arrival("first")))
}

impl Cockpit {
    fn open(size: (u16, u16), config: &str, board: Vec<Update>, events: Vec<Event>) -> Self {
        let setting = Settings {
            keymap: load(config).unwrap().keymap,
            opens_on_news: load(config).unwrap().attention.away,
            themes: vec!["dark".into(), "light".into()],
            theme: load(config).unwrap().theme,
            own: login(),
            interfaces: vec!["claude".into()],
        };
        let now = start() + SignedDuration::from_secs(132);
        let (app, terminal) = (
            App::new(setting, plain_painter().theme, vec![(HERE, LOCAL.into())], now),
            Terminal::new(TestBackend::new(size.0, size.1)).unwrap(),
        );
        let mut cockpit = Self {
            app,
            terminal,
            now,
            board,
            events,
            requests: Vec::new(),
            abroad: Vec::new(),
            holds_pages: false,
            drafts: Vec::new(),
            copied: Vec::new(),
            alerts: Vec::new(),
            title: String::new(),
            rules: Rulebook::default(),
            profiles: None,
            missing: None,
            away: Away::default(),
            seen: Vec::new(),
            memory: memory::Stored::default(),
            changed: review::files(),
            yielded: Vec::new(),
            decisions: Vec::new(),
        };
        cockpit.input(connected(HERE));
        cockpit
    }

    /// The scene of several sessions at work.
    fn busy(size: (u16, u16)) -> Self {
        let cockpit = Self::open(size, "", scene::board(), scene::events());
        Self { rules: scene::rules(), decisions: scene::decisions(), ..cockpit }
    }

    fn input(&mut self, input: Input) {
        self.feed(input);
        self.terminal.draw(|frame| self.app.draw(frame, self.now)).unwrap();
        self.feed(Input::Drawn);
    }

    fn feed(&mut self, input: Input) {
        for effect in self.app.update(input, self.now) {
            match effect {
                Effect::Send(HERE, envelope) => self.serve(*envelope),
                Effect::Send(host, envelope) => self.abroad.push((host, *envelope)),
                Effect::Copy(text) => self.copied.push(text),
                Effect::Alert(text) => self.alerts.push(text),
                Effect::Title(text) => self.title = text,
                Effect::RunInTerminal(
                    ExternalCommand::Command(words) | ExternalCommand::Editor { words, .. },
                ) => self.yielded.push(words),
                Effect::LoadTheme(name) => self.feed(Input::Theme(name, Ok(plain_painter().theme.into()))),
                Effect::Highlight(_)
                | Effect::LoadHosts
                | Effect::Run(_)
                | Effect::Repaint
                | Effect::Patch(_)
                | Effect::AskColours
                | Effect::Quit => {}
            }
        }
    }

    fn serve(&mut self, envelope: Envelope) {
        let reply = match &envelope.request {
            Request::History { .. } | Request::List { listing: Listing::Events(_), .. }
                if self.holds_pages =>
            {
                return self.requests.push(envelope);
            }
            Request::WatchBoard => {
                self.board.clone().into_iter().for_each(|update| {
                    self.feed(Input::Connection(HERE, ConnectionEvent::Frame(Frame::Push(update))))
                });
                Reply::Watching
            }
            Request::WatchEvents(Some(session)) => {
                let draft =
                    self.drafts.iter().rfind(|(of, _)| *of == session.0).map(|(_, text)| text.clone());
                let session = session.0.parse().unwrap();
                Reply::Transcript(Transcript {
                    session,
                    events: self.page(session, Seq(i64::MAX)),
                    unfinished: Unfinished::default(),
                    draft: draft.unwrap_or_default(),
                })
            }
            Request::Policy(PolicyOp::List { .. }) => Reply::Rules(self.rules.clone()),
            Request::List { listing: Listing::LatestDecisions, after } => {
                let older = self.decisions.iter().filter(|one| *after == 0 || one.seq.0 < *after);
                let items: Vec<_> = older.take(3 * PAGE).cloned().collect();
                Reply::Decisions(Page { next: items.get(3 * PAGE - 1).map(|last| last.seq.0), items })
            }
            Request::Profile(ProfileRequest { op: ProfileOp::Look(ProfileLook::List), .. })
                if let Some(list) = self.profiles.clone() =>
            {
                Reply::Profiles(list)
            }
            Request::Profile(ProfileRequest { op: ProfileOp::Look(look), .. })
                if let Some(reply) = scene::profiles(look) =>
            {
                reply
            }
            Request::Changes(ChangeRequest { op: ChangeOp::Diff { extent, hunks, .. }, .. }) => {
                Reply::Diff(review::diff(&self.changed, *extent, hunks).into())
            }
            Request::Land(LandRequest { op: LandOp::Preview(_), .. }) => {
                Reply::LandingPlan(landing::plan().into())
            }
            Request::Memory(request) if let Some(reply) = self.memory.answer(&request.op) => reply,
            Request::WatchSessions(sessions) => {
                let transcript = |&session: &SessionId| Transcript {
                    session,
                    events: self.page(session, Seq(i64::MAX)),
                    unfinished: Unfinished::default(),
                    draft: String::new(),
                };
                Reply::Transcripts(sessions.iter().map(transcript).collect())
            }
            Request::Terminal(TerminalOp::Watch { .. }) | Request::WatchDecisions(_) => Reply::Watching,
            Request::List { listing: Listing::Events(_), after } => {
                let items: Vec<_> =
                    self.events.iter().filter(|event| event.seq.0 > *after).take(PAGE).cloned().collect();
                Reply::Events(Page { next: items.get(PAGE - 1).map(|last| last.seq.0), items })
            }
            Request::Inspect { cwd, .. } if self.app.overlays.is_empty() && self.board.is_empty() => {
                let claude = json!({"name": "claude", "agent": "claude", "title": "Claude Code", "scripted": false, "trust": "trusted", "missing": self.missing});
                Reply::Folder(
                    serde_json::from_value(
                        json!({"workspace": cwd, "is_repository": true, "agents": [claude]}),
                    )
                    .unwrap(),
                )
            }
            Request::Away(AwayOp::Report { .. }) => Reply::Away(Box::new(self.away.clone())),
            Request::Away(AwayOp::Seen) => {
                self.seen.push(self.now);
                Reply::done("")
            }
            Request::History { session, before } => Reply::Events(self.page(*session, *before)),
            Request::Session(session, SessionOp::SaveDraft(text)) => {
                self.drafts.push((session.0.clone(), text.clone()));
                Reply::done("")
            }
            _ => return self.requests.push(envelope),
        };
        self.input(Input::Connection(
            HERE,
            ConnectionEvent::Frame(Frame::Reply { id: envelope.id, result: Ok(reply) }),
        ));
    }

    fn page(&self, session: SessionId, before: Seq) -> Page<Event> {
        let mut older: Vec<_> = self
            .events
            .iter()
            .filter(|event| event.session == session && event.seq < before)
            .cloned()
            .collect();
        let items = older.split_off(older.len().saturating_sub(PAGE));
        Page { next: (!older.is_empty()).then(|| items[0].seq.0), items }
    }

    /// Answers the oldest open request, and gives it.
    #[track_caller]
    fn reply(&mut self, result: Result<Reply, &str>) -> Request {
        assert!(!self.requests.is_empty(), "nothing was asked:\n{}", self.screen());
        let Envelope { id, request, .. } = self.requests.remove(0);
        self.input(Input::Connection(
            HERE,
            ConnectionEvent::Frame(Frame::Reply { id, result: result.map_err(Into::into) }),
        ));
        request
    }

    #[track_caller]
    fn agree(&mut self) -> Request {
        self.reply(Ok(Reply::Done("Done".into())))
    }

    fn push(&mut self, update: Update) {
        self.input(Input::Connection(HERE, ConnectionEvent::Frame(Frame::Push(update))));
    }

    /// Something new happens in the first session.
    fn happen(&mut self, body: Value) {
        let event = scene::event(self.events.len() + 1, body);
        self.events.push(event.clone());
        self.push(Update::Event(event.into()));
    }

    fn key(&mut self, key: KeyEvent) {
        self.input(Input::Terminal(TerminalEvent::Key(key)));
    }

    /// Keys by name, with spaces between them.
    fn press(&mut self, keys: &str) {
        for name in keys.split(' ') {
            match name.as_bytes() {
                [single] => self.write(&char::from(*single).to_string()),
                _ => self.key(crokey::parse(name).unwrap().into()),
            }
        }
    }

    fn write(&mut self, text: &str) {
        text.chars().for_each(|c| self.key(KeyCode::Char(c).into()));
    }

    fn paste(&mut self, text: &str) {
        self.input(Input::Terminal(TerminalEvent::Paste(text.to_owned())));
    }

    /// Uses the mouse on the first row that shows `text`.
    fn point_at(&mut self, text: &str, kind: MouseEventKind) {
        let screen = self.screen();
        let (row, column) = (0..)
            .zip(screen.lines())
            .find_map(|(row, line)| Some((row, line[..line.find(text)?].width() as u16)))
            .unwrap();
        self.input(Input::Terminal(TerminalEvent::Mouse(MouseEvent {
            kind,
            column,
            row,
            modifiers: KeyModifiers::NONE,
        })));
    }

    fn pause(&mut self) {
        self.now += SignedDuration::from_millis(500);
        self.input(Input::Drawn);
    }

    fn resize(&mut self, width: u16, height: u16) {
        self.terminal.backend_mut().resize(width, height);
        self.input(Input::Terminal(TerminalEvent::Resize(width, height)));
    }

    fn screen(&self) -> String {
        let buffer = self.terminal.backend().buffer();
        let row = |y| {
            let mut line = String::new();
            while let Some(cell) = buffer.cell((line.width() as u16, y)) {
                line.push_str(cell.symbol());
            }
            line.trim_end().to_owned()
        };
        (0..buffer.area.height).map(row).collect::<Vec<_>>().join("\n")
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        assert!(self.screen().contains(text), "{text:?} is not on the screen:\n{}", self.screen());
    }

    #[track_caller]
    fn lacks(&self, text: &str) {
        assert!(!self.screen().contains(text), "{text:?} is on the screen:\n{}", self.screen());
    }
}

fn message(text: &str) -> Value {
    json!({"type": "message", "text": text})
}
