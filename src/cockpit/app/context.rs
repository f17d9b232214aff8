//! A session's context: what memory put into it, making room in it, and closing it with a summary.

use super::{App, memory::of_memory, replies::Purpose};
use crate::{
    cockpit::layer::{
        Layer, Sheet,
        memory::Inspector,
        menu::{Act, Menu},
    },
    config::keys::Command,
    model::{Sequel, Session, SessionId, SessionState, TaskId, TaskState, TurnId},
    protocol::{MemoryOp, MemoryReply, Reply, Request, SessionOp, Submission, Submitted, Target, TurnRef},
};

/// A summary that this cockpit asked for, in order to have it corrected.
pub struct Correction {
    session: SessionId,
    task: Option<TaskId>,
}

impl From<&Submitted> for Correction {
    fn from(submitted: &Submitted) -> Self {
        Self { session: submitted.session, task: submitted.task }
    }
}

impl App {
    pub(super) fn open_inspector(&mut self, session: &Session) {
        let shown = self.transcript.as_ref().filter(|shown| shown.session == session.id);
        self.layers.push(Layer::Inspector(Box::new(Inspector {
            session: session.id,
            name: session.name.clone(),
            turn: shown.and_then(|shown| shown.selected_turn()),
            is_whole: false,
            given: None,
            sheet: Sheet::default(),
        })));
    }

    pub(super) fn fetch_context(&mut self) {
        if let Some(Layer::Inspector(inspector)) = self.layers.last()
            && inspector.given.is_none()
            && !self.awaits(|purpose| matches!(purpose, Purpose::Context(..)))
        {
            let (session, turn) = (inspector.session, inspector.wanted());
            let op = MemoryOp::Context { session: session.into(), turn: turn.map(TurnRef::Turn) };
            self.ask(self.about_memory(op, None), Purpose::Context(session, turn));
        }
    }

    pub(super) fn take_context(
        &mut self,
        session: SessionId,
        turn: Option<TurnId>,
        result: Result<Reply, String>,
    ) {
        if let Some(Layer::Inspector(inspector)) = self.layers.last_mut()
            && (inspector.session, inspector.wanted()) == (session, turn)
        {
            let given = |reply| if let MemoryReply::Context(given) = reply { given } else { Vec::new() };
            (inspector.given, inspector.sheet) = (Some(of_memory(result).map(given)), Sheet::default());
        }
    }

    pub(super) fn inspector_key(&mut self, command: Option<Command>) {
        let Some(Layer::Inspector(inspector)) = self.layers.last_mut() else { return };
        match command {
            Some(Command::Why) => (inspector.is_whole, inspector.given) = (!inspector.is_whole, None),
            Some(Command::Back | Command::Quit) => drop(self.layers.pop()),
            other => inspector.sheet.scroll.go(other),
        }
    }

    fn summing_up(&self, session: SessionId, sequel: Sequel) -> Act {
        let op = SessionOp::SumUp(sequel, self.host.login.environment.clone());
        Act::Request(Box::new(Request::Session(session.into(), op)))
    }

    pub(super) fn open_rollover(&mut self, session: &Session) {
        let id = session.id;
        let mut answers = Vec::new();
        if session.handover.is_some() {
            answers.push(("Read or correct the summary that waits", Act::CorrectSummary(id)));
        }
        if session.thread.is_some() {
            let compact =
                Request::Session(id.into(), SessionOp::Compact(self.host.login.environment.clone()));
            answers.extend([
                ("Compact the conversation, in the agent's own way", Act::Request(Box::new(compact))),
                ("Begin a fresh conversation from a summary", self.summing_up(id, Sequel::Rollover)),
                ("The same, but let me correct the summary first", self.summing_up(id, Sequel::HeldRollover)),
            ]);
        }
        if answers.is_empty() {
            return self.say(format!("{} has no conversation yet.", session.name));
        }
        let fill = session.usage.context_fill().map(|percent| format!("Its context is {percent}% full."));
        let title = format!("Make room in {}", session.name);
        self.layers.push(Menu::new(title, fill.unwrap_or_default(), answers).layer());
    }

    pub(super) fn archive(&mut self, session: &Session) {
        let archive = Request::Session(session.id.into(), SessionOp::Archive(true));
        if session.thread.is_none() || session.scripted {
            return self.tell(archive);
        }
        let answers = vec![
            ("Archive it", Act::Request(Box::new(archive))),
            ("Close it with a summary", self.summing_up(session.id, Sequel::Close)),
        ];
        let text = "A summary takes one more turn, and keeps decisions, preferences and open work in memory.";
        self.layers.push(Menu::new(format!("Archive {}", session.name), text, answers).layer());
    }

    pub(super) fn await_summary(&mut self, submitted: &Submitted) {
        self.host.corrections.push(submitted.into());
        self.say(format!("Asking {} for a summary, which opens here.", submitted.name));
    }

    pub(super) fn fetch_summary(&mut self, session: SessionId) {
        self.ask(Request::Session(session.into(), SessionOp::ShowHandover), Purpose::Summary(session.into()));
    }

    /// A summary waits until no key is meant for something else.
    pub(super) fn open_correction(&mut self) {
        let board = &self.host.board;
        let task = |one: &Correction| one.task.and_then(|id| board.tasks.get(id)).map(|task| task.state);
        self.host.corrections.retain(|one| {
            board.sessions.contains_key(&one.session)
                && task(one).is_none_or(|state| state == TaskState::Done || !state.has_ended())
        });
        let is_ready = |one: &Correction| {
            let session = &board.sessions[&one.session];
            task(one).is_none_or(TaskState::has_ended)
                && session.state == SessionState::Stopped
                && session.handover.is_some()
        };
        if self.layers.is_empty()
            && !self.scope().takes_text()
            && let Some(place) = self.host.corrections.iter().position(is_ready)
        {
            let session = self.host.corrections.remove(place).session;
            self.fetch_summary(session);
        }
    }
}

/// What becomes of the reply to a request that the operator chose or typed.
pub(super) fn purpose_of(request: &Request) -> Purpose {
    match request {
        Request::Session(_, SessionOp::SumUp(Sequel::HeldRollover, _)) => Purpose::Correction,
        Request::Submit(Submission { target: Target::New(_), .. }) => Purpose::Run,
        _ => Purpose::Layer,
    }
}
