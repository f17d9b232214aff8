//! Starts the tasks that may start.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use crate::{
    agent::{Check, Message, Order},
    config::tasks::TaskSettings,
    daemon::{
        context,
        context::{Context, Notification, Run, Turn},
        journal::Origin,
        queue::prompts,
        runner::machine::Input,
    },
    model::{
        Actor, Event, EventBody, Outcome, Problem, Prompt, QueueStep, Reason, Session, SessionId,
        SessionState, Task, text,
    },
};

/// Starts as many due tasks as there are free slots. A session that waits on a person holds no slot.
pub(super) fn schedule(cx: &mut Context) -> Result<()> {
    show_holds(cx);
    let state = |id| cx.sessions.get(id).map(|session| session.state).ok();
    let busy = cx.runs.iter().filter(|(id, _)| state(*id) == Some(SessionState::Running)).count();
    let is_free = |id| {
        state(id) == Some(SessionState::Idle)
            && !cx.is_held(id)
            && cx.sessions.get(id).is_ok_and(|session| !session.work.is_at(&QueueStep::Reading))
            && cx.runs.get(id).is_none_or(|run| run.machine.is_idle() && !run.is_attended)
    };
    let due = cx.queue.due(cx.settings.config.max_parallel.saturating_sub(busy), is_free);
    due.iter().try_for_each(|task| begin(cx, task))
}

/// Shows on each idle session why its next task is held.
fn show_holds(cx: &mut Context) {
    let outdated = |session: &Session| {
        let held = cx.queue.head(session.id).filter(|task| task.reason.is_some());
        let is_same = session.detail.as_ref() == held.and_then(|task| task.detail.as_ref());
        (session.state == SessionState::Idle && !is_same).then(|| (session.id, held.map(Task::abridged)))
    };
    for (id, held) in Vec::from_iter(cx.changed_sessions().iter().filter_map(|session| outdated(session))) {
        let (task, until) =
            (held.as_ref().map(|task| task.id), held.as_ref().and_then(|task| task.resumes_at));
        let hold = held.and_then(|task| task.reason.zip(task.detail));
        cx.change_session(id, |session| (session.reason, session.detail) = hold.clone().unzip());
        if let Some((reason, text)) = hold {
            cx.notify(Notification::TaskHeld { session: id, task, cause: text.clone() });
            cx.journal.record(
                Origin { session: id, turn: None, task },
                Actor::Pilothouse,
                EventBody::TaskHeld { reason, text, until },
            );
        }
    }
}

fn begin(cx: &mut Context, task: &Task) -> Result<()> {
    let id = task.session;
    if cx.runs.get(id).is_some_and(Run::must_renew) {
        cx.step(id, Input::Retire);
        return Ok(());
    }
    let launched = match cx.runs.has(id) {
        true => Ok(()),
        false => cx.plan_launch(id).map(|launch| cx.runs.launch(launch, &mut cx.journal)),
    };
    let (by, prompt) = prompts::next(task, cx.sessions.get(id)?, &cx.settings.config.resume_prompt);
    let turn = cx.runs.open_turn(id, Some(task.id), &mut cx.journal);
    let now = Timestamp::now();
    cx.queue.start(task.id, now, &mut cx.journal);
    cx.change_session(id, |session| (session.state, session.active_at) = (SessionState::Running, now));
    tracing::info!(task = %task.id, session = %id, "task started");
    cx.notify(Notification::TaskStarted(id));
    let origin = Origin { session: id, turn: Some(turn), task: Some(task.id) };
    let asked = cx.journal.record(origin, by, context::prompt_event(&prompt, false));
    match launched {
        Ok(()) => {
            deliver(cx, task, prompt, &asked)?;
            cx.step(id, Input::Begin);
        }
        Err(problem) => {
            let turn = Some(Turn { id: turn, task: Some(task.id) });
            cx.notify(Notification::TurnEnded { session: id, turn, outcome: Outcome::Failed(problem) });
        }
    }
    Ok(())
}

fn deliver(cx: &mut Context, task: &Task, mut prompt: Prompt, asked: &Event) -> Result<()> {
    let session = cx.sessions.get(task.session)?;
    let settings = cx.settings.config.tasks;
    let run = cx.runs.get_mut(task.session).context("its agent was not launched")?;
    let worked = Duration::from_millis(task.progress.worked_ms);
    run.stats.time_left = time_limit(task, &settings).map(|limit| limit.saturating_sub(worked));
    run.is_telling = !prompts::is_slash_command(&prompt);
    run.told = if run.is_telling { session.untold.len() } else { 0 };
    if run.is_telling {
        prompt = prompts::introduced(prompt, task, session);
    }
    run.observe(asked);
    let recall_query = if task.sequel.is_some() { "".into() } else { task.prompt.text.clone() };
    let timeout = Duration::from_secs(settings.check_seconds.get().into());
    let delay = Duration::from_secs(settings.check_delay_seconds.into());
    let check = task.options.check.clone().map(|command| Check { command, timeout, delay });
    let message = Message { prompt, images: Vec::new(), recall_query, check };
    cx.runs.order(task.session, Order::Prompt(message), &mut cx.journal);
    Ok(())
}

fn time_limit(task: &Task, settings: &TaskSettings) -> Option<Duration> {
    let seconds = task.options.time_limit_seconds.or(settings.time_limit_seconds.map(Into::into));
    seconds.map(|seconds| Duration::from_secs(seconds.into()))
}

/// Fails the session's task if its time is up.
pub fn end_overtime(cx: &mut Context, id: SessionId) {
    if cx.runs.get(id).and_then(Run::time_limit).is_none_or(|limit| limit > Instant::now()) {
        return;
    }
    let limit =
        cx.runs.origin(id).task.and_then(|task| time_limit(cx.queue.get(task)?, &cx.settings.config.tasks));
    let span = limit
        .map(|limit| format!(" of {}", text::duration(limit.try_into().unwrap_or_default())))
        .unwrap_or_default();
    let problem = Problem::new(Reason::TimeLimit, format!("The task has reached its time limit{span}."));
    cx.step(id, Input::Halt(Outcome::Failed(problem)));
}
