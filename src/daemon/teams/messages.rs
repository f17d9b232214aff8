//! Carries what the members of a team ask of each other through the queue, and brings the results back.

use anyhow::{Context as _, Result, bail};

use super::{Teams, limit_met};
use crate::{
    daemon::{context::Context, queue::Placement},
    model::{Actor, AlertKind, EventBody, MessageKind, Outcome, Prompt, Sender, SessionId, Task, TaskId},
};

/// Tells a teammate that the interrupted task it delegated will not be finished, unless the session resumes
/// that task.
pub(super) fn cancel_owed_result(teams: &mut Teams, cx: &mut Context, session: SessionId) {
    if let Some((task, from)) = teams.owe(session, None, &mut cx.journal)
        && !cx.queue.of(session).any(|open| open.resumes == Some(task))
    {
        let words = format!("About {task}:\nThe user stopped it, and it will not be finished.");
        post(teams, cx, session, from.session, MessageKind::Result, from.hops + 1, &words).ok();
    }
}

pub(super) fn leave(teams: &mut Teams, cx: &mut Context, session: SessionId) {
    let open: Vec<_> = cx.queue.of(session).cloned().collect();
    cancel_owed_result(teams, cx, session);
    open.iter().for_each(|task| return_result(teams, cx, task, &Outcome::Cancelled, None));
    if let Some(mut team) = teams.of(session).cloned() {
        team.members.retain(|member| member.session != session);
        teams.save(team, &mut cx.journal);
    }
}

pub(super) fn post(
    teams: &mut Teams,
    cx: &mut Context,
    session: SessionId,
    target: SessionId,
    kind: MessageKind,
    hops: u32,
    words: &str,
) -> Result<TaskId> {
    let team = teams.of(session).context("you are in no team")?;
    let [role, to] = [session, target]
        .map(|member| team.role_of(member).map(str::to_owned).context("it has left the team"));
    let (from, to) = (Sender { session, role: role?, kind, hops }, to?);
    if let Some(limit) = limit_met(team, &from) {
        teams.note(&from, &to, None, words, &mut cx.journal);
        let notice = format!(
            "A message to {to} was not sent: {limit}. To go on, resume the team and write to a member."
        );
        if cx.sessions.is_new_warning(session, &format!("{notice}{:?}", cx.runs.origin(session).turn)) {
            cx.record(session, Actor::Pilothouse, EventBody::warning(notice));
            cx.alert(session, AlertKind::Waiting, format!("cannot go on: {limit}"));
        }
        bail!("it was not sent: {limit}. End your turn, and tell the user where the work stands");
    }
    let task = cx.queue.add(
        target,
        Prompt { from: Some(from.clone()), ..words.into() },
        Placement::Back,
        &mut cx.journal,
    );
    teams.note(&from, &to, Some(task), words, &mut cx.journal);
    cx.change_session(target, |session| session.archived = false);
    cx.should_schedule = true;
    Ok(task)
}

/// Sends a delegated task's end back. One that was interrupted goes on when it is resumed.
pub(super) fn return_result(
    teams: &mut Teams,
    cx: &mut Context,
    task: &Task,
    outcome: &Outcome,
    said: Option<String>,
) {
    let Some(from) = task.prompt.from.as_ref().filter(|from| from.kind == MessageKind::Task) else {
        return;
    };
    let words = match outcome {
        Outcome::Interrupted(_) => {
            return drop(teams.owe(
                task.session,
                Some((task.resumes.unwrap_or(task.id), from.clone())),
                &mut cx.journal,
            ));
        }
        Outcome::Done => said.unwrap_or_else(|| "It is done, and there was no message.".to_owned()),
        Outcome::Cancelled => "The user cancelled it.".to_owned(),
        Outcome::Failed(problem) => {
            format!("It failed ({}), and the user has been told.", problem.reason)
        }
    };
    post(
        teams,
        cx,
        task.session,
        from.session,
        MessageKind::Result,
        from.hops + 1,
        &format!("About {}:\n{words}", task.resumes.unwrap_or(task.id)),
    )
    .ok();
}
