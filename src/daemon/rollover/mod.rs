//! What follows a turn: its place in the daily log, a summary for memory, and room in a full context.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use jiff::Timestamp;

use super::{
    context::{Area, Context, Handled, Job, Notification, Renewal, Wait},
    handover,
    memory::tools::Caller,
    queue::Placement,
    runner::machine::Input,
    sessions, tasks,
};
use crate::{
    config::memory::Rollover,
    memory::{log, summary},
    model::{
        Actor, AfterSummary, Entry, EntryOrigin, EntryState, Environment, EventBody, Outcome, SessionId,
        SessionRef, SessionState, Task, TaskId, text,
    },
};

pub struct Rollovers;

impl Area for Rollovers {
    fn notice(&mut self, notification: &Notification, cx: &mut Context) -> Result<()> {
        match notification {
            Notification::TurnEnded { session, .. } => log_turn(cx, *session),
            Notification::TaskEnded { task: Some(task), outcome, said, .. } => {
                after_task(cx, task, outcome, said.clone())
            }
            _ => Ok(()),
        }
    }
}

pub fn sum_up(
    cx: &mut Context,
    session: &SessionRef,
    sequel: AfterSummary,
    shell: &Environment,
) -> Result<Handled> {
    let id = cx.sessions.find(session)?;
    let session = cx.sessions.get(id)?;
    if sequel == AfterSummary::Close && session.thread.is_none() && !session.state.is_busy() {
        return sessions::archive_if_at_rest(cx, id);
    }
    queue_task(cx, id, shell, |cx| Ok(ask_for_summary(cx, id, sequel)))
}

pub fn compact(cx: &mut Context, session: &SessionRef, shell: &Environment) -> Result<Handled> {
    let id = cx.sessions.find(session)?;
    queue_task(cx, id, shell, |cx| ask_to_compact(cx, id))
}

fn queue_task(
    cx: &mut Context,
    id: SessionId,
    shell: &Environment,
    queue: impl FnOnce(&mut Context) -> Result<TaskId>,
) -> Result<Handled> {
    if cx.runs.is_ending(id) {
        return Ok(Handled::Wait(Wait::Exit(id)));
    } else if cx.is_held(id) {
        return Ok(Handled::Wait(Wait::Job(id)));
    }
    let (session, since) = (cx.sessions.get(id)?, cx.journal.last_seq());
    ensure!(session.thread.is_some() || session.state.is_busy(), "{} has no conversation yet", session.name);
    cx.runs.ensure_supervised(session)?;
    let task = queue(cx)?;
    sessions::release(cx, id, Arc::new(shell.clone()))?;
    tasks::submitted(cx, id, Some(task), since)
}

fn ask_for_summary(cx: &mut Context, id: SessionId, sequel: AfterSummary) -> TaskId {
    if let Some(asked) = cx.queue.of(id).find(|task| task.sequel == Some(sequel)) {
        return asked.id;
    }
    let place = if sequel == AfterSummary::Close { Placement::Back } else { Placement::Front };
    let task = cx.queue.add(id, cx.settings.config.summary_prompt.as_str().into(), place, &mut cx.journal);
    cx.queue.set_sequel(task, sequel, &mut cx.journal);
    task
}

fn ask_to_compact(cx: &mut Context, id: SessionId) -> Result<TaskId> {
    let agent = cx.settings.config.registry.get(&cx.sessions.get(id)?.agent)?;
    let command = agent.memory.compact.as_deref();
    let command = command.with_context(|| {
        format!("{} cannot be told to compact; roll over to a fresh conversation instead", agent.title)
    })?;
    Ok(cx.queue.add(id, command.into(), Placement::Front, &mut cx.journal))
}

fn log_turn(cx: &mut Context, id: SessionId) -> Result<()> {
    let said = cx.runs.get_mut(id).map(|run| run.take_said()).unwrap_or_default();
    if cx.settings.config.memory.logs && !said.is_empty() {
        let session = cx.sessions.get(id)?;
        let paths = cx.server.paths.clone();
        let at = Timestamp::now();
        let title = format!("{} ({}), {}", session.name, session.agent, session.project().display());
        drop(cx.memory.run(move |_| {
            log::append(&paths, at, &title, &said)
                .inspect_err(|error| tracing::warn!(%error, "cannot write the daily log"))
        }));
    }
    Ok(())
}

