//! Queues a schedule's run when its time comes, and records what came of it.

use std::sync::Arc;

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use tokio::task::spawn_blocking;

use super::{Schedules, times};
use crate::{
    daemon::{
        context::{Context, Handled, Job, Notification, ServerContext},
        queue::{Parents, Placement},
        runner::launch,
        sessions,
        settings::{opening, opening::ResolvedSession},
        tasks,
    },
    model::{
        Actor, Alert, AlertKind, Environment, Prompt, SandboxLevel, ScheduleId, SessionId, SessionState,
        Task, TaskState, text,
    },
    profile,
    protocol::{NewSession, Recipient, RunResult, Schedule, ScheduledRun},
};

/// A run into a new session, ready to be queued.
struct Prepared {
    opening: ResolvedSession,
    shell: Arc<Environment>,
    /// The variables that were lost with a restart.
    missing: Vec<String>,
}

async fn prepare(
    id: ScheduleId,
    request: NewSession,
    shell: Option<Arc<Environment>>,
    server: ServerContext,
) -> Result<Prepared> {
    let config = server.settings.load().await?;
    let ServerContext { paths, reader, .. } = server;
    let (shell, missing) = match shell {
        Some(shell) => (shell, Vec::new()),
        None => {
            let stored = reader.read(move |db| db.schedule_environment(id)).await?;
            let (config, paths, name) =
                (config.clone(), paths.clone(), request.profile.clone().unwrap_or_default());
            let entry = spawn_blocking(move || config.profile(&paths, &name)).await??;
            let (shell, missing) = profile::restore(
                &entry.spec(request.sandbox.unwrap_or(SandboxLevel::Off)),
                stored,
                Environment::current(),
            );
            (Arc::new(shell), missing)
        }
    };
    let opening = opening::decide(request, &config, &shell, &paths, &reader, &mut Vec::new()).await?;
    Ok(Prepared { opening, shell, missing })
}

fn without_task(result: RunResult, detail: String) -> Option<ScheduledRun> {
    Some(ScheduledRun { at: Timestamp::now(), result, session: None, task: None, detail: Some(detail) })
}

pub(super) fn overlap(schedules: &mut Schedules, cx: &mut Context, id: ScheduleId) -> Option<String> {
    let open = cx.queue.iter().find(|task| task.schedule == Some(id));
    let open = open.map(|task| format!("its run {} has not ended", task.id));
    open.or(schedules.entry(id)?.is_firing.then(|| "a run of it is starting".to_owned()))
}

pub(super) fn start_due(schedules: &mut Schedules, cx: &mut Context, now: Timestamp) {
    for (due, id) in Vec::from_iter(schedules.times().filter(|(at, _)| *at <= now)) {
        let Some(schedule) = schedules.entry(id).map(|entry| entry.schedule.clone()) else {
            continue;
        };
        let skip = match overlap(schedules, cx, id) {
            Some(overlap) => without_task(RunResult::Skipped, overlap),
            None if times::is_missed(&schedule, now) => {
                without_task(RunResult::Missed, format!("it was due at {}", text::minute(due)))
            }
            None => None,
        };
        if skip.is_some() {
            schedules.change(id, &mut cx.journal, |schedule| {
                schedule.last_skip = skip;
                times::move_on(schedule, Timestamp::now());
            });
        } else if let Ok(Handled::Job(job)) = fire(schedules, cx, &schedule) {
            job.start(cx, None);
        }
        cx.should_schedule = true;
    }
}

pub(super) fn fire(schedules: &mut Schedules, cx: &mut Context, schedule: &Schedule) -> Result<Handled> {
    let (id, server) = (schedule.id, cx.server.clone());
    let request = match &schedule.to {
        Recipient::NewSession(request) => (**request).clone(),
        Recipient::Session(session) => {
            let session = cx.sessions.find(&(*session).into());
            session.iter().for_each(|session| clear_the_way(cx, schedule, *session));
            return queue_run(schedules, cx, schedule, session);
        }
    };
    let entry = schedules.entry(id).context("the schedule is gone")?;
    entry.is_firing = true;
    let (shell, runtime) = (entry.shell.clone(), tokio::runtime::Handle::current());
    let work = move || runtime.block_on(prepare(id, request, shell, server));
    let then = move |prepared, cx: &mut Context| cx.with(|schedules, cx| fired(schedules, cx, id, prepared));
    Ok(Handled::Job(Job::new(Vec::new(), work, then)))
}

/// One bad run must not end a schedule. A session that the operator has stopped stays so.
fn clear_the_way(cx: &mut Context, schedule: &Schedule, id: SessionId) {
    let went_wrong = schedule
        .last_run
        .as_ref()
        .filter(|run| matches!(run.result, RunResult::Failed | RunResult::Interrupted));
    cx.change_session(id, |session| {
        session.archived = false;
        if session.state.holds_queue()
            && session.reason.is_some()
            && went_wrong.is_some_and(|run| session.active_at <= run.at)
        {
            session.state = SessionState::Idle;
            session.set_problem(None);
        }
    });
}

