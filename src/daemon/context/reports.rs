//! Feeds each session's machine, and records what its agent reports.

use std::time::Instant;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::{Context, Notification, Run, advice};
use crate::{
    agent::{Mark, Report},
    daemon::{
        journal::Journal,
        queue::Placement,
        runner::{
            self,
            machine::{Effect, Input},
        },
    },
    model::{
        Actor, CallId, EventBody, Level, Outcome, Problem, ProgramState, Prompt, Reason, SavedPrompt,
        Session, SessionId, SessionState, Tuning, TurnCheckpoints, Unfinished,
    },
    protocol::{ProfileLimit, Topic, Update},
    sandbox,
    session_host::Link,
    store::{KnownThread, Spent, Write},
};

pub(super) enum Step {
    Report(Report),
    Note(EventBody),
    Trouble(Option<Problem>),
    /// Comes after the effects of one input.
    Settle {
        would_act: bool,
    },
    /// Its process has gone.
    Exited,
    Remove,
}

pub(super) fn step(cx: &mut Context, id: SessionId, input: Input) {
    let has_exited = matches!(input, Input::Exited(_));
    let Some(run) = cx.runs.get_mut(id) else { return };
    let mut would_act = false;
    for effect in run.machine.step(input, Instant::now()) {
        would_act |= matches!(effect, Effect::Report(Report::Event { body: EventBody::ToolCall { .. }, .. }));
        match effect {
            Effect::Order(order) => cx.runs.order(id, order, &mut cx.journal),
            Effect::Terminate => cx.runs.terminate(id, &mut cx.journal),
            Effect::Report(report) => cx.steps.push_back((id, Step::Report(report))),
            Effect::Note(body) => cx.steps.push_back((id, Step::Note(body))),
            Effect::Trouble(trouble) => cx.steps.push_back((id, Step::Trouble(trouble))),
        }
    }
    cx.steps.push_back((id, Step::Settle { would_act }));
    cx.steps.extend(has_exited.then_some((id, Step::Exited)));
}

pub(super) fn carry_out(cx: &mut Context, id: SessionId, step: Step) -> Result<()> {
    match step {
        Step::Report(report) => take_report(cx, id, report)?,
        Step::Note(body) => cx.record(id, Actor::Pilothouse, body),
        Step::Trouble(trouble) => {
            let trouble = trouble.map(|problem| match cx.runs.get(id) {
                Some(run) if problem.reason == Reason::Silent => {
                    runner::explain(problem, &run.link().map(Link::stderr).unwrap_or_default())
                }
                _ => problem,
            });
            cx.change_session(id, |session| session.set_problem(trouble.map(advice::while_running)));
        }
        Step::Settle { would_act } => {
            // A turn is cut only as it acts, so that an answer which is paid for still arrives, and is checked.
            if would_act {
                cx.notify(Notification::Acting(id));
            }
            refresh_state(cx, id)?;
            cx.notify(Notification::Stepped(id));
        }
        Step::Exited => {
            cx.runs.remove(id, &mut cx.journal);
            release_memory(&mut cx.journal);
            cx.should_schedule = true;
        }
        Step::Remove => {
            cx.queue.forget(id, &mut cx.journal);
            cx.sessions.remove(id, &mut cx.journal);
            release_memory(&mut cx.journal);
        }
    }
    Ok(())
}

/// Returns freed memory to the system after the commit, which holds the last copies of what has gone.
fn release_memory(journal: &mut Journal) {
    let runtime = tokio::runtime::Handle::current();
    journal.then(move |_| drop(runtime.spawn_blocking(sandbox::release_memory)));
}

fn refresh_state(cx: &mut Context, id: SessionId) -> Result<()> {
    let session = cx.sessions.get(id)?;
    let Some(run) = cx.runs.get_mut(id) else { return Ok(()) };
    let state = match run.turn {
        _ if run.machine.is_waiting() => SessionState::Waiting,
        Some(_) if run.awaits_connection => SessionState::Waiting,
        _ if run.interface_state == Some(ProgramState::Blocked) => SessionState::Waiting,
        // No hook reports a turn that Escape has ended, so only the terminal's status shows that.
        Some(_) if run.interface_state == Some(ProgramState::Idle) => SessionState::Idle,
        Some(_) => SessionState::Running,
        None if session.state.is_busy() => SessionState::Idle,
        None => session.state,
    };
    run.stats.set_working(state == SessionState::Running);
    let background = run.machine.background_work();
    cx.should_schedule |= state != session.state;
    if (state, &background) != (session.state, &session.background) {
        cx.change_session(id, |session| (session.state, session.background) = (state, background));
    }
    Ok(())
}

