//! What the loop lends to each area: the journal, the sessions with their processes, the queue, and the areas below it.

pub mod advice;
mod alerts;
mod area;
mod calls;
mod jobs;
mod reports;
mod run;
mod runs;
mod sessions;
mod turn_stats;

use std::{
    any::Any,
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use anyhow::{Result, ensure};

pub use self::{
    area::{Area, Notification},
    calls::{Call, Handled, LaterReply, Route, ServerContext, Wait},
    jobs::Job,
    reports::prompt_event,
    run::{Renewal, Run, Turn},
    runs::Runs,
    sessions::Sessions,
};
use super::{
    journal::Journal,
    memory::MemoryService,
    queue::Queue,
    runner::{NewsSender, launch::Launch, machine::Input},
    settings::Latest,
};
use crate::{
    config::{Config, ProfileEntry},
    model::{
        Actor, Alert, AlertKind, EventBody, Outcome, Problem, Reason, Session, SessionId, StartPoint, Task,
    },
    session_host::{Found, protocol::Revival},
    store::{Db, Write},
};

pub struct Context {
    pub server: ServerContext,
    /// Only the loop replaces the settings, between two steps.
    pub settings: Latest,
    pub journal: Journal,
    pub memory: MemoryService,
    pub sessions: Sessions,
    pub queue: Queue,
    pub runs: Runs,
    /// Something has happened that may let a task start.
    pub should_schedule: bool,
    pub is_closing: bool,
    /// What areas add to the sentence that answers the request in hand.
    pub remarks: String,
    /// The areas, in the order in which they get notifications. One is None while it is at work.
    areas: Vec<Option<Box<dyn Area>>>,
    notifications: VecDeque<Notification>,
    /// What sessions' machines have decided. Each waits until all notifications before it are delivered.
    steps: VecDeque<(SessionId, reports::Step)>,
    /// Each session appears once for each job that works on its files.
    held: Vec<SessionId>,
    /// The sessions that had changed when the latest round of scheduling began.
    rescheduled: BTreeSet<SessionId>,
}

/// What an earlier daemon has left of the context.
pub struct Stored {
    sessions: Sessions,
    queue: Queue,
    pub runs: Runs,
}

impl Stored {
    pub fn read(
        db: &Db,
        hosts: &[Found],
        config: &Config,
        news: NewsSender,
        revival: Revival,
    ) -> Result<Self> {
        let (counters, tasks) = (db.counters()?, db.open_tasks()?);
        let open = BTreeSet::from_iter(tasks.iter().map(|task| task.id));
        let waited_for = BTreeSet::from_iter(tasks.iter().flat_map(|task| &task.waits_for).copied());
        let ended = waited_for.difference(&open).filter_map(|id| db.find_task(*id).transpose());
        let sessions = Sessions::new(db.all_sessions()?, counters.session, counters.image);
        let mut runs = Runs::new(counters.turn, news, revival);
        let can_be_driven =
            |id| sessions.get(id).is_ok_and(|session| config.registry.get(&session.agent).is_ok());
        runs.restore(db, hosts, can_be_driven)?;
        Ok(Self {
            sessions,
            queue: Queue::new(tasks, &ended.collect::<Result<Vec<_>>>()?, counters.task),
            runs,
        })
    }
}

impl Context {
    pub fn new(
        stored: Stored,
        areas: Vec<Box<dyn Area>>,
        server: ServerContext,
        journal: Journal,
        memory: MemoryService,
    ) -> Self {
        Self {
            settings: server.settings.latest(),
            server,
            journal,
            memory,
            sessions: stored.sessions,
            queue: stored.queue,
            runs: stored.runs,
            should_schedule: true,
            is_closing: false,
            remarks: String::new(),
            areas: areas.into_iter().map(Some).collect(),
            notifications: VecDeque::from([Notification::Started]),
            steps: VecDeque::new(),
            held: Vec::new(),
            rescheduled: BTreeSet::new(),
        }
    }

    pub fn areas(&self) -> impl Iterator<Item = &dyn Area> {
        self.areas.iter().flatten().map(Box::as_ref)
    }

    pub fn area<A: Area>(&self) -> &A {
        self.areas().find_map(|area| (area as &dyn Any).downcast_ref()).expect(area::IN_PLACE)
    }

    pub fn with<A: Area, T>(&mut self, work: impl FnOnce(&mut A, &mut Self) -> T) -> T {
        let is_it =
            |area: &Option<Box<dyn Area>>| area.as_deref().is_some_and(|area| (area as &dyn Any).is::<A>());
        let place = self.areas.iter().position(is_it).expect(area::IN_PLACE);
        let mut area = self.areas[place].take();
        let own = area.as_deref_mut().and_then(|area| (area as &mut dyn Any).downcast_mut());
        let result = work(own.expect(area::IN_PLACE), self);
        self.areas[place] = area;
        result
    }

    /// All areas get the notification before the next commit.
    pub fn notify(&mut self, notification: Notification) {
        self.notifications.push_back(notification);
    }

    pub fn begin_scheduling(&mut self) {
        self.rescheduled = &std::mem::take(&mut self.sessions.changed) | &self.queue.take_changed();
        self.notify(Notification::Scheduling);
    }

    /// The sessions whose record or tasks have changed since the round of scheduling before this one. A round
    /// that looks only at these costs the same however many sessions there are.
    pub fn changed_sessions(&self) -> Vec<Arc<Session>> {
        let ids = self.rescheduled.iter().chain(&self.sessions.changed).chain(self.queue.changed());
        BTreeSet::from_iter(ids).into_iter().filter_map(|id| self.sessions.get(*id).ok().cloned()).collect()
    }

    /// Carries out all that follows from what has been done so far.
    pub fn deliver(&mut self) {
        let log = |result: Result<()>| {
            result.inspect_err(|error| tracing::error!("a step was left undone: {error:#}")).ok()
        };
        loop {
            if let Some(notification) = self.notifications.pop_front() {
                for place in 0..self.areas.len() {
                    let mut area = self.areas[place].take().expect(area::IN_PLACE);
                    log(area.notice(&notification, self));
                    self.areas[place] = Some(area);
                }
            } else if let Some((session, step)) = self.steps.pop_front() {
                log(reports::carry_out(self, session, step));
            } else {
                return;
            }
        }
    }

    pub fn check_open(&self) -> Result<()> {
        ensure!(!self.is_closing, "the daemon is stopping; try again in a moment");
        Ok(())
    }

    /// Saves and announces the session if `edit` changes it.
    pub fn change_session(&mut self, id: SessionId, edit: impl FnOnce(&mut Session)) {
        self.sessions.change(id, &mut self.journal, edit);
    }

    /// The session is removed once every area has been notified.
    pub fn remove_session(&mut self, id: SessionId) {
        self.notify(Notification::SessionRemoved(id));
        self.steps.push_back((id, reports::Step::Remove));
    }

    /// The profile as it was last read.
    pub fn profile(&self, name: &str) -> Option<&ProfileEntry> {
        self.settings.profiles.iter().find(|entry| entry.name == name)
    }

    /// Feeds the session's machine, if it has a process.
    pub fn step(&mut self, id: SessionId, input: Input) {
        reports::step(self, id, input);
    }

    /// Ends its process, and any open turn with `outcome`, so that another process can have the conversation.
    pub fn vacate(&mut self, id: SessionId, outcome: Outcome) {
        self.step(id, Input::Retire);
        self.step(id, Input::Halt(outcome));
    }

    /// Adds an event to the session's current turn.
    pub fn record(&mut self, id: SessionId, by: Actor, body: EventBody) {
        reports::record(self, id, by, None, body);
    }

    /// The conversation no longer holds what it was given, nor is it as full as it was.
    pub fn forget_context(&mut self, id: SessionId) {
        self.journal.write(Write::ForgetContexts(id));
        self.change_session(id, |session| session.usage.context_used = None);
    }

    pub fn alert(&mut self, id: SessionId, kind: AlertKind, text: String) {
        let name = self.sessions.get(id).map_or_else(|_| id.to_string(), |session| session.name.clone());
        self.raise(Alert { kind, session: Some(id), pane: None, name, text });
    }

    pub fn raise(&mut self, alert: Alert) {
        let shell = alert.session.and_then(|session| self.sessions.shell(session));
        alerts::raise(alert, self.settings.config.attention.command.clone(), shell, &mut self.journal);
    }

    /// Whether a job works on the session's files, or its agent is being taken over, so that none of its tasks may start.
    pub fn is_held(&self, id: SessionId) -> bool {
        self.held.contains(&id) || self.runs.get(id).is_some_and(|run| run.is_being_adopted)
    }

    /// Whether a turn is open. Guards must use this, since the state of a session that is taken over follows
    /// what its terminal says.
    pub fn is_at_work(&self, session: &Session) -> bool {
        session.state.is_busy() || self.runs.get(session.id).is_some_and(|run| run.turn.is_some())
    }

    /// The task of the session's open turn.
    pub fn running_task(&self, id: SessionId) -> Option<&Task> {
        self.queue.get(self.runs.origin(id).task?)
    }

    pub fn has_jobs(&self) -> bool {
        !self.held.is_empty()
    }

    /// Hands all that was written so far to the store, with the runs as that has left them.
    pub async fn flush(&mut self) {
        self.runs.save(&mut self.journal);
        self.journal.flush().await;
    }

    /// Queries the store, once it has all that was written so far.
    pub async fn read<T: Send + 'static>(
        &mut self,
        query: impl FnOnce(&Db) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.flush().await;
        self.journal.reader().read(query).await
    }

    pub fn plan_launch(&self, id: SessionId) -> Result<Launch, Problem> {
        let session =
            self.sessions.get(id).map_err(|error| Problem::new(Reason::Daemon, error.to_string()))?;
        let config = self.settings.config.clone();
        let missing = |error| Problem::new(Reason::Missing, format!("{error}. Add it to config.toml again."));
        let mut launch = Launch {
            host: None,
            waiting: Vec::new(),
            agent: config.registry.get(&session.agent).map_err(missing)?.clone(),
            session: Session::clone(session),
            settings: self.server.settings.clone(),
            config,
            shell: self.sessions.shell(id),
            is_attended: false,
            memory: self.memory.clone(),
            reader: self.journal.reader(),
            has_budget: false,
            parent_hosts: Vec::new(),
        };
        if let Some(StartPoint::Work(folders)) = session.isolation.as_ref().and_then(|own| own.from.as_ref())
        {
            let is_parent = |id| self.sessions.get(id).is_ok_and(|other| folders.contains(&other.workspace));
            let runs = self.runs.iter().filter(|(id, _)| is_parent(*id));
            launch.parent_hosts = runs.filter_map(|(_, run)| run.session_host).collect();
        }
        self.areas().for_each(|area| area.adjust_launch(&mut launch));
        Ok(launch)
    }
}