fn fired(
    schedules: &mut Schedules,
    cx: &mut Context,
    id: ScheduleId,
    prepared: Result<Prepared>,
) -> Result<Handled> {
    let entry = schedules.entry(id).context("the schedule was removed meanwhile")?;
    entry.is_firing = false;
    let schedule = entry.schedule.clone();
    let session = prepared.and_then(|prepared| {
        let Prepared { mut opening, shell, missing } = prepared;
        opening.request.name =
            Some(cx.sessions.free_name(&format!("{}-{}", schedule.name, schedule.runs + 1)));
        let session = sessions::create(cx, &opening, "")?;
        let warning = launch::lacking(&missing, &format!("Run `pilothouse schedule resume {id}`"));
        warning.into_iter().for_each(|warning| cx.record(session, Actor::Pilothouse, warning));
        sessions::release(cx, session, shell)?;
        Ok(session)
    });
    queue_run(schedules, cx, &schedule, session)
}

fn queue_run(
    schedules: &mut Schedules,
    cx: &mut Context,
    schedule: &Schedule,
    session: Result<SessionId>,
) -> Result<Handled> {
    let since = cx.journal.last_seq();
    let queued = session.and_then(|session| {
        let draft = cx.queue.draft(session, Prompt::from(&*schedule.prompt));
        let mut task = Task { options: schedule.options.clone(), schedule: Some(schedule.id), ..draft };
        cx.queue.place(&mut task, Placement::Back);
        Ok((session, cx.queue.admit(task, &Parents::default(), &[], &mut cx.journal)?))
    });
    schedules.change(schedule.id, &mut cx.journal, |schedule| {
        schedule.runs += 1;
        schedule.last_run = match queued {
            Ok((session, task)) => Some(ScheduledRun {
                at: Timestamp::now(),
                result: RunResult::Started,
                session: Some(session),
                task: Some(task),
                detail: None,
            }),
            Err(ref error) => without_task(RunResult::Failed, format!("{error:#}")),
        };
        times::move_on(schedule, Timestamp::now());
    });
    let (session, task) = queued.inspect_err(|error| {
        // The same failure at each of its times is told once.
        let cause = format!("{error:#}");
        if schedule.last_run.as_ref().is_none_or(|run| run.detail.as_ref() != Some(&cause)) {
            let text = format!("could not start: {}", text::one_line(&cause, 120));
            if let Some(thread) = &schedule.report {
                cx.notify(Notification::RunFailed {
                    report_to: thread.clone(),
                    text: format!("{} {text}", schedule.name),
                });
            }
            cx.raise(Alert {
                kind: AlertKind::Failed,
                session: None,
                pane: None,
                name: schedule.name.clone(),
                text,
            });
        }
    })?;
    tasks::submitted(cx, session, Some(task), since)
}

pub(super) fn end(schedules: &mut Schedules, cx: &mut Context, task: &Task) {
    let Some(id) = task.schedule else { return };
    let result = match task.state {
        TaskState::Done if task.silent => RunResult::Silent,
        TaskState::Done => RunResult::Done,
        TaskState::Failed => RunResult::Failed,
        TaskState::Interrupted => RunResult::Interrupted,
        _ => RunResult::Cancelled,
    };
    let run = ScheduledRun {
        at: Timestamp::now(),
        result,
        session: Some(task.session),
        task: Some(task.id),
        detail: None,
    };
    schedules.change(id, &mut cx.journal, |schedule| schedule.last_run = Some(run));
    let has_own_session =
        schedules.entry(id).is_some_and(|entry| matches!(entry.schedule.to, Recipient::NewSession(_)));
    if task.silent && has_own_session && cx.queue.check_empty(task.session).is_ok() {
        sessions::archive(cx, task.session);
    }
}

/// Its runs are cancelled, and the schedules that send to it are paused.
pub(super) fn lose_session(schedules: &mut Schedules, cx: &mut Context, id: SessionId) {
    for task in Vec::from_iter(cx.queue.of(id).cloned()) {
        end(schedules, cx, &Task { state: TaskState::Cancelled, ..task });
    }
    let own = schedules
        .iter()
        .filter(|schedule| schedule.to == Recipient::Session(id) && schedule.next_at.is_some());
    for Schedule { id, name, .. } in Vec::from_iter(own.cloned()) {
        schedules.change(id, &mut cx.journal, |schedule| (schedule.paused, schedule.next_at) = (true, None));
        cx.remarks += &format!(". The schedule {name} is paused");
    }
}