fn take_report(cx: &mut Context, id: SessionId, report: Report) -> Result<()> {
    let session = cx.sessions.get(id)?.clone();
    let run = cx.runs.get_mut(id).context("a report has come after its process has gone")?;
    match report {
        Report::Event { body: EventBody::Notice { level: Level::Warning, text }, .. } => {
            if cx.sessions.is_new_warning(id, &text) {
                cx.record(id, Actor::Agent, EventBody::warning(text));
            }
        }
        Report::Event { parent, body } => {
            let is_own = matches!(body, EventBody::Context { .. }) || run.stats.is_of_check(&body);
            record(cx, id, if is_own { Actor::Pilothouse } else { Actor::Agent }, parent, body)
        }
        Report::Forgot => cx.forget_context(id),
        Report::RecallQuery(_) | Report::KeptLatest | Report::LoggedIn { .. } => {}
        Report::Unbilled(tokens) => run.stats.unbilled = tokens,
        Report::AwaitsBudget => {
            run.awaits_budget = true;
            cx.notify(Notification::Acting(id));
        }
        Report::Delta(delta) => {
            run.unfinished.extend(&delta);
            cx.journal.push(Topic::Events, Update::Delta(id, delta));
        }
        Report::Thread(thread) => {
            let known = KnownThread { session: Some(id), imported_bytes: None, importer: 0 };
            cx.journal.write(Write::Thread(thread.clone(), known));
            if session.thread.as_ref() != Some(&thread) {
                cx.change_session(id, |session| {
                    (session.thread, session.rewound, session.thread_cost_usd) =
                        (Some(thread.clone()), None, 0.0)
                });
                cx.record(id, Actor::Agent, EventBody::ThreadStarted { thread });
            }
        }
        Report::ThreadCleared => {
            cx.change_session(id, |session| session.thread = None);
            cx.forget_context(id);
        }
        Report::PromptSaved(prompt) => {
            // A prompt that carries a hand-over is no point to rewind to, since the hand-over would be lost.
            if let Some(thread) =
                session.thread.clone().filter(|_| session.handover.is_none() && run.is_telling)
            {
                let saved = SavedPrompt { profile: session.profile.clone(), thread, id: prompt };
                keep_mark(run, &session, Mark::Prompted(saved), &mut cx.journal);
            }
        }
        Report::Mark(mark) => keep_mark(run, &session, mark, &mut cx.journal),
        Report::Tuned(Tuning { model, effort, .. }) => {
            cx.change_session(id, |session| (session.model, session.effort) = (model, effort))
        }
        Report::Model(model) => cx.change_session(id, |session| session.active_model = Some(model)),
        Report::PlanMode(on) => cx.change_session(id, |session| session.plan_mode = on),
        Report::LimitReached(until) => run.stats.limit_resets_at = run.stats.limit_resets_at.max(Some(until)),
        Report::RateLimit(limit) => {
            let seen = ProfileLimit { profile: session.profile.clone(), seen_at: Timestamp::now(), limit };
            cx.journal.write(Write::RateLimit(seen));
        }
        Report::Catalog(catalog) => cx.journal.write(Write::Catalog {
            agent: session.agent.clone(),
            cwd: session.cwd.clone(),
            catalog,
        }),
        Report::TurnStarted => match run.turn.and_then(|turn| turn.task) {
            Some(task) => {
                let told = std::mem::take(&mut run.told).min(session.untold.len());
                cx.queue.mark_delivered(task, &mut cx.journal);
                cx.change_session(id, |session| drop(session.untold.drain(..told)));
            }
            None => {
                run.interface_state = None;
                cx.runs.open_turn(id, None, &mut cx.journal);
                cx.change_session(id, |session| session.active_at = Timestamp::now());
            }
        },
        Report::TurnEnded(outcome) => {
            run.unfinished = Unfinished::default();
            run.hosts.retain(|(call, _)| call.is_some());
            run.stats.changed_files |=
                run.checkpoints.take().as_ref().is_some_and(TurnCheckpoints::has_changed_files);
            let turn = run.turn.take();
            cx.notify(Notification::TurnEnded { session: id, turn, outcome });
        }
        Report::Broken(problem) => cx.step(id, Input::Halt(Outcome::Failed(problem))),
        Report::Ask { id: ask, call, subject } => {
            cx.notify(Notification::Acting(id));
            cx.notify(Notification::Asked { session: id, ask, call, subject });
        }
        Report::Withdrawn(ask) => cx.notify(Notification::Withdrawn(id, ask)),
        Report::Questions(questions) => cx.notify(Notification::Questions(id, questions)),
        Report::SteerMissed(prompt) => {
            let task = cx.queue.add(id, prompt, Placement::Steer, &mut cx.journal);
            if let Some(running) = run.turn.and_then(|turn| turn.task) {
                cx.queue.take_over_from(task, running, &mut cx.journal).ok();
            }
            cx.should_schedule = true;
            let text =
                format!("The agent could not take that in during its turn, so it goes next, as task {task}.");
            cx.record(id, Actor::Pilothouse, EventBody::info(text));
        }
    }
    Ok(())
}

