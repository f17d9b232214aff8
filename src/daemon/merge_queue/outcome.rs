//! Records how a session leaves the queue, or goes back to its agent.

use std::sync::Arc;

use anyhow::Result;

use super::{
    failure::{CommandKind, FailedCommand, Failure},
    steps::Finished,
};
use crate::{
    daemon::{
        context::{Context, Notification},
        queue::Placement,
        runner::machine::Input,
        sessions,
    },
    forge,
    model::{
        Actor, AlertKind, Checks, Environment, EventBody, Landed, Landing, LandingState, Outcome, Prompt,
        PullRequest, QueueEntry, QueueStep, Session, SessionId, limits, text,
    },
    protocol::{Topic, Update},
};

pub fn entry_of(cx: &Context, id: SessionId) -> Option<&QueueEntry> {
    cx.sessions.get(id).ok()?.work.entry.as_deref()
}

pub fn change_entry(cx: &mut Context, id: SessionId, edit: impl FnOnce(&mut QueueEntry)) {
    cx.change_session(id, |session| {
        if let Some(entry) = &mut session.work.entry {
            edit(entry);
        }
    });
}

pub fn join(cx: &mut Context, id: SessionId, entry: QueueEntry) {
    cx.change_session(id, |Session { work, .. }| {
        (work.entry, work.last_landing, work.unread) = (Some(entry.into()), None, false);
    });
    cx.should_schedule = true;
}

fn leave(cx: &mut Context, id: SessionId, entry: &QueueEntry, mut landed: Landed) {
    let masker = cx.journal.masker();
    landed.task = entry.fixes.last().copied();
    landed.warnings.iter_mut().for_each(|warning| masker.mask(warning));
    let output = landed.output.iter().map(|output| format!("\n{}", text::end_of(output, 2 * limits::KIB)));
    let warnings = landed.warnings.iter().map(|warning| format!("\n{warning}."));
    let told = format!("{}.{}", landed.message, String::from_iter(warnings.chain(output)));
    let is_failure = !landed.is_success() && landed.state != LandingState::Cancelled;
    cx.record(
        id,
        Actor::Pilothouse,
        if is_failure { EventBody::warning(told) } else { EventBody::info(told) },
    );
    if is_failure {
        let what = if landed.commit.is_some() { "is not pushed" } else { "has not landed" };
        let cause = landed
            .warnings
            .last()
            .filter(|_| landed.commit.is_some())
            .cloned()
            .unwrap_or(landed.message.to_string());
        cx.alert(id, AlertKind::Failed, format!("{what}. {}", text::one_line(&cause, 200)));
    }
    cx.change_session(id, |Session { work, .. }| {
        (work.entry, work.last_landing, work.is_as_queued) = (None, Some(landed.into()), true);
        work.unread = is_failure;
    });
    cx.journal.push(Topic::Board, Update::FilesChanged(id));
    cx.should_schedule = true;
}

/// Takes a session out of the queue, if it is in it. `why` ends a sentence.
pub fn cancel(cx: &mut Context, id: SessionId, why: &str) {
    if let Some(entry) = entry_of(cx, id).cloned() {
        let sentence = format!("It has left the merge queue, since {why}");
        leave(cx, id, &entry, Landed::new(id, entry.id, LandingState::Cancelled, sentence));
        cx.notify(Notification::WorkChanged(id));
    }
}

/// The agent has answered the news on its pull request, and left the files as they were.
pub fn leave_unchanged(cx: &mut Context, id: SessionId) {
    cancel(cx, id, "the agent has changed nothing");
    cx.change_session(id, |session| session.work.unread = true);
    cx.alert(
        id,
        AlertKind::Finished,
        "has answered the news on its pull request without a change".to_owned(),
    );
}

/// Whether a failure that an agent could mend would go back to it.
pub fn has_rounds_left(cx: &Context, entry: &QueueEntry) -> bool {
    entry.options.resolve
        && !entry.has_later_work
        && entry.fixes.len() < cx.settings.config.land.rounds as usize
}

