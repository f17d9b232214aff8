//! Ends a turn, and with it the task, unless that is to have another.

use anyhow::Result;
use jiff::Timestamp;

use crate::{
    daemon::{
        context::{Context, Notification, Turn, advice},
        history,
        journal::Origin,
        queue::{
            prompts, retries,
            retries::{Ending, Next},
        },
    },
    model::{Actor, AlertKind, EventBody, Outcome, Reason, Session, SessionId, SessionState, Task, text},
};

/// Bytes of an agent's last message that its task keeps.
const SAID: usize = 400;

/// After a stop or a failure, the session's queue is held.
pub(super) fn conclude(cx: &mut Context, id: SessionId, turn: Option<Turn>, outcome: Outcome) -> Result<()> {
    let origin =
        Origin { session: id, turn: turn.map(|turn| turn.id), task: turn.and_then(|turn| turn.task) };
    let (said, mut stats) = cx
        .runs
        .get_mut(id)
        .map(|run| (run.result.take(), std::mem::take(&mut run.stats)))
        .unwrap_or_default();
    cx.should_schedule = true;
    let Some(mut task) = origin.task.and_then(|task| cx.queue.get(task)).cloned() else {
        return end(cx, origin, outcome, said);
    };
    stats.add_to(&mut task.progress);
    task.progress.said = said
        .as_ref()
        .map(|said| said[..said.floor_char_boundary(SAID)].to_owned())
        .or(task.progress.said.take());
    let is_uneventful = !task.progress.changed_files && task.progress.checks_failed == 0;
    task.silent = task.schedule.is_some()
        && outcome == Outcome::Done
        && is_uneventful
        && prompts::is_silence(said.as_deref());

    let fallback = history::fallback_for(cx, &task);
    let ending = Ending {
        failed_check: stats.failed_check.as_ref(),
        limit_resets_at: stats.limit_resets_at,
        has_fallback: fallback.is_some(),
        now: Timestamp::now(),
    };
    let again = match retries::decide(&task, outcome, &ending, &cx.settings.config.tasks) {
        Next::End(outcome, untold) => {
            cx.queue.change(task.id, &mut cx.journal, |stored| *stored = task);
            cx.change_session(id, |session| session.untold.extend(untold));
            return end(cx, origin, outcome, said);
        }
        Next::FallBack(mut again) => {
            again.progress.left_profiles.push(cx.sessions.get(id)?.profile.clone());
            history::fall_back(cx, id, fallback)?;
            again
        }
        Next::Again(again) => again,
    };
    if let Some(at) = again.resumes_at.filter(|_| again.progress.pauses > task.progress.pauses) {
        cx.alert(id, AlertKind::Paused, format!("is paused by a rate limit until {}", text::soon(at)));
    }
    cx.queue.put_first(*again, &mut cx.journal);
    cx.change_session(id, |session| {
        session.state = SessionState::Idle;
        session.set_problem(None);
    });
    Ok(())
}

fn end(cx: &mut Context, origin: Origin, mut outcome: Outcome, said: Option<String>) -> Result<()> {
    let id = origin.session;
    let session = cx.sessions.get(id)?;
    let spec = cx.settings.config.registry.get(&session.agent).ok();
    if let Outcome::Failed(problem) | Outcome::Interrupted(Some(problem)) = &mut outcome {
        *problem = advice::after_failure(problem, spec.map(|spec| &**spec), session);
        cx.journal.record(
            origin,
            Actor::Pilothouse,
            EventBody::Error { reason: problem.reason, text: problem.detail.clone() },
        );
    }
    let task = origin.task.and_then(|task| cx.queue.finish(task, origin.turn, &outcome, &mut cx.journal));
    cx.change_session(id, |session| {
        session.state = match outcome {
            Outcome::Done | Outcome::Cancelled => SessionState::Idle,
            Outcome::Interrupted(_) => SessionState::Stopped,
            Outcome::Failed(_) => SessionState::Failed,
        };
        session.set_problem(outcome.problem().cloned());
        session.thread.take_if(|_| session.reason == Some(Reason::ThreadLost));
    });
    cx.notify(Notification::TaskEnded { session: id, task: task.map(Box::new), outcome, said });
    Ok(())
}

pub(super) fn alert(cx: &mut Context, id: SessionId, task: Option<&Task>, outcome: &Outcome) -> Result<()> {
    match outcome.problem() {
        Some(problem) if problem.reason != Reason::Daemon => {
            let cause = text::one_line(problem.detail.lines().next().unwrap_or_default(), 120);
            cx.alert(id, AlertKind::Failed, format!("has failed: {cause}"));
        }
        None if *outcome == Outcome::Done
            && task.is_none_or(|task| !task.silent)
            && is_at_rest(cx, cx.sessions.get(id)?) =>
        {
            cx.alert(id, AlertKind::Finished, "has finished".into())
        }
        _ => {}
    }
    Ok(())
}

/// Whether nothing is left to do for the session, or for anyone in its team.
fn is_at_rest(cx: &Context, session: &Session) -> bool {
    if session.work.entry.is_some() || session.open_pull_request().is_some_and(|one| one.fix.is_some()) {
        return false;
    }
    let mates = session.team.map(|_| cx.sessions.ids_where(|other| other.team == session.team));
    mates.unwrap_or_else(|| vec![session.id]).into_iter().all(|id| cx.queue.check_empty(id).is_ok())
}
