//! The sessions that have a process right now. One without costs nothing here.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::mpsc;

use super::turn_stats::TurnStats;
use crate::{
    agent::{AskId, Check, Message, Order},
    config::Timeouts,
    daemon::{
        journal::{Journal, Origin},
        runner,
        runner::{NewsSender, StderrTail, assess::Assessed, launch::Launch, machine::Machine},
    },
    model::{
        Actor, Attachment, Event, EventBody, Prompt, SessionId, TaskId, TurnCheckpoints, TurnId, Unfinished,
        limits, text,
    },
    store::Write,
};

/// Bytes of an agent's last message that an approval keeps.
const LAST_SAID: usize = 400;
/// What the daily log keeps of one turn: so many messages, of so many bytes each.
const LOGGED_MESSAGES: usize = 32;
const LOGGED_BYTES: usize = 8 * limits::KIB;

#[derive(Clone, Copy)]
pub struct Turn {
    pub id: TurnId,
    /// None if the agent began it unprompted.
    pub task: Option<TaskId>,
}

/// Whether the next task needs a new process.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Renewal {
    Needless,
    /// Its variables have changed, or it has gained trust. That is not worth killing background work for.
    Wanted,
    /// It has lost trust, or its profile has changed.
    Required,
}

pub struct Run {
    pub machine: Machine,
    pub turn: Option<Turn>,
    /// The checkpoints of that turn.
    pub checkpoints: Option<TurnCheckpoints>,
    pub session_host: Option<nix::unistd::Pid>,
    pub stats: TurnStats,
    /// Its agent makes no further request until its budgets have been looked at.
    pub awaits_budget: bool,
    /// Its prompt carries what the session had yet to tell the agent.
    pub is_telling: bool,
    /// How many pieces of news that is.
    pub told: usize,
    /// It runs in its own interface, and takes no tasks.
    pub is_attended: bool,
    /// Its last message in this turn.
    pub result: Option<String>,
    /// Who has said what in this turn.
    pub said: Vec<(String, String)>,
    pub unfinished: Unfinished,
    pub stderr: StderrTail,
    renewal: Renewal,
    /// The variables that the agent's own settings named when it started.
    pub referred: BTreeSet<String>,
    /// For the requests that are about to be reported.
    pub assessed: HashMap<AskId, Assessed>,
    /// The end of its last message, unless a tool has run since.
    pub last_said: Option<String>,
    /// Dropping it ends the process.
    orders: Option<mpsc::UnboundedSender<Order>>,
}

impl Run {
    /// Orders a prompt, with its images fetched from the store.
    pub fn deliver(
        &self,
        prompt: Prompt,
        recall_query: Arc<str>,
        check: Option<Check>,
        order: fn(Message) -> Order,
        journal: &mut Journal,
    ) {
        let Some(orders) = self.orders.clone() else { return };
        journal.then(move |db| {
            let load = |image: &Attachment| {
                db.image(image.id)
                    .inspect_err(|error| tracing::error!(image = %image.id, %error, "cannot read an image"))
                    .ok()
            };
            let images = prompt.images.iter().filter_map(load).collect();
            orders.send(order(Message { prompt, images, recall_query, check })).ok();
        });
    }

    pub fn witness(&mut self, event: &Event) {
        self.unfinished.settle(event);
        self.stats.witness(&event.body);
        match &event.body {
            EventBody::Prompt { text, from, .. } if event.by != Actor::Pilothouse => {
                self.note(from.as_deref().unwrap_or("You"), text)
            }
            EventBody::Message { text } => {
                if event.parent.is_none() {
                    self.note("Agent", text);
                    text::clip(self.result.insert(text.clone()), limits::OUTPUT);
                }
                let start = text.ceil_char_boundary(text.len().saturating_sub(LAST_SAID));
                self.last_said =
                    Some(format!("{}{}", if start > 0 { "…" } else { "" }, text[start..].trim()));
            }
            EventBody::ToolResult(_) => self.last_said = None,
            _ => {}
        }
    }

    /// The start of a turn and its last words matter most.
    fn note(&mut self, speaker: &str, words: &str) {
        self.said.truncate(LOGGED_MESSAGES - 1);
        let mut words = words.to_owned();
        text::clip(&mut words, LOGGED_BYTES);
        self.said.push((speaker.to_owned(), words));
    }

