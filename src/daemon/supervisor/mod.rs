//! Joins the areas: it routes each request, starts what may start, and carries out what a
//! session's machine decides. Each area keeps its own state to itself.

mod advice;
mod away;
mod budgets;
mod cards;
mod changes;
mod chat;
mod conclusion;
mod control;
mod fallback;
mod gate;
mod history;
mod memory;
mod panes;
mod profiles;
mod questions;
mod sandbox;
mod schedules;
mod standing;
mod starts;
mod submit;
mod takeover;
mod tasks;
mod teammates;
mod teams;
mod turns;
mod watch;

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use anyhow::{Result, anyhow};
use jiff::Timestamp;

use super::{
    approvals::{self, Approvals},
    attention,
    budgets::Budgets,
    call::{Call, Work},
    chat::Channels,
    chores::{Chores, Finished},
    journal::{Journal, Origin},
    link::{News, NewsSender},
    machine::Input,
    memory::Desk,
    panes::Panes,
    queue::Queue,
    rules::Rules,
    runs::{Run, Runs, Turn},
    schedules::Schedules,
    sessions::Sessions,
    teams::Teams,
};
use crate::{
    config::{Config, Paths},
    model::{
        Actor, Alert, AlertKind, Approval, Bracket, Budget, Decider, Desktop, ImageId, Outcome, Problem,
        Reason, Session, SessionId, Task, Team, chat::ChatThread,
    },
    protocol::{Reply, Schedule},
    store::{Counters, Db},
};

/// What an earlier daemon left in the store.
pub struct Saved {
    pub counters: Counters,
    pub replies: Vec<(String, Reply)>,
    sessions: Vec<Session>,
    tasks: Vec<Task>,
    /// The ended ones that those wait for.
    parents: Vec<Task>,
    schedules: Vec<Schedule>,
    budgets: Vec<Budget>,
    approvals: Vec<Approval>,
    cut_turns: Vec<(SessionId, Option<Turn>)>,
    cut_brackets: Vec<Bracket>,
    cut_cards: Vec<(uuid::Uuid, ChatThread)>,
    desktop: Desktop,
    teams: Vec<Team>,
}

impl Saved {
    pub fn read(db: &Db) -> Result<Self> {
        let sessions = db.all_sessions()?;
        let cut = |session: &Session| {
            Ok((session.id, db.last_turn(session.id)?.map(|(id, task)| Turn { id, task })))
        };
        let cut_turns: Vec<(_, Option<Turn>)> =
            sessions.iter().filter(|session| session.state.is_busy()).map(cut).collect::<Result<_>>()?;
        let mut cut_brackets = Vec::new();
        for (session, turn) in &cut_turns {
            cut_brackets.extend(
                db.brackets(*session)?.pop().filter(|last| turn.is_some_and(|turn| turn.id == last.turn)),
            );
        }
        let (counters, replies, tasks, approvals) =
            (db.counters()?, db.replies()?, db.open_tasks()?, db.all_approvals()?);
        let open = BTreeSet::from_iter(tasks.iter().map(|task| task.id));
        let waited_for = BTreeSet::from_iter(
            tasks.iter().flat_map(|task| &task.waits_for).copied().filter(|id| !open.contains(id)),
        );
        Ok(Self {
            parents: waited_for
                .into_iter()
                .filter_map(|id| db.find_task(id).transpose())
                .collect::<Result<_>>()?,
            schedules: db.schedules()?,
            budgets: db.budgets()?,
            counters,
            replies,
            sessions,
            tasks,
            approvals,
            cut_turns,
            cut_brackets,
            cut_cards: db.open_cards()?,
            desktop: db.desktop()?,
            teams: db.teams()?,
        })
    }
}

pub struct Supervisor {
    paths: Paths,
    config: Arc<Config>,
    journal: Journal,
    memory: Desk,
    sessions: Sessions,
    queue: Queue,
    schedules: Schedules,
    budgets: Budgets,
    approvals: Approvals,
    rules: Rules,
    runs: Runs,
    pub chores: Chores,
    pub panes: Panes,
    teams: Teams,
    pub channels: Channels,
    cards: cards::Cards,
    last_image: ImageId,
    /// Something has happened that may let a task start.
    should_schedule: bool,
    closing: bool,
}

/// A request's fate.
enum Handled {
    Reply(Reply),
    /// It is handled again when this session's process has gone.
    AfterExit(SessionId),
    /// The same, when the chore that holds this session is over.
    AfterChore(SessionId),
    /// It only reads, and is answered off the loop.
    Aside(Box<dyn FnOnce() -> Result<Reply> + Send>),
    /// It holds these sessions until it is done.
    Chore(Vec<SessionId>, Box<dyn FnOnce() -> Result<Finished> + Send>),
}

