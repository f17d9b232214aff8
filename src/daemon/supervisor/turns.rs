//! Starts turns, feeds each session's machine, and carries out its effects.

use std::time::Instant;

use anyhow::ensure;
use jiff::Timestamp;

use super::{Supervisor, advice};
use crate::{
    agent::{Order, Report},
    daemon::{
        journal::Origin,
        launch::Launch,
        machine::{Effect, Input},
        queue::Placement,
        runs::{Run, Turn},
    },
    model::{
        Actor, AlertKind, CallId, EventBody, Level, Outcome, Problem, Prompt, Reason, Session, SessionId,
        SessionState, Task, Unfinished, text,
    },
    protocol::{ProfileLimit, Topic, Update},
    store::{KnownThread, Spent, Write},
};

impl Supervisor {
    /// Starts queued tasks in order while slots are free. A session that waits on a person holds none.
    pub(super) fn schedule(&mut self) {
        while std::mem::take(&mut self.should_schedule) && !self.closing {
            let busy = self
                .runs
                .iter()
                .filter(|(session, _)| self.sessions[*session].state == SessionState::Running)
                .count();
            let ready = |task: &&Task| {
                self.sessions[task.session].state == SessionState::Idle
                    && !self.chores.holds(task.session)
                    && self.runs.get(task.session).is_none_or(|run| run.machine.is_idle() && !run.is_attended)
            };
            let free = self.config.max_parallel.saturating_sub(busy);
            let due: Vec<_> = self.queue.heads().filter(ready).take(free).cloned().collect();
            due.into_iter().for_each(|task| self.begin(task));
        }
    }

    fn begin(&mut self, task: Task) {
        let session = task.session;
        if self.runs.get(session).is_some_and(Run::must_renew) {
            return self.step(session, Input::Retire);
        }
        self.settle_debt(session);
        let launched = self.ensure_running(session);
        let turn = self.runs.open_turn(session, Some(task.id), &mut self.journal);
        self.queue.start(task.id, &mut self.journal);
        self.sessions.change(session, &mut self.journal, |session| {
            (session.state, session.active_at) = (SessionState::Running, Timestamp::now());
        });
        tracing::info!(task = %task.id, %session, "task started");
        let origin = Origin { session, turn: Some(turn), task: Some(task.id) };
        let by = match (task.sequel, &task.prompt.from) {
            (Some(_), _) => Actor::Pilothouse,
            (_, Some(_)) => Actor::Agent,
            _ => Actor::Operator,
        };
        let asked = self.journal.record(origin, by, prompt_event(&task.prompt, false));
        match launched {
            Ok(()) => {
                if let Some(run) = self.runs.get_mut(session) {
                    let (mut prompt, Session { untold, handover, .. }) =
                        (task.prompt.clone(), &self.sessions[session]);
                    if let Some(from) = &prompt.from {
                        prompt.text = format!("[Pilothouse] {}\n\n{}", from.heading(), prompt.text).into();
                    }
                    // A slash command must stand first, and reaches no model.
                    run.is_telling = !prompt.text.trim_start().starts_with('/');
                    run.told = if run.is_telling { untold.len() } else { 0 };
                    if run.told > 0 {
                        prompt.text =
                            format!("[Pilothouse] {}\n\n{}", untold.join("\n[Pilothouse] "), prompt.text)
                                .into();
                    }
                    if let Some(handover) = handover.as_ref().filter(|_| run.is_telling) {
                        prompt.text = format!("{handover}\n\n# Your task now\n\n{}", prompt.text).into();
                    }
                    run.witness(&asked);
                    let cue = if task.sequel.is_some() { "".into() } else { task.prompt.text };
                    run.deliver(prompt, cue, Order::Prompt, &mut self.journal);
                }
                self.step(session, Input::Begin);
            }
            Err(problem) => {
                self.conclude(session, Some(Turn { id: turn, task: Some(task.id) }), Outcome::Failed(problem))
            }
        }
    }

    fn ensure_running(&mut self, id: SessionId) -> Result<(), Problem> {
        if self.runs.get(id).is_none() {
            self.runs.launch(self.launch_of(id)?, self.config.patience, &mut self.journal);
        }
        Ok(())
    }

    pub(super) fn launch_of(&self, id: SessionId) -> Result<Launch, Problem> {
        let session = self.sessions[id].clone();
        self.config.registry.get(&session.agent).map_err(|error| {
            Problem::new(Reason::Missing, format!("{error}. Add it to config.toml again."))
        })?;
        let entry = self.config.profile(&self.paths, &session.profile).and_then(|entry| {
            ensure!(
                entry.agent.name == session.agent,
                "the profile {} is no longer one of {}",
                entry.name,
                session.agent
            );
            Ok(entry)
        });
        let entry = entry.map_err(|error| Problem::new(Reason::Settings, format!("{error:#}.")))?;
        Ok(Launch {
            is_for_agent: true,
            session,
            paths: self.paths.clone(),
            config: self.config.clone(),
            entry,
            shell: self.sessions.shell(id),
            attendance: None,
            memory: self.memory.clone(),
        })
    }

