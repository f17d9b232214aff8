//! The signs and the words for how a session or a task stands.

use crate::{
    cockpit::hosts::Board,
    config::theme::Role,
    model::{CheckResult, ProgramState, Reason, Session, SessionState, Stage, Task, TaskState, Usage, text},
};

/// The most columns of a session's next step.
const LONGEST: usize = 200;

/// A reason in a word or two.
fn problem(reason: Reason) -> &'static str {
    match reason {
        Reason::Missing => "missing",
        Reason::Auth => "log in",
        Reason::RateLimit => "rate limit",
        Reason::Refusal => "refused",
        Reason::Model => "no model",
        Reason::Quota => "no credit",
        Reason::OutputLimit => "too long",
        Reason::ContextLimit => "no room",
        Reason::Api => "API error",
        Reason::Crash => "crashed",
        Reason::Silent => "silent",
        Reason::ThreadLost => "lost",
        Reason::Ungated => "ungated",
        Reason::Workspace => "no folder",
        Reason::Settings => "settings",
        Reason::Sandbox => "no sandbox",
        Reason::Daemon => "cut off",
        Reason::Agent => "failed",
        Reason::Dependency => "held",
        Reason::Check => "check fails",
        Reason::TimeLimit => "time is up",
        Reason::Budget => "budget",
    }
}

pub fn of_program(state: ProgramState) -> (&'static str, Role) {
    match state {
        ProgramState::Blocked => ("▲", Role::Attention),
        ProgramState::Error => ("✗", Role::Error),
        ProgramState::Done => ("✓", Role::Success),
        ProgramState::Working => ("●", Role::Text),
        ProgramState::Idle => ("○", Role::Muted),
    }
}

/// A stage's sign, and its name.
pub fn of_stage(stage: Stage) -> (&'static str, Role, &'static str) {
    match stage {
        Stage::NeedsYou => ("▲", Role::Attention, "needs you"),
        Stage::Failed => ("✗", Role::Error, "failed"),
        Stage::CheckFailed => ("✗", Role::Error, "check fails"),
        Stage::Conflict => ("✗", Role::Error, "conflict"),
        Stage::ToReview => ("◆", Role::Accent, "to review"),
        Stage::Working => ("●", Role::Text, "working"),
        Stage::Landing => ("↓", Role::Accent, "landing"),
        Stage::Queued => ("◌", Role::Muted, "queued"),
        Stage::Stopped => ("■", Role::Muted, "stopped"),
        Stage::PullRequest => ("↑", Role::Accent, "pull request"),
        Stage::Landed => ("✓", Role::Success, "landed"),
        Stage::Done => ("○", Role::Muted, "done"),
    }
}

/// A session's sign, and its stage or its problem in a word or two.
pub fn of_session(session: &Session) -> (&'static str, Role, &'static str) {
    let stage = Stage::of(session);
    let (sign, role, name) = of_stage(stage);
    match (stage, session.reason.map(problem)) {
        (Stage::NeedsYou | Stage::Landed | Stage::Landing | Stage::PullRequest, _) | (_, None) => {
            (sign, role, name)
        }
        (Stage::Failed | Stage::CheckFailed, Some(problem)) => (sign, role, problem),
        (Stage::Working, Some(problem)) => ("!", Role::Attention, problem),
        (Stage::Stopped, Some(problem)) => (sign, Role::Attention, problem),
        (_, Some(problem)) => ("◌", Role::Attention, problem),
    }
}

/// None until the agent has reported any.
pub fn tokens(usage: &Usage) -> Option<String> {
    (usage.input_tokens > 0).then(|| {
        format!("{} in {} out", text::quantity(usage.input_tokens), text::quantity(usage.output_tokens))
    })
}

pub fn of_check(check: CheckResult) -> (&'static str, Role) {
    match check {
        CheckResult::Passed => ("✓", Role::Success),
        CheckResult::Failed => ("✗", Role::Error),
    }
}