/// `shell` is that of whoever has asked for the landing.
pub fn fail(
    cx: &mut Context,
    id: SessionId,
    failure: Failure,
    shell: Option<Arc<Environment>>,
) -> Result<()> {
    let (session, Some(entry)) = (cx.sessions.get(id)?.clone(), entry_of(cx, id).cloned()) else {
        return Ok(());
    };
    let Some(prompt) = failure.prompt(&session, &entry).filter(|_| has_rounds_left(cx, &entry)) else {
        let result = failure.into_result(&session, &entry);
        cx.change_session(id, |Session { work, .. }| {
            work.conflicts.clone_from(&result.conflicts);
            work.has_changes |= result.state != LandingState::Refused;
        });
        leave(cx, id, &entry, result);
        cx.notify(Notification::WorkChanged(id));
        return Ok(());
    };
    let task = cx.queue.add(id, Prompt::quoting(&prompt), Placement::Front, &mut cx.journal);
    let cause = text::one_line(&failure.cause(&entry), 200);
    cx.record(
        id,
        Actor::Pilothouse,
        EventBody::info(format!("It goes back to the agent as task {task}, since {cause}.")),
    );
    change_entry(cx, id, |entry| {
        entry.reviewed = entry.reviewed.take().or(entry.work.as_ref().map(|work| work.commit.clone()));
        if let (Failure::FailedCommand(FailedCommand { kind: CommandKind::Message, .. }), Some(work)) =
            (&failure, &mut entry.work)
        {
            work.message.clear();
        }
        entry.step = QueueStep::Fixing(cause);
        entry.fixes.push(task);
    });
    cx.should_schedule = true;
    match shell.filter(|_| cx.sessions.shell(id).is_none()) {
        Some(shell) => sessions::release(cx, id, shell)?,
        None => sessions::lift_hold(cx, id),
    }
    Ok(())
}

/// Records a landing. The session's stage is updated before the reply goes out.
pub fn succeed(
    cx: &mut Context,
    entry: &QueueEntry,
    Finished { mut landed, fix, proposed }: Finished,
) -> Result<()> {
    let id = landed.session;
    let how = entry.options.how;
    let has_worked_since = cx.sessions.get(id)?.active_at > entry.joined_at;
    if entry.options.is_winner {
        landed.message = landed.message.text(archive_rivals(cx, id)?);
    }
    if let Some(fix) = &fix {
        let files = text::some_of(&fix.files);
        landed.warnings.push(format!(
            "The agent has changed {files} since you asked; `pilothouse diff {id} --fix` shows how"
        ));
    }
    cx.change_session(id, |session| {
        session.work.clear_changes();
        session.work.landed = Some(how);
        if let Some(mut fix) = fix {
            fix.files.truncate(limits::CHANGE_EVENTS);
            session.work.fix = Some(fix.into());
        }
        if how == Landing::Pr {
            note_push(session, entry, proposed);
        }
    });
    leave(cx, id, entry, landed);
    if how.moves_target() {
        cx.notify(Notification::Landed(id));
    }
    if has_worked_since {
        cx.notify(Notification::WorkChanged(id));
    }
    Ok(())
}

fn note_push(
    session: &mut Session,
    QueueEntry { options, work, is_automatic, .. }: &QueueEntry,
    proposed: Option<String>,
) {
    let Some(work) = work else { return };
    if let Some((number, url)) = proposed.and_then(|url| Some((forge::number_in(&url)?, url))) {
        let head = work.commit.clone();
        session.pull_request =
            Some(PullRequest { number, url, base: work.onto.clone(), head, ..PullRequest::default() }.into());
    }
    let Some(own) = &mut session.pull_request else { return };
    if own.head != work.commit {
        own.replaced = Some(std::mem::replace(&mut own.head, work.commit.clone()));
        own.checks = own.checks.map(|_| Checks::Pending);
        (own.failing, own.conflicts, own.green_since) = Default::default();
    }
    own.pushed.clone_from(&work.commit);
    if !is_automatic {
        if options.replaces_permissions {
            (own.push_fixes, own.merge_when_green) = (false, None);
        }
        own.push_fixes |= options.push_fixes;
        own.merge_when_green = options.merge_when_green.or(own.merge_when_green);
        (own.rounds, own.is_given_up) = (0, false);
    }
}

/// Archives the winner's rivals, and returns a clause about that. Their checkouts stay until they are cleaned up.
fn archive_rivals(cx: &mut Context, winner: SessionId) -> Result<String> {
    let team = cx.sessions.get(winner)?.team;
    let mut names = Vec::new();
    for id in cx
        .sessions
        .ids_where(|other| team.is_some() && other.team == team && other.id != winner && !other.archived)
    {
        cx.step(id, Input::Halt(Outcome::Interrupted(None)));
        cx.change_session(id, Session::stop_if_idle);
        sessions::archive(cx, id);
        names.push(cx.sessions.get(id)?.name.clone());
    }
    Ok(if names.is_empty() { String::new() } else { format!(", and archived {}", names.join(" and ")) })
}