fn after_task(cx: &mut Context, task: &Task, outcome: &Outcome, said: Option<String>) -> Result<()> {
    let (id, name) = (task.session, cx.sessions.get(task.session)?.name.clone());
    match (task.sequel, outcome) {
        (Some(sequel), Outcome::Done) => take_summary(cx, task, sequel, said.unwrap_or_default())?,
        (Some(_), Outcome::Failed(_)) => {
            let text = format!(
                "There is no summary, so {name} is left as it was. Without its agent, `pilothouse session switch {id} --profile {}` \
                     begins a fresh conversation, and `pilothouse session archive {id}` puts it away.",
                cx.sessions.get(id)?.profile
            );
            cx.record(id, Actor::Pilothouse, EventBody::info(text));
        }
        // Slash commands are left out, or a compaction that frees too little would be followed by another, for ever.
        (None, Outcome::Done) if !task.prompt.text.starts_with('/') => check_context_fill(cx, id)?,
        _ => {}
    }
    Ok(())
}

fn check_context_fill(cx: &mut Context, id: SessionId) -> Result<()> {
    let request = cx.settings.config.memory.rollover;
    let limit = cx.settings.config.memory.rollover_percent as u64;
    if cx.sessions.get(id)?.usage.context_fill().is_none_or(|fill| fill < limit)
        || cx.sessions.get(id)?.thread.is_none()
    {
        return Ok(());
    }
    let queued = match request {
        Rollover::Off => return Ok(()),
        Rollover::Notice => None,
        Rollover::Compact => ask_to_compact(cx, id).ok(),
        Rollover::Fresh => Some(ask_for_summary(cx, id, AfterSummary::Rollover)),
    };
    let text = match queued {
        Some(task) => format!("The context is over {limit}% full, so task {task} makes room."),
        None => format!(
            "The context is over {limit}% full. To make room: Z in the cockpit, or `pilothouse session rollover {id}`."
        ),
    };
    if cx.sessions.is_new_warning(id, &text) {
        cx.record(id, Actor::Pilothouse, EventBody::info(text));
    }
    Ok(())
}

fn take_summary(cx: &mut Context, task: &Task, sequel: AfterSummary, summary: String) -> Result<()> {
    let (id, task, session) = (task.session, task.id, cx.sessions.get(task.session)?.clone());
    let caller = Caller::of(&session, &cx.memory);
    let points = Some(summary.clone()).filter(|_| cx.settings.config.memory.enabled).unwrap_or_default();
    // Queued now, so that whoever hears of the task's end finds the entries.
    let keeping = cx.memory.change(move |memory| {
        Ok(summary::keep(memory.entries(), &points, caller.writer(EntryOrigin::Summary)))
    });
    cx.runs.renew(id, Renewal::Required);
    cx.step(id, Input::Retire);
    if sequel == AfterSummary::Close && cx.queue.check_empty(id).is_ok() {
        sessions::archive(cx, id);
    }
    let (runtime, reader) = (tokio::runtime::Handle::current(), cx.journal.reader());
    let work = move || {
        runtime.block_on(async {
            let notice = match keeping.await {
                Ok((kept, None)) => EventBody::info(describe_kept(&kept)),
                Ok((kept, Some(error))) => {
                    EventBody::warning(format!("{} A point was left out: {error:#}.", describe_kept(&kept)))
                }
                Err(error) => EventBody::warning(format!("Memory could not keep the summary: {error:#}.")),
            };
            let handover = match sequel {
                AfterSummary::Close => None,
                _ => Some(handover::write(&session, Some((task, summary)), &reader).await?),
            };
            anyhow::Ok((notice, handover))
        })
    };
    let then = move |result: Result<(EventBody, Option<String>)>, cx: &mut Context| {
        let (notice, handover) = result?;
        cx.record(id, Actor::Pilothouse, notice);
        if let Some(text) = handover {
            cx.forget_context(id);
            sessions::hand_over(cx, id, text, Actor::Pilothouse)?;
            cx.change_session(id, |session| {
                // The hand-over has what was untold.
                (session.thread, session.untold) = (None, Vec::new());
                if sequel == AfterSummary::HeldRollover {
                    session.state = SessionState::Stopped;
                }
            });
        }
        Ok(Handled::done(""))
    };
    Job::new(vec![id], work, then).start(cx, None);
    Ok(())
}

fn describe_kept(kept: &[Entry]) -> String {
    let ids = |state| {
        Vec::from_iter(kept.iter().filter(|entry| entry.state == state).map(|entry| entry.id.to_string()))
    };
    let (active, waiting) = (ids(EntryState::Active), ids(EntryState::Proposed));
    let active = if active.is_empty() { "nothing".to_owned() } else { active.join(", ") };
    match waiting.len() {
        0 => format!("From the summary, memory keeps {active}."),
        count => format!(
            "From the summary, memory keeps {active}, and has {} for your review.",
            text::plural(count, "proposal")
        ),
    }
}