/// Stores what there is to undo of the turn.
fn keep_mark(run: &mut Run, session: &Session, mark: Mark, journal: &mut Journal) {
    let Some(turn) = run.turn else { return };
    let checkpoints = run.checkpoints.get_or_insert_with(|| {
        TurnCheckpoints::new(turn.id, session.id, turn.task, session.workspace.clone())
    });
    match mark {
        Mark::Began(branch) => checkpoints.branch = branch,
        Mark::Prompted(prompt) => drop(checkpoints.prompt.get_or_insert(prompt)),
        Mark::Remembered(entry) if checkpoints.remembered.contains(&entry) => return,
        Mark::Remembered(entry) => checkpoints.remembered.push(entry),
        Mark::Seen { steps, unclosed: None } if steps.is_empty() && checkpoints.unclosed.is_none() => return,
        Mark::Seen { steps, unclosed } => {
            if !steps.is_empty() {
                journal.push(Topic::Board, Update::FilesChanged(session.id));
            }
            (checkpoints.unclosed, checkpoints.seen_at) = (unclosed, Timestamp::now());
            steps.into_iter().for_each(|step| checkpoints.add(step));
        }
    }
    journal.write(Write::TurnCheckpoints(Box::new(checkpoints.clone())));
}

pub(super) fn record(cx: &mut Context, id: SessionId, by: Actor, parent: Option<CallId>, body: EventBody) {
    let Ok(session) = cx.sessions.get(id) else { return };
    let is_telling = cx.runs.get(id).is_some_and(|run| run.is_telling);
    match &body {
        EventBody::Usage(usage) => {
            if usage.tokens() > 0 || usage.cost_usd.is_some() {
                let (agent, at) = (session.agent.clone(), Timestamp::now());
                cx.journal.write(Write::Spent(Spent {
                    session: id,
                    agent,
                    at,
                    usage: *usage,
                    is_imported: false,
                }));
            }
            cx.change_session(id, |session| {
                session.usage.add(*usage);
                // JSON has no infinity, so a session with one could not be read again.
                session.thread_cost_usd =
                    (session.thread_cost_usd + usage.cost_usd.unwrap_or_default()).clamp(0.0, f64::MAX);
            });
        }
        // The agent has shown that it got the hand-over.
        EventBody::Message { .. } | EventBody::ToolCall { .. }
            if is_telling && session.handover.is_some() =>
        {
            cx.change_session(id, |session| session.handover = None)
        }
        _ => {}
    }
    let event = cx.journal.record_nested(cx.runs.origin(id), by, parent, body);
    if let Some(run) = cx.runs.get_mut(id) {
        run.observe(&event);
    }
    cx.notify(Notification::Recorded(event));
}

pub fn prompt_event(prompt: &Prompt, steer: bool) -> EventBody {
    let images = prompt.images.iter().map(|image| image.name.clone()).collect();
    EventBody::Prompt {
        text: prompt.text.to_string(),
        images,
        steer,
        from: prompt.from.as_ref().map(|from| from.role.clone()),
        via: prompt.via.clone(),
    }
}
