//! The sessions that have a process right now. One without costs nothing here.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};

use anyhow::{Result, ensure};
use tokio::sync::{mpsc, watch};

use super::{Renewal, Run, Turn, turn_stats::TurnStats};
use crate::{
    agent::Order,
    daemon::{
        journal::{Journal, Origin},
        runner,
        runner::{Beginning, NetworkSource, News, NewsSender, RunnerIo, launch::Launch},
    },
    model::{Attachment, Session, SessionId, TaskId, TurnId},
    session_host::{Found, HostName, Inbox, Kind, Link, protocol::Revival},
    store::{Db, Write},
};

/// Only a session host that hangs takes this long to quit.
const DEPARTURE: Duration = Duration::from_secs(5);

pub struct Runs {
    runs: HashMap<SessionId, Run>,
    /// The sessions whose records may differ from what is stored, or are to be deleted.
    touched: HashSet<SessionId>,
    /// The session hosts that were told to quit, and may still be there.
    leaving: HashMap<SessionId, watch::Receiver<bool>>,
    last_turn: TurnId,
    news: NewsSender,
    pub revival: Revival,
}

impl Runs {
    pub fn new(last_turn: TurnId, news: NewsSender, revival: Revival) -> Self {
        Self {
            runs: HashMap::new(),
            touched: HashSet::new(),
            leaving: HashMap::new(),
            last_turn,
            news,
            revival,
        }
    }

    /// Keeps the runs that can go on: their session host lives, or has not been given anything to run yet.
    /// The turns of all others count as cut off.
    pub fn restore(
        &mut self,
        db: &Db,
        hosts: &[Found],
        can_be_driven: impl Fn(SessionId) -> bool,
    ) -> Result<()> {
        for (session, record) in db.runs()? {
            let can_go_on = |run: &Run| match run.step {
                0 => !run.is_attended && !run.is_terminated,
                _ => hosts.iter().any(|host| host.name == run.host),
            };
            self.touched.insert(session);
            if let Some(mut run) =
                serde_json::from_str(&record).ok().filter(can_go_on).filter(|_| can_be_driven(session))
            {
                run.recall(db)?;
                run.written = hash(&record);
                self.runs.insert(session, run);
            }
        }
        Ok(())
    }

    pub fn save(&mut self, journal: &mut Journal) {
        for session in self.touched.drain() {
            let Some(run) = self.runs.get_mut(&session) else {
                journal.write(Write::RemoveRun(session));
                continue;
            };
            match serde_json::to_string(run) {
                Ok(record) => {
                    let written = hash(&record);
                    if written != run.written {
                        run.written = written;
                        journal.write(Write::Run(session, record));
                    }
                }
                Err(error) => {
                    tracing::error!(%session, %error, "cannot store a run");
                    run.written = 0;
                    journal.write(Write::RemoveRun(session));
                }
            }
        }
    }

    /// Has all runs written again, since a repair may have lost their rows.
    pub fn forget_what_is_stored(&mut self) {
        self.runs.values_mut().for_each(|run| run.written = 0);
        self.touched.extend(self.runs.keys());
    }

    pub fn get(&self, session: SessionId) -> Option<&Run> {
        self.runs.get(&session)
    }

