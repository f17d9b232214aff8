//! What the operator does to tasks that exist.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Result, bail};

use crate::{
    daemon::{
        context::{Context, Handled, Notification, Wait},
        queue::{Parents, Placement},
        runner::machine::Input,
        sessions,
    },
    model::{Environment, Outcome, Task, TaskId, TaskState, limits},
    protocol::{Reply, TaskOp},
};

async fn find(cx: &mut Context, id: TaskId) -> Result<Task> {
    match cx.queue.get(id) {
        Some(task) => Ok(task.clone()),
        None => cx.read(move |db| db.task(id)).await,
    }
}

pub(super) async fn parents(cx: &mut Context, ids: &[TaskId]) -> Result<Parents> {
    limits::check_parents(ids.len())?;
    let mut parents = Parents::default();
    for &id in BTreeSet::from_iter(ids) {
        let mut task = find(cx, id).await?;
        while let Some(successor) = task.successor {
            task = find(cx, successor).await?;
        }
        if parents.0.iter().all(|known| known.id != task.id) {
            parents.0.push(task);
        }
    }
    Ok(parents)
}

pub async fn handle(cx: &mut Context, id: TaskId, op: &TaskOp) -> Result<Handled> {
    let task = find(cx, id).await?;
    let (session, state) = (task.session, task.state);
    Ok(Handled::done(match op {
        TaskOp::Show => return Ok(Handled::Reply(Reply::Task(Box::new(task)))),
        TaskOp::Cancel => {
            match state {
                TaskState::Running => {
                    cx.step(session, Input::Halt(Outcome::Cancelled));
                    return Ok(Handled::Wait(Wait::Exit(session)));
                }
                TaskState::Queued => cancel_queued(cx, id),
                TaskState::Cancelled => {}
                _ => bail!("task {id} has already ended: it is {state}"),
            }
            format!(
                "Cancelled {id}{}",
                if cx.queue.is_waited_for(id) { "; the tasks that come after it are held" } else { "" }
            )
        }
        TaskOp::Retry(_) if !state.has_ended() => {
            bail!("task {id} is {state}, and only one that has ended can be retried")
        }
        TaskOp::Retry(_) if cx.runs.is_ending(session) => return Ok(Handled::Wait(Wait::Exit(session))),
        TaskOp::Retry(shell) => return retry(cx, task, shell).await,
        TaskOp::Move(movement) => {
            cx.queue.shift(id, *movement, &mut cx.journal).map(|()| format!("Moved {id}"))?
        }
        TaskOp::Edit(text) => cx.queue.edit(id, text, &mut cx.journal).map(|()| format!("Changed {id}"))?,
        TaskOp::Prioritise(priority) => cx
            .queue
            .prioritise(id, *priority, &mut cx.journal)
            .map(|()| format!("{id} has {priority} priority"))?,
        TaskOp::After(ids) => {
            let parents = parents(cx, ids).await?;
            cx.queue.set_parents(id, &parents, &mut cx.journal)?;
            let names = Vec::from_iter(parents.0.iter().map(|parent| parent.id.to_string())).join(", ");
            format!("{id} comes after {}", if names.is_empty() { "no other task" } else { &names })
        }
    }))
}

pub fn cancel_queued(cx: &mut Context, id: TaskId) {
    if let Some(task) = cx.queue.finish(id, None, &Outcome::Cancelled, &mut cx.journal) {
        cx.notify(Notification::TaskEnded {
            session: task.session,
            task: Some(Box::new(task)),
            outcome: Outcome::Cancelled,
            said: None,
        });
    }
}

async fn retry(cx: &mut Context, old: Task, shell: &Environment) -> Result<Handled> {
    let (parents, session) = (parents(cx, &old.waits_for).await?, old.session);
    let (since, is_waited_for) = (cx.journal.last_seq(), cx.queue.is_waited_for(old.id));
    if let Some(open) = cx.queue.iter().find(|open| open.schedule.is_some() && open.schedule == old.schedule)
    {
        bail!("{} belongs to a schedule, and its run {} has not ended", old.id, open.id);
    }
    let draft = cx.queue.draft(session, old.prompt.clone());
    let mut again =
        Task { options: old.options.clone(), sequel: old.sequel, schedule: old.schedule, ..draft };
    match old.progress.turns {
        // A task that never ran takes its old place in the chain.
        0 if is_waited_for || !old.waits_for.is_empty() => again.position = old.position,
        // What was queued behind a task that went wrong may well depend on it.
        _ if is_waited_for || cx.sessions.get(session)?.state.holds_queue() => {
            cx.queue.place(&mut again, Placement::Front)
        }
        _ => cx.queue.place(&mut again, Placement::Back),
    }
    let again = cx.queue.succeed(again, &parents, vec![old], &mut cx.journal)?;
    sessions::release(cx, session, Arc::new(shell.clone()))?;
    super::submitted(cx, session, Some(again), since)
}