    pub(super) fn step(&mut self, session: SessionId, input: Input) {
        let Some(run) = self.runs.get_mut(session) else { return };
        for effect in run.machine.step(input, Instant::now()) {
            match effect {
                Effect::Order(order) => {
                    if let Some(run) = self.runs.get(session) {
                        run.order(order, &mut self.journal);
                    }
                }
                Effect::Terminate => {
                    if let Some(run) = self.runs.get_mut(session) {
                        run.terminate();
                    }
                }
                Effect::Report(report) => self.record_report(session, report),
                Effect::Note(body) => self.record_event(session, Actor::Pilothouse, None, body),
                Effect::Trouble(trouble) => {
                    let trouble = trouble.map(|problem| match self.runs.get(session) {
                        Some(run) if problem.reason == Reason::Silent => run.stderr.explain(problem),
                        _ => problem,
                    });
                    self.sessions.change(session, &mut self.journal, |session| {
                        session.set_problem(trouble.map(advice::while_running))
                    });
                }
            }
        }
        self.refresh_state(session);
    }

    fn refresh_state(&mut self, id: SessionId) {
        let before = self.sessions[id].state;
        let state = match self.runs.origin(id).turn {
            _ if self.approvals.any_for(id) => SessionState::Waiting,
            Some(_) => SessionState::Running,
            None if before.is_busy() => SessionState::Idle,
            None => before,
        };
        if state != before {
            self.sessions.change(id, &mut self.journal, |session| session.state = state);
            self.should_schedule = true;
        }
    }

    fn record_report(&mut self, id: SessionId, report: Report) {
        let journal = &mut self.journal;
        match report {
            Report::Event { body: EventBody::Notice { level: Level::Warning, text }, .. } => {
                if self.sessions.is_new_warning(id, &text) {
                    self.record_event(id, Actor::Agent, None, EventBody::warning(text));
                }
            }
            Report::Event { body: body @ EventBody::Context { .. }, .. } => {
                self.record_event(id, Actor::Pilothouse, None, body)
            }
            Report::Forgot => self.forget_context(id),
            Report::Cue(_) | Report::KeptLatest => {}
            Report::Event { parent, body } => self.record_event(id, Actor::Agent, parent, body),
            Report::Delta(delta) => {
                if let Some(run) = self.runs.get_mut(id) {
                    run.unfinished.extend(&delta);
                }
                journal.push(Topic::Events, Update::Delta(id, delta));
            }
            Report::Thread(thread) => {
                journal.write(Write::Thread(
                    thread.clone(),
                    KnownThread { session: Some(id), imported_bytes: None },
                ));
                if self.sessions[id].thread.as_ref() != Some(&thread) {
                    self.sessions.change(id, journal, |session| {
                        (session.thread, session.thread_cost_usd) = (Some(thread.clone()), 0.0)
                    });
                    self.record_event(id, Actor::Agent, None, EventBody::ThreadStarted { thread });
                }
            }
            Report::RateLimit(limit) => journal.write(Write::RateLimit(ProfileLimit {
                profile: self.sessions[id].profile.clone(),
                seen_at: Timestamp::now(),
                limit,
            })),
            Report::ThreadCleared => {
                self.sessions.change(id, journal, |session| session.thread = None);
                self.forget_context(id);
            }
            Report::Catalog(catalog) => {
                let session = &self.sessions[id];
                journal.write(Write::Catalog {
                    agent: session.agent.clone(),
                    cwd: session.cwd.clone(),
                    catalog,
                });
            }
            Report::Model(model) => {
                self.sessions.change(id, journal, |session| session.active_model = Some(model))
            }
            Report::PlanMode(on) => self.sessions.change(id, journal, |session| session.plan_mode = on),
            Report::TurnStarted => match self.runs.origin(id) {
                Origin { task: Some(task), .. } => {
                    self.queue.mark_delivered(task, journal);
                    let told = self.runs.get_mut(id).map_or(0, |run| std::mem::take(&mut run.told));
                    self.sessions.change(id, journal, |session| {
                        drop(session.untold.drain(..told.min(session.untold.len())))
                    });
                }
                _ => {
                    self.runs.open_turn(id, None, journal);
                    self.sessions.change(id, journal, |session| session.active_at = Timestamp::now());
                }
            },
            Report::TurnEnded(outcome) => {
                let run = self.runs.get_mut(id).expect("a report comes from a run");
                (run.unfinished, run.bracket) = (Unfinished::default(), None);
                let turn = run.turn.take();
                self.conclude(id, turn, outcome);
            }
            Report::Mark(mark) => self.mark(id, mark),
            Report::Broken(problem) => self.step(id, Input::Halt(Outcome::Failed(problem))),
            Report::Ask { id: ask, call, subject } => self.admit(id, ask, call, subject),
            Report::Withdrawn(ask) => self.approvals.withdraw(&self.sessions[id], &ask, journal),
            Report::SteerMissed(prompt) => {
                let task = self.queue.add(id, prompt, Placement::Steer, journal);
                self.should_schedule = true;
                let text = format!(
                    "The agent could not take that in during its turn, so it goes next, as task {task}."
                );
                self.record_event(id, Actor::Pilothouse, None, EventBody::info(text));
            }
        }
    }

