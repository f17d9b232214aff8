//! Resumes a session: queues the task that carries on with the one that was cut short.

use anyhow::Result;

use crate::{
    daemon::{
        context::Context,
        queue::{Parents, Placement},
    },
    model::{Prompt, SessionId, Task, TaskId, TaskOptions, TaskState},
    store::Db,
};

/// The task with which a session goes on when it is resumed without a prompt.
pub async fn pick_up(cx: &mut Context, session: SessionId) -> Result<Option<TaskId>> {
    cx.queue.end_waits(session, &mut cx.journal);
    let ended = cut_tasks(cx, session).await?;
    if let Some(cut) = ended.first() {
        let (prompt, place) =
            match cut.delivered && cut.sequel.is_none() && cx.sessions.get(session)?.remembers_last_turn() {
                true => (
                    Prompt {
                        from: cut.prompt.from.clone(),
                        via: cut.prompt.via.clone(),
                        ..cx.settings.config.resume_prompt.as_str().into()
                    },
                    Placement::Resuming(cut.id),
                ),
                false => (cut.prompt.clone(), Placement::Front),
            };
        // Steering that the cut turn missed carries on by itself, and must come first. And the
        // prompt is queued already if the session was resumed and stopped while no slot was free.
        let carries_on = |head: &Task| {
            head.waits_for.is_empty() && (head.steer && place != Placement::Front || head.prompt == prompt)
        };
        let queued = cx.queue.head(session).filter(|head| carries_on(head)).cloned();
        let again =
            queued.unwrap_or_else(|| Task { sequel: cut.sequel, ..draft_after(cx, cut, prompt, place) });
        carry_on(cx, again, ended)?;
    }
    let next = || cx.queue.head(session).map(|task| task.id);
    Ok(cx.runs.origin(session).task.or_else(next))
}

/// The prompt takes the place of the task that was cut short, if there is one.
pub(super) async fn resume_with(cx: &mut Context, session: SessionId, prompt: Prompt) -> Result<TaskId> {
    let ended = cut_tasks(cx, session).await?;
    match ended.first() {
        Some(cut) => {
            let again = draft_after(cx, cut, prompt, Placement::Front);
            carry_on(cx, again, ended)
        }
        None => Ok(cx.queue.add(session, prompt, Placement::Front, &mut cx.journal)),
    }
}

async fn cut_tasks(cx: &mut Context, session: SessionId) -> Result<Vec<Task>> {
    match cx.sessions.get(session)?.state.holds_queue() {
        true => cx.read(move |db| read_cut_tasks(db, session)).await,
        false => Ok(Vec::new()),
    }
}

fn draft_after(cx: &Context, cut: &Task, prompt: Prompt, place: Placement) -> Task {
    let mut again = cx.queue.draft(cut.session, prompt);
    again.options.priority = cut.options.priority;
    cx.queue.place(&mut again, place);
    again
}

/// `again` gets the options and the dependants of what has ended.
fn carry_on(cx: &mut Context, mut again: Task, ended: Vec<Task>) -> Result<TaskId> {
    (again.options, again.schedule) =
        (TaskOptions { priority: again.options.priority, ..ended[0].options.clone() }, ended[0].schedule);
    cx.queue.succeed(again, &Parents::default(), ended, &mut cx.journal)
}

/// The task of the session's last turn, if that was cut short. One that only carried on with
/// another comes behind that other, whose prompt says what is wanted.
fn read_cut_tasks(db: &Db, session: SessionId) -> Result<Vec<Task>> {
    let Some((_, Some(last))) = db.last_turn(session)? else { return Ok(Vec::new()) };
    let last =
        Some(db.task(last)?).filter(|last| matches!(last.state, TaskState::Interrupted | TaskState::Failed));
    let first = last.as_ref().and_then(|last| last.resumes).map(|first| db.task(first));
    first.into_iter().chain(last.map(Ok)).collect()
}