impl Handled {
    fn done(sentence: String) -> Self {
        Self::Reply(Reply::Done(sentence))
    }
}

impl Supervisor {
    pub fn new(
        saved: Saved,
        journal: Journal,
        memory: Desk,
        paths: &Paths,
        config: Arc<Config>,
        news: NewsSender,
    ) -> Self {
        let counters = saved.counters;
        let mut supervisor = Self {
            paths: paths.clone(),
            config,
            sessions: Sessions::new(saved.sessions, counters.session),
            queue: Queue::new(saved.tasks, &saved.parents, counters.task),
            schedules: Schedules::new(saved.schedules, counters.schedule),
            budgets: Budgets::new(saved.budgets),
            approvals: Approvals::new(counters.approval),
            rules: Rules::new(paths.clone()),
            runs: Runs::new(counters.turn, news),
            channels: Channels::new(journal.announcer()),
            cards: Default::default(),
            journal,
            memory,
            chores: Chores::default(),
            panes: Panes::new(saved.desktop),
            teams: Teams::new(saved.teams, counters.team),
            last_image: counters.image,
            should_schedule: true,
            closing: false,
        };
        supervisor.close_old_cards(saved.cut_cards);
        // Their agents died with the last daemon.
        let waiting = BTreeSet::from_iter(saved.approvals.iter().map(|approval| approval.session));
        for approval in saved.approvals {
            let origin = Origin { session: approval.session, turn: None, task: approval.task };
            let session = &supervisor.sessions[origin.session];
            approvals::record(approval, origin, None, Decider::Pilothouse, session, &mut supervisor.journal);
        }
        for (session, turn) in saved.cut_turns {
            supervisor.conclude(session, turn, cut_by_daemon("The daemon died during this turn."));
        }
        waiting.into_iter().for_each(|session| supervisor.renew_review(session));
        saved.cut_brackets.into_iter().for_each(|bracket| supervisor.salvage(bracket));
        supervisor
    }

    pub async fn handle(&mut self, Call { mut work, responder }: Call) {
        if let Some(reply) = responder.key.as_ref().and_then(|key| self.journal.earlier_reply(key)) {
            if let Work::Chat(delivery) = &work {
                self.mark_handled(&delivery.inbound);
            }
            return self.journal.then(move |_| responder.send(Ok(reply)));
        }
        let handled = match &mut work {
            Work::List { listing, after } => return self.list(listing.clone(), *after, responder),
            Work::History { session, before } => return self.history(*session, *before, responder),
            Work::WatchBoard => return self.watch_board(responder),
            Work::WatchEvents(session) => return self.watch_events(session.as_ref(), responder),
            Work::WatchSessions(sessions) => return self.watch_sessions(sessions.clone(), responder),
            Work::Submit(_) | Work::Pane(..) | Work::StartTeam(_) if self.closing => {
                Err(anyhow!("the daemon is stopping; try again in a moment"))
            }
            Work::Submit(submission) => self.submit(submission).await,
            Work::Session(session, op) => self.on_session(session, op),
            Work::Task(task, op) => self.on_task(*task, op).await,
            Work::Answer(approval, answer, decider) => self.answer(*approval, answer, decider),
            Work::Chat(delivery) => self.on_chat(delivery).await,
            Work::Hand(session, thread) => self.hand(*session, thread.as_ref()),
            Work::Always { approval, patterns, reach } => self.always(*approval, patterns, *reach),
            Work::Rules(work) => self.on_rules(work),
            Work::Profile(desk, change) => self.change_profile(desk, change).await,
            Work::Changes(request) => self.on_changes(request).await,
            Work::Pane(op, config) => self.on_pane(op, config).await,
            Work::Team(op) => self.on_team(op).await,
            Work::StartTeam(founding) => self.start_team(founding),
            Work::AddSchedule(plan) => self.add_schedule(plan),
            Work::Schedule(op) => self.on_schedule(op),
            Work::Budget(op) => self.on_budget(op).await,
            Work::Away(op) => self.on_away(op).await,
            Work::Inherit(inheritance) => self.inherit(inheritance, Actor::Operator),
            Work::Project(change) => Ok(self.follow_project(change)),
            Work::Clean(wish) => self.clean(wish).await,
            Work::Trust { workspace, trusted } => Ok(self.trust(workspace, *trusted)),
        };
        self.should_schedule = true;
        match handled {
            Ok(Handled::AfterExit(session)) => {
                self.runs
                    .get_mut(session)
                    .expect("only a running session parks a call")
                    .parked
                    .push(Call { work, responder });
            }
            Ok(Handled::AfterChore(session)) => self.chores.park(session, Call { work, responder }),
            Ok(Handled::Aside(work)) => drop(tokio::task::spawn_blocking(move || responder.send(work()))),
            Ok(Handled::Chore(sessions, work)) => self.chores.start(sessions, Some(responder), work),
            Ok(Handled::Reply(reply)) => {
                // First, so that a client who asks again at once finds its task running.
                self.schedule();
                self.journal.reply(responder, Ok(reply));
            }
            Err(error) => self.journal.reply(responder, Err(error)),
        }
    }