    pub(super) fn record_event(&mut self, id: SessionId, by: Actor, parent: Option<CallId>, body: EventBody) {
        if let EventBody::Usage(usage) = body {
            self.sessions.change(id, &mut self.journal, |session| {
                session.usage.add(usage);
                session.thread_cost_usd += usage.cost_usd.unwrap_or_default();
            });
            if usage.tokens() > 0 || usage.cost_usd.is_some() {
                let (agent, at) = (self.sessions[id].agent.clone(), Timestamp::now());
                self.journal.write(Write::Spent(Spent { session: id, agent, at, usage, is_imported: false }));
            }
        }
        let is_answer = matches!(body, EventBody::Message { .. } | EventBody::ToolCall { .. });
        if is_answer
            && self.sessions[id].handover.is_some()
            && self.runs.get(id).is_some_and(|run| run.is_telling)
        {
            self.sessions.change(id, &mut self.journal, |session| session.handover = None);
        }
        let event = self.journal.record_nested(self.runs.origin(id), by, parent, body);
        if let Some(run) = self.runs.get_mut(id) {
            run.witness(&event);
        }
    }

    /// Nothing is left to do for it, or for anyone in its team.
    fn is_at_rest(&self, id: SessionId) -> bool {
        let mates = self.teams.of(id).into_iter().flat_map(|team| &team.members).map(|member| member.session);
        mates.chain([id]).all(|session| self.queue.check_empty(session).is_ok())
    }

    /// Ends the turn, if there is one. After a stop or a failure, the session's queue is held.
    pub(super) fn conclude(&mut self, id: SessionId, turn: Option<Turn>, outcome: Outcome) {
        let spec = self.config.registry.get(&self.sessions[id].agent).ok();
        let problem = outcome
            .problem()
            .map(|problem| advice::after_failure(problem, spec.map(|spec| &**spec), &self.sessions[id]));
        let origin =
            Origin { session: id, turn: turn.map(|turn| turn.id), task: turn.and_then(|turn| turn.task) };
        if let Some(Problem { reason, detail }) = problem.clone() {
            self.journal.record(origin, Actor::Pilothouse, EventBody::Error { reason, text: detail });
        }
        let said = self.runs.get_mut(id).and_then(|run| run.result.take());
        let task = origin.task.and_then(|task| self.queue.get(task)).cloned();
        self.log_turn(id);
        if let Some(task) = &task {
            self.queue.finish(task.id, origin.turn, &outcome, &mut self.journal);
            self.return_result(task, &outcome, said.clone());
        }
        match (&outcome, &problem) {
            (_, Some(problem)) if problem.reason != Reason::Daemon => {
                let cause = text::one_line(problem.detail.lines().next().unwrap_or_default(), 120);
                self.alert(id, AlertKind::Failed, format!("has failed: {cause}"));
            }
            (Outcome::Done, _) if self.is_at_rest(id) => {
                self.alert(id, AlertKind::Finished, "has finished".into())
            }
            _ => {}
        }
        self.sessions.change(id, &mut self.journal, |session| {
            session.state = match outcome {
                Outcome::Done | Outcome::Cancelled => SessionState::Idle,
                Outcome::Interrupted(_) => SessionState::Stopped,
                Outcome::Failed(_) => SessionState::Failed,
            };
            session
                .thread
                .take_if(|_| problem.as_ref().is_some_and(|problem| problem.reason == Reason::ThreadLost));
            session.set_problem(problem);
        });
        if let Some(task) = task {
            self.after_task(&task, &outcome, said);
        }
        self.should_schedule = true;
    }
}

pub(super) fn prompt_event(prompt: &Prompt, steer: bool) -> EventBody {
    let images = prompt.images.iter().map(|image| image.name.clone()).collect();
    EventBody::Prompt {
        text: prompt.text.to_string(),
        images,
        steer,
        from: prompt.from.as_ref().map(|from| from.role.clone()),
    }
}
