//! Searching and jumping to a hit, switching and forking, usage, importing, and the demo.

use jiff::tz::TimeZone;

use super::{App, Effect, Focus, View, replies::Purpose};
use crate::{
    cockpit::{
        field::{Field, Shape, Source},
        guest::Guest,
        layer::{Dialog, Intent, Layer, Reader},
    },
    command::{history, report},
    config::keys::Command,
    model::{Offer, Seq, Session, SessionId},
    protocol::{
        Folder, Heir, HistoryOp, Hit, ImportProgress, ImportStage, Listing, Reply, Request, SessionOp,
        Succession,
    },
    sandbox::OWN_BINARY,
};

const MOST_HITS: u32 = 100;

impl App {
    pub(super) fn on_history(&mut self, command: Command) {
        match command {
            Command::Search => self.layers.push(Layer::Search(self.last_search.take().unwrap_or_default())),
            Command::Usage => match history::usage(history::USUAL_DAYS, self.now, TimeZone::system()) {
                Ok(op) => self.tell(Request::Past(op)),
                Err(error) => self.complain(error.to_string()),
            },
            Command::ImportSessions => self.tell(Request::Past(HistoryOp::Import {
                profile: None,
                environment: self.host.login.environment.clone(),
            })),
            _ if self.host.board.sessions.is_empty() => {
                self.effects.push(Effect::Yield(Guest::Command(vec![OWN_BINARY.into(), "demo".into()])))
            }
            _ => self.say("Run `pilothouse demo` in a shell."),
        }
    }

    /// One search is out at a time, so typing fast costs no more than typing slowly.
    pub(super) fn fetch_hits(&mut self) {
        let is_out = self.awaits(|purpose| matches!(purpose, Purpose::Search(_)));
        let Some(Layer::Search(search)) = self.layers.last_mut().filter(|_| !is_out) else { return };
        match search.query() {
            query if query == search.answered => {}
            query if query.is_empty() => search.take(query, Ok(Default::default())),
            query => {
                let op = HistoryOp::Search { query: query.clone(), session: None, limit: MOST_HITS };
                self.ask(Request::Past(op), Purpose::Search(query));
            }
        }
    }

    pub(super) fn take_hits(&mut self, query: String, result: Result<Reply, String>) {
        if let Some(Layer::Search(search)) = self.layers.last_mut() {
            search.take(
                query,
                result.map(|reply| if let Reply::Found(found) = reply { found } else { Default::default() }),
            );
        }
    }

    pub(super) fn go_to_hit(&mut self) {
        let Some(Layer::Search(search)) = self.layers.last() else { return };
        let Some(&Hit { session, seq, .. }) =
            search.found.as_ref().ok().and_then(|found| found.hits.get(search.chosen))
        else {
            return;
        };
        if let Some(Layer::Search(search)) = self.layers.pop() {
            self.last_search = Some(search);
        }
        if !self.host.board.sessions.contains_key(&session) {
            self.tell(Request::Session(session.into(), SessionOp::Archive(false)));
        }
        self.show(View::Sessions);
        (self.arriving, self.jump) = (Some(session), Some((session, seq)));
    }

    /// Once its transcript is there, it is replaced with the part that ends at the hit.
    pub(super) fn fetch_hit(&mut self) {
        if let Some((session, seq)) = self.jump.take_if(|(session, _)| self.watched == Some(*session)) {
            self.focus = Focus::Transcript;
            self.ask(Request::History { session, before: Seq(seq.0 + 1) }, Purpose::Hit(session, seq));
        }
    }

    /// Fills in what lies between a hit and the end as the view comes near it, or skips to the end.
    pub(super) fn fetch_newer(&mut self) {
        let is_out = self.host.is_offline()
            || self.awaits(|purpose| matches!(purpose, Purpose::Newer(..) | Purpose::Transcript(_)));
        let Some(transcript) = self.transcript.as_mut().filter(|_| !is_out) else { return };
        let (session, Some(after)) = (transcript.session, transcript.newer) else { return };
        if transcript.is_following() {
            self.ask(Request::WatchEvents(Some(session.into())), Purpose::Transcript(session));
        } else if transcript.view(&self.painter).nears_end() {
            self.ask(
                Request::List { listing: Listing::Events(Some(session.into())), after: after.0 },
                Purpose::Newer(session, after),
            );
        }
    }

    pub(super) fn begin_succession(&mut self, session: &Session, heir: Heir) {
        let wish = Succession {
            session: session.id.into(),
            heir,
            profile: None,
            model: None,
            sandbox: None,
            handover: None,
            environment: self.host.login.environment.clone(),
        };
        self.ask(self.inspection(session.cwd.clone()), Purpose::Successors(session.id, Box::new(wish)));
    }

    pub(super) fn choose_successor(&mut self, session: SessionId, wish: Box<Succession>, mut folder: Folder) {
        let Some(Session { name, profile, .. }) = self.host.board.sessions.get(&session) else { return };
        let is_fork = wish.heir != Heir::SameSession;
        folder.agents.sort_by_key(|agent| (agent.name == *profile) != is_fork);
        let installed = folder.agents.iter().filter(|agent| agent.missing.is_none());
        let offers = installed.map(|agent| {
            Offer::new(&agent.name, if agent.name == *profile { "as now" } else { &agent.title })
        });
        let (title, intro) = match is_fork {
            true => (format!("Fork {name} with"), "A new session gets a hand-over, which you see next."),
            false => (
                format!("Switch {name} to"),
                "A turn that runs is stopped. The agent gets a hand-over, which you see next.",
            ),
        };
        let field = Field::new(Shape::OneLine, Source::Choices(offers.collect()));
        self.layers.push(Dialog::layer(title, intro, field, Intent::Successor(wish)));
    }

    pub(super) fn fetch_handover(&mut self, wish: Box<Succession>) {
        self.await_in_layer(
            Request::Past(HistoryOp::Handover(wish.session.clone())),
            Purpose::Handover(wish),
        );
    }

    pub(super) fn edit_handover(&mut self, wish: Box<Succession>, text: String) {
        let mut field = Field::new(Shape::ManyLines, Source::Nothing).holding(&text);
        field.go_to_start();
        let title = format!("Hand-over to {}", wish.profile.as_deref().unwrap_or("the fork"));
        let was = field.text().into();
        self.layers.push(Dialog::layer(title, "", field, Intent::Handover { wish, was }));
    }

    pub(super) fn follow_import(&mut self, progress: &ImportProgress) {
        let text = report::history::import(progress);
        if progress.stage != ImportStage::Done {
            self.tell(Request::Past(HistoryOp::ImportProgress));
        }
        match progress.problems.is_empty() || progress.stage != ImportStage::Done || !self.layers.is_empty() {
            true => self.say(text),
            false => self.layers.push(Reader::layer("Import", Some(text))),
        }
    }
}
