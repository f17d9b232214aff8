//! Feeds each session's machine, and carries out its effects.

use std::time::Instant;

use jiff::Timestamp;

use super::{Supervisor, advice};
use crate::{
    agent::{Mark, Order, Report},
    daemon::{
        approvals::Asker,
        journal::Origin,
        machine::{Effect, Input},
        queue::Placement,
        runs::Run,
    },
    model::{
        Actor, Bracket, CallId, EventBody, Level, Outcome, Prompt, Reason, SavedPrompt, Session, SessionId,
        SessionState, Tuning, Unfinished,
    },
    protocol::{ProfileLimit, Topic, Update},
    store::{KnownThread, Spent, Write},
};

impl Supervisor {
    pub(super) fn step(&mut self, session: SessionId, input: Input) {
        let Some(run) = self.runs.get_mut(session) else { return };
        let effects = run.machine.step(input, Instant::now());
        let would_act = effects.iter().any(|effect| {
            matches!(
                effect,
                Effect::Report(Report::Ask { .. } | Report::Event { body: EventBody::ToolCall { .. }, .. })
            )
        });
        for effect in effects {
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
        // A turn is cut only as it acts, so that an answer which is paid for still arrives, and is checked.
        if let Some(problem) = would_act.then(|| self.overspent(session)).flatten() {
            self.step(session, Input::Halt(Outcome::Failed(problem)));
        }
        self.refresh_state(session);
        self.refresh_card(session);
    }

    fn refresh_state(&mut self, id: SessionId) {
        let before = self.sessions[id].state;
        let state = match self.runs.origin(id).turn {
            _ if self.approvals.blocking(id).is_some() => SessionState::Waiting,
            Some(_) => SessionState::Running,
            None if before.is_busy() => SessionState::Idle,
            None => before,
        };
        self.runs
            .get_mut(id)
            .into_iter()
            .for_each(|run| run.tally.set_working(state == SessionState::Running));
        let background = self.runs.get(id).map(|run| run.machine.background_work()).unwrap_or_default();
        if background != self.sessions[id].background {
            self.sessions.change(id, &mut self.journal, |session| session.background = background);
        }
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
            Report::Cue(_) | Report::KeptLatest | Report::LoggedIn { .. } => {}
            Report::Event { parent, body } => {
                let is_own = self.runs.get(id).is_some_and(|run| run.tally.is_of_check(&body));
                self.record_event(id, if is_own { Actor::Pilothouse } else { Actor::Agent }, parent, body)
            }
            Report::Unbilled(tokens) => {
                self.runs.get_mut(id).into_iter().for_each(|run| run.tally.unbilled = tokens)
            }
            Report::Delta(delta) => {
                if let Some(run) = self.runs.get_mut(id) {
                    run.unfinished.extend(&delta);
                }
                journal.push(Topic::Events, Update::Delta(id, delta));
            }
            Report::Thread(thread) => {
                journal.write(Write::Thread(
                    thread.clone(),
                    KnownThread { session: Some(id), imported_bytes: None, importer: 0 },
                ));
                if self.sessions[id].thread.as_ref() != Some(&thread) {
                    self.sessions.change(id, journal, |session| {
                        (session.thread, session.rewound, session.thread_cost_usd) =
                            (Some(thread.clone()), None, 0.0)
                    });
                    self.record_event(id, Actor::Agent, None, EventBody::ThreadStarted { thread });
                }
            }
            Report::UnbilledCost(dollars) => {
                self.runs.get_mut(id).into_iter().for_each(|run| run.tally.unbilled_usd = dollars);
                match (self.overspent(id), self.runs.get(id)) {
                    (Some(problem), _) => self.step(id, Input::Halt(Outcome::Failed(problem))),
                    (None, Some(run)) => run.order(Order::Proceed, &mut self.journal),
                    (None, None) => {}
                }
            }
            Report::Questions(questions) => self.raise_questions(id, questions),
            Report::Tuned(Tuning { model, effort, .. }) => {
                self.sessions.change(id, journal, |session| (session.model, session.effort) = (model, effort))
            }
            Report::PromptSaved(prompt) => {
                let Session { profile, thread, handover, .. } = self.sessions[id].clone();
                // To go back to before a hand-over would lose it.
                let is_plain = handover.is_none() && self.runs.get(id).is_some_and(|run| run.is_telling);
                if let Some(thread) = thread.filter(|_| is_plain) {
                    self.mark(id, Mark::Prompted(SavedPrompt { profile, thread, id: prompt }));
                }
            }
            Report::LimitReached(until) => {
                if let Some(Run { tally, .. }) = self.runs.get_mut(id) {
                    tally.limit_resets_at = tally.limit_resets_at.max(Some(until));
                }
            }
            Report::RateLimit(limit) => {
                let (profile, seen_at) = (self.sessions[id].profile.clone(), Timestamp::now());
                journal.write(Write::RateLimit(ProfileLimit { profile, seen_at, limit }));
            }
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
                run.unfinished = Unfinished::default();
                run.tally.changed_files |=
                    run.bracket.take().as_ref().is_some_and(Bracket::has_changed_files);
                let turn = run.turn.take();
                self.conclude(id, turn, outcome);
            }
            Report::Mark(mark) => self.mark(id, mark),
            Report::Broken(problem) => self.step(id, Input::Halt(Outcome::Failed(problem))),
            Report::Ask { id: ask, call, subject } => {
                // Otherwise the turn is about to be cut.
                if self.overspent(id).is_none() {
                    self.admit(id, ask, call, subject);
                }
            }
            Report::Withdrawn(ask) => self.approvals.withdraw(
                &self.sessions[id],
                |asker| *asker == Asker::Agent(ask.clone()),
                journal,
            ),
            Report::SteerMissed(prompt) => {
                let task = self.queue.add(id, prompt, Placement::Steer, journal);
                if let Some(running) = self.runs.origin(id).task {
                    self.queue.take_over_from(task, running, journal).ok();
                }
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
                // JSON has no infinity, so a session with one could not be read again.
                session.thread_cost_usd =
                    (session.thread_cost_usd + usage.cost_usd.unwrap_or_default()).clamp(0.0, f64::MAX);
            });
            if usage.tokens() > 0 || usage.cost_usd.is_some() {
                let (agent, at) = (self.sessions[id].agent.clone(), Timestamp::now());
                self.journal.write(Write::Spent(Spent { session: id, agent, at, usage, is_imported: false }));
                self.spend(id, usage);
            }
        }
        let is_answer = matches!(body, EventBody::Message { .. } | EventBody::ToolCall { .. });
        if is_answer
            && self.sessions[id].handover.is_some()
            && self.runs.get(id).is_some_and(|run| run.is_telling)
        {
            self.sessions.change(id, &mut self.journal, |session| session.handover = None);
        }
        self.cards.witness(id, &body, &self.sessions[id].workspace);
        let event = self.journal.record_nested(self.runs.origin(id), by, parent, body);
        if let Some(run) = self.runs.get_mut(id) {
            run.witness(&event);
        }
    }
}

pub(super) fn prompt_event(prompt: &Prompt, steer: bool) -> EventBody {
    let images = prompt.images.iter().map(|image| image.name.clone()).collect();
    EventBody::Prompt {
        text: prompt.text.to_string(),
        images,
        steer,
        from: prompt.from.as_ref().map(|from| from.role.clone()),
        via: prompt.via.clone(),
    }
}