    pub fn get_mut(&mut self, session: SessionId) -> Option<&mut Run> {
        self.runs.get_mut(&session).inspect(|_| _ = self.touched.insert(session))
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

    /// Refuses a session that the user has taken over.
    pub fn ensure_supervised(&self, session: &Session) -> Result<()> {
        ensure!(
            !self.is_attended(session.id),
            "{} is in its own interface; hand it back first",
            session.name
        );
        Ok(())
    }

    /// The session's runner gets the order after the commit.
    pub fn order(&mut self, session: SessionId, order: Order, journal: &mut Journal) {
        let Some(run) = self.get_mut(session).filter(|run| !run.is_terminated) else { return };
        run.last_order += 1;
        run.orders.push_back((run.last_order, order.clone()));
        if let Some(runner) = run.runner.clone() {
            send(runner, run.last_order, order, journal);
        }
    }

    /// Ends its process after the commit.
    pub(super) fn terminate(&mut self, session: SessionId, journal: &mut Journal) {
        if let Some(run) = self.get_mut(session) {
            run.is_terminated = true;
            let runner = run.runner.take();
            journal.then(move |_| drop(runner));
        }
    }

    /// The session host is told to quit only after the commit, since it holds the agent's exit until then.
    pub(super) fn remove(&mut self, session: SessionId, journal: &mut Journal) {
        self.touched.insert(session);
        if let Some(link) = self.runs.remove(&session).and_then(|run| run.link) {
            self.leaving.retain(|_, has_left| !*has_left.borrow());
            self.leaving.insert(session, link.departure());
            journal.then(move |_| link.quit());
        }
    }

    /// Ends once the host of the session's last process has gone too.
    pub fn departure(&self, session: SessionId) -> impl Future<Output = ()> + use<> {
        let leaving = self.leaving.get(&session).cloned();
        async move {
            if let Some(mut has_left) = leaving {
                tokio::time::timeout(DEPARTURE, has_left.wait_for(|has_left| *has_left)).await.ok();
            }
        }
    }

    /// Asks for a new process before the next task. A session without a process needs none.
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
    pub fn launch(&mut self, launch: Launch, journal: &mut Journal) {
        let session = launch.session.id;
        self.runs
            .insert(session, Run::new(HostName::new(session), launch.is_attended, launch.config.timeouts));
        if launch.session.thread.is_none() {
            journal.write(Write::ForgetContexts(session));
        }
        self.start_host(launch, journal);
    }

    /// Goes on with a run that was restored, and takes its host out of `hosts`.
    pub fn resume(
        &mut self,
        launch: Launch,
        hosts: &mut Vec<Found>,
        all_adopted: watch::Receiver<bool>,
        journal: &mut Journal,
    ) {
        let revival = self.revival_for(&launch);
        let Some(run) = self.get_mut(launch.session.id) else { return };
        match hosts.iter().position(|host| run.step > 0 && host.name == run.host) {
            Some(place) => {
                run.is_being_adopted = true;
                let connection = Link::adopt(hosts.remove(place), run.step, revival);
                let beginning = Beginning::Adopt { stored: run.step, all_adopted };
                self.start_runner(launch, beginning, connection, journal);
            }
            None => {
                run.host = HostName::new(launch.session.id);
                self.start_host(launch, journal);
            }
        }
    }

    fn revival_for(&self, launch: &Launch) -> Revival {
        Revival { limit: Some(launch.config.without_daemon), ..self.revival.clone() }
    }

    fn start_host(&mut self, launch: Launch, journal: &mut Journal) {
        let Some(run) = self.get(launch.session.id) else { return };
        let connection =
            Link::start(&launch.settings.paths, &run.host, Kind::Agent, self.revival_for(&launch));
        self.start_runner(launch, Beginning::Launch, connection, journal);
    }

    fn start_runner(
        &mut self,
        mut launch: Launch,
        beginning: Beginning,
        (link, mut inbox): (Link, Inbox),
        journal: &mut Journal,
    ) {
        let (runtime, news) = (tokio::runtime::Handle::current(), self.news.clone());
        let Some(run) = self.get_mut(launch.session.id) else { return };
        let (runner, orders) = mpsc::unbounded_channel();
        run.orders.iter().for_each(|(number, order)| send(runner.clone(), *number, order.clone(), journal));
        (run.link, run.runner) = (Some(link.clone()), Some(runner).filter(|_| !run.is_terminated));
        launch.host = Some(run.host.clone());
        let source = NetworkSource { host: run.host.clone(), link: link.clone(), pane: None };
        self.follow_network(launch.session.id, source, &mut inbox);
        journal.then(move |db| {
            let remembered = launch.recall(db);
            let span = tracing::info_span!("session", id = %launch.session.id);
            let running = runner::run(launch, remembered, beginning, RunnerIo { link, inbox, orders, news });
            runtime.spawn(tracing::Instrument::instrument(running, span));
        });
    }

    /// Passes on what a session host says about the session's network, for as long as that host lives.
    pub fn follow_network(&self, session: SessionId, source: NetworkSource, inbox: &mut Inbox) {
        let (Some(mut heard), news) = (inbox.network.take(), self.news.clone()) else { return };
        tokio::spawn(async move {
            let mut has_spoken = false;
            while let Some(next) = heard.recv().await {
                has_spoken = true;
                news.send((session, News::Network(source.clone(), Some(next)))).await.ok();
            }
            if has_spoken {
                news.send((session, News::Network(source, None))).await.ok();
            }
        });
    }

    pub fn open_turn(&mut self, session: SessionId, task: Option<TaskId>, journal: &mut Journal) -> TurnId {
        let id = self.last_turn.advance();
        journal.write(Write::Turn { id, session, task });
        if let Some(run) = self.get_mut(session) {
            (run.turn, run.last_said, run.stats) = (Some(Turn { id, task }), None, TurnStats::default());
        }
        id
    }
}

fn hash(record: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(record)
}

/// Sends an order after the commit, with the images of a prompt fetched from the store.
fn send(runner: mpsc::UnboundedSender<(u64, Order)>, number: u64, mut order: Order, journal: &mut Journal) {
    journal.then(move |db| {
        if let Order::Prompt(message) | Order::Steer(message) = &mut order {
            let load = |image: &Attachment| {
                db.image(image.id)
                    .inspect_err(|error| tracing::error!(image = %image.id, %error, "cannot read an image"))
                    .ok()
            };
            message.images = message.prompt.images.iter().filter_map(load).collect();
        }
        runner.send((number, order)).ok();
    });
}