/// What a session waits for, is doing or said last, on one line.
pub fn next_step(board: &Board, session: &Session) -> (String, Role) {
    let Session { id, work, detail, comments, .. } = session;
    let stage = Stage::of(session);
    let line = |text: &str| text::one_line(text, LONGEST);
    let task = board.tasks.open_of(*id).next();
    let overlap =
        work.overlaps.iter().find_map(|one| Some((&board.sessions.get(&one.session)?.name, &one.file)));
    match stage {
        Stage::NeedsYou if let Some(card) = board.approvals_of(*id).next() => {
            (line(&card.summary), Role::Text)
        }
        Stage::Landing | Stage::Working if let Some(entry) = &work.entry => {
            (line(&entry.summary()), Role::Muted)
        }
        Stage::CheckFailed | Stage::ToReview if let Some(last) = work.failed_landing() => {
            let said = last.message.to_string();
            (
                line(
                    said.strip_prefix("Nothing was changed")
                        .and_then(|rest| rest.split_once(": "))
                        .map_or(&said, |(_, cause)| cause),
                ),
                Role::Text,
            )
        }
        Stage::PullRequest | Stage::CheckFailed | Stage::Conflict | Stage::Done | Stage::Landed
            if let Some(own) = session.pull_request.as_ref().filter(|_| !work.has_changes) =>
        {
            let needs_a_look = own.problem.is_some() || own.is_given_up;
            (line(&own.summary()), if needs_a_look { Role::Attention } else { Role::Text })
        }
        Stage::Landed if let Some(fix) = &work.fix => {
            (line(&format!("review its fix in {}", text::some_of(&fix.files))), Role::Attention)
        }
        Stage::CheckFailed if let Some(failure) = &work.check_failure => (failure.clone(), Role::Text),
        Stage::Landed | Stage::PullRequest => (work.last_words.clone().unwrap_or_default(), Role::Muted),
        _ if let Some(cause) = detail.as_ref().and_then(|detail| detail.lines().next()) => {
            (line(cause), Role::Text)
        }
        Stage::Working if let Some(activity) = board.activities.get(id) => (activity.clone(), Role::Muted),
        Stage::Working | Stage::Queued if let Some(task) = task => {
            let after = task.waits_for.first().map(|parent| format!("after {parent}: ")).unwrap_or_default();
            (after + &line(&task.prompt.labelled()), Role::Muted)
        }
        Stage::Conflict => (line(&format!("in {}", work.conflicts.join(", "))), Role::Text),
        _ if let Some((name, file)) = overlap => {
            (line(&format!("overlaps {name} in {file}")), Role::Attention)
        }
        _ if !comments.is_empty() => {
            (format!("{} to send", text::plural(comments.all().len(), "comment")), Role::Text)
        }
        _ => {
            (work.last_words.clone().unwrap_or_default(), if work.unread { Role::Text } else { Role::Muted })
        }
    }
}

/// A task's state in a word or two.
pub fn task_state(task: &Task, session: &Session) -> String {
    match (task.reason, task.waits_for.as_slice()) {
        _ if task.silent => "silent".to_owned(),
        _ if task.state != TaskState::Queued => task.state.to_string(),
        _ if session.state.holds_queue() => "held".to_owned(),
        (Some(reason), _) => problem(reason).to_owned(),
        (None, []) => task.state.to_string(),
        (None, [parent]) => format!("after {parent}"),
        (None, parents) => format!("after {}…", parents[0]),
    }
}

pub fn of_task(task: &Task, session: &Session) -> (&'static str, Role, String) {
    let (sign, role) = match task.state {
        TaskState::Running if session.state == SessionState::Waiting => {
            return ("▲", Role::Attention, "needs you".into());
        }
        TaskState::Running => ("●", Role::Accent),
        TaskState::Queued if task.reason.is_some() || session.state.holds_queue() => ("◌", Role::Attention),
        TaskState::Queued => ("◌", Role::Text),
        TaskState::Done => ("✓", Role::Success),
        TaskState::Failed => ("✗", Role::Error),
        TaskState::Cancelled | TaskState::Interrupted => ("■", Role::Muted),
    };
    (sign, role, task_state(task, session))
}