    pub async fn hear(&mut self, session: SessionId, news: News) {
        let news = match (news, self.runs.get_mut(session)) {
            (News::Started(facts), Some(run)) => {
                (run.referred, run.keeper) = (facts.referred, facts.keeper);
                return self
                    .sessions
                    .change(session, &mut self.journal, |session| session.fully_gated = facts.fully_gated);
            }
            (News::Assessed(ask, assessed), Some(run)) => return drop(run.assessed.insert(ask, assessed)),
            (News::AboutToRun(action, assessed, reply), Some(_)) => {
                let reason = self.veto(session, action, assessed);
                return self.journal.then(move |_| drop(reply.send(reason)));
            }
            (News::Sandbox(news), _) => return self.on_sandbox(session, news),
            (News::Tool(call, reply), _) => return self.on_tool(session, call, reply).await,
            (News::Exited(problem), Some(run)) if run.is_attended => {
                self.handed_back(session, &problem);
                News::Exited(problem)
            }
            (news, _) => news,
        };
        let exited = matches!(news, News::Exited(_));
        self.step(session, Input::News(news));
        if exited && let Some(run) = self.runs.remove(session) {
            self.should_schedule = true;
            for call in run.parked {
                self.handle(call).await;
            }
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.runs.iter().flat_map(|(_, run)| [run.machine.deadline(), run.time_limit()]).flatten().min()
    }

    /// The next thing that is due by the wall clock.
    pub fn alarm(&self) -> Option<Timestamp> {
        self.schedules
            .times()
            .map(|(at, _)| at)
            .chain(self.queue.next_timer())
            .min()
            .filter(|_| !self.closing)
    }

    pub fn tick(&mut self) {
        for session in self.running() {
            self.step(session, Input::Clock);
            if self.runs.get(session).and_then(Run::time_limit).is_some_and(|limit| limit <= Instant::now()) {
                self.end_overtime(session);
            }
        }
    }

    /// Ends a step of the daemon's loop: starts what may start, and commits.
    pub async fn settle(&mut self) {
        if !self.closing {
            let now = Timestamp::now();
            self.budgets.turn_day(now, &mut self.journal);
            self.should_schedule |= self.queue.wake(now, &mut self.journal);
            self.run_due_schedules(now);
        }
        self.schedule();
        self.journal.flush().await;
    }

    pub fn begin_closing(&mut self) {
        self.closing = true;
        self.panes.end_all();
        for session in self.running() {
            self.vacate(session, cut_by_daemon("The daemon was stopped during this turn."));
        }
    }

    pub fn has_closed(&self) -> bool {
        self.closing && self.panes.is_quiet() && self.runs.iter().next().is_none()
    }

    pub async fn committed(&mut self) -> Result<()> {
        self.journal.read(|_| Ok(())).await
    }

    /// `done` says what a repair of the database has done.
    pub fn repaired(&mut self, done: String) {
        tracing::warn!("{done}");
        self.sessions.save_all(&mut self.journal);
        self.raise(Alert {
            kind: AlertKind::Failed,
            session: None,
            name: "Pilothouse".to_owned(),
            text: done,
        });
    }

    fn alert(&mut self, session: SessionId, kind: AlertKind, text: String) {
        self.raise(Alert { kind, session: Some(session), name: self.sessions[session].name.clone(), text });
    }

    fn raise(&mut self, alert: Alert) {
        let shell = alert.session.and_then(|session| self.sessions.shell(session));
        attention::raise(alert, self.config.attention.command.clone(), shell, &mut self.journal);
    }

    fn running(&self) -> Vec<SessionId> {
        self.runs.iter().map(|(session, _)| session).collect()
    }
}

fn cut_by_daemon(detail: &str) -> Outcome {
    Outcome::Interrupted(Some(Problem::new(Reason::Daemon, detail)))
}