    /// When its task has worked for as long as it may.
    pub fn time_limit(&self) -> Option<Instant> {
        self.stats.deadline().filter(|_| !self.machine.is_ending())
    }

    pub fn must_renew(&self) -> bool {
        self.renewal == Renewal::Required
            || self.renewal == Renewal::Wanted && !self.machine.has_background_work()
    }

    pub fn terminate(&mut self) {
        self.orders = None;
    }
}

pub struct Runs {
    runs: HashMap<SessionId, Run>,
    last_turn: TurnId,
    news: NewsSender,
}

impl Runs {
    pub fn new(last_turn: TurnId, news: NewsSender) -> Self {
        Self { runs: HashMap::new(), last_turn, news }
    }

    pub fn get(&self, session: SessionId) -> Option<&Run> {
        self.runs.get(&session)
    }

    pub fn get_mut(&mut self, session: SessionId) -> Option<&mut Run> {
        self.runs.get_mut(&session)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SessionId, &Run)> {
        self.runs.iter().map(|(session, run)| (*session, run))
    }

    pub fn sessions(&self) -> Vec<SessionId> {
        self.runs.keys().copied().collect()
    }

    pub fn has(&self, session: SessionId) -> bool {
        self.runs.contains_key(&session)
    }

    pub fn is_ending(&self, session: SessionId) -> bool {
        self.get(session).is_some_and(|run| run.machine.is_ending())
    }

    pub fn is_attended(&self, session: SessionId) -> bool {
        self.get(session).is_some_and(|run| run.is_attended)
    }

    pub fn order(&self, session: SessionId, order: Order, journal: &mut Journal) {
        if let Some(orders) = self.get(session).and_then(|run| run.orders.clone()) {
            journal.then(move |_| drop(orders.send(order)));
        }
    }

    pub(super) fn remove(&mut self, session: SessionId) {
        self.runs.remove(&session);
    }

    /// Nothing is to be done for a session without a process.
    pub fn renew(&mut self, session: SessionId, urgency: Renewal) {
        if let Some(run) = self.get_mut(session) {
            run.renewal = run.renewal.max(urgency);
        }
    }

    pub fn origin(&self, session: SessionId) -> Origin {
        let turn = self.get(session).and_then(|run| run.turn);
        Origin { session, turn: turn.map(|turn| turn.id), task: turn.and_then(|turn| turn.task) }
    }

    /// The process starts only once its turn is committed, so that no turn can run twice.
    pub fn launch(&mut self, launch: Launch, timeouts: Timeouts, journal: &mut Journal) {
        let (orders, received) = mpsc::unbounded_channel();
        let (stderr, ever) = (StderrTail::default(), Duration::from_secs(u32::MAX.into()));
        // A person may be idle and silent for as long as they like.
        let timeouts =
            if launch.attendance.is_some() { Timeouts { idle: ever, silence: ever } } else { timeouts };
        let run = Run {
            machine: Machine::new(timeouts, Instant::now()),
            turn: None,
            checkpoints: None,
            session_host: None,
            stats: TurnStats::default(),
            awaits_budget: false,
            is_telling: false,
            told: 0,
            is_attended: launch.attendance.is_some(),
            result: None,
            said: Vec::new(),
            unfinished: Unfinished::default(),
            stderr: stderr.clone(),
            renewal: Renewal::Needless,
            referred: BTreeSet::new(),
            assessed: HashMap::new(),
            last_said: None,
            orders: Some(orders),
        };
        self.runs.insert(launch.session.id, run);
        if launch.session.thread.is_none() {
            journal.write(Write::ForgetContexts(launch.session.id));
        }
        let (runtime, news) = (tokio::runtime::Handle::current(), self.news.clone());
        journal.then(move |db| {
            let remembered = launch.recall(db);
            let span = tracing::info_span!("session", id = %launch.session.id);
            runtime.spawn(tracing::Instrument::instrument(
                runner::run(launch, remembered, received, stderr, news),
                span,
            ));
        });
    }

    pub fn open_turn(&mut self, session: SessionId, task: Option<TaskId>, journal: &mut Journal) -> TurnId {
        let id = self.last_turn.advance();
        journal.write(Write::Turn { id, session, task });
        if let Some(run) = self.runs.get_mut(&session) {
            (run.turn, run.last_said, run.stats) = (Some(Turn { id, task }), None, TurnStats::default());
        }
        id
    }
}
